"""Parses the dates and durations that a user passes to `search --since` and `pause --until`."""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime, tzinfo

from blog_monitor.core.errors import SettingsError
from blog_monitor.core.i18n import tr

_HOURS_BY_UNIT = {
    "h|hours?|个?小时": 1,
    "d|days?|天": 24,
    "w|weeks?|周|个?星期": 7 * 24,
    "mo|months?|个月": 30 * 24,
    "y|years?|年": 365 * 24,
}
_PARTIAL_DATE = re.compile(r"(\d{4})(?:[-/.年]|$)(?:(\d\d?)(?:[-/.月]|$))?(?:(\d\d?)[日号]?)?")


def parse_time(text: str, timezone: tzinfo | None, now: float, *, future: bool = False) -> float:
    """A date means its start in `timezone`. A duration counts back from `now`, or ahead if `future`."""
    value = unicodedata.normalize("NFKC", text).strip()
    with suppress(ValueError, OverflowError, OSError):
        if match := _PARTIAL_DATE.fullmatch(value):
            year, month, day = map(int, match.groups("1"))
            return datetime(year, month, day, tzinfo=timezone).timestamp()
        for unit, hours in _HOURS_BY_UNIT.items():
            if match := re.fullmatch(rf"(\d{{1,3}}) ?(?:{unit})", value, re.IGNORECASE):
                return now + (1 if future else -1) * int(match[1]) * hours * 3600
        date = datetime.fromisoformat(value)
        return date.replace(tzinfo=date.tzinfo or timezone).timestamp()
    raise SettingsError(
        tr(
            f"“{text[:80]}” is not a date or a duration. Use a form such as 2027-03-01, 12h, 7d or 2w.",
            f"“{text[:80]}”不是日期或时长。请写成 2027-03-01、12小时、7天 或 2周 这样的形式。",
        )
    )
