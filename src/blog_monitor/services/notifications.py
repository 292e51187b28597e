"""Outbox operations that a user requests between checks."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from blog_monitor.core.errors import ConflictError, NotFoundError
from blog_monitor.core.i18n import tr
from blog_monitor.core.records import Decision
from blog_monitor.core.report import DeliveryResult
from blog_monitor.delivery import direct, outbox, registry
from blog_monitor.delivery.channel import Channel
from blog_monitor.delivery.channels import load_channels, mail
from blog_monitor.delivery.routing import Router, select_channels
from blog_monitor.settings import PREFIX, Settings
from blog_monitor.store import channels, feeds, posts, scores
from blog_monitor.store import outbox as outbox_store
from blog_monitor.store.database import Database
from blog_monitor.store.history import PostHistory
from blog_monitor.store.state import open_state


def load_named_channels(settings: Settings) -> list[Channel]:
    """Return the configured channels, under the names that `status` shows."""
    active_channels = load_channels(settings.variables)
    if settings.variables.get("APPRISE_URLS"):  # Other channels have fixed names and need no state.
        with open_state(settings) as db:
            registry.resolve_channel_names(db, active_channels)
    return active_channels


def has_channels(settings: Settings) -> bool:
    return bool(load_channels(settings.variables))


def list_user_email_addresses(settings: Settings) -> Sequence[str]:
    return mail.parse_recipients(settings.variables)


def list_allowed_recipients(settings: Settings) -> Sequence[str]:
    """Return the other e-mail addresses that the assistant may write to."""
    return mail.parse_recipients(settings.variables, PREFIX + "ALLOWED_RECIPIENTS")


def send_test_messages(settings: Settings) -> list[DeliveryResult]:
    """Send a test message on each configured channel, bypassing the outbox."""
    return direct.send_test_messages(settings, load_named_channels(settings))


def serialize_test_result(result: DeliveryResult) -> dict[str, Any]:
    """Return one element of the `test-notify --json` output."""
    return {"channel": result.channel, "ok": not result.error, "error": result.error}


def send_system_message(
    settings: Settings, title: str, body: str, *, only: str | None = None, recipient: str = ""
) -> list[DeliveryResult]:
    """Send an urgent system message through the outbox. See `select_channels` for `only`."""
    selected_channels = select_channels(load_named_channels(settings), "email" if recipient else only)
    channel_names = [channel.name for channel in selected_channels]

    def enqueue_deliveries(db: Database, now: float) -> None:
        outbox_store.enqueue_system_message(
            db, channel_names, title, body, now, recipient=recipient, urgent=True
        )

    results = _enqueue_and_deliver(settings, enqueue_deliveries)
    return [result for result in results if result.channel in channel_names]


def send_post(settings: Settings, post: PostHistory) -> list[DeliveryResult]:
    """Send a skipped or unannounced post on each of its channels that has not received it."""
    select_channels(load_channels(settings.variables))  # Raises if no channel is configured.

    def enqueue_deliveries(db: Database, now: float) -> None:
        feed, enqueued_names = (
            feeds.get_post_feed(db, post.id),
            outbox_store.get_enqueued_channels(db, post.id),
        )
        channel_names = [name for name in Router(db).get_feed_channels(feed) if name not in enqueued_names]
        if not channel_names and not outbox_store.mark_urgent(db, post.id):
            raise ConflictError(
                tr(
                    "That post has already been sent on each of its channels.",
                    "这篇文章已在各个渠道发送过了。",
                )
            )
        if channel_names:
            decision = post.decision or Decision("send", "user")
            reason = decision.reason and tr(
                f"first skipped: {decision.reason}", f"原先被跳过：{decision.reason}"
            )
            summary = decision.summary or post.excerpt
            decision = replace(decision, decision="send", by="user", reason=reason, summary=summary)
            posts.mark_new(db, post.id)
            posts.save_decision(db, post.id, decision, now, duplicate=False)
            outbox_store.enqueue_post(db, channel_names, post.id, now, urgent=True)
            if post.decision and post.decision.decision == "skip":
                scores.save_rating(db, post.id, "like", now)

    return _enqueue_and_deliver(settings, enqueue_deliveries)


def _enqueue_and_deliver(
    settings: Settings, enqueue_deliveries: Callable[[Database, float], None]
) -> list[DeliveryResult]:
    active_channels = load_channels(settings.variables)
    with open_state(settings, exclusive=True) as db:
        registry.register_channels(db, active_channels, time.time())
        with db.transaction():
            enqueue_deliveries(db, time.time())
        return outbox.flush_outbox(db, active_channels, settings, time.time)


def drop_channel(settings: Settings, name: str) -> tuple[int, str]:
    """Unregister channel `name`. Return the number of posts moved and the channel that received them."""
    configured_names = [channel.name for channel in load_named_channels(settings)]
    if name in configured_names:
        raise ConflictError(
            tr(
                f"The {name} channel is still configured. Remove its settings first, then drop it.",
                f"{name} 渠道仍有设置。请先删除它的设置，再停用它。",
            )
        )
    with open_state(settings, exclusive=True) as db:
        registry.register_channels(db, load_channels(settings.variables), time.time())
        registered_names = list(channels.load_channel_states(db))
        if name not in registered_names:
            raise NotFoundError(
                tr(
                    f"No channel named “{name}” is registered. To list channels, run: blog-monitor status",
                    f"没有用过名为“{name}”的渠道。可用 blog-monitor status 查看。",
                )
            )
        candidates = [*configured_names, *registered_names, outbox_store.CONSOLE_CHANNEL]
        fallback_channel = next(candidate for candidate in candidates if candidate != name)
        return registry.unregister_channel(db, name, fallback_channel), fallback_channel
