from itertools import pairwise
from unittest.mock import Mock

import pytest

from blog_monitor.core import health
from blog_monitor.core.errors import FeedError
from tests.fakes.blog import FakeBlog
from tests.fakes.server import Response
from tests.sources.simulated import generate_words, render_rss
from tests.support.user import DAY, HOUR


@pytest.fixture(autouse=True)
def subscription(user):
    user.subscribe()


def test_failing_feed_backs_off_and_alerts_on_failure_and_recovery(user):
    user.blog.pages["/feed"] = Response(status=404)
    user.blog.publish("Meanwhile")
    user.blog.requests.clear()
    for _ in range(96):
        user.advance_clock(HOUR)
        user.run_check()
    assert user.count_deliveries("keeps failing") == user.count_deliveries("404") == (1, 1)
    assert len(user.blog.requests) < 24
    assert "404" in user.run_command("status").stdout and "404" in user.run_command("why", "Meanwhile").stdout

    user.blog.pages.clear()
    for _ in range(3):
        user.advance_clock(DAY)
        user.run_check()
    assert user.count_deliveries("works again") == user.count_deliveries("Meanwhile") == (1, 1)


def test_transient_failure_sends_no_alert(user):
    user.blog.pages["/feed"] = Response(status=404)
    for _ in range(4):
        user.advance_clock(HOUR / 2)
        user.run_check()
    user.blog.pages.clear()
    assert user.run_check().feeds[0].ok and not user.resend.mails


@pytest.mark.parametrize(
    ("reply", "expected_poll_count"),
    [(Response(status=429, headers={"Retry-After": "7200"}), 1), (Response(status=410), 0)],
)
def test_retry_after_and_gone_apply_unless_feed_is_named(user, reply, expected_poll_count):
    user.blog.pages["/feed"] = reply
    user.run_check()
    user.advance_clock(HOUR)
    assert (user.run_check().backoff_count, user.run_check().feeds) == (1, [])
    user.advance_clock(2 * HOUR)
    assert len(user.run_check().feeds) == expected_poll_count
    assert user.count_deliveries("is gone") == (1 - expected_poll_count,) * 2
    user.blog.pages.clear()
    assert user.run_check(user.blog.feed_url).feeds[0].ok and user.run_check().feeds[0].ok


def test_network_outage_causes_no_feed_backoff(user):
    with FakeBlog() as other_blog:
        user.run_command("add", other_blog.feed_url)
    user.blog.__exit__()
    result = user.run_command("check")
    assert result.exit_code == 1 and "network" in result.stdout and result.stdout.count("\n") == 1
    for _ in range(3):
        user.advance_clock(4 * HOUR)
        assert len(user.run_check().feeds) == 2
    assert (user.count_deliveries("No feed can be reached"), user.count_deliveries("keeps failing")) == (
        (1, 1),
        (0, 0),
    )


def test_quiet_check_reports_only_first_failure(user):
    user.blog.pages["/feed"] = Response(status=404)
    first_result, second_result = user.run_command("check", "--quiet"), user.run_command("check", "--quiet")
    assert "404" in first_result.stdout and second_result == (1, "", "")


def test_interrupt_does_not_lose_channel_failure_alert(user, monkeypatch):
    user.set_variables(WECHAT_API_KEY="SCT1Twrong")
    user.blog.publish("Waits")
    for _ in range(2):
        user.run_check()
        user.advance_clock(4 * HOUR)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("blog_monitor.store.outbox.enqueue_system_message", Mock(side_effect=KeyboardInterrupt))
        user.run_check()
    user.run_check()
    assert user.count_deliveries("channel is failing") == (1, 0)


@pytest.mark.parametrize(
    ("has_dates", "healthy_hours", "reply", "max_gap_hours"),
    [
        pytest.param(True, 0, Response(status=404), 0.5, id="dated"),
        pytest.param(False, 12, Response(status=404), 0.5, id="undated"),
        pytest.param(False, 0, Response(status=404), 1, id="undated, no history"),
        pytest.param(True, 0, Response(status=503, headers={"Retry-After": "86400"}), 5, id="Retry-After"),
    ],
)
def test_backoff_is_shorter_than_feed_turnover(user, has_dates, healthy_hours, reply, max_gap_hours):
    start_time = user.now

    def serve_hourly_posts():
        hour = round(user.now - start_time) // HOUR
        items = [
            {"title": generate_words(number), "pubDate": has_dates and start_time + number * HOUR}
            for number in range(hour, hour - 10, -1)
        ]
        user.blog.pages["/hourly"] = Response(render_rss(items))

    serve_hourly_posts()
    user.run_command("add", f"{user.blog.url}/hourly")
    user.run_check()
    for _ in range(healthy_hours):
        user.advance_clock(HOUR)
        serve_hourly_posts()
        user.run_check()

    user.blog.pages["/hourly"] = reply
    poll_times = []
    for _ in range(72):
        user.advance_clock(HOUR / 2)
        if not all(feed.ok for feed in user.run_check().feeds):
            poll_times.append(user.now)
    longest_gap = max(
        next_time - previous_time for previous_time, next_time in pairwise([*poll_times, user.now])
    )
    assert round(longest_gap / HOUR, 3) == max_gap_hours


@pytest.mark.parametrize(
    ("published_times", "expected_backoff"),
    [
        pytest.param([n * HOUR for n in range(10)], HOUR / 2, id="hourly"),
        pytest.param([-900 * DAY, *(n * HOUR for n in range(9))], HOUR / 2, id="hourly with a pinned post"),
        pytest.param([n * 60 for n in range(10)], 30, id="every minute"),
        pytest.param([n * 7 * DAY for n in range(-10, 0)], DAY, id="weekly"),
        pytest.param([], HOUR, id="never fetched"),
    ],
)
def test_backoff_after_a_week_follows_post_interval(published_times, expected_backoff):
    activity = health.FeedActivity(published_times, [DAY] * len(published_times))
    previous = health.FailureState("404", since=DAY, failure_count=20)
    state = health.record_feed_failure(previous, FeedError("404"), activity, now=8 * DAY)
    assert state.not_before == 8 * DAY + expected_backoff
