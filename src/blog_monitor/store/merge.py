"""Merges a diverged copy of the state into the local one. A conflict may repeat a notification."""

import sqlite3
from math import inf
from typing import Any

from blog_monitor.store import feeds
from blog_monitor.store import outbox as outbox_store
from blog_monitor.store.database import Database

_DECISION_PRIORITY = {None: 0, "skip": 1, "send": 2}  # Resolves two decisions on one post.
_MAX_ACTION_SECONDS = 600  # From the insertion of an audit record to its completion.


def merge_state(local_db: Database, remote_db: Database) -> None:
    with local_db.transaction():
        has_copy_without_channels = not all(
            db.fetch_value("SELECT count(*) FROM channels") for db in (local_db, remote_db)
        )
        for table in ("routes", "channels", "messages"):
            for row in remote_db.execute(f"SELECT * FROM {table}"):
                _insert_row(local_db, table, row, "OR IGNORE")
        for row in remote_db.execute("SELECT * FROM tag_rules"):
            local_time = local_db.fetch_value("SELECT changed_at FROM tag_rules WHERE tag = ?", row["tag"])
            if local_time is None or row["changed_at"] > local_time:
                _insert_row(local_db, "tag_rules", row, "OR REPLACE")
        post_ids: dict[int, int] = {}
        for feed in remote_db.execute("SELECT * FROM feeds"):
            post_ids |= _merge_feed(local_db, remote_db, feed)
        _merge_deliveries(local_db, remote_db, post_ids)
        if has_copy_without_channels:
            _enqueue_console_only_posts(local_db)
        _merge_actions(local_db, remote_db)
        _merge_conversation(local_db, remote_db)
        if (remote_db.get_meta("interests_at") or 0) > (local_db.get_meta("interests_at") or 0):
            for key in ("interests", "interests_at"):
                local_db.set_meta(key, remote_db.get_meta(key))
        local_db.execute(
            "DELETE FROM messages WHERE key NOT IN "
            "(SELECT message_key FROM deliveries WHERE message_key NOTNULL AND sent_at ISNULL)"
        )
        local_db.execute(
            "DELETE FROM searchable_texts "
            "WHERE post_id NOT IN (SELECT post_id FROM new_posts WHERE decision ISNULL)"
        )
        local_db.execute(
            "UPDATE meta SET value = max(value, ?) WHERE key = 'revision'", (remote_db.get_meta("revision"),)
        )


def _merge_source_kind(db: Database, local_feed: feeds.Feed, remote_feed: feeds.Feed) -> None:
    """A copy that resolved the URL wins over one that did not, then a selector, then the later check."""
    local_rank, remote_rank = (
        (
            bool(feed.subscribed or feed.first_success_at or feed.page_state),
            bool(feed.page_state and feed.page_state.selector),
            feed.checked_at or 0,
        )
        for feed in (local_feed, remote_feed)
    )
    is_same_feed = local_rank[0] and local_feed.kind == remote_feed.kind == "feed"
    if remote_rank > local_rank and not is_same_feed:
        feeds.change_feed_url(db, local_feed.id, remote_feed.url)
        feeds.save_source_kind(db, local_feed.id, remote_feed.page_state)


