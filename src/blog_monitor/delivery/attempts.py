"""The retry loop shared by all channels: up to three attempts within one deadline, with logs suppressed."""

import random
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from blog_monitor.core.i18n import tr
from blog_monitor.core.redaction import MASK, redact_secrets
from blog_monitor.core.text import format_single_line
from blog_monitor.core.timeouts import call_with_timeout
from blog_monitor.delivery.channel import Outcome

RETRY_DELAYS_SECONDS = (0.2, 0.6)
MAX_RETRY_DELAY_SECONDS = 3.0  # A longer Retry-After defers the message to a later check.
SEND_TIMEOUT_SECONDS = 45.0
SOCKET_TIMEOUT_SECONDS = 15.0

_EMAIL_ADDRESS = re.compile(r"[^\s<>()`'\"@]+@[\w.-]+")


@dataclass(frozen=True)
class RetryableFailure:
    """A transient failure after which the request is safe to repeat."""

    outcome: Outcome
    retry_after_seconds: float = 0.0


Attempt = Callable[[], Outcome | RetryableFailure]


def keep_trying(service: str, attempt: Attempt) -> Outcome:
    """Call `attempt` until it returns an Outcome, or the retries or SEND_TIMEOUT_SECONDS are exhausted."""
    deadline = time.monotonic() + SEND_TIMEOUT_SECONDS
    delays = list(RETRY_DELAYS_SECONDS)
    is_unconfirmed = False
    while True:
        result = _run_attempt(service, attempt, deadline)
        outcome = result.outcome if isinstance(result, RetryableFailure) else result
        is_unconfirmed = is_unconfirmed or outcome.status == "unknown"
        if isinstance(result, Outcome) or not delays or result.retry_after_seconds > MAX_RETRY_DELAY_SECONDS:
            break
        delay = max(result.retry_after_seconds, delays.pop(0) * random.uniform(0.75, 1.25))
        if time.monotonic() + delay + SOCKET_TIMEOUT_SECONDS > deadline:
            break
        time.sleep(delay)
    # A refusal does not rule out that an earlier, unconfirmed attempt was accepted.
    return replace(outcome, status="unknown") if is_unconfirmed and outcome.status != "sent" else outcome


def build_unreachable_outcome(service: str, cause: str) -> Outcome:
    return Outcome(
        "later",
        tr(
            f"Cannot reach {service} ({cause}). Check the network (on Kaggle, turn Internet on).",
            f"无法连接 {service}（{cause}）。请检查网络（Kaggle 上需打开 Internet）。",
        ),
    )


def build_unconfirmed_outcome(service: str, cause: str) -> Outcome:
    return Outcome(
        "unknown",
        tr(
            f"{service} did not confirm the message ({cause}). It may have arrived; if not, try again later.",
            f"{service} 未确认收到消息（{cause}）。消息可能已送达；如未收到，请稍后重试。",
        ),
    )


def sanitize_error_text(error: object) -> str:
    """Return a service's error text as one line, with keys and e-mail addresses masked."""
    return format_single_line(_EMAIL_ADDRESS.sub(MASK, redact_secrets(str(error))[:1000]), 200)


def _run_attempt(service: str, attempt: Attempt, deadline: float) -> Outcome | RetryableFailure:
    try:
        return call_with_timeout(deadline - time.monotonic(), attempt)
    except Exception as error:  # The exception text may contain a key in a form that redaction misses.
        return build_unconfirmed_outcome(service, type(error).__name__)
