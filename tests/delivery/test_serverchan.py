import logging

import pytest
import requests

from blog_monitor.delivery import attempts
from blog_monitor.delivery.channels import serverchan
from tests.delivery.helpers import NOW, send_notifications
from tests.fakes.server import Response
from tests.fakes.serverchan import TURBO_KEY, VERSION_3_KEY, FakeServerChan

HOUR = 3600


@pytest.fixture(params=[TURBO_KEY, VERSION_3_KEY], ids=["turbo", "version_3"])
def wechat(request):
    with FakeServerChan(request.param) as wechat:
        yield wechat


def test_send_url_depends_on_key_type():
    assert serverchan.build_send_url("SCT1Tab", "") == "https://sctapi.ftqq.com/SCT1Tab.send"
    assert serverchan.build_send_url("sctp42tab", "") == "https://42.push.ft07.com/send/sctp42tab.send"


def test_message_is_accepted(wechat):
    assert send_notifications(wechat.env).status == "sent"
    assert "[Tuning SQLite](https://blog.example/sqlite?a=1&copy=2)" in wechat.messages[0]["desp"]


def test_invalid_key_error_names_variable(wechat):
    outcome = send_notifications(wechat.env, WECHAT_API_KEY=wechat.key + "x")
    assert outcome.status == "bad_key"
    assert "WECHAT_API_KEY" in outcome.detail


@pytest.mark.parametrize(
    ("failure", "status", "not_before"),
    [
        ("quota", "later", NOW + 8 * HOUR),
        ("minute_limit", "later", NOW + 60),
        ("rate", "later", NOW + 24 * HOUR),
        ("redirect", "later", None),
        ("refused", "rejected", None),
        ("refused_in_200", "rejected", None),
        *(
            (name, "unknown", None)
            for name in ("server_error", "not_json", "portal", "drop", "accept_then_drop")
        ),
    ],
)
def test_received_request_is_not_retried(wechat, failure, status, not_before):
    wechat.script = [failure]
    outcome = send_notifications(wechat.env)
    assert (outcome.status, outcome.not_before, len(wechat.requests)) == (status, not_before, 1)


def test_quota_resets_at_not_before(wechat):
    wechat.daily_quota, wechat.now = 1, NOW
    send_notifications(wechat.env)
    wechat.now = send_notifications(wechat.env).not_before
    assert send_notifications(wechat.env).status == "sent"


def test_connection_failure_is_retried(wechat, closed_port, monkeypatch):
    delays = []
    monkeypatch.setattr(attempts.time, "sleep", delays.append)
    outcome = send_notifications(wechat.env, SERVERCHAN_API_URL=f"http://127.0.0.1:{closed_port}")
    assert (outcome.status, len(delays)) == ("later", 2)
    assert wechat.key not in outcome.detail


def test_read_timeout_is_unconfirmed(wechat, monkeypatch):
    monkeypatch.setattr(attempts, "SOCKET_TIMEOUT_SECONDS", 0.1)
    wechat.respond = lambda request: lambda stream: attempts.time.sleep(1)
    outcome = send_notifications(wechat.env)
    assert outcome.status == "unknown"
    assert "ReadTimeout" in outcome.detail


def test_key_is_redacted_without_muting_other_logs(wechat, caplog):
    caplog.set_level(logging.DEBUG)
    wechat.respond = lambda request: Response({"code": 7, "message": f"No: {request.path}"}, 400)
    assert wechat.key not in send_notifications(wechat.env).detail + caplog.text
    requests.get(f"{wechat.url}/ordinary", timeout=5)
    assert "/ordinary" in caplog.text
