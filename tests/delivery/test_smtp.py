import pytest

from blog_monitor.core.records import Notification
from blog_monitor.delivery.channels.smtp_account import load_smtp_account
from blog_monitor.delivery.direct import send_post_directly
from blog_monitor.services.notifications import send_system_message
from blog_monitor.settings import load_settings
from blog_monitor.settings.variables import Variables
from tests.delivery.helpers import CHINESE_POST, send_notifications
from tests.fakes.smtp import DISCONNECT, FakeSmtp

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data")


@pytest.fixture
def start_server(tmp_path, monkeypatch, request):
    def start_server(*args, **kwargs):
        server = FakeSmtp(tmp_path, *args, **kwargs).__enter__()
        request.addfinalizer(server.__exit__)
        monkeypatch.setenv("SSL_CERT_FILE", server.env["SSL_CERT_FILE"])
        return server

    return start_server


@pytest.mark.parametrize("security", ["tls", "starttls"])
def test_mail_is_delivered_intact(start_server, security):
    smtp = start_server(security)
    outcome = send_notifications(smtp.env, CHINESE_POST, EMAIL_FROM='"博客. 助手" <other@example.org>')
    assert (outcome.status, outcome.detail) == ("sent", "")
    (mail,) = smtp.mails
    assert mail["Subject"] == "阿尔的代码屋更新咯：用大模型监控博客"
    sender = mail["From"].addresses[0]
    assert (sender.display_name, sender.addr_spec) == ("博客. 助手", smtp.user)
    assert mail["Date"] and mail["Message-ID"] and smtp.envelopes[0].content.isascii()
    for subtype in ("plain", "html"):
        assert CHINESE_POST.link in mail.get_body([subtype]).get_content()


@pytest.mark.parametrize(
    ("command", "reply", "status", "expected_detail"),
    [
        ("AUTH", "535 Login fail", "bad_key", "authorization code"),
        ("AUTH", "534 5.7.9 Application-specific password required", "bad_key", "app password"),
        ("AUTH", DISCONNECT, "bad_key", "authorization code"),
        ("MAIL", "501 Mail from address must be same as authorization user", "bad_address", "SMTP_USER"),
        ("MAIL", "553 Mail from must equal authorized user", "bad_address", "SMTP_USER"),
        ("RCPT", "550 No mailbox reader@example.com", "bad_address", "TARGET_EMAIL"),
        ("DATA", '550 The "From" header is missing or invalid', "bad_address", "SMTP_USER"),
        ("DATA", "554 DT:SPM 163 smtp1", "rejected", "spam"),
        ("DATA", "550 5.4.5 Daily user sending limit exceeded", "later", "limit"),
        ("DATA", DISCONNECT, "unknown", "may have arrived"),
        ("QUIT", "\0\0\0", "sent", ""),
        ("QUIT", DISCONNECT, "sent", ""),
    ],
)
def test_reply_is_classified_without_retry(start_server, command, reply, status, expected_detail):
    smtp = start_server()
    smtp.script = {command: [reply]}
    outcome = send_notifications(smtp.env)
    assert (outcome.status, len(smtp.logins)) == (status, 1)
    assert expected_detail in outcome.detail and "@" not in outcome.detail
    assert len(smtp.mails) == (status in ("sent", "unknown"))


@pytest.mark.parametrize("command", ["AUTH", "MAIL", "RCPT", "DATA"])
def test_4xx_is_retried_then_deferred(start_server, command):
    smtp = start_server()
    smtp.script = {command: ["451 Try again"] * 4}
    assert [send_notifications(smtp.env).status for _ in range(2)] == ["later", "sent"]
    assert len(smtp.mails) == 1


def test_refused_recipient_does_not_block_others(start_server):
    smtp = start_server()
    smtp.unknown_recipients = {"typo@example.com"}
    outcome = send_notifications(smtp.env, TARGET_EMAIL="reader@example.com，typo@example.com")
    assert (outcome.status, smtp.envelopes[0].rcpt_tos) == ("bad_address", ["reader@example.com"])
    assert "entry 2" in outcome.detail


