"""One check: poll, classify, decide, deliver."""

import asyncio
import threading
import time
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager
from functools import cache

from blog_monitor.core import health
from blog_monitor.core.report import FeedResult, Report
from blog_monitor.core.signals import interruptible
from blog_monitor.core.urls import normalize_feed_url
from blog_monitor.delivery import outbox, registry
from blog_monitor.delivery.channels import load_channels
from blog_monitor.pipeline import alerts, resolution
from blog_monitor.pipeline.decisions import AgentBuilder, Clock, DecisionStage
from blog_monitor.settings import Settings
from blog_monitor.store import feeds, history, pauses, search_index
from blog_monitor.store.database import Database
from blog_monitor.store.feeds import Feed
from blog_monitor.store.posts import PendingPost
from blog_monitor.store.state import open_state

_queue_lock = threading.Lock()
_last_completion: Future[None] = Future()  # Resolved when the most recently queued check ends.
_last_completion.set_result(None)


async def check(
    settings: Settings,
    urls: Sequence[str] = (),
    *,
    with_subscriptions: bool = False,
    build_agent: AgentBuilder | None = None,
    clock: Clock = time.time,
) -> Report:
    """Check `urls`, or else all subscriptions. Each stage commits its results, so a crash loses nothing.

    This blocks the event loop. A server calls `services.check.run_check` instead.
    """
    channels = load_channels(settings.variables)
    feed_urls = [normalize_feed_url(url) for url in urls]
    report = Report()
    async with _wait_for_earlier_checks():
        with open_state(settings, exclusive=True) as db:
            started_at = clock()
            registry.register_channels(db, channels, started_at)

            # Poll and classify.
            due_feeds = select_due_feeds(db, settings, feed_urls, with_subscriptions, started_at, report)
            with interruptible():
                due_feeds, errors = resolution.ingest_sources(db, due_feeds, started_at)
            report.network_down = alerts.update_feed_health(db, due_feeds, errors, started_at)
            report.feeds = [FeedResult.from_error(feed.url, errors.get(feed.id)) for feed in due_feeds]
            report.repeated_failure_count = sum(feed.id in errors for feed in due_feeds if feed.failure)

            # Decide.
            decision_stage = DecisionStage(db, settings, report, clock)
            if pending_posts := decision_stage.apply_rules():
                if any(post.decision.by == "fallback" for post in report.posts):
                    # The previous process exited during inference. Flush the outbox before loading the model.
                    report.deliveries = outbox.flush_outbox(db, channels, settings, clock)
                await run_model_stages(db, settings, report, decision_stage, pending_posts, build_agent)

            # Deliver.
            with interruptible(sending=True):
                report.add_deliveries(outbox.flush_outbox(db, channels, settings, clock))
            with db.transaction():
                db.set_meta("checked_at", started_at)
                history.prune_history(db, started_at)
            search_index.update_index(db.connection, single_batch=True)  # A search indexes the rest.
            report.printed = registry.drain_console_queue(db, clock())
    return report


async def run_model_stages(
    db: Database,
    settings: Settings,
    report: Report,
    decision_stage: DecisionStage,
    pending_posts: Sequence[PendingPost],
    build_agent: AgentBuilder | None,
) -> None:
    """Decide `pending_posts`, then write the overviews with the same model."""
    from blog_monitor.pipeline.overviews import update_overviews

    get_agent = cache(build_agent) if build_agent else None
    await decision_stage.run_agent(pending_posts, get_agent)
    await update_overviews(db, settings, report, get_agent)


def select_due_feeds(
    db: Database,
    settings: Settings,
    urls: Sequence[str],
    with_subscriptions: bool,
    now: float,
    report: Report,
) -> list[Feed]:
    """A feed in `urls` is always due; an active feed is due unless it is paused or in backoff."""
    with db.transaction():
        due_feeds = {feed.id: feed for feed in (feeds.get_or_create_feed(db, url) for url in urls)}
        feeds.save_named_feeds(db, due_feeds.values())
        if with_subscriptions or not urls:
            for feed in feeds.list_active_feeds(db, settings.feeds):
                if feed.id not in due_feeds and pauses.is_polling_suspended(db, feed, now):
                    report.paused_count += 1
                elif feed.id not in due_feeds and health.is_in_backoff(feed.failure, now):
                    report.backoff_count += 1
                else:
                    stored_feed = feed if feed.id else feeds.get_or_create_feed(db, feed.url)
                    due_feeds[stored_feed.id] = stored_feed
    return list(due_feeds.values())


@asynccontextmanager
async def _wait_for_earlier_checks() -> AsyncIterator[None]:
    """Queue the checks of all threads. Two on one event loop would deadlock on the blocking file lock."""
    global _last_completion
    completion: Future[None] = Future()
    completion.set_running_or_notify_cancel()  # Cancelling the next check must not cancel this future.
    with _queue_lock:
        previous_completion, _last_completion = _last_completion, completion
    try:
        if not previous_completion.done():
            await asyncio.wrap_future(previous_completion)
        yield
    finally:
        previous_completion.add_done_callback(lambda _: completion.set_result(None))
