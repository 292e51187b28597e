"""One SMTP session. A failure is classified by the stage at which it occurs."""

import hashlib
import re
import smtplib
import ssl
from contextlib import closing, suppress
from email.headerregistry import Address
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, parseaddr
from itertools import compress
from typing import Literal

from blog_monitor.core.i18n import tr
from blog_monitor.delivery import attempts
from blog_monitor.delivery.attempts import RetryableFailure, sanitize_error_text
from blog_monitor.delivery.channel import Outcome, Payload, Status
from blog_monitor.delivery.channels.mail import format_recipient_positions, hash_recipient
from blog_monitor.delivery.channels.smtp_account import SmtpAccount
from blog_monitor.net.smtp_client import SmtpClient, SmtpSslClient

Stage = Literal["connect", "login", "envelope", "body"]

_CLIENT_NAME = "[127.0.0.1]"  # The real host name is private, slow to resolve, and may not be ASCII.
_QUOTA_ERROR = re.compile(
    r"5\.4\.5|quota|frequency|sending limit|rate limit|too many|\b(?:RP|MI):[A-Z]{3}\b", re.I
)


def send_mail(account: SmtpAccount, payload: Payload, key: str, now: float) -> Outcome | RetryableFailure:
    sender, content = _encode_mail(payload, key, now)
    stage: Stage = "connect"
    try:
        with closing(_open_connection(account)) as server:
            if not account.implicit_tls:
                server.starttls(context=ssl.create_default_context())
            server.ehlo()
            stage = "login"
            server.login(account.user, account.password)
            stage = "envelope"
            _require_success(server.mail(sender))
            replies = [server.rcpt(email_address) for email_address in payload["to"]]
            accepted_addresses = list(compress(payload["to"], (code // 100 == 2 for code, _ in replies)))
            if not accepted_addresses:  # One refused recipient must not block the others.
                _require_success(min(replies))
            stage = "body"
            _require_success(server.data(content))
            with suppress(OSError):  # The mail is accepted; QQ and Gmail may answer QUIT incorrectly.
                server.quit()
    except smtplib.SMTPResponseException as error:
        reply_text = error.smtp_error
        text = reply_text if isinstance(reply_text, str) else reply_text.decode(errors="replace")
        return _classify_reply(account.host, stage, error.smtp_code, text)
    except (smtplib.SMTPNotSupportedError, ssl.SSLCertVerificationError) as error:
        return _build_tls_failure(account.host, sanitize_error_text(getattr(error, "verify_message", error)))
    except OSError as error:
        return _classify_disconnect(account, stage, error)
    return _build_accepted_outcome(payload["to"], accepted_addresses)


def _open_connection(account: SmtpAccount) -> smtplib.SMTP:
    arguments, timeout = (account.host, account.port, _CLIENT_NAME), attempts.SOCKET_TIMEOUT_SECONDS
    if account.implicit_tls:
        return SmtpSslClient(*arguments, timeout=timeout, context=ssl.create_default_context())
    return SmtpClient(*arguments, timeout=timeout)


def _require_success(reply: tuple[int, bytes]) -> None:
    if reply[0] // 100 != 2:
        raise smtplib.SMTPResponseException(*reply)


def _encode_mail(payload: Payload, key: str, now: float) -> tuple[str, bytes]:
    name, sender = parseaddr(payload["from"])
    mail = EmailMessage(SMTP.clone(cte_type="7bit"))
    mail["From"] = Address(name, addr_spec=sender)
    mail["To"] = [Address(addr_spec=email_address) for email_address in payload["to"]]
    mail["Subject"] = payload["subject"]
    mail["Date"] = formatdate(now)
    # A retry has the same Message-ID, so that a mailbox can deduplicate it.
    mail["Message-ID"] = f"<{hashlib.sha256(key.encode()).hexdigest()[:32]}@{sender.partition('@')[2]}>"
    mail["Auto-Submitted"] = "auto-generated"
    mail.set_content(payload["text"])
    mail.add_alternative(payload["html"], subtype="html")
    return sender, mail.as_bytes()


def _build_accepted_outcome(recipients: list[str], accepted_addresses: list[str]) -> Outcome:
    positions = format_recipient_positions(recipients, accepted_addresses)
    if not positions:
        return Outcome("sent")
    detail = tr(
        f"The mail was sent, but not to entry {positions} of TARGET_EMAIL, which was refused. "
        "Correct or remove it.",
        f"邮件已发出，但 TARGET_EMAIL 的第 {positions} 项被拒绝，未能送达。请更正或删除该地址。",
    )
    return Outcome("bad_address", detail, served=frozenset(map(hash_recipient, accepted_addresses)))


def _classify_reply(host: str, stage: Stage, code: int, text: str) -> Outcome | RetryableFailure:
    reply_text = sanitize_error_text(f"{code} {text}")

    def build_outcome(status: Status, english: str, chinese: str) -> Outcome:
        return Outcome(
            status,
            tr(f"{english} ({host} returned: {reply_text})", f"{chinese}（{host} 返回：{reply_text}）"),
        )

    if stage == "body" and code < 400:
        return attempts.build_unconfirmed_outcome(host, reply_text)
    if code < 500 or stage == "connect":
        return RetryableFailure(
            build_outcome(
                "later", "The server is temporarily refusing mail. Try later.", "服务器暂不收信，请稍后重试。"
            )
        )
    if stage == "login" or code == 530:
        return _build_login_failure(host, reply_text)
    if _QUOTA_ERROR.search(text):
        return build_outcome(
            "later", "A sending limit was reached. Try later.", "已达到发信上限，请稍后重试。"
        )
    if stage == "envelope" or re.search(r"\bfrom\b.{0,3} (header|address|field)|\bsender\b", text, re.I):
        return build_outcome(
            "bad_address",
            "An address was refused. Check TARGET_EMAIL, and that SMTP_USER is the full e-mail address.",
            "邮箱地址被拒绝。请检查 TARGET_EMAIL，并确认 SMTP_USER 是完整的邮箱地址。",
        )
    return build_outcome(
        "rejected",
        "This mail was refused, probably as spam. Add the sender to the recipient's contacts.",
        "这封邮件被拒收，可能被判为垃圾邮件。请把发件人加入收件人的通讯录。",
    )


def _classify_disconnect(account: SmtpAccount, stage: Stage, error: OSError) -> Outcome | RetryableFailure:
    cause = type(error.__context__ or error).__name__
    if stage == "body":
        return attempts.build_unconfirmed_outcome(account.host, cause)
    if stage == "login" and not isinstance(error.__context__, TimeoutError):  # QQ refuses a login this way.
        return _build_login_failure(account.host, cause)
    host_and_port = f"{account.host}:{account.port}"
    detail = tr(
        f"Cannot communicate with {host_and_port} ({cause}). Check the network, SMTP_HOST and SMTP_PORT.",
        f"无法与 {host_and_port} 通信（{cause}）。请检查网络、SMTP_HOST 和 SMTP_PORT。",
    )
    return RetryableFailure(Outcome("later", detail))


def _build_login_failure(host: str, cause: str) -> Outcome:
    return Outcome(
        "bad_key",
        tr(
            f"{host} refused the login ({cause}). Enable SMTP in the mailbox, and set SMTP_PASSWORD to its "
            "authorization code or app password, not the ordinary password.",
            f"{host} 拒绝登录（{cause}）。请在邮箱设置中开启 SMTP，"
            "并把 SMTP_PASSWORD 设为授权码（应用专用密码），而不是登录密码。",
        ),
    )


def _build_tls_failure(host: str, cause: str) -> Outcome:
    return Outcome(
        "later",
        tr(
            f"Cannot log in securely to {host} ({cause}). Check SMTP_HOST and SMTP_PORT; for a private "
            "CA, set SSL_CERT_FILE to its certificate, which needs the keyUsage extension.",
            f"无法安全登录 {host}（{cause}）。请检查 SMTP_HOST 和 SMTP_PORT；"
            "使用私有 CA 时，请把 SSL_CERT_FILE 设为它的证书（须带 keyUsage 扩展）。",
        ),
    )
