"""The schema migrations. A released step is immutable, so a format change adds a step."""

import sqlite3

from blog_monitor.store import search_index

APPLICATION_ID = 0x424C4F47  # "BLOG": distinguishes a state file from other SQLite files.

# _VERSION_2_RENAMES has the current names of these tables and columns.
_VERSION_1 = """
CREATE TABLE meta (key TEXT PRIMARY KEY, value);
INSERT INTO meta VALUES ('lineage', lower(hex(randomblob(16)))), ('revision', 0), ('changed_at', 0);

CREATE TABLE feeds (
    id INTEGER PRIMARY KEY,
    address TEXT NOT NULL UNIQUE,
    title TEXT NOT NULL DEFAULT '',
    site TEXT NOT NULL DEFAULT '',
    subscribed INTEGER NOT NULL DEFAULT 0,
    silent_start INTEGER NOT NULL DEFAULT 0,
    options TEXT,
    etag TEXT NOT NULL DEFAULT '',
    last_modified TEXT NOT NULL DEFAULT '',
    digest TEXT NOT NULL DEFAULT '',
    wanted_at REAL,
    started_at REAL,
    checked_at REAL,
    health TEXT
);
CREATE TABLE former_addresses (address TEXT PRIMARY KEY, feed_id INTEGER NOT NULL REFERENCES feeds);
CREATE TABLE routes (tag TEXT PRIMARY KEY, channels TEXT NOT NULL);

-- Every post ever seen. Never pruned.
CREATE TABLE posts (
    id INTEGER PRIMARY KEY,
    feed_id INTEGER NOT NULL REFERENCES feeds,
    guid TEXT NOT NULL,
    link TEXT NOT NULL,
    title TEXT NOT NULL,
    published REAL,
    text_digest TEXT NOT NULL,
    seen_at REAL NOT NULL,
    is_copy INTEGER NOT NULL DEFAULT 0  -- Of another post of its feed, since two feeds became one.
);
CREATE INDEX posts_by_feed ON posts (feed_id);
CREATE TABLE texts (post_id INTEGER PRIMARY KEY REFERENCES posts, text TEXT NOT NULL);

-- The posts that were new when seen. `decision` is null until one is made.
CREATE TABLE news (
    post_id INTEGER PRIMARY KEY REFERENCES posts,
    link_key TEXT NOT NULL,
    guid TEXT NOT NULL,
    attempted INTEGER NOT NULL DEFAULT 0,
    decision TEXT,
    decided_by TEXT,
    decided_at REAL,
    reason TEXT,
    duplicate INTEGER NOT NULL DEFAULT 0,
    summary TEXT NOT NULL DEFAULT '',
    summary_kind TEXT NOT NULL DEFAULT 'opening',
    translated_title TEXT NOT NULL DEFAULT ''
);
CREATE INDEX news_undecided ON news (post_id) WHERE decision IS NULL;
CREATE INDEX news_skipped ON news (post_id) WHERE decision = 'skip' AND NOT duplicate;
CREATE INDEX news_by_link ON news (link_key) WHERE decision = 'send';
CREATE INDEX news_by_guid ON news (guid) WHERE decision = 'send';
CREATE TABLE traces (post_id INTEGER PRIMARY KEY REFERENCES posts, steps TEXT NOT NULL);

CREATE TABLE channels (
    name TEXT PRIMARY KEY,
    fingerprint TEXT NOT NULL,
    last_skip_told INTEGER NOT NULL,
    sent_at REAL,
    health TEXT
);
CREATE TABLE notes (id INTEGER PRIMARY KEY, title TEXT NOT NULL, body TEXT NOT NULL, recipient TEXT NOT NULL);

-- A message is here from just before it is tried until its outcome is known.
CREATE TABLE messages (
    key TEXT PRIMARY KEY,
    channel TEXT NOT NULL,
    payload TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    last_skip INTEGER NOT NULL,
    written_at REAL NOT NULL,
    tries INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE debts (
    id INTEGER PRIMARY KEY,
    channel TEXT NOT NULL,
    post_id INTEGER REFERENCES posts,
    note_id INTEGER REFERENCES notes,
    created_at REAL NOT NULL,
    digest_after REAL,
    urgent INTEGER NOT NULL,
    lot TEXT NOT NULL DEFAULT '',
    rejections INTEGER NOT NULL DEFAULT 0,
    served TEXT NOT NULL DEFAULT '',
    message TEXT REFERENCES messages ON DELETE SET NULL,
    tries INTEGER NOT NULL DEFAULT 0,
    tried_at REAL,
    error TEXT,
    sent_at REAL
);
CREATE INDEX debts_waiting ON debts (channel) WHERE sent_at IS NULL;
CREATE INDEX debts_by_post ON debts (post_id);
CREATE INDEX debts_by_message ON debts (message) WHERE message IS NOT NULL;

-- The assistant's chat, and the audit log of what it was asked to change.
CREATE TABLE exchanges (id INTEGER PRIMARY KEY, exchange TEXT NOT NULL);
CREATE TABLE actions (
    id INTEGER PRIMARY KEY,
    at REAL NOT NULL,
    tool TEXT NOT NULL,
    arguments TEXT NOT NULL,
    status TEXT NOT NULL,
    detail TEXT NOT NULL
);
"""

