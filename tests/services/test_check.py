"""A check on a server's worker thread."""

import asyncio
import threading

import pytest

from blog_monitor.services.check import CheckCancelledError, run_check
from blog_monitor.settings import load_settings
from blog_monitor.store.state import open_state
from tests.fakes.openai_server import ModelServer


def test_concurrent_checks_send_once(user, capsys):
    user.blog.publish("Post")
    events = []

    async def run_checks():
        checks = (run_check(load_settings(), [user.blog.feed_url], on_progress=events.append) for _ in "ab")
        await asyncio.gather(*checks)

    asyncio.run(run_checks())
    assert user.count_deliveries("Post") == (1, 1)
    assert events[:2] == [("Checking feeds", 0, 1), ("Checking feeds", 1, 1)]
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("stage", ["polling", "model", "sending"])
def test_cancellation_loses_nothing(user, monkeypatch, stage):
    user.blog.publish("Post")
    requested, released, cancel_event = (threading.Event() for _ in range(3))

    async def cancel_during_request():
        task = asyncio.create_task(
            run_check(load_settings(), [user.blog.feed_url], cancel_event=cancel_event)
        )
        assert await asyncio.to_thread(requested.wait, 60)
        assert not task.done()  # The loop runs while the check is blocked.
        cancel_event.set()
        if stage == "sending":
            released.set()
            assert (await task).ok
        else:
            with pytest.raises(CheckCancelledError):
                await task
            assert user.count_deliveries("Post") == (0, 0)
            released.set()

    with ModelServer("llama-server") as model_server:
        user.set_variables(BLOG_MONITOR_API_BASE=model_server.base_url, BLOG_MONITOR_MODEL="auto")
        server = {"polling": user.blog, "model": model_server, "sending": user.resend}[stage]
        respond = server.respond

        def block_response(request):
            if stage != "model" or request.path.endswith("/chat/completions"):
                requested.set()
                released.wait(60)
            return respond(request)

        monkeypatch.setattr(server, "respond", block_response)
        asyncio.run(cancel_during_request())
        assert all(post.decision.by == "agent" for post in user.run_check(user.blog.feed_url).posts)
    assert user.count_deliveries("Post") == (1, 1)


def test_cancellation_while_waiting_for_lock(user):
    async def cancel_task():
        task = asyncio.create_task(run_check(load_settings(), [user.blog.feed_url]))
        await asyncio.sleep(0.2)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    with open_state(load_settings(), exclusive=True):
        asyncio.run(cancel_task())
    assert not user.blog.requests
