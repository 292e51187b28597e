from itertools import product

from blog_monitor.core.health import FailureState
from blog_monitor.store import feeds
from blog_monitor.store.database import open_database


def test_pages_slice_subscriptions_then_configured_feeds(tmp_path):
    urls = [f"https://blog.example/{index}" for index in range(6)]
    with open_database(tmp_path / "state.sqlite3", create=True) as db, db.transaction():
        feed_ids = [feeds.get_or_create_feed(db, url).id for url in urls[:5]]
        db.execute("UPDATE feeds SET subscribed = id <= ?", (feed_ids[2],))
        for feed_id in (feed_ids[0], feed_ids[3], feed_ids[4]):
            feeds.save_failure(db, feed_id, FailureState("Timeout", 1, 1))
        configured_urls, expected_urls = [urls[1], urls[5], urls[3], urls[5]], [*urls[:3], urls[5], urls[3]]
        for limit, offset in product(range(7), repeat=2):
            page = feeds.get_active_feed_page(db, configured_urls, limit, offset)
            assert [feed.url for feed in page.feeds] == expected_urls[offset : offset + limit]
            assert (page.total, page.failing_count) == (5, 2)