_VERSION_2_RENAMES = """
ALTER TABLE debts RENAME TO deliveries;
ALTER TABLE news RENAME TO new_posts;
ALTER TABLE notes RENAME TO system_messages;
ALTER TABLE former_addresses RENAME TO former_urls;
ALTER TABLE feeds RENAME COLUMN address TO url;
ALTER TABLE feeds RENAME COLUMN site TO site_url;
ALTER TABLE feeds RENAME COLUMN silent_start TO silent_first_check;
ALTER TABLE feeds RENAME COLUMN digest TO content_hash;
ALTER TABLE feeds RENAME COLUMN wanted_at TO added_at;
ALTER TABLE feeds RENAME COLUMN started_at TO first_success_at;
ALTER TABLE feeds RENAME COLUMN health TO failure;
ALTER TABLE former_urls RENAME COLUMN address TO url;
ALTER TABLE posts RENAME COLUMN text_digest TO text_hash;
ALTER TABLE channels RENAME COLUMN last_skip_told TO last_skipped_post_id;
ALTER TABLE channels RENAME COLUMN health TO failure;
ALTER TABLE messages RENAME COLUMN last_skip TO last_skipped_post_id;
ALTER TABLE messages RENAME COLUMN written_at TO created_at;
ALTER TABLE messages RENAME COLUMN tries TO attempt_count;
ALTER TABLE deliveries RENAME COLUMN note_id TO system_message_id;
ALTER TABLE deliveries RENAME COLUMN lot TO batch_key;
ALTER TABLE deliveries RENAME COLUMN rejections TO rejection_count;
ALTER TABLE deliveries RENAME COLUMN served TO served_recipients;
ALTER TABLE deliveries RENAME COLUMN message TO message_key;
ALTER TABLE deliveries RENAME COLUMN tries TO attempt_count;
ALTER TABLE deliveries RENAME COLUMN tried_at TO attempted_at;
ALTER TABLE actions RENAME COLUMN at TO timestamp;

-- SQLite cannot rename an index.
DROP INDEX news_undecided;
DROP INDEX news_skipped;
DROP INDEX news_by_link;
DROP INDEX news_by_guid;
DROP INDEX debts_waiting;
DROP INDEX debts_by_post;
DROP INDEX debts_by_message;
CREATE INDEX new_posts_pending ON new_posts (post_id) WHERE decision IS NULL;
CREATE INDEX new_posts_skipped ON new_posts (post_id) WHERE decision = 'skip' AND NOT duplicate;
CREATE INDEX new_posts_by_link ON new_posts (link_key) WHERE decision = 'send';
CREATE INDEX new_posts_by_guid ON new_posts (guid) WHERE decision = 'send';
CREATE INDEX deliveries_pending ON deliveries (channel) WHERE sent_at IS NULL;
CREATE INDEX deliveries_by_post ON deliveries (post_id);
CREATE INDEX deliveries_by_message ON deliveries (message_key) WHERE message_key IS NOT NULL;
"""

