"""The conversation history: what is saved from a turn, and how much of it goes into a prompt."""

from collections.abc import Sequence

from blog_monitor.assistant.reply import Reply
from blog_monitor.assistant.turn import Turn
from blog_monitor.core.conversation import Exchange
from blog_monitor.core.text import truncate_to_width
from blog_monitor.services import conversation
from blog_monitor.settings import Settings

MAX_HISTORY_TOKENS = 2000
MAX_SAVED_ANSWER_LENGTH = 1500
TRIM_STRIDE = 8
_BYTES_PER_TOKEN = 2  # A lower bound, for Chinese with a small vocabulary.
_TEMPLATE_TOKENS_PER_EXCHANGE = 20


def load_history(settings: Settings, context_window: int) -> list[Exchange]:
    return trim_history(conversation.load_exchanges(settings), min(MAX_HISTORY_TOKENS, context_window // 4))


def trim_history(exchanges: Sequence[Exchange], token_budget: int) -> list[Exchange]:
    """Return the latest exchanges that fit in `token_budget`.

    The start is aligned to TRIM_STRIDE, so that a cached prompt prefix stays valid for several turns.
    """
    start = len(exchanges)
    while start and (token_budget := token_budget - estimate_tokens(exchanges[start - 1])) >= 0:
        start -= 1
    if not start:
        return list(exchanges)
    candidates = range(start, len(exchanges) - 1)
    aligned_starts = (index for index in candidates if exchanges[index].sequence_number % TRIM_STRIDE == 0)
    return list(exchanges[next(aligned_starts, start) :])


def estimate_tokens(exchange: Exchange) -> int:
    byte_count = len((exchange.request + exchange.answer).encode())
    return byte_count // _BYTES_PER_TOKEN + _TEMPLATE_TOKENS_PER_EXCHANGE


def save_turn(turn: Turn, reply: Reply) -> None:
    uncited_sources = [f"- {source}" for source in reply.sources if source.link not in reply.answer]
    answer = turn.masker.mask_tool_output("\n".join([reply.answer or reply.error or "-", *uncited_sources]))
    has_only_actions = bool(reply.actions and not reply.sources)
    exchange = Exchange(
        turn.request,
        answer
        if len(answer) <= MAX_SAVED_ANSWER_LENGTH
        else truncate_to_width(answer, MAX_SAVED_ANSWER_LENGTH),
        plan=turn.plan.steps if turn.plan else (),
        source_urls=tuple(source.link for source in reply.sources if source.link),
        results=turn.masker.unmask_message(turn.results if has_only_actions else answer, request=""),
        # An answer may quote an earlier one, so the taint propagates until the history is cleared.
        is_tainted=turn.is_tainted or any(exchange.is_tainted for exchange in turn.history),
    )
    conversation.save_exchange(turn.settings, exchange)
