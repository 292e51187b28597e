import logging
import sys
from dataclasses import replace

import pytest
from apprise import Apprise

from blog_monitor.core.errors import SettingsError
from blog_monitor.core.records import Notification
from blog_monitor.core.redaction import redact_secrets
from blog_monitor.delivery.channels.apprise import assign_names
from blog_monitor.services.notifications import send_system_message
from blog_monitor.settings import load_settings
from tests.delivery.helpers import (
    CHINESE_POST,
    ENGLISH_POST,
    build_channels,
    compose_draft,
    send_notifications,
)
from tests.fakes.server import FakeServer, Response

TOKEN = "AbCdEf123456TokenXyz"
TELEGRAM_URL = f"tgram://123456789:{TOKEN}/100"
SLACK_URL = "https://hooks.slack.com/services/T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ"


class Webhook(FakeServer):
    reply = Response({"code": 200})

    def respond(self, request):
        return self.reply

    def build_env(self, scheme="json"):
        return {"APPRISE_URLS": f"{self.url.replace('http', scheme)}/{TOKEN}"}


@pytest.fixture
def webhook():
    with Webhook() as webhook:
        yield webhook


@pytest.mark.parametrize("scheme", ["json", "bark", "ntfy", "gotify"])
def test_notification_is_sent_without_logging_token(webhook, caplog, scheme):
    caplog.set_level(1)
    assert send_notifications(webhook.build_env(scheme)).status == "sent"
    assert ENGLISH_POST.title in webhook.requests[0].body.decode()
    assert ENGLISH_POST.link in webhook.requests[0].body.decode()
    assert TOKEN not in caplog.text


@pytest.mark.parametrize(
    ("status", "expected_status"),
    [(401, "bad_key"), (400, "rejected"), (429, "later"), (500, "unknown"), (307, "unknown")],
)
def test_http_failure_is_classified_without_retry(webhook, caplog, status, expected_status):
    caplog.set_level(logging.DEBUG)
    webhook.reply = Response(TOKEN, status, {"Location": "/elsewhere"})
    outcome = send_notifications(webhook.build_env())
    assert (outcome.status, len(webhook.requests)) == (expected_status, 1)
    assert TOKEN not in outcome.detail + caplog.text


def test_channel_names_are_stable_across_url_changes():
    def resolve_names(*urls):
        active_channels = build_channels({"APPRISE_URLS": " ".join(urls)})
        assign_names(active_channels, fingerprints)
        return [item.name for item in active_channels]

    second_url, third_url = "tgram://123456789:MnOpQr/200", "tgram://123456789:MnOpQr/1"
    fingerprints = {
        item.name: item.fingerprint
        for item in build_channels({"APPRISE_URLS": f"{TELEGRAM_URL} {second_url} {SLACK_URL}"})
    }
    assert resolve_names(SLACK_URL, second_url, TELEGRAM_URL) == ["slack", "tgram-2", "tgram"]
    assert resolve_names(third_url, TELEGRAM_URL, second_url) == ["tgram-3", "tgram", "tgram-2"]
    assert resolve_names(second_url) == resolve_names(second_url.replace("MnOpQr", "ZzZz99")) == ["tgram-2"]
    assert resolve_names(TELEGRAM_URL, third_url) == ["tgram", "tgram-2"]
    assert TOKEN not in redact_secrets(f"bot{TOKEN}")


def test_removed_url_keeps_its_own_queue(user, webhook):
    first_url, second_url = (f"{webhook.url.replace('http', 'json')}/{path}" for path in "ab")
    user.set_variables(APPRISE_URLS=f"{first_url} {second_url}")
    user.subscribe("--channel", "json")
    webhook.reply = Response(status=401)
    user.blog.publish("For the first")
    user.run_check()
    webhook.reply = Response()
    webhook.requests.clear()
    user.set_variables(APPRISE_URLS=second_url)
    assert [(delivery.channel, delivery.waiting) for delivery in user.run_check().deliveries] == [("json", 1)]
    assert not webhook.requests
    assert "json-2: sent" in user.run_command("test-notify").stdout
    assert user.run_command("drop-channel", "json").exit_code == 0


