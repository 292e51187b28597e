"""The digest: the accuracy and cost of story grouping, and the height of a message on a phone."""

import argparse
import json
import random
import time
from collections.abc import Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from benchmarks.digest_samples import EVEN_COUNTS, SKEWED_COUNTS, build_sample_letter
from blog_monitor.delivery.channels.mail import Mailbox, compose_mail
from blog_monitor.ranking.clustering import StoryCandidate, group_stories

DATA_DIRECTORY = Path(__file__).parent / "data"


class MergeResult(NamedTuple):
    """Pairs of titles."""

    correct_pairs: list[tuple[str, str]]
    wrong_pairs: list[tuple[str, str]]
    missed_pairs: list[tuple[str, str]]


def load_labelled_posts(split: str) -> tuple[list[StoryCandidate], list[int]]:
    blocks = (DATA_DIRECTORY / f"stories_{split}.txt").read_text("utf-8").strip().split("\n\n")[1:]
    rows = [(label, line.split("|")) for label, block in enumerate(blocks) for line in block.splitlines()]
    posts = [
        StoryCandidate(index, title.strip(), text.strip()) for index, (_, (title, text)) in enumerate(rows)
    ]
    return posts, [label for label, _ in rows]


def evaluate_merges(posts: Sequence[StoryCandidate], labels: Sequence[int]) -> MergeResult:
    merged_pairs = {pair for group in group_stories(posts) for pair in combinations(group, 2)}
    expected = {pair for pair in combinations(range(len(posts)), 2) if labels[pair[0]] == labels[pair[1]]}
    return MergeResult(
        *(
            [(posts[first].title, posts[second].title) for first, second in sorted(pairs)]
            for pairs in (merged_pairs & expected, merged_pairs - expected, expected - merged_pairs)
        )
    )


def load_corpus_posts(directory: Path) -> list[StoryCandidate]:
    """Give every post its own feed and no date, so that only the text can keep two posts apart."""
    import feedparser
    import lxml.html

    from blog_monitor.core.text import get_first_sentence

    texts = {}
    for path in sorted(directory.glob("topics/*.jsonl")):
        texts |= {row["title"]: row["text"] for row in map(json.loads, path.read_text("utf-8").splitlines())}
    for path in sorted(directory.glob("feeds/*")):
        for entry in feedparser.parse(path.read_bytes()).entries:
            text = lxml.html.fromstring(f"<div>{entry.get('summary', '')}</div>").text_content()
            texts[entry.get("title", "")] = get_first_sentence(text)
    return [StoryCandidate(index, *item) for index, item in enumerate(texts.items())]


def measure_grouping_seconds(post_count: int) -> float:
    posts, rng = load_labelled_posts("tuning")[0], random.Random(post_count)
    words = " ".join(f"{post.title} {post.text}" for post in posts).split()
    candidates = [
        StoryCandidate(index % 300, " ".join(rng.sample(words, 8)), " ".join(rng.sample(words, 25)))
        for index in range(post_count)
    ]
    started_at = time.process_time()
    group_stories(candidates)
    return time.process_time() - started_at


def print_heights(screenshot_directory: Path | None) -> None:
    from tests.support.browser import PHONE_VIEWPORT, launch_browser

    with launch_browser() as browser:
        page = browser.new_page(viewport=PHONE_VIEWPORT, device_scale_factor=2)
        for language in ("en", "zh"):
            for name, post_counts in (("even", EVEN_COUNTS), ("skewed", SKEWED_COUNTS)):
                letter = build_sample_letter(language, post_counts)
                html = compose_mail(letter, Mailbox("", "news@example.com"), ()).payload["html"]
                page.set_content(html)
                height = page.evaluate("document.documentElement.scrollHeight")
                print(f"60 posts, {language}, {name}: {height} px, {len(html.encode())} bytes")
            for scheme in ("light", "dark") if screenshot_directory else ():
                page.emulate_media(color_scheme=scheme)
                page.screenshot(path=screenshot_directory / f"{language}-{scheme}.png", full_page=True)


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./run bench digest", description=__doc__)
    parser.add_argument("--corpora", type=Path, help="also list the merges among feeds/* and topics/*.jsonl")
    parser.add_argument("--screenshots", type=Path, help="a directory for screenshots")
    options = parser.parse_args(arguments)
    for path in sorted(DATA_DIRECTORY.glob("stories_*.txt")):
        posts, labels = load_labelled_posts(split := path.stem.removeprefix("stories_"))
        result = evaluate_merges(posts, labels)
        correct_count, wrong_count, missed_count = map(len, result)
        print(
            f"{split}, {len(posts)} posts: {correct_count} right, {wrong_count} wrong, {missed_count} missed"
        )
        for first_title, second_title in result.wrong_pairs:
            print(f"  wrong: {first_title} | {second_title}")
    if options.corpora:
        posts = load_corpus_posts(options.corpora)
        print(f"Merges among {len(posts)} real posts:")
        for group in group_stories(posts):
            if len(group) > 1:
                print("  " + " | ".join(posts[index].title for index in group))
    for post_count in (2000, 8000):
        print(f"Grouping {post_count} posts: {measure_grouping_seconds(post_count):.2f} CPU seconds")
    print_heights(options.screenshots)
