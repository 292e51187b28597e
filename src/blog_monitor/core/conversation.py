"""The records of the assistant's conversation history and audit log."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Exchange:
    """A request and its answer, both with secrets and e-mail addresses masked."""

    request: str
    answer: str
    plan: tuple[tuple[str, str, bool], ...] = ()  # The fields of each PlanStep.
    source_urls: tuple[str, ...] = ()
    results: str = ""  # What "send me that" refers to in the next request.
    is_tainted: bool = False  # `answer` may quote untrusted input.
    sequence_number: int = 0  # Assigned by the store.


@dataclass(frozen=True)
class LoggedAction:
    timestamp: float
    tool: str
    arguments: dict[str, Any]
    status: str
    detail: str