def test_mentions_and_links_are_escaped():
    markup_samples = ["@everyone", "<!channel>", '<at user_id="all">', "](", "https://evil.example"]
    payload = compose_draft(
        {"APPRISE_URLS": SLACK_URL}, Notification(" ".join(markup_samples), ENGLISH_POST.link)
    ).payload
    assert not [markup for markup in markup_samples if markup in payload["title"] + payload["body"]]
    assert " ".join(markup_samples) in payload["body"].replace("\u200b", "")
    assert ENGLISH_POST.link in payload["body"]


@pytest.mark.parametrize(("url", "limit"), [(TELEGRAM_URL, 4096), ("wecombot://abcdef", 2048)])
def test_message_respects_service_size_limit(url, limit):
    draft = compose_draft({"APPRISE_URLS": url}, *[CHINESE_POST] * 500)
    assert limit / 2 < len(draft.payload["body"].encode()) <= limit
    assert draft.payload["body"].count(CHINESE_POST.link) == draft.count


@pytest.mark.parametrize("link_length", [30, 60, 90, 110, 400])
def test_sms_keeps_every_link_that_can_fit(link_length):
    post = replace(ENGLISH_POST, link="https://blog.example/".ljust(link_length, "x"))
    url = f"twilio://AC{'a' * 32}:{'b' * 32}@15551230000/15551230001"
    body = compose_draft({"APPRISE_URLS": url}, post).payload["body"]
    assert len(body.encode()) <= 160
    assert (post.link if link_length < 160 else post.title[:10]) in body


def test_malformed_url_is_not_echoed(caplog):
    caplog.set_level(1)
    with pytest.raises(SettingsError, match="entry 2") as error:
        build_channels({"APPRISE_URLS": f"{TELEGRAM_URL}, nosuch://Another1Token"})
    assert "Another1Token" not in str(error.value) + caplog.text


def test_missing_library_error_names_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    with pytest.raises(SettingsError, match="pip install apprise"):
        build_channels({"APPRISE_URLS": TELEGRAM_URL})


def test_unconfigured_channel_error_names_variable(user):
    with pytest.raises(SettingsError, match="APPRISE_URLS"):
        send_system_message(load_settings(), "Hello", "", only="tgram")


@pytest.mark.parametrize(
    ("scheme", "response", "expected_detail", "expected_status"),
    [
        ("ntfy", Response({"code": 40301, "error": "forbidden"}, 403), "token", "bad_key"),
        ("ntfy", Response({"code": 42908, "error": "daily quota reached"}, 429), "rate limit", "later"),
        ("ntfy", Response({"code": 41301, "error": "too large"}, 413), "41301", "rejected"),
        ("wecombot", Response({"errcode": 93000}), "token", "bad_key"),
        ("wecombot", Response({"errcode": 45009}), "rate limit", "later"),
        ("wecombot", Response({"errcode": 40058}), "40058", "rejected"),
        ("feishu", Response({"code": 19021, "msg": TOKEN}), "signature", "bad_key"),
        ("feishu", Response({"code": 19022, "msg": TOKEN}), "IP address", "bad_key"),
        ("feishu", Response({"code": 19024, "msg": TOKEN}), "keyword", "bad_key"),
        ("feishu", Response({"code": 11232, "msg": TOKEN}), "rate limit", "later"),
        ("dingtalk", Response({"errcode": 310000}), "310000", "rejected"),
        ("json", Response(status=410), "HTTP 410", "bad_key"),
    ],
)
def test_error_code_is_definite_refusal(
    user, webhook, monkeypatch, scheme, response, expected_detail, expected_status
):
    env = webhook.build_env(scheme)
    if scheme not in ("ntfy", "json"):  # These plugins have a fixed endpoint.
        env = {"APPRISE_URLS": f"{scheme}://{TOKEN}"}
        monkeypatch.setattr(type(Apprise.instantiate(env["APPRISE_URLS"])), "notify_url", webhook.url)
    webhook.reply = response
    assert send_notifications(env).status == expected_status

    user.set_variables(**env)
    user.blog.publish("Refused")
    [error] = [result.error for result in user.run_check(user.blog.feed_url).deliveries if result.error]
    assert "refused the message" in error and expected_detail in error and TOKEN not in error
    webhook.reply = Response({"code": 0, "errcode": 0})
    assert user.run_check(user.blog.feed_url).ok and b"Refused" in webhook.requests[-1].body
