"""Views of the assistant's answer, with its sources and actions, and of the audit log."""

import json
from collections.abc import Mapping, Sequence
from datetime import tzinfo
from typing import TYPE_CHECKING, Any

from blog_monitor.core.conversation import LoggedAction
from blog_monitor.core.i18n import tr
from blog_monitor.core.redaction import redact_values
from blog_monitor.views.blocks import Line, LineStyle, Preformatted, Table, View, format_timestamp
from blog_monitor.views.check import build_step_blocks

if TYPE_CHECKING:
    from blog_monitor.assistant.reply import Reply

_STATUS_LABELS: dict[str, tuple[str, str, LineStyle]] = {
    "done": ("Done", "已完成", "success"),
    "queued": ("Not sent yet", "尚未发出", "error"),
    "refused": ("Refused", "已拒绝", "error"),
    "failed": ("Failed", "失败", "error"),
    "skipped": ("Skipped", "已跳过", "dim"),
}


def build_answer_view(reply: "Reply", *, steps: bool = False, with_answer: bool = True) -> View:
    view: list[Line | Table | Preformatted] = [
        Line(line) for line in reply.answer.splitlines() if with_answer
    ]
    uncited_sources = (
        source
        for source in reply.sources
        if source.title not in reply.answer or source.link not in reply.answer
    )
    view += [Line(f"· {source}", "dim") for source in uncited_sources]
    view += [Preformatted(tr("Computed with this code", "计算所用的代码"), code) for code in reply.code]
    if reply.error and reply.error not in reply.answer:
        view.append(Line(reply.error, "error"))
    for action in reply.actions:
        english, chinese, tone = _STATUS_LABELS[action.status]
        call_summary = format_tool_call(action.tool, action.arguments)
        detail = "" if action.detail in reply.answer else f" {action.detail}"
        view.append(Line(f"[{tr(english, chinese)}] {call_summary}{detail}", tone))
    if not reply.actions:
        view.append(Line(tr("[No action was taken]", "[未执行任何操作]"), "dim"))
    if steps:
        view += build_step_blocks(reply.model, reply.steps)
    return view


def format_tool_call(tool_name: str, arguments: Mapping[str, Any]) -> str:
    """Format the call on one line, so that an argument cannot spoof a line of program output."""
    pairs = (
        f"{name}={json.dumps(redact_values(value), ensure_ascii=False)}" for name, value in arguments.items()
    )
    return " ".join(f"{tool_name}({', '.join(pairs)})".splitlines())


def build_audit_log_view(actions: Sequence[LoggedAction], timezone: tzinfo | None) -> View:
    if not actions:
        return [Line(tr("The assistant has taken no action yet.", "助手还没有执行过操作。"))]
    rows = [
        (
            format_tool_call(action.tool, action.arguments),
            format_timestamp(action.timestamp, timezone),
            tr(*_STATUS_LABELS[action.status][:2]),
            action.detail,
        )
        for action in actions
    ]
    headers = [tr("Action", "操作"), tr("Time", "时间"), tr("Status", "状态"), tr("Detail", "详情")]
    return [Table(headers, rows, stacked=True)]
