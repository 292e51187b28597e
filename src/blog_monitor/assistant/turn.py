"""The state of one request while it runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from blog_monitor.assistant.masking import SELF_RECIPIENT, AddressMasker
from blog_monitor.assistant.plan import Plan
from blog_monitor.assistant.tools import Finding, Tool
from blog_monitor.assistant.url_validation import UrlValidator
from blog_monitor.core.conversation import Exchange
from blog_monitor.core.records import Step
from blog_monitor.services.notifications import list_allowed_recipients, list_user_email_addresses
from blog_monitor.settings import Settings

if TYPE_CHECKING:
    from llama_index.core.llms import LLM


@dataclass(frozen=True)
class ToolCallRecord:
    tool: Tool
    arguments: Mapping[str, Any]
    finding: Finding
    has_invalid_arguments: bool = False


class Turn:
    def __init__(self, text: str, settings: Settings, history: Sequence[Exchange], llm: "LLM") -> None:
        self.settings, self.history, self.llm = settings, history, llm
        self.plan: Plan | None = None  # None if the model selects tools without a planner.
        self.tool_calls: list[ToolCallRecord] = []
        self.nested_steps: list[Step] = []  # From an agent that a tool runs.
        self.masker = AddressMasker(list_user_email_addresses(settings))
        self.url_validator = UrlValidator(self.masker)
        self.allowed_recipients = {
            alias: email_address
            for email_address in list_allowed_recipients(settings)
            if (alias := self.masker.mask_email_address(email_address)) != SELF_RECIPIENT
        }
        for exchange in history:
            self.masker.mask_user_text(exchange.request)
            self.masker.mask_tool_output("", exchange.source_urls)
        self.request = self.masker.mask_user_text(text)

    @property
    def step_text(self) -> str:
        """The span of the request for the next step; the whole request if the plan has one step."""
        if self.plan and self.plan.pending_steps and len(self.plan.steps) > 1:
            return self.plan.get_step_text() or self.request
        return self.request

    @property
    def unexecuted_tools(self) -> list[str]:
        steps = (*self.plan.skipped_steps, *self.plan.pending_steps) if self.plan else ()
        return [step.tool for step in steps]

    @property
    def final_tool_calls(self) -> list[ToolCallRecord]:
        """`tool_calls` without those that had invalid arguments and were retried."""
        return [
            record
            for index, record in enumerate(self.tool_calls)
            if not record.has_invalid_arguments
            or all(later_record.tool is not record.tool for later_record in self.tool_calls[index + 1 :])
        ]

    @property
    def allows_model_answer(self) -> bool:
        """Whether the model's text may be the answer. A model may report a failed action as done."""
        has_failure = any(record.finding.status != "done" for record in self.final_tool_calls)
        ends_with_action = self.plan and self.tool_calls and self.tool_calls[-1].tool.has_side_effects
        is_unsupported = self.plan and self.plan.unsupported_step
        ends_with_code = self.plan and self.tool_calls and self.tool_calls[-1].finding.code
        ends_with_empty_result = self.plan and self.tool_calls and self.tool_calls[-1].finding.is_empty
        return not (
            ends_with_code
            or ends_with_empty_result
            or has_failure
            or self.unexecuted_tools
            or ends_with_action
            or is_unsupported
        )

    @property
    def is_tainted(self) -> bool:
        """Whether a tool has returned untrusted input in this turn."""
        return any(record.finding.foreign for record in self.tool_calls)

    @property
    def results(self) -> str:
        """The masked output of this turn's lookups or, if it made none, of the previous turn's."""
        findings = [record.finding for record in self.tool_calls if record.tool.returns_results]
        if not findings:
            return self._previous_results
        sourced_findings = [finding for finding in findings if finding.sources]
        successful_findings = [finding for finding in findings if finding.status == "done"]
        return "\n\n".join(finding.text for finding in sourced_findings or successful_findings)

    @property
    def user_text(self) -> str:
        """The previous request and this one."""
        return "\n".join([*(exchange.request for exchange in self.history[-1:]), self.request])

    @cached_property
    def _previous_results(self) -> str:
        return self.masker.mask_tool_output(self.history[-1].results) if self.history else ""
