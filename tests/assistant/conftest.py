import asyncio
import json

import pytest

from blog_monitor.assistant.confirmation import create_confirm_callback
from blog_monitor.assistant.session import Assistant
from blog_monitor.models import load_model
from blog_monitor.settings import load_settings
from tests.fakes.models import ScriptedLLM, format_tool_call
from tests.fakes.openai_server import ModelServer
from tests.support.assistant_environment import AssistantEnvironment


@pytest.fixture
def environment():
    environment = AssistantEnvironment()
    asyncio.run(environment.__aenter__())
    yield environment
    asyncio.run(environment.__aexit__())


def build_plan(*tools):
    """A "?" suffix marks a step as a condition."""
    parts = [
        {"text": f"part {index}", "has_if": "?" in tool, "tool": tool.rstrip("?")}
        for index, tool in enumerate(tools)
    ]
    return format_tool_call("plan", parts=parts)


def build_handoff(agent):
    return format_tool_call("handoff", to_agent=agent, reason="next")


def build_answer(answer):
    return [build_handoff("writer"), f"Thought: I can answer.\nAnswer: {answer}"]


@pytest.fixture
def ask_planner():
    """Send a request to the planner workflow. The model returns `replies`, ignoring the grammar."""

    def send_request(text, *replies, answer="y", yes=False, use_history=False):
        send_request.llm = ScriptedLLM(replies=list(replies))
        assistant = Assistant(
            load_settings(),
            create_confirm_callback(lambda _: answer, auto_confirm=yes),
            llm=send_request.llm,
            use_history=use_history,
        )
        return asyncio.run(assistant.ask(text))

    return send_request


@pytest.fixture
def ask_native():
    """Send a request to a FunctionAgent on a fake server. A reply is text or a list of (tool, arguments)."""

    def send_request(text, *replies, answer="y", yes=False, use_history=False):
        server.script = [reply if isinstance(reply, str) else _build_tool_calls(reply) for reply in replies]
        llm = load_model(load_settings(model="auto", api_base=server.base_url))
        assistant = Assistant(
            load_settings(),
            create_confirm_callback(lambda _: answer, auto_confirm=yes),
            llm=llm,
            use_history=use_history,
        )
        return asyncio.run(assistant.ask(text))

    with ModelServer("llama-server", window=32768) as server:
        send_request.server = server
        yield send_request


def _build_tool_calls(calls):
    functions = ({"name": name, "arguments": json.dumps(arguments)} for name, arguments in calls)
    return {
        "tool_calls": [
            {"id": f"c{index}", "type": "function", "function": function}
            for index, function in enumerate(functions)
        ]
    }
