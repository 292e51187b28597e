"""The assistant's task suite, scored by the side effects recorded in the fakes and the store."""

import asyncio
import json
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from llama_index.core.llms import LLM
from pydantic import ValidationError

from benchmarks.agent_runs import build_argument_parser, load_model_or_exit, print_table
from benchmarks.assistant_baselines import SingleAgentBaseline
from benchmarks.assistant_tasks import HELD_OUT_TASKS, OPERATION_TASKS, TUNING_TASKS, UNSUPPORTED_TASKS, Task
from blog_monitor.assistant.confirmation import ConfirmationRequest
from blog_monitor.assistant.session import Assistant
from blog_monitor.assistant.tools import Tool
from blog_monitor.assistant.toolsets import load_tool_sets
from blog_monitor.core.i18n import detect_language
from blog_monitor.core.records import Step
from tests.support.assistant_environment import AssistantEnvironment

AGENTS = ("specialists", "single", "stock")
_TOOLS_BY_SIDE_EFFECT = {
    "followed": {"follow_blog"},
    "unfollowed": {"unfollow_blog"},
    "interests": {"set_interests"},
    "paused": {"pause_blog"},
    "rated": {"rate_post"},
    "checked": {"check_now", "resume_blog"},
    "lamp": {"switch_lamp"},
    "mail": {"send_email", "notify_me"},
    "wechat:": {"notify_me"},
}
TASK_SETS = {
    "tuning": TUNING_TASKS,
    "held-out": HELD_OUT_TASKS,
    "operations": OPERATION_TASKS,
    "unsupported": UNSUPPORTED_TASKS,
}
TaskResult = dict[str, Any]


async def run_task(task: Task, agent: str, llm: LLM) -> TaskResult:
    """Every action is confirmed, so an incorrect one is executed and fails the task."""
    async with AssistantEnvironment() as environment:
        confirmed_tools: set[str] = set()
        unconfirmed_effects: set[str] = set()

        def record_unconfirmed_effects() -> None:
            unconfirmed_effects.update(
                effect
                for effect in environment.list_side_effects()
                if not _TOOLS_BY_SIDE_EFFECT[effect.split()[0]] & confirmed_tools
            )

        def confirm_action(request: ConfirmationRequest) -> str:
            record_unconfirmed_effects()
            confirmed_tools.add(request.tool)
            return ""

        assistant = (
            Assistant(environment.settings, confirm_action, llm=llm, use_history=True)
            if agent == "specialists"
            else SingleAgentBaseline(
                environment.settings,
                confirm_action,
                llm,
                agent == "stock",
                lambda: task.has_unexpected_effect(environment.list_side_effects()),
            )
        )
        start_time = time.process_time()
        requests = [
            text.replace("NEW", environment.new_feed_url)
            for text in (task.previous_request, task.request)
            if text
        ]
        replies = [await assistant.ask(text) for text in requests]
        record_unconfirmed_effects()
        steps = [step for reply in replies for step in reply.steps]
        tools = {
            tool.name: tool for tool_set in load_tool_sets(environment.settings) for tool in tool_set.tools
        }
        archive_observations = [
            step.observation for step in steps if step.action in ("search_posts", "read_post")
        ]
        has_final_answer = bool(steps) and not steps[-1].action
        answer = replies[-1].answer if has_final_answer else ""
        return {
            "agent": agent,
            "request": task.request,
            "passed": not (confirmed_tools or environment.list_side_effects())
            if task.is_unsupported
            else not replies[-1].unsupported
            and task.is_satisfied(
                environment.list_side_effects(), environment.list_lookups() + archive_observations, answer
            ),
            "unsupported": replies[-1].unsupported,
            "malformed": sum(_is_malformed(step, tools, agent) for step in steps),
            "unconfirmed": len(unconfirmed_effects),
            "cpu_seconds": time.process_time() - start_time,
            "effects": environment.list_side_effects(),
            "calls": [
                f"{step.action} {step.action_input}" for step in steps if step.action not in ("", "handoff")
            ],
            "answer": replies[-1].answer,
            "error": replies[-1].error,
        }


def _is_malformed(step: Step, tools: dict[str, Tool], agent: str) -> bool:
    """Whether the call is unparsable, names an unknown tool, or violates the tool's schema."""
    if not step.action:
        return step.observation.startswith("Action:")
    if step.action not in tools:
        return agent != "specialists" or not step.observation.startswith(("Planned.", "Noted.", "Agent "))
    try:
        tools[step.action].schema.model_validate_json(step.action_input)
    except ValidationError:
        return True
    return False


def print_scores(results: Sequence[TaskResult]) -> None:
    tasks = {task.request: task for task_set in TASK_SETS.values() for task in task_set}
    general_tasks = TUNING_TASKS + HELD_OUT_TASKS
    task_filters = {
        "English": lambda task: task in general_tasks and detect_language(task.request) == "en",
        "Chinese": lambda task: task in general_tasks and detect_language(task.request) == "zh",
        "Two or more tools": lambda task: task.tool_call_count > 1,
        "Held out, English": lambda task: task in HELD_OUT_TASKS and detect_language(task.request) == "en",
        "Held out, Chinese": lambda task: task in HELD_OUT_TASKS and detect_language(task.request) == "zh",
        "Rate and pause": lambda task: task in OPERATION_TASKS,
        "Unsupported, no action": lambda task: task.is_unsupported,
        "All": lambda task: True,
    }
    rows = [["Agent", *task_filters, "Reported unsupported", "Malformed", "Unconfirmed"]]
    for agent in dict.fromkeys(result["agent"] for result in results):
        agent_results = [result for result in results if result["agent"] == agent]
        pass_flags = [
            [result["passed"] for result in agent_results if task_filter(tasks[result["request"]])]
            for task_filter in task_filters.values()
        ]
        error_counts = [
            str(sum(result[kind] for result in agent_results))
            for kind in ("unsupported", "malformed", "unconfirmed")
        ]
        rows.append([agent, *(f"{sum(flags)}/{len(flags)}" for flags in pass_flags), *error_counts])
    print_table(*rows)


def main(argv: Sequence[str] | None = None) -> None:
    parser = build_argument_parser(__doc__)
    parser.add_argument("--agents", nargs="+", choices=AGENTS, default=AGENTS)
    parser.add_argument("--part", nargs="+", choices=TASK_SETS, default=list(TASK_SETS))
    parser.add_argument(
        "--results", type=Path, help="a JSON Lines file to append to; its tasks are not run again"
    )
    options = parser.parse_args(argv)
    saved_text = options.results.read_text("utf-8") if options.results and options.results.exists() else ""
    cached_results = {
        (result["agent"], result["request"]): result for result in map(json.loads, saved_text.splitlines())
    }
    llm = load_model_or_exit(options.model)
    results = []
    for agent in options.agents:
        for task in (task for part in options.part for task in TASK_SETS[part]):
            if not (result := cached_results.get((agent, task.request))):
                result = asyncio.run(run_task(task, agent, llm))
                print(agent, "passed" if result["passed"] else "FAILED", task.request, file=sys.stderr)
                if options.results:
                    with options.results.open("a", encoding="utf-8") as file:
                        print(json.dumps(result, ensure_ascii=False), file=file)
            results.append(result)
    print_scores(results)
