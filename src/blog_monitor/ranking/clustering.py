"""Groups posts from different feeds that report the same event, by their text.

Two posts match if they share enough terms and nothing distinguishes their events. A wrong merge is worse
than a missed one, so any single conflict prevents a match.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from blog_monitor.core.health import HOUR
from blog_monitor.ranking.story_features import StoryFeatures, extract_features

MAX_TIME_DIFFERENCE = 72 * HOUR
MIN_SIMILARITY = 0.45
MIN_TITLE_ONLY_SIMILARITY = 0.6
MIN_SHARED_WEIGHT = 4.0  # In words.
MIN_TITLE_TERMS = 3  # A shorter title, such as "Hello world", identifies no event.
MAX_STORY_SIZE = 20
_MAX_POSTINGS = 30  # With _MAX_CANDIDATES, bounds the work per post.
_MAX_CANDIDATES = 8


class StoryCandidate(NamedTuple):
    feed: object
    title: str
    text: str
    published: float | None = None


def group_stories(posts: Sequence[StoryCandidate]) -> list[list[int]]:
    """Partition the indices of `posts`, in order. Every two posts of a group match and differ in feed."""
    if len({post.feed for post in posts}) < 2:
        return [[index] for index in range(len(posts))]
    features = [extract_features(post.title[:300], post.text[:400]) for post in posts]
    groups: list[list[int]] = []
    postings: dict[str, list[int]] = defaultdict(list)  # Title term -> group indices.

    def is_match(index: int, other_index: int) -> bool:
        post, other_post = posts[index], posts[other_index]
        time_difference = post.published and other_post.published and post.published - other_post.published
        return (
            post.feed != other_post.feed
            and abs(time_difference or 0) <= MAX_TIME_DIFFERENCE
            and _is_similar(features[index], features[other_index])
            and not _has_conflict(features[index], features[other_index])
        )

    for index, post_features in enumerate(features):
        terms = sorted(post_features.title_terms)
        candidates = Counter(group for term in terms for group in postings[term][-_MAX_POSTINGS:])
        group_index = next(
            (
                candidate
                for candidate, _ in candidates.most_common(_MAX_CANDIDATES)
                if len(groups[candidate]) < MAX_STORY_SIZE
                and all(is_match(index, member) for member in groups[candidate])
            ),
            len(groups),
        )
        if group_index == len(groups):
            groups.append([])
        groups[group_index].append(index)
        for term in terms:
            postings[term].append(group_index)
    return groups


def _get_term_weight(term: str) -> float:
    """Chinese bigrams overlap, so one counts as less than a word."""
    return 0.7 if re.match(r"[\u2e80-\ud7af]", term) else 1.0


def _compute_cosine(first: frozenset[str], second: frozenset[str]) -> float:
    return len(first & second) / (math.sqrt(len(first) * len(second)) or 1)


def _is_similar(first: StoryFeatures, second: StoryFeatures) -> bool:
    shared_terms = first.terms & second.terms
    if len(shared_terms) < MIN_SHARED_WEIGHT or sum(map(_get_term_weight, shared_terms)) < MIN_SHARED_WEIGHT:
        return False
    if min(len(first.title_terms), len(second.title_terms)) < MIN_TITLE_TERMS:
        return False
    if not (first.text_terms and second.text_terms):
        return _compute_cosine(first.title_terms, second.title_terms) >= MIN_TITLE_ONLY_SIMILARITY
    # The fraction of each title that the other post mentions.
    coverage = min(
        len(post.title_terms & shared_terms) / (len(post.title_terms) or 1) for post in (first, second)
    )
    has_common_detail = bool(first.text_terms & second.text_terms) and all(
        len(post.text_terms & shared_terms) >= 2 for post in (first, second)
    )
    similarity = (coverage + _compute_cosine(first.terms, second.terms)) / 2
    return has_common_detail and similarity >= MIN_SIMILARITY


def _has_conflict(first: StoryFeatures, second: StoryFeatures) -> bool:
    pairs = (first, second), (second, first)
    return (
        first.qualifiers != second.qualifiers
        or bool(first.events and second.events and first.events.isdisjoint(second.events))
        # A release is often implied ("Kestrel 4.0 brings..."). Another event must be mentioned by both.
        or any(post.events - {"release"} - other.mentioned_events for post, other in pairs)
        or any(post.versions - other.numbers and other.all_versions for post, other in pairs)
        or all(post.title_numbers - other.numbers for post, other in pairs)
        or all(post.all_versions - other.all_versions for post, other in pairs)
        or bool(first.figures and second.figures and first.figures.isdisjoint(second.figures))
        or any(post.names - other.terms for post, other in pairs)
        or _has_different_claims(first, second)
    )


def _has_different_claims(first: StoryFeatures, second: StoryFeatures) -> bool:
    """If each title says something that the other post lacks, require evidence that only wording differs."""
    first_terms, second_terms = _find_unique_terms(first, second), _find_unique_terms(second, first)
    if not (first_terms and second_terms):
        return False
    # A term that the post's own text repeats is its subject, rather than a choice of wording.
    has_unique_subject = bool(first_terms & first.text_terms or second_terms & second.text_terms)
    has_same_event = bool(first.events & second.events)
    if _compute_cosine(first.title_terms, second.title_terms) >= 0.5:
        return has_unique_subject or not has_same_event  # "Prices rise in Japan" and "... in Brazil".
    return not (has_same_event or first.figures & second.figures)


def _find_unique_terms(post: StoryFeatures, other: StoryFeatures) -> set[str]:
    """A bigram that spans two Chinese words depends on word order, so both characters must be absent."""
    return {term for term in post.title_terms - other.terms if other.chinese_characters.isdisjoint(term)}
