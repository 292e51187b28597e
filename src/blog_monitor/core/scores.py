"""The records of relevance scoring."""

import math
from dataclasses import dataclass
from typing import Literal

from blog_monitor.core.i18n import tr

MAX_SCORED_TEXT_LENGTH = 1200  # Characters. Embeddings ignore the rest of a text.

Rating = Literal["like", "dislike"]
ScoreBasis = Literal["interest", "excluded_topic", "like", "dislike"]


@dataclass(frozen=True)
class ScoringDocument:
    """A post to score, or an earlier one that calibrates the scores."""

    post_id: int
    title: str
    text: str
    is_liked: bool | None = None
    model_name: str = ""  # With `log_odds`, from the post's stored score.
    log_odds: float | None = None

    @property
    def full_text(self) -> str:
        return f"{self.title}\n{self.text}".strip()


@dataclass(frozen=True)
class Score:
    """A post's relevance, from 0 to 1, scaled so that the calibrated skip threshold is 0.5."""

    value: float
    basis: ScoreBasis
    reference: str  # The nearest topic, or the title of the nearest rated post.
    model_name: str = ""  # The language model that contributed, if any.
    log_odds: float | None = None  # That model's, for the best included topic.

    @property
    def is_relevant(self) -> bool:
        return self.value >= 0.5

    @property
    def is_uncertain(self) -> bool:
        return 0.1 < self.value < 0.9


def format_score(value: float) -> str:
    return f"{math.floor(value * 100) / 100:.2f}"  # Rounded down, so that a skipped post never shows 0.50.


def describe_score(score: Score) -> str:
    value, reference = format_score(score.value), score.reference
    if not reference and score.basis == "interest":
        return value
    explanation = {
        "interest": tr(f"nearest interest: “{reference}”", f"最接近的兴趣：“{reference}”"),
        "excluded_topic": tr(f"nearest excluded topic: “{reference}”", f"最接近的排除主题：“{reference}”"),
        "like": tr(f"nearest rated post: “{reference}”, liked", f"最接近你喜欢的“{reference}”"),
        "dislike": tr(f"nearest rated post: “{reference}”, disliked", f"最接近你不喜欢的“{reference}”"),
    }[score.basis]
    return tr(f"{value} ({explanation})", f"{value}（{explanation}）")
