"""Relevance scores with their embeddings, and the user's ratings."""

import json
import struct
from collections.abc import Iterable, Sequence

from blog_monitor.core.scores import MAX_SCORED_TEXT_LENGTH, Rating, Score, ScoringDocument
from blog_monitor.store.database import Database

MAX_RATED_POSTS = 1000  # The latest ratings are used.
MAX_RECENT_POSTS = 1000
_RECENT_ID_RANGE = 100_000  # Bounds the search for a small feed's recent posts.

_DOCUMENT_QUERY = (
    "SELECT id, title, substr(coalesce(ratings.text, texts.text, ''), 1, :text_length), rating, "
    "iif(scores.interests = :interests, model_name, ''), log_odds FROM {source} "
    "LEFT JOIN texts ON texts.post_id = id LEFT JOIN scores ON scores.post_id = id "
    "WHERE +feed_id IN (SELECT value FROM json_each(:feed_ids)) AND {condition} LIMIT :limit"
)
_RATED_POSTS_QUERY = _DOCUMENT_QUERY.format(
    source="ratings CROSS JOIN posts ON id = ratings.post_id",
    condition="rating NOTNULL ORDER BY rated_at DESC",
)
_RECENT_POSTS_QUERY = _DOCUMENT_QUERY.format(
    source="posts LEFT JOIN ratings ON ratings.post_id = id",
    condition="rating ISNULL AND NOT is_copy "
    f"AND id > (SELECT max(id) FROM posts) - {_RECENT_ID_RANGE} ORDER BY id DESC",
)


def list_calibration_documents(
    db: Database, feed_ids: Sequence[int], interests: str
) -> list[ScoringDocument]:
    """Return the feeds' rated posts and their recent ones, with any log-odds computed for `interests`."""
    parameters = {
        "feed_ids": json.dumps(feed_ids),
        "interests": interests,
        "text_length": MAX_SCORED_TEXT_LENGTH,
    }
    return [
        ScoringDocument(post_id, title, text, rating and rating == "like", model_name, log_odds)
        for query, limit in ((_RATED_POSTS_QUERY, MAX_RATED_POSTS), (_RECENT_POSTS_QUERY, MAX_RECENT_POSTS))
        for post_id, title, text, rating, model_name, log_odds in db.execute(
            query, parameters | {"limit": limit}
        )
    ]


def list_rated_feed_ids(db: Database) -> set[int]:
    sql = "SELECT feed_id FROM ratings CROSS JOIN posts ON id = post_id WHERE rating NOTNULL"
    return {feed_id for (feed_id,) in db.execute(sql)}


def save_rating(db: Database, post_id: int, rating: Rating | None, now: float) -> None:
    """The text is copied, since `texts` is pruned. A cleared rating keeps its row, for merging."""
    db.execute(
        "INSERT INTO ratings (post_id, rating, rated_at, text) "
        "VALUES (:id, :rating, :now, (SELECT substr(text, 1, :text_length) FROM texts WHERE post_id = :id)) "
        "ON CONFLICT (post_id) DO UPDATE SET rating = :rating, rated_at = max(:now, rated_at + 0.001)",
        {"id": post_id, "rating": rating, "now": now, "text_length": MAX_SCORED_TEXT_LENGTH},
    )


def get_rating(db: Database, post_id: int) -> Rating | None:
    rating: Rating | None = db.fetch_value("SELECT rating FROM ratings WHERE post_id = ?", post_id)
    return rating


def save_score(
    db: Database,
    post_id: int,
    score: Score,
    interests: str,
    embedding: Sequence[float] | None,
    embedding_model: str,
) -> None:
    db.execute(
        "INSERT OR REPLACE INTO scores (post_id, score, basis, reference, model_name, log_odds, interests, "
        "embedding, embedding_model) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            post_id,
            score.value,
            score.basis,
            score.reference,
            score.model_name,
            score.log_odds,
            interests if score.model_name else "",
            struct.pack(f"<{len(embedding)}e", *embedding) if embedding else None,
            embedding_model,
        ),
    )


def get_score(db: Database, post_id: int) -> Score | None:
    sql = "SELECT score, basis, reference, model_name, log_odds FROM scores WHERE post_id = ?"
    row = db.execute(sql, (post_id,)).fetchone()
    return Score(*row) if row else None


def load_embeddings(db: Database, post_ids: Iterable[int]) -> dict[int, Sequence[float]]:
    """Return unit vectors by post ID, for the posts embedded by the most recently used model."""
    rows = db.execute(
        "SELECT post_id, embedding FROM scores WHERE post_id IN (SELECT value FROM json_each(?)) "
        "AND embedding NOTNULL "
        "AND embedding_model = (SELECT embedding_model FROM scores ORDER BY post_id DESC)",
        (json.dumps([*post_ids]),),
    )
    return {post_id: struct.unpack(f"<{len(data) // 2}e", data) for post_id, data in rows}
