"""The result of one check, and its `check --json` format."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from blog_monitor.core.records import Decision, ModelUsage, Notification, Post, serialize_decision
from blog_monitor.core.redaction import mask_url_secrets


@dataclass(frozen=True)
class FeedResult:
    url: str  # Masked.
    ok: bool = True
    error: str | None = None

    @staticmethod
    def from_error(url: str, error: Exception | None) -> "FeedResult":
        return FeedResult(mask_url_secrets(url), error is None, str(error) if error else None)


@dataclass(frozen=True)
class PostResult:
    title: str
    link: str
    blog: str
    feed: str  # Masked.
    decision: Decision

    @staticmethod
    def from_post(post: Post, decision: Decision) -> "PostResult":
        return PostResult(post.title, post.link, post.blog, mask_url_secrets(post.feed), decision)


@dataclass(frozen=True)
class DeliveryResult:
    channel: str
    status: Literal["sent", "pending"]
    error: str | None = None  # None while pending: the schedule or quota defers it until `held_until`.
    sent: int = 0
    waiting: int = 0
    held_until: float | None = None


@dataclass
class Report:
    feeds: list[FeedResult] = field(default_factory=list)
    posts: list[PostResult] = field(default_factory=list)
    deliveries: list[DeliveryResult] = field(default_factory=list)
    model: ModelUsage = field(default_factory=ModelUsage)
    printed: list[Notification] = field(default_factory=list)  # Printed because no channel is configured.
    backoff_count: int = 0  # Failing feeds that were not polled because of backoff.
    paused_count: int = 0  # Paused feeds that were not polled.
    repeated_failure_count: int = 0  # Failed feeds that also failed in the previous check.
    deferred_count: int = 0  # Posts left for the next check, because a model failed.
    scoring_error: str | None = None  # Why posts were deferred or sent unfiltered.
    network_down: bool = False
    dry_run: bool = False

    def add_deliveries(self, new_results: list[DeliveryResult]) -> None:
        """Merge `new_results`, keeping the latest result per channel and summing the sent counts."""
        results = {result.channel: result for result in self.deliveries}
        for result in new_results:
            previous = results.get(result.channel)
            results[result.channel] = replace(result, sent=result.sent + (previous.sent if previous else 0))
        self.deliveries = list(results.values())

    @property
    def ok(self) -> bool:
        return all(feed.ok for feed in self.feeds) and not any(delivery.error for delivery in self.deliveries)

    @property
    def has_events(self) -> bool:
        """Among hundreds of feeds some always fail, so only a new failure is an event."""
        has_new_failure = sum(not feed.ok for feed in self.feeds) > self.repeated_failure_count
        return bool(
            has_new_failure
            or self.posts
            or self.printed
            or any(delivery.sent or delivery.error for delivery in self.deliveries)
        )


def serialize_report(report: Report) -> dict[str, Any]:
    return {
        "feeds": [{"url": feed.url, "ok": feed.ok, "error": feed.error} for feed in report.feeds],
        "posts": list(map(_serialize_post_result, report.posts)),
        "deliveries": list(map(serialize_delivery_result, report.deliveries)),
        "model": _serialize_model_usage(report.model) if report.model.name else None,
        "printed": list(map(_serialize_notification, report.printed)),
        "resting": report.backoff_count,
        "paused": report.paused_count,
        "deferred": report.deferred_count,
        "scoring_error": report.scoring_error,
        "network_down": report.network_down,
    }


def serialize_delivery_result(result: DeliveryResult) -> dict[str, Any]:
    return {
        "channel": result.channel,
        "status": result.status,
        "error": result.error,
        "sent": result.sent,
        "waiting": result.waiting,
        "held_until": result.held_until,
    }


def _serialize_post_result(post: PostResult) -> dict[str, Any]:
    fields = {"title": post.title, "link": post.link, "blog": post.blog, "feed": post.feed}
    return fields | serialize_decision(post.decision)


def _serialize_model_usage(usage: ModelUsage) -> dict[str, Any]:
    return {
        "name": usage.name,
        "steps": usage.steps,
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "seconds": usage.seconds,
    }


def _serialize_notification(notification: Notification) -> dict[str, Any]:
    return {
        "title": notification.title,
        "link": notification.link,
        "blog": notification.blog,
        "summary": notification.summary,
        "summary_kind": notification.summary_kind,
        "translated_title": notification.translated_title,
        "kind": notification.kind,
    }
