"""Why an entry was classified as an edit or as backfill.

An edit is stored as a post of its own with `is_copy` set, so that it has an ID and can be sent.
"""

import json

from blog_monitor.core.entries import Evidence
from blog_monitor.store.database import Database

MAX_EDITS_PER_POST = 10  # Some feeds change every entry at each request.


def add_suppression(
    db: Database, post_id: int, reason: str, evidence: Evidence, original_id: int | None = None
) -> None:
    """`original_id` is the post that an edit changed, and None for backfill."""
    kind = "edit" if original_id else "backfill"
    db.execute(
        "INSERT INTO suppressions (post_id, kind, original_id, reason, reason_code, reason_parameters) "
        "VALUES (?, ?, ?, ?, ?, ?)",
        (post_id, kind, original_id, reason, evidence.code, json.dumps(evidence.parameters)),
    )
    if original_id:
        _delete_oldest_edits(db, original_id)


def _delete_oldest_edits(db: Database, original_id: int) -> None:
    rows = db.execute(
        "SELECT post_id FROM suppressions WHERE original_id = ? "
        "AND post_id NOT IN (SELECT post_id FROM new_posts) ORDER BY post_id DESC LIMIT -1 OFFSET ?",
        (original_id, MAX_EDITS_PER_POST),
    ).fetchall()
    db.executemany("DELETE FROM texts WHERE post_id = ?", rows)
    db.executemany("DELETE FROM posts WHERE id = ?", rows)
