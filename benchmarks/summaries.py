"""Prints summaries of real posts for labelling, and counts how many pass validation."""

import asyncio
import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, zip_longest
from pathlib import Path

from benchmarks import CORPORA
from benchmarks.agent_runs import FEED_URL, build_argument_parser, load_model_or_exit, print_table
from blog_monitor.agent.decision import build_post_agent, decide_post
from blog_monitor.agent.post_context import MAX_PROMPT_TEXT_WIDTH, is_excerpt
from blog_monitor.core.errors import FeedError
from blog_monitor.core.records import Post
from blog_monitor.core.text import truncate_to_width
from blog_monitor.sources.feed.parser import parse_feed
from blog_monitor.sources.html_text import extract_plain_text

# The validation rules were tuned on these sites, so the default evaluation leaves them out.
TUNING_FEEDS = ("daringfireball", "katiefloyd", "scriptingnews", "atp", "3960", "macworld")
MAX_CONCURRENCY = 8


def load_posts(paths: Sequence[Path], post_count: int) -> list[Post]:
    """Take posts from each feed in turn. Excerpts are omitted, since their articles would be fetched."""
    posts_by_feed = []
    for path in paths:
        with suppress(FeedError):
            posts = (
                Post(0, FEED_URL, path.name, entry.title, entry.link, text)
                for entry in parse_feed(path.read_bytes(), FEED_URL).entries
                if not is_excerpt(text := extract_plain_text(entry.body, 2 * MAX_PROMPT_TEXT_WIDTH))
            )
            posts_by_feed.append(list(posts))
    interleaved_posts = filter(None, chain.from_iterable(zip_longest(*posts_by_feed)))
    return list({post.title: post for post in interleaved_posts}.values())[:post_count]


def main(argv: Sequence[str] | None = None) -> None:
    parser = build_argument_parser(__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="feeds; by default the public corpus")
    parser.add_argument("--posts", type=int, default=50)
    options = parser.parse_args(argv)
    corpus_paths = (path for path in (CORPORA / "feeds").glob("*") if path.stem.lower() not in TUNING_FEEDS)
    posts = load_posts(options.files or sorted(corpus_paths), options.posts)
    if not posts:
        parser.error("there are no posts: name some feed files")
    agent, outcome_counts = build_post_agent(load_model_or_exit(options.model)), Counter[str]()

    async def summarize_post(post: Post, semaphore: asyncio.Semaphore) -> None:
        async with semaphore:
            decision = await decide_post(agent, post)
        summary = json.loads(decision.steps[-1].action_input)["summary"] if decision.by == "agent" else ""
        outcome = "Kept" if decision.summary_kind == "model" else decision.reason or "Empty"
        outcome_counts[outcome] += 1
        text = truncate_to_width(post.text, MAX_PROMPT_TEXT_WIDTH)
        print(f"{post.title}\n{text}\n[{outcome}] {summary}\n", flush=True)

    async def summarize_posts() -> None:
        semaphore = asyncio.Semaphore(MAX_CONCURRENCY)
        await asyncio.gather(*(summarize_post(post, semaphore) for post in posts))

    asyncio.run(summarize_posts())
    print_table(["Summary", "Posts"], *outcome_counts.most_common())
