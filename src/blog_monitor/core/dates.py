"""Parses feed dates. A date without a time zone is UTC, so that the result is the same on every machine."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

_UNIX_TIME = re.compile(r"(\d{10})(?:\d{3})?")
_CHINESE_DATE = re.compile(r"(\d{4})\s*年\s*(\d+)\s*月\s*(\d+)\s*日")
_CHINESE_MONTH = re.compile(r"(\d+) (\d+)月 (\d{4})")
# parsedate_to_datetime silently ignores AM/PM and these UTC offsets.
_NON_RFC_2822_SYNTAX = re.compile(r"[AP]M$|T[+-]\d| [+-]\d\d:")
_YEAR = re.compile(r"\d{4}")


def parse_date(text: str) -> float | None:
    """Return `text` as Unix seconds, or None if it is not a date."""
    text = text.strip()[:80]
    if not text:
        return None
    if timestamp_match := _UNIX_TIME.fullmatch(text):
        return float(timestamp_match[1])
    parsers = (datetime.fromisoformat if text[:4].isdigit() else parsedate_to_datetime, _parse_fuzzy_date)
    for parse_datetime in parsers[1:] if _NON_RFC_2822_SYNTAX.search(text) else parsers:
        with suppress(ValueError, ArithmeticError):
            parsed_date = parse_datetime(text)
            seconds = (parsed_date if parsed_date.tzinfo else parsed_date.replace(tzinfo=UTC)).timestamp()
            # Generators write the year 1 or 1970 for a post without a date.
            return seconds if seconds > 86_400 else None
    return None


def _parse_fuzzy_date(text: str) -> datetime:
    from dateutil.parser import parse

    if not _YEAR.search(text):
        raise ValueError(text)
    text = _CHINESE_MONTH.sub(r"\3-\2-\1", _CHINESE_DATE.sub(r"\1-\2-\3 ", text))
    text = re.sub(r"(?:GMT|UTC)(?=[+-])|\(.*\)", " ", text)  # dateutil reads GMT+8 as UTC-8.
    return parse(text, fuzzy=True, default=datetime(1970, 1, 1), tzinfos=lambda _name, offset: offset or 0)
