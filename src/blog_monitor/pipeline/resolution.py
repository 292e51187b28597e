"""Resolves a home page that was named in a check to its feed or its list of posts, once."""

import re
from collections.abc import Container, Sequence

from blog_monitor.core.errors import FeedError
from blog_monitor.core.urls import is_http_url
from blog_monitor.pipeline.ingestion import ingest_feeds
from blog_monitor.sources.discovery import DiscoveredFeed, discover_feed
from blog_monitor.sources.url_rules import list_rule_urls
from blog_monitor.store import feeds
from blog_monitor.store.database import Database
from blog_monitor.store.feeds import Feed

# HTML at such a URL is an error page, and must not be stored as the source.
_FEED_URL = re.compile(r"[^/]/(?:[^?]*[/._-])?(?:rss2?|atom|feeds?|xml|json|rdf)/?(?:\?|$)|[?&]feed=", re.I)


def ingest_sources(
    db: Database, due_feeds: Sequence[Feed], now: float, *, replay_feed_ids: Container[int] = ()
) -> tuple[list[Feed], dict[int, FeedError]]:
    """Ingest `due_feeds`. Return them with each home page replaced by its source, and the errors by ID."""
    errors = ingest_feeds(db, due_feeds, now, replay_feed_ids=replay_feed_ids)
    feeds_by_id = {feed.id: feed for feed in due_feeds}
    resolved_feeds = {}
    for feed in due_feeds:
        if feed.id not in errors or not _may_be_home_page(feed, errors[feed.id]):
            continue
        try:
            discovered_feed = discover_feed(feed.url, now)
        except FeedError as error:
            errors[feed.id] = error
            continue
        if discovered_feed.method == "root":
            continue  # A mistyped URL would silently stand for the whole site. `add` shows that choice.
        del errors[feed.id], feeds_by_id[feed.id]
        source = _save_source(db, feed, discovered_feed)
        if source.id not in feeds_by_id:
            resolved_feeds[source.id] = source
    if resolved_feeds:
        errors |= ingest_feeds(db, list(resolved_feeds.values()), now, replay_feed_ids=replay_feed_ids)
    return list((feeds_by_id | resolved_feeds).values()), errors


def _may_be_home_page(feed: Feed, error: FeedError) -> bool:
    """A source that was added, imported or read successfully keeps its kind."""
    if feed.subscribed or feed.first_success_at or feed.page_state or error.unreachable:
        return False
    if not is_http_url(feed.url) or _FEED_URL.search(feed.url):
        return False
    from blog_monitor.sources.feed.parser import NotAFeedError

    return isinstance(error, NotAFeedError) or bool(list_rule_urls(feed.url))


def _save_source(db: Database, home_page: Feed, discovered_feed: DiscoveredFeed) -> Feed:
    """Make the URL of `home_page` a former URL of the source, so that later checks go to the source."""
    with db.transaction():
        source = feeds.find_feed_by_url(db, discovered_feed.url)
        if source and source.id != home_page.id:
            feeds.change_feed_url(db, source.id, home_page.url)  # Keeps the row that has the history.
            feeds.change_feed_url(db, source.id, source.url)
            return feeds.get_feed(db, source.id)
        feeds.change_feed_url(db, home_page.id, discovered_feed.url)
        feeds.save_source_kind(db, home_page.id, discovered_feed.page_state)
        return feeds.get_feed(db, home_page.id)
