"""Poll and classify: from feed URLs to stored posts."""

from collections.abc import Container, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from urllib.parse import urlsplit

from blog_monitor.core.entries import CacheValidators, Entry, Evidence, ParsedSource
from blog_monitor.core.errors import FeedError
from blog_monitor.core.i18n import tr
from blog_monitor.core.pages import PageState
from blog_monitor.core.progress import track_progress
from blog_monitor.sources.classification import select_published_since
from blog_monitor.sources.entry_builder import build_excerpt, get_searchable_text, get_text_prefix
from blog_monitor.sources.evidence import PAUSED, describe_evidence
from blog_monitor.sources.html_text import extract_plain_text
from blog_monitor.sources.matching import remove_duplicates
from blog_monitor.sources.polling import PollTarget, poll_feeds
from blog_monitor.sources.readers import classify_source, select_reader
from blog_monitor.store import feeds, pauses, posts, suppressions
from blog_monitor.store.database import Database
from blog_monitor.store.feeds import Feed
from blog_monitor.store.posts import PostRecord

MAX_NEW_TEXT_LENGTH = 20_000
FEEDS_PER_TRANSACTION = 250
POSTS_PER_TRANSACTION = 5_000
CHARACTERS_PER_TRANSACTION = 20_000_000
MAX_VALIDATOR_AGE_SECONDS = 23 * 3600  # A day, less a margin for a scheduler's jitter.


@dataclass(frozen=True)
class FeedUpdate:
    """The classified result of polling one feed. `feed` has the updated title and cache validators."""

    feed: Feed
    error: FeedError | None = None
    moved_to: str | None = None
    is_first_check: bool = False
    page_state: PageState | None = None  # Set if a page was read.
    new: list[PostRecord] = field(default_factory=list)
    old: list[tuple[PostRecord, Evidence | None]] = field(default_factory=list)  # None at the first check.
    edited: list[tuple[int, PostRecord, Evidence]] = field(default_factory=list)
    replayed: list[PostRecord] = field(default_factory=list)


def ingest_feeds(
    db: Database, due_feeds: Sequence[Feed], now: float, *, replay_feed_ids: Container[int] = ()
) -> dict[int, FeedError]:
    """Poll `due_feeds` and store their entries. Return the errors by feed ID.

    For a dry run, every current entry of the feeds in `replay_feed_ids` is queued for a decision.
    """
    errors, moved_urls = {}, {}
    batch: list[FeedUpdate] = []
    post_count = character_count = 0
    for update in _fetch_updates(db, due_feeds, now, replay_feed_ids):
        if update.error:
            errors[update.feed.id] = update.error
        if update.moved_to:
            moved_urls[update.feed.id] = update.moved_to
        batch.append(update)
        post_count += len(update.new) + len(update.old) + len(update.edited)
        character_count += sum(len(record.searchable_text) for record in update.new + update.replayed)
        if (
            len(batch) >= FEEDS_PER_TRANSACTION
            or post_count >= POSTS_PER_TRANSACTION
            or character_count >= CHARACTERS_PER_TRANSACTION
        ):
            _store_updates(db, batch, now)
            batch, post_count, character_count = [], 0, 0
    _store_updates(db, batch, now)
    with db.transaction():
        for feed_id, url in moved_urls.items():
            feeds.change_feed_url(db, feed_id, url)
    return errors


def is_refresh_due(feed: Feed, now: float) -> bool:
    """Whether to omit the cache validators, because the next check would come too late to do so."""
    if feed.refreshed_at is None or feed.checked_at is None or now < feed.refreshed_at:
        return True
    next_check_at = now + max(0, now - feed.checked_at)
    return next_check_at - feed.refreshed_at > MAX_VALIDATOR_AGE_SECONDS


def _fetch_updates(
    db: Database, due_feeds: Sequence[Feed], now: float, replay_feed_ids: Container[int]
) -> Iterator[FeedUpdate]:
    """Fetch the feeds and classify their entries. Writes nothing."""
    feeds_by_url = {feed.url: feed for feed in due_feeds}
    targets = []
    for feed in due_feeds:
        validators = CacheValidators() if feed.id in replay_feed_ids else feed.validators
        reader, is_first_check = select_reader(feed.page_state), feed.first_success_at is None
        targets.append(PollTarget(feed.url, validators, is_refresh_due(feed, now), reader, is_first_check))
    results = poll_feeds(targets, now)
    with closing(results), track_progress(tr("Checking feeds", "正在检查订阅源"), len(due_feeds)) as advance:
        for result in results:
            feed = feeds_by_url[result.url]
            if result.error:
                yield FeedUpdate(feed, result.error)
            else:
                refreshed_at = now if is_refresh_due(feed, now) else feed.refreshed_at
                feed = replace(feed, validators=result.validators, refreshed_at=refreshed_at)
                update = FeedUpdate(feed, moved_to=result.moved_to)
                if result.document:
                    update = _classify_document(db, update, result.document, now, feed.id in replay_feed_ids)
                yield update
            advance()