@pytest.mark.parametrize("remedy", ["corrected", "removed", "accepted again"])
def test_partial_delivery_retries_only_refused_recipient(start_server, user, data_directory, remedy):
    smtp = start_server()
    user.set_variables(**smtp.env)
    user.subscribe()
    smtp.envelopes.clear()
    smtp.unknown_recipients = {"typo@example.com"}
    user.set_variables(TARGET_EMAIL="reader@example.com, typo@example.com")
    for title in ("First", "Second"):
        user.blog.publish(title)
        assert not user.run_check().ok and not user.run_check().ok
    assert b"@example.com" not in (data_directory / "state.sqlite3").read_bytes()

    second_recipient = {
        "corrected": "right@example.com",
        "removed": "",
        "accepted again": "typo@example.com",
    }[remedy]
    smtp.unknown_recipients = set()
    user.set_variables(TARGET_EMAIL=f"reader@example.com, {second_recipient}")
    assert user.run_check().ok and not user.run_check().deliveries
    for title in (b"First", b"Second"):
        recipients = [
            recipient
            for envelope in smtp.envelopes
            if title in envelope.content
            for recipient in envelope.rcpt_tos
        ]
        assert recipients == ["reader@example.com", *filter(None, [second_recipient])]


@pytest.mark.parametrize("security", ["tls", "starttls"])
@pytest.mark.parametrize("mismatch", ["name", "authority"])
def test_invalid_certificate_prevents_login(start_server, monkeypatch, security, mismatch):
    smtp = start_server(security, "other.example" if mismatch == "name" else "127.0.0.1")
    if mismatch == "authority":
        monkeypatch.delenv("SSL_CERT_FILE")
    assert "SSL_CERT_FILE" in send_notifications(smtp.env).detail
    assert not smtp.logins


def test_missing_tls_prevents_login(start_server):
    smtp = start_server("none")
    assert "STARTTLS" in send_notifications(smtp.env).detail
    assert not smtp.logins


def test_connection_failure_is_not_sent(start_server, closed_port):
    assert send_notifications(start_server().env, SMTP_PORT=str(closed_port)).status == "later"


def test_retry_keeps_message_id(start_server):
    smtp = start_server()
    for key in "aab":
        send_notifications(smtp.env, key=key)
    first_id, retry_id, unrelated_id = (mail["Message-ID"] for mail in smtp.mails)
    assert first_id == retry_id != unrelated_id


def test_non_address_login_uses_email_from(start_server):
    smtp = start_server()
    smtp.user = "apikey"
    send_notifications(smtp.env, SMTP_USER="apikey", EMAIL_FROM="news@example.org")
    assert smtp.envelopes[0].mail_from == "news@example.org"


@pytest.mark.parametrize(
    "title", ["a\r\nBcc: x@example.org", "=?utf-8?q?a=0D=0ABcc:_x@example.org?=", "a\u2028b\x85c"]
)
def test_title_cannot_inject_header(start_server, title):
    smtp = start_server()
    assert send_notifications(smtp.env, Notification(title)).status == "sent"
    assert smtp.mails[0]["Bcc"] is None
    assert smtp.mails[0]["Subject"].replace("\u200b", "").endswith(" ".join(title.split()))


@pytest.mark.parametrize(
    ("env", "server"),
    [
        ({"SMTP_USER": "1@qq.com"}, ("smtp.qq.com", 465, True)),
        ({"SMTP_USER": "a@Foxmail.com"}, ("smtp.qq.com", 465, True)),
        ({"SMTP_USER": "a@163.com"}, ("smtp.163.com", 465, True)),
        ({"SMTP_USER": "a@126.com"}, ("smtp.126.com", 465, True)),
        ({"SMTP_USER": "a@gmail.com", "SMTP_PORT": "587"}, ("smtp.gmail.com", 587, False)),
        ({"SMTP_USER": "a", "SMTP_HOST": "mail.example.org:587"}, ("mail.example.org", 587, False)),
        ({"SMTP_USER": "a", "SMTP_HOST": "smtps://mail.example.org:994"}, ("mail.example.org", 994, True)),
    ],
)
def test_server_is_derived_from_settings(env, server):
    account = load_smtp_account(Variables([{**env, "SMTP_PASSWORD": "a-password"}.get]))
    assert (account.host, account.port, account.implicit_tls) == server


def test_direct_and_queued_sends_select_same_mail_channel(start_server, user):
    smtp = start_server()
    user.set_variables(**smtp.env)
    for expected_name in ("email", "smtp"):
        assert send_post_directly("Title", "https://blog.example/1", only="email") == f"{expected_name}: sent"
        results = send_system_message(load_settings(), "Title", "Body", only="email")
        assert [(result.channel, result.status) for result in results] == [(expected_name, "sent")]
        user.set_variables(EMAIL_API_KEY="")
    assert len(user.resend.mails) == len(smtp.mails) == 2
