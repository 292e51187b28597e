"""Twenty new posts on llama-server's four slots, against the same posts one at a time."""

import argparse
import asyncio
import sys
from collections.abc import Sequence
from itertools import product

from benchmarks.rows import HEADER, Row
from blog_monitor.agent.decision import build_post_agent
from blog_monitor.agent.scheduler import generate_decisions
from blog_monitor.core.records import ModelUsage, Post
from blog_monitor.models import load_model
from blog_monitor.settings import Settings, load_settings
from tests.fakes.llama_server import LLAMA_SERVER_PATH, NOT_INSTALLED_MESSAGE, run_llama_server

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"

_SYSTEM_NAMES = ("database", "search index", "build server", "mail queue", "photo archive")
_POST_TEMPLATES = {
    "Moving the {}": "We moved the {} to a new host last week. The copy took six hours. Nobody noticed.",
    "Why the {} was slow": "The {} was slow for months. A profile showed a missing cache. It is fast now.",
    "Backing up the {}": "The {} had no backup until today. A nightly job now copies it. We test it monthly.",
    "Retiring the {}": "The old {} is gone. Its last user left in spring. Closing it saves an hour a week.",
}
POSTS = [
    Post(
        index,
        "https://example.org/feed",
        "Notes",
        title.format(system_name),
        f"https://example.org/{index}",
        text.format(system_name),
    )
    for index, (system_name, (title, text)) in enumerate(product(_SYSTEM_NAMES, _POST_TEMPLATES.items()))
]


async def time_decisions(posts: list[Post], settings: Settings, slot_count: int) -> float:
    llm, model_usage = load_model(settings).model_copy(update={"max_concurrency": slot_count}), ModelUsage()
    async for _, decision in generate_decisions(
        posts, settings, lambda: build_post_agent(llm), model_usage=model_usage
    ):
        if decision.by != "agent":
            raise RuntimeError(decision.reason)
    return model_usage.seconds


def time_new_server(slot_count: int) -> float:
    """Uses a new server, so that neither side finds the other's prompts in the cache."""
    with run_llama_server(MODEL) as base_url:
        settings = load_settings(model=MODEL, api_base=base_url, budget=str(len(POSTS)))
        warm_up_post = Post(0, POSTS[0].feed, "Notes", "Hello", "", "This blog is new. More will follow.")
        asyncio.run(time_decisions([warm_up_post], settings, 1))
        return asyncio.run(time_decisions(POSTS, settings, slot_count))


def measure_speed() -> list[Row]:
    if not LLAMA_SERVER_PATH:
        sys.exit(NOT_INSTALLED_MESSAGE)
    return [
        Row(
            f"{len(POSTS)} new posts on a server with four slots",
            "One post at a time",
            time_new_server(1),
            time_new_server(4),
        )
    ]


def main(argv: Sequence[str] | None = None) -> None:
    argparse.ArgumentParser(description=__doc__).parse_args(argv)
    print(HEADER, *measure_speed(), sep="\n")
