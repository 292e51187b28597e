"""The user's ratings of posts, which train the scorer."""

import time
from collections.abc import Sequence
from dataclasses import replace

from blog_monitor.core.errors import NotFoundError
from blog_monitor.core.i18n import tr
from blog_monitor.core.scores import Rating
from blog_monitor.services.posts import find_stored_posts, select_post_to_send
from blog_monitor.settings import Settings
from blog_monitor.store import scores
from blog_monitor.store.database import Database
from blog_monitor.store.history import PostHistory
from blog_monitor.store.state import open_state


def rate_posts(settings: Settings, queries: Sequence[str], rating: Rating | None) -> list[PostHistory]:
    """Rate the post that each query names (#ID, link or title); None clears the rating.

    Raises NotFoundError or ConflictError, and rates nothing, unless every query matches one post.
    """
    with open_state(settings) as db:
        posts = {post.id: post for post in (_find_post(db, query) for query in queries)}
        with db.transaction():
            for post_id in posts:
                scores.save_rating(db, post_id, rating, time.time())
    return [replace(post, rating=rating) for post in posts.values()]


def find_post(settings: Settings, query: str) -> PostHistory:
    """Return the post that `rate_posts` would rate for `query`."""
    with open_state(settings) as db:
        return _find_post(db, query)


def _find_post(db: Database, query: str) -> PostHistory:
    if not query.strip() or not (matches := find_stored_posts(db, query)):
        raise NotFoundError(
            tr(
                f"No stored post matches “{query}”. Give a link, a part of a title in quotes, or '#ID'.",
                f"没有找到与“{query}”匹配的文章。请提供链接、加引号的部分标题或 '#编号'。",
            )
        )
    return select_post_to_send(matches)
