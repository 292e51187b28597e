"""Computes when a notification is due, from the digest times and the quiet hours."""

from collections.abc import Iterable
from datetime import datetime, timedelta, tzinfo

from blog_monitor.settings import Settings
from blog_monitor.settings.digest_times import DigestTime


def get_release_time(settings: Settings, now: float, *, digest_after: float | None, urgent: bool) -> float:
    """Return the earliest allowed time from `now`. No timer is stored, so restarts do not affect it.

    A post belongs to the first digest after `digest_after`, the time of the check before the one that
    fetched it. A check that starts just after 08:00 therefore includes its posts in the 08:00 digest.
    """
    if urgent:
        return now
    release_at = now
    if settings.digest_times and digest_after is not None:
        release_at = max(now, _find_next_occurrence(settings.digest_times, digest_after, settings.timezone))
    if settings.quiet_hours:
        start, end = (
            _find_next_occurrence([DigestTime(boundary)], release_at, settings.timezone)
            for boundary in settings.quiet_hours
        )
        if end < start:
            return end
    return release_at


def _find_next_occurrence(times: Iterable[DigestTime], after: float, timezone: tzinfo | None) -> float:
    """A time in a daylight-saving gap falls after the gap; an ambiguous time uses its first occurrence."""
    start_date = datetime.fromtimestamp(after, timezone).date()
    dates = [start_date + timedelta(day_offset) for day_offset in range(8)]
    timestamps = (
        datetime.combine(date, time_of_day, timezone).timestamp()
        for time_of_day, weekdays in times
        for date in [date for date in dates if date.weekday() in weekdays][:2]
    )
    return min(timestamp for timestamp in timestamps if timestamp > after)
