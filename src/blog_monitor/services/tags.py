"""Tags, with the keywords and interests that apply to their feeds."""

import time
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, TypedDict, Unpack

from blog_monitor.core.errors import SettingsError
from blog_monitor.core.i18n import tr
from blog_monitor.core.keywords import validate_keywords
from blog_monitor.settings import Settings
from blog_monitor.store import feeds, tags
from blog_monitor.store.database import Database
from blog_monitor.store.feeds import FeedOptions
from blog_monitor.store.state import open_state


class TagRuleChanges(TypedDict, total=False):
    """An absent field is unchanged, and an empty value clears it."""

    include: tuple[str, ...]
    exclude: tuple[str, ...]
    interests: str


@dataclass(frozen=True)
class TagSummary:
    name: str
    feed_count: int
    rules: FeedOptions  # `channels` is the tag's route.


def list_tags(settings: Settings) -> list[TagSummary]:
    """Return each tag that has a feed, a rule or a route."""
    with open_state(settings) as db:
        return list(summarize_tags(db, settings).values())


def set_tag_rules(settings: Settings, tag: str, **changes: Unpack[TagRuleChanges]) -> TagSummary:
    """The rules also apply to feeds that get `tag` later."""
    if not (tag := tag.strip()):
        raise SettingsError(tr("The tag is empty. Specify its name.", "标签为空，请写出标签的名称。"))
    validate_keywords([*changes.get("include", ()), *changes.get("exclude", ())])
    with open_state(settings, write=bool(changes)) as db:
        if changes:
            with db.transaction():
                rules = tags.load_tag_rules(db).get(tag.casefold(), FeedOptions())
                tags.save_tag_rules(db, tag, replace(rules, **changes), time.time())
        return summarize_tags(db, settings).get(tag.casefold(), TagSummary(tag, 0, FeedOptions()))


def summarize_tags(db: Database, settings: Settings) -> dict[str, TagSummary]:
    """Return the summaries by case-folded tag."""
    names_by_feed = [
        {name.casefold(): name for name in feed.options.tags}
        for feed in feeds.list_active_feeds(db, settings.feeds)
    ]
    feed_counts = Counter(tag for names in names_by_feed for tag in names)
    display_names = {tag: name for names in names_by_feed for tag, name in names.items()}
    rules_by_tag, routes = tags.load_tag_rules(db), feeds.load_routes(db)
    return {
        tag: TagSummary(
            display_names.get(tag, tag),
            feed_counts[tag],
            replace(rules_by_tag.get(tag, FeedOptions()), channels=tuple(routes.get(tag, ()))),
        )
        for tag in sorted({*feed_counts, *rules_by_tag, *routes})
    }


def serialize_tag(summary: TagSummary) -> dict[str, Any]:
    """Return one tag of the `tag --json` output."""
    return {
        "tag": summary.name,
        "feed_count": summary.feed_count,
        "include": summary.rules.include,
        "exclude": summary.rules.exclude,
        "interests": summary.rules.interests,
        "channels": summary.rules.channels,
    }
