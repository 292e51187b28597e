import threading

import pytest

from blog_monitor.delivery import attempts
from tests.delivery.helpers import CHINESE_POST, NOW, send_notifications
from tests.fakes.resend import DAY, FakeResend, build_error


@pytest.fixture
def resend():
    with FakeResend() as resend:
        yield resend


def test_default_sender_is_trial_sender(resend):
    assert send_notifications(resend.env).status == "sent"
    (mail,) = resend.mails
    assert (mail["from"], mail["to"]) == ("Blog Monitor <onboarding@resend.dev>", ["reader@example.com"])
    assert resend.requests[0].headers["Idempotency-Key"] == "key-1"


@pytest.mark.parametrize(
    ("failure", "status", "expected_detail"),
    [
        ("invalid_idempotency_key", "later", "identifier"),
        ("bad_field", "rejected", "`html` field"),
        ("missing_key", "bad_key", "EMAIL_API_KEY"),
        ("bad_key", "bad_key", "EMAIL_API_KEY"),
        ("bad_key_400", "bad_key", "EMAIL_API_KEY"),
        ("bad_key_403", "bad_key", "EMAIL_API_KEY"),
        ("suspended", "bad_key", "Suspended"),
        ("trial_sender", "bad_address", "signed up with"),
        ("not_verified", "bad_address", "EMAIL_FROM"),
        ("bad_recipient", "bad_address", "TARGET_EMAIL"),
        ("no_user_agent", "later", "HTTP 403"),
        ("missing_field", "rejected", "content"),
        ("invalid_parameter", "rejected", "content"),
        ("subject_line_break", "rejected", "content"),
        ("daily_quota", "later", "daily quota"),
        ("monthly_quota", "later", "monthly quota"),
        ("long_rate", "later", "rate"),
        ("redirect", "later", "RESEND_API_URL"),
    ],
)
def test_refusal_is_classified_without_retry(resend, failure, status, expected_detail):
    resend.script = [failure]
    outcome = send_notifications(resend.env)
    assert (outcome.status, len(resend.requests)) == (status, 1)
    assert expected_detail in outcome.detail
    assert "owner@" not in outcome.detail
    assert outcome.not_before == (NOW + 120 if failure == "long_rate" else None)


@pytest.mark.parametrize(
    "failure",
    ["concurrent", "rate", "server_error", "unavailable", "not_json", "portal", "drop", "accept_then_drop"],
)
def test_transient_failure_retries_same_key_and_body(resend, failure):
    resend.script = [failure]
    assert send_notifications(resend.env).status == "sent"
    first_request, second_request = resend.requests
    assert (first_request.body, first_request.headers["Idempotency-Key"]) == (
        second_request.body,
        second_request.headers["Idempotency-Key"],
    )
    assert len(resend.mails) == 1


@pytest.mark.parametrize(
    ("script", "status"),
    [
        (["server_error"] * 3, "unknown"),
        (["rate"] * 3, "later"),
        (["accept_then_drop", "rate", "bad_key"], "unknown"),
    ],
)
def test_retries_are_bounded_and_keep_unknown_status(resend, script, status):
    resend.script = list(script)
    assert (send_notifications(resend.env).status, len(resend.requests)) == (status, 3)


def test_idempotency_key_expires_after_one_day(resend):
    send_notifications(resend.env), send_notifications(resend.env)
    assert len(resend.mails) == 1
    resend.now += DAY
    send_notifications(resend.env)
    assert len(resend.mails) == 2


def test_reused_key_falls_back_to_derived_key(resend):
    send_notifications(resend.env)
    assert [send_notifications(resend.env, CHINESE_POST).status for _ in range(2)] == ["sent", "sent"]
    assert [mail["subject"][:5] for mail in resend.mails] == ["Field", "阿尔的代码"]


def test_connection_failure_is_not_sent(resend, closed_port):
    assert send_notifications(resend.env, RESEND_API_URL=f"http://127.0.0.1:{closed_port}").status == "later"


def test_netrc_does_not_override_key(resend, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login someone password other")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    assert send_notifications(resend.env).status == "sent"


def test_slow_response_times_out(resend, monkeypatch):
    stop_event = threading.Event()

    def write_slowly(stream):
        stream.write(b"HTTP/1.1 200 OK\r\nX: ")
        while not stop_event.wait(0.02):
            stream.write(b"x")

    monkeypatch.setattr(attempts, "SEND_TIMEOUT_SECONDS", 0.2)
    resend.respond = lambda request: write_slowly
    outcome = send_notifications(resend.env)
    stop_event.set()
    assert outcome.status == "unknown"


def test_response_size_is_bounded(resend):
    def write_endlessly(stream):
        stream.write(b"HTTP/1.1 404 Not Found\r\n\r\n")
        while True:
            stream.write(b"x" * 65536)

    resend.respond = lambda request: write_endlessly
    assert send_notifications(resend.env).status == "later"


@pytest.mark.parametrize("names_owner", [True, False])
@pytest.mark.parametrize("remedy", ["verify_domain", "remove_recipient"])
def test_trial_sender_delivers_to_owner_with_explanation(user, remedy, names_owner):
    user.subscribe()
    user.resend.account_owner = "reader@example.com"
    if not names_owner:
        response = build_error(403, "validation_error", "You can only send testing emails to yourself.")
        user.resend.build_trial_sender_error = lambda: response
    user.set_variables(TARGET_EMAIL="other.reader@example.com, Reader@example.com")
    for title in ("First", "Second"):
        user.blog.publish(title)
        for result in (user.run_command("check"), user.run_command("check")):
            assert result.exit_code == 1 and "trial sender" in result.stdout and "@" not in result.stdout
        mail = user.resend.mails[-1]
        assert mail["to"] == ["Reader@example.com"] and user.count_deliveries(title) == (1, 1)
        for part in ("text", "html"):
            assert title in mail[part] and "not sent to entry 1 of TARGET_EMAIL" in mail[part]

    user.resend.mails.clear()
    if remedy == "verify_domain":
        user.set_variables(EMAIL_FROM="news@example.com")
    else:
        user.set_variables(TARGET_EMAIL="reader@example.com")
    assert user.run_check().ok
    expected_recipients = [["other.reader@example.com"]] if remedy == "verify_domain" else []
    assert [mail["to"] for mail in user.resend.mails] == expected_recipients


def test_unconfirmed_mail_to_owner_is_not_repeated(user):
    user.subscribe()
    user.resend.account_owner = "reader@example.com"
    user.set_variables(TARGET_EMAIL="reader@example.com, friend@example.org")
    user.blog.publish("Once")
    user.resend.script = ["ok", "accept_then_drop"] * 3
    user.run_check()
    user.set_variables(BLOG_MONITOR_LANGUAGE="zh")
    user.run_check()
    assert user.count_deliveries("Once") == (1, 1)
