"""Classifies a page's rows as new or old. A row's identity is its link, since its text changes."""

from collections import Counter
from collections.abc import Sequence
from math import inf

from blog_monitor.core.entries import Entry, Evidence, PageDetails, StoredEntry
from blog_monitor.core.pages import PageState, hash_link, hash_title
from blog_monitor.core.urls import build_link_key
from blog_monitor.sources.classification import ClassifiedEntries, classify_entries
from blog_monitor.sources.evidence import (
    DATED_BACKFILL,
    FIRST_CHECK,
    PAGE_BASELINE,
    SITE_CHANGE,
    UNDATED_BACKFILL,
)

_DAY_SECONDS = 86_400
_DATE_MARGIN_SECONDS = 2 * _DAY_SECONDS  # A row's date is usually a day in an unknown time zone.
_MIN_BULK_COUNT = 5


def classify_rows(
    entries: Sequence[Entry],
    details: PageDetails,
    previous: PageState,
    stored_entries: Sequence[StoredEntry],
    *,
    now: float,
    started_at: float | None,
) -> ClassifiedEntries:
    """`previous` is the state at the last check or at `add`. `started_at` is None for the first check."""
    if started_at is None:
        return _classify_first_check(entries, details, previous, now)
    stored_by_key = {build_link_key(stored.link): stored for stored in stored_entries}
    matches = {
        index: stored
        for index, entry in enumerate(entries)
        if (stored := stored_by_key.pop(build_link_key(entry.link), None))
    }
    moves = _match_moved_rows(entries, matches, list(stored_by_key.values()), previous)
    matches |= moves
    evidence = _detect_old_rows(entries, matches, details, previous, started_at)
    unseen_indexes = [index for index in reversed(range(len(entries))) if index not in matches]
    new_entries = [entries[index] for index in unseen_indexes if index not in evidence]
    new_entries += [
        entry
        for entry in details.sidebar_entries
        if build_link_key(entry.link) not in stored_by_key
        and hash_link(entry.link) not in previous.initial_link_hashes
        and not _predates(entry, started_at)
    ]
    evidence |= {index: _build_move_evidence(stored) for index, stored in moves.items()}
    return ClassifiedEntries(
        new=sorted(new_entries, key=lambda entry: entry.published or now),
        old=[entries[index] for index in unseen_indexes if index in evidence],
        edited=[(stored.id, entries[index]) for index, stored in moves.items()],
        evidence={entries[index]: row_evidence for index, row_evidence in evidence.items()},
    )


def _classify_first_check(
    entries: Sequence[Entry], details: PageDetails, previous: PageState, now: float
) -> ClassifiedEntries:
    """Announce the newest row, and the rows that appeared since `add`."""
    unpinned_first = sorted(entries, key=lambda entry: entry.link in details.pinned_links)
    new_entries = classify_entries(unpinned_first, [], is_first_check=True, now=now).new
    if previous.link_hashes:
        link_hashes = set(previous.link_hashes)
        matches = {
            index: StoredEntry(0, "", entry.link, entry.title, entry.published, "", now)
            for index, entry in enumerate(entries)
            if hash_link(entry.link) in link_hashes
        }
        excluded_indexes = matches.keys() | _detect_old_rows(entries, matches, details, previous, now).keys()
        title_hashes = set() if matches else set(previous.title_hashes)
        new_entries = [
            entry
            for index, entry in reversed(list(enumerate(entries)))
            if entry in new_entries
            or not (index in excluded_indexes or hash_title(entry.title) in title_hashes)
        ]
    new_entry_set = set(new_entries)
    old_entries = [entry for entry in reversed(entries) if entry not in new_entry_set]
    return ClassifiedEntries(
        new_entries, old_entries, [], dict.fromkeys(old_entries, Evidence(FIRST_CHECK, {}))
    )


