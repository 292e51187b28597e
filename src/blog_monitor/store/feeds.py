"""Queries for feeds, both subscribed and passed to a check by URL, and for routes and interests."""

import json
import sqlite3
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from blog_monitor.core.entries import CacheValidators
from blog_monitor.core.health import FailureState
from blog_monitor.core.pages import PageState
from blog_monitor.core.pauses import Pause, parse_pauses
from blog_monitor.core.redaction import mask_url_secrets
from blog_monitor.core.urls import normalize_feed_url
from blog_monitor.store.database import Database


@dataclass(frozen=True)
class FeedOptions:
    """The user's options for one feed."""

    tags: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()
    interests: str = ""
    title: str = ""  # Displayed instead of the feed's own title.


@dataclass(frozen=True)
class Feed:
    id: int
    url: str
    title: str = ""
    site_url: str = ""
    subscribed: bool = False
    silent_first_check: bool = False
    options: FeedOptions = FeedOptions()
    validators: CacheValidators = CacheValidators()  # noqa: RUF009
    added_at: float | None = None  # The time of `add URL`, or else of the first poll.
    first_success_at: float | None = None
    checked_at: float | None = None
    failure: FailureState | None = None
    refreshed_at: float | None = None  # The last successful request without cache validators.
    page_state: PageState | None = None  # None unless the source is a page's list of posts.
    pauses: tuple[Pause, ...] = ()

    @property
    def kind(self) -> str:
        return "page" if self.page_state else "feed"

    @property
    def name(self) -> str:
        return self.options.title or self.title or mask_url_secrets(self.url)

    def get_active_pause(self, now: float) -> Pause | None:
        return next((pause for pause in self.pauses if pause.is_active(now)), None)


class FeedPage(NamedTuple):
    feeds: list[Feed]
    total: int  # Of all pages, like `failing_count`.
    failing_count: int


def parse_options(text: str) -> FeedOptions:
    fields = json.loads(text)
    return FeedOptions(
        tags=tuple(fields.get("tags", ())),
        include=tuple(fields.get("include", ())),
        exclude=tuple(fields.get("exclude", ())),
        channels=tuple(fields.get("channels", ())),
        interests=fields.get("interests", ""),
        title=fields.get("title", ""),
    )


def serialize_options(options: FeedOptions) -> str | None:
    """Omit empty options, and return None if all are empty."""
    fields = {
        "tags": options.tags,
        "include": options.include,
        "exclude": options.exclude,
        "channels": options.channels,
        "interests": options.interests,
        "title": options.title,
    }
    fields = {key: value for key, value in fields.items() if value}
    return json.dumps(fields) if fields else None


def _parse_feed_row(row: sqlite3.Row) -> Feed:
    return Feed(
        row["id"],
        row["url"],
        row["title"],
        row["site_url"],
        subscribed=bool(row["subscribed"]),
        silent_first_check=bool(row["silent_first_check"]),
        options=parse_options(row["options"]) if row["options"] else FeedOptions(),
        validators=CacheValidators(row["etag"], row["last_modified"], row["content_hash"]),
        added_at=row["added_at"],
        first_success_at=row["first_success_at"],
        checked_at=row["checked_at"],
        failure=FailureState.from_json(row["failure"]),
        refreshed_at=row["refreshed_at"],
        page_state=PageState.from_json(row["selector"], row["page_state"]) if row["kind"] == "page" else None,
        pauses=parse_pauses(row["pauses"]),
    )


def list_feeds(db: Database) -> list[Feed]:
    return [_parse_feed_row(row) for row in db.execute("SELECT * FROM feeds ORDER BY id")]


def list_subscribed_feeds(db: Database, limit: int | None = None, offset: int = 0) -> list[Feed]:
    sql = "SELECT * FROM feeds WHERE subscribed ORDER BY id LIMIT coalesce(?, -1) OFFSET ?"
    return [_parse_feed_row(row) for row in db.execute(sql, (limit, offset))]


