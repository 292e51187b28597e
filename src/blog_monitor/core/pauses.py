"""The pauses of a feed, and which entries they cover. An entry that may lie outside a pause is announced."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass

from blog_monitor.core.entries import Entry

_SECONDS_PER_DAY = 86400


@dataclass(frozen=True)
class Pause:
    """Stored until the first successful poll after its end."""

    started_at: float
    ends_at: float | None = None
    polled_at: float = 0  # The last successful poll before it.
    entry_keys: frozenset[str] | None = None  # The feed's entries at `resume`, if it could be fetched.

    def is_active(self, now: float) -> bool:
        return self.ends_at is None or now < self.ends_at

    def covers_entry(self, entry: Entry, now: float) -> bool:
        """Return whether `entry`, which a poll at `now` found to be new, was published during this pause."""
        published = entry.published
        # A date without a time, which is parsed as midnight, stands for its whole day.
        resolution = _SECONDS_PER_DAY if published and published % _SECONDS_PER_DAY == 0 else 1
        if published and self.polled_at - resolution < published <= self.started_at - 1:
            return False
        if self.entry_keys is not None:  # More reliable than dates: a new post can carry its draft's date.
            return build_entry_key(entry) in self.entry_keys
        if self.ends_at is None or now < self.ends_at:
            return True
        return published is not None and self.started_at - 1 < published <= self.ends_at - resolution


def build_entry_key(entry: Entry) -> str:
    fields = json.dumps([entry.guid, entry.link, entry.title])
    return hashlib.sha256(fields.encode()).hexdigest()[:16]


def parse_pauses(text: str | None) -> tuple[Pause, ...]:
    return tuple(
        Pause(
            fields["started_at"],
            fields["ends_at"],
            fields["polled_at"],
            None if fields["entry_keys"] is None else frozenset(fields["entry_keys"]),
        )
        for fields in (json.loads(text) if text else ())
    )


def serialize_pauses(pauses: Iterable[Pause]) -> str | None:
    records = [
        {
            "started_at": pause.started_at,
            "ends_at": pause.ends_at,
            "polled_at": pause.polled_at,
            "entry_keys": None if pause.entry_keys is None else sorted(pause.entry_keys),
        }
        for pause in pauses
    ]
    return json.dumps(records) if records else None
