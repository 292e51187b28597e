"""Builds the configured channels. A new channel type is one module, listed in KINDS."""

from blog_monitor.core.i18n import tr
from blog_monitor.delivery.channel import Channel
from blog_monitor.delivery.channels import apprise, mail, resend, serverchan, smtp
from blog_monitor.settings.variables import Variables, build_missing_setting_error

KINDS = (resend, serverchan, smtp, apprise)


def load_channels(variables: Variables) -> list[Channel]:
    channels: list[Channel] = [channel for kind in KINDS for channel in kind.from_variables(variables)]
    if mail.parse_recipients(variables) and not any(channel.is_mail for channel in channels):
        raise build_missing_setting_error(
            "TARGET_EMAIL", tr("EMAIL_API_KEY (or SMTP_USER)", "EMAIL_API_KEY（或 SMTP_USER）")
        )
    return channels
