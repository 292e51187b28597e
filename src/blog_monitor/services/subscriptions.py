"""Subscriptions, with their options and routes."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypedDict, Unpack

from blog_monitor.core.errors import NotFoundError, SettingsError
from blog_monitor.core.i18n import tr
from blog_monitor.core.keywords import validate_keywords
from blog_monitor.core.redaction import mask_url_secrets
from blog_monitor.core.urls import get_hostname, normalize_feed_url, require_http_url
from blog_monitor.delivery import registry
from blog_monitor.delivery.channels import load_channels
from blog_monitor.net.ssrf_guard import SsrfGuard
from blog_monitor.services.selection import FeedSelector, find_feed, has_tag, select_feeds
from blog_monitor.settings import Settings
from blog_monitor.sources.discovery import DiscoveredFeed, discover_feed
from blog_monitor.store import channels, feeds, pauses
from blog_monitor.store.database import Database
from blog_monitor.store.feeds import Feed
from blog_monitor.store.state import open_state


class FeedOptionChanges(TypedDict, total=False):
    """Fields of FeedOptions to replace. An absent field is unchanged, and an empty value clears it."""

    tags: tuple[str, ...]
    include: tuple[str, ...]
    exclude: tuple[str, ...]
    channels: tuple[str, ...]
    interests: str
    title: str


@dataclass(frozen=True)
class AddResult:
    feed: Feed
    was_subscribed: bool
    source: DiscoveredFeed

    @property
    def post_count(self) -> int:
        return len(self.source.document.entries)


def discover_source(settings: Settings, url: str, selector: str | None = None) -> DiscoveredFeed:
    """Return what `add` would subscribe to. If `selector` is None, the page's stored selector applies."""
    if selector is None:
        with open_state(settings) as db:
            stored_feed = feeds.find_feed_by_url(db, normalize_feed_url(url))
        selector = stored_feed.page_state.selector if stored_feed and stored_feed.page_state else ""
    return discover_feed(url, time.time(), selector.strip())


def add_subscription(
    settings: Settings, url: str, selector: str | None = None, **changes: Unpack[FeedOptionChanges]
) -> AddResult:
    """Subscribe to the feed at `url`, or to the page at `url`: to its feed, or else to its list of posts."""
    validate_option_changes(changes)
    discovered_feed = discover_source(settings, url, selector)
    with open_state(settings, write=True) as db, db.transaction():
        validate_channel_names(db, settings, changes.get("channels", ()))
        stored_feed = _save_source(db, normalize_feed_url(url), discovered_feed)
        feed = replace(
            stored_feed, title=discovered_feed.document.title or stored_feed.title, subscribed=True
        )
        feed = replace(feed, options=replace(feed.options, **changes))
        feeds.save_subscription(db, feed)
        feeds.save_added_time(db, [feed.id], time.time())
        if stored_feed.failure:  # The feed just responded, so end its backoff.
            feeds.save_failure(db, feed.id, replace(stored_feed.failure, gone=False, not_before=0))
    return AddResult(feed, stored_feed.subscribed, discovered_feed)


def add_untrusted_subscription(
    settings: Settings, url: str, **changes: Unpack[FeedOptionChanges]
) -> AddResult:
    """Subscribe to a `url` that a model chose, which may name neither a file nor a private network."""
    SsrfGuard(feed_host="").check_host_name(get_hostname(normalize_feed_url(require_http_url(url))))
    return add_subscription(settings, url, **changes)


def _save_source(db: Database, page_url: str, source: DiscoveredFeed) -> Feed:
    """Store `source`. If `page_url` was followed as the other kind, that source is converted."""
    feed = feeds.find_feed_by_url(db, page_url)
    if feed and feed.kind != source.kind and not feeds.find_feed_by_url(db, source.url):
        feeds.change_feed_url(db, feed.id, source.url)
    feed = feeds.get_or_create_feed(db, source.url)
    if feed.kind != source.kind:
        feeds.change_feed_url(db, feed.id, source.url)
    old_state, new_state = feed.page_state, source.page_state
    # The state of an unchanged list is kept, since the rows that appeared after it are still to announce.
    if (old_state and (old_state.selector, old_state.signature)) != (
        new_state and (new_state.selector, new_state.signature)
    ):
        feeds.save_source_kind(db, feed.id, new_state)
    return feeds.get_feed(db, feed.id)


def serialize_source(source: DiscoveredFeed) -> dict[str, Any]:
    """Return the `add --json` output."""
    posts = [{"title": entry.title, "link": entry.link} for entry in source.document.entries]
    return {"kind": source.kind, "url": mask_url_secrets(source.url), "posts": posts}


def list_subscriptions(settings: Settings, *, tag: str | None = None, failing: bool = False) -> list[Feed]:
    """Return the subscriptions and the feeds of BLOG_MONITOR_FEEDS, which `rss_link` sets in the notebook."""
    return [
        feed
        for feed in list_active_feeds(settings)
        if (not tag or has_tag(feed, tag)) and (feed.failure or not failing)
    ]


