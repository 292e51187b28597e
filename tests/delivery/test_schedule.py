import random
from datetime import datetime, time
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blog_monitor.delivery.schedule import get_release_time
from blog_monitor.settings import load_settings
from tests.fakes.blog import FakeBlog
from tests.fakes.server import Response
from tests.support.user import DAY, HOUR

BERLIN = ZoneInfo("Europe/Berlin")


def parse_berlin_time(text):
    return datetime.fromisoformat(text).replace(tzinfo=BERLIN).timestamp()


@pytest.mark.parametrize(
    ("digest", "quiet_hours", "previous_check", "now", "expected"),
    [
        ("08:00", "", "2027-03-01 07:30", "2027-03-01 08:00:05", "2027-03-01 08:00:05"),
        ("08:00", "", "2027-03-01 08:00", "2027-03-01 08:30", "2027-03-02 08:00"),
        ("08:00", "", "2027-03-01 07:00", "2027-03-03 12:00", "2027-03-03 12:00"),  # Missed twice.
        ("8:00，18：30", "", "2027-03-01 09:00", "2027-03-01 10:00", "2027-03-01 18:30"),
        ("02:30", "", "2027-03-28 00:00", "2027-03-28 01:00", "2027-03-28 03:30"),  # 02:30 is skipped.
        ("02:30", "", "2027-10-31 02:40", "2027-10-31 02:50", "2027-11-01 02:30"),  # 02:30 occurs twice.
        ("", "22:00-07:00", "2027-03-27 22:30", "2027-03-27 23:00", "2027-03-28 07:00"),
        ("", "22:00-07:00", "2027-03-01 06:00", "2027-03-01 07:00", "2027-03-01 07:00"),
        ("23:00", "22-7", "2027-03-01 12:00", "2027-03-01 13:00", "2027-03-02 07:00"),
    ],
)
def test_release_time(digest, quiet_hours, previous_check, now, expected):
    settings = load_settings(digest=digest, quiet_hours=quiet_hours, timezone="Europe/Berlin")
    assert get_release_time(
        settings, parse_berlin_time(now), digest_after=parse_berlin_time(previous_check), urgent=False
    ) == parse_berlin_time(expected)


@given(st.integers(0, 366 * DAY), st.sampled_from(["Europe/Berlin", "Asia/Shanghai", "America/Santiago"]))
def test_quiet_hours_defer_only_times_inside_interval(offset, timezone):
    settings, now = (
        load_settings(quiet_hours="22:00-07:00", timezone=timezone),
        parse_berlin_time("2027-01-01") + offset,
    )
    release_at = get_release_time(settings, now, digest_after=None, urgent=False)
    if time(7) <= datetime.fromtimestamp(now, settings.timezone).time() < time(22):
        assert release_at == now
    else:
        assert datetime.fromtimestamp(release_at, settings.timezone).time() == time(7)
        assert 0 < release_at - now <= 10 * HOUR


def test_month_of_digests_and_alerts_across_dst_change(user):
    rng = random.Random(4)
    user.advance_clock(parse_berlin_time("2027-03-10 12:00") - user.now)
    user.subscribe()
    user.set_variables(
        BLOG_MONITOR_DIGEST="08:00,18:00",
        BLOG_MONITOR_QUIET_HOURS="22:00-07:00",
        BLOG_MONITOR_TIMEZONE="Europe/Berlin",
    )
    publish_times, arrivals = {}, []
    with FakeBlog("Flaky") as flaky_blog:
        user.run_command("add", flaky_blog.feed_url)
        while user.now < parse_berlin_time("2027-04-10 08:00"):
            user.advance_clock(HOUR)
            if rng.random() < 0.2:
                publish_times[user.blog.publish(f"Post {len(publish_times)} here")["title"]] = user.now
            is_failing = (
                parse_berlin_time("2027-03-15 20:00") <= user.now < parse_berlin_time("2027-03-16 09:00")
            )
            flaky_blog.pages = {"/feed": Response(status=404)} if is_failing else {}
            if (
                not parse_berlin_time("2027-03-20 06:00") <= user.now < parse_berlin_time("2027-03-21 11:00")
            ):  # Simulated downtime.
                assert all(not delivery.error for delivery in user.run_check().deliveries)
                arrivals += [
                    (user.now, message["subject"] + message["text"])
                    for message in user.resend.mails[len(arrivals) :]
                ]

    def get_arrival_times(text):
        return [timestamp for timestamp, message in arrivals if text in message]

    for title, timestamp in publish_times.items():
        due_time = next(
            candidate_time
            for candidate_time in range(int(timestamp), int(timestamp + DAY), HOUR)
            if datetime.fromtimestamp(candidate_time, BERLIN).hour in (8, 18)
        )
        is_missed = parse_berlin_time("2027-03-20 06:00") <= due_time < parse_berlin_time("2027-03-21 11:00")
        is_fetched_at_restart = (
            parse_berlin_time("2027-03-21 08:00") < timestamp <= parse_berlin_time("2027-03-21 11:00")
        )
        assert get_arrival_times(title) == [
            parse_berlin_time("2027-03-21 11:00") if is_missed or is_fetched_at_restart else due_time
        ], title
        assert user.count_deliveries(title) == (1, 1)
    assert get_arrival_times("Flaky keeps failing") == [parse_berlin_time("2027-03-16 07:00")]
    [recovery_time] = get_arrival_times("Flaky works again")
    assert parse_berlin_time("2027-03-16 09:00") <= recovery_time <= parse_berlin_time("2027-03-16 13:00")


def test_clock_rollback_does_not_delay_deliveries(user):
    user.subscribe()
    user.set_variables(BLOG_MONITOR_DIGEST="08:00", BLOG_MONITOR_TIMEZONE="Europe/Berlin")
    user.advance_clock(parse_berlin_time("2037-03-01 07:00") - user.now)
    user.blog.publish("Refused")
    user.wechat.script = ["quota"]
    user.run_check(), user.advance_clock(2 * HOUR), user.run_check()
    user.blog.publish("Held")
    user.run_check()
    user.blog.pages["/feed"] = Response(status=429)
    user.run_check()

    user.blog.pages.clear()
    user.blog.publish("Later")
    user.advance_clock(parse_berlin_time("2027-03-01 07:00") - user.now)
    user.run_check()
    assert user.count_deliveries("Held") == (0, 0)
    user.advance_clock(HOUR)
    user.run_check()
    assert [user.count_deliveries(title) for title in ("Refused", "Held", "Later")] == [(1, 1)] * 3