def _match_moved_rows(
    entries: Sequence[Entry],
    matches: dict[int, StoredEntry],
    unlisted_entries: Sequence[StoredEntry],
    previous: PageState,
) -> dict[int, StoredEntry]:
    """Match rows whose link changed. Notice boards reuse titles, so one equal title is not enough."""
    stored_by_date: dict[tuple[str, float | None], StoredEntry] = {
        (stored.title, stored.published): stored for stored in unlisted_entries if stored.published
    }
    stored_by_title = {
        stored.title: stored for stored in sorted(unlisted_entries, key=lambda stored: stored.id)
    }
    title_counts = Counter(entry.title for entry in entries)
    dated_moves, undated_moves = {}, {}
    for index, entry in enumerate(entries):
        if index in matches:
            continue
        if stored := stored_by_date.pop((entry.title, entry.published), None):
            dated_moves[index] = stored
        elif (stored := stored_by_title.get(entry.title)) and title_counts[entry.title] == 1:
            date_shift = (
                abs(entry.published - stored.published) if entry.published and stored.published else 0
            )
            if date_shift < _DAY_SECONDS:
                undated_moves[index] = stored
    previous_titles = set(previous.title_hashes)
    recent_count = sum(hash_title(stored.title) in previous_titles for stored in undated_moves.values())
    is_site_change = len(dated_moves) + recent_count > max(1, len(matches))
    return dated_moves | undated_moves if is_site_change else dated_moves


def _detect_old_rows(
    entries: Sequence[Entry],
    matches: dict[int, StoredEntry],
    details: PageDetails,
    previous: PageState,
    started_at: float,
) -> dict[int, Evidence]:
    """Return the evidence for each unmatched row that was published before monitoring began, by index."""
    unseen_entries = {index: entry for index, entry in enumerate(entries) if index not in matches}
    if not matches:
        # In the same list, all rows were replaced. In another list, only a recent date shows a new post.
        is_same_list = details.state.signature == previous.signature
        previous_links = set(previous.link_hashes)
        return {
            index: Evidence(PAGE_BASELINE, {})
            for index, entry in unseen_entries.items()
            if (not is_same_list or hash_link(entry.link) in previous_links)
            and (entry.published is None or _predates(entry, started_at))
        }
    regular_indexes = [index for index in matches if entries[index].link not in details.pinned_links]
    dates = [date for index in sorted(regular_indexes) if (date := entries[index].published)]
    is_oldest_first = len(dates) > 2 and dates == sorted(dates) and dates[0] < dates[-1]
    trailing_indexes = (
        range(0) if is_oldest_first else range(max(regular_indexes, default=len(entries)) + 1, len(entries))
    )
    oldest_date, newest_date = min(dates, default=-inf), max(dates, default=-inf)
    listed_dates = {entries[index].published for index in matches}
    last_date = dates[-1] if dates else inf
    initial_links = set(previous.initial_link_hashes)
    has_next_page = _is_next_page(matches, len(trailing_indexes), len(previous.link_hashes))
    evidence = {}
    for index, entry in unseen_entries.items():
        is_pinned, was_linked = entry.link in details.pinned_links, hash_link(entry.link) in initial_links
        is_pulled_up = has_next_page and index in trailing_indexes
        if is_pulled_up and entry.published is None:
            evidence[index] = Evidence(UNDATED_BACKFILL, {"entry_count": len(trailing_indexes)})
        elif entry.published and _predates(entry, started_at):
            # A backdated post sorts among the listed ones. An older one was on a later page until now.
            is_older = entry.published < (newest_date if is_pinned else oldest_date)
            if (
                (is_older and entry.published not in listed_dates)
                or (is_pulled_up and entry.published <= last_date)
                or (was_linked and entry.published < newest_date)
            ):
                age_days = round((started_at - entry.published) / _DAY_SECONDS)
                evidence[index] = Evidence(DATED_BACKFILL, {"age_days": age_days})
        elif entry.published is None and is_pinned and was_linked:
            evidence[index] = Evidence(PAGE_BASELINE, {})
    return evidence


def _is_next_page(matches: dict[int, StoredEntry], trailing_count: int, previous_count: int) -> bool:
    """Return whether the unseen rows below all seen rows came from the next page.

    That takes a deletion or a larger page size. Otherwise the list grows at its end, or the few seen rows
    above are pinned without a mark.
    """
    is_oldest_first = matches[min(matches)].seen_at < matches[max(matches)].seen_at
    if is_oldest_first or 2 * len(matches) <= previous_count:
        return False
    return trailing_count <= previous_count - len(matches) or trailing_count >= _MIN_BULK_COUNT


def _predates(entry: Entry, started_at: float) -> bool:
    return entry.published is not None and entry.published < started_at - _DATE_MARGIN_SECONDS


def _build_move_evidence(stored: StoredEntry) -> Evidence:
    parameters = {"previous_title": stored.title, "previous_link": stored.link}
    return Evidence(SITE_CHANGE, {"matched": ["title"], "changed": ["link"], **parameters})
