"""The interface of an inference backend: batched generation and batched scoring."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from blog_monitor.models.constraints import AllowedSteps
from blog_monitor.models.generation import GenerationContext, get_generation_context

if TYPE_CHECKING:
    from llama_index.core.llms import ChatMessage


@dataclass(frozen=True)
class ScoringPrompt:
    """Asks for the log-odds of `positive` over `negative`, one token each, as the next token."""

    text: str
    positive: str = "Yes"
    negative: str = "No"
    chat: bool = True  # Whether `text` is a user message, or else the start of a plain completion.


@dataclass(frozen=True)
class GenerationRequest:
    prompt: "Sequence[ChatMessage] | str"  # A str is completed up to the end of its last line.
    steps: AllowedSteps = ()  # Constrains the reply to chat messages. Empty allows any text.
    context: GenerationContext = field(default_factory=GenerationContext)


@dataclass(frozen=True)
class GenerationResult:
    text: str
    prompt_tokens: int
    completion_tokens: int


@runtime_checkable
class InferenceBackend(Protocol):
    """Results are in input order. Raises ModelError, or PromptTooLongError if a shorter prompt may fit."""

    @property
    def model_name(self) -> str: ...

    @property
    def max_concurrency(self) -> int:
        """The number of agent runs to execute concurrently."""

    async def generate_batch(self, requests: Sequence[GenerationRequest]) -> list[GenerationResult]: ...

    async def score_batch(
        self, prompts: Sequence[ScoringPrompt], context: GenerationContext | None = None
    ) -> list[float | None]:
        """Return each prompt's log-odds, or None if a server does not provide them."""


def build_chat_request(messages: Sequence["ChatMessage"]) -> GenerationRequest:
    """Adapt a LlamaIndex chat call, which passes only `messages`, by adding the current run's context."""
    context = get_generation_context()
    return GenerationRequest(messages, context.get_allowed_steps(), context)


async def prepare_chat_request(messages: Sequence["ChatMessage"]) -> GenerationRequest:
    """Like `build_chat_request`, after awaiting the context's `before_reply`."""
    if before_reply := get_generation_context().before_reply:
        await before_reply()
    return build_chat_request(messages)
