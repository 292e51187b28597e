"""Finds the date in the text of a list row. A day without a time is midnight UTC."""

import re
from contextlib import suppress
from datetime import UTC, datetime

_MONTH_PREFIXES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_NAME = (
    r"\b(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_YEAR = r"(?<!\d)(?P<year>(?:19|20)\d\d)(?!\d)"
_MONTH = r"(?<!\d)(?P<month>[01]?\d)(?!\d)"
_DAY = r"(?<!\d)(?P<day>[0-3]?\d)(?:st|nd|rd|th)?(?![\d:])"
_FULL_DATES = [
    re.compile(pattern, re.I)
    for pattern in (
        rf"{_YEAR} ?[-/.年년] ?{_MONTH} ?[-/.月월] ?{_DAY}",
        rf"{_MONTH_NAME} {_DAY} ?,? {_YEAR}",
        rf"{_DAY}\.?[ -]{_MONTH_NAME},?[ -]{_YEAR}",
        rf"{_DAY}\.{_MONTH}\.{_YEAR}",
        # Calendar badges have the day and the year in separate elements.
        rf"{_DAY}日? {_YEAR}[-/.年]{_MONTH}",
        rf"{_YEAR}[-/.年]{_MONTH} {_DAY}",
        rf"{_MONTH}[-/.]{_DAY} {_YEAR}",
        rf"{_YEAR} {_MONTH}[-/.]{_DAY}",
    )
]
_ANY_DATE = re.compile(
    rf"{_MONTH_NAME},? \d|\d\.? (?:{'|'.join(_MONTH_PREFIXES)})[a-z]*\b"
    r"|(?<!\d)(?:19|20)\d\d ?[-/.年년] ?[01]?\d(?!\d)|\d[-/.]\d\d?[-/.](?:19|20)\d\d|\d ?月 ?\d"
    r"|(?<![\d.-])[01]\d[-/][0-3]\d(?!\d)|(?<!\d)[0-3]?\d\.? \w{3,10} (?:de )?20\d\d(?!\d)"
    r"|\b(?:min(?:ute)?|hour|day|week|month|year)s? ago\b|\d ?(?:分钟|小时|天|日|周|个月|年)前"
    r"|^(?:today|yesterday|今天|昨天|前天|刚刚)\b|(?<!\d)[0-2]?\d:[0-5]\d(?!\d)",
    re.I,
)
_URL_DATE = re.compile(rf"/{_YEAR}[-/](?P<month>[01]\d)(?:[-/](?P<day>[0-3]\d))?[-/]")
_MAX_LABEL_LENGTH = 12  # "Posted on", "发布时间：" or a weekday around a date.


def has_date(text: str) -> bool:
    """Return whether `text` has a date in any form, including a relative one or one without a year."""
    return _ANY_DATE.search(text) is not None


def is_date(text: str) -> bool:
    """Return whether `text` is a date with at most a short label."""
    if len(text) > 40 or not has_date(text):
        return False
    remainder = re.sub(rf"{_MONTH_NAME}|[\W\d年月日]", "", _ANY_DATE.sub("", text), flags=re.I)
    return len(remainder.encode()) <= _MAX_LABEL_LENGTH


def parse_row_date(text: str) -> float | None:
    """Return the first complete date in `text`. Relative dates change between checks, so they give None."""
    return next(filter(None, (_build_timestamp(pattern.search(text)) for pattern in _FULL_DATES)), None)


def has_url_date(url: str) -> bool:
    return _URL_DATE.search(url) is not None


def parse_url_date(url: str) -> float | None:
    return _build_timestamp(_URL_DATE.search(url))


def _build_timestamp(match: re.Match[str] | None) -> float | None:
    if match and match["day"]:
        month = match["month"].lower()
        with suppress(ValueError):
            month_number = int(month) if month.isdecimal() else _MONTH_PREFIXES.index(month[:3]) + 1
            return datetime(int(match["year"]), month_number, int(match["day"]), tzinfo=UTC).timestamp()
    return None
