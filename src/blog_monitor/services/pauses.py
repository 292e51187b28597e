"""Pauses and resumes feeds."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from blog_monitor.core.errors import SettingsError
from blog_monitor.core.i18n import tr
from blog_monitor.core.pauses import build_entry_key
from blog_monitor.core.progress import track_progress
from blog_monitor.services.selection import FeedSelector, select_feeds
from blog_monitor.settings import Settings
from blog_monitor.store import feeds, pauses
from blog_monitor.store.feeds import Feed
from blog_monitor.store.state import open_state


def pause_feeds(settings: Settings, selector: FeedSelector, *, until: float | None = None) -> list[Feed]:
    """Announce no post that the selected feeds publish before `until`, or else before `resume_feeds`."""
    now = time.time()
    if until is not None and not now < until < float("inf"):
        raise SettingsError(
            tr(
                "The end of a pause must be in the future. Use a later date.",
                "暂停的结束时间必须在将来，请换一个日期。",
            )
        )
    paused_feeds = []
    with open_state(settings, write=True) as db, db.transaction():
        for feed in select_feeds(db, selector, feeds.list_active_feeds(db, settings.feeds)):
            stored_feed = feeds.get_or_create_feed(db, feed.url)
            pauses.start_pause(db, stored_feed, until, now)
            paused_feeds.append(feeds.get_feed(db, stored_feed.id))
    return paused_feeds


def resume_feeds(settings: Settings, selector: FeedSelector) -> list[Feed]:
    """Return the selected feeds that were paused. Each is fetched, to record what its pause covered."""
    with open_state(settings) as db:
        selected_feeds = select_feeds(db, selector, feeds.list_active_feeds(db, settings.feeds))
    paused_feeds = [feed for feed in selected_feeds if feed.get_active_pause(time.time())]
    if not paused_feeds:
        return []
    keys_by_url = _fetch_entry_keys(paused_feeds)
    now, resumed_feeds = time.time(), []
    with open_state(settings, write=True) as db, db.transaction():
        for url, entry_keys in keys_by_url.items():
            feed = feeds.get_or_create_feed(db, url)
            ended_pauses = [
                replace(pause, ends_at=now, entry_keys=entry_keys) if pause.is_active(now) else pause
                for pause in feed.pauses
            ]
            pauses.save_pauses(db, feed.id, ended_pauses, now)
            resumed_feeds.append(feeds.get_feed(db, feed.id))
    return resumed_feeds


def _fetch_entry_keys(paused_feeds: Sequence[Feed]) -> dict[str, frozenset[str] | None]:
    """Return the keys of each feed's entries by its URL, or None if the request failed."""
    from blog_monitor.sources.polling import PollTarget, poll_feeds
    from blog_monitor.sources.readers import select_reader

    keys_by_url: dict[str, frozenset[str] | None] = {feed.url: None for feed in paused_feeds}
    targets = [PollTarget(feed.url, reader=select_reader(feed.page_state)) for feed in paused_feeds]
    with (
        closing(poll_feeds(targets, time.time())) as results,
        track_progress(tr("Checking feeds", "正在检查订阅源"), len(targets)) as advance,
    ):
        for result in results:
            if result.document:
                keys_by_url[result.url] = frozenset(map(build_entry_key, result.document.entries))
            advance()
    return keys_by_url
