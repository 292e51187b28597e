"""Detects backfill: old posts that become visible when a feed lists more of its history.

An unmatched entry is new unless its age and its position both show that it predates the stored entries.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from blog_monitor.core.entries import Entry, Evidence, StoredEntry
from blog_monitor.sources.evidence import DATED_BACKFILL, UNDATED_BACKFILL

_DAY_SECONDS = 86_400
_MIN_AGE_SECONDS = 14 * _DAY_SECONDS
_MONTH_SECONDS = 30 * _DAY_SECONDS
_MIN_BULK_COUNT = 10


def detect_backfill(
    entries: Sequence[Entry],
    matches: Mapping[int, StoredEntry],
    stored_entries: Sequence[StoredEntry],
    started_at: float,
    now: float,
) -> dict[int, Evidence]:
    """Return the evidence for each backfill entry, by index. `started_at` is when monitoring began."""
    dates = {index: entry.published for index, entry in enumerate(entries) if entry.published}
    candidates = {index: date for index, date in dates.items() if index not in matches and date < started_at}
    stored_dates = _remove_pinned_dates(
        sorted(date for stored in stored_entries if (date := stored.published) and date < now + _DAY_SECONDS)
    )
    anchors = {
        index: date
        for index, date in dates.items()
        if index in matches and stored_dates and stored_dates[0] <= date < now + _DAY_SECONDS
    }
    if anchors:
        dated_indexes = _find_older_entries(candidates, anchors, stored_dates, list(dates.values()))
    else:
        # Without a position to compare with, only a large number of much older entries is evidence.
        cutoff = stored_dates[0] if stored_dates else max(candidates.values(), default=0) - _MONTH_SECONDS
        dated_indexes = [index for index, date in candidates.items() if date < cutoff]
        dated_indexes = dated_indexes if len(dated_indexes) >= _MIN_BULK_COUNT else []
    undated_indexes = _find_undated_entries(entries, matches)
    return {
        index: Evidence(UNDATED_BACKFILL, {"entry_count": len(undated_indexes)}) for index in undated_indexes
    } | {
        index: Evidence(DATED_BACKFILL, {"age_days": round((started_at - dates[index]) / _DAY_SECONDS)})
        for index in dated_indexes
    }


def _remove_pinned_dates(sorted_dates: list[float]) -> list[float]:
    """Drop the oldest dates if they are a minority, further from the others than those span."""
    for index in range((len(sorted_dates) - 1) // 2, 0, -1):
        gap = sorted_dates[index] - sorted_dates[index - 1]
        if gap > max(_MONTH_SECONDS, sorted_dates[-1] - sorted_dates[index]):
            return sorted_dates[index:]
    return sorted_dates


def _find_older_entries(
    candidates: dict[int, float], anchors: dict[int, float], stored_dates: list[float], all_dates: list[float]
) -> list[int]:
    """Return the `candidates` that predate all `stored_dates` and are not at the feed's newest end."""
    first_index, last_index = min(anchors), max(anchors)
    if anchors[first_index] != anchors[last_index]:
        is_oldest_first = anchors[first_index] < anchors[last_index]
    else:
        is_oldest_first = (
            sum((date < next_date) - (date > next_date) for date, next_date in pairwise(all_dates))
            >= _MIN_BULK_COUNT
        )
    indexes = [
        index
        for index, date in candidates.items()
        if date < stored_dates[0] and (index < last_index if is_oldest_first else index > first_index)
    ]
    if len(indexes) >= _MIN_BULK_COUNT:
        return indexes
    min_age = _MIN_AGE_SECONDS if len(stored_dates) > 1 else _MONTH_SECONDS
    return [index for index in indexes if stored_dates[-1] - candidates[index] >= min_age]


def _find_undated_entries(entries: Sequence[Entry], matches: Mapping[int, StoredEntry]) -> list[int]:
    """Return a long run of undated entries below all matches, in a feed that adds posts at the top."""
    if not matches:
        return []
    first_index, last_index = min(matches), max(matches)
    is_newest_first = first_index > 0 or matches[first_index].seen_at > matches[last_index].seen_at
    # A build time that replaced the date of every post counts as no date.
    is_rebuilt = all(entries[index].published != stored.published for index, stored in matches.items())
    build_time = entries[last_index].published if is_rebuilt else None
    indexes = [i for i in range(last_index + 1, len(entries)) if entries[i].published in (None, build_time)]
    return indexes if is_newest_first and len(indexes) >= max(_MIN_BULK_COUNT, first_index + 1) else []
