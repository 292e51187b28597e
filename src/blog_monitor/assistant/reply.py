"""The result of a request, and its `ask --json` format."""

from typing import Any, Literal

from pydantic import BaseModel, NonNegativeInt, TypeAdapter

from blog_monitor.core.records import Step, serialize_step

# queued: in the outbox, not yet delivered. skipped: planned, but not executed.
Status = Literal["done", "queued", "refused", "failed", "skipped"]


class Source(BaseModel, frozen=True):
    """One result of a lookup."""

    title: str
    link: str = ""

    def __str__(self) -> str:
        return f"{self.title} {self.link}".strip()


class Action(BaseModel, frozen=True):
    """A tool call with side effects, whether or not it was executed."""

    tool: str
    arguments: dict[str, Any]
    status: Status
    detail: str


class Reply(BaseModel, frozen=True):
    answer: str
    actions: list[Action]
    sources: list[Source]
    error: str | None  # Why the request did not complete.
    unsupported: bool  # No tool can fulfill the request, or a part of it.
    code: list[str]  # The code that ran in the sandbox.
    model: str
    steps: list[Step]
    prompt_tokens: NonNegativeInt
    completion_tokens: NonNegativeInt
    seconds: float

    @property
    def ok(self) -> bool:
        return not self.error and all(action.status in ("done", "skipped") for action in self.actions)


def serialize_reply(reply: Reply) -> dict[str, Any]:
    """Return the `ask --json` output."""
    return {
        "answer": reply.answer,
        "actions": list(map(_serialize_action, reply.actions)),
        "sources": [{"title": source.title, "link": source.link} for source in reply.sources],
        "error": reply.error,
        "unsupported": reply.unsupported,
        "code": reply.code,
        "model": reply.model,
        "steps": list(map(serialize_step, reply.steps)),
        "prompt_tokens": reply.prompt_tokens,
        "completion_tokens": reply.completion_tokens,
        "seconds": reply.seconds,
    }


def _serialize_action(action: Action) -> dict[str, Any]:
    # A model may pass NaN, which is not valid JSON. Pydantic converts it to null.
    arguments = TypeAdapter(dict[str, Any]).dump_python(action.arguments, mode="json")
    return {"tool": action.tool, "arguments": arguments, "status": action.status, "detail": action.detail}
