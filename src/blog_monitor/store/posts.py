"""Queries for stored posts and for the decisions on new posts."""

import json
import sqlite3
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from blog_monitor.core.entries import Article, StoredEntry
from blog_monitor.core.records import Decision, Post, serialize_step
from blog_monitor.core.text import get_first_sentence, normalize_text
from blog_monitor.core.urls import build_link_key
from blog_monitor.store import feeds, tags
from blog_monitor.store.database import Database
from blog_monitor.store.feeds import Feed

MAX_NORMALIZED_TITLES = 100_000  # The number of titles that `find_by_normalized_title` scans.
_ARTICLE_COLUMNS = "posts.id, feed_id, link_key, new_posts.guid, title, link, published, text_hash, seen_at"


class PostRecord(NamedTuple):
    """The stored fields of a feed entry."""

    guid: str
    link: str
    title: str
    published: float | None
    text_hash: str
    text: str
    excerpt: str | None  # None unless the post is new.
    searchable_text: str  # Empty unless the post is new.


class PendingPost(NamedTuple):
    id: int
    feed: Feed  # With the rules of its tags applied.
    title: str
    link: str
    text: str
    attempted: bool  # A process exited during inference on this post.
    excerpt: str
    searchable_text: str
    article: Article

    def to_post(self, global_interests: str) -> Post:
        feed, interests = self.feed, self.feed.options.interests or global_interests
        return Post(self.id, feed.url, feed.name, self.title, self.link, self.text, interests, self.excerpt)


def list_stored_entries(db: Database, feed_id: int) -> list[StoredEntry]:
    sql = (
        "SELECT id, guid, link, title, published, text_hash, seen_at FROM posts "
        "WHERE feed_id = ? AND NOT is_copy"
    )
    return [
        StoredEntry(post_id, guid, link, title, published, text_hash, seen_at)
        for post_id, guid, link, title, published, text_hash, seen_at in db.execute(sql, (feed_id,))
    ]


def insert_post(
    db: Database, feed_id: int, record: PostRecord, now: float, *, is_new: bool = False, is_copy: bool = False
) -> int:
    """Return the post's ID. `is_new` queues it for a decision; `is_copy` excludes it from matching."""
    cursor = db.execute(
        "INSERT INTO posts (guid, link, title, published, text_hash, feed_id, seen_at, is_copy) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (record.guid, record.link, record.title, record.published, record.text_hash, feed_id, now, is_copy),
    )
    post_id = cursor.lastrowid or 0
    if record.text or record.excerpt:
        db.execute(
            "INSERT INTO texts (post_id, text, excerpt) VALUES (?, ?, ?)",
            (post_id, record.text, record.excerpt),
        )
    if is_new:
        mark_new(db, post_id)
        db.execute("INSERT INTO searchable_texts VALUES (?, ?)", (post_id, record.searchable_text))
    return post_id


def mark_new(db: Database, post_id: int) -> None:
    link, guid = db.execute("SELECT link, guid FROM posts WHERE id = ?", (post_id,)).fetchone()
    db.execute(
        "INSERT OR IGNORE INTO new_posts (post_id, link_key, guid) VALUES (?, ?, ?)",
        (post_id, link and build_link_key(link), guid),
    )


def update_post(db: Database, post_id: int, record: PostRecord) -> None:
    db.execute(
        "UPDATE posts SET guid = ?, link = ?, title = ?, published = ?, text_hash = ? WHERE id = ?",
        (record.guid, record.link, record.title, record.published, record.text_hash, post_id),
    )


def get_excerpt(row: sqlite3.Row) -> str:
    """Return the `excerpt` column or, if it is null (backfill, version 1), the first sentence of `text`."""
    excerpt: str | None = row["excerpt"]
    return get_first_sentence(row["text"] or "") if excerpt is None else excerpt


def _parse_article_row(row: sqlite3.Row) -> Article:
    return Article(
        post_id=row["id"],
        feed_id=row["feed_id"],
        link_key=row["link_key"],
        guid=row["guid"],
        title=row["title"],
        link=row["link"],
        published=row["published"],
        text_hash=row["text_hash"],
        seen_at=row["seen_at"],
    )


