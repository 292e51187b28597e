"""When a feed, a channel or the network counts as failing, and the backoff of a failing feed."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

from blog_monitor.core.errors import FeedError

HOUR = 3600
MIN_BACKOFF_SECONDS = HOUR / 4
MAX_BACKOFF_SECONDS = 24 * HOUR
_MIN_DATE_SPAN_SECONDS = 60  # Dates that are closer together are a build time.


@dataclass(frozen=True)
class FailureState:
    """The state of a run of consecutive failures. A healthy feed or channel has none."""

    error: str
    since: float
    failure_count: int = 1
    not_before: float = 0
    gone: bool = False  # HTTP 410.
    alert_sent: bool = False  # Whether the user has been alerted.
    last_failure_at: float = 0  # The time of the latest failure.
    error_code: str | None = None  # FeedError.code, or the status of a channel's Outcome.

    def to_dict(self) -> dict[str, object]:
        """The keys are part of the state file's format and of `--json` output."""
        return {
            "error": self.error,
            "error_code": self.error_code,
            "since": self.since,
            "failures": self.failure_count,
            "not_before": self.not_before,
            "gone": self.gone,
            "told": self.alert_sent,
            "last": self.last_failure_at,
        }

    def to_json(self) -> str:
        return json.dumps(self.to_dict())

    @staticmethod
    def from_json(text: str | None) -> "FailureState | None":
        if not text:
            return None
        data = json.loads(text)
        return FailureState(
            data["error"],
            data["since"],
            data["failures"],
            data["not_before"],
            data["gone"],
            data["told"],
            data["last"],
            data.get("error_code"),
        )


class FeedActivity(NamedTuple):
    """The times of a feed's latest stored entries."""

    published_times: Sequence[float] = ()
    seen_times: Sequence[float] = ()
    window_size: int = 1  # A low estimate of how many entries the feed lists at a time.


def record_failure(
    previous_state: FailureState | None, error: str, now: float, not_before: float | None = None, *, code: str
) -> FailureState:
    """Add one failure to `previous`. `alert_sent` becomes true once the failure is persistent."""
    since, failure_count = (
        (previous_state.since, previous_state.failure_count + 1) if previous_state else (now, 1)
    )
    is_persistent = failure_count >= 10 or (failure_count >= 3 and now - since >= 6 * HOUR)
    alert_sent = is_persistent or bool(previous_state and previous_state.alert_sent)
    return FailureState(
        error,
        min(since, now),
        failure_count,
        not_before or 0,
        alert_sent=alert_sent,
        last_failure_at=now,
        error_code=code,
    )


def record_feed_failure(
    previous_state: FailureState | None, error: FeedError, activity: FeedActivity, now: float
) -> FailureState:
    """Add one failure to `previous`, with a backoff of at most half the feed's interval between posts."""
    state = record_failure(
        previous_state, str(error), now, limit_retry_after(error, activity, now), code=error.code
    )
    if error.gone:
        return replace(state, gone=True, alert_sent=True)
    if not state.alert_sent:
        return state
    # With no measurable rate, the time that passed without a new post is a lower bound on the interval.
    last_post_time = max(activity.seen_times, default=state.since)
    if len(activity.seen_times) == 1:
        last_post_time = min([last_post_time, *activity.published_times])
    post_interval = _estimate_post_interval(activity) or max(state.since - last_post_time, 2 * HOUR)
    backoff = max((now - state.since) / 4, MIN_BACKOFF_SECONDS)
    backoff = min(backoff, post_interval / 2, MAX_BACKOFF_SECONDS)
    return replace(state, not_before=max(state.not_before, now + backoff))


def limit_retry_after(error: FeedError, activity: FeedActivity, now: float) -> float:
    """Return the Retry-After time, or 0. Beyond one hour, the delay is at most half the feed's turnover."""
    not_before = error.not_before or 0
    if post_interval := _estimate_post_interval(activity):
        turnover = post_interval * activity.window_size
        return min(not_before, now + max(turnover / 2, HOUR))
    return not_before


def _estimate_post_interval(activity: FeedActivity) -> float | None:
    """Return the typical seconds between posts, by date or else by arrival; None if neither varies."""
    for times in (sorted(activity.published_times), sorted(activity.seen_times)):
        if times and (span := times[-1] - times[0]) >= _MIN_DATE_SPAN_SECONDS:
            # A pinned or misdated post inflates the mean gap, and shared dates inflate the median.
            gaps = sorted(
                next_time - previous_time
                for previous_time, next_time in pairwise(times)
                if next_time > previous_time
            )
            return min(span / (len(times) - 1), gaps[(len(gaps) - 1) // 2])
    return None


def is_in_backoff(state: FailureState | None, now: float) -> bool:
    """A clock that is set back ends the backoff, which could otherwise last for years."""
    return state is not None and (state.gone or state.last_failure_at <= now < state.not_before)


def has_become_persistent(previous_state: FailureState | None, current_state: FailureState | None) -> bool:
    return (
        current_state is not None
        and current_state.alert_sent
        and not (previous_state and previous_state.alert_sent)
    )


def has_recovered(previous_state: FailureState | None, current_state: FailureState | None) -> bool:
    return current_state is None and previous_state is not None and previous_state.alert_sent


def is_network_down(errors: Sequence[FeedError], feed_count: int) -> bool:
    """Whether every feed failed. A proxy or captive portal replies, so from five feeds any error counts."""
    return len(errors) == feed_count >= 2 and (feed_count >= 5 or all(error.unreachable for error in errors))
