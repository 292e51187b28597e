import subprocess
import sys

import pytest

from blog_monitor.core.errors import SettingsError
from blog_monitor.core.redaction import redact_secrets
from blog_monitor.delivery.channels import load_channels
from blog_monitor.delivery.channels.mail import parse_recipients
from blog_monitor.settings.variables import Variables
from tests.delivery.helpers import MAIL_ENV, WECHAT_ENV, build_channel, build_channels, compose_draft

SMTP_ENV = {
    "SMTP_USER": "someone@qq.com",
    "SMTP_PASSWORD": "qq-code-1234",
    "TARGET_EMAIL": "reader@example.com",
}


@pytest.mark.parametrize(
    "value",
    [
        "a@x.org,b@y.cn",
        " a@x.org ; b@y.cn;\r\n",
        "a@x.org，b@y.cn。",
        "a＠x.org、b@y。cn",
        "a@x.org b@y.cn\nmailto:b@y.cn",
        '"Doe, Ann" <a@x.org>; 张三<b@y.cn>',
        "Ann Doe <a@x.org>, Bo ＜b@y.cn＞",
        "a@x.org Bo <b@y.cn>",
        "\"a@x.org\", 'b@y.cn'",
    ],
)
def test_recipient_list_formats(value):
    assert parse_recipients(Variables([{"TARGET_EMAIL": value}.get])) == ("a@x.org", "b@y.cn")


@pytest.mark.parametrize(
    ("env", "expected_error"),
    [
        ({"EMAIL_API_KEY": "re_half"}, "TARGET_EMAIL is not"),
        ({"TARGET_EMAIL": "reader@example.com"}, "EMAIL_API_KEY"),
        ({**MAIL_ENV, "TARGET_EMAIL": "a@x.org, WRONG.example.com"}, "Entry 2 of TARGET_EMAIL"),
        ({**MAIL_ENV, "TARGET_EMAIL": "WRONG@x..org"}, "Entry 1 of TARGET_EMAIL"),
        ({**MAIL_ENV, "TARGET_EMAIL": ",".join(f"r{index}@x.org" for index in range(51))}, "more than 50"),
        ({**MAIL_ENV, "EMAIL_FROM": "WRONG"}, "EMAIL_FROM"),
        ({**MAIL_ENV, "EMAIL_API_KEY": "re_WRONG 密钥"}, "EMAIL_API_KEY"),
        ({**MAIL_ENV, "RESEND_API_URL": "WRONG.example"}, "RESEND_API_URL"),
        ({"WECHAT_API_KEY": "sctpWRONG"}, "WECHAT_API_KEY"),
        ({"WECHAT_API_KEY": "SCT1/../WRONG"}, "WECHAT_API_KEY"),
        ({**SMTP_ENV, "SMTP_PASSWORD": ""}, "SMTP_PASSWORD is not"),
        ({**SMTP_ENV, "SMTP_USER": ""}, "SMTP_USER is not"),
        ({**SMTP_ENV, "TARGET_EMAIL": ""}, "TARGET_EMAIL is not"),
        ({**SMTP_ENV, "SMTP_USER": "WRONG@example.org"}, "SMTP_HOST is not"),
        ({**SMTP_ENV, "SMTP_PASSWORD": "WRONG密码"}, "ASCII"),
        ({**SMTP_ENV, "SMTP_PORT": "70000"}, "SMTP_PORT"),
    ],
)
def test_settings_error_names_variable_without_value(env, expected_error):
    with pytest.raises(SettingsError, match=expected_error) as error:
        build_channels(env)
    assert "WRONG" not in error.value.args[0]


def test_all_channels_load_and_register_secrets():
    env = {**MAIL_ENV, **WECHAT_ENV, **SMTP_ENV}
    attributes = [(item.name, item.is_mail, item.scarce) for item in build_channels(env)]
    assert attributes == [("email", True, False), ("wechat", False, True), ("smtp", True, False)]
    assert {redact_secrets(value) for value in env.values()} == {"***"}


def test_fingerprint_depends_on_settings():
    equivalent_channel = build_channel(
        MAIL_ENV, EMAIL_API_KEY="", RESEND_API_KEY=MAIL_ENV["EMAIL_API_KEY"] + "\n"
    )
    assert equivalent_channel.fingerprint == build_channel(MAIL_ENV).fingerprint
    for override in ({"EMAIL_API_KEY": "re_other"}, {"TARGET_EMAIL": "b@y.cn"}, {"EMAIL_FROM": "c@z.cn"}):
        assert build_channel(MAIL_ENV, **override).fingerprint != equivalent_channel.fingerprint


@pytest.mark.parametrize("env", [MAIL_ENV, SMTP_ENV])
def test_letter_overrides_recipients(env):
    assert compose_draft(env, to=("friend@example.org",)).payload["to"] == ["friend@example.org"]


def test_disabled_channel_reads_no_optional_variables():
    requested_names = set()
    assert load_channels(Variables([requested_names.add])) == []
    assert not requested_names & {
        "EMAIL_FROM",
        "RESEND_API_URL",
        "SERVERCHAN_API_URL",
        "SMTP_HOST",
        "SMTP_PORT",
    }


def test_loading_channels_imports_no_transport_library():
    script = (
        "import sys; from blog_monitor.delivery.channels import Variables, load_channels;"
        f"assert len(load_channels(Variables([{ {**MAIL_ENV, **WECHAT_ENV, **SMTP_ENV} }.get]))) == 3;"
        "assert not {'smtplib', 'apprise'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
