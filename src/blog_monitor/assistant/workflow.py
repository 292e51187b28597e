"""A planner, one specialist per tool set and a writer, in one AgentWorkflow.

The plan determines the next agent, so a handoff is a forced step and costs no forward pass.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any

from llama_index.core.agent.react.formatter import ReActChatFormatter
from llama_index.core.agent.react.types import BaseReasoningStep
from llama_index.core.agent.workflow import AgentWorkflow, ReActAgent
from llama_index.core.llms import LLM, ChatMessage
from llama_index.core.tools import BaseTool, FunctionTool

from blog_monitor.assistant import prompts
from blog_monitor.assistant.executor import ToolExecutor
from blog_monitor.assistant.plan import (
    CONDITION_TOOL,
    MAX_PLAN_STEPS,
    NO_TOOL,
    UNSUPPORTED_TOOL,
    Plan,
    PlanStep,
    correct_steps,
)
from blog_monitor.assistant.prompts import ANSWER_THOUGHT, CALL_THOUGHT, PLAN_TOOL, PromptMessages
from blog_monitor.assistant.tools import Tool, ToolSet
from blog_monitor.assistant.turn import Turn
from blog_monitor.core.redaction import redact_secrets
from blog_monitor.models.constraints import AllowedSteps, AnswerSpec, ToolCallSpec, build_object_schema

PLANNER_AGENT, WRITER_AGENT = "planner", "writer"
MAX_ANSWER_LENGTH = 900
_MAX_STEP_TEXT_LENGTH = 500
_MAX_FACTS = 40
_MAX_FACT_LENGTH = 80
_CLAUSE_SEPARATOR = re.compile(r"[.,:;](?:\s|$)|[\n。，：；]")


class PlannerWorkflow:
    """The agents and the plan of one turn. The names and docstrings of its two tools are prompt text."""

    def __init__(self, turn: Turn, tool_sets: Sequence[ToolSet], executor: ToolExecutor) -> None:
        self._turn, self._tool_sets = turn, tool_sets
        self._plan = turn.plan = Plan(turn.request)
        self._tools = {tool.name: tool for tool_set in tool_sets for tool in tool_set.tools}
        self._function_tools = {name: executor.wrap_tool(tool) for name, tool in self._tools.items()}
        self._agent_by_tool = {tool.name: tool_set.name for tool_set in tool_sets for tool in tool_set.tools}
        # The previous request counts for a follow-up, such as "and the other one".
        requests = [turn.request, *(exchange.request for exchange in turn.history[-1:])]
        self._rejected_tools = {
            name for name, tool in self._tools.items() if not any(map(tool.intent.matches, requests))
        }
        # A rejected action stays selectable: selecting it reveals that the request is unsupported.
        self._plannable_tools = [
            *(
                name
                for name, tool in self._tools.items()
                if tool.has_side_effects or name not in self._rejected_tools
            ),
            *(NO_TOOL, UNSUPPORTED_TOOL),
        ]
        self._active_agent = PLANNER_AGENT

    def build_workflow(self, llm: LLM) -> AgentWorkflow:
        def build_agent(name: str, description: str, tools: list[Any]) -> ReActAgent:
            formatter = _PromptFormatter(build_prompt=lambda: self._build_prompt(name))
            return ReActAgent(name=name, description=description, tools=tools, llm=llm, formatter=formatter)

        plan_tool = FunctionTool.from_defaults(async_fn=self.plan)
        condition_tool = FunctionTool.from_defaults(async_fn=self.only_if)
        agents = [
            build_agent(PLANNER_AGENT, "plan", [plan_tool]),
            build_agent(WRITER_AGENT, "judge and answer", [condition_tool]),
        ]
        for tool_set in self._tool_sets:
            function_tools = [self._function_tools[tool.name] for tool in tool_set.tools]
            agents.append(build_agent(tool_set.name, tool_set.purpose, function_tools))
        return AgentWorkflow(list(agents), root_agent=PLANNER_AGENT)

    async def plan(self, parts: list[dict[str, Any]]) -> str:
        """List the parts of the request, each with its tool."""
        if not self._plan.unplanned_text:
            raise ValueError("The plan is made and cannot change.")
        steps = [
            PlanStep(str(part.get("text", "")), part["tool"], part.get("has_if") is True) for part in parts
        ]
        if len(steps) > MAX_PLAN_STEPS or not all(step.tool in self._plannable_tools for step in steps):
            raise ValueError(
                f"Give at most {MAX_PLAN_STEPS} parts, with these: {', '.join(self._plannable_tools)}."
            )
        tools = self._tools.values()
        intents = {
            tool.name: tool.intent
            for tool in tools
            if tool.has_side_effects and tool.name not in self._rejected_tools
        }
        self._plan.add_steps(
            correct_steps(steps, self._plan.steps, intents, self._rejected_tools),
            {tool.name for tool in tools if tool.has_side_effects},
            {tool.name for tool in tools if tool.reports},
        )
        return "Planned."

    async def only_if(self, fact: str, holds: bool) -> str:
        """Say whether the user's condition holds."""
        if self._plan.next_tool != CONDITION_TOOL or not isinstance(holds, bool):
            raise ValueError("Give true or false, and only when asked about a condition.")
        self._plan.apply_condition(holds)
        return "Noted."

    def get_allowed_steps(self) -> AllowedSteps:
        next_tool = self._plan.next_tool
        if self._active_agent != self._next_agent:
            arguments = {"to_agent": {"const": self._next_agent}, "reason": {"const": next_tool or "answer"}}
            return [ToolCallSpec("handoff", arguments, CALL_THOUGHT)]
        if self._plan.unplanned_text:
            text_schema = {"type": "string", "maxLength": _MAX_STEP_TEXT_LENGTH}
            tool_schema = {"enum": self._plannable_tools}
            step_schema = build_object_schema(
                {"text": text_schema, "has_if": {"type": "boolean"}, "tool": tool_schema}
            )
            steps_schema = {"type": "array", "items": step_schema, "minItems": 1, "maxItems": MAX_PLAN_STEPS}
            return [ToolCallSpec(PLAN_TOOL, {"parts": steps_schema}, CALL_THOUGHT)]
        if next_tool == CONDITION_TOOL:
            # The enum prevents a hallucinated fact.
            fact_schema = {"enum": _split_clauses(self._turn.results) or ["nothing is known"]}
            return [
                ToolCallSpec(
                    CONDITION_TOOL, {"fact": fact_schema, "holds": {"type": "boolean"}}, CALL_THOUGHT
                )
            ]
        if next_tool:
            function_tool = self._function_tools[next_tool]
            return [build_call_spec(self._tools[next_tool], function_tool, self._turn, CALL_THOUGHT)]
        if self._turn.allows_model_answer:
            return [AnswerSpec(ANSWER_THOUGHT, max_length=MAX_ANSWER_LENGTH)]
        return [AnswerSpec(ANSWER_THOUGHT, text="-")]

    @property
    def _next_agent(self) -> str:
        if self._plan.unplanned_text:
            return PLANNER_AGENT
        return self._agent_by_tool.get(self._plan.next_tool or "", WRITER_AGENT)

    def _build_prompt(self, active_agent: str) -> PromptMessages:
        self._active_agent, next_tool = active_agent, self._plan.next_tool
        if active_agent != self._next_agent:
            return [f"Hand over to {self._next_agent}.", self._turn.request]
        if active_agent == PLANNER_AGENT:
            return prompts.build_planner_prompt(
                self._turn, self._plan.unplanned_text, list(self._tools.values()), self._rejected_tools
            )
        if next_tool == CONDITION_TOOL:
            return prompts.build_condition_prompt(self._turn)
        if next_tool:
            return prompts.build_specialist_prompt(self._turn, self._tools[next_tool])
        return prompts.build_answer_prompt(self._turn, self._tool_sets)


