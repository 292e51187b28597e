"""Pausing and resuming feeds, through commands and complete checks."""

import re
import time

import pytest

from blog_monitor.core.entries import Entry
from blog_monitor.core.pauses import Pause
from tests.fakes.blog import build_rss
from tests.fakes.server import Response
from tests.support.user import DAY, HOUR


@pytest.fixture(autouse=True)
def share_clock(user, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: user.now)


def publish_now(user, title):
    user.advance_clock(HOUR)
    user.blog.publish(title, f"The text of {title}.")["published"] = user.now
    user.advance_clock(HOUR)


def check_titles(user, *urls):
    return sorted(post.title for post in user.run_check(*urls).posts)


def test_only_posts_published_during_the_pause_are_suppressed(user):
    user.subscribe()
    publish_now(user, "Before")
    assert user.run_command("pause", "workshop").exit_code == 0
    publish_now(user, "During")
    request_count, report = len(user.blog.requests), user.run_check()
    assert (report.paused_count, len(user.blog.requests)) == (1, request_count)
    assert "paused" in user.run_command("list").stdout
    assert "Resumed" in user.run_command("resume", "workshop").stdout
    user.blog.publish("Backdated", "Drafted earlier.")["published"] = user.now - HOUR
    publish_now(user, "After")
    assert check_titles(user) == ["After", "Backdated", "Before"]
    assert user.count_deliveries("During") == (0, 0)
    assert "paused" in user.run_command("why", "During").stdout
    assert check_titles(user) == []


def test_pause_expires(user):
    user.subscribe()
    user.run_command("pause", "workshop", "--until", "1d")
    user.run_command("pause", "workshop", "--until", "3d")
    assert user.run_command("list", "--json").json()[0]["paused_until"] == user.now + 3 * DAY
    user.advance_clock(2 * DAY)
    publish_now(user, "During")
    assert user.run_check().paused_count == 1
    user.advance_clock(DAY)
    publish_now(user, "After")
    assert check_titles(user) == ["After"]
    user.blog.publish("Backdated", "Drafted earlier.")["published"] = user.now - DAY
    assert check_titles(user) == ["Backdated"]


def test_undated_feed_is_polled_until_its_pause_expires(user):
    user.blog.publish("Welcome")

    def serve_undated_feed():
        user.blog.pages["/feed"] = Response(
            re.sub("<pubDate>.*?</pubDate>", "", build_rss("Undated", user.blog.posts))
        )

    serve_undated_feed()
    user.run_command("add", user.blog.feed_url)
    user.run_check()
    user.run_command("pause", "Undated", "--until", "1d")
    for title, expected_titles in (("During", []), ("After", ["After"])):
        publish_now(user, title)
        serve_undated_feed()
        assert check_titles(user) == expected_titles
        user.advance_clock(DAY)


def test_resume_of_unreachable_feed_uses_dates(user):
    user.subscribe()
    for title in ("First", "Second"):
        user.run_command("pause", "workshop")
        publish_now(user, f"{title} pause")
        user.blog.pages["/feed"] = Response("Not found", 404)
        assert user.run_command("resume", "workshop").exit_code == 0
        publish_now(user, f"{title} gap")
    user.run_check()
    user.blog.pages.clear()
    assert check_titles(user, user.blog.feed_url) == ["First gap", "Second gap"]


def test_configured_feed_can_be_paused(user):
    user.set_variables(BLOG_MONITOR_FEEDS=user.blog.feed_url)
    assert user.run_command("pause", user.blog.feed_url).exit_code == 0
    publish_now(user, "During")
    assert check_titles(user, user.blog.feed_url) == []


def test_resubscribing_after_removal_is_not_paused(user):
    user.subscribe()
    assert user.run_command("pause", "workshop", "--until", "2001-01-01").exit_code == 2
    assert "No selected feed" in user.run_command("resume", "workshop").stdout
    for command in ("pause", "remove", "add"):
        assert user.run_command(command, user.blog.feed_url).exit_code == 0
    assert not user.run_command("list", "--json").json()[0]["paused"]


def test_date_without_time_on_the_last_day_is_not_covered():
    pause = Pause(started_at=10.5 * DAY, ends_at=12.5 * DAY)
    entries = [Entry("", "", "", day * DAY, "", "") for day in (10, 11, 12)]
    assert [pause.covers_entry(entry, 13 * DAY) for entry in entries] == [False, True, False]
