"""The doctor command, with a fake model server."""

import json
import re
from pathlib import Path

import pytest

from blog_monitor.agent.post_context import is_excerpt
from blog_monitor.services.sample_posts import build_sample_posts
from tests.fakes.openai_server import ModelServer, build_error_reply

SKIP_REPLY = json.dumps({"thought": "No.", "action": "skip_post", "action_input": {"reason": "It is dull."}})


@pytest.fixture
def server(user):
    """Offers no log-odds, so the agent alone decides."""
    with ModelServer("ollama", key="sk-private-key") as server:
        server.logprobs_mode = "rejected"
        user.set_variables(
            BLOG_MONITOR_API_BASE=server.base_url, BLOG_MONITOR_API_KEY=server.key, BLOG_MONITOR_MODEL="auto"
        )
        yield server


def run_doctor(user, *options):
    result = user.run_command("doctor", "--json", *options)
    report = result.json()
    assert result.exit_code == (0 if report["ok"] else 1)
    return report | {"checks": {check["name"]: check for check in report["checks"]}}


def get_statuses(report):
    return {name: check["status"] for name, check in report["checks"].items()}


def test_samples_need_no_fetch():
    assert not any(is_excerpt(post.text) for post, _ in build_sample_posts())


def test_reports_correctness_and_stability_and_changes_nothing(user, server, data_directory):
    user.blog.publish("A shelf")
    user.set_variables(BLOG_MONITOR_FEEDS=user.blog.feed_url, BLOG_MONITOR_BUDGET="1")
    server.script = [SKIP_REPLY] * 6  # The first run skips every post, and the second sends every post.
    report = run_doctor(user, "--runs", "2")
    assert [name for name, status in get_statuses(report).items() if status != "ok"] == ["agent"]
    assert [(sample["decisions"], sample["correct"], sample["stable"]) for sample in report["samples"]] == [
        (["skip", "send"], 1, False)
    ] * 6
    assert "6 of 12 decisions correct; 0 of 6" in report["checks"]["agent"]["detail"]
    assert report["ok"] and len(report["seconds_per_post"]) == 2
    assert not user.resend.mails and not user.wechat.messages and not data_directory.exists()


def test_failing_model_is_an_error_and_not_correct(user, server):
    server.script = [build_error_reply(400, f"Bad key {server.key} of someone@example.com")] * 50
    report = run_doctor(user)
    assert get_statuses(report)["agent"] == "error"
    assert {sample["correct"] for sample in report["samples"]} == {0}
    assert not re.search(f"{server.key}|someone@", json.dumps(report))


@pytest.mark.parametrize("language", ["en", "zh"])
def test_output_has_no_private_value(user, monkeypatch, tmp_path, language):
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    user.set_variables(
        BLOG_MONITOR_FEEDS=f"{user.blog.url}/private-diary?token=abcdef123456",
        BLOG_MONITOR_INTERESTS="my illness",
        BLOG_MONITOR_LANGUAGE=language,
    )
    result = user.run_command("doctor")
    assert result.exit_code == 1 and "404" in result.stdout
    assert "EMAIL_API_KEY" in result.stdout and str(Path("~/home/state.sqlite3")) in result.stdout
    private_values = [user.resend.key, user.wechat.key, user.resend.env["TARGET_EMAIL"], str(tmp_path)]
    private_values += ["abcdef123456", "private-diary", "127.0.0.1", "illness"]
    assert [value for value in private_values if value in result.stdout + result.stderr] == []


def test_invalid_setting_still_reports_versions(user):
    user.set_variables(BLOG_MONITOR_BUDGET="many")
    assert get_statuses(run_doctor(user)) == {"settings": "error", "versions": "ok", "hardware": "ok"}


def test_each_failure_is_reported_separately(user, data_directory):
    data_directory.mkdir()
    (data_directory / "state.sqlite3").write_text("This is no database. " * 100)
    user.unset_variables("TARGET_EMAIL")
    statuses = get_statuses(run_doctor(user))
    assert [statuses[name] for name in ("secrets", "state", "network", "model")] == [
        *("error", "error"),
        *("warning", "warning"),
    ]