def _merge_feed(local_db: Database, remote_db: Database, feed: sqlite3.Row) -> dict[int, int]:
    """Merge the remote `feed` and its posts, and return a map from remote to local post IDs."""
    former_urls = remote_db.execute("SELECT * FROM former_urls WHERE feed_id = ?", (feed["id"],)).fetchall()
    local_feed = next(
        filter(None, (feeds.find_feed_by_url(local_db, row["url"]) for row in [feed, *former_urls])), None
    )
    feed_id = local_feed.id if local_feed else _insert_row(local_db, "feeds", feed, id=None)
    if local_feed:
        _merge_source_kind(local_db, local_feed, feeds.get_feed(remote_db, feed["id"]))
    for row in former_urls:
        _insert_row(local_db, "former_urls", row, "OR IGNORE", feed_id=feed_id)
    local_start_time, remote_start_time = (
        (local_feed and local_feed.first_success_at) or inf,
        feed["first_success_at"] or inf,
    )
    local_db.execute(
        "UPDATE feeds SET subscribed = subscribed OR ?, first_success_at = ?, "
        "etag = '', last_modified = '', content_hash = '' WHERE id = ?",
        (
            feed["subscribed"],
            feed["first_success_at"]
            if remote_start_time < local_start_time
            else local_feed and local_feed.first_success_at,
            feed_id,
        ),
    )
    for column in ("options", "pauses"):  # The later change wins. Version 1 recorded no times.
        local_db.execute(
            f"UPDATE feeds SET {column} = ?1, {column}_changed_at = ?2 WHERE id = ?3 "
            f"AND ({column}_changed_at < ?2 OR {column}_changed_at = 0 AND {column} ISNULL)",
            (feed[column], feed[f"{column}_changed_at"], feed_id),
        )
    # A first check stores posts without notifying. For the copy that started earlier they may be new.
    if remote_start_time < local_start_time:
        backfill_sql = (
            "SELECT id FROM posts WHERE feed_id = ? AND id NOT IN (SELECT post_id FROM new_posts) "
            "AND id NOT IN (SELECT post_id FROM suppressions WHERE kind = 'edit') "
            "AND id NOT IN (SELECT post_id FROM ratings)"
        )
        local_db.execute(f"DELETE FROM texts WHERE post_id IN ({backfill_sql})", (feed_id,))
        local_db.execute(f"DELETE FROM posts WHERE id IN ({backfill_sql})", (feed_id,))
    posts_sql = (
        "SELECT posts.*, kind FROM posts LEFT JOIN suppressions ON post_id = id WHERE feed_id = ? ORDER BY id"
    )
    local_ids = {_build_post_key(post): post["id"] for post in local_db.execute(posts_sql, (feed_id,))}
    post_ids: dict[int, int] = {}
    for post in remote_db.execute(posts_sql, (feed["id"],)):
        remote_new_post = _get_post_row(remote_db, "new_posts", post["id"])
        rating = _get_post_row(remote_db, "ratings", post["id"])
        if remote_new_post or rating or remote_start_time <= local_start_time or post["kind"] == "edit":
            columns = {column: value for column, value in dict(post).items() if column != "kind"}
            post_id = local_ids.get(_build_post_key(post)) or _insert_row(
                local_db, "posts", columns, id=None, feed_id=feed_id
            )
            post_ids[post["id"]] = post_id
            local_new_post = _get_post_row(local_db, "new_posts", post_id)
            prefer_remote = remote_new_post and (
                not local_new_post
                or _DECISION_PRIORITY[remote_new_post["decision"]]
                > _DECISION_PRIORITY[local_new_post["decision"]]
            )
            for table in ("texts", "searchable_texts", "new_posts", "traces", "scores"):
                if row := _get_post_row(remote_db, table, post["id"]):
                    _insert_row(
                        local_db, table, row, "OR REPLACE" if prefer_remote else "OR IGNORE", post_id=post_id
                    )
            local_rating = rating and _get_post_row(local_db, "ratings", post_id)
            if rating and (not local_rating or rating["rated_at"] > local_rating["rated_at"]):
                _insert_row(local_db, "ratings", rating, "OR REPLACE", post_id=post_id)
            if row := _get_post_row(remote_db, "suppressions", post["id"]):
                original_id = post_ids.get(row["original_id"])
                _insert_row(
                    local_db, "suppressions", row, "OR IGNORE", post_id=post_id, original_id=original_id
                )
    return post_ids


def _merge_deliveries(local_db: Database, remote_db: Database, post_ids: dict[int, int]) -> None:
    def build_delivery_key(db: Database, delivery: sqlite3.Row, post_id: int | None) -> tuple[Any, ...]:
        system_message = db.execute(
            "SELECT title, body, recipient FROM system_messages WHERE id = ?",
            (delivery["system_message_id"],),
        ).fetchone()
        # A post has one delivery per channel, unless the user requested another.
        return (
            delivery["channel"],
            post_id,
            tuple(system_message or ()),
            delivery["created_at"] if system_message or delivery["urgent"] else 0,
        )

    local_ids = {
        build_delivery_key(local_db, delivery, delivery["post_id"]): delivery["id"]
        for delivery in local_db.execute("SELECT * FROM deliveries")
    }
    system_message_ids: dict[int, int] = {}
    for delivery in remote_db.execute("SELECT * FROM deliveries"):
        post_id = post_ids.get(delivery["post_id"])
        if local_id := local_ids.get(build_delivery_key(remote_db, delivery, post_id)):
            if delivery["sent_at"]:
                sql = (
                    "UPDATE deliveries SET sent_at = ?, error = NULL, error_code = NULL "
                    "WHERE id = ? AND sent_at IS NULL"
                )
                local_db.execute(sql, (delivery["sent_at"], local_id))
        else:
            system_message = remote_db.execute(
                "SELECT * FROM system_messages WHERE id = ?", (delivery["system_message_id"],)
            ).fetchone()
            if system_message and system_message["id"] not in system_message_ids:
                system_message_ids[system_message["id"]] = _insert_row(
                    local_db, "system_messages", system_message, id=None
                )
            _insert_row(
                local_db,
                "deliveries",
                delivery,
                id=None,
                post_id=post_id,
                system_message_id=system_message_ids.get(delivery["system_message_id"]),
            )


