"""The format instructions that a tool appends to its result, as templates that a notebook can replace."""

import re
from dataclasses import dataclass

from blog_monitor.models.constraints import (
    AllowedSteps,
    AnswerSpec,
    ToolCallSpec,
    format_argument_template,
    format_step_instructions,
)


@dataclass(frozen=True)
class InstructionTemplate:
    """Only the placeholders of the default values are substituted, so other braces need no escaping."""

    one_step: str = "Reply with exactly these lines:\n{steps}"
    several_steps: str = "Reply in exactly one of these ways:\n{steps}"
    step: str = "Thought: {thought}\nAction: {tool}\nAction Input: {arguments}"
    interests: str = "If in doubt, send. The user's interests: {interests}"

    def render_steps(self, steps: AllowedSteps, interests: str = "") -> str:
        calls = [step for step in steps if isinstance(step, ToolCallSpec)]
        if any(isinstance(step, AnswerSpec) for step in steps):
            return format_step_instructions(steps)
        template = self.one_step if len(calls) == 1 else self.several_steps
        text = _substitute(template, steps="\nor\n".join(map(self._render_call, calls)))
        return f"{text}\n{_substitute(self.interests, interests=interests)}" if interests else text

    def _render_call(self, call: ToolCallSpec) -> str:
        thought = call.thought or "<one short line>"
        return _substitute(
            self.step, thought=thought, tool=call.tool, arguments=format_argument_template(call)
        )


def _substitute(template: str, **values: str) -> str:
    return re.sub(r"\{(\w+)\}", lambda match: values.get(match[1], match[0]), template)
