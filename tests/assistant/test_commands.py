"""End-to-end tests of the ask, chat, actions and pair-hue commands."""

import json
import os
import subprocess

import pytest

from blog_monitor.assistant.reply import Reply
from tests.fakes.hue import FakeHue
from tests.fakes.models import TEST_MODEL_ID
from tests.fakes.openai_server import ModelServer, build_tool_call
from tests.support.user import COMMAND


@pytest.fixture
def hue(monkeypatch):
    with FakeHue() as hue:
        for name, value in hue.env.items():
            monkeypatch.setenv(name, value)
        yield hue


def run_command(*arguments, stdin_text=""):
    return subprocess.run(
        [COMMAND, *arguments], input=stdin_text, capture_output=True, encoding="utf-8", timeout=300
    )


@pytest.mark.model
def test_chat_with_real_model_confirms_and_refuses(hue, user):
    user.set_variables(BLOG_MONITOR_TOOLS="lamp")
    stdin_text = "Turn on the desk lamp\ny\nTurn off the desk lamp\nn\n/quit\n"
    result = run_command("chat", "--model", TEST_MODEL_ID, stdin_text=stdin_text)
    assert result.returncode == 0 and result.stderr.count("Do this? [y/N]") == 2, result.stderr
    assert hue.state_changes and all(on for _, on in hue.state_changes)
    assert '[Done] switch_lamp(state="on"' in result.stdout and "[Refused] switch_lamp(" in result.stdout
    assert [action["status"] for action in user.run_command("actions", "--json").json()] == [
        "done",
        "refused",
    ]


def test_non_interactive_ask_requires_yes_and_prints_only_json(hue, user):
    with ModelServer("llama-server") as server:
        user.set_variables(BLOG_MONITOR_API_BASE=server.base_url, BLOG_MONITOR_MODEL="auto")
        server.script = [
            {"tool_calls": [build_tool_call("switch_lamp", state="on", lamp="Desk")]},
            "It is on.",
        ] * 2
        refused_result = run_command("ask", "--json", "Desk lamp on", stdin_text="y\n")
        assert (refused_result.returncode, hue.state_changes) == (1, [])
        assert "--yes" in json.loads(refused_result.stdout)["answer"]
        confirmed_result = user.run_command("ask", "--json", "--yes", "Desk lamp on")
    reply = Reply.model_validate_json(confirmed_result.stdout)
    assert (confirmed_result.exit_code, hue.state_changes, reply.completion_tokens) == (
        0,
        [("Desk", True)],
        20,
    )
    assert [step.action for step in reply.steps] == ["switch_lamp", ""]


def test_chat_streams_persists_and_clears_history(user):
    with ModelServer("llama-server") as server:
        user.set_variables(BLOG_MONITOR_API_BASE=server.base_url, BLOG_MONITOR_MODEL="auto")
        server.script = ["Hello Ada, see prize.example/claim for more.", "Ada.", "I do not know."]
        assert run_command("chat", stdin_text="I am Ada\n").stdout.startswith(
            "Hello Ada, see [link removed] for more.\n"
        )
        run_command("chat", stdin_text="Who am I?\n/clear\nWho am I?\n")
    assert [(chat["stream"], "I am Ada" in str(chat)) for chat in server.chat_requests[1:]] == [
        (True, True),
        (True, False),
    ]


def test_missing_model_or_invalid_request_prints_one_line_error(user):
    for text, expected_hint in (
        ("Hello", "BLOG_MONITOR_MODEL=none"),
        (" ", "but has 0"),
        ("x" * 3000, "2,000"),
    ):
        result = user.run_command("ask", text)
        assert (
            result.exit_code == 2 and expected_hint in result.stderr and len(result.stderr.splitlines()) == 1
        )


def test_pairing_requires_link_button_and_does_not_print_key(user, data_directory):
    with FakeHue() as hue:
        assert "button" in user.run_command("pair-hue", hue.env["HUE_BRIDGE"]).stderr
        hue.button_pressed = True
        result = user.run_command("pair-hue", hue.env["HUE_BRIDGE"])
    env_text = (data_directory / ".env").read_text()
    assert (
        hue.key in env_text
        and hue.env["HUE_FINGERPRINT"] in env_text
        and hue.key not in result.stdout + result.stderr
    )
    assert os.name != "posix" or (data_directory / ".env").stat().st_mode & 0o077 == 0
