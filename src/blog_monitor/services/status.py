"""The current state of feeds, channels and routes."""

from dataclasses import dataclass
from typing import Any

from blog_monitor.core.health import FailureState
from blog_monitor.delivery import registry
from blog_monitor.delivery.channels import load_channels
from blog_monitor.delivery.outbox import format_unconfigured_error, get_due_time
from blog_monitor.pipeline.decisions import get_global_interests
from blog_monitor.services.subscriptions import serialize_feed
from blog_monitor.settings import Settings
from blog_monitor.store import channels, feeds
from blog_monitor.store import outbox as outbox_store
from blog_monitor.store.database import Database
from blog_monitor.store.feeds import Feed
from blog_monitor.store.state import open_state


@dataclass(frozen=True)
class ChannelStatus:
    name: str
    pending_count: int
    next_attempt_at: float | None  # When the first pending notification is due.
    sent_at: float | None
    error: str | None


@dataclass(frozen=True)
class Status:
    feeds: list[Feed]  # The active feeds, and those passed to the last check.
    feed_count: int
    failing_count: int
    channels: list[ChannelStatus]
    routes: dict[str, list[str]]
    checked_at: float | None
    network_failure: FailureState | None
    interests: str


def get_status(settings: Settings, now: float, *, feed_limit: int | None = None) -> Status:
    """`feed_limit` truncates `feeds`, but not their counts."""
    active_channels = load_channels(settings.variables)
    with open_state(settings) as db:
        configured_names, channel_states = (
            registry.resolve_channel_names(db, active_channels),
            channels.load_channel_states(db),
        )
        page = feeds.get_active_feed_page(db, [*settings.feeds, *feeds.load_named_urls(db)], feed_limit)
        return Status(
            feeds=page.feeds,
            feed_count=page.total,
            failing_count=page.failing_count,
            channels=[
                _get_channel_status(
                    db, settings, name, channel_states.get(name), name in configured_names, now
                )
                for name in sorted({*configured_names, *channel_states})
            ],
            routes=feeds.load_routes(db),
            checked_at=db.get_meta("checked_at"),
            interests=get_global_interests(db, settings),
            network_failure=FailureState.from_json(db.get_meta("network")),
        )


def _get_channel_status(
    db: Database,
    settings: Settings,
    name: str,
    state: channels.ChannelState | None,
    is_configured: bool,
    now: float,
) -> ChannelStatus:
    pending_deliveries, failure = outbox_store.list_pending_deliveries(db, name), state and state.failure
    earliest_time = max(now, failure.not_before if failure else 0)
    next_attempt_at = min(
        (get_due_time(settings, state, delivery, earliest_time) for delivery in pending_deliveries),
        default=None,
    )
    error = (failure.error if failure else None) if is_configured else format_unconfigured_error(name)
    return ChannelStatus(
        name, len(pending_deliveries), next_attempt_at, state.sent_at if state else None, error
    )


def serialize_status(status: Status) -> dict[str, Any]:
    """Return the `status --json` output."""
    return {
        "checked_at": status.checked_at,
        "network_down": status.network_failure is not None,
        "feeds": list(map(serialize_feed, status.feeds)),
        "channels": list(map(_serialize_channel_status, status.channels)),
        "routes": status.routes,
        "interests": status.interests,
    }


def _serialize_channel_status(channel: ChannelStatus) -> dict[str, Any]:
    return {
        "name": channel.name,
        "waiting": channel.pending_count,
        "next_at": channel.next_attempt_at,
        "sent_at": channel.sent_at,
        "error": channel.error,
    }