def build_call_spec(tool: Tool, function_tool: BaseTool, turn: Turn, thought: str | None) -> ToolCallSpec:
    """Constrain the call to the tool's schema. A parameter without choices is "", which the tool rejects."""
    constrained_schemas = {
        name: {"enum": list(values)} if len(values) > 1 else {"const": "".join(values)}
        for name, values in tool.choices(turn).items()
    }
    return replace(
        ToolCallSpec.from_tool(function_tool, thought, **constrained_schemas), optional=frozenset()
    )


def _split_clauses(text: str) -> list[str]:
    clauses = (clause.strip()[:_MAX_FACT_LENGTH] for clause in _CLAUSE_SEPARATOR.split(text))
    return list(dict.fromkeys(filter(None, clauses)))[:_MAX_FACTS]


class _PromptFormatter(ReActChatFormatter):
    """Gives each agent a prompt for its own step instead of the whole scratchpad."""

    build_prompt: Callable[[], PromptMessages]

    def format(
        self,
        tools: Sequence[BaseTool],
        chat_history: list[ChatMessage],
        current_reasoning: list[BaseReasoningStep] | None = None,
    ) -> list[ChatMessage]:
        system_prompt, *messages = self.build_prompt()
        roles = cycle(("user", "assistant"))
        return [
            ChatMessage(role="system", content=system_prompt),
            *(ChatMessage(role=next(roles), content=redact_secrets(text)) for text in messages),
        ]
