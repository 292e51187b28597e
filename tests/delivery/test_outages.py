"""Unconfirmed attempts, through whole checks: outages, content that crashes a service, and a full disk."""

import sqlite3
from contextlib import suppress

import pytest

from blog_monitor.core.errors import StateError
from tests.fakes.server import Response
from tests.support.user import DAY, HOUR


@pytest.fixture(autouse=True)
def subscription(user):
    user.subscribe()


@pytest.mark.parametrize(
    ("response", "day_count"), [(Response("Unavailable", 503), 7), (Response("Error", 500), 3), (None, 2)]
)
def test_outage_backlog_is_merged(user, response, day_count):
    user.wechat.daily_quota = 5
    user.resend.respond = user.wechat.respond = lambda request: response
    titles = []
    for hour in range(0, 24 * day_count, 2):
        if hour % 6 == 0:
            titles.append(user.blog.publish(f"Post {hour} here")["title"])
        assert not user.run_check().ok
        user.advance_clock(2 * HOUR)
    del user.resend.respond, user.wechat.respond

    assert user.run_check().ok
    assert len(user.resend.mails) <= 2 and len(user.wechat.messages) <= 2
    assert {user.count_deliveries(title) for title in titles} == {(1, 1)}
    bodies_by_key = {}
    for request in user.resend.requests:
        assert bodies_by_key.setdefault(request.headers["Idempotency-Key"], request.body) == request.body


def test_accepted_mail_is_not_recomposed_while_its_key_is_valid(user):
    titles = []
    for hour in range(23):
        titles.append(user.blog.publish(f"Post {hour} here")["title"])
        user.resend.script = ["accept_then_drop"] * 3
        user.run_check()
        user.advance_clock(HOUR)
    user.resend.script = []
    assert user.run_check().ok
    assert {user.count_deliveries(title) for title in titles} == {(1, 1)}


@pytest.mark.parametrize("poison_count", [1, 2])
def test_content_that_crashes_service_is_isolated(user, poison_count):
    for service in (user.resend, user.wechat):
        service.respond = lambda request, respond=service.respond: (
            None if b"Poison" in request.body else respond(request)
        )
    titles = [user.blog.publish(f"Post {index} here")["title"] for index in range(5)]
    poison_links = [f"{user.blog.url}/crash-{index}" for index in range(poison_count)]
    for index, link in enumerate(poison_links):
        user.blog.publish(f"Poison {index}", link=link)
    for _ in range(3):
        user.run_check()
    for index in range(20):
        title = user.blog.publish(f"Later {index} here")["title"]
        report = user.run_check()
        assert user.count_deliveries(title) == (1, 1)
        user.advance_clock(DAY / 2)
    assert report.ok
    assert {user.count_deliveries(text) for text in titles + poison_links} == {(1, 1)}


def limit_journal_size(patch, journal_path, max_bytes):
    """Fail each commit whose rollback journal exceeds `max_bytes`, as a nearly full disk does."""
    original_connect = sqlite3.connect

    def authorize(action, argument, *_):
        is_commit = (action, argument) == (sqlite3.SQLITE_TRANSACTION, "COMMIT")
        is_full = is_commit and journal_path.exists() and journal_path.stat().st_size > max_bytes
        return sqlite3.SQLITE_DENY if is_full else sqlite3.SQLITE_OK

    def connect(*arguments, **options):
        connection = original_connect(*arguments, **options, cached_statements=0)
        connection.set_authorizer(authorize)
        return connection

    patch.setattr(sqlite3, "connect", connect)


def test_full_disk_does_not_repeat_message(user, data_directory, monkeypatch):
    user.unset_variables("EMAIL_API_KEY", "TARGET_EMAIL")
    user.run_command("drop-channel", "email")
    counts_while_full = set()
    for page_count in range(6, 18):
        title = user.blog.publish(f"Post {page_count} here", "A long sentence " * 30)["title"]
        user.wechat.script = ["bad_key"]
        user.run_check()
        with monkeypatch.context() as patch:
            limit_journal_size(patch, data_directory / "state.sqlite3-journal", page_count * 4096)
            for _ in range(3):
                with suppress(StateError, sqlite3.DatabaseError):
                    user.run_check()
        counts_while_full.add(user.count_deliveries(title)[1])
        assert user.run_check().ok
        assert user.count_deliveries(title)[1] == 1
    assert counts_while_full == {0, 1}
