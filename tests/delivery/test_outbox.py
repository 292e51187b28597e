import pytest

from tests.fakes import resend, serverchan
from tests.support.user import DAY, HOUR


@pytest.fixture(autouse=True)
def subscription(user, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    user.subscribe()


def get_idempotency_keys(user):
    return [request.headers["Idempotency-Key"] for request in user.resend.requests[1:]]


@pytest.mark.parametrize("failure", sorted(set(resend.FAILURES) - {"key_reused"}))
def test_resend_failure_delivers_exactly_once(user, failure):
    user.blog.publish("Kept")
    user.resend.script = [failure] * 9
    assert not user.run_check().ok
    assert user.count_deliveries("Kept") == (0, 1)
    user.resend.script = []
    user.advance_clock(32 * DAY)
    assert user.run_check().ok and user.run_check().ok
    assert user.count_deliveries("Kept") == (1, 1)


@pytest.mark.parametrize("failure", sorted(serverchan.FAILURES))
def test_serverchan_failure_is_retried_at_later_check(user, failure):
    user.blog.publish("Kept")
    user.wechat.script = [failure]
    assert not user.run_check().ok
    assert len(user.wechat.requests) == 2
    user.advance_clock(DAY + 1)
    assert user.run_check().ok
    assert user.count_deliveries("Kept") == (1, 1)


def test_corrected_key_flushes_backlog_in_one_message(user):
    user.set_variables(EMAIL_API_KEY="re_wrong_key", WECHAT_API_KEY="SCTwrongkey")
    for title in ("One", "Two"):
        user.blog.publish(title)
        result = user.run_command("check")
        assert (
            result.exit_code == 1 and "EMAIL_API_KEY" in result.stdout and "WECHAT_API_KEY" in result.stdout
        )
    user.set_variables(**user.resend.env, **user.wechat.env)
    assert user.run_check().ok
    assert len(user.resend.mails) == len(user.wechat.messages) == 1
    assert user.count_deliveries("One") == user.count_deliveries("Two") == (1, 1)


def test_refused_message_gets_new_idempotency_key(user):
    user.blog.publish("Post")
    user.resend.script = ["trial_sender"]
    user.run_check()
    user.set_variables(TARGET_EMAIL="owner@example.org")
    user.run_check()
    assert [mail["to"] for mail in user.resend.mails] == [["owner@example.org"]]
    assert len(set(get_idempotency_keys(user))) == 2


def test_unconfirmed_message_keeps_payload_and_key(user):
    user.blog.publish("First")
    user.resend.script = ["accept_then_drop", "drop", "drop"]
    assert not user.run_check().ok
    user.set_variables(BLOG_MONITOR_LANGUAGE="zh", EMAIL_FROM="other@example.org")
    user.blog.publish("Second")
    user.resend.script = ["bad_key"]
    assert not user.run_check().ok
    assert user.run_check().ok
    assert user.count_deliveries("First") == user.count_deliveries("Second") == (1, 1)
    assert len(set(get_idempotency_keys(user))) == 2


def test_in_flight_message_is_recomposed_for_corrected_recipient(user):
    user.blog.publish("Post")
    user.resend.script = ["drop"] * 3
    user.run_check()
    user.set_variables(TARGET_EMAIL="owner@example.org")
    user.resend.script = ["trial_sender"]
    assert user.run_check().ok
    assert [mail["to"] for mail in user.resend.mails] == [["owner@example.org"]]


def test_exhausted_quota_defers_requests(user):
    user.wechat.daily_quota = 1
    for index in range(4):
        user.blog.publish(f"Post{index}")
        user.run_check()
    assert len(user.wechat.requests) == 2
    user.advance_clock(DAY)
    assert user.run_check().ok
    assert len(user.wechat.messages) == 1
    assert all(user.count_deliveries(f"Post{index}") == (1, 1) for index in range(4))


def test_large_backlog_is_paginated_within_quota(user):
    user.wechat.daily_quota = 5
    for index in range(400):
        user.blog.publish(f"第{index}篇。" + "很长的标题" * 15, "很长的句子" * 20 + "。")
    for _ in range(3):
        user.run_check()
        user.advance_clock(DAY)
    assert len(user.wechat.messages) > 1
    assert {user.count_deliveries(f"第{index}篇。") for index in range(400)} == {(1, 1)}


def test_rejected_notification_is_isolated_and_reduced_to_link(user):
    user.resend.reject_containing = user.wechat.reject_containing = "Poison"
    posts = [user.blog.publish(title) for title in ("Before", "Poison", "After")]
    user.run_check()
    assert user.count_deliveries("Before")[0] == user.count_deliveries("After")[0] == 1
    user.blog.publish("Behind")
    user.run_check()
    assert user.count_deliveries("Behind") == (1, 1)
    for _ in range(5):
        user.advance_clock(DAY)
        report = user.run_check()
    assert report.ok
    assert [user.count_deliveries(post["link"]) for post in posts] == [(1, 1)] * 3


def test_unconfigured_channel_keeps_pending_deliveries(user):
    user.unset_variables("WECHAT_API_KEY")
    user.blog.publish("Kept")
    result = user.run_command("check")
    assert result.exit_code == 1 and "drop-channel wechat" in result.stdout
    user.set_variables(**user.wechat.env)
    assert user.run_check().ok
    assert user.count_deliveries("Kept") == (1, 1)


def test_drop_channel_moves_exclusive_posts(user):
    assert user.run_command("drop-channel", "wechat").exit_code == 2
    user.unset_variables("WECHAT_API_KEY")
    user.blog.publish("For both")
    user.run_check()
    user.run_command("set", user.blog.feed_url, "--channel", "wechat")
    user.blog.publish("For one")
    user.run_check()
    assert user.run_command("drop-channel", "wechat").exit_code == 0
    user.blog.publish("Afterwards")
    assert user.run_check().ok
    assert [user.count_deliveries(title) for title in ("For both", "For one", "Afterwards")] == [(1, 0)] * 3


def test_failing_channel_alerts_other_channels_once(user):
    user.set_variables(EMAIL_API_KEY="re_wrong_key")
    user.blog.publish("Post")
    for _ in range(6):
        user.run_check()
        user.advance_clock(4 * HOUR)
    assert user.count_deliveries("email channel is failing") == (0, 1)


def test_test_notify_reports_each_channel(user):
    user.resend.script = ["trial_sender"]
    result = user.run_command("test-notify")
    assert result.exit_code == 1 and "wechat: sent" in result.stdout
    assert "owner@example.org" not in result.stdout and "email:" in result.stdout
    user.set_variables(BLOG_MONITOR_LANGUAGE="zh")
    assert "wechat: 已发送 1 条通知" in user.run_command("test-notify").stdout
    user.unset_variables("EMAIL_API_KEY", "TARGET_EMAIL", "WECHAT_API_KEY")
    assert user.run_command("test-notify").exit_code == 2
