"""Pending deliveries (one notification for one channel) and in-flight messages."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from blog_monitor.core.records import Notification
from blog_monitor.store.database import Database

CONSOLE_CHANNEL = "screen"  # The pseudo-channel that prints notifications until a channel is configured.


@dataclass(frozen=True)
class PendingDelivery:
    id: int
    notification: Notification
    recipient: str  # Empty means TARGET_EMAIL.
    created_at: float
    digest_after: float | None  # None exempts it from the digest schedule.
    urgent: bool  # Requested by the user, and therefore exempt from the schedule.
    batch_key: str  # Only deliveries with equal keys share a message.
    rejection_count: int  # Failures attributed to the content of the current batch.
    unconfirmed_count: int  # Attempts whose outcome is unknown.
    message_key: str | None  # The in-flight message that contains it.
    attempted_at: float | None
    error: str | None
    served_recipients: frozenset[str]  # Hashes of the recipients reached by a partial delivery.


@dataclass(frozen=True)
class OutboxMessage:
    key: str  # The idempotency key.
    payload: dict[str, Any]
    fingerprint: str  # The channel's settings fingerprint at `created_at`.
    last_skipped_post_id: int  # The last skipped post that the footer counts.
    created_at: float
    attempt_count: int = 0


def enqueue_post(
    db: Database, channels: Iterable[str], post_id: int, now: float, *, urgent: bool = False
) -> None:
    digest_after = min(db.get_meta("checked_at") or now, now)
    db.executemany(
        "INSERT INTO deliveries (channel, post_id, created_at, digest_after, urgent) VALUES (?, ?, ?, ?, ?)",
        [(channel, post_id, now, digest_after, urgent) for channel in channels],
    )


def enqueue_system_message(
    db: Database,
    channels: Iterable[str],
    title: str,
    body: str,
    now: float,
    *,
    recipient: str = "",
    urgent: bool = False,
) -> int:
    """Enqueue a system message on each of `channels` and return its ID."""
    system_message_id = (
        db.execute("INSERT INTO system_messages VALUES (NULL, ?, ?, ?)", (title, body, recipient)).lastrowid
        or 0
    )
    batch_key = f"note {system_message_id}" if urgent or recipient else ""
    db.executemany(
        "INSERT INTO deliveries (channel, system_message_id, created_at, urgent, batch_key) "
        "VALUES (?, ?, ?, ?, ?)",
        [(channel, system_message_id, now, urgent, batch_key) for channel in channels],
    )
    return system_message_id


def get_enqueued_channels(db: Database, post_id: int) -> set[str]:
    """Return the channels with a pending or completed delivery of `post_id`."""
    return {
        channel for (channel,) in db.execute("SELECT channel FROM deliveries WHERE post_id = ?", (post_id,))
    }


def list_pending_deliveries(db: Database, channel: str) -> list[PendingDelivery]:
    rows = db.execute(
        "SELECT deliveries.*, system_messages.title AS heading, body, recipient, posts.title, link, feed_id, "
        "feeds.title AS blog, summary, summary_kind, translated_title, unfiltered, "
        "(SELECT score FROM scores WHERE post_id = deliveries.post_id) AS score FROM deliveries "
        "LEFT JOIN system_messages ON system_messages.id = system_message_id "
        "LEFT JOIN posts ON posts.id = deliveries.post_id "
        "LEFT JOIN new_posts USING (post_id) LEFT JOIN feeds ON feeds.id = feed_id "
        "WHERE channel = ? AND sent_at IS NULL ORDER BY deliveries.id",
        (channel,),
    )
    return list(map(_parse_delivery_row, rows))


def _parse_delivery_row(row: sqlite3.Row) -> PendingDelivery:
    if row["system_message_id"]:
        notification = Notification(row["heading"], summary=row["body"], kind="note")
    else:
        notification = Notification(
            title=row["title"],
            link=row["link"],
            blog=row["blog"],
            summary=row["summary"],
            summary_kind=row["summary_kind"],
            translated_title=row["translated_title"],
            post_id=row["post_id"],
            score=row["score"],
            unfiltered=bool(row["unfiltered"]),
        )
    return PendingDelivery(
        id=row["id"],
        notification=notification,
        recipient=row["recipient"] or "",
        created_at=row["created_at"],
        digest_after=row["digest_after"],
        urgent=row["urgent"],
        batch_key=row["batch_key"],
        rejection_count=row["rejection_count"],
        unconfirmed_count=row["unconfirmed_count"],
        message_key=row["message_key"],
        attempted_at=row["attempted_at"],
        error=row["error"],
        served_recipients=frozenset(row["served_recipients"].split()),
    )


def load_in_flight_messages(db: Database, channel: str) -> dict[str, OutboxMessage]:
    return {
        row["key"]: OutboxMessage(
            key=row["key"],
            payload=json.loads(row["payload"]),
            fingerprint=row["fingerprint"],
            last_skipped_post_id=row["last_skipped_post_id"],
            created_at=row["created_at"],
            attempt_count=row["attempt_count"],
        )
        for row in db.execute("SELECT * FROM messages WHERE channel = ?", (channel,))
    }


def start_attempt(
    db: Database, channel: str, message: OutboxMessage, deliveries: Iterable[PendingDelivery], now: float
) -> None:
    db.execute(
        "INSERT INTO messages (key, channel, payload, fingerprint, last_skipped_post_id, "
        "created_at, attempt_count) "
        "VALUES (?, ?, ?, ?, ?, ?, 1) ON CONFLICT (key) DO UPDATE SET attempt_count = attempt_count + 1",
        (
            message.key,
            channel,
            json.dumps(message.payload),
            message.fingerprint,
            message.last_skipped_post_id,
            message.created_at,
        ),
    )
    db.executemany(
        "UPDATE deliveries SET message_key = ?, attempt_count = attempt_count + 1, attempted_at = ? "
        "WHERE id = ?",
        [(message.key, now, delivery.id) for delivery in deliveries],
    )


def mark_delivered(db: Database, deliveries: Iterable[PendingDelivery], now: float) -> None:
    rows = [(now, delivery.id) for delivery in deliveries]
    db.executemany("UPDATE deliveries SET sent_at = ?, error = NULL, error_code = NULL WHERE id = ?", rows)


def save_served_recipients(
    db: Database, deliveries: Iterable[PendingDelivery], recipient_hashes: frozenset[str]
) -> None:
    rows = [
        (" ".join(sorted(delivery.served_recipients | recipient_hashes)), delivery.id)
        for delivery in deliveries
    ]
    db.executemany("UPDATE deliveries SET served_recipients = ? WHERE id = ?", rows)


def save_error(db: Database, message: OutboxMessage, error: str | None, status: str) -> None:
    """Record a failed attempt. `status` is that of its Outcome, and is stored as the code of `error`."""
    db.execute(
        "UPDATE deliveries SET error = ?, error_code = ?, unconfirmed_count = unconfirmed_count + ? "
        "WHERE message_key = ?",
        (error, status if error else None, status == "unknown", message.key),
    )


def delete_message(db: Database, message: OutboxMessage) -> None:
    """Delete `message`, which releases its pending deliveries for a new message."""
    db.execute("DELETE FROM messages WHERE key = ?", (message.key,))


def split_batch(db: Database, deliveries: Sequence[PendingDelivery]) -> None:
    """Give each half its own batch key. `rejection_count` grows only once a batch cannot be halved."""
    middle = len(deliveries) // 2
    db.executemany(
        "UPDATE deliveries SET batch_key = ?1, rejection_count = 1 + rejection_count * (batch_key = ?1) "
        "WHERE id = ?2",
        [
            (f"{sub_batch[0].id}-{sub_batch[-1].id}", delivery.id)
            for sub_batch in (deliveries[:middle], deliveries[middle:])
            for delivery in sub_batch
        ],
    )


def reset_rejections(db: Database, channel: str) -> None:
    db.execute(
        "UPDATE deliveries SET rejection_count = 0, "
        "batch_key = CASE WHEN urgent AND system_message_id THEN batch_key ELSE '' END "
        "WHERE channel = ? AND sent_at IS NULL AND rejection_count",
        (channel,),
    )


def copy_console_deliveries(db: Database, channel: str, since: float) -> None:
    """Enqueue on `channel` the console's pending deliveries, and its posts created after `since`."""
    _copy_deliveries(db, CONSOLE_CHANNEL, channel, "(sent_at IS NULL OR post_id AND created_at >= ?)", since)
    db.execute("UPDATE deliveries SET digest_after = NULL WHERE channel = ?", (channel,))


