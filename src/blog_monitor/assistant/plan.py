"""The tool calls for a request, fixed before any untrusted input is read."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from blog_monitor.assistant.grounding import Intent
from blog_monitor.assistant.intents import ABOUT_ASSISTANT
from blog_monitor.core.text import get_display_width

CONDITION_TOOL = "only_if"
NO_TOOL = "just_answer"  # A small model selects a named no-op more reliably than no tool.
UNSUPPORTED_TOOL = "unsupported"
MAX_PLAN_STEPS = 5
_MIN_SUFFIX_WIDTH = 12  # A shorter suffix is filler, such as "please".
# Longer filler, which the planner would report as unsupported.
_FILLER_PATTERN = re.compile(
    r"\b(and|please|(remember|note|save) (that|this|it)|keep (that|this|it) in mind|from now on"
    r"|right (now|away)|if you (can|could)|when you can|thanks|thank you|very much|a lot)\b"
    r"|请|帮我|记住|记下来|谢谢|麻烦了|[,.!，。！]",
    re.I | re.A,
)


class PlanStep(NamedTuple):
    """A span of the request and its tool. For a condition, the tool fetches the data to evaluate."""

    text: str
    tool: str
    is_condition: bool = False


def order_steps(
    steps: Sequence[PlanStep], action_tools: Collection[str], reporting_tools: Collection[str] = ()
) -> list[PlanStep]:
    """Return `steps` in execution order, with a CONDITION_TOOL step before the steps that it guards."""
    steps = list(dict.fromkeys(steps))
    # Without a read-only step, only a reporting tool can provide the data for a condition.
    if len(steps) > 1 and all(step.tool in action_tools for step in steps):
        action_tools = set(action_tools) - set(reporting_tools)
    # A trailing condition, as in "Mail me if it rains", guards the step before it.
    if len(steps) > 1 and steps[-1].is_condition and steps[-1].tool not in action_tools:
        steps[-2:] = steps[-1], steps[-2]
    ordered_steps: list[PlanStep] = []
    for step in steps:
        if step.is_condition and step.tool in action_tools:  # Evaluate against the whole request.
            ordered_steps.append(PlanStep("", CONDITION_TOOL))
        if step.tool != NO_TOOL:
            ordered_steps.append(step)
        if step.is_condition and step.tool not in action_tools:
            ordered_steps.append(PlanStep(step.text, CONDITION_TOOL))
    while ordered_steps and ordered_steps[-1].tool == CONDITION_TOOL:  # It would guard no step.
        ordered_steps.pop()
    return ordered_steps


def correct_steps(
    steps: Sequence[PlanStep],
    earlier_steps: Sequence[PlanStep],
    intents: Mapping[str, Intent],
    rejected_tools: Collection[str],
) -> list[PlanStep]:
    """Give each step that uses `rejected_tools` the one tool whose intent matches it, or UNSUPPORTED_TOOL."""
    corrected_steps: list[PlanStep] = []
    for step in steps:
        if step.tool in rejected_tools:
            candidates = {tool for tool, intent in intents.items() if intent.matches(step.text)}
            restates_step = candidates & {other.tool for other in (*earlier_steps, *corrected_steps, *steps)}
            if restates_step or (not candidates and ABOUT_ASSISTANT.matches(step.text)):
                step = step._replace(tool=NO_TOOL, is_condition=False)
            else:
                step = step._replace(tool=candidates.pop() if len(candidates) == 1 else UNSUPPORTED_TOOL)
        corrected_steps.append(step)
    return corrected_steps


def find_unplanned_suffix(request: str, steps: Sequence[PlanStep]) -> str:
    """Return the suffix of `request` that `steps` do not cover. A small model may stop after one step."""
    offsets = [request.casefold().find(step.text.casefold()) for step in steps]
    if (
        not steps
        or min(offsets) < 0
        or not all(step.text and step.tool not in (NO_TOOL, UNSUPPORTED_TOOL) for step in steps)
    ):
        return ""
    end_offset = max(offset + len(step.text) for offset, step in zip(offsets, steps, strict=True))
    suffix = request[end_offset:].strip(" ,.;，。；")
    return suffix if get_display_width(_FILLER_PATTERN.sub("", suffix).strip()) >= _MIN_SUFFIX_WIDTH else ""


@dataclass
class Plan:
    unplanned_text: str  # The request, then its unplanned suffix. No step runs until this is empty.
    steps: tuple[PlanStep, ...] = ()
    pending_steps: list[PlanStep] = field(default_factory=list)
    skipped_steps: list[PlanStep] = field(default_factory=list)
    unsupported_step: PlanStep | None = None
    is_retrying: bool = False

    @property
    def next_tool(self) -> str | None:
        return self.pending_steps[0].tool if self.pending_steps else None

    def get_step_text(self) -> str:
        """Return the next step's span. After a clause without a tool, it includes that clause as context."""
        step = self.pending_steps[0]
        for previous_step, current_step in pairwise(self.steps):
            if current_step == step and previous_step.tool in (NO_TOOL, UNSUPPORTED_TOOL):
                return f"{previous_step.text} {step.text}"
        return step.text

    def add_steps(
        self, steps: Sequence[PlanStep], action_tools: Collection[str], reporting_tools: Collection[str]
    ) -> None:
        self.unplanned_text = "" if self.steps else find_unplanned_suffix(self.unplanned_text, steps)
        self.steps = (*self.steps, *steps)[:MAX_PLAN_STEPS]
        self.pending_steps = (
            [] if self.unplanned_text else order_steps(self.steps, action_tools, reporting_tools)
        )
        ordered_steps, self.pending_steps, is_blocked = self.pending_steps, [], False
        for step in ordered_steps:
            if step.tool == UNSUPPORTED_TOOL:
                self.unsupported_step, is_blocked = self.unsupported_step or step, True
                continue
            # An action may depend on the unsupported step, unless a later lookup gives it other input.
            if not (self.unsupported_step and self.unsupported_step.is_condition):
                is_blocked &= step.tool in (*action_tools, CONDITION_TOOL)
            (self.skipped_steps if is_blocked else self.pending_steps).append(step)

    def advance(self) -> None:
        self.pending_steps.pop(0)
        self.is_retrying = False

    def apply_condition(self, is_true: bool) -> None:
        """Complete the condition step. Unless `is_true`, skip the steps up to the next condition."""
        self.advance()
        while not is_true and self.pending_steps and not self._is_at_condition():
            self.skipped_steps.append(self.pending_steps.pop(0))

    def abort(self) -> None:
        self.skipped_steps += self.pending_steps
        self.pending_steps, self.is_retrying = [], False

    def _is_at_condition(self) -> bool:
        """Whether the next step is a condition's evaluation, or the lookup that precedes it."""
        text = self.pending_steps[0].text
        return PlanStep(text, CONDITION_TOOL) in self.pending_steps[:2]
