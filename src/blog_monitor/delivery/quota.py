"""Spreads messages over the day once a service has reported its daily quota."""

from dataclasses import replace

from blog_monitor.core.health import HOUR
from blog_monitor.delivery.channel import Outcome
from blog_monitor.store.channels import DailyQuota

DAY = 24 * HOUR
REVALIDATION_SECONDS = 7 * DAY  # After this long, one request may exceed the limit, to detect an upgrade.


def get_next_slot(quota: DailyQuota | None, now: float, *, urgent: bool) -> float:
    """Return the earliest time from `now` at which `quota` allows a message.

    The day has `limit` evenly spaced slots, and unused slots accumulate. An urgent message may use a slot
    before its time.
    """
    if quota is None:
        return now
    quota = _advance_period(quota, now)
    if quota.used_count >= quota.limit:
        return now if abs(now - quota.confirmed_at) >= REVALIDATION_SECONDS else quota.resets_at
    return now if urgent else max(now, quota.resets_at - DAY + quota.used_count * DAY / quota.limit)


def update_quota(quota: DailyQuota | None, outcome: Outcome, now: float) -> DailyQuota | None:
    """Return the quota after an attempt. Unconfirmed attempts are not counted, since outages cause most."""
    if outcome.daily_limit and outcome.not_before:
        return DailyQuota(outcome.daily_limit, outcome.daily_limit, outcome.not_before, now)
    if quota is None or outcome.status not in ("sent", "rejected"):
        return quota
    quota = _advance_period(quota, now)
    if outcome.status == "sent" and quota.used_count >= quota.limit:
        return None  # The service no longer enforces this limit.
    return replace(quota, used_count=quota.used_count + 1)


def _advance_period(quota: DailyQuota, now: float) -> DailyQuota:
    """Return `quota` for the day that contains `now`, which is an earlier day if the clock was set back."""
    day_count = (now - quota.resets_at) // DAY + 1
    return replace(quota, used_count=0, resets_at=quota.resets_at + day_count * DAY) if day_count else quota