def list_pending_posts(db: Database) -> list[PendingPost]:
    """Copies come last, so that an entry replayed by a dry run never makes a new post its duplicate."""
    rows = db.execute(
        f"SELECT {_ARTICLE_COLUMNS}, attempted, texts.text, excerpt, "
        "searchable_texts.text AS searchable_text "
        "FROM new_posts CROSS JOIN posts ON id = new_posts.post_id LEFT JOIN texts USING (post_id) "
        "LEFT JOIN searchable_texts USING (post_id) WHERE decision IS NULL "
        "ORDER BY is_copy, new_posts.post_id"
    ).fetchall()
    tag_rules = tags.load_tag_rules(db)
    feeds_by_id = {
        feed_id: tags.apply_tag_rules(feeds.get_feed(db, feed_id), tag_rules)
        for feed_id in {row["feed_id"] for row in rows}
    }
    return [
        PendingPost(
            row["id"],
            feeds_by_id[row["feed_id"]],
            row["title"],
            row["link"],
            row["text"] or "",
            row["attempted"],
            get_excerpt(row),
            row["searchable_text"] or row["text"] or "",
            _parse_article_row(row),
        )
        for row in rows
    ]


def mark_attempted(db: Database, post_ids: Iterable[int], attempted: bool) -> None:
    db.executemany(
        "UPDATE new_posts SET attempted = ? WHERE post_id = ?", [(attempted, post_id) for post_id in post_ids]
    )


def save_decision(db: Database, post_id: int, decision: Decision, now: float, *, duplicate: bool) -> None:
    db.execute(
        "UPDATE new_posts SET decision = ?, decided_by = ?, decided_at = ?, reason = ?, reason_code = ?, "
        "reason_parameters = ?, summary = ?, summary_kind = ?, translated_title = ?, duplicate = ?, "
        "unfiltered = ? WHERE post_id = ?",
        (
            decision.decision,
            decision.by,
            now,
            decision.reason,
            decision.reason_code,
            json.dumps(decision.reason_parameters) if decision.reason_code else None,
            decision.summary,
            decision.summary_kind,
            decision.translated_title,
            duplicate,
            decision.unfiltered,
            post_id,
        ),
    )
    db.execute("DELETE FROM searchable_texts WHERE post_id = ?", (post_id,))
    if decision.steps:
        steps = json.dumps([serialize_step(step) for step in decision.steps])
        db.execute("INSERT OR REPLACE INTO traces VALUES (?, ?)", (post_id, steps))


def list_sent_articles(db: Database, column: str, value: str) -> list[Article]:
    """Return the sent posts whose `column` (link_key or guid) equals `value`."""
    sql = (
        f"SELECT {_ARTICLE_COLUMNS} FROM new_posts CROSS JOIN posts ON id = post_id "
        f"WHERE new_posts.{column} = ? AND decision = 'send'"
    )
    return list(map(_parse_article_row, db.execute(sql, (value,))))


def list_shared_links(db: Database, feed_id: int) -> set[str]:
    """Return the links that the feed uses for more than one post."""
    sql = "SELECT link FROM posts WHERE feed_id = ? AND NOT is_copy GROUP BY link HAVING count(*) > 1"
    return {link for (link,) in db.execute(sql, (feed_id,))}


def find_by_normalized_title(db: Database, text: str, limit: int) -> list[int]:
    """Return the IDs of the latest posts whose title contains `text`. LIKE would case-fold only ASCII."""
    normalized_query = normalize_text(text)
    titles = db.execute("SELECT id, title FROM posts ORDER BY id DESC LIMIT ?", (MAX_NORMALIZED_TITLES,))
    return list(
        islice((post_id for post_id, title in titles if normalized_query in normalize_text(title)), limit)
    )


def count_skips_after(db: Database, post_id: int) -> tuple[int, int]:
    """Return the count of skipped posts after `post_id`, and the last ID (`post_id` if there are none)."""
    skipped_count, last_post_id = db.execute(
        "SELECT count(*), max(post_id) FROM new_posts "
        "WHERE decision = 'skip' AND NOT duplicate AND post_id > ?",
        (post_id,),
    ).fetchone()
    return skipped_count, last_post_id or post_id
