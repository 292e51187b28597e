"""Collects from the store what a message contains: ranked notifications, skipped posts and the overview."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from blog_monitor.core.errors import StateError
from blog_monitor.core.progress import print_status
from blog_monitor.core.records import Notification
from blog_monitor.delivery.batches import STALL_THRESHOLD, prepare_notification
from blog_monitor.delivery.channel import Channel, Letter
from blog_monitor.delivery.channels.mail import Mailbox, compose_mail
from blog_monitor.delivery.routing import Router
from blog_monitor.settings import Settings
from blog_monitor.settings.web_access import load_web_secret
from blog_monitor.store import channels, digests, feeds, posts
from blog_monitor.store.channels import ChannelState
from blog_monitor.store.database import Database
from blog_monitor.store.outbox import CONSOLE_CHANNEL, PendingDelivery, list_pending_deliveries

MAX_SKIPPED_LINKS = 3


def rank_deliveries(db: Database, deliveries: Sequence[PendingDelivery]) -> tuple[PendingDelivery, ...]:
    """Order by story, system messages first, so that the first of several messages has the best posts."""
    from blog_monitor.delivery.layout import rank_stories

    deliveries = digests.add_feed_details(db, deliveries)
    stories = rank_stories([delivery.notification for delivery in deliveries])
    return (
        *(delivery for delivery in deliveries if delivery.notification.kind == "note"),
        *(deliveries[index] for story in stories for index in story),
    )


def build_letter(
    db: Database, settings: Settings, state: ChannelState, deliveries: Sequence[PendingDelivery]
) -> tuple[Letter, int]:
    """Return the letter, and the ID of the last skipped post that it counts."""
    language, first_delivery = settings.language or settings.translate, deliveries[0]
    has_posts = any(delivery.notification.kind == "post" for delivery in deliveries)
    skipped_count, last_skipped_id = 0, state.last_skipped_post_id
    if has_posts:
        skipped_count, last_skipped_id = posts.count_skips_after(db, last_skipped_id)
    # Optional text may be what the service refuses, so it is omitted after a failure.
    is_retry = any(item.rejection_count or item.unconfirmed_count >= STALL_THRESHOLD for item in deliveries)
    skipped_posts = []
    if skipped_count and not is_retry:
        router = Router(db)
        for post in digests.list_closest_skips(db, state.last_skipped_post_id):
            if post.feed_id and state.name in router.get_feed_channels(feeds.get_feed(db, post.feed_id)):
                skipped_posts.append(post)
            if len(skipped_posts) == MAX_SKIPPED_LINKS:
                break
    notifications = [prepare_notification(delivery, state.sent_at, language) for delivery in deliveries]
    if settings.public_url and has_posts and not is_retry:
        notifications = _add_rating_urls(notifications, settings)
        skipped_posts = _add_rating_urls(skipped_posts, settings)
    letter = Letter(
        tuple(notifications),
        language,
        skipped=skipped_count,
        digest=bool(settings.digest_times) and has_posts and not first_delivery.urgent,
        to=(first_delivery.recipient,) if first_delivery.recipient else (),
        served=first_delivery.served_recipients,
        skipped_posts=tuple(skipped_posts),
        overview=None if is_retry else digests.load_overview(db, state.name),
    )
    return letter, last_skipped_id


def _add_rating_urls(notifications: list[Notification], settings: Settings) -> list[Notification]:
    try:
        build_url = partial(load_web_secret(settings.data_directory).build_rating_url, settings.public_url)
    except StateError as error:  # The posts are sent all the same.
        print_status(str(error))
        return notifications
    return [
        replace(
            item,
            like_url=build_url(item.post_id, item.link, "like"),
            dislike_url=build_url(item.post_id, item.link, "dislike"),
        )
        if item.post_id
        else item
        for item in notifications
    ]


def render_pending_mail(db: Database, settings: Settings, active_channels: Sequence[Channel]) -> str | None:
    """Return the HTML of the next message, whenever it is due. A mail channel's queue is preferred."""
    states = channels.load_channel_states(db)
    names = [channel.name for channel in sorted(active_channels, key=lambda channel: not channel.is_mail)]
    for name in [*names, *states, CONSOLE_CHANNEL]:
        if deliveries := [item for item in list_pending_deliveries(db, name) if not item.recipient]:
            state = states.get(name) or ChannelState(name, "", 0)
            letter, _ = build_letter(db, settings, state, rank_deliveries(db, deliveries))
            return str(compose_mail(letter, Mailbox("", ""), ()).payload["html"])
    return None
