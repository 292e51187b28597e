"""A compact ReActAgent prompt. The default one spends 900 tokens on a format that decoding enforces."""

from collections.abc import Sequence

from llama_index.core.agent.react.formatter import ReActChatFormatter
from llama_index.core.agent.react.types import BaseReasoningStep
from llama_index.core.llms import ChatMessage
from llama_index.core.tools import BaseTool

from blog_monitor.core.redaction import redact_secrets
from blog_monitor.core.text import format_single_line
from blog_monitor.models.generation import get_generation_context


class ShortFormatter(ReActChatFormatter):
    """Formats the system prompt and one line per tool, and redacts registered secrets in every message.

    Each agent needs its own instance, since ReActAgent stores its system prompt here.
    """

    # Without {context}, ReActAgent would replace this header with the default one.
    system_header: str = "{context}"

    def format(
        self,
        tools: Sequence[BaseTool],
        chat_history: list[ChatMessage],
        current_reasoning: list[BaseReasoningStep] | None = None,
    ) -> list[ChatMessage]:
        generation_context = get_generation_context()
        generation_context.tools = tools
        lines = [
            _format_tool(tool) for tool in tools if tool.metadata.name not in generation_context.hidden_tools
        ]
        context = "\n".join([self.context, "Tools:", *lines]).strip()
        base_formatter = ReActChatFormatter(system_header=self.system_header, context=context)
        messages = base_formatter.format([], chat_history, current_reasoning)
        return [
            ChatMessage(role=message.role, content=redact_secrets(message.content or ""))
            for message in messages
        ]


def _format_tool(tool: BaseTool) -> str:
    name, description = tool.metadata.get_name(), tool.metadata.description
    if description.startswith(f"{name}("):  # FunctionTool puts the Python signature above the docstring.
        description = description.partition("\n")[2]
    arguments = ", ".join(tool.metadata.get_parameters_dict().get("properties", {}))
    return f"{name}({arguments}): {format_single_line(description)}"
