"""The trace of an agent run: its steps, with the model's own text marked."""

import json
from collections.abc import Iterator, Sequence

from blog_monitor.core.i18n import format_count, tr
from blog_monitor.core.records import Segment, Step
from blog_monitor.views.blocks import Preformatted, Span, Trace


def build_trace(heading: str, steps: Sequence[Step], *, is_open: bool = False) -> Trace:
    spans = [span for number, step in enumerate(steps, 1) for span in _build_step_spans(number, step)]
    text = "".join(f"«{span.text}»" if span.kind == "generated" else span.text for span in spans)
    if any(step.segments for step in steps):
        text += tr(
            "«…» is the model's own text; the grammar forced the rest.",
            "«…» 是模型自己写的，其余由语法强制生成。",
        )
    step_count = tr(format_count(len(steps), "step"), f"{len(steps)} 步")
    return Trace(f"{heading} · {step_count}", text.rstrip(), spans, is_open)


def build_traceback_blocks(steps: Sequence[Step]) -> list[Preformatted]:
    """Return each distinct exception once, since an edited tool usually fails on every post."""
    tool_names = {step.traceback: step.action for step in steps if step.traceback}
    return [
        Preformatted(tr(f"Exception in the tool {name}", f"工具 {name} 中的异常"), traceback)
        for traceback, name in tool_names.items()
    ]


def _build_step_spans(step_number: int, step: Step) -> Iterator[Span]:
    usage_text = f"{step.prompt_tokens} + {step.completion_tokens} tokens, {step.seconds:.1f} s"
    if step.segments and all(segment.is_forced for segment in step.segments):
        usage_text = tr("forced, so the model was not run", "全部强制生成，未运行模型")
    yield Span(tr(f"Step {step_number} · {usage_text}\n", f"第 {step_number} 步 · {usage_text}\n"), "heading")
    if step.segments:
        yield from map(_convert_segment, step.segments)
    else:
        fields = {"Thought": step.thought, "Action": step.action, "Action Input": step.action_input}
        fields["Answer"] = "" if step.action else step.observation
        yield Span("\n".join(f"{label}: {text}" for label, text in fields.items() if text), "plain")
    if step.action and step.segments:
        yield Span(tr("\nCalled: ", "\n实际调用：") + _format_call(step), "call")
    if step.traceback:
        yield Span(f"\n{step.traceback}", "error")
    elif step.action and step.observation:
        yield Span("\nObservation: " + step.observation.replace("\n", "\n    "), "observation")
    yield Span("\n\n", "plain")


def _convert_segment(segment: Segment) -> Span:
    return Span(segment.text, "plain" if segment.is_forced else "generated")


def _format_call(step: Step) -> str:
    """`action_input` holds the parsed arguments that the tool received, not the reply's text."""
    try:
        arguments = ", ".join(f"{name}={value!r}" for name, value in json.loads(step.action_input).items())
    except ValueError:  # Redaction replaced a number or a part of an escape sequence.
        arguments = step.action_input
    return f"{step.action}({arguments})"
