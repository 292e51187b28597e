"""The single-agent baselines. Both use the same tools and ToolExecutor as the planner workflow."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from llama_index.core.agent.workflow import ReActAgent, ToolCallResult
from llama_index.core.llms import LLM, ChatMessage
from llama_index.core.workflow import Event
from workflows.handler import WorkflowHandler

from blog_monitor.agent.formatter import ShortFormatter
from blog_monitor.agent.runner import run_agent
from blog_monitor.assistant import memory, prompts
from blog_monitor.assistant.confirmation import ConfirmCallback
from blog_monitor.assistant.example_selection import filter_by_language
from blog_monitor.assistant.executor import ToolExecutor
from blog_monitor.assistant.reply import Reply
from blog_monitor.assistant.session import build_reply
from blog_monitor.assistant.toolsets import load_tool_sets
from blog_monitor.assistant.turn import Turn
from blog_monitor.assistant.workflow import MAX_ANSWER_LENGTH, build_call_spec
from blog_monitor.core.errors import ModelError
from blog_monitor.models.constraints import (
    AllowedSteps,
    AnswerSpec,
    ToolCallSpec,
    format_json_literal,
    format_step_prefix,
)
from blog_monitor.models.generation import GenerationContext
from blog_monitor.settings import Settings

MAX_REPLIES = 5  # The longest task needs three.
MAX_COMPLETION_TOKENS = 160


@dataclass
class SingleAgentBaseline:
    """One ReActAgent with all tools: LlamaIndex's default if `is_stock`, else with examples and a grammar."""

    settings: Settings
    confirm: ConfirmCallback
    llm: LLM
    is_stock: bool
    should_abort: Callable[[], bool]  # True after an unexpected side effect, which fails the task.

    async def ask(self, text: str) -> Reply:
        tool_sets, start_time = load_tool_sets(self.settings), time.monotonic()
        history = memory.load_history(self.settings, self.llm.metadata.context_window)
        turn = Turn(text, self.settings, history, self.llm)
        executor = ToolExecutor(turn, self.confirm)
        generation_context = GenerationContext(max_tokens=MAX_COMPLETION_TOKENS)
        tools = [(tool, executor.wrap_tool(tool)) for tool_set in tool_sets for tool in tool_set.tools]
        calls: list[str] = []
        if self.is_stock:
            agent = ReActAgent(tools=[function_tool for _, function_tool in tools], llm=self.llm)
        else:
            examples = [
                f"{example.request}\n{format_step_prefix(ToolCallSpec(tool.name), prompts.CALL_THOUGHT)} "
                f"{format_json_literal(dict(example.arguments))}"
                for tool, _ in tools
                for example in filter_by_language(turn.request, tool.examples)[:2]
            ]
            answer_prefix = format_step_prefix(AnswerSpec(), prompts.CALL_THOUGHT)
            answer_instruction = f"When all is done, or no tool is needed:\n{answer_prefix} <answer>"
            agent = ReActAgent(
                tools=[function_tool for _, function_tool in tools],
                llm=self.llm,
                formatter=ShortFormatter(),
                system_prompt="\n\n".join(
                    [prompts.build_single_agent_prompt(turn), "Examples:", *examples, answer_instruction]
                ),
            )

            def get_allowed_steps() -> AllowedSteps:
                """A small model rarely stops by itself, so a repeated call forces the final answer."""
                allowed_tools = tools if len(set(calls)) == len(calls) else []
                return [
                    *(
                        build_call_spec(tool, function_tool, turn, prompts.CALL_THOUGHT)
                        for tool, function_tool in allowed_tools
                    ),
                    AnswerSpec(prompts.CALL_THOUGHT, max_length=MAX_ANSWER_LENGTH),
                ]

            generation_context.get_allowed_steps = get_allowed_steps

        async def handle_event(event: Event, handler: WorkflowHandler) -> None:
            if isinstance(event, ToolCallResult):
                calls.append(format_json_literal([event.tool_name, event.tool_kwargs]))
                if self.should_abort():
                    raise ModelError("The agent caused a side effect that the task does not expect.")
            await executor.handle_event(event, handler)

        chat_history = [
            ChatMessage(role=role, content=content)
            for exchange in history
            for role, content in (("user", exchange.request), ("assistant", exchange.answer))
        ]
        run = await run_agent(
            agent,
            turn.request,
            generation_context,
            max_steps=MAX_REPLIES,
            listener=handle_event,
            chat_history=chat_history,
        )
        reply = build_reply(turn, run, tool_sets, self.llm.metadata.model_name, time.monotonic() - start_time)
        memory.save_turn(turn, reply)
        return reply
