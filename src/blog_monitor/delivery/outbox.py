"""Flushes each channel's queue. A delivery stays pending until the service accepts it."""

import os
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace

from blog_monitor.core import health
from blog_monitor.core.i18n import tr
from blog_monitor.core.report import DeliveryResult
from blog_monitor.delivery import batches
from blog_monitor.delivery.batches import Batch, RetryAction
from blog_monitor.delivery.channel import Channel, Outcome
from blog_monitor.delivery.letters import build_letter, rank_deliveries
from blog_monitor.delivery.quota import get_next_slot, update_quota
from blog_monitor.delivery.schedule import get_release_time
from blog_monitor.settings import Settings
from blog_monitor.store import channels
from blog_monitor.store import outbox as outbox_store
from blog_monitor.store.channels import ChannelState
from blog_monitor.store.database import Database
from blog_monitor.store.outbox import OutboxMessage, PendingDelivery

# The maximum (messages, rejections) per check, by `Channel.scarce`.
SEND_LIMITS = {False: (30, 8), True: (4, 2)}


def flush_outbox(
    db: Database, active_channels: Sequence[Channel], settings: Settings, clock: Callable[[], float]
) -> list[DeliveryResult]:
    """Return one result for each channel that had pending deliveries or is unconfigured."""
    with db.transaction():
        outbox_store.clamp_future_timestamps(db, clock())
    channels_by_name = {channel.name: channel for channel in active_channels}
    queues = [
        ChannelQueue(db, state, channels_by_name.get(name), settings, clock)
        for name, state in channels.load_channel_states(db).items()
    ]
    for queue in queues:
        queue.flush_queue()
    if any(queue.has_enqueued_alert for queue in queues):
        for queue in queues:
            if not queue.error:
                queue.flush_queue()
    return [result for queue in queues if (result := queue.build_result())]


def get_due_time(
    settings: Settings, state: ChannelState | None, delivery: PendingDelivery, now: float
) -> float:
    """Return the earliest time from `now` that both the channel's quota and the schedule allow."""
    slot_time = get_next_slot(state.quota if state else None, now, urgent=delivery.urgent)
    return get_release_time(settings, slot_time, digest_after=delivery.digest_after, urgent=delivery.urgent)


def format_unconfigured_error(name: str) -> str:
    return tr(
        f"This channel is no longer configured, so its notifications stay pending. "
        f"Restore its settings (.env, or Kaggle's secrets), or run: blog-monitor drop-channel {name}",
        f"找不到这个渠道的设置，通知会继续排队。请恢复设置（.env 或 Kaggle Secrets），"
        f"或运行：blog-monitor drop-channel {name}",
    )


