"""Full-text queries over the stored posts."""

import math
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from typing import Literal

from blog_monitor.store import search_index
from blog_monitor.store.database import Database, open_temporary_copy
from blog_monitor.store.search_index import CJK_CHARACTERS, DECISION_TOKENS, segment_text

MAX_QUERY_LENGTH = 500
MAX_SCORED_MATCHES = 10_000  # BM25 reads every match. Above this, title matches come first, latest first.
TITLE_WEIGHT = 10
_MAX_SPLIT_LENGTH = 12
_MAX_SORTED_POSTS = 20_000  # Above this, a page is found sooner by scanning posts_by_date.
_MAX_ID_SET_SIZE = 200_000  # Above this, building the set takes longer than reading the matches' rows.

_TERM = re.compile(rf'["“]([^"“”]+)["”]|([{CJK_CHARACTERS}]+|[^\s,;，、；。"“”{CJK_CHARACTERS}]+)')
_CJK_RUN = re.compile(f"[{CJK_CHARACTERS}]+")
_TOKEN = re.compile(r"[^\W_]")
_DATE = "min(coalesce(published, seen_at), seen_at)"  # The expression of the index posts_by_date.


@dataclass(frozen=True)
class PostFilter:
    feed_ids: Sequence[int] | None = None
    since: float | None = None
    until: float | None = None
    decision: Literal["send", "skip"] | None = None


def split_terms(query: str) -> list[str]:
    """Return the distinct words and quoted phrases of `query`. A run of CJK characters is one term."""
    terms = (phrase or word for phrase, word in _TERM.findall(query))
    return list(dict.fromkeys(term for term in terms if _TOKEN.search(term)))


@contextmanager
def open_current_index(db: Database, required_before: float | None = None) -> Iterator[Database]:
    """Yield `db` with every post indexed, or an indexed copy if `db` is read-only.

    With `required_before`, the index is updated only if it lacks a post that was seen before that time.
    """
    sql = (
        "SELECT seen_at < ? FROM posts WHERE id = (SELECT min(post_id) FROM search_queue WHERE title ISNULL)"
    )
    try:
        if required_before is None or db.fetch_value(sql, required_before):
            search_index.update_index(db.connection)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN):
            raise
    else:
        yield db
        return
    with open_temporary_copy(db) as copy:
        search_index.update_index(copy.connection)
        yield copy


def list_latest_posts(
    db: Database, post_filter: PostFilter, limit: int, offset: int = 0
) -> tuple[list[int], int]:
    """Return a page of post IDs by descending date, and the total."""
    condition = " AND ".join(["NOT is_copy", *_list_conditions(post_filter)])
    if post_filter.decision:
        total = _count_matches(db, DECISION_TOKENS[post_filter.decision], _build_source(db, post_filter))
    else:
        total = db.fetch_value(f"SELECT count(*) FROM posts WHERE {condition}")
    if offset >= total:
        return [], total
    index_clause = "INDEXED BY posts_by_date" if total > _MAX_SORTED_POSTS else ""
    rows = db.execute(
        f"SELECT id FROM posts {index_clause} WHERE {condition} "
        "AND (?1 ISNULL OR EXISTS (SELECT 1 FROM new_posts WHERE post_id = id AND decision = ?1)) "
        f"ORDER BY {_DATE} DESC, id DESC LIMIT ?2 OFFSET ?3",
        (post_filter.decision, min(limit, total - offset), offset),
    )
    return [post_id for (post_id,) in rows], total


def rank_latest_posts(db: Database, post_count: int) -> list[int]:
    """Return the latest posts' IDs by score, sent ones first. An unscored post counts as on the threshold."""
    rows = db.execute(
        f"SELECT id FROM (SELECT id, {_DATE} AS date FROM posts WHERE NOT is_copy "
        "ORDER BY date DESC, id DESC LIMIT ?) "
        "LEFT JOIN new_posts ON new_posts.post_id = id LEFT JOIN scores ON scores.post_id = id "
        "ORDER BY decision IS NOT 'send', coalesce(score, 0.5) DESC, date DESC, id DESC",
        (post_count,),
    )
    return [post_id for (post_id,) in rows]


