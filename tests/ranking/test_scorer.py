import json
import random
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blog_monitor.core.scores import ScoringDocument
from blog_monitor.ranking.calibration import fit_calibration
from blog_monitor.ranking.relevance import TopicLogOdds
from blog_monitor.ranking.scorer import MIN_RATING_COUNT, Scorer

ROWS = json.loads((Path(__file__).parents[2] / "benchmarks/data/wordings.json").read_text("utf-8"))["posts"]


def get_ids(*tags):
    return {index for index, row in enumerate(ROWS) if set(tags) & set(row["tags"])}


def build_scorer(interests, embedder, ratings=None):
    documents = [
        ScoringDocument(index, row["title"], row["text"], (ratings or {}).get(index))
        for index, row in enumerate(ROWS)
    ]
    return Scorer(interests, documents, embedder)


def get_kept_ids(scorer):
    return {index for index in range(len(ROWS)) if scorer.compute_score(index).is_relevant}


@pytest.mark.parametrize("interests", ["cooking and travel", "我想看美食和旅行方面的文章"])
def test_interests_filter_posts_in_both_languages(embedder, interests):
    kept_ids = get_kept_ids(build_scorer(interests, embedder))
    assert len(kept_ids & get_ids("cooking", "travel")) >= 8
    assert len(kept_ids - get_ids("cooking", "travel")) < 10


def test_excluded_topic_skips_only_its_posts(embedder):
    scorer = build_scorer("everything except personal finance", embedder)
    skipped_ids = set(range(len(ROWS))) - get_kept_ids(scorer)
    assert len(skipped_ids) >= 4 and skipped_ids <= get_ids("money")
    score = scorer.compute_score(min(skipped_ids))
    assert (score.basis, score.reference) == ("excluded_topic", "personal finance")


@pytest.mark.parametrize(("interests", "is_relevant"), [("baking", True), ("politics", False)])
def test_single_post_is_scored(embedder, interests, is_relevant):
    document = ScoringDocument(7, "My sourdough finally rose", "A warmer proof gave the bread a dark crust.")
    assert Scorer(interests, [document], embedder).compute_score(7).is_relevant == is_relevant


def test_feed_with_only_relevant_posts_is_kept(embedder):
    documents = [ScoringDocument(i, ROWS[i]["title"], ROWS[i]["text"]) for i in get_ids("cooking")]
    scorer = Scorer("food", documents, embedder)
    assert all(scorer.compute_score(document.post_id).is_relevant for document in documents)


@pytest.mark.parametrize("title", ["Zxqv ships today", "", "🎉 2026"])
def test_post_that_names_topic_or_has_no_words_is_kept(embedder, title):
    assert Scorer("Zxqv", [ScoringDocument(1, title, "")], embedder).compute_score(1).is_relevant


@pytest.mark.parametrize("seed", range(10))
def test_few_ratings_skip_nothing(embedder, seed):
    generator = random.Random(seed)
    rated_ids = generator.sample(range(len(ROWS)), generator.randint(1, MIN_RATING_COUNT))
    scorer = build_scorer("", embedder, {index: index in get_ids("web", "tuning") for index in rated_ids})
    assert len(get_kept_ids(scorer)) == len(ROWS)


def test_likes_alone_rank_but_skip_nothing(embedder):
    scorer = build_scorer("", embedder, dict.fromkeys(range(25), True))
    assert len(get_kept_ids(scorer)) == len(ROWS)
    liked_id, *similar_ids = get_ids("cooking")
    scorer = build_scorer("", embedder, {liked_id: True})
    best_id = max(set(range(len(ROWS))) - {liked_id}, key=lambda index: scorer.compute_score(index).value)
    assert best_id in similar_ids
    assert scorer.compute_score(best_id).reference == ROWS[liked_id]["title"]


def test_ratings_filter_without_interests(embedder):
    relevant_ids = get_ids("cooking", "travel")
    kept_ids = get_kept_ids(build_scorer("", embedder, {i: i in relevant_ids for i in range(0, 40, 2)}))
    assert kept_ids >= relevant_ids and len(kept_ids - relevant_ids) < 12


@pytest.mark.parametrize("has_embedder", [True, False])
@pytest.mark.parametrize("magnitude", [5, 20])
def test_log_odds_decide_for_small_and_large_models(embedder, has_embedder, magnitude):
    scorer = build_scorer("front-end development", embedder if has_embedder else None)
    scorer.log_odds = {i: TopicLogOdds(magnitude if i in get_ids("web") else -magnitude) for i in range(40)}
    scorer.fit_log_odds("model")
    assert get_kept_ids(scorer) == get_ids("web")


def test_score_is_none_without_evidence():
    assert build_scorer("chess", None).compute_score(0) is None


@pytest.mark.parametrize("separation", [1, 2, 4])
def test_threshold_keeps_most_relevant_values(separation):
    generator, recalls = np.random.default_rng(0), []
    for _ in range(20):
        is_relevant = generator.random(200) < 0.3
        values = generator.normal(size=200) + separation * is_relevant
        labels = np.where(np.arange(200) < 20, is_relevant, np.nan)
        recalls.append(
            (values[is_relevant] >= fit_calibration(values, labels, [0, 0], 0.95).threshold).mean()
        )
    assert np.mean(recalls) > 0.9


@given(st.lists(st.tuples(st.floats(-50, 50), st.sampled_from([0, 1, np.nan])), max_size=30))
def test_calibration_is_finite(samples):
    values, labels = np.array(samples, dtype=float).reshape(-1, 2).T
    assert np.isfinite(fit_calibration(values, labels, [0, 1.5], 0.95).compute_margin(0.0))


def test_excluded_topic_in_title_skips_among_few_posts(embedder):
    titles = ["A doorbell on Zigbee", "Baking in winter"]
    documents = [ScoringDocument(index, title, "") for index, title in enumerate(titles)]
    scorer = Scorer("baking and gadgets, no Zigbee", documents, embedder)
    assert [scorer.compute_score(index).is_relevant for index in range(2)] == [False, True]
