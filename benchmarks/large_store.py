"""Times each command, as a whole process, on a small store and on a very large one."""

import argparse
import asyncio
import random
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.processes import COMMAND, run_process
from benchmarks.web_pages import print_page_times
from blog_monitor.store import history, search_index
from blog_monitor.store.database import open_database

SIZES = ((10, 1_000), (10_000, 1_000_000))  # Feed count and post count.
COMMAND_ARGUMENTS = {
    "--version": ["--version"],
    "list": ["list"],
    "list --json": ["list", "--json"],
    "list --failing": ["list", "--failing"],
    "tag": ["tag"],
    "status": ["status"],
    "why, the oldest post by title": ["why", "number 1:"],
    "why, words in another order": ["why", "7", "number"],
    "why, the oldest post by link": ["why", "https://blog2.example.com/posts/1.html"],
    "skipped": ["skipped"],
    "export": ["export"],
    "search, the latest": ["search"],
    "search, a rare word": ["search", "777"],
    "search, a word in every post": ["search", "post"],
    "search, common words in two languages": ["search", "garden", "数据库"],
    "search, no match": ["search", "absent", "没有"],
    "search, a word in every post, one feed": ["search", "post", "--feed", "博客 7"],
    "search, a word in every post, a tenth of the feeds": ["search", "post", "--tag", "tag1"],
    "search, a word in every post, since 30 days": ["search", "post", "--since", "30d"],
    "search, a word in every post, since 1 year": ["search", "post", "--since", "1y"],
    "pause, a tenth of the feeds": ["pause", "--tag", "tag2"],
}
VOCABULARY = [
    "garden",
    "rust",
    "shelf",
    "bread",
    "model",
    "kernel",
    "travel",
    "数据库",
    "旅行",
    "微调",
    "键盘",
]


def populate_store(path: Path, feed_count: int, post_count: int) -> None:
    """Simulate years of use: every post was new, 90% were sent, and the latest have 2,000 characters."""
    generator, now = random.Random(1), time.time()
    texts = [" ".join(generator.choices(VOCABULARY, k=500))[:2000] for _ in range(100)]

    def build_post_row(post_id: int) -> tuple[object, ...]:
        feed_id, timestamp = post_id % feed_count + 1, now - (post_count - post_id) * 60
        link = f"https://blog{feed_id}.example.com/posts/{post_id}.html"
        title = f"Post number {post_id}: {' '.join(generator.choices(VOCABULARY, k=4))}"
        return post_id, feed_id, link, link, title, timestamp, timestamp

    with open_database(path, create=True) as db:
        with db.transaction():
            db.executemany(
                "INSERT INTO feeds (id, url, title, subscribed, options) VALUES (?, ?, ?, 1, ?)",
                (
                    (
                        index,
                        f"https://blog{index}.example.com/feed",
                        f"博客 {index}",
                        f'{{"tags": ["tag{index % 10}"]}}',
                    )
                    for index in range(1, feed_count + 1)
                ),
            )
            db.executemany(
                "INSERT INTO posts VALUES (?, ?, ?, ?, ?, ?, 'hash', ?, 0)",
                map(build_post_row, range(1, post_count + 1)),
            )
            post_ids = range(max(post_count - history.MAX_POSTS_WITH_TEXT, 0) + 1, post_count + 1)
            db.executemany(
                "INSERT INTO texts (post_id, text) VALUES (?, ?)",
                ((post_id, texts[post_id % 100]) for post_id in post_ids),
            )
            db.execute(
                "INSERT INTO new_posts (post_id, link_key, guid, decision, decided_by, decided_at) "
                "SELECT id, link, guid, iif(id % 10, 'send', 'skip'), 'rule', seen_at FROM posts"
            )
            db.execute(
                "INSERT INTO deliveries (channel, post_id, created_at, urgent, sent_at) "
                "SELECT 'email', post_id, decided_at, 0, decided_at FROM new_posts WHERE decision = 'send'"
            )
        search_index.update_index(db.connection)


def main(argv: Sequence[str] | None = None) -> None:
    argparse.ArgumentParser(description=__doc__).parse_args(argv)
    columns = []
    for feed_count, post_count in SIZES:
        with TemporaryDirectory() as data_directory:
            populate_store(Path(data_directory) / "state.sqlite3", feed_count, post_count)
            columns.append(
                [
                    median(run_process([COMMAND, *arguments], data_directory).seconds for _ in range(3))
                    for arguments in COMMAND_ARGUMENTS.values()
                ]
            )
            if (feed_count, post_count) == SIZES[-1]:
                asyncio.run(print_page_times(data_directory))
    headers = (f"{feed_count:,} feeds, {post_count:,} posts" for feed_count, post_count in SIZES)
    print("\n| Command |", " | ".join(headers), "|")
    print("| --- | --- | --- |")
    for name, *durations in zip(COMMAND_ARGUMENTS, *columns, strict=True):
        print(f"| {name} |", " | ".join(f"{seconds:.2f} s" for seconds in durations), "|")
