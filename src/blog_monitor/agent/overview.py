"""Writes the sentences that open a digest. Each passes the checks of a summary, or is dropped."""

import time
from collections.abc import Sequence

from llama_index.core.llms import LLM, ChatMessage

from blog_monitor.agent.runner import parse_step
from blog_monitor.agent.summary_validation import find_summary_error
from blog_monitor.core.i18n import Language, detect_language
from blog_monitor.core.records import Notification, Step
from blog_monitor.core.redaction import mask_links, redact_secrets
from blog_monitor.core.text import find_sentence_ends, format_single_line
from blog_monitor.models.constraints import AnswerSpec, format_step_instructions
from blog_monitor.models.generation import GenerationContext, use_generation_context

TIMEOUT_SECONDS = 90
MIN_SENTENCE_COUNT = 2
MAX_SENTENCE_COUNT = 3
_MAX_LENGTH = {"en": 600, "zh": 240}
_INSTRUCTIONS = {
    "en": "The user lists today's new posts. Say what is new in two or three short English sentences. "
    "Each sentence states the main fact of one post. Use only facts from the list.",
    "zh": "用户列出了今天的新文章。请用两到三句简短的中文说明有什么新内容。"
    "每句话只讲一篇文章的要点，只使用列表中的事实。",
}


async def write_overview(llm: LLM, posts: Sequence[Notification], language: Language) -> tuple[str, Step]:
    """Return the overview, or "" if too few sentences are valid, and the step that generated it."""
    sources = [
        (_prepare_text(post.translated_title or post.title), _prepare_text(post.summary)) for post in posts
    ]
    steps = [AnswerSpec("I will give an overview.", max_length=_MAX_LENGTH[language], single_line=True)]
    messages = [
        ChatMessage(role="system", content=f"{_INSTRUCTIONS[language]}\n{format_step_instructions(steps)}"),
        ChatMessage(role="user", content="\n".join(f"- {title}: {text}" for title, text in sources)),
    ]
    started_at = time.monotonic()
    context = GenerationContext(lambda: steps, started_at + TIMEOUT_SECONDS)
    with use_generation_context(context):
        async with context.enforce_deadline():
            response = await llm.achat(messages)
    step = parse_step(response.message.content or "", response.raw, time.monotonic() - started_at)
    sentences = []
    for sentence in _split_sentences(format_single_line(step.observation)):
        # Validating against one post at a time rejects a sentence that takes its numbers from another.
        source = next((source for source in sources if not find_summary_error(sentence, *source)), None)
        if source and detect_language(sentence) == language:
            sentences.append(sentence)
            sources.remove(source)
    separator = "" if language == "zh" else " "
    return separator.join(sentences[:MAX_SENTENCE_COUNT]) if len(
        sentences
    ) >= MIN_SENTENCE_COUNT else "", step


def _prepare_text(text: str) -> str:
    return format_single_line(redact_secrets(mask_links(text)), 300)


def _split_sentences(line: str) -> list[str]:
    """An unfinished last sentence is omitted."""
    ends = find_sentence_ends(line)
    return [line[start:end].strip() for start, end in zip([0, *ends], ends, strict=False)]
