"""Matches feed entries to stored entries, although any field may be missing, shared or changed.

An entry is suppressed only on positive evidence that it was seen: it shares unique values with one stored
entry, and nothing marks it as a later post. `_is_same_post` holds the rules; docs/feeds.md explains them.
"""

import html
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from blog_monitor.core.entries import Entry, Evidence, StoredEntry
from blog_monitor.core.urls import build_link_key, is_http_url
from blog_monitor.sources.evidence import EDIT, SITE_CHANGE

MAX_BUILD_SECONDS = 60  # Dates this close together are the feed's build time, not publication times.
MAX_TIME_ZONE_SECONDS = 14 * 3600
_DAY_SECONDS = 86_400
_FIELD_NAMES = ("guid", "link", "title", "date", "text")  # In the order of `MatchKeys`.
_SEQUENCE_NUMBER = re.compile(r"(?<!\d)\d{1,8}(?!\d)")  # Longer numbers are timestamps.
_EDIT_MARKER = re.compile(r"\b(?:updated?|edit(?:ed)?|revised|correct(?:ed|ion))\b|更新|更正|修订|修正")
_CDATA_MARKER = re.compile(r"<!\[CDATA\[|]]>")


class MatchKeys(NamedTuple):
    """An entry's normalized fields. A missing field is empty or None."""

    guid: str
    link: str
    title: str
    date: float | None
    text: str


class Match(NamedTuple):
    stored_entry: StoredEntry
    evidence: Evidence | None  # None if no field has changed.


@dataclass(slots=True)
class _Pair:
    """A feed entry and a stored entry that may be the same post."""

    entry_index: int
    stored_index: int
    current: MatchKeys
    stored: MatchKeys
    unique_fields: set[str]  # Equal, with a value that no other post has.
    changed_fields: set[str]  # Present on both sides, and different.

    @property
    def date_shift(self) -> float | None:
        return self.current.date - self.stored.date if self.current.date and self.stored.date else None

    @property
    def is_anchor(self) -> bool:
        """Whether the pair is likely enough to show what happened to the feed as a whole."""
        return len(self.unique_fields) >= 2 or self.changed_fields <= {"guid", "date"}


class _FeedChanges(NamedTuple):
    site_wide_fields: set[str]
    has_stable_entry: bool  # Some stored entry is still listed with its date or its content.
    is_single_entry: bool


def remove_duplicates(entries: Sequence[Entry]) -> list[Entry]:
    """Return `entries` with only the first copy of a post that is listed more than once."""
    if len({(entry.title, entry.published) for entry in entries}) == len(entries):
        return list(entries)
    all_keys = [_build_keys(entry) for entry in entries]
    version_counts = Counter(link for link, *_ in {keys[1:] for keys in all_keys})
    unique_entries: dict[object, Entry] = {}
    for entry, keys in zip(entries, all_keys, strict=True):
        has_permalink = keys.link and version_counts[keys.link] <= 2 and len(version_counts) > 1
        # A featured copy may have another excerpt or GUID; a recurring undated message differs only by GUID.
        text = "" if has_permalink and keys.date else keys.text
        guid = "" if has_permalink or keys.date else keys.guid
        unique_entries.setdefault((guid, keys.link, keys.title, keys.date, text), entry)
    return list(unique_entries.values())


def match_entries(entries: Sequence[Entry], stored_entries: Sequence[StoredEntry]) -> dict[int, Match]:
    """Map the index of each entry that was seen before to its stored entry, one to one."""
    stored_by_fields = {_get_fields(stored): stored for stored in stored_entries}
    matches = {
        index: Match(stored, None)
        for index, entry in enumerate(entries)
        if (stored := stored_by_fields.get(_get_fields(entry)))
    }
    if len(matches) == len(entries) or not stored_entries:
        return matches
    stored_entries = sorted(stored_entries, key=lambda stored: stored.id)
    stored_keys = [_build_keys(stored) for stored in stored_entries]
    pairs = _find_pairs([_build_keys(entry) for entry in entries], stored_keys)
    # An unchanged entry is paired only with its own row, or a recurrence would look like a site-wide change.
    pairs = [
        pair
        for pair in pairs
        if pair.entry_index not in matches
        or matches[pair.entry_index].stored_entry is stored_entries[pair.stored_index]
    ]
    feed_changes = _detect_feed_changes(pairs, len(entries), stored_keys)
    matched_ids = {match.stored_entry.id for match in matches.values()}
    for pair in sorted(pairs, key=lambda pair: (-len(pair.unique_fields), len(pair.changed_fields))):
        stored = stored_entries[pair.stored_index]
        if pair.entry_index in matches or stored.id in matched_ids or not _is_same_post(pair, feed_changes):
            continue
        evidence = _build_evidence(entries[pair.entry_index], stored, pair, feed_changes)
        matches[pair.entry_index] = Match(stored, evidence)
        matched_ids.add(stored.id)
    return matches


