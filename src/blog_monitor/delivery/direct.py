"""Sends a notification immediately, without the outbox: for direct tool calls and `test-notify`."""

import os
import time
from collections.abc import Sequence

from blog_monitor.core.errors import SettingsError
from blog_monitor.core.i18n import tr
from blog_monitor.core.records import Notification
from blog_monitor.core.report import DeliveryResult
from blog_monitor.delivery.channel import Channel, Letter
from blog_monitor.delivery.channels import load_channels
from blog_monitor.delivery.routing import select_channels
from blog_monitor.settings import Settings, kaggle, load_settings


def send_post_directly(post_title: str, post_link: str, summary: str = "", *, only: str | None = None) -> str:
    """Send a post and return one status line per channel. See `select_channels` for `only`."""
    try:
        settings = load_settings()
        channels = select_channels(load_channels(settings.variables), only)
    except SettingsError as error:
        kaggle.invalidate_named_secrets(str(error))
        return str(error)
    notification = Notification(post_title, post_link, summary=summary)
    results = [_send_notification(channel, notification, settings) for channel in channels]
    return "\n".join(f"{result.channel}: {result.error or tr('sent', '已发送')}" for result in results)


def send_test_messages(settings: Settings, channels: Sequence[Channel]) -> list[DeliveryResult]:
    notification = Notification(
        tr("A test from blog-monitor", "blog-monitor 测试消息"),
        summary=tr("This channel works. New posts will arrive here.", "这个渠道可以使用，新文章会发到这里。"),
        kind="note",
    )
    return [_send_notification(channel, notification, settings) for channel in select_channels(channels)]


def _send_notification(channel: Channel, notification: Notification, settings: Settings) -> DeliveryResult:
    draft = channel.compose(Letter((notification,), settings.language))
    outcome = channel.send(draft.payload, os.urandom(16).hex(), time.time())
    is_sent = outcome.status == "sent"
    if not is_sent:
        kaggle.invalidate_channel_secrets()
    return DeliveryResult(
        channel.name, "sent" if is_sent else "pending", outcome.detail or None, int(is_sent)
    )