def list_active_feeds(db: Database, configured_urls: Iterable[str]) -> list[Feed]:
    """Return the subscriptions and the feeds of BLOG_MONITOR_FEEDS. One that is not stored yet has id 0."""
    return get_active_feed_page(db, configured_urls).feeds


def get_active_feed_page(
    db: Database, configured_urls: Iterable[str], limit: int | None = None, offset: int = 0
) -> FeedPage:
    """Return a slice of `list_active_feeds`. Subscriptions outside it are counted, not loaded."""
    configured_feeds = (
        find_feed_by_url(db, url) or Feed(0, url) for url in map(normalize_feed_url, configured_urls)
    )
    other_feeds = list({feed.url: feed for feed in configured_feeds if not feed.subscribed}.values())
    subscribed_count, failing_count = db.execute(
        "SELECT count(*), count(failure) FROM feeds WHERE subscribed"
    ).fetchone()
    subscribed_feeds = list_subscribed_feeds(db, limit, offset)
    return FeedPage(
        (subscribed_feeds + other_feeds[max(0, offset - subscribed_count) :])[:limit],
        subscribed_count + len(other_feeds),
        failing_count + sum(bool(feed.failure) for feed in other_feeds),
    )


def save_named_feeds(db: Database, named_feeds: Iterable[Feed]) -> None:
    """Record the feeds that were passed to this check without a subscription, for `status`."""
    db.set_meta("named_feeds", json.dumps([feed.url for feed in named_feeds if not feed.subscribed]))


def load_named_urls(db: Database) -> list[str]:
    urls: list[str] = json.loads(db.get_meta("named_feeds") or "[]")
    return urls


def get_feed(db: Database, feed_id: int) -> Feed:
    feed = find_feed_by_id(db, feed_id)
    assert feed
    return feed


def find_feed_by_id(db: Database, feed_id: int) -> Feed | None:
    row = db.execute("SELECT * FROM feeds WHERE id = ?", (feed_id,)).fetchone()
    return _parse_feed_row(row) if row else None


def find_feed_by_url(db: Database, url: str) -> Feed | None:
    """Return the feed whose current or former URL is `url`."""
    feed_id = db.fetch_value("SELECT id FROM feeds WHERE url = ?", url) or db.fetch_value(
        "SELECT feed_id FROM former_urls WHERE url = ?", url
    )
    return get_feed(db, feed_id) if feed_id else None


def get_or_create_feed(db: Database, url: str) -> Feed:
    return find_feed_by_url(db, url) or Feed(
        db.execute("INSERT INTO feeds (url) VALUES (?)", (url,)).lastrowid or 0, url
    )


def save_subscription(db: Database, feed: Feed) -> None:
    db.execute(
        "UPDATE feeds SET title = ?1, subscribed = ?2, silent_first_check = ?3, options = ?4, "
        "options_changed_at = CASE WHEN options IS ?4 THEN options_changed_at ELSE ?5 END WHERE id = ?6",
        (
            feed.title,
            feed.subscribed,
            feed.silent_first_check,
            serialize_options(feed.options),
            time.time(),
            feed.id,
        ),
    )


def save_source_kind(db: Database, feed_id: int, page_state: PageState | None) -> None:
    """Make the source a page, or a feed if `page_state` is None. The next check reads it in full."""
    values = ("page", page_state.selector, page_state.to_json()) if page_state else ("feed", "", None)
    db.execute(
        "UPDATE feeds SET kind = ?, selector = ?, page_state = ?, etag = '', last_modified = '', "
        "content_hash = '' WHERE id = ?",
        (*values, feed_id),
    )


def save_page_state(db: Database, feed_id: int, page_state: PageState) -> None:
    """Does nothing if the user changed the selector during the check."""
    db.execute_unversioned(
        "UPDATE feeds SET page_state = ? WHERE id = ? AND selector = ?",
        [(page_state.to_json(), feed_id, page_state.selector)],
    )