class ChannelQueue:
    """One channel's pending deliveries during one check. `channel` is None if it is unconfigured."""

    def __init__(
        self,
        db: Database,
        state: ChannelState,
        channel: Channel | None,
        settings: Settings,
        clock: Callable[[], float],
    ) -> None:
        self._db, self._channel, self._settings, self._clock = db, channel, settings, clock
        self._state = state
        self._initial_failure = state.failure
        self._sent_count = 0
        self.error: str | None = None
        self.has_enqueued_alert = False  # An alert about this channel is pending on the other channels.

    def flush_queue(self) -> None:
        due_deliveries, failure = self._list_due_deliveries(), self._state.failure
        if self._channel is None:
            self.error = format_unconfigured_error(self._state.name)
            if due_deliveries:
                with self._db.transaction():
                    self._record_channel_failure(Outcome("bad_key", self.error))
        elif due_deliveries and failure and health.is_in_backoff(failure, self._clock()):
            self.error = failure.error
        elif due_deliveries:
            self._send_batches(self._channel)
            errors = (delivery.error for delivery in reversed(self._list_due_deliveries()))
            due_error = next(filter(None, errors), None)
            if self._state.failure and not due_error:
                with self._db.transaction():
                    self._save_state(replace(self._state, failure=None))
            self.error = self.error or due_error

    def _is_due(self, delivery: PendingDelivery, now: float) -> bool:
        return get_due_time(self._settings, self._state, delivery, now) <= now

    def _list_due_deliveries(self) -> list[PendingDelivery]:
        deliveries, now = outbox_store.list_pending_deliveries(self._db, self._state.name), self._clock()
        return [delivery for delivery in deliveries if self._is_due(delivery, now)]

    def _plan_batches(self, channel: Channel, delivery_ids: set[int] | None = None) -> list[Batch]:
        deliveries = self._list_due_deliveries()
        if delivery_ids is not None:
            deliveries = [delivery for delivery in deliveries if delivery.id in delivery_ids]
        in_flight_messages = outbox_store.load_in_flight_messages(self._db, channel.name)
        planned_batches = batches.plan_batches(
            deliveries,
            in_flight_messages,
            self._clock(),
            has_small_quota=channel.scarce,
            is_paced=self._state.quota is not None,
        )
        return [
            batch if batch.in_flight else Batch(rank_deliveries(self._db, batch.deliveries))
            for batch in planned_batches
        ]

    def _send_batches(self, channel: Channel) -> None:
        remaining_messages, remaining_rejections = SEND_LIMITS[channel.scarce]
        pending_batches = deque(self._plan_batches(channel))
        while pending_batches and remaining_messages and remaining_rejections:
            batch, now = pending_batches.popleft(), self._clock()
            if not self._sent_count:
                batch, *remainder = batches.separate_probe(batch)
                pending_batches.extendleft(remainder)
            if not any(self._is_due(delivery, now) for delivery in batch.deliveries):
                continue  # An earlier message used the quota slot.
            if batch.in_flight:
                message, deliveries = batch.in_flight, batch.deliveries
            else:
                message, deliveries = self._compose_message(channel, batch.deliveries)
            outcome, action = self._send_message(channel, message, deliveries)
            is_rejected = outcome.status == "rejected"
            remaining_messages -= 1
            remaining_rejections -= is_rejected
            if overflow := batch.deliveries[len(deliveries) :]:
                pending_batches.appendleft(Batch(overflow))
            if action and not action.keep_in_flight:
                retry_halves = action.split_batch and len(deliveries) > 1 and not channel.scarce
                if retry_halves or (batch.in_flight and not action.split_batch):
                    pending_batches.extend(self._plan_batches(channel, {item.id for item in deliveries}))
            # The refusal of an old, explicit or remaining recipient does not affect the other batches.
            is_recipient_specific = outcome.status == "bad_address" and (
                batch.in_flight
                or deliveries[0].recipient
                or deliveries[0].served_recipients
                or outcome.served
            )
            if not (outcome.status == "sent" or is_rejected or is_recipient_specific):
                return

    def _compose_message(
        self, channel: Channel, deliveries: tuple[PendingDelivery, ...]
    ) -> tuple[OutboxMessage, tuple[PendingDelivery, ...]]:
        """Return a new message and the leading `deliveries` that fit in it."""
        letter, last_skipped_id = build_letter(self._db, self._settings, self._state, deliveries)
        draft, key = channel.compose(letter), os.urandom(16).hex()
        message = OutboxMessage(key, draft.payload, channel.fingerprint, last_skipped_id, self._clock())
        return message, deliveries[: draft.count]

    def _send_message(
        self, channel: Channel, message: OutboxMessage, deliveries: Sequence[PendingDelivery]
    ) -> tuple[Outcome, RetryAction | None]:
        with self._db.transaction():
            outbox_store.start_attempt(self._db, channel.name, message, deliveries, self._clock())
        self._verify_disk_space(channel, message, deliveries)
        outcome = channel.send(message.payload, message.key, self._clock())
        with self._db.transaction():
            action = self._record_outcome(channel, message, deliveries, outcome)
        if outcome.status == "sent":
            self._sent_count += len(deliveries)
        return outcome, action

    def _verify_disk_space(
        self, channel: Channel, message: OutboxMessage, deliveries: Sequence[PendingDelivery]
    ) -> None:
        """Record a success and roll it back, which needs the same journal space as recording it for real.

        A disk that is too full then stops the check before the send. Otherwise every check would repeat it.
        """
        original_state = self._state
        with self._db.transaction():
            self._db.execute("SAVEPOINT dry_run")
            self._record_outcome(channel, message, deliveries, Outcome("sent"))
            self._db.execute("ROLLBACK TO dry_run")
        self._state = original_state

    def _record_outcome(
        self,
        channel: Channel,
        message: OutboxMessage,
        deliveries: Sequence[PendingDelivery],
        outcome: Outcome,
    ) -> RetryAction | None:
        """Store `outcome`, and return the retry action if it is a failure."""
        db, now, state = self._db, self._clock(), self._state
        if outcome.daily_limit and not state.quota:
            self.error = outcome.detail  # Reported once. From now on the quota is part of the schedule.
        state = replace(state, quota=update_quota(state.quota, outcome, now))
        if outcome.status == "sent" or outcome.served:
            last_skipped_id = max(message.last_skipped_post_id, state.last_skipped_post_id)
            state = replace(state, sent_at=now, last_skipped_post_id=last_skipped_id)
        if state != self._state:
            self._save_state(state)
        if outcome.status == "sent":
            outbox_store.delete_message(db, message)  # First, so that the file does not need to grow.
            outbox_store.mark_delivered(db, deliveries, now)
            return None
        action = batches.choose_retry_action(
            message, deliveries, outcome, channel, now, is_service_up=self._sent_count > 0
        )
        error = None if outcome.daily_limit else outcome.detail
        outbox_store.save_error(db, message, error, outcome.status)
        if not outcome.daily_limit:
            self._record_channel_failure(outcome)
        if outcome.served:
            outbox_store.save_served_recipients(db, deliveries, outcome.served)
        if action.split_batch:
            outbox_store.split_batch(db, deliveries)
        if not action.keep_in_flight:
            outbox_store.delete_message(db, message)
        return action

    def _record_channel_failure(self, outcome: Outcome) -> None:
        name, now = self._state.name, self._clock()
        failure = health.record_failure(
            self._initial_failure, outcome.detail, now, outcome.not_before, code=outcome.status
        )
        if health.has_become_persistent(self._state.failure, failure):
            title = tr(f"The {name} channel is failing", f"{name} 渠道无法发送")
            advice = tr("Its notifications stay pending until it recovers.", "通知会一直保留，直到它恢复。")
            other_names = [
                other_name for other_name in channels.load_channel_states(self._db) if other_name != name
            ]
            outbox_store.enqueue_system_message(
                self._db, other_names, title, f"{failure.error}\n{advice}", now
            )
            self.has_enqueued_alert = True
        self._save_state(replace(self._state, failure=failure))

    def _save_state(self, state: ChannelState) -> None:
        self._state = state
        channels.save_channel_state(self._db, state)

    def build_result(self) -> DeliveryResult | None:
        name, now = self._state.name, self._clock()
        deliveries = outbox_store.list_pending_deliveries(self._db, name)
        if not deliveries and self._channel:
            return DeliveryResult(name, "sent", None, self._sent_count) if self._sent_count else None
        due_times = (get_due_time(self._settings, self._state, delivery, now) for delivery in deliveries)
        held_until, error = min(due_times, default=now), self.error
        if not error and held_until <= now:
            error = tr(
                "The message limit for one check was reached. The next check sends the rest.",
                "已达到单次检查的发送上限，其余留到下次检查。",
            )
        return DeliveryResult(
            name, "pending", error, self._sent_count, len(deliveries), None if error else held_until
        )
