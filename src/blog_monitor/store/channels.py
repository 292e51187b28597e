"""The state of each registered channel. A channel collects deliveries until the user drops it."""

import json
from dataclasses import dataclass

from blog_monitor.core.health import FailureState
from blog_monitor.store.database import Database


@dataclass(frozen=True)
class DailyQuota:
    """A limit that the service reported, and its use in the 24 hours that end at `resets_at`."""

    limit: int
    used_count: int
    resets_at: float
    confirmed_at: float  # When the service last reported the limit.


@dataclass(frozen=True)
class ChannelState:
    name: str
    fingerprint: str
    last_skipped_post_id: int  # The last skipped post that a delivered footer counted.
    sent_at: float | None = None
    failure: FailureState | None = None
    quota: DailyQuota | None = None


def load_channel_states(db: Database) -> dict[str, ChannelState]:
    return {
        row["name"]: ChannelState(
            name=row["name"],
            fingerprint=row["fingerprint"],
            last_skipped_post_id=row["last_skipped_post_id"],
            sent_at=row["sent_at"],
            failure=FailureState.from_json(row["failure"]),
            quota=_parse_quota(row["quota"]) if row["quota"] else None,
        )
        for row in db.execute("SELECT * FROM channels ORDER BY name")
    }


def save_channel_state(db: Database, state: ChannelState) -> None:
    db.execute(
        "INSERT OR REPLACE INTO channels (name, fingerprint, last_skipped_post_id, sent_at, failure, quota) "
        "VALUES (?, ?, ?, ?, ?, ?)",
        (
            state.name,
            state.fingerprint,
            state.last_skipped_post_id,
            state.sent_at,
            state.failure and state.failure.to_json(),
            state.quota and _serialize_quota(state.quota),
        ),
    )


def delete_channel(db: Database, name: str) -> None:
    db.execute("DELETE FROM deliveries WHERE channel = ? AND sent_at IS NULL", (name,))
    db.execute("DELETE FROM messages WHERE channel = ?", (name,))
    db.execute("DELETE FROM channels WHERE name = ?", (name,))


def _parse_quota(text: str) -> DailyQuota:
    fields = json.loads(text)
    return DailyQuota(fields["limit"], fields["used_count"], fields["resets_at"], fields["confirmed_at"])


def _serialize_quota(quota: DailyQuota) -> str:
    return json.dumps(
        {
            "limit": quota.limit,
            "used_count": quota.used_count,
            "resets_at": quota.resets_at,
            "confirmed_at": quota.confirmed_at,
        }
    )
