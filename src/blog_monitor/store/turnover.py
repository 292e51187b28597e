"""Queries how quickly a feed replaces its entries."""

from blog_monitor.core.health import FeedActivity
from blog_monitor.store.database import Database

_MAX_SAMPLE_SIZE = 10


def load_feed_activity(db: Database, feed_id: int) -> FeedActivity:
    """Return the times of the feed's latest posts, and the size of its largest batch of posts."""
    rows = db.execute(
        "SELECT published, seen_at FROM posts WHERE feed_id = ? AND NOT is_copy "
        "ORDER BY seen_at DESC, published DESC LIMIT ?",
        (feed_id, _MAX_SAMPLE_SIZE),
    ).fetchall()
    batch_size = db.fetch_value(
        "SELECT max(post_count) FROM "
        "(SELECT count(*) AS post_count FROM posts WHERE feed_id = ? GROUP BY seen_at)",
        feed_id,
    )
    return FeedActivity(
        published_times=[published for published, _ in rows if published],
        seen_times=[seen_at for _, seen_at in rows],
        # The first batch may be a history that the feed no longer lists.
        window_size=min(batch_size or 1, _MAX_SAMPLE_SIZE),
    )
