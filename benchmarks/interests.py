"""The shares of relevant posts that the score keeps and of other posts that it drops."""

import asyncio
import hashlib
import json
import random
import sqlite3
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from platformdirs import user_cache_path

from benchmarks import CORPORA
from benchmarks.agent_runs import (
    DATA_DIRECTORY,
    FEED_URL,
    build_argument_parser,
    load_model_or_exit,
    print_table,
)
from blog_monitor.core.records import Post
from blog_monitor.core.scores import ScoringDocument
from blog_monitor.models.backend import GenerationResult
from blog_monitor.models.embeddings import load_embedder
from blog_monitor.ranking.relevance import TopicClassifier, TopicLogOdds
from blog_monitor.ranking.scorer import Scorer

RATING_COUNT = 20
SAMPLE_COUNT = 20  # Random choices of the rated posts.


@dataclass(frozen=True)
class Case:
    """All posts of a file under one statement of interests. A post's ID is its index."""

    interests: str
    posts: list[Post]
    labels: list[bool]  # Whether each post is relevant.


class CachedBackend:
    """Stores a model's results on disk by model name and prompt, so that an interrupted run resumes."""

    def __init__(self, model_name: str, path: Path) -> None:
        self.model_name = model_name
        self._load_backend = cache(lambda: load_model_or_exit(model_name))
        path.parent.mkdir(parents=True, exist_ok=True)
        self._connection = sqlite3.connect(path, autocommit=True)
        self._connection.execute("CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, value)")

    async def score_batch(self, prompts, context=None) -> list[float | None]:
        return await self._get_or_compute(
            prompts, astuple, lambda batch: self._load_backend().score_batch(batch)
        )

    async def generate_batch(self, requests) -> list[GenerationResult]:
        async def generate_texts(batch):
            return [result.text for result in await self._load_backend().generate_batch(batch)]

        texts = await self._get_or_compute(requests, lambda request: request.prompt, generate_texts)
        return [GenerationResult(text, 0, 0) for text in texts]

    async def _get_or_compute(self, inputs, get_key, compute) -> list:
        keys = [
            hashlib.sha256(repr((self.model_name, get_key(item))).encode()).hexdigest() for item in inputs
        ]
        missing_inputs = {
            key: item for key, item in zip(keys, inputs, strict=True) if not self._read_row(key)
        }
        if missing_inputs:
            results = zip(missing_inputs, await compute([*missing_inputs.values()]), strict=True)
            self._connection.executemany("INSERT OR REPLACE INTO results VALUES (?, ?)", results)
        return [self._read_row(key)[0] for key in keys]

    def _read_row(self, key: str) -> tuple | None:
        return self._connection.execute("SELECT value FROM results WHERE key = ?", (key,)).fetchone()


def load_topic_cases(path: Path, posts_per_topic: int | None) -> list[Case]:
    rows_by_topic = defaultdict(list)
    for row in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
        rows_by_topic[row["topic"]].append(row)
    rows = [row for topic_rows in rows_by_topic.values() for row in topic_rows[:posts_per_topic]]
    return [_build_case(topic, rows, [row["topic"] == topic for row in rows]) for topic in rows_by_topic]


def load_wording_cases() -> list[Case]:
    data = json.loads((DATA_DIRECTORY / "wordings.json").read_text(encoding="utf-8"))

    def is_relevant(tags: set[str], wording: dict) -> bool:
        is_included = not wording["included"] or bool(tags & set(wording["included"]))
        return is_included and not tags & set(wording["excluded"])

    return [
        _build_case(
            wording["interests"],
            data["posts"],
            [is_relevant(set(row["tags"]), wording) for row in data["posts"]],
        )
        for wording in data["wordings"]
    ]


def _build_case(interests: str, rows: list[dict], labels: list[bool]) -> Case:
    posts = [
        Post(i, FEED_URL, "A blog", row["title"], "", row["text"], interests) for i, row in enumerate(rows)
    ]
    return Case(interests, posts, labels)


async def compute_log_odds(backend: CachedBackend, cases: list[Case]) -> list[dict[int, TopicLogOdds]]:
    """Return each case's log-odds by post ID. Posts are the outer loop, so that their prefix is reused."""
    classifier = TopicClassifier(backend)
    if not await classifier.prepare_topics([case.interests for case in cases]):
        sys.exit(f"Model {backend.model_name} returns no logprobs.")
    log_odds = [{} for _ in cases]
    for index in range(len(cases[0].posts)):
        results = await asyncio.gather(*(classifier.compute_log_odds(case.posts[index]) for case in cases))
        for case_log_odds, result in zip(log_odds, results, strict=True):
            if result:
                case_log_odds[index] = result
        if sys.stderr.isatty():
            print(f"{index + 1} of {len(cases[0].posts)}", end="\r", file=sys.stderr)
    return log_odds


