"""Executes every tool call, independently of the calling agent and of its grammar."""

import asyncio
import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from llama_index.core.tools import FunctionTool, ToolMetadata
from llama_index.core.workflow import Context, Event, HumanResponseEvent, InputRequiredEvent
from pydantic import ValidationError
from workflows.handler import WorkflowHandler

from blog_monitor.assistant.confirmation import ConfirmationRequest, ConfirmCallback
from blog_monitor.assistant.tools import (
    Finding,
    InvalidArgumentsError,
    Proposal,
    Tool,
    UnsupportedRequestError,
)
from blog_monitor.assistant.turn import ToolCallRecord, Turn
from blog_monitor.core.errors import ModelError, MonitorError, StateError
from blog_monitor.core.i18n import tr
from blog_monitor.core.redaction import redact_secrets
from blog_monitor.core.text import replace_surrogates, sanitize_text
from blog_monitor.models.constraints import format_json_literal
from blog_monitor.models.errors import summarize_exception
from blog_monitor.services import conversation

MAX_REPEATED_CALLS = 2


class ConfirmationRequiredEvent(InputRequiredEvent):
    call_key: str  # Identifies the tool and its arguments.


class ConfirmationResponseEvent(HumanResponseEvent):
    call_key: str
    refusal_reason: str


class ToolExecutor:
    """Pass the results of `wrap_tool` to an agent, and `handle_event` to `run_agent` as its listener."""

    def __init__(self, turn: Turn, confirm: ConfirmCallback) -> None:
        self._turn = turn
        self._confirm = confirm
        self._attempted_calls: dict[str, Tool] = {}
        self._repeat_count = 0
        self._proposals: dict[str, tuple[Tool, Proposal]] = {}
        self._responded_keys: set[str] = set()
        self._action_lock = asyncio.Lock()

    def wrap_tool(self, tool: Tool) -> FunctionTool:
        async def call_tool(ctx: Context, **arguments: Any) -> str:
            return redact_secrets(await self._execute_call(ctx, tool, arguments))

        return FunctionTool(
            async_fn=call_tool, metadata=ToolMetadata(tool.description, tool.name, tool.schema)
        )

    async def handle_event(self, event: Event, handler: WorkflowHandler) -> None:
        if self._repeat_count >= MAX_REPEATED_CALLS and not self._turn.plan:  # A plan always advances.
            raise ModelError(
                tr("The model kept repeating a call and was stopped.", "模型反复发出同一调用，已停止。")
            )
        if isinstance(event, ConfirmationRequiredEvent):
            tool, proposal = self._proposals[event.call_key]
            # Without a plan, the prompt includes earlier answers, which may quote untrusted input.
            is_tainted = (
                tool.sensitive
                and not self._turn.plan
                and any(exchange.is_tainted for exchange in self._turn.history)
            )
            is_guessed = proposal.guessed or not tool.intent.matches(self._turn.request)
            refusal_reason = self._confirm(
                ConfirmationRequest(tool.name, proposal.arguments, is_tainted or is_guessed)
            )
            self._responded_keys.add(event.call_key)
            handler.ctx.send_event(
                ConfirmationResponseEvent(call_key=event.call_key, refusal_reason=refusal_reason)
            )

    async def _execute_call(self, ctx: Context, tool: Tool, arguments: dict[str, Any]) -> str:
        call_key = format_json_literal([tool.name, sorted(arguments.items())])
        # LlamaIndex re-runs the tool from its start after the response event.
        is_resumed = call_key in self._responded_keys
        if not is_resumed and (observation := await self._prepare_call(call_key, tool, arguments)):
            return observation
        response = await ctx.wait_for_event(
            ConfirmationResponseEvent,
            ConfirmationRequiredEvent(call_key=call_key),
            call_key,
            requirements={"call_key": call_key},
            timeout=None,
        )
        if call_key not in self._proposals:
            return self._reject_repeated_call(tool)
        self._responded_keys.remove(call_key)
        _, proposal = self._proposals.pop(call_key)
        async with self._action_lock:
            if response.refusal_reason:
                return self._complete_call(
                    tool, proposal.arguments, Finding(response.refusal_reason, status="refused")
                )
            return await self._perform_action(tool, proposal)

    async def _prepare_call(self, call_key: str, tool: Tool, arguments: dict[str, Any]) -> str | None:
        """Return the observation, or None if the call produced a proposal that needs confirmation."""
        turn = self._turn
        if turn.plan and turn.plan.next_tool != tool.name:
            return self._complete_call(
                tool, arguments, Finding(_format_unplanned_refusal(), status="refused")
            )
        if call_key in self._attempted_calls:
            return self._reject_repeated_call(tool)
        self._attempted_calls[call_key] = tool
        if tool.has_side_effects and any(record.finding.is_unsupported for record in turn.tool_calls):
            return self._complete_call(
                tool, arguments, Finding(_format_unplanned_refusal(), status="refused")
            )
        if tool.sensitive and turn.is_tainted:
            return self._complete_call(tool, arguments, Finding(_format_tainted_refusal(), status="refused"))
        try:
            validated_arguments = dict(tool.schema.model_validate(arguments))
            output = await asyncio.to_thread(tool.function, turn, **validated_arguments)
            result = await output if inspect.isawaitable(output) else output
        except (ValidationError, InvalidArgumentsError) as error:
            failure = Finding(_format_argument_error(tool, error), status="failed")
            return self._complete_call(tool, arguments, failure, has_invalid_arguments=True)
        except Exception as error:
            result = _build_failure(error)
        if isinstance(result, Finding):
            return self._complete_call(tool, arguments, result)
        self._proposals[call_key] = tool, result
        return None

    async def _perform_action(self, tool: Tool, proposal: Proposal) -> str:
        placeholder = Finding(
            tr("Begun; its end was not recorded.", "已开始，但没有记录到结果。"), status="failed"
        )
        try:
            action_id = self._log_action(tool, proposal.arguments, placeholder)  # No audit record, no action.
        except StateError as error:
            return self._record_call(ToolCallRecord(tool, proposal.arguments, _build_failure(error)))
        try:
            result = await asyncio.to_thread(proposal.perform)
            finding = await result if inspect.isawaitable(result) else result
        except Exception as error:
            finding = _build_failure(error)
        # The action may have changed the results of read-only calls, so those can be repeated.
        self._attempted_calls = {
            key: tool for key, tool in self._attempted_calls.items() if tool.has_side_effects
        }
        return self._complete_call(tool, proposal.arguments, finding, action_id=action_id)

    def _complete_call(
        self,
        tool: Tool,
        arguments: Mapping[str, Any],
        finding: Finding,
        *,
        has_invalid_arguments: bool = False,
        action_id: int | None = None,
    ) -> str:
        text = replace_surrogates(finding.text)
        if finding.sources:  # Without sources, the text may only echo the model's arguments.
            self._turn.url_validator.allow_dotted_names(text)
        source_urls = [source.link for source in finding.sources]
        finding = replace(finding, text=self._turn.masker.mask_tool_output(text, source_urls))
        observation = self._record_call(ToolCallRecord(tool, arguments, finding, has_invalid_arguments))
        if tool.has_side_effects:
            self._log_action(tool, arguments, finding, action_id)
        return observation

    def _record_call(self, record: ToolCallRecord) -> str:
        turn, finding = self._turn, record.finding
        turn.tool_calls.append(record)
        if turn.plan and turn.plan.next_tool == record.tool.name:
            if record.has_invalid_arguments and not turn.plan.is_retrying:
                turn.plan.is_retrying = True
            else:
                self._advance_plan(record.tool, succeeded=finding.status == "done")
        return finding.text if finding.status == "done" else f"{finding.status.capitalize()}: {finding.text}"

    def _reject_repeated_call(self, tool: Tool) -> str:
        self._repeat_count += 1
        if self._turn.plan and self._turn.plan.next_tool == tool.name:
            self._advance_plan(tool, succeeded=not self._turn.plan.is_retrying)
        return "You have already made this very call, so it was not made again. Go on, or answer the user."

    def _advance_plan(self, tool: Tool, *, succeeded: bool) -> None:
        assert self._turn.plan
        self._turn.plan.advance()
        if not (succeeded or tool.has_side_effects):  # Later steps may depend on its results.
            self._turn.plan.abort()

    def _log_action(
        self, tool: Tool, arguments: Mapping[str, Any], finding: Finding, action_id: int | None = None
    ) -> int | None:
        return conversation.log_action(
            self._turn.settings,
            tool.name,
            redact_arguments(arguments),
            status=finding.status,
            detail=finding.text,
            action_id=action_id,
        )


