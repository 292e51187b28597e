"""E-mail through the user's own mailbox."""

from dataclasses import astuple

from blog_monitor.core.redaction import register_secret
from blog_monitor.delivery.attempts import keep_trying
from blog_monitor.delivery.channel import Channel, Draft, Letter, Outcome, Payload, compute_short_hash
from blog_monitor.delivery.channels import mail
from blog_monitor.delivery.channels.smtp_account import SmtpAccount, load_smtp_account
from blog_monitor.settings.variables import Variables, build_missing_setting_error


def from_variables(variables: Variables) -> list[Channel]:
    account = load_smtp_account(variables)
    if not account:
        return []
    return [
        SmtpChannel(
            account, _resolve_sender(variables, account.user), mail.require_recipients(variables, "SMTP_USER")
        )
    ]


class SmtpChannel:
    name = "smtp"
    is_mail = True
    scarce = False

    def __init__(self, account: SmtpAccount, sender: mail.Mailbox, recipients: tuple[str, ...]) -> None:
        self._account, self._sender, self._recipients = account, sender, recipients
        self.fingerprint = compute_short_hash(astuple(account), str(sender), recipients)

    def compose(self, letter: Letter) -> Draft:
        return mail.compose_mail(letter, self._sender, self._recipients)

    def send(self, payload: Payload, key: str, now: float) -> Outcome:
        from blog_monitor.delivery.channels.smtp_session import send_mail

        if not payload["to"]:  # The refused recipient was removed, and all others were served.
            return Outcome("sent")
        return keep_trying(self._account.host, lambda: send_mail(self._account, payload, key, now))


def _resolve_sender(variables: Variables, user: str) -> mail.Mailbox:
    configured_sender = mail.get_sender(variables)
    if mail.is_email_address(user):  # Providers require the sender to equal the login.
        register_secret(user)
        return mail.Mailbox(configured_sender.name if configured_sender else "", user)
    if not configured_sender:
        raise build_missing_setting_error("SMTP_USER", "EMAIL_FROM")
    return configured_sender
