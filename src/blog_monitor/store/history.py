"""Queries for post history: lookup, decisions and deliveries, and pruning."""

import json
import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice, zip_longest

from blog_monitor.core.records import Decision, parse_step
from blog_monitor.core.redaction import mask_url_secrets
from blog_monitor.core.scores import Rating, Score
from blog_monitor.store import feeds, posts, scores
from blog_monitor.store.database import Database

SECONDS_PER_DAY = 86400
TEXT_RETENTION_DAYS = 90
MAX_POSTS_WITH_TEXT = 100_000
MAX_UNGROUPED_POSTS = 3


@dataclass(frozen=True)
class DeliveryRecord:
    channel: str
    attempt_count: int
    error: str | None
    error_code: str | None
    sent_at: float | None
    digest_after: float | None
    urgent: bool


@dataclass(frozen=True)
class PostHistory:
    id: int
    title: str
    link: str
    blog: str
    feed: str  # Masked.
    published: float | None
    seen_at: float
    text: str  # Empty once pruned.
    state: str  # "decided", "undecided", "before" (from the first check), "archive" (backfill) or "edit".
    decided_at: float | None
    decision: Decision | None  # For an edit or backfill, a skip by rule with its evidence.
    deliveries: tuple[DeliveryRecord, ...]
    excerpt: str
    original_id: int | None  # For an edit, the post that it changed.
    score: Score | None = None
    rating: Rating | None = None
    similar_count: int = 0  # In a list of skipped posts, the count of posts grouped under this one.

    @property
    def date(self) -> float:
        """When it was published or first seen, whichever is earlier."""
        return min(self.published or self.seen_at, self.seen_at)


def _parse_delivery_row(row: sqlite3.Row) -> DeliveryRecord:
    return DeliveryRecord(
        channel=row["channel"],
        attempt_count=row["attempt_count"],
        error=row["error"],
        error_code=row["error_code"],
        sent_at=row["sent_at"],
        digest_after=row["digest_after"],
        urgent=row["urgent"],
    )


def get_post_history(db: Database, post_id: int) -> PostHistory | None:
    row = db.execute(
        "SELECT *, new_posts.post_id AS was_new FROM posts LEFT JOIN texts ON texts.post_id = id "
        "LEFT JOIN new_posts ON new_posts.post_id = id LEFT JOIN traces ON traces.post_id = id WHERE id = ?",
        (post_id,),
    ).fetchone()
    if row is None:
        return None
    feed = feeds.get_feed(db, row["feed_id"])
    suppression = db.execute("SELECT * FROM suppressions WHERE post_id = ?", (post_id,)).fetchone()
    decision, decided_at = None, row["decided_at"]
    if row["decision"]:
        state = "decided"
        decision = Decision(
            row["decision"],
            row["decided_by"],
            row["reason"],
            row["summary"],
            row["summary_kind"],
            row["translated_title"],
            tuple(map(parse_step, json.loads(row["steps"] or "[]"))),
            row["reason_code"],
            json.loads(row["reason_parameters"] or "null"),
            unfiltered=bool(row["unfiltered"]),
        )
    elif row["was_new"]:
        state = "undecided"
    elif suppression:
        state, decided_at = "edit" if suppression["kind"] == "edit" else "archive", row["seen_at"]
        decision = Decision(
            "skip",
            "rule",
            suppression["reason"],
            reason_code=suppression["reason_code"],
            reason_parameters=json.loads(suppression["reason_parameters"]),
        )
    else:
        state = "before" if row["seen_at"] == feed.first_success_at else "archive"
    deliveries = db.execute("SELECT * FROM deliveries WHERE post_id = ?", (post_id,))
    return PostHistory(
        id=row["id"],
        title=row["title"],
        link=row["link"],
        blog=feed.name,
        feed=mask_url_secrets(feed.url),
        published=row["published"],
        seen_at=row["seen_at"],
        text=row["text"] or "",
        state=state,
        decided_at=decided_at,
        decision=decision,
        deliveries=tuple(map(_parse_delivery_row, deliveries)),
        excerpt=posts.get_excerpt(row),
        original_id=suppression["original_id"] if suppression else None,
        score=scores.get_score(db, post_id),
        rating=scores.get_rating(db, post_id),
    )


def list_post_histories(db: Database, post_ids: Iterable[int]) -> list[PostHistory]:
    return [post_history for post_id in post_ids if (post_history := get_post_history(db, post_id))]


