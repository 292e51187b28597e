"""The read-only functions that sandboxed code can call. Their signatures and docstrings are prompt text."""

import time
from collections.abc import Callable
from datetime import datetime
from typing import Any

from blog_monitor.core.redaction import mask_url_secrets, redact_values
from blog_monitor.services import search, subscriptions
from blog_monitor.services.dates import parse_time
from blog_monitor.settings import Settings


def build_archive_functions(settings: Settings) -> list[Callable[..., Any]]:
    def search_posts(words: str, feed: str, since: str, until: str, limit: int) -> search.SearchResult:
        start, end = (
            parse_time(date, settings.timezone, time.time()) if date else None for date in (since, until)
        )
        return search.search_posts(settings, words, feed=feed, since=start, until=end, limit=limit)

    def list_blogs() -> Any:
        """Return a list with one dict per followed blog: name, feed (its identifier) and tags."""
        return redact_values(
            [
                {"name": feed.name, "feed": mask_url_secrets(feed.url), "tags": list(feed.options.tags)}
                for feed in subscriptions.list_active_feeds(settings)
            ]
        )

    def count_posts(words: str = "", feed: str = "", since: str = "", until: str = "") -> int:
        """Count the stored posts that contain all `words`, in one `feed` or in all.
        `since` (inclusive) and `until` (exclusive) are dates such as "2025-06-01"."""
        return search_posts(words, feed, since, until, 1).total

    def list_posts(words: str = "", feed: str = "", since: str = "", until: str = "") -> Any:
        """Return a list with one dict per post that count_posts counts: title, blog, feed,
        date ("2025-06-01 18:30"), decision ("send", "skip" or None), rating ("like", "dislike" or None)."""
        # A truncated list would give a wrong count.
        if (total := count_posts(words, feed, since, until)) > search.MAX_LIMIT:
            raise ValueError(f"{total} posts match, and the limit is {search.MAX_LIMIT}. Use count_posts.")
        posts = (hit.post for hit in search_posts(words, feed, since, until, search.MAX_LIMIT).hits)
        return redact_values(
            [
                {
                    "title": post.title,
                    "blog": post.blog,
                    "feed": post.feed,
                    "date": f"{datetime.fromtimestamp(post.date, settings.timezone):%Y-%m-%d %H:%M}",
                    "decision": post.decision and post.decision.decision,
                    "rating": post.rating,
                }
                for post in posts
            ]
        )

    return [list_blogs, count_posts, list_posts]