def redact_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {replace_surrogates(name): _redact_value(value) for name, value in arguments.items()}


def _redact_value(value: Any) -> Any:
    if isinstance(value, str):
        return sanitize_text(value)
    if isinstance(value, list):
        return list(map(_redact_value, value))
    return redact_arguments(value) if isinstance(value, dict) else value


def _build_failure(error: Exception) -> Finding:
    return Finding(
        str(error) if isinstance(error, MonitorError) else summarize_exception(error),
        status="failed",
        is_unsupported=isinstance(error, UnsupportedRequestError),
    )


def _format_argument_error(tool: Tool, error: ValidationError | InvalidArgumentsError) -> str:
    if isinstance(error, InvalidArgumentsError):
        return str(error)
    details = "; ".join(f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}" for detail in error.errors())
    signature = f"{tool.name}({', '.join(tool.schema.model_fields)})"
    return tr(f"Wrong arguments for {signature}. {details}.", f"{signature} 的参数有误。{details}。")


def _format_unplanned_refusal() -> str:
    return tr("The request did not call for this step.", "请求中没有要求这一步。")


def _format_tainted_refusal() -> str:
    return tr(
        "This is never done after reading a post or a search result. Ask for it in a request of its own.",
        "读过文章或搜索结果之后不会执行此操作。请单独提出这个请求。",
    )