def list_active_feeds(settings: Settings) -> list[Feed]:
    """Return the subscriptions and the feeds of BLOG_MONITOR_FEEDS."""
    with open_state(settings) as db:
        return feeds.list_active_feeds(db, settings.feeds)


def find_subscription(settings: Settings, query: str) -> Feed:
    """Return the one subscribed feed whose URL or name matches `query`."""
    with open_state(settings) as db:
        return find_feed(db, query, feeds.list_subscribed_feeds(db))


def remove_subscription(settings: Settings, query: str) -> Feed:
    return remove_subscriptions(settings, FeedSelector((query,)))[0]


def remove_subscriptions(settings: Settings, selector: FeedSelector) -> list[Feed]:
    """Unsubscribe, but keep the history so that resubscribing repeats no notification."""
    with open_state(settings, write=True) as db, db.transaction():
        selected_feeds = select_feeds(db, selector, feeds.list_subscribed_feeds(db))
        for feed in selected_feeds:
            feeds.save_subscription(db, replace(feed, subscribed=False))
            if feed.pauses:
                pauses.save_pauses(db, feed.id, (), time.time())
    return selected_feeds


def set_feed_options(settings: Settings, query: str, **changes: Unpack[FeedOptionChanges]) -> Feed:
    return update_feeds(settings, FeedSelector((query,)), **changes)[0]


def update_feeds(
    settings: Settings, selector: FeedSelector, **changes: Unpack[FeedOptionChanges]
) -> list[Feed]:
    """Apply `changes` to each selected feed. A feed that is no longer active can be selected only by name."""
    updated_feeds = []
    with open_state(settings, write=True) as db, db.transaction():
        validate_channel_names(db, settings, changes.get("channels", ()))
        active_feeds = feeds.list_active_feeds(db, settings.feeds)
        try:
            selected_feeds = select_feeds(db, selector, active_feeds)
        except NotFoundError:
            if selector.tag or selector.failing:
                raise
            selected_feeds = select_feeds(db, selector, feeds.list_feeds(db))
        validate_option_changes(changes, len(selected_feeds))
        for selected_feed in selected_feeds:
            feed = feeds.get_or_create_feed(db, selected_feed.url)
            updated_feeds.append(replace(feed, options=replace(feed.options, **changes)))
            feeds.save_subscription(db, updated_feeds[-1])
    return updated_feeds


def validate_option_changes(changes: FeedOptionChanges, feed_count: int = 1) -> None:
    validate_keywords([*changes.get("include", ()), *changes.get("exclude", ())])
    if changes.get("title") and feed_count > 1:
        raise SettingsError(
            tr("--title applies to one feed. Specify only one.", "--title 只能用于一个订阅源，请只指定一个。")
        )


def set_interests(settings: Settings, interests: str) -> bool:
    """Store interests for all feeds. Return False if BLOG_MONITOR_INTERESTS overrides them."""
    with open_state(settings, write=True) as db, db.transaction():
        feeds.save_interests(db, interests.strip(), time.time())
    return not settings.interests


def set_route(settings: Settings, tag: str, channel_names: tuple[str, ...]) -> int:
    """Route feeds with `tag` to `channel_names` (empty: all channels). Return the count of such feeds."""
    with open_state(settings, write=True) as db, db.transaction():
        validate_channel_names(db, settings, channel_names)
        feeds.save_route(db, tag, channel_names)
        return sum(has_tag(feed, tag) for feed in feeds.list_subscribed_feeds(db))


def serialize_feed(feed: Feed) -> dict[str, Any]:
    """Return one feed of the `list --json` and `status --json` output."""
    pause = feed.get_active_pause(time.time())
    return {
        "url": mask_url_secrets(feed.url),
        "title": feed.options.title or feed.title,
        "kind": feed.kind,
        "selector": feed.page_state.selector if feed.page_state else "",
        "tags": feed.options.tags,
        "include": feed.options.include,
        "exclude": feed.options.exclude,
        "channels": feed.options.channels,
        "interests": feed.options.interests,
        "subscribed": feed.subscribed,
        "paused": pause is not None,
        "paused_until": pause and pause.ends_at,
        "checked_at": feed.checked_at,
        "ok": feed.failure is None,
        "trouble": feed.failure and feed.failure.to_dict(),
    }


def validate_channel_names(db: Database, settings: Settings, channel_names: Sequence[str]) -> None:
    if not channel_names:
        return
    available_names = {
        *channels.load_channel_states(db),
        *registry.resolve_channel_names(db, load_channels(settings.variables)),
    }
    if unknown_names := [name for name in channel_names if name not in available_names]:
        alternatives = ", ".join(sorted(available_names)) or tr("none yet", "暂无")
        raise NotFoundError(
            tr(
                f"Channel “{unknown_names[0]}” is not configured. "
                f"Configure it, or use one of: {alternatives}.",
                f"没有名为“{unknown_names[0]}”的渠道。请先配置它，或从已有渠道中选择：{alternatives}。",
            )
        )