def save_added_time(db: Database, feed_ids: Iterable[int], now: float) -> None:
    rows = [(now, feed_id) for feed_id in feed_ids]
    db.executemany("UPDATE feeds SET added_at = coalesce(added_at, ?) WHERE id = ?", rows)


def save_first_success(db: Database, feed_id: int, now: float) -> None:
    db.execute("UPDATE feeds SET first_success_at = ? WHERE id = ?", (now, feed_id))


def save_poll_results(db: Database, feeds: Iterable[Feed], now: float) -> None:
    db.execute_unversioned(
        "UPDATE feeds SET title = ?, site_url = ?, etag = ?, last_modified = ?, content_hash = ?, "
        "checked_at = ?, "
        "refreshed_at = ? WHERE id = ?",
        [
            (
                feed.title,
                feed.site_url,
                feed.validators.etag,
                feed.validators.last_modified,
                feed.validators.content_hash,
                now,
                feed.refreshed_at,
                feed.id,
            )
            for feed in feeds
        ],
    )


def save_failure(db: Database, feed_id: int, failure: FailureState | None) -> None:
    db.execute("UPDATE feeds SET failure = ? WHERE id = ?", (failure and failure.to_json(), feed_id))


def change_feed_url(db: Database, feed_id: int, url: str) -> None:
    """Set the URL of `feed_id`. If another feed has `url`, merge that feed and its posts into `feed_id`."""
    if db.fetch_value("SELECT 1 FROM feeds WHERE id = ?", feed_id) is None:
        return  # An earlier call merged it into another feed.
    feed, other_feed = get_feed(db, feed_id), find_feed_by_url(db, url)
    if other_feed and other_feed.id != feed.id:
        # A guid or link that two stored posts share would identify neither.
        db.execute(
            "UPDATE posts SET is_copy = 1 WHERE feed_id = ? AND (guid, link, title, text_hash) IN "
            "(SELECT guid, link, title, text_hash FROM posts WHERE feed_id = ? AND NOT is_copy)",
            (other_feed.id, feed.id),
        )
        for table in ("posts", "former_urls"):
            db.execute(f"UPDATE {table} SET feed_id = ? WHERE feed_id = ?", (feed.id, other_feed.id))
        db.execute(
            "UPDATE feeds SET subscribed = subscribed OR ?1, "
            "options = coalesce(options, (SELECT options FROM feeds WHERE id = ?2)) WHERE id = ?3",
            (other_feed.subscribed, other_feed.id, feed.id),
        )
        db.execute("DELETE FROM feeds WHERE id = ?", (other_feed.id,))
    former_urls = {feed.url, other_feed.url if other_feed else feed.url}
    db.executemany(
        "INSERT OR REPLACE INTO former_urls VALUES (?, ?)",
        [(former_url, feed.id) for former_url in former_urls],
    )
    db.execute("UPDATE feeds SET url = ? WHERE id = ?", (url, feed.id))


def load_routes(db: Database) -> dict[str, list[str]]:
    """Return the channel names for each case-folded tag."""
    return {tag: json.loads(names) for tag, names in db.execute("SELECT * FROM routes")}


def save_route(db: Database, tag: str, channels: tuple[str, ...]) -> None:
    db.execute("DELETE FROM routes WHERE tag = ?", (tag.casefold(),))
    if channels:
        db.execute("INSERT INTO routes VALUES (?, ?)", (tag.casefold(), json.dumps(channels)))


def get_post_feed(db: Database, post_id: int) -> Feed:
    return get_feed(db, db.fetch_value("SELECT feed_id FROM posts WHERE id = ?", post_id))


def save_interests(db: Database, interests: str, now: float) -> None:
    """Store the interests for all feeds. Unlike `set_meta`, this creates a new revision."""
    db.execute("INSERT OR REPLACE INTO meta VALUES ('interests', ?)", (interests,))
    db.set_meta("interests_at", now)  # A merge keeps the later value.
