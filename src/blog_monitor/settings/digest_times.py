"""Parses the digest schedule: times of day, each optionally after weekdays in English or Chinese."""

import re
import unicodedata
from datetime import time
from typing import NamedTuple

EVERY_DAY = frozenset(range(7))

_ENGLISH_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_WEEKDAY = r"(?:[a-z]{3,10}\.?|每?(?:周|週|星期|礼拜)?[一二三四五六日天])"
_TOKEN = re.compile(
    rf"(?:(?P<first>{_WEEKDAY})(?: ?[-–—~至到] ?(?P<last>{_WEEKDAY}))?"
    r"|(?P<hour>[01]?\d|2[0-4])(?::(?P<minute>[0-5]\d))?(?![\d:]))[\s,;、]*"
)


class DigestTime(NamedTuple):
    time_of_day: time
    weekdays: frozenset[int] = EVERY_DAY  # Monday is 0.


def parse_digest_times(text: str) -> tuple[DigestTime, ...]:
    """Weekdays apply to the times that follow them, up to the next weekday. Raises ValueError."""
    text = unicodedata.normalize("NFKC", text).casefold().strip()
    digest_times: list[DigestTime] = []
    weekdays, awaits_time, position = EVERY_DAY, False, 0
    while position < len(text):
        if not (match := _TOKEN.match(text, position)):
            raise ValueError(text)
        if match["first"]:
            weekdays = _parse_range(match["first"], match["last"]) | (
                weekdays if awaits_time else frozenset()
            )
        else:
            digest_times.append(
                DigestTime(time(int(match["hour"]) % 24, int(match["minute"] or 0)), weekdays)
            )
        awaits_time, position = bool(match["first"]), match.end()
    if awaits_time:
        raise ValueError(text)
    return tuple(digest_times)


def _parse_range(first_name: str, last_name: str | None) -> frozenset[int]:
    if first_name in ("每天", "每日", "daily") and not last_name:
        return EVERY_DAY
    first, last = _parse_weekday(first_name), _parse_weekday(last_name or first_name)
    return frozenset((first + offset) % 7 for offset in range((last - first) % 7 + 1))


def _parse_weekday(name: str) -> int:
    if not name.isascii():
        return min("一二三四五六日天".index(name[-1]), 6)
    return [f"{full_name}s".startswith(name.rstrip(".")) for full_name in _ENGLISH_NAMES].index(True)
