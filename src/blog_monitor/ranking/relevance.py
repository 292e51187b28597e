"""A language model's log-odds that a post is about a topic, averaged over two prompts."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from blog_monitor.core.i18n import detect_language
from blog_monitor.core.records import Post
from blog_monitor.core.redaction import mask_links, redact_secrets
from blog_monitor.core.text import truncate_to_width
from blog_monitor.models.backend import GenerationRequest, InferenceBackend, ScoringPrompt
from blog_monitor.models.generation import GenerationContext
from blog_monitor.ranking.topics import mentions_topic, parse_topics

MAX_TOPICS = 24  # Each topic costs two prompts per post. With more, the embeddings alone score the post.
_MAX_TEXT_WIDTH = 400
_MAX_TRANSLATION_TOKENS = 24
_TIMEOUT_SECONDS = 180

_FEW_SHOT_EXAMPLES = "Does the post belong to the topic?\n\n" + "".join(
    f"Post: {post}\nTopic: {topic}\nBelongs: {answer}\n\n"
    for post, answers in {
        "Slow-cooked beans with garlic and sage": {"cars": "No", "food": "Yes"},
        "记一次 Python 服务内存泄漏的排查过程": {"编程": "Yes", "travel": "No"},
        "医生提醒：冬天膝盖疼可能是这几个原因": {"历史": "No", "health": "Yes"},
        "Ten days by train through the mountains": {"travel": "Yes", "宠物": "No"},
    }.items()
    for topic, answer in answers.items()
)
_TRANSLATION_EXAMPLES = "".join(
    f"Topic: {chinese}\nIn English: {english}\n\n"
    for chinese, english in {"美食": "food", "园艺": "gardening", "前端开发": "front-end development"}.items()
)
_CALIBRATION_EXAMPLES = {"How to prune roses in spring": "gardening", "试驾一款小型两厢车，油耗很低": "cars"}


@dataclass(frozen=True)
class TopicLogOdds:
    included: float | None  # The maximum over the included topics. None if they were not scored.
    excluded: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class RelevanceResult:
    skip: bool
    excluded_topic: str = ""  # The excluded topic that caused the skip, if any.


class TopicClassifier:
    """Queries `backend` during one check. Its methods raise ModelError."""

    def __init__(self, backend: InferenceBackend) -> None:
        self._backend = backend
        self._bias = 0.0
        self._prompt_topics: dict[str, str] = {}

    async def prepare_topics(self, interests: Sequence[str]) -> bool:
        """Measure the model's bias and translate Chinese topics. Return False if it gives no log-odds."""
        results = await self._score_pairs([*_CALIBRATION_EXAMPLES.items()])
        if None in (means := [_average_log_odds(result) for result in results]):
            return False
        self._bias = min([0.0, *filter(None, means)])  # Some models answer "no" to obvious matches.
        if all(few_shot_log_odds is not None for few_shot_log_odds, _ in results):  # Plain completion works.
            topics = {topic for text in interests for group in _select_topics(text) for topic in group}
            await self._translate_topics(sorted(topic for topic in topics if detect_language(topic) == "zh"))
        return True

    async def compute_log_odds(self, post: Post) -> TopicLogOdds | None:
        """Return None if the model gave no log-odds for one of the topics."""
        text = format_post_text(post)
        included, excluded = _select_topics(post.interests)
        if any(mentions_topic(text, topic) for topic in included):  # The model may not know that name.
            included = ()
        topics = included + excluded
        results = await self._score_pairs([(text, self._prompt_topics.get(topic, topic)) for topic in topics])
        values = [value for value in map(_average_log_odds, results) if value is not None]
        if len(values) < len(topics):
            return None
        return TopicLogOdds(
            max(values[: len(included)]) - self._bias if included else None,
            dict(zip(excluded, values[len(included) :], strict=True)),
        )

    async def _translate_topics(self, topics: Sequence[str]) -> None:
        """Small models score English topic names more accurately."""
        prompts = [f"{_TRANSLATION_EXAMPLES}Topic: {_truncate_text(topic)}\nIn English:" for topic in topics]
        requests = [GenerationRequest(prompt, context=_build_context()) for prompt in prompts]
        for topic, result in zip(topics, await self._backend.generate_batch(requests), strict=True):
            self._prompt_topics[topic] = result.text.strip() or topic

    async def _score_pairs(self, pairs: Sequence[tuple[str, str]]) -> list[tuple[float | None, float | None]]:
        """Return the few-shot and the chat log-odds of each (text, topic)."""
        prompts = [prompt for text, topic in pairs for prompt in build_scoring_prompts(text, topic)]
        values = await self._backend.score_batch(prompts, _build_context()) if prompts else []
        return list(zip(values[::2], values[1::2], strict=True))


def format_post_text(post: Post) -> str:
    return redact_secrets(mask_links(f"{_truncate_text(post.title)}\n{_truncate_text(post.text)}")).strip()


def build_scoring_prompts(text: str, topic: str) -> tuple[ScoringPrompt, ScoringPrompt]:
    """Return the few-shot prompt and the chat prompt."""
    topic = _truncate_text(topic)
    return (
        ScoringPrompt(
            f"{_FEW_SHOT_EXAMPLES}Post: {text}\nTopic: {topic}\nBelongs:", " Yes", " No", chat=False
        ),
        ScoringPrompt(f"Post: {text}\n\nIs this post about {topic}? Answer Yes or No."),
    )


def _select_topics(interests: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    topics = parse_topics(redact_secrets(interests))
    return topics.included if len(topics.included) <= MAX_TOPICS else (), topics.excluded[:MAX_TOPICS]


def _average_log_odds(values: Sequence[float | None]) -> float | None:
    available_values = [value for value in values if value is not None]
    return fmean(available_values) if available_values else None


def _truncate_text(text: str) -> str:
    return truncate_to_width(text, _MAX_TEXT_WIDTH)


def _build_context() -> GenerationContext:
    return GenerationContext(deadline=time.monotonic() + _TIMEOUT_SECONDS, max_tokens=_MAX_TRANSLATION_TOKENS)
