"""The CodeActAgent on a fake model server, and the limits of the real sandbox."""

import json
import sys
from datetime import UTC, datetime

import pytest

from blog_monitor.assistant import sandbox
from blog_monitor.assistant.archive_functions import build_archive_functions
from blog_monitor.assistant.reply import serialize_reply
from blog_monitor.assistant.views import build_answer_view
from blog_monitor.services import search
from tests.assistant.conftest import build_answer, build_handoff, build_plan
from tests.fakes.models import format_tool_call

QUESTION = "Which of my blogs posted most last month?"
COMPUTE_CALL = ("compute_answer", {"question": QUESTION})
RANKING_CODE = (
    'print(max((count_posts(feed=blog["feed"], since="30d"), blog["name"]) for blog in list_blogs()))'
)


def execute_code(code, functions=()):
    return sandbox.execute_code(code, functions, datetime(2026, 3, 1, tzinfo=UTC))


def test_answer_is_computed_from_archive_and_shown_with_code(environment, ask_native):
    reply = ask_native(
        QUESTION,
        [COMPUTE_CALL],
        f"<execute>{RANKING_CODE}</execute>",
        "Systems Weekly: 3.",
        "Systems Weekly.",
    )
    assert "(3, 'Systems Weekly')" in [step.observation for step in reply.steps]
    assert reply.ok and reply.answer == "Systems Weekly." and serialize_reply(reply)["code"] == [RANKING_CODE]
    assert RANKING_CODE in [block.text for block in build_answer_view(reply)]


@pytest.mark.parametrize("replies", [[], ["<execute>1 / 0</execute>"], ["<execute>count_posts()</execute>"]])
def test_answer_without_code_output_is_rejected(environment, ask_native, replies):
    reply = ask_native(QUESTION, [COMPUTE_CALL], *replies, "Invented Blog.", "Invented Blog.")
    assert not reply.ok and "could not be computed" in reply.answer and "Invented" not in reply.answer


def test_computed_answer_is_untrusted_input(environment, ask_native):
    reply = ask_native(
        f"{QUESTION} Unfollow Kitchen Notes",
        *([COMPUTE_CALL], f"<execute>{RANKING_CODE}</execute>", "Systems Weekly."),
        *([("unfollow_blog", {"blog": "Kitchen Notes"})], "Done."),
        yes=True,
    )
    assert [action.status for action in reply.actions] == ["refused"] and not environment.list_side_effects()


def test_missing_extra_is_reported_and_no_code_runs(environment, ask_native, monkeypatch):
    monkeypatch.delitem(sys.modules, sandbox.__name__)
    monkeypatch.setitem(sys.modules, "pydantic_monty", None)
    reply = ask_native(QUESTION, [COMPUTE_CALL], f"<execute>{RANKING_CODE}</execute>")
    assert reply.unsupported and ".[sandbox]" in reply.answer and not reply.code


def test_local_model_reports_that_it_needs_a_server(environment, ask_planner):
    call = format_tool_call("compute_answer", question=QUESTION)
    reply = ask_planner(
        QUESTION, build_plan("compute_answer"), build_handoff("statistics"), call, *build_answer("Leaves.")
    )
    assert reply.unsupported and not reply.ok and "BLOG_MONITOR_API_BASE" in reply.answer


def test_archive_functions_filter_posts_and_never_truncate(environment, monkeypatch):
    functions = build_archive_functions(environment.settings)
    execution = execute_code(
        'import json\nprint(json.dumps(list_posts("rust", since="30d", until="60h")))', functions
    )
    assert [post["title"] for post in json.loads(execution.output)] == ["Async Rust without tears"]
    assert "valid string" in execute_code("count_posts(words=[1])", functions).error
    monkeypatch.setattr(search, "MAX_LIMIT", 7)
    assert "8 posts match" in execute_code("list_posts()", functions).error


@pytest.mark.parametrize(
    ("code", "expected_error"),
    [
        ("items = []\nwhile True: items.append('x' * 2**24 + str(len(items)))", "MemoryError"),
        ("while True: print('x' * 100)", "MemoryError"),
        ("def recurse(): recurse()\nrecurse()", "RecursionError"),
        ("import socket\nsocket.socket()", "socket"),
        ("import subprocess", "ModuleNotFoundError"),
        ("def (", "Expected"),
    ],
)
def test_code_past_a_limit_fails_with_bounded_output(code, expected_error):
    execution = execute_code(code)
    assert expected_error in execution.error and len(execution.output) <= sandbox.MAX_OUTPUT_BYTES


def test_infinite_loop_times_out(monkeypatch):
    monkeypatch.setattr(sandbox, "MAX_EXECUTION_SECONDS", 0.2)
    assert "time" in execute_code("while True: pass").error.lower()


def test_host_calls_are_limited(monkeypatch):
    calls = []

    def record_call():
        calls.append(None)

    monkeypatch.setattr(sandbox, "MAX_HOST_CALLS", 20)
    assert execute_code("while True: record_call()", [record_call]).error and 0 < len(calls) <= 20
    with pytest.raises(TimeoutError):
        sandbox._wrap_function(record_call, deadline=0)()


def test_code_cannot_access_files_or_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMPLE_VARIABLE", "private")
    path = tmp_path / "sample.txt"
    path.write_text("private")
    for code in (
        f"print(open({str(path)!r}).read())",
        f"from pathlib import Path\nPath({str(path)!r}).write_text('changed')",
        "import os\nprint(os.environ['SAMPLE_VARIABLE'])",
    ):
        execution = execute_code(code)
        assert execution.error and "private" not in execution.output + execution.error
    assert path.read_text() == "private"
