"""The plain data that passes between the stages of a check. Times are Unix seconds."""

from dataclasses import dataclass
from typing import Any, Literal

from blog_monitor.core.text import get_first_sentence

SummaryKind = Literal["model", "opening"]


@dataclass(frozen=True)
class Post:
    """A new post that awaits a decision."""

    id: int
    feed: str  # The feed's URL, unmasked: apply mask_url_secrets before displaying it.
    blog: str
    title: str
    link: str  # An http(s) URL, or empty.
    text: str  # Plain text: the whole post, an excerpt or empty, as the feed has it.
    interests: str = ""
    feed_excerpt: str | None = None  # Selected at ingestion from all of the entry's text fields.

    @property
    def excerpt(self) -> str:
        """The summary to send when no model writes one."""
        return get_first_sentence(self.text) if self.feed_excerpt is None else self.feed_excerpt


@dataclass(frozen=True)
class Step:
    """One reply of the model, and the tool's result."""

    thought: str
    action: str  # A tool's name; empty for a final answer.
    action_input: str  # JSON.
    observation: str
    prompt_tokens: int
    completion_tokens: int
    seconds: float


@dataclass(frozen=True)
class Decision:
    decision: Literal["send", "skip"]
    by: Literal["agent", "rule", "fallback", "user"]
    reason: str | None = None
    summary: str = ""
    summary_kind: SummaryKind = "opening"
    translated_title: str = ""
    steps: tuple[Step, ...] = ()
    reason_code: str | None = None  # For a skip: one of the codes in pipeline/skip_reasons.py.
    reason_parameters: dict[str, Any] | None = None


@dataclass(frozen=True)
class Notification:
    """One item of a message: a post, or a system message (an alert, a reminder) in `summary`."""

    title: str
    link: str = ""
    blog: str = ""
    summary: str = ""
    summary_kind: SummaryKind = "opening"
    translated_title: str = ""
    kind: Literal["post", "note"] = "post"


@dataclass
class ModelUsage:
    """Model usage, accumulated during one check."""

    name: str = ""  # Empty if no model ran.
    steps: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    seconds: float = 0.0  # Wall time of the agent's runs, without loading.


def serialize_step(step: Step) -> dict[str, Any]:
    """Return `step` as it is stored and as `--json` prints it."""
    return {
        "thought": step.thought,
        "action": step.action,
        "action_input": step.action_input,
        "observation": step.observation,
        "prompt_tokens": step.prompt_tokens,
        "completion_tokens": step.completion_tokens,
        "seconds": step.seconds,
    }


def parse_step(fields: dict[str, Any]) -> Step:
    """The inverse of `serialize_step`."""
    return Step(
        thought=fields["thought"],
        action=fields["action"],
        action_input=fields["action_input"],
        observation=fields["observation"],
        prompt_tokens=fields["prompt_tokens"],
        completion_tokens=fields["completion_tokens"],
        seconds=fields["seconds"],
    )