def _classify_document(
    db: Database, update: FeedUpdate, document: ParsedSource, now: float, replay: bool
) -> FeedUpdate:
    feed, is_first_check = update.feed, update.feed.first_success_at is None
    title = document.title or feed.title or urlsplit(document.site_url or feed.url).hostname or ""
    classified = classify_source(
        document,
        feed.page_state,
        posts.list_stored_entries(db, feed.id),
        now=now,
        started_at=feed.first_success_at,
    )
    new_entries, old_entries = (
        ([], classified.old + classified.new)
        if is_first_check and feed.silent_first_check
        else (classified.new, classified.old)
    )
    if (
        is_first_check
        and feed.added_at
        and (recent_entries := select_published_since(classified, feed.added_at, now))
    ):
        announced_entries = dict.fromkeys(recent_entries + new_entries)
        new_entries, old_entries = (
            list(announced_entries),
            [entry for entry in old_entries if entry not in announced_entries],
        )
    paused_entries = _select_paused_entries(db, feed, new_entries, now)
    new_entry_set = set(new_entries)
    current_entries = remove_duplicates(document.entries) if replay else ()
    return replace(
        update,
        feed=replace(feed, title=title, site_url=document.site_url),
        page_state=document.page.state if document.page else None,
        is_first_check=is_first_check,
        new=[_build_record(entry, is_new=True) for entry in new_entries if entry not in paused_entries],
        old=[
            (_build_record(entry), None if is_first_check else classified.evidence[entry])
            for entry in old_entries
        ]
        + [(_build_record(entry), Evidence(PAUSED, {})) for entry in new_entries if entry in paused_entries],
        edited=[
            (post_id, _build_record(entry), classified.evidence[entry])
            for post_id, entry in classified.edited
        ],
        replayed=[
            _build_record(entry, is_new=True) for entry in current_entries if entry not in new_entry_set
        ],
    )


def _select_paused_entries(
    db: Database, feed: Feed, new_entry_set: Sequence[Entry], now: float
) -> set[Entry]:
    # Read again, because the feed may have been resumed since the check began.
    current_pauses = feeds.get_feed(db, feed.id).pauses if feed.pauses else ()
    return {entry for pause in current_pauses for entry in new_entry_set if pause.covers_entry(entry, now)}


def _build_record(entry: Entry, *, is_new: bool = False) -> PostRecord:
    # The record has no markup, so that a batch does not retain whole feeds in memory.
    return PostRecord(
        entry.guid,
        entry.link,
        entry.title,
        entry.published,
        entry.text_hash,
        text=extract_plain_text(entry.body, MAX_NEW_TEXT_LENGTH) if is_new else get_text_prefix(entry),
        excerpt=build_excerpt(entry) if is_new else None,
        searchable_text=get_searchable_text(entry) if is_new else "",
    )


def _store_updates(db: Database, batch: Sequence[FeedUpdate], now: float) -> None:
    """Store posts and cache validators atomically: validators alone would lose the posts to a 304."""
    with db.transaction():
        feeds.save_poll_results(db, (update.feed for update in batch), now)
        feeds.save_added_time(db, (update.feed.id for update in batch if not update.feed.added_at), now)
        for update in batch:
            feed_id = update.feed.id
            if update.feed.pauses and not update.error:
                pauses.delete_ended_pauses(db, feed_id, now)
            if update.is_first_check:
                feeds.save_first_success(db, feed_id, now)
            if update.page_state:
                feeds.save_page_state(db, feed_id, update.page_state)
            for original_id, record, evidence in update.edited:
                posts.update_post(db, original_id, record)
                post_id = posts.insert_post(db, feed_id, record, now, is_copy=True)
                suppressions.add_suppression(db, post_id, describe_evidence(evidence), evidence, original_id)
            for record, backfill_evidence in update.old:
                post_id = posts.insert_post(db, feed_id, record, now)
                if backfill_evidence:
                    reason = describe_evidence(backfill_evidence)
                    suppressions.add_suppression(db, post_id, reason, backfill_evidence)
            for record in update.new:
                posts.insert_post(db, feed_id, record, now, is_new=True)
            for record in update.replayed:
                posts.insert_post(db, feed_id, record, now, is_new=True, is_copy=True)
