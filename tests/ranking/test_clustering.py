import random

import pytest

from benchmarks.digest import evaluate_merges, load_labelled_posts
from blog_monitor.ranking import clustering
from blog_monitor.ranking.clustering import StoryCandidate, group_stories
from tests.support.user import DAY

TITLE, TEXT = "Kestrel search server gets a faster query engine", "The rewrite doubles indexing speed."


@pytest.mark.parametrize("split", ["tuning", "held_out"])
def test_precision_and_recall_in_any_order(split):
    rows = list(zip(*load_labelled_posts(split), strict=True))
    for seed in range(5):
        random.Random(seed).shuffle(rows)
        correct_count, wrong_count, missed_count = map(len, evaluate_merges(*zip(*rows, strict=True)))
        assert correct_count >= 0.95 * (correct_count + wrong_count)
        assert correct_count >= 0.55 * (correct_count + missed_count)


@pytest.mark.parametrize(
    ("feed", "published", "expected"),
    [(2, 2 * DAY, [[0, 1]]), (1, DAY, [[0], [1]]), (2, 5 * DAY, [[0], [1]])],
)
def test_story_requires_different_feeds_and_close_dates(feed, published, expected):
    posts = [StoryCandidate(1, TITLE, TEXT, DAY), StoryCandidate(feed, TITLE, TEXT, published)]
    assert group_stories(posts) == expected


def test_comparison_count_is_linear(monkeypatch):
    calls, is_similar = [], clustering._is_similar
    monkeypatch.setattr(clustering, "_is_similar", lambda *pair: calls.append(1) or is_similar(*pair))
    posts = [StoryCandidate(index, f"{TITLE} 1.{index}", TEXT) for index in range(1000)]
    posts += [StoryCandidate(-index, "Harbor City wins the league title", TEXT) for index in range(1, 1001)]
    assert sorted(index for group in group_stories(posts) for index in group) == list(range(2000))
    assert len(calls) <= 20 * len(posts)
