"""Groups pending deliveries into ordered batches, and decides how a failed attempt is retried.

An unknown outcome can mean an outage or content that crashes the service. A batch is split only on evidence
of the latter: the service accepted another message in the same check. An outage therefore leaves the backlog
in one batch.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from blog_monitor.core.health import HOUR
from blog_monitor.core.i18n import Language, tr
from blog_monitor.core.records import Notification
from blog_monitor.delivery.channel import Channel, Outcome, get_key_lifetime
from blog_monitor.store.outbox import OutboxMessage, PendingDelivery

STALL_THRESHOLD = 3  # Unconfirmed attempts after which a message or a delivery counts as stalled.
MAX_REJECTIONS = 4  # Rejections after which a notification is reduced to its link.


@dataclass(frozen=True)
class Batch:
    deliveries: tuple[PendingDelivery, ...]
    in_flight: OutboxMessage | None = None  # An earlier message whose outcome is unknown.

    @property
    def is_stalled(self) -> bool:
        if self.in_flight:
            return self.in_flight.attempt_count >= STALL_THRESHOLD
        return any(delivery.unconfirmed_count >= STALL_THRESHOLD for delivery in self.deliveries)

    @property
    def rejection_count(self) -> int:
        return self.deliveries[0].rejection_count


class RetryAction(NamedTuple):
    keep_in_flight: bool  # Resend the same payload under the same key; otherwise compose a new message.
    split_batch: bool = False


def plan_batches(
    due_deliveries: Sequence[PendingDelivery],
    in_flight_messages: Mapping[str, OutboxMessage],
    now: float,
    *,
    has_small_quota: bool,
    is_paced: bool,
) -> list[Batch]:
    """Return the batches in sending order: in flight, new or rejected, stalled, partially delivered.

    If `is_paced`, a check may send only one message, so batches take turns to prevent starvation.
    """
    groups: dict[tuple[str | None, str, frozenset[str]], list[PendingDelivery]] = defaultdict(list)
    for delivery in due_deliveries:
        batch_key = "" if delivery.message_key else delivery.batch_key
        groups[delivery.message_key, batch_key, delivery.served_recipients].append(delivery)
    batches = [Batch(tuple(group), in_flight_messages.get(key or "")) for (key, *_), group in groups.items()]
    # A second stalled batch indicates an outage, in which each new attempt would add an in-flight message.
    is_outage = sum(not batch.rejection_count for batch in batches if batch.in_flight or batch.is_stalled) > 1

    def get_priority(batch: Batch) -> tuple[int, float]:
        if batch.deliveries[0].served_recipients:
            return 4, 0
        if is_paced and (batch.rejection_count or not batch.in_flight):
            return 1, min(delivery.attempted_at or delivery.created_at for delivery in batch.deliveries)
        if batch.in_flight:
            is_deferred = batch.rejection_count or (batch.is_stalled and not is_outage)
            return 3 if is_deferred else 0, batch.in_flight.attempt_count
        if batch.is_stalled:
            return 2, min(map(_get_attempt_time, batch.deliveries))
        return 1, batch.rejection_count

    eligible_batches = (batch for batch in batches if not (has_small_quota and _is_in_backoff(batch, now)))
    return sorted(eligible_batches, key=get_priority)


def separate_probe(batch: Batch) -> list[Batch]:
    """Split off the least recently attempted delivery of a stalled batch, to test the service with it."""
    if batch.in_flight or not batch.is_stalled or len(batch.deliveries) == 1:
        return [batch]
    probe = min(batch.deliveries, key=_get_attempt_time)
    return [Batch((probe,)), Batch(tuple(delivery for delivery in batch.deliveries if delivery is not probe))]


def _get_attempt_time(delivery: PendingDelivery) -> float:
    return delivery.attempted_at or 0


def _is_in_backoff(batch: Batch, now: float) -> bool:
    """Back off after repeated rejections, which would otherwise consume quota at every check."""
    if batch.in_flight or batch.rejection_count < 2:
        return False
    return now < _get_attempt_time(batch.deliveries[0]) + min(4 ** (batch.rejection_count - 2), 24) * HOUR


def choose_retry_action(
    message: OutboxMessage,
    deliveries: Sequence[PendingDelivery],
    outcome: Outcome,
    channel: Channel,
    now: float,
    *,
    is_service_up: bool,
) -> RetryAction:
    """`message.attempt_count` excludes the failed attempt. `is_service_up`: this check sent a message."""
    is_key_expired = now - message.created_at >= get_key_lifetime(channel)
    if outcome.served:
        return RetryAction(keep_in_flight=False)
    if outcome.status == "unknown":
        earlier_count = max(message.attempt_count, *(delivery.unconfirmed_count for delivery in deliveries))
        is_stalled = earlier_count + 1 >= STALL_THRESHOLD
        is_already_split = message.attempt_count and len(deliveries) > 1 and deliveries[0].rejection_count
        return RetryAction(
            keep_in_flight=not (is_stalled and is_key_expired),
            split_batch=is_stalled and is_service_up and not is_already_split,
        )
    # A refusal does not rule out that an earlier attempt was accepted.
    is_retry = message.attempt_count > 0
    if outcome.status == "rejected":
        keep_in_flight = is_retry and not (is_key_expired or channel.scarce)
        return RetryAction(keep_in_flight, split_batch=not keep_in_flight)
    is_address_changed = outcome.status == "bad_address" and message.fingerprint != channel.fingerprint
    return RetryAction(keep_in_flight=is_retry and not is_address_changed)


def prepare_notification(
    delivery: PendingDelivery, channel_sent_at: float | None, language: Language | None
) -> Notification:
    """Reduce the notification to its link after MAX_REJECTIONS, if the channel accepts other messages."""
    notification = delivery.notification
    is_channel_working = channel_sent_at is not None and channel_sent_at >= delivery.created_at
    if not (delivery.rejection_count >= MAX_REJECTIONS and is_channel_working and notification.link):
        return notification
    title = tr("A new post (the service refused its text)", "有新文章（原内容被推送服务拒收）", language)
    return replace(notification, title=title, blog="", summary="", translated_title="")