def copy_exclusive_deliveries(db: Database, source_channel: str, target_channel: str) -> int:
    """Enqueue on `target_channel` the pending posts that only `source_channel` has; return their count."""
    return _copy_deliveries(
        db,
        source_channel,
        target_channel,
        "sent_at IS NULL AND post_id AND NOT EXISTS "
        "(SELECT 1 FROM deliveries other WHERE other.post_id = deliveries.post_id AND other.channel NOT "
        "IN (?, ?))",
        source_channel,
        CONSOLE_CHANNEL,
    )


def _copy_deliveries(
    db: Database, source_channel: str, target_channel: str, condition: str, *parameters: Any
) -> int:
    columns = "post_id, system_message_id, created_at, digest_after, urgent"
    return db.execute(
        f"INSERT INTO deliveries (channel, {columns}) SELECT ?, {columns} FROM deliveries "
        f"WHERE channel = ? AND {condition}",
        (target_channel, source_channel, *parameters),
    ).rowcount


def clamp_future_timestamps(db: Database, now: float) -> None:
    """Limit timestamps to `now`, so that a clock that was set back does not delay deliveries."""
    for column in ("digest_after", "attempted_at"):
        db.execute_unversioned(
            f"UPDATE deliveries SET {column} = ?1 WHERE sent_at IS NULL AND {column} > ?1", [(now,)]
        )


def mark_urgent(db: Database, post_id: int) -> bool:
    """Exempt the pending deliveries of `post_id` from the schedule. Return False if there are none."""
    sql = "UPDATE deliveries SET urgent = 1 WHERE post_id = ? AND sent_at IS NULL"
    return db.execute(sql, (post_id,)).rowcount > 0
