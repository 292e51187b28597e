"""Per-run generation settings for a model that concurrent runs may share.

LlamaIndex passes only messages to a model, so a run's `GenerationContext` is stored in a context variable,
which propagates to the run's tasks and tool threads. `backend.build_chat_request` reads it once per call.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from blog_monitor.core.errors import ModelError
from blog_monitor.core.i18n import tr
from blog_monitor.models.constraints import AllowedSteps

if TYPE_CHECKING:
    from llama_index.core.tools import BaseTool

_MAX_TIMER_SECONDS = 3600  # A timer cannot be infinite.


class ModelTimeoutError(ModelError):
    def __init__(self) -> None:
        super().__init__(
            tr(
                "The model timed out. A smaller model or a model server is faster.",
                "模型运行超时。换用更小的模型或模型服务会更快。",
            )
        )


@dataclass
class GenerationContext:
    get_allowed_steps: Callable[[], AllowedSteps] = tuple  # Called once before each reply.
    # A time.monotonic() value. The torch backend adds the time that it spends on other runs.
    deadline: float = math.inf
    max_tokens: int = 256  # Per reply, excluding tokens that the grammar forces.
    # The active agent's tools, including handoff. Updated by ShortFormatter.
    tools: Sequence["BaseTool"] = ()
    # Awaited before `get_allowed_steps`, so that the steps can depend on the model's log-odds.
    before_reply: Callable[[], Awaitable[None]] | None = None
    # Tool names that ShortFormatter omits from the prompt.
    hidden_tools: frozenset[str] = frozenset()
    # Receives each reply's prompt in its final form: after the chat template, or as a server's messages.
    record_prompt: Callable[[str], None] | None = None

    def get_remaining_seconds(self) -> float:
        return self.deadline - time.monotonic()

    def check_deadline(self) -> None:
        if self.get_remaining_seconds() <= 0:
            raise ModelTimeoutError

    @asynccontextmanager
    async def enforce_deadline(self) -> AsyncIterator[None]:
        """Like asyncio.timeout, for a `deadline` that may be extended while the block runs."""
        event_loop = asyncio.get_running_loop()
        timer: asyncio.Handle

        def expire_if_due() -> None:
            nonlocal timer
            if (remaining_seconds := self.get_remaining_seconds()) > 0:
                timer = event_loop.call_later(min(remaining_seconds, _MAX_TIMER_SECONDS), expire_if_due)
            else:
                timeout.reschedule(event_loop.time())

        async with asyncio.timeout(None) as timeout:
            timer = event_loop.call_soon(expire_if_due)
            try:
                yield
            finally:
                timer.cancel()


_current_context: ContextVar[GenerationContext] = ContextVar("generation_context")


def get_generation_context() -> GenerationContext:
    """Return the current run's context. The default has no constraints and no deadline."""
    return _current_context.get(GenerationContext())


@contextmanager
def use_generation_context(generation_context: GenerationContext) -> Iterator[None]:
    """Apply `generation_context` to calls made and tasks started inside the block."""
    token = _current_context.set(generation_context)
    try:
        yield
    finally:
        _current_context.reset(token)


def build_usage(prompt_tokens: int, completion_tokens: int) -> dict[str, Any]:
    """Return the value for a response's `raw` field."""
    return {"usage": {"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens}}


def get_token_counts(raw: Any) -> tuple[int, int]:
    """Return the prompt and completion token counts in a response's `raw`, or zeros if absent."""
    fields = raw.model_dump() if hasattr(raw, "model_dump") else raw
    counts = (fields.get("usage") if isinstance(fields, dict) else None) or {}
    return counts.get("prompt_tokens") or 0, counts.get("completion_tokens") or 0
