"""Queries for the keywords and interests of tags."""

from collections.abc import Mapping
from dataclasses import replace

from blog_monitor.store.database import Database
from blog_monitor.store.feeds import Feed, FeedOptions, parse_options, serialize_options


def load_tag_rules(db: Database) -> dict[str, FeedOptions]:
    """Return the rules by case-folded tag. Only `include`, `exclude` and `interests` are set."""
    rows = db.execute("SELECT tag, options FROM tag_rules WHERE options NOTNULL")
    return {tag: parse_options(options) for tag, options in rows}


def save_tag_rules(db: Database, tag: str, rules: FeedOptions, now: float) -> None:
    """Cleared rules keep their row, so that a merge does not restore them."""
    row = (tag.casefold(), serialize_options(rules), now)
    db.execute("INSERT OR REPLACE INTO tag_rules VALUES (?, ?, ?)", row)


def apply_tag_rules(feed: Feed, rules_by_tag: Mapping[str, FeedOptions]) -> Feed:
    """Exclusions add up. The feed's own `include` and `interests` take priority over those of its tags."""
    options = feed.options
    tag_rules = [
        rules_by_tag[tag] for tag in sorted({*map(str.casefold, options.tags)}) if tag in rules_by_tag
    ]
    if not tag_rules:
        return feed
    include = tuple(dict.fromkeys(keyword for rules in tag_rules for keyword in rules.include))
    exclude = tuple(dict.fromkeys(keyword for rules in (options, *tag_rules) for keyword in rules.exclude))
    interests = "; ".join(dict.fromkeys(rules.interests for rules in tag_rules if rules.interests))
    options = replace(
        options, include=options.include or include, exclude=exclude, interests=options.interests or interests
    )
    return replace(feed, options=options)
