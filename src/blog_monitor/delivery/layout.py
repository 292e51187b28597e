"""Ranks the posts of a message, merges those that report one story, and arranges them in sections."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from blog_monitor.core.health import HOUR
from blog_monitor.core.records import Notification
from blog_monitor.ranking.clustering import StoryCandidate, group_stories

FEATURED_COUNT = 4
MAX_FEATURED_PER_FEED = 2
MAX_SHORT_MESSAGE_STORIES = 6  # Up to this count, every story is featured.
PROLIFIC_THRESHOLD = 5  # A feed with this many stories outside the featured ones is collapsed.
PROLIFIC_LINE_COUNT = 2
_DAY = 24 * HOUR
_SOURCE_BONUS = 0.05  # Per additional feed that reports a story, for up to three.
_NEUTRAL_SCORE = 0.5

Story = list[int]  # Indices of notifications, the best first.


@dataclass(frozen=True)
class Section:
    tag: str  # Empty for feeds without tags.
    stories: list[Story] = field(default_factory=list)
    collapsed: dict[object, list[int]] = field(default_factory=dict)  # The remainder of each prolific feed.


@dataclass(frozen=True)
class Layout:
    """Contains the index of each post exactly once."""

    featured: list[Story]
    sections: list[Section]


def rank_stories(notifications: Sequence[Notification]) -> list[Story]:
    """Return the stories, the featured ones first. System messages are omitted."""
    indices = [index for index, item in enumerate(notifications) if item.kind == "post"]
    posts = [notifications[index] for index in indices]
    priorities = _compute_priorities(posts)
    candidates = [
        StoryCandidate(_get_feed_key(post), post.title, post.summary, post.published) for post in posts
    ]
    groups = [sorted(group, key=lambda index: -priorities[index]) for group in group_stories(candidates)]
    groups.sort(key=lambda group: -priorities[group[0]] - _SOURCE_BONUS * min(len(group) - 1, 3))
    stories = [[indices[index] for index in group] for group in groups]
    featured = _select_featured(stories, notifications)
    return featured + [story for story in stories if story not in featured]


def build_layout(notifications: Sequence[Notification]) -> Layout:
    stories = rank_stories(notifications)
    featured = _select_featured(stories, notifications)
    remainder = stories[len(featured) :]
    story_counts = Counter(_get_feed_key(notifications[story[0]]) for story in remainder)
    line_counts: Counter[object] = Counter()
    sections: dict[str, Section] = {}
    for story in remainder:
        post = notifications[story[0]]
        feed_key, tag = _get_feed_key(post), next(iter(post.tags), "")
        section = sections.setdefault(tag.casefold(), Section(tag))
        is_prolific = story_counts[feed_key] >= PROLIFIC_THRESHOLD
        if is_prolific and line_counts[feed_key] >= PROLIFIC_LINE_COUNT and len(story) == 1:
            section.collapsed.setdefault(feed_key, []).append(story[0])
        else:
            line_counts[feed_key] += 1
            section.stories.append(story)
    return Layout(featured, sorted(sections.values(), key=lambda section: not section.tag))


def _get_feed_key(post: Notification) -> object:
    return post.feed_id or post.blog


def _select_featured(stories: list[Story], notifications: Sequence[Notification]) -> list[Story]:
    if len(stories) <= MAX_SHORT_MESSAGE_STORIES:
        return stories
    stories_by_feed: dict[object, list[Story]] = defaultdict(list)
    for story in stories:
        stories_by_feed[_get_feed_key(notifications[story[0]])].append(story)
    limit = MAX_FEATURED_PER_FEED if len(stories_by_feed) > 1 else FEATURED_COUNT
    eligible_indices = {
        story[0] for feed_stories in stories_by_feed.values() for story in feed_stories[:limit]
    }
    return [story for story in stories if story[0] in eligible_indices][:FEATURED_COUNT]


def _compute_priorities(posts: Sequence[Notification]) -> list[float]:
    """Return each post's score. Without one, recency and the rarity of its feed give at most 0.5."""
    newest_time = max((post.published or 0 for post in posts), default=0)
    post_counts = Counter(map(_get_feed_key, posts))

    def estimate_priority(post: Notification) -> float:
        recency = math.exp2(((post.published or newest_time) - newest_time) / (2 * _DAY))
        interval = post.feed_interval or _DAY / post_counts[_get_feed_key(post)]
        rarity = min(1, math.log1p(interval / HOUR) / math.log1p(30 * _DAY / HOUR))
        return _NEUTRAL_SCORE * (0.3 * recency + 0.7 * rarity)

    return [estimate_priority(post) if post.score is None else post.score for post in posts]