def _merge_actions(local_db: Database, remote_db: Database) -> None:
    """Local records keep their IDs, because a running action updates its record by ID."""
    local_actions = {action["id"]: action for action in local_db.execute("SELECT * FROM actions")}
    local_records = {tuple(action)[1:] for action in local_actions.values()}
    for action in remote_db.execute("SELECT * FROM actions ORDER BY id"):
        if tuple(action)[1:] in local_records:
            continue
        local_action = local_actions.get(action["id"])
        if local_action and _is_completion(action, local_action):
            _insert_row(local_db, "actions", action, "OR REPLACE")
        elif not (local_action and _is_completion(local_action, action)):
            is_id_used = local_db.fetch_value("SELECT 1 FROM actions WHERE id = ?", action["id"])
            _insert_row(local_db, "actions", action, id=None if is_id_used else action["id"])


def _is_completion(completion_row: sqlite3.Row, start_row: sqlite3.Row) -> bool:
    """An action is logged as failed before it starts, and that record is replaced when it ends."""
    is_same_call = all(completion_row[column] == start_row[column] for column in ("tool", "arguments"))
    return (
        is_same_call
        and start_row["status"] == "failed"
        and 0 <= completion_row["timestamp"] - start_row["timestamp"] < _MAX_ACTION_SECONDS
    )


def _merge_conversation(local_db: Database, remote_db: Database) -> None:
    """Append the remote exchanges only if they continue the local conversation, to avoid interleaving."""
    last_exchange = local_db.execute("SELECT id, exchange FROM exchanges ORDER BY id DESC").fetchone()
    if (
        last_exchange
        and remote_db.fetch_value("SELECT exchange FROM exchanges WHERE id = ?", last_exchange["id"])
        != last_exchange["exchange"]
    ):
        return
    for exchange in remote_db.execute(
        "SELECT * FROM exchanges WHERE id > ?", (last_exchange["id"] if last_exchange else 0,)
    ):
        _insert_row(local_db, "exchanges", exchange)


def _enqueue_console_only_posts(db: Database) -> None:
    """Enqueue on every channel the posts that a run without credentials only printed."""
    db.execute(
        "INSERT INTO deliveries (channel, post_id, created_at, urgent) "
        "SELECT name, post_id, min(created_at), 0 FROM deliveries, channels WHERE post_id "
        "GROUP BY name, post_id HAVING min(channel = ?)",
        (outbox_store.CONSOLE_CHANNEL,),
    )


def _build_post_key(post: sqlite3.Row) -> tuple[Any, ...]:
    """An edit has the same fields as the post that it changed, and may differ from another in text only."""
    edit_hash = post["text_hash"] if post["kind"] == "edit" else None
    return post["guid"], post["link"], post["title"], post["published"], edit_hash


def _get_post_row(db: Database, table: str, post_id: int) -> sqlite3.Row | None:
    row: sqlite3.Row | None = db.execute(f"SELECT * FROM {table} WHERE post_id = ?", (post_id,)).fetchone()
    return row


def _insert_row(
    db: Database,
    table: str,
    row: sqlite3.Row | dict[str, Any],
    conflict_clause: str = "",
    **overrides: object,
) -> int:
    values = {**dict(row), **overrides}
    placeholders = ", ".join(f":{column}" for column in values)
    return (
        db.execute(
            f"INSERT {conflict_clause} INTO {table} ({', '.join(values)}) VALUES ({placeholders})", values
        ).lastrowid
        or 0
    )
