"""Calibration of the skip threshold from the user's own posts and ratings.

The values of relevant and of other posts are modeled as two normal distributions, fitted by semi-supervised
expectation maximization. The threshold is a lower prediction bound for the relevant distribution.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from blog_monitor.models.embeddings import Array

# The prior has unit variance. Its weights are counted in posts, so a few ratings outweigh it.
_PRIOR_MEAN_WEIGHT = 2
_PRIOR_VARIANCE_WEIGHT = 2
# The total weight of unrated posts. Uncapped, they would outweigh the ratings and fit only the upper tail.
_MAX_UNRATED_WEIGHT = 40
_ITERATION_COUNT = 100


@dataclass(frozen=True)
class Calibration:
    threshold: float
    deviation: float  # The pooled standard deviation within a class.
    means: tuple[float, float]  # Of the other posts and of the relevant ones.

    def compute_margin(self, value: float) -> float:
        """Return the distance of `value` above the threshold, in standard deviations."""
        return (value - self.threshold) / self.deviation


def fit_calibration(
    values: Array, labels: Array, prior_means: Sequence[float], target_recall: float
) -> Calibration:
    """Fit `values`, whose `labels` are 1 (liked), 0 (disliked) or NaN. `prior_means` is (other, relevant)."""
    is_unrated = np.isnan(labels)
    unrated_weight = min(1.0, _MAX_UNRATED_WEIGHT / max(1, is_unrated.sum()))
    probabilities, prevalence = np.nan_to_num(labels), 0.5
    post_weights = np.where(is_unrated, 0.0, 1.0)  # The first iteration uses the ratings and the prior alone.
    for _ in range(_ITERATION_COUNT):
        weights = np.stack([1 - probabilities, probabilities]) * post_weights
        counts = weights.sum(axis=1)
        means = (weights @ values + _PRIOR_MEAN_WEIGHT * np.array(prior_means)) / (
            counts + _PRIOR_MEAN_WEIGHT
        )
        squared_errors = (weights * (values - means[:, None]) ** 2).sum(axis=1)
        variance = (squared_errors.sum() + _PRIOR_VARIANCE_WEIGHT) / (counts.sum() + _PRIOR_VARIANCE_WEIGHT)
        log_odds = (means[1] - means[0]) * (values - means.mean()) / variance
        log_odds += math.log(prevalence / (1 - prevalence))
        probabilities = np.where(is_unrated, compute_sigmoid(log_odds), labels)
        prevalence = (probabilities[is_unrated].sum() + 1) / (is_unrated.sum() + 2)
        post_weights = np.where(is_unrated, unrated_weight, 1.0)
    relevant_variance = max(
        variance,
        (squared_errors[1] + _PRIOR_VARIANCE_WEIGHT * variance) / (counts[1] + _PRIOR_VARIANCE_WEIGHT),
    )
    # The second term is the variance of the estimated mean: with few likes, the bound is lower.
    predictive_variance = relevant_variance * (1 + 1 / (_PRIOR_MEAN_WEIGHT + np.nansum(labels)))
    bound = means[1] - NormalDist().inv_cdf(target_recall) * math.sqrt(predictive_variance)
    # With well-separated classes, the midpoint keeps more relevant posts at almost no cost.
    return Calibration(float(min(bound, means.mean())), math.sqrt(variance), (means[0], means[1]))


def compute_sigmoid(log_odds: Array) -> Array:
    return (1 + np.tanh(log_odds / 2)) / 2  # Unlike exp, tanh does not overflow.
