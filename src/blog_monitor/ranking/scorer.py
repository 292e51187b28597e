"""Relevance scores for the posts that share one statement of interests. docs/interests.md has the method."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from blog_monitor.core.records import Post
from blog_monitor.core.redaction import redact_secrets
from blog_monitor.core.scores import Score, ScoreBasis, ScoringDocument
from blog_monitor.models.embeddings import Array, Embedder, normalize_rows
from blog_monitor.ranking.calibration import Calibration, compute_sigmoid, fit_calibration
from blog_monitor.ranking.relevance import MAX_TOPICS, TopicLogOdds
from blog_monitor.ranking.similarity import NeighborGraph, center_vectors, compute_topic_z_scores
from blog_monitor.ranking.topics import mentions_topic, parse_topics

# Without interests, the share of posts that may be skipped grows from 0 to 1 between these rating counts.
MIN_RATING_COUNT, FULL_RATING_COUNT = 8, 20
_MAX_RATINGS_PER_DISLIKE = 4  # Likes beyond this ratio do not count: they do not show what to skip.

_TARGET_RECALL = 0.95
# A model misreads some posts entirely, so the relevant values have a heavier tail than a normal distribution.
_COMBINED_TARGET_RECALLS = (0.995, 0.99)  # Without ratings, and from FULL_RATING_COUNT on.
_PRIOR_RELEVANT_Z_SCORE = 1.5
_STRONG_MATCH_Z_SCORE = 3.0
_EXCLUSION_Z_SCORE = NormalDist().inv_cdf(0.99)
_INTEREST_WEIGHT_IN_RATINGS = 10  # The stated interests weigh as much as this many ratings.
_CENTROID_PRIOR_WEIGHT = 2
_PROBIT_SCALE = 1.7  # sigmoid(1.7 x) approximates the normal distribution function.
_PROTECTED_MARGIN = 1.5  # In standard deviations, like every margin. Its score is not uncertain.
_MAX_MARGIN = 10.0
_PRIOR_LOG_ODDS = (-2.0, 1.0)  # Of another post and of a relevant one.
_LOG_ODDS_WEIGHT = 3.0
_EXCLUSION_LOG_ODDS = math.log(20)  # An excluded topic overrides an included one, so it needs odds of 20:1.


class Scorer:
    """Scores the posts among `documents`, which also include the rated and recent posts for calibration."""

    def __init__(
        self, interests: str, documents: Sequence[ScoringDocument], embedder: Embedder | None
    ) -> None:
        """Without `embedder`, only the posts in `log_odds` have a score."""
        self._topics, self._documents = parse_topics(redact_secrets(interests)), documents
        self._indices = {document.post_id: index for index, document in enumerate(documents)}
        self._labels = np.array([document.is_liked for document in documents], dtype=float)  # None is NaN.
        self._rated_indices = np.flatnonzero(~np.isnan(self._labels))
        self._z_scores = np.zeros((len(documents), len(self._topics.included + self._topics.excluded)))
        self._values = np.zeros(len(documents))
        self._vectors: Array | None = None
        self._calibration: Calibration | None = None
        self._combined_calibration: Calibration | None = None
        self._model_name = ""
        self.log_odds: dict[int, TopicLogOdds] = {}  # By post ID. Takes effect after `fit_log_odds`.
        if embedder:
            self._vectors = embedder.embed_texts([document.full_text for document in documents])
            self._fit_embeddings(embedder, self._vectors)

    @property
    def has_ratings(self) -> bool:
        return len(self._rated_indices) > 0

    def get_embedding(self, post_id: int) -> list[float] | None:
        return None if self._vectors is None else self._vectors[self._indices[post_id]].tolist()

    def fit_log_odds(self, model_name: str) -> None:
        """Calibrate the combined evidence, on `log_odds` and on what that model gave for earlier posts."""
        self._model_name = model_name
        log_odds = {
            document.post_id: document.log_odds
            for document in self._documents
            if document.model_name == model_name
        } | {post_id: result.included for post_id, result in self.log_odds.items()}
        values = {
            self._indices[post_id]: self._combine_evidence(self._values[self._indices[post_id]], value)
            for post_id, value in log_odds.items()
            if value is not None
        }
        embedding_means = self._calibration.means if self._calibration else (0.0, 0.0)
        prior_means = [*map(self._combine_evidence, embedding_means, _PRIOR_LOG_ODDS)]
        recall = float(np.interp(len(self._rated_indices), (0, FULL_RATING_COUNT), _COMBINED_TARGET_RECALLS))
        self._combined_calibration = fit_calibration(
            np.array([*values.values()]), self._labels[[*values]], prior_means, recall
        )

    def compute_score(self, post_id: int) -> Score | None:
        """Return None if there is neither an embedding nor log-odds."""
        index = self._indices[post_id]
        log_odds = self.log_odds.get(post_id) if self._combined_calibration else None
        if self._vectors is None and not (log_odds and len(self._topics.included) <= MAX_TOPICS):
            return None
        basis, reference = self._find_nearest_reference(index)
        margin = _MAX_MARGIN
        if log_odds and log_odds.included is not None and self._combined_calibration:
            value = self._combine_evidence(self._values[index], log_odds.included)
            margin = self._combined_calibration.compute_margin(value)
        elif self._calibration:
            margin = self._calibration.compute_margin(self._values[index])
        if basis != "dislike" and self._is_protected(index):
            margin = max(margin, _PROTECTED_MARGIN)
        for topic, exclusion_margin in self._compute_exclusion_margins(index, log_odds).items():
            if exclusion_margin < margin:
                margin = exclusion_margin
                if margin < 0 or not self._calibration:
                    basis, reference = "excluded_topic", topic
        score = Score(float(compute_sigmoid(_PROBIT_SCALE * margin)), basis, reference)
        return replace(score, model_name=self._model_name, log_odds=log_odds.included) if log_odds else score

    def _fit_embeddings(self, embedder: Embedder, vectors: Array) -> None:
        included, excluded = self._topics.included, self._topics.excluded
        graph = NeighborGraph(vectors)
        self._z_scores = compute_topic_z_scores(embedder, vectors, included + excluded)
        self._topic_similarities = vectors @ embedder.embed_texts(included).T
        rating_count = len(self._rated_indices)
        if not included and not rating_count:
            return
        rating_share = 1.0
        if included:
            best_z_scores = self._z_scores[:, : len(included)].max(axis=1, keepdims=True)
            rating_weight = min(rating_count, FULL_RATING_COUNT)
            rating_share = rating_weight / (rating_weight + _INTEREST_WEIGHT_IN_RATINGS)
            self._values += (1 - rating_share) * graph.smooth_features(best_z_scores)[:, 0]
        if rating_count:
            features = normalize_rows(graph.smooth_features(center_vectors(vectors)))
            self._values += rating_share * self._compute_rating_values(features)
        # The expected maximum of an unrelated post's z-scores (Blom's approximation): 0 for one topic.
        null_mean = NormalDist().inv_cdf((len(included) - 0.375) / (len(included) + 0.25)) if included else 0
        relevant_mean = max(_PRIOR_RELEVANT_Z_SCORE, null_mean + _PRIOR_RELEVANT_Z_SCORE / 2)
        prior_means = [(1 - rating_share) * mean for mean in (null_mean, relevant_mean)]
        self._calibration = fit_calibration(self._values, self._labels, prior_means, _TARGET_RECALL)
        if not included:
            self._calibration = self._limit_skipped_share(self._calibration)
        elif not rating_count:  # Below zero, a post is nearer to the average baseline topic.
            self._calibration = replace(self._calibration, threshold=max(self._calibration.threshold, 0.0))

    def _compute_rating_values(self, features: Array) -> Array:
        """Project on the difference of the class centroids. A rated post is left out of its own centroid."""
        is_liked = self._labels[self._rated_indices] == 1
        weights = np.where(
            is_liked,
            1 / (is_liked.sum() + _CENTROID_PRIOR_WEIGHT),
            -1 / ((~is_liked).sum() + _CENTROID_PRIOR_WEIGHT),
        )
        rated_features = features[self._rated_indices]
        values = features @ (weights @ rated_features)
        values[self._rated_indices] -= weights * (rated_features**2).sum(axis=1)
        return values / max(values.std(), 1e-6)

    def _limit_skipped_share(self, calibration: Calibration) -> Calibration:
        dislike_count = int((self._labels == 0).sum())
        rating_count = min(len(self._rated_indices), _MAX_RATINGS_PER_DISLIKE * dislike_count)
        share = (rating_count - MIN_RATING_COUNT) / (FULL_RATING_COUNT - MIN_RATING_COUNT)
        limit = np.quantile(self._values, min(max(share, 0), 1), method="lower") - 0.01
        return replace(calibration, threshold=min(calibration.threshold, float(limit)))

    def _combine_evidence(self, embedding_value: float, log_odds: float) -> float:
        """asinh compresses a large model's log-odds, which are several times those of a small one."""
        deviation = self._calibration.deviation if self._calibration else 1.0
        return (embedding_value / deviation + _LOG_ODDS_WEIGHT * math.asinh(log_odds)) / math.sqrt(2)

    def _is_protected(self, index: int) -> bool:
        """A post is kept if it names or strongly matches an interest, or has no words to score."""
        text, included = self._documents[index].full_text, self._topics.included
        return (
            not any(map(str.isalpha, text))
            or any(mentions_topic(text, topic) for topic in included)
            or self._z_scores[index, : len(included)].max(initial=0) >= _STRONG_MATCH_Z_SCORE
        )

    def _compute_exclusion_margins(self, index: int, log_odds: TopicLogOdds | None) -> dict[str, float]:
        """Return a margin per excluded topic, negative if the post is about it."""
        included_z_scores, excluded_z_scores = np.split(self._z_scores[index], [len(self._topics.included)])
        # Embeddings confuse related topics, so alone they must also rank it above every included topic.
        threshold = included_z_scores.max(initial=_EXCLUSION_Z_SCORE)
        topic_log_odds = log_odds.excluded if log_odds else {}
        return {
            topic: (_EXCLUSION_LOG_ODDS - 2 * topic_log_odds[topic] - z_score) / 2
            if topic in topic_log_odds
            else -_PROTECTED_MARGIN
            if mentions_topic(self._documents[index].title, topic)
            else threshold - z_score
            for topic, z_score in zip(self._topics.excluded, excluded_z_scores, strict=True)
        }

    def _find_nearest_reference(self, index: int) -> tuple[ScoreBasis, str]:
        """Return the most similar included topic or rated post."""
        included = self._topics.included
        if self._vectors is None:
            return "interest", ", ".join(included)
        rated_indices = self._rated_indices[self._rated_indices != index]
        similarities = np.concatenate(
            [self._topic_similarities[index], self._vectors[rated_indices] @ self._vectors[index]]
        )
        if not len(similarities):
            return "interest", ""
        if (nearest := int(similarities.argmax())) < len(included):
            return "interest", included[nearest]
        document = self._documents[rated_indices[nearest - len(included)]]
        return "like" if document.is_liked else "dislike", document.title


def build_log_odds_scorers(posts: Sequence[Post]) -> dict[int, Scorer]:
    """Return scorers by post ID that use neither the state nor the embedding model."""
    documents = [ScoringDocument(post.id, post.title, post.text) for post in posts]
    scorers = {
        interests: Scorer(interests, documents, None) for interests in {post.interests for post in posts}
    }
    return {post.id: scorers[post.interests] for post in posts if post.interests.strip()}
