"""User confirmation of tool calls that have side effects."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from blog_monitor.assistant.views import format_tool_call
from blog_monitor.core.i18n import tr
from blog_monitor.core.progress import print_status
from blog_monitor.views.blocks import sanitize_output

_AFFIRMATIVE_ANSWERS = ("y", "yes", "ok", "是", "是的", "好", "好的", "确认", "确定", "可以")


@dataclass(frozen=True)
class ConfirmationRequest:
    tool: str
    arguments: Mapping[str, Any]
    requires_interactive: bool = False  # The call may not come from the user, so --yes does not apply.


ConfirmCallback = Callable[[ConfirmationRequest], str]  # Returns the refusal reason, or "" to proceed.
ReadLineCallback = Callable[[str], str | None]  # Returns None if input is not interactive.


def create_confirm_callback(read_line: ReadLineCallback, *, auto_confirm: bool) -> ConfirmCallback:
    def confirm_action(request: ConfirmationRequest) -> str:
        if auto_confirm and request.requires_interactive:
            return tr(
                "--yes does not cover this, since your own words may not have led to it. Ask without --yes.",
                "此操作未必出自你的原话，--yes 不能代为确认。请去掉 --yes 再试。",
            )
        if auto_confirm:
            return ""
        print_status(sanitize_output(format_tool_call(request.tool, request.arguments)))
        answer = read_line(tr("Do this? [y/N] ", "执行吗？[y/N] "))
        if answer is None:
            return tr(
                "Nobody was there to confirm it. Ask in a terminal, or add --yes (yes=True in a notebook).",
                "此操作需要你确认。请在终端中提问，或加上 --yes（笔记本中为 yes=True）。",
            )
        return (
            ""
            if answer.strip(" \t\r\n.。!！").lower() in _AFFIRMATIVE_ANSWERS
            else tr("The user said no.", "用户已拒绝。")
        )

    return confirm_action
