"""Registers and unregisters channels. The console channel is used while none is registered."""

from collections.abc import Sequence
from dataclasses import replace

from blog_monitor.core.health import HOUR
from blog_monitor.core.records import Notification
from blog_monitor.delivery.channel import Channel
from blog_monitor.delivery.channels.apprise import assign_names
from blog_monitor.store import channels, posts
from blog_monitor.store import outbox as outbox_store
from blog_monitor.store.channels import ChannelState
from blog_monitor.store.database import Database
from blog_monitor.store.outbox import CONSOLE_CHANNEL

REPLAY_WINDOW_SECONDS = 24 * HOUR  # The first channel also receives the posts printed in this period.


def resolve_channel_names(db: Database, active_channels: Sequence[Channel]) -> list[str]:
    """Assign each channel the name under which it is registered, and return the names."""
    assign_names(
        active_channels, {name: state.fingerprint for name, state in channels.load_channel_states(db).items()}
    )
    return [channel.name for channel in active_channels]


def register_channels(db: Database, active_channels: Sequence[Channel], now: float) -> None:
    """Register new channels. Reset the backoff, quota and rejections of those whose settings changed."""
    resolve_channel_names(db, active_channels)
    states = channels.load_channel_states(db)
    with db.transaction():
        for channel in active_channels:
            state = states.get(channel.name)
            if state is None:
                state = ChannelState(channel.name, channel.fingerprint, posts.count_skips_after(db, 0)[1])
                channels.save_channel_state(db, state)
                if not states:  # A first run often lacks its secrets.
                    outbox_store.copy_console_deliveries(db, channel.name, now - REPLAY_WINDOW_SECONDS)
            elif state.fingerprint != channel.fingerprint:
                failure = state.failure and replace(state.failure, not_before=0)
                state = replace(state, fingerprint=channel.fingerprint, failure=failure, quota=None)
                channels.save_channel_state(db, state)
                outbox_store.reset_rejections(db, channel.name)
        if active_channels and not states:
            channels.delete_channel(db, CONSOLE_CHANNEL)


def unregister_channel(db: Database, channel_name: str, fallback_channel: str) -> int:
    """Delete `channel_name`, move its exclusive posts to `fallback_channel`, and return their count."""
    with db.transaction():
        moved_count = outbox_store.copy_exclusive_deliveries(db, channel_name, fallback_channel)
        channels.delete_channel(db, channel_name)
    return moved_count


def drain_console_queue(db: Database, now: float) -> list[Notification]:
    """Mark the console channel's pending deliveries as delivered and return their notifications."""
    deliveries = outbox_store.list_pending_deliveries(db, CONSOLE_CHANNEL)
    with db.transaction():
        outbox_store.mark_delivered(db, deliveries, now)
    return [delivery.notification for delivery in deliveries]
