"""What a digest needs beyond its deliveries: feed details, the closest skipped posts and the overview."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from blog_monitor.core.records import Notification, Overview
from blog_monitor.store import feeds
from blog_monitor.store.database import Database
from blog_monitor.store.outbox import PendingDelivery

_INTERVAL_SAMPLE_SIZE = 20
_MAX_SKIP_CANDIDATES = 200


def add_feed_details(db: Database, deliveries: Sequence[PendingDelivery]) -> list[PendingDelivery]:
    """Fill in the fields that only ranking needs, which would slow down every listing of the queue."""

    @cache
    def load_feed_details(feed_id: int) -> tuple[tuple[str, ...], float | None]:
        interval = db.fetch_value(
            "SELECT (max(published) - min(published)) / (count(published) - 1) "
            "FROM (SELECT published FROM posts WHERE feed_id = ? ORDER BY id DESC LIMIT ?)",
            feed_id,
            _INTERVAL_SAMPLE_SIZE,
        )
        return feeds.get_feed(db, feed_id).options.tags, interval

    def add_details(notification: Notification) -> Notification:
        if notification.post_id is None:
            return notification
        feed_id, published = db.execute(
            "SELECT feed_id, min(coalesce(published, seen_at), seen_at) FROM posts WHERE id = ?",
            (notification.post_id,),
        ).fetchone()
        tags, interval = load_feed_details(feed_id)
        return replace(notification, feed_id=feed_id, published=published, tags=tags, feed_interval=interval)

    return [replace(delivery, notification=add_details(delivery.notification)) for delivery in deliveries]


def list_closest_skips(db: Database, after_post_id: int) -> list[Notification]:
    """Return skipped posts by descending score. An excluded keyword hides a post here too."""
    rows = db.execute(
        "SELECT posts.id, posts.title, link, feed_id, feeds.title AS blog FROM new_posts "
        "JOIN posts ON posts.id = post_id JOIN feeds ON feeds.id = feed_id LEFT JOIN scores USING (post_id) "
        "WHERE decision = 'skip' AND NOT duplicate AND post_id > ? "
        "AND reason_code IS NOT 'excluded_keyword' "
        "ORDER BY score DESC, post_id DESC LIMIT ?",
        (after_post_id, _MAX_SKIP_CANDIDATES),
    )
    return [
        Notification(row["title"], row["link"], row["blog"], post_id=row["id"], feed_id=row["feed_id"])
        for row in rows
    ]


def save_overview(db: Database, channel: str, overview: Overview) -> None:
    db.set_meta(f"overview {channel}", json.dumps([overview.text, sorted(overview.post_ids)]))


def load_overview(db: Database, channel: str) -> Overview | None:
    if stored_value := db.get_meta(f"overview {channel}"):
        text, post_ids = json.loads(stored_value)
        return Overview(text, frozenset(post_ids))
    return None
