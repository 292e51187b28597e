"""Queries for posts, their decisions and their deliveries."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from blog_monitor.core.errors import ConflictError
from blog_monitor.core.i18n import tr
from blog_monitor.core.records import serialize_decision
from blog_monitor.core.urls import build_link_key
from blog_monitor.delivery.outbox import get_due_time
from blog_monitor.pipeline.skip_reasons import translate_reason
from blog_monitor.settings import Settings
from blog_monitor.store import channels, history, posts, search
from blog_monitor.store import outbox as outbox_store
from blog_monitor.store.database import Database
from blog_monitor.store.history import DeliveryRecord, PostHistory
from blog_monitor.store.state import open_state

MAX_MATCHES = 10
_MAX_URL_CANDIDATES = 200

DueTimes = dict[tuple[str, float | None, bool], float]  # Keyed by channel, `digest_after` and `urgent`.


def find_posts(settings: Settings, query: str) -> list[PostHistory]:
    """Find posts by ID (#12), link or title. An exact match excludes partial matches."""
    with open_state(settings) as db:
        return list(map(translate_reason, find_stored_posts(db, query)))


def find_stored_posts(db: Database, query: str) -> list[PostHistory]:
    query = " ".join(query.split())
    if re.fullmatch(r"#\d{1,15}", query) and (post := history.get_post_history(db, int(query[1:]))):
        return [post]
    if not re.match(r"https?://[^/\[]", query, re.IGNORECASE):
        matches = (
            history.find_posts(db, query, [query], MAX_MATCHES, with_copies=True)
            or _find_by_title_words(db, query)
            or history.list_post_histories(db, posts.find_by_normalized_title(db, query, MAX_MATCHES))
        )
        return [post for post in matches if post.title.casefold() == query.casefold()] or matches
    parts = urlsplit(query)
    path = unquote(parts.path).rstrip("/")
    schemeless_url = query.partition("://")[2]
    matches = history.find_posts(
        db,
        query,
        list({schemeless_url, *([path, quote(path)] if path else [])}),
        _MAX_URL_CANDIDATES,
        with_copies=True,
    )
    exact_matches = [
        post for post in matches if post.link and build_link_key(post.link) == build_link_key(query)
    ]
    return (exact_matches or [post for post in matches if schemeless_url in post.link])[:MAX_MATCHES]


def _find_by_title_words(state: Database, query: str) -> list[PostHistory]:
    if len(query) > search.MAX_QUERY_LENGTH or not (terms := search.split_terms(query)):
        return []
    with search.open_current_index(state) as db:
        post_ids, _ = search.search_terms(db, terms, search.PostFilter(), MAX_MATCHES, title_only=True)
        return history.list_post_histories(db, post_ids)


def select_post_to_send(matches: Sequence[PostHistory]) -> PostHistory:
    """Return the only match. Matches that are all versions of one post count as its latest version."""
    if len({match.original_id or match.id for match in matches}) == 1:
        return max(matches, key=lambda match: match.id)
    candidates = "; ".join(f"#{match.id} {match.title}" for match in matches)
    raise ConflictError(
        tr(
            f"Several posts match. Specify one by its ID: {candidates}",
            f"有多篇文章符合，请用编号指定：{candidates}",
        )
    )


def list_skipped_posts(settings: Settings, limit: int, *, group: bool = True) -> list[PostHistory]:
    with open_state(settings) as db:
        return list(map(translate_reason, history.list_skipped_posts(db, limit, group=group)))


def get_due_times(settings: Settings, now: float) -> DueTimes:
    """Return when the schedule and the channel's quota allow each pending delivery."""
    with open_state(settings) as db:
        return {
            (name, delivery.digest_after, delivery.urgent): get_due_time(settings, state, delivery, now)
            for name, state in channels.load_channel_states(db).items()
            for delivery in outbox_store.list_pending_deliveries(db, name)
        }


def is_console_delivery(record: DeliveryRecord) -> bool:
    return record.channel == outbox_store.CONSOLE_CHANNEL


def serialize_post_fields(post: PostHistory) -> dict[str, Any]:
    return {
        "id": post.id,
        "title": post.title,
        "link": post.link,
        "blog": post.blog,
        "feed": post.feed,
        "published": post.published,
        "seen_at": post.seen_at,
    }


def serialize_post_history(post: PostHistory) -> dict[str, Any]:
    """Return one element of the `why --json` and `skipped --json` output."""
    return {
        **serialize_post_fields(post),
        "state": post.state,
        "decided_at": post.decided_at,
        "deliveries": list(map(_serialize_delivery_record, post.deliveries)),
        "original_id": post.original_id,
        "similar_count": post.similar_count,
        **(serialize_decision(post.decision) if post.decision else {"decision": None, "by": None}),
        "score": post.score and post.score.value,
        "score_basis": post.score and post.score.basis,
        "score_reference": post.score and post.score.reference,
        "rating": post.rating,
    }


def _serialize_delivery_record(record: DeliveryRecord) -> dict[str, Any]:
    return {
        "channel": record.channel,
        "tries": record.attempt_count,
        "error": record.error,
        "error_code": record.error_code,
        "sent_at": record.sent_at,
        "digest_after": record.digest_after,
        "urgent": record.urgent,
    }
