"""Updates each feed's failure state, and sends one alert on a persistent failure and one on recovery."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from blog_monitor.core import health
from blog_monitor.core.errors import FeedError
from blog_monitor.core.health import FailureState
from blog_monitor.core.i18n import tr
from blog_monitor.core.redaction import mask_url_secrets
from blog_monitor.delivery.routing import Router
from blog_monitor.store import feeds
from blog_monitor.store import outbox as outbox_store
from blog_monitor.store.database import Database
from blog_monitor.store.feeds import Feed
from blog_monitor.store.turnover import load_feed_activity


def describe_network_failure() -> str:
    return tr(
        "Every feed failed at once, so the fault is probably this machine's network. "
        "Check the connection and any proxy; on Kaggle, turn Internet on.",
        "所有订阅源同时失败，问题多半出在本机网络。请检查网络连接和代理；在 Kaggle 上请打开 Internet 开关。",
    )


def update_feed_health(
    db: Database, polled_feeds: Sequence[Feed], errors: Mapping[int, FeedError], now: float
) -> bool:
    """Return whether the network is down, in which case `errors` do not count against the feeds."""
    is_network_down = health.is_network_down(list(errors.values()), len(polled_feeds))
    router = Router(db)
    with db.transaction():
        if is_network_down or len(errors) < len(polled_feeds):
            _update_network_health(db, router, is_network_down, now)
        for feed in polled_feeds:
            state = None
            if error := errors.get(feed.id):
                state = _compute_failure_state(db, feed, error, is_network_down, now)
            if state != feed.failure:
                feeds.save_failure(db, feed.id, state)
                if alert := _build_feed_alert(feed, state):
                    outbox_store.enqueue_system_message(db, router.get_feed_channels(feed), *alert, now)
    return is_network_down


def _compute_failure_state(
    db: Database, feed: Feed, error: FeedError, is_network_down: bool, now: float
) -> FailureState | None:
    if error.gone or not is_network_down:
        return health.record_feed_failure(feed.failure, error, load_feed_activity(db, feed.id), now)
    if not error.not_before:
        return feed.failure
    not_before = health.limit_retry_after(error, load_feed_activity(db, feed.id), now)
    failure = feed.failure or FailureState(str(error), now, error_code=error.code)
    return replace(failure, not_before=not_before, last_failure_at=now)


def _build_feed_alert(feed: Feed, state: FailureState | None) -> tuple[str, str] | None:
    """Return the title and body of the alert for the change from the feed's stored state to `state`."""
    masked_url = mask_url_secrets(feed.url)
    if state and state.gone and not (feed.failure and feed.failure.gone):
        return tr(f"{feed.name} is gone", f"{feed.name} 已关闭"), f"{masked_url}\n{state.error}"
    if state and health.has_become_persistent(feed.failure, state):
        title = tr(f"{feed.name} keeps failing", f"{feed.name} 持续出错")
        retry_policy = tr("It will be retried until it recovers.", "在它恢复之前会继续重试。")
        return title, f"{masked_url}\n{state.error}\n{retry_policy}"
    if health.has_recovered(feed.failure, state):
        return tr(f"{feed.name} works again", f"{feed.name} 已恢复"), masked_url
    return None


def _update_network_health(db: Database, router: Router, is_network_down: bool, now: float) -> None:
    previous_state = FailureState.from_json(db.get_meta("network"))
    current_state = (
        health.record_failure(previous_state, describe_network_failure(), now, code="network_down")
        if is_network_down
        else None
    )
    if current_state != previous_state:
        db.set_meta("network", current_state and current_state.to_json())
    if health.has_become_persistent(previous_state, current_state):
        title = tr("No feed can be reached", "所有订阅源都无法访问")
        outbox_store.enqueue_system_message(
            db, router.all_channel_names, title, describe_network_failure(), now
        )
    elif health.has_recovered(previous_state, current_state):
        title = tr("Feeds can be reached again", "订阅源已恢复访问")
        body = tr("Checks continue as usual.", "检查已恢复正常。")
        outbox_store.enqueue_system_message(db, router.all_channel_names, title, body, now)
