"""Full-text search over the stored posts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from blog_monitor.core.errors import SettingsError
from blog_monitor.core.i18n import tr
from blog_monitor.core.text import truncate_to_width
from blog_monitor.pipeline.skip_reasons import translate_reason
from blog_monitor.services.posts import serialize_post_fields
from blog_monitor.services.selection import find_feed, select_tagged_feeds
from blog_monitor.settings import Settings
from blog_monitor.store import feeds, history, search
from blog_monitor.store.database import Database
from blog_monitor.store.history import PostHistory
from blog_monitor.store.search import MAX_QUERY_LENGTH
from blog_monitor.store.state import open_state

MAX_LIMIT = 10_000
SNIPPET_WIDTH = 160
_SNIPPET_CONTEXT_LENGTH = 30


@dataclass(frozen=True)
class SearchHit:
    post: PostHistory
    snippet: str


@dataclass(frozen=True)
class SearchResult:
    total: int
    hits: list[SearchHit]


def search_posts(
    settings: Settings,
    query: str = "",
    *,
    feed: str | None = None,
    tag: str | None = None,
    since: float | None = None,
    until: float | None = None,
    decision: Literal["send", "skip"] | None = None,
    limit: int = 20,
    offset: int = 0,
    check_started_at: float | None = None,
) -> SearchResult:
    """Return the posts that contain every word of `query`, best first. Without `query`, the latest.

    With `check_started_at`, the search does not wait to index the posts of that running check.
    """
    _validate_arguments(query, limit, offset)
    terms = search.split_terms(query)
    with open_state(settings) as state, search.open_current_index(state, check_started_at) as db:
        post_filter = search.PostFilter(_select_feed_ids(db, feed, tag), since, until, decision)
        if terms:
            post_ids, total = search.search_terms(db, terms, post_filter, limit, offset)
        elif query.strip():
            post_ids, total = [], 0
        else:
            post_ids, total = search.list_latest_posts(db, post_filter, limit, offset)
        return SearchResult(total, load_hits(db, post_ids, terms))


def load_hits(db: Database, post_ids: Sequence[int], terms: Sequence[str] = ()) -> list[SearchHit]:
    posts = history.list_post_histories(db, post_ids)
    return [SearchHit(translate_reason(post), build_snippet(post, terms)) for post in posts]


def _validate_arguments(query: str, limit: int, offset: int) -> None:
    if len(query) > MAX_QUERY_LENGTH:
        raise SettingsError(
            tr(
                f"The search text has more than {MAX_QUERY_LENGTH} characters. Use fewer words.",
                f"搜索内容超过 {MAX_QUERY_LENGTH} 个字符，请少用几个词。",
            )
        )
    if not (1 <= limit <= MAX_LIMIT and 0 <= offset < 2**31):
        raise SettingsError(
            tr(
                f"limit must be from 1 to {MAX_LIMIT}, and offset must be a position from 0.",
                f"limit 应在 1 到 {MAX_LIMIT} 之间，offset 应为从 0 开始的位置。",
            )
        )


def _select_feed_ids(db: Database, query: str | None, tag: str | None) -> list[int] | None:
    """The posts of a removed feed remain searchable."""
    if not query and not tag:
        return None
    candidates = feeds.list_feeds(db)
    candidates = select_tagged_feeds(candidates, tag) if tag else candidates
    return [feed.id for feed in ([find_feed(db, query, candidates)] if query else candidates)]


def build_snippet(post: PostHistory, terms: Sequence[str]) -> str:
    """Return the text around the first of `terms` that occurs in it, or else the start of the text."""
    text = " ".join(post.text.split())
    # The second pattern approximates the stem of an inflected word.
    patterns = [
        rf"(?<![a-z]){re.escape(prefix)}" if term.isascii() else re.escape(prefix)
        for suffix_length in (0, 3)
        for term in terms
        for prefix in [term[: max(2 + 2 * term.isascii(), len(term) - suffix_length)]]
    ]
    match = next(filter(None, (re.search(pattern, text, re.IGNORECASE) for pattern in patterns)), None)
    if not match or match.start() <= _SNIPPET_CONTEXT_LENGTH:
        return truncate_to_width(text, SNIPPET_WIDTH)
    start = match.start() - _SNIPPET_CONTEXT_LENGTH
    start = max(start, text.find(" ", start, match.start()) + 1)
    return truncate_to_width(f"…{text[start:]}", SNIPPET_WIDTH)


def serialize_search_result(result: SearchResult) -> dict[str, Any]:
    """Return the `search --json` output."""
    return {"total": result.total, "posts": list(map(_serialize_hit, result.hits))}


def _serialize_hit(hit: SearchHit) -> dict[str, Any]:
    post = hit.post
    return {
        **serialize_post_fields(post),
        "decision": post.decision and post.decision.decision,
        "snippet": hit.snippet,
    }
