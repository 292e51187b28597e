"""Queries for the pauses of feeds."""

from collections.abc import Iterable
from dataclasses import replace

from blog_monitor.core.pauses import Pause, serialize_pauses
from blog_monitor.store import feeds
from blog_monitor.store.database import Database
from blog_monitor.store.feeds import Feed

_DATED_POST_SAMPLE_SIZE = 5


def save_pauses(db: Database, feed_id: int, pauses: Iterable[Pause], now: float) -> None:
    sql = "UPDATE feeds SET pauses = ?, pauses_changed_at = ? WHERE id = ?"
    db.execute(sql, (serialize_pauses(pauses), now, feed_id))


def start_pause(db: Database, feed: Feed, until: float | None, now: float) -> None:
    """If `feed` is already paused, change only the end of its pause."""
    polled_at = feed.failure.since if feed.failure else feed.checked_at or feed.added_at or 0
    pause = feed.get_active_pause(now) or Pause(now, polled_at=polled_at)
    ended_pauses = [pause for pause in feed.pauses if not pause.is_active(now)]
    save_pauses(db, feed.id, [*ended_pauses, replace(pause, ends_at=until)], now)


def delete_ended_pauses(db: Database, feed_id: int, now: float) -> None:
    """Call after a successful poll that began at `now`."""
    pauses = feeds.get_feed(db, feed_id).pauses
    if (active_pauses := [pause for pause in pauses if pause.is_active(now)]) != list(pauses):
        db.execute("UPDATE feeds SET pauses = ? WHERE id = ?", (serialize_pauses(active_pauses), feed_id))


def is_polling_suspended(db: Database, feed: Feed, now: float) -> bool:
    """When a pause expires, only dates show what it covered. So a feed without dates is polled until then."""
    if not (pause := feed.get_active_pause(now)):
        return False
    if pause.ends_at is None or feed.failure:
        return True
    sql = "SELECT published FROM posts WHERE feed_id = ? ORDER BY id DESC LIMIT ?"
    return all(published for (published,) in db.execute(sql, (feed.id, _DATED_POST_SAMPLE_SIZE)))
