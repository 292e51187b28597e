"""ServerChan's limits, through whole checks."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blog_monitor.delivery.channel import Outcome
from blog_monitor.delivery.quota import get_next_slot, update_quota
from blog_monitor.services.status import get_status
from blog_monitor.settings import load_settings
from blog_monitor.store.channels import DailyQuota
from tests.support.user import DAY, HOUR


def advance_to_beijing_midnight(user):
    user.advance_clock(DAY - (user.now + 8 * HOUR) % DAY + 1)


def exhaust_quota(user, limit):
    user.subscribe()
    advance_to_beijing_midnight(user)
    user.wechat.daily_quota = limit
    for index in range(limit + 1):
        user.blog.publish(f"Early {index} here")
        report = user.run_check()
    [error] = [result.error for result in report.deliveries if result.error]
    assert f"daily quota ({limit})" in error


@pytest.mark.parametrize(("limit", "max_delay"), [(5, 6 * HOUR), (12, 2 * HOUR)])
def test_known_quota_is_spread_over_day(user, limit, max_delay):
    exhaust_quota(user, limit)
    assert user.run_check().ok
    advance_to_beijing_midnight(user)
    publish_times = {}
    for hour in range(48):
        publish_times[user.blog.publish(f"Post {hour} here")["title"]] = user.now
        assert user.run_check().ok
        pending_times = [
            timestamp for title, timestamp in publish_times.items() if not user.count_deliveries(title)[1]
        ]
        assert user.now - min(pending_times, default=user.now) < max_delay
        user.advance_clock(HOUR)
    assert user.run_check().ok
    assert {user.count_deliveries(title) for title in publish_times} == {(1, 1)}
    assert len(user.wechat.requests) == len(user.wechat.messages) + 2  # The welcome post and one refusal.


def test_unused_slots_accumulate(user):
    exhaust_quota(user, 5)
    advance_to_beijing_midnight(user)
    user.advance_clock(15 * HOUR)
    for index in range(5):
        user.blog.publish(f"Post {index} here")
        report = user.run_check()
    assert [user.count_deliveries(f"Post {index} here")[1] for index in range(5)] == [1, 1, 1, 1, 0]
    held_until = report.deliveries[-1].held_until
    assert held_until == pytest.approx(user.now + 4.2 * HOUR, abs=2)
    wechat_status = get_status(load_settings(), user.now).channels[-1]
    assert (wechat_status.next_attempt_at, wechat_status.error) == (held_until, None)


def test_new_posts_do_not_starve_rejected_batch(user):
    exhaust_quota(user, 5)
    advance_to_beijing_midnight(user)
    user.wechat.script = ["refused"]
    for hour in range(0, 20, 2):
        user.blog.publish(f"Post {hour} here")
        user.run_check()
        user.advance_clock(2 * HOUR)
    assert [user.count_deliveries(title) for title in ("Early 5 here", "Post 0 here", "Post 2 here")] == [
        (1, 1)
    ] * 3


def test_upgraded_plan_ends_pacing(user):
    exhaust_quota(user, 5)
    user.wechat.daily_quota = 1000
    advance_to_beijing_midnight(user)
    user.advance_clock(7 * DAY + 20 * HOUR)
    for index in range(8):
        title = user.blog.publish(f"Post {index} here")["title"]
        assert user.run_check().ok and user.count_deliveries(title) == (1, 1)


def test_per_minute_limit_defers_for_one_minute(user):
    user.subscribe()
    user.blog.publish("Deferred")
    user.wechat.script = ["minute_limit"]
    user.run_check()
    user.advance_clock(59)
    user.run_check()
    assert user.count_deliveries("Deferred") == (1, 0)
    user.advance_clock(2)
    assert user.run_check().ok
    assert user.count_deliveries("Deferred") == (1, 1)


@given(st.integers(1, 30), st.lists(st.tuples(st.integers(0, 3 * HOUR), st.booleans()), max_size=50))
def test_slots_never_exceed_daily_limit(limit, requests):
    quota, now, send_days = DailyQuota(limit, 0, DAY, 0), 0, []
    for interval, urgent in requests:
        now += interval
        slot_time = get_next_slot(quota, now, urgent=urgent)
        assert now <= slot_time <= now + DAY
        if slot_time == now:
            send_days.append(now // DAY)
            quota = update_quota(quota, Outcome("sent"), now)
    assert all(send_days.count(day) <= limit for day in send_days)