def _is_same_post(pair: _Pair, feed_changes: _FeedChanges) -> bool:
    entry_keys, stored, unique_fields = pair.current, pair.stored, pair.unique_fields
    changed_fields = pair.changed_fields - feed_changes.site_wide_fields
    has_identifier = "guid" in unique_fields or ("link" in unique_fields and "guid" not in changed_fields)

    # 1. A recurrence: a new date needs an unchanged identifier, and a new GUID an unchanged date or link.
    if "date" in changed_fields and not has_identifier:
        return False
    if (
        "guid" in changed_fields
        and "date" not in unique_fields
        and not (changed_fields == {"guid"} and "link" in unique_fields)
    ):
        return False

    # 2. The next post of a series.
    is_series = _is_series(entry_keys.link, stored.link) or _is_series(entry_keys.title, stored.title)
    if (
        is_series
        and "guid" not in unique_fields
        and not (len(unique_fields) >= 3 and "date" in unique_fields)
    ):
        return False

    # 3. A feed that reuses its links for new content.
    if _is_overwritten(pair, feed_changes):
        return False

    # 4. Otherwise the unique values must outweigh the changes.
    if len(unique_fields) < 2 and has_identifier:
        return len(changed_fields) <= (1 if feed_changes.has_stable_entry else 0)
    if len(unique_fields) < 2:
        return not changed_fields and pair.changed_fields <= {"guid", "date"}
    if has_identifier:
        return bool(unique_fields & {"date", "text"}) or not (
            len(changed_fields) > 2 or changed_fields >= {"link", "text"}
        )
    return len(unique_fields) > len(changed_fields) or changed_fields == {"link", "title"}


def _is_overwritten(pair: _Pair, feed_changes: _FeedChanges) -> bool:
    """Whether the content was replaced in a feed where no other entry shows that links are permanent."""
    shift, changed_fields = pair.date_shift, pair.changed_fields
    if feed_changes.is_single_entry and "guid" in changed_fields:
        is_date_only = (pair.current.date or 0) % _DAY_SECONDS == 0  # Two posts of one day share it.
        if "text" in changed_fields or ("title" in changed_fields and is_date_only):
            return True
    is_much_later = shift is not None and abs(shift) > MAX_TIME_ZONE_SECONDS
    if feed_changes.has_stable_entry or not (is_much_later or (feed_changes.is_single_entry and shift != 0)):
        return False
    if "title" in changed_fields or (
        "link" in changed_fields - feed_changes.site_wide_fields and "text" not in pair.unique_fields
    ):
        return True
    has_own_guid = "guid" in pair.unique_fields and not (feed_changes.is_single_entry and is_much_later)
    is_edit = has_own_guid or pair.current.title != pair.stored.title
    has_moved = _get_host(pair.current.link) != _get_host(pair.stored.link)
    return "text" in changed_fields and not is_edit and not has_moved


def _find_pairs(current_keys: list[MatchKeys], stored_keys: list[MatchKeys]) -> list[_Pair]:
    """Pair entries that share a unique value, or every value except the GUID. The count is linear."""
    shared_fields: defaultdict[tuple[int, int], set[str]] = defaultdict(set)
    for column, field_name in enumerate(_FIELD_NAMES):
        for indexes in _pair_unique_values(current_keys, stored_keys, lambda keys, i=column: keys[i]):
            shared_fields[indexes].add(field_name)
    for indexes in _pair_moved_links(current_keys, stored_keys):
        shared_fields[indexes].add("link")
    for indexes in _pair_identical_content(current_keys, stored_keys):
        shared_fields.setdefault(indexes, set())
    return [
        _compare_keys(entry_index, stored_index, current_keys[entry_index], stored_keys[stored_index], fields)
        for (entry_index, stored_index), fields in shared_fields.items()
    ]


