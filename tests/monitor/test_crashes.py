import asyncio
import importlib
import itertools
import random
import shutil
import signal
import threading

import pytest

from blog_monitor import monitor
from blog_monitor.core.signals import handle_signals, interruptible
from blog_monitor.settings import load_settings
from tests.fakes.server import FakeServer, Response
from tests.monitor.killable import is_send_unrecorded, run_check_until_boundary
from tests.support.user import DAY, HOUR, start_command, wait_for_exit, wait_until


@pytest.mark.parametrize("first_check", [True, False])
def test_kill_at_any_boundary_loses_no_post(user, data_directory, first_check):
    user.set_variables(BLOG_MONITOR_FEEDS=user.blog.feed_url)
    user.blog.publish("Earlier")
    unrecorded_count = 0
    for boundary in itertools.count():
        if first_check:
            shutil.rmtree(data_directory, ignore_errors=True)
            del user.blog.posts[1:]
        elif boundary == 0:
            user.run_check()
        title = user.blog.publish(f"Post {boundary} here")["title"]
        was_killed, passed_boundaries = run_check_until_boundary(boundary, user.now)
        assert user.run_check().ok
        mail_count, push_count = user.count_deliveries(title)
        assert mail_count == 1
        assert push_count == 1 or (push_count == 2 and is_send_unrecorded(passed_boundaries, user.wechat))
        unrecorded_count += is_send_unrecorded(passed_boundaries, user.wechat)
        if not was_killed:
            break
    assert boundary > 30 and unrecorded_count < boundary / 4


def test_soak_with_outages_refusals_and_kills(user, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    rng = random.Random(2027)
    user.subscribe()
    user.wechat.daily_quota = 5
    titles, unconfirmed_titles, kill_count = [], set(), 0
    for _ in range(500):
        user.advance_clock(rng.uniform(0.2, 3) * HOUR)
        for _ in range(rng.choice([0, 0, 0, 1, 1, 2])):
            titles.append(user.blog.publish(f"Post {len(titles)} here")["title"])
        user.blog.pages = rng.choice([{}] * 9 + [{"/feed": None}, {"/feed": Response("Oops", 500)}])
        user.resend.script = 3 * rng.choice(
            [[]] * 12 + [["accept_then_drop"], ["drop"], ["bad_key"], ["long_rate"], ["invalid_parameter"]]
        )
        script = rng.choice([[]] * 12 + [["accept_then_drop"], ["not_json"], ["bad_key"], ["refused"]])
        user.wechat.script, previous_count = list(script), len(user.wechat.messages)
        if rng.random() < 0.3:
            was_killed, passed_boundaries = run_check_until_boundary(rng.randrange(70), user.now)
        else:
            user.run_check()
            was_killed, passed_boundaries = False, []
        kill_count += was_killed
        new_messages = user.wechat.messages[previous_count:]
        unconfirmed_messages = new_messages[:1] if script == ["accept_then_drop"] else []
        unconfirmed_messages += (
            new_messages[-1:] if is_send_unrecorded(passed_boundaries, user.wechat) else []
        )
        unconfirmed_titles |= {
            title for title in titles for message in unconfirmed_messages if title in message["desp"]
        }

    user.blog.pages, user.resend.script, user.wechat.script = {}, [], []
    for _ in range(10):
        user.run_check(user.blog.feed_url)
        user.advance_clock(DAY / 4)
    assert kill_count > 20 and unconfirmed_titles
    for title in titles:
        mail_count, push_count = user.count_deliveries(title)
        assert mail_count == 1, title
        assert push_count == 1 or (push_count > 1 and title in unconfirmed_titles), title


def test_concurrent_processes_send_once(user):
    user.blog.publish("Once")
    processes = [start_command("check", user.blog.feed_url) for _ in range(4)]
    assert [wait_for_exit(process).exit_code for process in processes] == [0] * 4
    assert user.count_deliveries("Once") == (1, 1)


def test_concurrent_coroutines_send_once(user):
    user.blog.publish("Once")

    async def run_two_checks():
        await asyncio.gather(*(monitor.check(load_settings(), [user.blog.feed_url]) for _ in range(2)))

    asyncio.run(run_two_checks())
    assert user.count_deliveries("Once") == (1, 1)


class UnresponsiveServer(FakeServer):
    def __init__(self):
        super().__init__()
        self._shutdown_event = threading.Event()

    def respond(self, request):
        self._shutdown_event.wait()

    def __exit__(self, *exc):
        self._shutdown_event.set()
        super().__exit__(*exc)


def test_kill_during_inference_uses_fallback_decision(user):
    user.blog.publish("Heavy", "One sentence. And another one.")
    with UnresponsiveServer() as server:
        user.set_variables(BLOG_MONITOR_API_BASE=server.url, BLOG_MONITOR_MODEL="big")
        process = start_command("check", user.blog.feed_url)
        wait_until(lambda: server.requests)
        process.kill()
        wait_for_exit(process)
        request_count = len(server.requests)
        [post] = user.run_check(user.blog.feed_url).posts
        assert len(server.requests) == request_count
    assert post.decision.by == "fallback" and "exited during inference" in post.decision.reason
    assert user.count_deliveries("Heavy") == (1, 1)


@pytest.mark.parametrize("stage", ["poll", "model", "deliver"])
def test_sigint_exits_without_losing_posts(user, stage):
    user.blog.publish("Kept", "One sentence. And another one.")
    with UnresponsiveServer() as server:
        if stage == "model":
            user.set_variables(BLOG_MONITOR_API_BASE=server.url, BLOG_MONITOR_MODEL="big")
        if stage == "deliver":
            user.set_variables(RESEND_API_URL=server.url)
        process = start_command("check", user.blog.feed_url, *([server.url] if stage == "poll" else []))
        wait_until(lambda: server.requests)
        process.send_signal(signal.SIGINT)
        result = wait_for_exit(process)
    assert result.exit_code == 130 and "Traceback" not in result.stderr
    user.set_variables(**user.resend.env, BLOG_MONITOR_MODEL="none")
    report = user.run_check(user.blog.feed_url)
    # An interrupted delivery follows a stored decision, so the next check has nothing to decide.
    assert [post.decision.by for post in report.posts] == ([] if stage == "deliver" else ["rule"])
    assert [(result.channel, result.sent) for result in report.deliveries] == [("email", 1), ("wechat", 1)]
    assert [post["by"] for post in user.run_command("why", "Kept", "--json").json()] == ["rule"]
    assert user.count_deliveries("Kept") == (1, 1)


def test_sigint_survives_exception_handler_in_import(tmp_path, monkeypatch):
    (tmp_path / "ignores_interrupt.py").write_text(
        "import signal\ntry:\n    signal.raise_signal(signal.SIGINT)\nexcept BaseException:\n    pass\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(KeyboardInterrupt), handle_signals(), interruptible():
        importlib.import_module("ignores_interrupt")
        wait_until(lambda: False)


def test_watch_repeats_and_exits_on_sigterm(user):
    user.subscribe()
    process = start_command("watch", "--interval", "1s")
    for title in ("First", "Second"):
        user.blog.publish(title)
        wait_until(lambda title=title: user.count_deliveries(title) == (1, 1))
    process.terminate()
    result = wait_for_exit(process)
    assert result.exit_code == 0 and "Second" in result.stdout and "Traceback" not in result.stderr
