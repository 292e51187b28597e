"""Scores and times the extraction of posts from saved listing pages, and from ever longer generated ones."""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from blog_monitor.sources.listing.extraction import parse_listing
from blog_monitor.sources.listing.rejection import NoListError
from tests.sources.listing.pages import URL, build_posts, render_listing
from tests.support.listing_corpus import load_saved_pages, score_entries

ROW_COUNTS = (100, 1_000, 10_000)


def measure_extraction(content: bytes, url: str, repeat_count: int = 3):
    """Return the entries and the lowest CPU time in milliseconds."""
    durations = []
    for _ in range(repeat_count):
        start_time = time.process_time()
        try:
            entries = parse_listing(content, url).entries
        except NoListError:
            entries = []
        durations.append(1000 * (time.process_time() - start_time))
    return entries, min(durations)


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="./run bench listing_pages", description=__doc__)
    parser.add_argument("corpora", type=Path, help="the directory that holds listing-pages/")
    print("| Page | kB | Precision | Recall | Exact titles | CPU ms |\n" + "| --- " * 6 + "|")
    scores, durations = [], []
    for page in load_saved_pages(parser.parse_args(arguments).corpora):
        entries, duration = measure_extraction(page.content, page.url)
        scores.append(score := score_entries(page, entries))
        durations.append(duration)
        print(
            f"| {page.name} | {len(page.content) // 1000} | {score.precision:.2f} | {score.recall:.2f} | "
            f"{score.exact_title_count}/{score.matched_count} | {duration:.0f} |"
        )
    print(
        f"\n{sum(score.passes for score in scores)} of {len(scores)} pages pass. "
        f"{sum(score.exact_title_count for score in scores)} of "
        f"{sum(score.matched_count for score in scores)} "
        f"titles are exact. CPU time: median {median(durations):.0f} ms, maximum {max(durations):.0f} ms.\n"
    )
    for row_count in ROW_COUNTS:
        entries, duration = measure_extraction(
            render_listing(build_posts(row_count, 1), "articles").encode(), URL
        )
        print(f"{len(entries):,} generated rows: {duration:.0f} ms")