def _pair_unique_values(
    current_keys: list[MatchKeys], stored_keys: list[MatchKeys], get_value: Callable[..., object]
) -> list[tuple[int, int]]:
    current_values = [get_value(keys) for keys in current_keys]
    current_counts = Counter(current_values)
    # Stored repeats of one post count once, as the latest, so that one repeat does not cause more.
    versions = {(get_value(keys), keys.link, keys.title, keys.text): i for i, keys in enumerate(stored_keys)}
    stored_counts = Counter(version[0] for version in versions)
    stored_indexes = {version[0]: index for version, index in versions.items()}
    return [
        (index, stored_indexes[value])
        for index, value in enumerate(current_values)
        if value and current_counts[value] == stored_counts[value] == 1
    ]


def _pair_moved_links(current_keys: list[MatchKeys], stored_keys: list[MatchKeys]) -> list[tuple[int, int]]:
    """Pair links that kept their slug when the site moved. In an aggregator, equal slugs are coincidences."""
    moves = defaultdict(list)
    for entry_index, stored_index in _pair_unique_values(current_keys, stored_keys, _get_slug):
        entry_keys, stored = current_keys[entry_index], stored_keys[stored_index]
        old_host, new_host = _get_host(stored.link), _get_host(entry_keys.link)
        is_same_day = (
            entry_keys.date and stored.date and abs(entry_keys.date - stored.date) <= MAX_TIME_ZONE_SECONDS
        )
        if entry_keys.link != stored.link and (old_host != new_host or is_same_day):
            moves[old_host, new_host].append((entry_index, stored_index))
    is_one_site = len(current_keys) > 1 and len({_get_host(keys.link) for keys in current_keys}) == 1
    return [
        indexes
        for (old_host, new_host), move in moves.items()
        if len(move) >= 2 or (is_one_site and old_host != new_host)
        for indexes in move
    ]


def _pair_identical_content(
    current_keys: list[MatchKeys], stored_keys: list[MatchKeys]
) -> list[tuple[int, int]]:
    """Pair entries that are equal in every key, and then those that differ only by GUID."""
    index_by_keys = {keys: index for index, keys in enumerate(stored_keys)}
    pairs = {index: index_by_keys[keys] for index, keys in enumerate(current_keys) if keys in index_by_keys}
    paired_indexes = set(pairs.values())
    indexes_by_content = defaultdict(list)
    for index, keys in enumerate(stored_keys):
        if index not in paired_indexes:
            indexes_by_content[keys[1:]].append(index)
    for index, keys in enumerate(current_keys):
        if index not in pairs and (stored_indexes := indexes_by_content.get(keys[1:])):
            pairs[index] = stored_indexes.pop()
    return list(pairs.items())


def _compare_keys(
    entry_index: int, stored_index: int, entry_keys: MatchKeys, stored: MatchKeys, unique_fields: set[str]
) -> _Pair:
    values = zip(_FIELD_NAMES, entry_keys, stored, strict=True)
    changed_fields = {
        name for name, new_value, old_value in values if new_value and old_value and new_value != old_value
    } - unique_fields
    if entry_keys.guid == entry_keys.link and stored.guid == stored.link:  # One field, not two.
        unique_fields.discard("guid")
        changed_fields.discard("guid")
    if (
        "title" in changed_fields
        and "link" in unique_fields
        and _is_annotated(entry_keys.title, stored.title, require_marker=changed_fields >= {"date", "text"})
    ):
        unique_fields.add("title")
        changed_fields.discard("title")
    return _Pair(entry_index, stored_index, entry_keys, stored, unique_fields, changed_fields)


