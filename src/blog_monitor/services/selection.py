"""Selects feeds by URL, title, tag or failure."""

from collections.abc import Sequence
from dataclasses import dataclass

from blog_monitor.core.errors import ConflictError, NotFoundError, SettingsError
from blog_monitor.core.i18n import tr
from blog_monitor.core.redaction import mask_url_secrets
from blog_monitor.core.urls import build_link_key, normalize_feed_url
from blog_monitor.store import feeds
from blog_monitor.store.database import Database
from blog_monitor.store.feeds import Feed


@dataclass(frozen=True)
class FeedSelector:
    """The feeds that `queries` name by URL or title, or else all, restricted by `tag` and `failing`."""

    queries: tuple[str, ...] = ()
    tag: str | None = None
    failing: bool = False


def select_feeds(db: Database, selector: FeedSelector, candidates: Sequence[Feed]) -> list[Feed]:
    """An empty `selector` is an error, so that a missing argument never affects every feed."""
    if not (selector.queries or selector.tag or selector.failing):
        raise SettingsError(
            tr(
                "Specify a feed by its URL or title, or use --tagged TAG or --failing.",
                "请用 URL 或名称指定订阅源，或使用 --tagged 标签 或 --failing。",
            )
        )
    if selector.tag is not None:
        candidates = select_tagged_feeds(candidates, selector.tag)
    if selector.queries:
        matches = [find_feed(db, query, candidates) for query in selector.queries]
        candidates = list({feed.url: feed for feed in matches}.values())
    return [feed for feed in candidates if feed.failure or not selector.failing]


def select_tagged_feeds(candidates: Sequence[Feed], tag: str) -> list[Feed]:
    if tagged_feeds := [feed for feed in candidates if has_tag(feed, tag)]:
        return tagged_feeds
    raise NotFoundError(
        tr(
            f"No feed has the tag “{tag}”. See: blog-monitor tag",
            f"没有订阅源带有标签“{tag}”。可用 blog-monitor tag 查看全部标签。",
        )
    )


def has_tag(feed: Feed, tag: str) -> bool:
    return tag.casefold() in map(str.casefold, feed.options.tags)


def find_feed(db: Database, query: str, candidates: Sequence[Feed]) -> Feed:
    """Return the one candidate whose URL (current, former or masked) or title matches `query`."""
    try:
        url = normalize_feed_url(query)
    except SettingsError:
        url = query
    url_match, normalized_query = feeds.find_feed_by_url(db, url), query.strip().casefold()
    matches = (
        [feed for feed in candidates if url_match and feed.id == url_match.id]
        or [
            feed
            for feed in candidates
            if normalized_query in (feed.name.casefold(), mask_url_secrets(feed.url).casefold())
        ]
        or [
            feed
            for feed in candidates
            if feed.site_url and build_link_key(feed.site_url) == build_link_key(url)
        ]
        or [
            feed
            for feed in candidates
            if normalized_query and normalized_query in f"{feed.name}\n{feed.title}\n{feed.url}".casefold()
        ]
    )
    if len(matches) == 1:
        return matches[0]
    masked_query, example_urls = (
        mask_url_secrets(query),
        ", ".join(mask_url_secrets(feed.url) for feed in matches[:5]),
    )
    if matches:
        raise ConflictError(
            tr(
                f"“{masked_query}” matches {len(matches)} feeds. Use a full URL, such as: {example_urls}",
                f"有 {len(matches)} 个订阅源符合“{masked_query}”。请给出完整的 URL，例如：{example_urls}",
            )
        )
    raise NotFoundError(
        tr(
            f"No subscription matches “{masked_query}”. See: blog-monitor list",
            f"没有符合“{masked_query}”的订阅源。可用 blog-monitor list 查看全部订阅。",
        )
    )
