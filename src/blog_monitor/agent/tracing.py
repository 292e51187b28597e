"""Records what a post's steps do not show by themselves: forced text, prompts and tool exceptions."""

import inspect
import json
import re
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from llama_index.core.agent.workflow import AgentInput, AgentOutput, ToolCallResult
from llama_index.core.tools import BaseTool, FunctionTool
from llama_index.core.workflow import Event

from blog_monitor.core.records import Segment, Step
from blog_monitor.core.redaction import mask_links, redact_secrets
from blog_monitor.core.text import sanitize_text
from blog_monitor.models.constraints import (
    SENTENCE_PREFIX_KEY,
    AllowedSteps,
    ToolCallSpec,
    format_json_literal,
    format_step_header,
    get_forced_reply,
)

_MAX_TRACEBACK_FRAMES = 20
_MAX_TRACEBACK_LENGTH = 4000


class InvalidCallError(ValueError):
    """The model called a tool out of order or with a wrong argument. The message is its observation."""


@dataclass
class TraceRecorder:
    """The lists and keys are indexed by reply. A ReAct reply is one step."""

    record_prompts: bool = False
    allowed_steps: list[AllowedSteps] = field(default_factory=list)  # Empty if the model ignores them.
    replies: list[str] = field(default_factory=list)
    message_prompts: list[str] = field(default_factory=list)
    backend_prompts: dict[int, str] = field(default_factory=dict)
    tracebacks: dict[int, str] = field(default_factory=dict)

    def record_backend_prompt(self, prompt: str) -> None:
        self.backend_prompts[len(self.allowed_steps) - 1] = prompt

    def record_event(self, event: Event) -> None:
        if isinstance(event, AgentInput) and self.record_prompts:
            self.message_prompts.append("\n".join(map(str, event.input)))
        elif isinstance(event, AgentOutput):
            self.replies.append(event.response.content or "")

    def record_exception(self, error: BaseException, tool: BaseTool) -> None:
        self.tracebacks[len(self.replies) - 1] = _format_traceback(error, tool)

    def annotate_steps(self, steps: Sequence[Step]) -> list[Step]:
        return [self._annotate_step(index, step) for index, step in enumerate(steps)]

    def _annotate_step(self, index: int, step: Step) -> Step:
        if index >= len(self.replies):
            return step
        allowed_steps = self.allowed_steps[index] if index < len(self.allowed_steps) else ()
        has_prompt = index < len(self.message_prompts) and not get_forced_reply(allowed_steps)
        return replace(
            step,
            segments=split_reply(sanitize_text(self.replies[index]), allowed_steps),
            traceback=self.tracebacks.get(index, ""),
            prompt=self.backend_prompts.get(index, self.message_prompts[index]) if has_prompt else "",
        )


def find_tool_exception(result: ToolCallResult, tool: BaseTool | None) -> BaseException | None:
    """Return the exception that the code of `tool` raised, unless the model's call caused it."""
    error = result.tool_output.exception
    if isinstance(error, TypeError) and isinstance(tool, FunctionTool):
        try:
            injected_arguments = dict.fromkeys(filter(None, [*tool.partial_params, tool.ctx_param_name]))
            inspect.signature(tool.real_fn).bind(**(injected_arguments | result.tool_kwargs))
        except TypeError:
            return None
    return None if isinstance(error, InvalidCallError) else error


def _format_traceback(error: BaseException, tool: BaseTool) -> str:
    """Start at the tool's function: the frames above it are LlamaIndex's and the thread pool's."""
    tool_code = getattr(getattr(tool, "real_fn", None), "__code__", None)
    entry = error.__traceback__
    while entry and entry.tb_frame.f_code is not tool_code:
        entry = entry.tb_next
    lines = traceback.format_exception(
        type(error), error, entry or error.__traceback__, limit=_MAX_TRACEBACK_FRAMES
    )
    return sanitize_text(mask_links(redact_secrets("".join(lines))))[:_MAX_TRACEBACK_LENGTH].rstrip()


def split_reply(reply: str, allowed_steps: AllowedSteps) -> tuple[Segment, ...]:
    """Split `reply` into forced and generated text. A reply that matches no step is entirely generated."""
    segments = [Segment(reply, False)]
    if reply == get_forced_reply(allowed_steps):
        segments = [Segment(reply, True)]
    else:
        for step in allowed_steps:
            header = re.escape(format_step_header(step))
            if isinstance(step, ToolCallSpec) and (
                match := re.fullmatch(rf"Thought: (.*){header} (\{{.*\}})", reply)
            ):
                is_only_step = len(allowed_steps) == 1
                segments = [
                    Segment("Thought: ", True),
                    Segment(match[1], is_only_step and match[1] == step.thought),
                    Segment("\nAction: ", True),
                    Segment(step.tool, is_only_step),
                    Segment("\nAction Input: ", True),
                    *_split_arguments(match[2], step),
                ]
    groups = groupby((segment for segment in segments if segment.text), lambda segment: segment.is_forced)
    return tuple(Segment("".join(part.text for part in parts), is_forced) for is_forced, parts in groups)


def _split_arguments(text: str, step: ToolCallSpec) -> Iterator[Segment]:
    yield Segment("{", True)
    offset = 1
    for name, schema in step.arguments.items():
        key = f"{', ' * (offset > 1)}{format_json_literal(name)}: "
        if not text.startswith(key, offset):
            continue
        try:
            value, end = json.JSONDecoder().raw_decode(text, offset + len(key))
        except (ValueError, RecursionError):
            break
        yield Segment(key, name not in step.optional)
        literal, offset = text[offset + len(key) : end], end
        prefix = f'"{schema.get(SENTENCE_PREFIX_KEY, "")}'
        if "const" in schema:
            yield Segment(literal, value == schema["const"])
        elif literal.startswith(prefix):
            yield from (Segment(prefix, True), Segment(literal[len(prefix) : -1], False), Segment('"', True))
        else:
            yield Segment(literal, False)
    yield Segment(text[offset:-1], False)
    yield Segment("}", True)
