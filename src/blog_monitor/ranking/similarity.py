"""Vector operations on embeddings: similarity to topics, and smoothing over similar posts."""

from collections.abc import Sequence

import numpy as np

from blog_monitor.models.embeddings import Array, Embedder, normalize_rows

# Cosine similarity is not comparable across texts, so it is standardized against these topics.
_BASELINE_TOPICS = (
    "cooking, travel, health, music, programming, weather, gardening, history, parenting, crime, cars, "
    "books, fashion, pets, personal finance, sport, politics, science, photography, daily life, film, "
    "video games, education, business, housing, art, religion, gadgets, war, environment, "
    "烹饪, 旅行, 健康, 音乐, 编程, 天气, 园艺, 历史, 育儿, 犯罪, 汽车, 读书, 时尚, 宠物, 理财, "
    "运动, 政治, 科学, 摄影, 日常生活, 电影, 电子游戏, 教育, 商业, 住房, 艺术, 宗教, 数码产品, 战争, 环境"
)
_CENTERING_PRIOR_WEIGHT = 5  # Shrinks the mean of a few posts, which would otherwise cancel them.
_NEIGHBOR_COUNT = 10
_MAX_NEIGHBOR_CANDIDATES = 2000  # Keeps the neighbor search linear in the number of posts.
_SELF_WEIGHT = 0.4  # A neighbor's weight is its squared cosine similarity.
_SMOOTHING_STEPS = 3
_CHUNK_SIZE = 250


def compute_topic_z_scores(embedder: Embedder, vectors: Array, topics: Sequence[str]) -> Array:
    """Return a (post, topic) matrix of similarities, standardized per post over the baseline topics."""
    baseline = embedder.embed_texts(_BASELINE_TOPICS.split(", "))
    center = baseline.mean(axis=0)
    baseline_scores = vectors @ normalize_rows(baseline - center).T
    topic_scores = vectors @ normalize_rows(embedder.embed_texts(topics) - center).T
    deviations = np.maximum(baseline_scores.std(axis=1, keepdims=True), 1e-6)
    return (topic_scores - baseline_scores.mean(axis=1, keepdims=True)) / deviations


def center_vectors(vectors: Array) -> Array:
    """Subtract what all posts have in common."""
    return vectors - vectors.sum(axis=0) / (len(vectors) + _CENTERING_PRIOR_WEIGHT)


class NeighborGraph:
    """Links each post to its nearest neighbors. Averaging over them removes noise from short texts."""

    def __init__(self, vectors: Array) -> None:
        unit_vectors = normalize_rows(center_vectors(vectors))
        candidates = unit_vectors[:_MAX_NEIGHBOR_CANDIDATES]
        neighbor_count = min(_NEIGHBOR_COUNT, len(candidates))
        self._indices = np.empty((len(vectors), neighbor_count), dtype=int)
        self._weights = np.empty((len(vectors), neighbor_count), dtype=np.float32)
        for start in range(0, len(vectors), _CHUNK_SIZE):
            rows = slice(start, start + _CHUNK_SIZE)
            similarities = unit_vectors[rows] @ candidates.T
            np.fill_diagonal(similarities[:, start:], 0)
            self._indices[rows] = np.argpartition(similarities, -neighbor_count)[:, -neighbor_count:]
            self._weights[rows] = np.take_along_axis(similarities, self._indices[rows], 1).clip(0) ** 2

    def smooth_features(self, features: Array) -> Array:
        """Return `features`, a matrix with a row per post, diffused over the graph."""
        total_weights = _SELF_WEIGHT + self._weights.sum(axis=1, keepdims=True)
        smoothed = features
        for _ in range(_SMOOTHING_STEPS):
            weighted_sum = _SELF_WEIGHT * features
            for indices, weights in zip(self._indices.T, self._weights.T, strict=True):
                weighted_sum += weights[:, None] * smoothed[indices]
            smoothed = weighted_sum / total_weights
        return smoothed
