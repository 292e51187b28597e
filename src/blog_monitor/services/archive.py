"""The assistant's search, which tolerates the extra words in a model's query."""

import math
from collections import Counter
from dataclasses import dataclass

from blog_monitor.settings import Settings
from blog_monitor.store import history, search
from blog_monitor.store.database import Database
from blog_monitor.store.history import PostHistory
from blog_monitor.store.search import PostFilter
from blog_monitor.store.state import open_state

MAX_KEYWORDS = 6

_MAX_PARTIAL_MATCHES = 1000
_STOP_WORDS = {"about", "with", "from", "that", "this", "what", "post", "posts", "article", "articles"}


@dataclass(frozen=True)
class ArchivedPost:
    title: str
    link: str
    blog: str
    timestamp: float  # When it was published or first seen, whichever is earlier.
    text: str  # Empty after pruning.
    summary: str


def search_posts(
    settings: Settings, query: str, *, limit: int, since: float = 0, until: float = math.inf
) -> tuple[list[ArchivedPost], bool]:
    """Return up to `limit` posts that match `query`, and whether more posts match."""
    with open_state(settings) as state, search.open_current_index(state) as db:
        post_ids = _search_keywords(db, query, limit + 1, PostFilter(since=since, until=until))
        posts = history.list_post_histories(db, post_ids)
    return list(map(_build_archived_post, posts[:limit])), len(posts) > limit


def find_post(settings: Settings, title: str, url: str) -> ArchivedPost | None:
    """Return the latest post whose title contains `title` or whose link contains `url`."""
    with open_state(settings) as db:
        return next(map(_build_archived_post, history.find_posts(db, title, [url], 1)), None)


def _search_keywords(db: Database, query: str, limit: int, post_filter: PostFilter) -> list[int]:
    """Match all keywords or, failing that, as many as possible: a model adds its own words to a query."""
    keywords = search.split_terms(query)[:MAX_KEYWORDS]
    if not keywords:
        return [] if query.strip() else search.list_latest_posts(db, post_filter, limit)[0]
    post_ids, _ = search.search_terms(db, keywords, post_filter, limit)
    if post_ids or len(keywords) < 2:
        return post_ids
    match_counts = Counter(
        post_id
        for keyword in keywords
        if len(keyword.encode()) > 3 and keyword.lower() not in _STOP_WORDS
        for post_id in search.search_terms(db, [keyword], post_filter, _MAX_PARTIAL_MATCHES)[0]
    )
    max_count = max(match_counts.values(), default=0)
    return [post_id for post_id, count in match_counts.items() if count == max_count][:limit]


def _build_archived_post(post: PostHistory) -> ArchivedPost:
    summary = post.decision.summary if post.decision else ""
    return ArchivedPost(post.title, post.link, post.blog, post.date, post.text, summary)