def _build_like_pattern(text: str) -> str:
    return "%" + re.sub(r"[\\%_]", r"\\\g<0>", text[:2000]) + "%"


def find_posts(
    db: Database, title: str, links: Sequence[str], limit: int, *, with_copies: bool = False
) -> list[PostHistory]:
    """Return the latest posts that match `title` or one of `links` by substring. Edits are copies."""
    conditions = " OR ".join([r"title LIKE ? ESCAPE '\'", *[r"link LIKE ? ESCAPE '\'"] * len(links)])
    patterns = list(map(_build_like_pattern, [title, *links]))
    sql = f"SELECT id FROM posts WHERE ({conditions}) AND is_copy = ? ORDER BY id DESC LIMIT ?"
    post_ids = [
        post_id
        for is_copy in ((False, True) if with_copies else (False,))
        for (post_id,) in db.execute(sql, [*patterns, is_copy, limit])
    ]
    return list_post_histories(db, post_ids)


def list_skipped_posts(db: Database, limit: int, *, group: bool = True) -> list[PostHistory]:
    """Return the latest filtered posts, duplicates, backfill and edits.

    The four kinds share `limit` equally, so that none displaces another. With `group`, many entries that
    one feed had suppressed in one check are represented by the last of them.
    """
    sql = "SELECT post_id, 0 FROM new_posts WHERE decision = 'skip' AND NOT duplicate ORDER BY post_id DESC"
    source_template = "suppressions WHERE kind = '{}' AND post_id NOT IN (SELECT post_id FROM new_posts)"
    sources = (
        "new_posts WHERE duplicate",
        source_template.format("backfill"),
        source_template.format("edit"),
    )
    rows_by_kind = [db.execute(sql), *(_list_suppressed_posts(db, source, group) for source in sources)]
    rows = list(islice(filter(None, chain.from_iterable(zip_longest(*rows_by_kind))), limit))
    return [
        replace(post_history, similar_count=similar_count)
        for post_id, similar_count in sorted(map(tuple, rows), reverse=True)
        if (post_history := get_post_history(db, post_id))
    ]


def _list_suppressed_posts(db: Database, source: str, group: bool) -> Iterator[tuple[int, int]]:
    """Yield (post id, count of the posts grouped under it) from the SQL `source`, latest first."""
    rows = db.execute(
        f"SELECT post_id, feed_id, seen_at FROM (SELECT post_id FROM {source}) "
        "CROSS JOIN posts ON id = post_id ORDER BY post_id DESC"
    )
    for _, batch in groupby(rows, key=lambda row: (row["feed_id"], row["seen_at"])):
        post_ids = [row["post_id"] for row in batch]
        if group and len(post_ids) > MAX_UNGROUPED_POSTS:
            yield post_ids[0], len(post_ids) - 1
        else:
            yield from ((post_id, 0) for post_id in post_ids)


def prune_history(db: Database, now: float) -> None:
    """Delete expired texts, traces and system messages, once a day. Posts and decisions never expire."""
    if 0 <= now - (db.get_meta("pruned_at") or 0) < SECONDS_PER_DAY:
        return
    cutoff = now - TEXT_RETENTION_DAYS * SECONDS_PER_DAY
    last_expired_id = max(
        db.fetch_value("SELECT id FROM posts WHERE seen_at < ? ORDER BY id DESC LIMIT 1", cutoff) or 0,
        (db.fetch_value("SELECT max(id) FROM posts") or 0) - MAX_POSTS_WITH_TEXT,
    )
    for table in ("texts", "traces"):
        db.execute_unversioned(
            f"DELETE FROM {table} WHERE post_id <= ? "
            "AND post_id NOT IN (SELECT post_id FROM new_posts WHERE decision IS NULL)",
            [(last_expired_id,)],
        )
    db.execute_unversioned(
        "UPDATE scores SET embedding = NULL WHERE post_id <= ? AND embedding NOTNULL", [(last_expired_id,)]
    )
    db.execute_unversioned("DELETE FROM deliveries WHERE system_message_id AND sent_at < ?", [(cutoff,)])
    db.execute_unversioned(
        "DELETE FROM system_messages WHERE id NOT IN (SELECT system_message_id FROM deliveries "
        "WHERE system_message_id)",
        [()],
    )
    db.set_meta("pruned_at", now)