def _detect_feed_changes(pairs: list[_Pair], entry_count: int, stored_keys: list[MatchKeys]) -> _FeedChanges:
    """Find the fields that changed in every post at once. Such a change says nothing about one post."""
    anchors = [pair for pair in pairs if pair.is_anchor]
    site_wide_fields = (
        set.intersection(*(pair.changed_fields for pair in anchors)) if len(anchors) >= 2 else set()
    )
    if "date" in site_wide_fields and not _is_rebuild(anchors):
        site_wide_fields -= {"date", "guid"}  # Several messages have recurred.
    if [(pair.stored_index, pair.changed_fields) for pair in anchors] == [(len(stored_keys) - 1, {"guid"})]:
        site_wide_fields.add("guid")  # The only overlap is the latest post, and nothing else in it changed.
    guid_counts = Counter(keys.guid for keys in stored_keys)
    reassigned_pairs = (pair for pair in anchors if "guid" in pair.changed_fields)
    if any(guid_counts[pair.current.guid] or guid_counts[pair.stored.guid] > 1 for pair in reassigned_pairs):
        site_wide_fields.add("guid")  # GUIDs pass from post to post, as list positions do.
        for pair in pairs:
            pair.unique_fields.discard("guid")
    has_stable_entry = entry_count > 1 and any(
        pair.date_shift == 0 or not pair.changed_fields & {"title", "text"} for pair in anchors
    )
    return _FeedChanges(site_wide_fields, has_stable_entry, entry_count == 1)


def _is_rebuild(anchors: list[_Pair]) -> bool:
    """Whether all dates became one build time or moved by one time zone offset."""
    dates = [pair.current.date or 0 for pair in anchors]
    shift, *other_shifts = {pair.date_shift or 0 for pair in anchors}
    is_time_zone_change = not other_shifts and abs(shift) <= MAX_TIME_ZONE_SECONDS
    return is_time_zone_change or max(dates) - min(dates) <= MAX_BUILD_SECONDS


def _build_evidence(entry: Entry, stored: StoredEntry, pair: _Pair, feed_changes: _FeedChanges) -> Evidence:
    values = list(zip(_FIELD_NAMES, _get_fields(entry), _get_fields(stored), strict=True))
    is_site_change = (
        pair.current.title == pair.stored.title
        and pair.changed_fields <= feed_changes.site_wide_fields | {"guid"}
    )
    return Evidence(
        SITE_CHANGE if is_site_change else EDIT,
        {
            "matched": [
                name
                for name, new_value, old_value in values
                if (new_value and new_value == old_value) or name in pair.unique_fields
            ],
            "changed": [name for name, new_value, old_value in values if new_value != old_value],
            "previous_title": stored.title,
            "previous_link": stored.link,
        },
    )


def _get_fields(entry: Entry | StoredEntry) -> tuple[object, ...]:
    return entry.guid, entry.link, entry.title, entry.published, entry.text_hash


def _build_keys(entry: Entry | StoredEntry) -> MatchKeys:
    """Escaping is ignored: feeds change it, and version 1 stored titles and links with it left in."""
    link = build_link_key(entry.link.replace("&amp;", "&"))
    guid = build_link_key(entry.guid.replace("&amp;", "&")) if is_http_url(entry.guid) else entry.guid
    title = " ".join(html.unescape(_CDATA_MARKER.sub("", entry.title)).casefold().split())
    return MatchKeys(guid, link, title, entry.published, entry.text_hash)


def _get_host(link: str) -> str:
    return link.partition("/")[0].partition("?")[0].partition("#")[0]


def _get_slug(keys: MatchKeys) -> str:
    return keys.link.removeprefix(_get_host(keys.link)).rpartition("/")[2].removesuffix(".html")


def _is_series(first: str, second: str) -> bool:
    """Whether only a number differs, as in "Version 1.2" and "Version 1.3", or /weekly/12 and /weekly/13."""
    return first != second and _SEQUENCE_NUMBER.sub("0", first) == _SEQUENCE_NUMBER.sub("0", second)


def _is_annotated(first: str, second: str, *, require_marker: bool) -> bool:
    """Whether one title is the other plus a short note without a number, such as "(updated)".

    With `require_marker`, the note must mention an edit: "Server is down again" may be another post.
    """
    shorter_title, longer_title = sorted((first, second), key=len)
    if require_marker and not _EDIT_MARKER.search(longer_title.replace(shorter_title, "", 1)):
        return False
    has_same_numbers = _SEQUENCE_NUMBER.findall(shorter_title) == _SEQUENCE_NUMBER.findall(longer_title)
    return shorter_title in longer_title and 2 * len(shorter_title) > len(longer_title) and has_same_numbers
