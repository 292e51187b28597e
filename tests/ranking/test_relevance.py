import asyncio
import re

import pytest

from blog_monitor.core.records import Post
from blog_monitor.models.backend import GenerationResult
from blog_monitor.ranking.relevance import TopicClassifier, TopicLogOdds
from blog_monitor.ranking.topics import parse_topics


@pytest.mark.parametrize(
    ("interests", "included", "excluded"),
    [
        (
            "LLM fine-tuning and databases, no product launches",
            "LLM fine-tuning|databases",
            "product launches",
        ),
        ("大模型微调和数据库，不要产品发布", "大模型微调|数据库", "产品发布"),
        ("I'm mostly interested in Rust; I don't want job ads", "Rust", "job ads"),
        ("everything except sport, crypto", "", "sport|crypto"),
        ("anything but politics", "", "politics"),
        ("nothing but chess", "chess", ""),
        ("no-code tools, NoSQL", "no-code tools|NoSQL", ""),
        ("我想看网络安全方面的文章", "网络安全", ""),
        ("对美食不感兴趣", "", "美食"),
        ("共和国历史", "共和国历史", ""),
        ("no ads, crypto", "", "ads"),
    ],
)
def test_interests_are_parsed_into_topics(interests, included, excluded):
    topics = parse_topics(interests)
    assert ("|".join(topics.included), "|".join(topics.excluded)) == (included, excluded)


class FakeBackend:
    """Returns log-odds by topic, and supports plain completions only if `has_completions`."""

    def __init__(self, has_completions=True, **log_odds):
        self.has_completions, self.log_odds = has_completions, log_odds

    async def score_batch(self, prompts, context=None):
        return [
            self.log_odds.get(re.findall(r"(?:Topic:|post about) (\w+)", prompt.text)[-1], 5)
            if prompt.chat or self.has_completions
            else None
            for prompt in prompts
        ]

    async def generate_batch(self, requests):
        assert self.has_completions
        return [GenerationResult(" chess", 0, 0) for _ in requests]


@pytest.mark.parametrize(
    ("interests", "backend", "expected"),
    [
        ("chess and jazz", FakeBackend(chess=-9, jazz=2), TopicLogOdds(2)),
        ("jazz, no ads", FakeBackend(jazz=2, ads=9), TopicLogOdds(2, {"ads": 9})),
        ("boards", FakeBackend(boards=-9), TopicLogOdds(None)),  # The post contains the topic.
        ("chess", FakeBackend(chess=-9, gardening=-12), TopicLogOdds(3)),  # The bias is subtracted.
        ("象棋", FakeBackend(chess=-4), TopicLogOdds(-4)),
        ("象棋", FakeBackend(has_completions=False, 象棋=-1), TopicLogOdds(-1)),
        ("chess", FakeBackend(chess=None), None),
    ],
)
def test_log_odds_by_topic(interests, backend, expected):
    classifier = TopicClassifier(backend)
    assert asyncio.run(classifier.prepare_topics([interests]))
    post = Post(1, "", "Notes", "A shelf", "", "Four boards were enough.", interests)
    assert asyncio.run(classifier.compute_log_odds(post)) == expected


def test_backend_without_logprobs_is_detected():
    assert not asyncio.run(TopicClassifier(FakeBackend(gardening=None)).prepare_topics(["chess"]))
