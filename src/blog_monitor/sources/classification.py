"""Classifies a feed's entries as new posts, backfill or edits. docs/feeds.md gives the rules."""

from collections import Counter
from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from blog_monitor.core.entries import Entry, Evidence, StoredEntry
from blog_monitor.sources.backfill import detect_backfill
from blog_monitor.sources.evidence import FIRST_CHECK
from blog_monitor.sources.matching import (
    MAX_BUILD_SECONDS,
    MAX_TIME_ZONE_SECONDS,
    match_entries,
    remove_duplicates,
)

_MAX_SIMULTANEOUS_POSTS = 3
_DAY_SECONDS = 86_400
_TIME_ZONE_STEP_SECONDS = 900


class ClassifiedEntries(NamedTuple):
    new: list[Entry]  # To announce, oldest first.
    old: list[Entry]  # To store without a notification.
    edited: list[tuple[int, Entry]]  # A stored entry's ID, and its current version.
    evidence: dict[Entry, Evidence]  # For every entry in `old` and `edited`.


def classify_entries(
    entries: Sequence[Entry],
    stored_entries: Sequence[StoredEntry],
    *,
    is_first_check: bool,
    now: float,
    started_at: float | None = None,
) -> ClassifiedEntries:
    """Classify `entries` against the feed's `stored_entries`.

    The feed's first successful check announces only the newest post. `started_at` is the time of that check:
    an entry dated after it is never backfill.
    """
    entries = remove_duplicates(entries)
    matches = match_entries(entries, stored_entries)
    evidence = {index: match.evidence for index, match in matches.items() if match.evidence}
    edited = [(matches[index].stored_entry.id, entries[index]) for index in evidence]
    # Among equal or missing dates, the entry listed first counts as the newest.
    unmatched_indexes = sorted(
        (index for index in range(len(entries)) if index not in matches),
        key=lambda index: (entries[index].published or (-inf if is_first_check else now), -index),
    )
    if is_first_check:
        evidence |= dict.fromkeys(unmatched_indexes[:-1], Evidence(FIRST_CHECK, {}))
    elif unmatched_indexes:
        started_at = min([started_at or now, *(stored.seen_at for stored in stored_entries)])
        stored_by_index = {index: match.stored_entry for index, match in matches.items()}
        evidence |= detect_backfill(entries, stored_by_index, stored_entries, started_at, now)
    return ClassifiedEntries(
        new=[entries[index] for index in unmatched_indexes if index not in evidence],
        old=[entries[index] for index in unmatched_indexes if index in evidence],
        edited=edited,
        evidence={entries[index]: entry_evidence for index, entry_evidence in evidence.items()},
    )


def select_published_since(classified: ClassifiedEntries, subscribed_at: float, now: float) -> list[Entry]:
    """Return the entries of a first check that may postdate `subscribed_at`, oldest first."""
    dated_entries = [(entry.published, entry) for entry in classified.old + classified.new if entry.published]
    dates = [date for date, _ in dated_entries]
    calendar_dates = _find_calendar_dates(dates) if now - subscribed_at > MAX_BUILD_SECONDS else set()
    has_one_date = len(dates) > 1 and max(dates) - min(dates) < MAX_BUILD_SECONDS and not calendar_dates
    # A few posts may be published together, so those count as a build only if dated at this request.
    if has_one_date and (len(dates) > _MAX_SIMULTANEOUS_POSTS or abs(now - max(dates)) < MAX_BUILD_SECONDS):
        return []
    # A local time without a zone is read as UTC, so a post published since then can have a future date.
    latest_date = now + min(now - subscribed_at, MAX_TIME_ZONE_SECONDS)
    return [
        entry
        for date, entry in dated_entries
        if subscribed_at - (_DAY_SECONDS if date in calendar_dates else 0) < date <= latest_date
    ]


def _find_calendar_dates(dates: Sequence[float]) -> set[float]:
    """Return the `dates` that denote a whole day: midnight in UTC, or in the time zone of the feed."""
    time_counts = Counter(date % _DAY_SECONDS for date in dates)
    midnights = {0.0} | {
        time_of_day
        for time_of_day, count in time_counts.items()
        # Daylight saving time gives one feed two offsets.
        if time_of_day % _TIME_ZONE_STEP_SECONDS == 0
        and 2 * (count + max(time_counts[(time_of_day + shift) % _DAY_SECONDS] for shift in (-3600, 3600)))
        > len(dates)
    }
    return {date for date in dates if date % _DAY_SECONDS in midnights}