def evaluate_case(case, embedder, log_odds, rating_count: int, *, with_interests: bool = True) -> np.ndarray:
    """Return the counts of: relevant kept, relevant, others dropped, others, others dropped at best."""
    counts = np.zeros(5)
    for seed in range(SAMPLE_COUNT if rating_count else 1):
        rated_ids = set(random.Random(seed).sample(range(len(case.posts)), rating_count))
        documents = [
            ScoringDocument(post.id, post.title, post.text, label if post.id in rated_ids else None)
            for post, label in zip(case.posts, case.labels, strict=True)
        ]
        scorer = Scorer(case.interests if with_interests else "", documents, embedder)
        if log_odds:
            scorer.log_odds = log_odds
            scorer.fit_log_odds("benchmark")
        unrated_ids = [post.id for post in case.posts if post.id not in rated_ids]
        values = np.array([scorer.compute_score(post_id).value for post_id in unrated_ids])
        labels = np.array(case.labels)[unrated_ids]
        relevant_values, other_values = np.sort(values[labels]), values[~labels]
        best_threshold = relevant_values[int(0.05 * len(relevant_values))] if labels.any() else 1
        counts += [
            (relevant_values >= 0.5).sum(),
            len(relevant_values),
            (other_values < 0.5).sum(),
            len(other_values),
            (other_values < best_threshold).sum(),
        ]
    return counts


def print_results(name: str, cases: list[Case], embedder, backend: CachedBackend | None) -> None:
    def evaluate_cases(log_odds, rating_count: int, **options) -> list[str]:
        counts = [
            evaluate_case(case, embedder, case_log_odds, rating_count, **options)
            for case, case_log_odds in zip(cases, log_odds, strict=True)
        ]
        total = sum(counts)
        shares = [f"{row[0] / row[1]:.1%} / {row[2] / row[3]:.1%}" for row in [*counts, total]]
        return [*shares, f"{total[4] / total[3]:.1%}"]

    no_log_odds = [{} for _ in cases]
    columns = {
        "No model": evaluate_cases(no_log_odds, 0),
        f"{RATING_COUNT} ratings": evaluate_cases(no_log_odds, RATING_COUNT),
        "Ratings, no interests": evaluate_cases(no_log_odds, RATING_COUNT, with_interests=False),
    }
    if backend:
        log_odds = asyncio.run(compute_log_odds(backend, cases))
        columns["Model"] = evaluate_cases(log_odds, 0)
        columns[f"Model, {RATING_COUNT} ratings"] = evaluate_cases(log_odds, RATING_COUNT)
    row_names = [*(case.interests for case in cases), "**All**", "Most dropped at 95% kept, given the labels"]
    print(f"{name}: relevant posts kept / others dropped, of {len(cases[0].posts)} posts\n")
    print_table(["Interests", *columns], *zip(row_names, *columns.values(), strict=True))


def main(argv: Sequence[str] | None = None) -> None:
    parser = build_argument_parser(__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="JSON lines with topic, title and text")
    parser.add_argument("--posts", type=int, help="the number of posts to use per topic")
    parser.add_argument("--wordings", action="store_true", help="use benchmarks/data/wordings.json instead")
    parser.add_argument(
        "--cache",
        type=Path,
        default=user_cache_path("blog-monitor") / "log-odds.sqlite3",
        help="the file that caches the model's log-odds; delete it after changing the inference code",
    )
    options = parser.parse_args(argv)
    paths = options.files or [CORPORA / "topics" / f"{name}.jsonl" for name in ("english", "chinese")]
    if options.wordings:
        case_sets = {"wordings": load_wording_cases()}
    elif missing_paths := [path for path in paths if not path.is_file()]:
        parser.error(f"{missing_paths[0]} is missing: name other files, or use --wordings")
    else:
        case_sets = {path.stem: load_topic_cases(path, options.posts) for path in paths}
    if any(len(cases[0].posts) < 2 * RATING_COUNT for cases in case_sets.values()):
        parser.error(f"each file needs at least {2 * RATING_COUNT} posts")
    has_model = options.model and options.model.lower() != "none"
    backend = CachedBackend(options.model, options.cache) if has_model else None
    embed_texts = cache(load_embedder().embed_texts)  # Every sample embeds the same texts.
    embedder = SimpleNamespace(embed_texts=lambda texts: embed_texts(tuple(texts)))
    for name, cases in case_sets.items():
        print_results(name, cases, embedder, backend)
