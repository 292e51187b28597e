"""Selects the channels for a feed's notifications or for an explicit request."""

from collections.abc import Sequence

from blog_monitor.core.errors import SettingsError
from blog_monitor.core.i18n import tr
from blog_monitor.delivery.channel import Channel
from blog_monitor.store import channels, feeds
from blog_monitor.store.database import Database
from blog_monitor.store.feeds import Feed
from blog_monitor.store.outbox import CONSOLE_CHANNEL

_REQUIRED_VARIABLES = {"email": "EMAIL_API_KEY + TARGET_EMAIL", "wechat": "WECHAT_API_KEY"}


class Router:
    def __init__(self, db: Database) -> None:
        self.all_channel_names = list(channels.load_channel_states(db)) or [CONSOLE_CHANNEL]
        self._routes_by_tag = feeds.load_routes(db)

    def get_feed_channels(self, feed: Feed) -> list[str]:
        """Return the feed's own channels, else its tags' routes. If none is registered, return all."""
        routed_names = feed.options.channels or [
            name for tag in feed.options.tags for name in self._routes_by_tag.get(tag.casefold(), ())
        ]
        return [name for name in self.all_channel_names if name in routed_names] or self.all_channel_names


def select_channels(active_channels: Sequence[Channel], only: str | None = None) -> list[Channel]:
    """Return all channels, or the one named `only`; "email" selects the first mail channel.

    Raises SettingsError if the selection is empty.
    """
    if only == "email":
        selected_channels = [channel for channel in active_channels if channel.is_mail][:1]
    else:
        selected_channels = [channel for channel in active_channels if only in (None, channel.name)]
    if selected_channels:
        return selected_channels
    names = (
        _REQUIRED_VARIABLES.get(only, "APPRISE_URLS") if only else " / ".join(_REQUIRED_VARIABLES.values())
    )
    raise SettingsError(
        tr(
            f"Nothing was sent: no channel is set up. Set {names} in .env or Kaggle's secrets.",
            f"没有发送：尚未设置通知渠道。请在 .env 或 Kaggle Secrets 中填写 {names}。",
        )
    )
