"""E-mail address parsing and mail composition, shared by Resend and SMTP."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from blog_monitor.core.errors import SettingsError
from blog_monitor.core.i18n import tr
from blog_monitor.core.redaction import register_secret
from blog_monitor.core.text import format_single_line
from blog_monitor.delivery.channel import Draft, Letter, Payload, compute_short_hash
from blog_monitor.delivery.message import Message, draft
from blog_monitor.delivery.renderers.html import render_html
from blog_monitor.delivery.renderers.text import render_text
from blog_monitor.settings.variables import Variables, build_missing_setting_error

SENDER_NAME = "Blog Monitor"
MAX_RECIPIENTS = 50
MAX_SUBJECT_LENGTH = 200
MAX_MAIL_BYTES = 1_000_000
MAX_HTML_BYTES = 90_000  # Gmail clips at 102 kB, after transfer encoding.

_ATOM = r"[A-Za-z0-9!#$%&*+/=?^_`{|}~'-]{1,64}"
_EMAIL_ADDRESS = re.compile(rf"{_ATOM}(?:\.{_ATOM})*@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*")
_MAILBOX = re.compile(
    r'(?:(?P<name>"[^"]*"|[^"<>@,;、\n]*) *< *(?P<named>[^<>\s]+) *>'
    r'|["“‘]?(?:mailto:)?(?P<bare>[^\s,;、"”’]+)["”’]?)[\s,;、]*'
)


@dataclass(frozen=True)
class Mailbox:
    name: str
    email_address: str

    def __str__(self) -> str:
        name = re.sub(r'["\\]', "", self.name) or SENDER_NAME
        return (
            f'"{name}" <{self.email_address}>'
            if re.search(r"[^\w -]", name)
            else f"{name} <{self.email_address}>"
        )


def parse_recipients(variables: Variables, name: str = "TARGET_EMAIL") -> tuple[str, ...]:
    """Return the distinct e-mail addresses in variable `name`, without display names."""
    email_addresses = {
        mailbox.email_address.lower(): mailbox.email_address for mailbox in _parse_mailboxes(variables, name)
    }
    if len(email_addresses) > MAX_RECIPIENTS:
        raise SettingsError(
            tr(
                f"{name} contains more than {MAX_RECIPIENTS} addresses. Use a mailing list instead.",
                f"{name} 中的地址超过 {MAX_RECIPIENTS} 个。请改用邮件列表。",
            )
        )
    return tuple(email_addresses.values())


def is_email_address(text: str) -> bool:
    return bool(_EMAIL_ADDRESS.fullmatch(text))


def hash_recipient(email_address: str) -> str:
    """Return the hash that represents `email_address` in the state file."""
    return compute_short_hash(email_address.lower())


def require_recipients(variables: Variables, required_by: str) -> tuple[str, ...]:
    if email_addresses := parse_recipients(variables):
        return email_addresses
    raise build_missing_setting_error(required_by, "TARGET_EMAIL")


def get_sender(variables: Variables) -> Mailbox | None:
    return next(iter(_parse_mailboxes(variables, "EMAIL_FROM")), None)


def format_recipient_positions(email_addresses: Sequence[str], served_addresses: Sequence[str]) -> str:
    """Return the 1-based positions of the recipients not served. Output never contains an address."""
    positions = enumerate(email_addresses, 1)
    return ", ".join(
        str(position) for position, email_address in positions if email_address not in served_addresses
    )


def compose_mail(letter: Letter, sender: Mailbox, default_recipients: tuple[str, ...]) -> Draft:
    def render_mail(message: Message) -> Payload:
        return {
            "from": str(sender),
            "to": [
                email_address
                for email_address in letter.to or default_recipients
                if hash_recipient(email_address) not in letter.served
            ],
            # Mail clients decode =?...?= in a subject, which would allow arbitrary characters.
            "subject": message.subject(MAX_SUBJECT_LENGTH).replace("=?", "=\u200b?"),
            "text": render_text(message),
            "html": render_html(message),
        }

    # A system message on its own cannot be split, and clipping loses less of it than truncation.
    is_lone_note = [notification.kind for notification in letter.notices] == ["note"]

    def is_within_limit(mail: Payload) -> bool:
        if is_lone_note:
            return len((mail["text"] + mail["html"]).encode()) <= MAX_MAIL_BYTES
        return len(mail["html"].encode()) <= MAX_HTML_BYTES

    return draft(letter, render_mail, is_within_limit)


def _parse_mailboxes(variables: Variables, name: str) -> list[Mailbox]:
    # NFKC converts the full-width ＠，；＜＞ of Chinese input methods to ASCII.
    remaining_text = unicodedata.normalize("NFKC", variables.get(name)).lstrip(",;、 ")
    mailboxes: list[Mailbox] = []
    while remaining_text:
        match = _MAILBOX.match(remaining_text)
        email_address = (match["named"] or match["bare"]).replace("。", ".").rstrip(".") if match else ""
        if re.fullmatch("'.*'", email_address):
            email_address = email_address[1:-1]
        if not match or not is_email_address(email_address):
            raise SettingsError(
                tr(
                    f"Entry {len(mailboxes) + 1} of {name} is not an e-mail address. "
                    "Write name@example.com or Name <name@example.com>.",
                    f"{name} 的第 {len(mailboxes) + 1} 项不是邮箱地址。"
                    "请写成 name@example.com 或 名字 <name@example.com>。",
                )
            )
        register_secret(email_address)
        register_secret(email_address.lower())
        mailboxes.append(Mailbox(format_single_line((match["name"] or "").strip('" '), 100), email_address))
        remaining_text = remaining_text[match.end() :]
    return mailboxes