# Runs after the renames, so it uses the new names.
_VERSION_2_ADDITIONS = """
ALTER TABLE channels ADD COLUMN quota TEXT;
ALTER TABLE deliveries ADD COLUMN unconfirmed_count INTEGER NOT NULL DEFAULT 0;
ALTER TABLE deliveries ADD COLUMN error_code TEXT;
ALTER TABLE feeds ADD COLUMN refreshed_at REAL;
ALTER TABLE feeds ADD COLUMN options_changed_at REAL NOT NULL DEFAULT 0;
ALTER TABLE feeds ADD COLUMN pauses TEXT;
ALTER TABLE feeds ADD COLUMN pauses_changed_at REAL NOT NULL DEFAULT 0;
CREATE TABLE tag_rules (tag TEXT PRIMARY KEY, options TEXT, changed_at REAL NOT NULL);
ALTER TABLE feeds ADD COLUMN kind TEXT NOT NULL DEFAULT 'feed';
ALTER TABLE feeds ADD COLUMN selector TEXT NOT NULL DEFAULT '';
ALTER TABLE feeds ADD COLUMN page_state TEXT;
ALTER TABLE texts ADD COLUMN excerpt TEXT;
ALTER TABLE new_posts ADD COLUMN reason_code TEXT;
ALTER TABLE new_posts ADD COLUMN reason_parameters TEXT;
CREATE INDEX new_posts_duplicates ON new_posts (post_id) WHERE duplicate;

-- The untruncated text that keyword rules read, from ingestion until the decision.
CREATE TABLE searchable_texts (post_id INTEGER PRIMARY KEY REFERENCES posts, text TEXT NOT NULL);

-- The evidence for each post that was classified as an edit or as backfill.
CREATE TABLE suppressions (
    post_id INTEGER PRIMARY KEY REFERENCES posts ON DELETE CASCADE,
    kind TEXT NOT NULL,
    original_id INTEGER REFERENCES posts ON DELETE SET NULL,
    reason TEXT NOT NULL,
    reason_code TEXT NOT NULL,
    reason_parameters TEXT NOT NULL
);
CREATE INDEX suppressions_by_kind ON suppressions (kind);
CREATE INDEX suppressions_by_original ON suppressions (original_id);

ALTER TABLE new_posts ADD COLUMN unfiltered INTEGER NOT NULL DEFAULT 0;
CREATE TABLE scores (
    post_id INTEGER PRIMARY KEY REFERENCES posts,
    score REAL NOT NULL,
    basis TEXT NOT NULL,
    reference TEXT NOT NULL,
    model_name TEXT NOT NULL,
    log_odds REAL,  -- From `model_name`, for `interests`.
    interests TEXT NOT NULL,
    embedding BLOB,  -- Little-endian float16.
    embedding_model TEXT NOT NULL
);
-- Never pruned. `rating` is null once cleared.
CREATE TABLE ratings (
    post_id INTEGER PRIMARY KEY REFERENCES posts,
    rating TEXT,
    rated_at REAL NOT NULL,
    text TEXT
);
"""

MIGRATIONS = [_VERSION_1, _VERSION_2_RENAMES + _VERSION_2_ADDITIONS + search_index.SCHEMA]


def get_version(connection: sqlite3.Connection) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    return version


def migrate_schema(connection: sqlite3.Connection) -> None:
    """Apply the missing steps in one transaction, so an interruption changes nothing."""
    previous_mode = connection.autocommit
    connection.autocommit = True  # In the legacy mode, executescript would commit the transaction first.
    try:
        connection.execute("BEGIN IMMEDIATE")
        # Read under the write lock: another process may have migrated the file in the meantime.
        if steps := MIGRATIONS[get_version(connection) :]:
            connection.executescript(
                f"{''.join(steps)} PRAGMA application_id = {APPLICATION_ID}; "
                f"PRAGMA user_version = {len(MIGRATIONS)};"
            )
            while search_index.index_next_batch(connection):
                pass
        connection.execute("COMMIT")
    finally:
        if connection.in_transaction:
            connection.execute("ROLLBACK")
        connection.autocommit = previous_mode
