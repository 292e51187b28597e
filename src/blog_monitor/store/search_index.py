"""Maintains the full-text index. It stores no text, and is updated in bulk from a queue that triggers fill.

To delete a row, FTS5 needs the tokens that it indexed. So the queue keeps the indexed values of a changed
post, and a change to `segment_text` needs a migration that rebuilds the index.
"""

import re
import sqlite3
from unicodedata import ucd_3_2_0  # Unlike `unicodedata`, it is the same in every Python version.

BATCH_SIZE = 2_500

# Kana, Han and Hangul, which are indexed by character: their words are not delimited by spaces.
CJK_CHARACTERS = "\u3007\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U000323af"
# Private-use characters are tokens that no query contains.
DECISION_TOKENS = {"send": "\ue001", "skip": "\ue002"}
_BOUNDARY_TOKEN = "\ue000"  # Ends a run of CJK characters, so that no phrase matches across punctuation.

_SPECIAL_RUN = re.compile(f"([{CJK_CHARACTERS}]+)|([\uff10-\uff5a]+)|[\ue000-\ue002]")
_SYMBOL_SUFFIX = re.compile(r"(?:\+\+|#)(?:(?<=\b[cCgG]\+\+)|(?<=\b[cCfF]#))")

_TRIGGER_EVENTS = [
    ("BEFORE UPDATE OF title, is_copy ON posts", "old.id"),
    ("BEFORE DELETE ON posts", "old.id"),
    ("BEFORE INSERT ON texts", "new.post_id"),
    ("BEFORE UPDATE OF text ON texts", "old.post_id"),
    ("BEFORE DELETE ON texts", "old.post_id"),
    ("BEFORE INSERT ON new_posts", "new.post_id"),
    ("BEFORE UPDATE OF decision, translated_title ON new_posts", "old.post_id"),
    ("BEFORE DELETE ON new_posts", "old.post_id"),
]

# The triggers test for a queued row, because the OR REPLACE of a statement would override their OR IGNORE.
SCHEMA = """
CREATE INDEX posts_by_date ON posts (min(coalesce(published, seen_at), seen_at)) WHERE NOT is_copy;
CREATE VIRTUAL TABLE search_index USING fts5(
    title, text, content = '', tokenize = 'porter unicode61 remove_diacritics 2'
);
CREATE VIEW search_documents (post_id, title, text, decision) AS
    SELECT posts.id, title || ' ' || coalesce(translated_title, ''), coalesce(texts.text, ''), decision
    FROM posts LEFT JOIN texts ON texts.post_id = posts.id LEFT JOIN new_posts ON new_posts.post_id = posts.id
    WHERE NOT is_copy;
-- Posts to index again, with the values that the index has now. `title` is null if it has none.
CREATE TABLE search_queue (post_id INTEGER PRIMARY KEY, title TEXT, text TEXT, decision TEXT);
INSERT INTO search_queue (post_id) SELECT id FROM posts;
CREATE TRIGGER search_queue_new_post AFTER INSERT ON posts
WHEN NOT EXISTS (SELECT 1 FROM search_queue WHERE post_id = new.id)
BEGIN INSERT INTO search_queue (post_id) VALUES (new.id); END;
""" + "".join(
    f"""
CREATE TRIGGER search_queue_{index} {event}
WHEN NOT EXISTS (SELECT 1 FROM search_queue WHERE post_id = {post_id})
BEGIN
    INSERT INTO search_queue SELECT {post_id}, title, text, decision
    FROM (SELECT 1) LEFT JOIN (SELECT * FROM search_documents WHERE post_id = {post_id});
END;
"""
    for index, (event, post_id) in enumerate(_TRIGGER_EVENTS)
)


def segment_text(text: str) -> str:
    """Prepare `text` for FTS5's tokenizer: split CJK runs, fold full-width letters, and keep C++ and C#."""
    if not text.isascii():
        text = _SPECIAL_RUN.sub(_segment_run, text)
    if "++" in text or "#" in text:
        text = _SYMBOL_SUFFIX.sub(lambda match: "sharp " if match[0] == "#" else "pp ", text)
    return text


def _segment_run(match: re.Match[str]) -> str:
    if match[1]:
        return f" {' '.join(match[1])} {_BOUNDARY_TOKEN} "
    return ucd_3_2_0.normalize("NFKC", match[2] or " ")


def index_next_batch(connection: sqlite3.Connection) -> bool:
    """Index up to BATCH_SIZE queued posts in the caller's transaction. Return False if none was queued."""
    sql = "SELECT max(post_id) FROM (SELECT post_id FROM search_queue ORDER BY post_id LIMIT ?)"
    if (last_id := connection.execute(sql, (BATCH_SIZE,)).fetchone()[0]) is None:
        return False
    for command, source in (
        ("delete", "search_queue WHERE title NOTNULL AND"),
        (None, "search_queue CROSS JOIN search_documents AS document USING (post_id) WHERE"),
    ):
        table = "search_queue" if command else "document"
        rows = connection.execute(
            f"SELECT post_id, {table}.title, {table}.text, {table}.decision FROM {source} post_id <= ? "
            "ORDER BY post_id",
            (last_id,),
        )
        connection.executemany(
            "INSERT INTO search_index (search_index, rowid, title, text) VALUES (?, ?, ?, ?)",
            (
                (
                    command,
                    post_id,
                    segment_text(title),
                    f"{segment_text(text)} {DECISION_TOKENS.get(decision, '')}",
                )
                for post_id, title, text, decision in rows
            ),
        )
    connection.execute("DELETE FROM search_queue WHERE post_id <= ?", (last_id,))
    return True


def is_index_current(connection: sqlite3.Connection) -> bool:
    return connection.execute("SELECT 1 FROM search_queue").fetchone() is None


def update_index(connection: sqlite3.Connection, *, single_batch: bool = False) -> None:
    """Index the queued posts. The index is derived data, so this creates no revision of the state."""
    while not is_index_current(connection):
        connection.execute("BEGIN IMMEDIATE")
        with connection:
            index_next_batch(connection)
        if single_batch:
            return
