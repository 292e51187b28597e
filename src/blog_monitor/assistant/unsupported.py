"""The outcome for a request that no tool can fulfill."""

from collections.abc import Sequence

from blog_monitor.assistant.tools import Finding, Tool, ToolSet, UnsupportedRequestError
from blog_monitor.assistant.turn import Turn
from blog_monitor.core.i18n import tr


def format_unsupported_message(tool_sets: Sequence[ToolSet], request_part: str = "") -> str:
    subject = f"“{request_part}”" if request_part else tr("that", "这个请求")
    names = [tool.name for tool_set in tool_sets for tool in tool_set.tools]
    return tr(
        f"I cannot do {subject}: no tool matches it. My tools are {', '.join(names)}. "
        "Rephrase the request for one of them, or see: blog-monitor --help",
        f"我无法完成{subject}：没有对应的工具。可用的工具有 {'、'.join(names)}。"
        "请换个说法，或用 blog-monitor --help 查看其他命令。",
    )


def build_unsupported_tool(tool_sets: Sequence[ToolSet]) -> Tool:
    """For an agent without a planner."""

    def unsupported(turn: Turn) -> Finding:
        """Tell the user that no other tool does what they ask. Call it last."""
        raise UnsupportedRequestError(format_unsupported_message(tool_sets))

    return Tool(unsupported)
