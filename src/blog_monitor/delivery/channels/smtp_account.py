"""The settings of an SMTP login."""

import re
from dataclasses import dataclass, field

from blog_monitor.core.errors import SettingsError
from blog_monitor.core.i18n import tr
from blog_monitor.core.redaction import register_secret
from blog_monitor.settings.variables import Variables, build_missing_setting_error

TLS_PORT = 465
HOSTS_BY_DOMAIN = {
    "qq.com": "smtp.qq.com",
    "vip.qq.com": "smtp.qq.com",
    "foxmail.com": "smtp.qq.com",
    "163.com": "smtp.163.com",
    "126.com": "smtp.126.com",
    "gmail.com": "smtp.gmail.com",
    "googlemail.com": "smtp.gmail.com",
}
_SERVER_PATTERN = re.compile(
    r"(?:(?P<tls>smtps://)|smtp://)?(?P<host>[a-z0-9_-]+(?:\.[a-z0-9_-]+)*)(?::(?P<port>\d+))?/?"
)


@dataclass(frozen=True)
class SmtpAccount:
    host: str
    port: int
    implicit_tls: bool  # Otherwise STARTTLS. Login always requires TLS.
    user: str = field(repr=False)
    password: str = field(repr=False)


def load_smtp_account(variables: Variables) -> SmtpAccount | None:
    user, password = variables.get("SMTP_USER"), variables.secret("SMTP_PASSWORD")
    if not user and not password:
        return None
    if not user:
        raise build_missing_setting_error("SMTP_PASSWORD", "SMTP_USER")
    if not password:
        raise build_missing_setting_error("SMTP_USER", "SMTP_PASSWORD")
    if not re.fullmatch(r"[ -~]+", user + password):
        raise SettingsError(
            tr(
                "SMTP_USER or SMTP_PASSWORD contains a non-ASCII character. Enter the e-mail address and its "
                "authorization code or app password.",
                "SMTP_USER 或 SMTP_PASSWORD 含有中文或全角字符。请填写邮箱地址及其授权码（应用专用密码）。",
            )
        )
    host, port, implicit_tls = _parse_server(variables, user)
    if host in HOSTS_BY_DOMAIN.values():  # These providers display passwords in groups of four characters.
        password = password.replace(" ", "")
        register_secret(password)
    return SmtpAccount(host, port, implicit_tls, user, password)


def _parse_server(variables: Variables, user: str) -> tuple[str, int, bool]:
    host_setting = variables.get("SMTP_HOST") or HOSTS_BY_DOMAIN.get(user.lower().partition("@")[2])
    if not host_setting:
        raise build_missing_setting_error("SMTP_USER", "SMTP_HOST")
    server_match = _SERVER_PATTERN.fullmatch(host_setting.lower())
    port = variables.get("SMTP_PORT") or (server_match and server_match["port"]) or str(TLS_PORT)
    if not server_match or not re.fullmatch(r"\d{1,5}", port) or not 0 < int(port) < 65536:
        raise SettingsError(
            tr(
                "SMTP_HOST or SMTP_PORT is malformed. Write them like smtp.example.com and 465.",
                "SMTP_HOST 或 SMTP_PORT 格式不对。请写成 smtp.example.com 和 465 的形式。",
            )
        )
    return server_match["host"], int(port), bool(server_match["tls"]) or int(port) == TLS_PORT