def search_terms(
    db: Database,
    terms: Sequence[str],
    post_filter: PostFilter,
    limit: int,
    offset: int = 0,
    *,
    title_only: bool = False,
) -> tuple[list[int], int]:
    """Return a page of the IDs of posts that contain all `terms`, best first, and the total.

    If none does, a long CJK term may match as two words: 数据库优化 finds 优化数据库.
    """
    source = _build_source(db, post_filter)
    for expression in dict.fromkeys(
        " AND ".join(map(build_term, terms)) for build_term in (_build_phrase, _build_split_phrase)
    ):
        expression = f"title: ({expression})" if title_only else expression
        post_ids, total = _rank_matches(db, expression, source, post_filter.decision)
        if total:
            return list(islice(post_ids, offset, offset + limit)), total
    return [], 0


def _build_phrase(term: str) -> str:
    """Inside double quotes, FTS5 has no operators."""
    text = re.sub('["\0\ud800-\udfff]', " ", term)
    return '"' + segment_text(text).rstrip(" \ue000") + '"'


def _build_split_phrase(term: str) -> str:
    if not (4 <= len(term) <= _MAX_SPLIT_LENGTH and _CJK_RUN.fullmatch(term)):
        return _build_phrase(term)
    pairs = (
        f"{_build_phrase(term[:end])} AND {_build_phrase(term[end:])}" for end in range(2, len(term) - 1)
    )
    return f"({' OR '.join(pairs)})"


def _list_conditions(post_filter: PostFilter) -> list[str]:
    """Return SQL conditions on `posts`. They contain only numbers."""
    conditions = []
    if post_filter.feed_ids is not None:
        conditions.append(f"feed_id IN ({', '.join(f'{feed_id:d}' for feed_id in post_filter.feed_ids)})")
    for operator, timestamp in ((">=", post_filter.since), ("<", post_filter.until)):
        if timestamp and math.isfinite(timestamp):
            conditions.append(f"NOT is_copy AND {_DATE} {operator} {timestamp:f}")
    return conditions


def _rank_matches(
    db: Database, expression: str, source: str, decision: str | None
) -> tuple[Iterator[int], int]:
    suffix = f" AND {DECISION_TOKENS[decision]}" if decision else ""
    total = _count_matches(db, f"({expression}){suffix}", source)
    if total <= MAX_SCORED_MATCHES:
        order, tiers = f"bm25(search_index, {TITLE_WEIGHT}, 1), ", [f"({expression})"]
    else:
        order, tiers = "", [f"title: ({expression})", f"(({expression}) NOT title: ({expression}))"]
    sql = f"SELECT search_index.rowid FROM {source} ORDER BY {order}search_index.rowid DESC"
    rows = chain.from_iterable(db.execute(sql, (tier + suffix,)) for tier in tiers)
    return (post_id for (post_id,) in rows), total


def _build_source(db: Database, post_filter: PostFilter) -> str:
    """Return the FROM and WHERE clauses of a filtered search. Their parameter is the FTS5 expression."""
    if not (condition := " AND ".join(_list_conditions(post_filter))):
        return "search_index WHERE search_index MATCH ?"
    sql = f"SELECT count(*), coalesce(min(id), 0), coalesce(max(id), 0) FROM posts WHERE {condition}"
    post_count, first_id, last_id = db.execute(sql).fetchone()
    match_condition = f"search_index MATCH ? AND search_index.rowid BETWEEN {first_id} AND {last_id}"
    if post_count <= _MAX_ID_SET_SIZE:  # Without the +, FTS5 would run the query once for each ID.
        return f"search_index WHERE {match_condition} AND +rowid IN (SELECT id FROM posts WHERE {condition})"
    return f"search_index CROSS JOIN posts ON id = search_index.rowid WHERE {match_condition} AND {condition}"


def _count_matches(db: Database, expression: str, source: str) -> int:
    return int(db.fetch_value(f"SELECT count(*) FROM {source}", expression))
