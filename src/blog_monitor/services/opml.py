"""Import and export of subscriptions as OPML."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from blog_monitor.core.errors import SettingsError
from blog_monitor.core.i18n import tr
from blog_monitor.core.redaction import mask_url_secrets
from blog_monitor.core.urls import is_http_url
from blog_monitor.net.encoding import decode_document
from blog_monitor.services import opml_options
from blog_monitor.services.subscriptions import (
    FeedOptionChanges,
    validate_channel_names,
    validate_option_changes,
)
from blog_monitor.services.tags import summarize_tags
from blog_monitor.settings import Settings
from blog_monitor.sources.opml import Outline, read_opml, read_tag_rules, write_opml
from blog_monitor.store import feeds, pauses, tags
from blog_monitor.store.database import Database
from blog_monitor.store.feeds import Feed, FeedOptions
from blog_monitor.store.state import open_state


@dataclass(frozen=True)
class ImportResult:
    added_count: int
    existing_count: int
    invalid_count: int


@dataclass(frozen=True)
class OpmlExport:
    document: str
    feed_count: int
    has_masked_urls: bool


def is_opml_file(source: str) -> bool:
    """Some readers export their OPML as .xml, and Windows may add .txt."""
    if "://" in source:
        return False
    with suppress(OSError), Path(source).open("rb") as file:
        return "<opml" in decode_document(file.read(4096)).lower() or source.lower().endswith(".opml")
    return source.lower().endswith(".opml")


def import_opml(settings: Settings, path: Path, **changes: Unpack[FeedOptionChanges]) -> ImportResult:
    """Subscribe without fetching. The first check announces only posts published after the import."""
    outlines, invalid_count = read_opml(path)
    validate_option_changes(changes, len(outlines))
    extra_tags = changes.pop("tags", ())
    was_subscribed: dict[int, bool] = {}
    with open_state(settings, write=True) as db, db.transaction():
        validate_channel_names(db, settings, changes.get("channels", ()))
        _import_tag_rules(db, path)
        for outline in outlines:
            feed = feeds.get_or_create_feed(db, outline.url)
            was_subscribed.setdefault(feed.id, feed.subscribed)
            if outline.page_state and not (feed.subscribed or feed.first_success_at):
                feeds.save_source_kind(db, feed.id, outline.page_state)
            options = _import_feed_options(db, feed, outline, path)
            tag_names = tuple(dict.fromkeys((*feed.options.tags, *outline.tags, *extra_tags)))
            feed = replace(
                feed,
                title=feed.title or outline.title,
                subscribed=True,
                silent_first_check=feed.silent_first_check or not feed.subscribed,
                options=replace(replace(options, **changes), tags=tag_names),
            )
            feeds.save_subscription(db, feed)
        feeds.save_added_time(db, was_subscribed, time.time())
    existing_count = sum(was_subscribed.values())
    return ImportResult(len(was_subscribed) - existing_count, existing_count, invalid_count)


def _import_feed_options(db: Database, feed: Feed, outline: Outline, path: Path) -> FeedOptions:
    """Apply the outline's pause, and return the options of `feed` updated with the outline's."""
    if not outline.options:  # Another reader's file. It writes the URL as the title of an untitled feed.
        has_title = outline.title and not is_http_url(outline.title)
        return replace(feed.options, title=outline.title) if has_title else feed.options
    fields, is_paused, until = opml_options.decode_feed_options(outline.options, path)
    now = time.time()
    if is_paused and (until is None or until > now):
        pauses.start_pause(db, replace(feed, added_at=feed.added_at or now), until, now)
    return replace(feed.options, **fields)


def _import_tag_rules(db: Database, path: Path) -> None:
    stored_rules = tags.load_tag_rules(db)
    for tag, fields in opml_options.decode_tag_rules(read_tag_rules(path), path).items():
        if channel_names := fields.pop("channels", ()):
            feeds.save_route(db, tag, channel_names)
        if fields:
            rules = replace(stored_rules.get(tag.casefold(), FeedOptions()), **fields)
            tags.save_tag_rules(db, tag, rules, time.time())


def export_opml(settings: Settings, *, mask_secrets: bool) -> OpmlExport:
    """A backup needs complete URLs. Pass `mask_secrets` for output that is displayed."""
    with open_state(settings) as db:
        subscribed_feeds = feeds.list_active_feeds(db, settings.feeds)
        rules_by_tag = {tag: summary.rules for tag, summary in summarize_tags(db, settings).items()}
    outlines = [
        Outline(
            mask_url_secrets(feed.url) if mask_secrets else feed.url,
            feed.name,
            feed.options.tags,
            feed.page_state,
            opml_options.encode_feed_options(feed, time.time()),
        )
        for feed in subscribed_feeds
    ]
    has_masked_urls = [outline.url for outline in outlines] != [feed.url for feed in subscribed_feeds]
    return OpmlExport(
        write_opml(outlines, opml_options.encode_tag_rules(rules_by_tag)), len(outlines), has_masked_urls
    )


def save_opml(settings: Settings, path: Path) -> int:
    """Write the subscriptions to `path`, creating it with owner-only access. Return the feed count."""
    export = export_opml(settings, mask_secrets=False)
    try:
        path.touch(mode=0o600)
        path.write_text(export.document, encoding="utf-8")
    except OSError as error:
        raise SettingsError(
            tr(
                f"Cannot write {path}: {error.strerror}. Choose another path.",
                f"无法写入 {path}：{error.strerror}。请换一个路径。",
            )
        ) from None
    return export.feed_count
