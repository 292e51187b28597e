"""Checking feeds, beside Newsboat and a bare request. Every time is that of a whole process."""

import argparse
import json
import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from email.utils import formatdate
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import CORPORA, feed_server
from benchmarks.processes import COMMAND, ProcessResult, run_process
from benchmarks.rows import HEADER, Row

FEED_CORPUS = CORPORA / "feeds"
FEED_COUNT = 1_000
REPEAT_COUNT = 3
NEWSBOAT_CONFIG = "reload-threads 200\n"
SINGLE_REQUEST_SCRIPT = """
import sys, requests
assert requests.get(sys.argv[1], headers={"If-None-Match": '"first"'}).status_code == 304
"""


class FeedServerClient:
    def __init__(self, process: subprocess.Popen[str], feed_count: int) -> None:
        assert process.stdin and process.stdout
        self._stdin, self._stdout = process.stdin, process.stdout
        port = int(self._stdout.readline())
        self.urls = [
            f"http://{feed_server.get_host(index)}:{port}/feed/{index}" for index in range(feed_count)
        ]
        self._kinds = feed_server.assign_kinds(feed_count)

    def select_urls(self, kind: str) -> list[str]:
        return [url for url, url_kind in zip(self.urls, self._kinds, strict=True) if url_kind == kind]

    def set_phase(self, phase: str) -> int:
        """Return the previous phase's peak number of concurrent requests to one host."""
        print(phase, file=self._stdin, flush=True)
        return int(self._stdout.readline())


@contextmanager
def start_feed_server(feed_count: int) -> Iterator[FeedServerClient]:
    if not FEED_CORPUS.is_dir():
        sys.exit("The public feeds are not in ../shared/corpora/feeds; see docs/architecture.md.")
    command = [sys.executable, feed_server.__file__, str(FEED_CORPUS), str(feed_count)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield FeedServerClient(process, feed_count)


def run_check(
    urls: Sequence[str], updated_urls: Sequence[str], directory: str, *, track_memory: bool = False
) -> ProcessResult:
    command = [COMMAND, "check", "--model", "none", "--json", *urls]
    result = run_process(command, directory, track_memory=track_memory)
    report = json.loads(result.stdout)
    assert [feed["ok"] for feed in report["feeds"]] == [True] * len(urls)
    assert sorted(post["feed"] for post in report["posts"]) == sorted(updated_urls)
    return result


def time_checks(server: FeedServerClient, *, track_memory: bool = False) -> list[ProcessResult]:
    """Run a first check, then a routine one."""
    updated_urls = server.select_urls("new post")
    with TemporaryDirectory() as directory:
        server.set_phase("first")
        first_result = run_check(server.urls, server.urls, directory, track_memory=track_memory)
        assert server.set_phase("routine") <= 2
        routine_result = run_check(server.urls, updated_urls, directory, track_memory=track_memory)
        assert server.set_phase("first") <= 2
    assert routine_result.stdout.count(feed_server.NEW_TITLE) >= len(updated_urls)
    return [first_result, routine_result]


def time_newsboat(server: FeedServerClient) -> list[ProcessResult]:
    command = ["newsboat", "-u", "urls", "-c", "cache.db", "-C", "config", "-x", "reload"]
    results = []
    with TemporaryDirectory() as directory:
        Path(directory, "urls").write_text("\n".join(server.urls) + "\n")
        Path(directory, "config").write_text(NEWSBOAT_CONFIG)
        for phase in ("first", "routine"):
            server.set_phase(phase)
            results.append(run_process(command, directory))
        with closing(sqlite3.connect(Path(directory, "cache.db"))) as cache:
            query = "SELECT count(*) FROM rss_item WHERE title LIKE ?"
            (new_post_count,) = cache.execute(query, [f"{feed_server.NEW_TITLE}%"]).fetchone()
    # Newsboat cannot parse every file of the corpus.
    assert new_post_count > len(server.select_urls("new post")) / 2
    return results


def compute_medians(runs: Sequence[Sequence[ProcessResult]]) -> list[float]:
    return [median(result.seconds for result in column) for column in zip(*runs, strict=True)]


def time_single_feed(server: FeedServerClient) -> Row:
    url = server.select_urls("not modified")[0]
    baseline_command = [sys.executable, "-c", SINGLE_REQUEST_SCRIPT, url]
    with TemporaryDirectory() as directory:
        run_check([url], [url], directory)
        runs = [(run_process(baseline_command, directory), run_check([url], [], directory)) for _ in range(9)]
    return Row("One feed, nothing new", "Python, requests and one request", *compute_medians(runs))


def measure_speed() -> list[Row]:
    if not shutil.which("newsboat"):
        sys.exit("The baseline is not installed. On Debian: apt-get install newsboat")
    baseline = f"Newsboat, {NEWSBOAT_CONFIG.strip()}"
    with start_feed_server(FEED_COUNT) as server:
        runs = [time_newsboat(server) + time_checks(server) for _ in range(REPEAT_COUNT)]
        baseline_first, baseline_routine, first_seconds, routine_seconds = compute_medians(runs)
        return [
            Row(f"Routine check of {FEED_COUNT:,} feeds", baseline, baseline_routine, routine_seconds),
            Row(f"First check of {FEED_COUNT:,} feeds", baseline, baseline_first, first_seconds),
            time_single_feed(server),
        ]


def build_podcast_feed(byte_count: int) -> bytes:
    notes = "<p>We talk about <a href='https://example.com/'>tools</a>, habits and the week's news.</p>" * 20
    episodes = (
        f"<item><title>Episode {index}</title><link>https://example.com/{index}</link>"
        f"<guid>episode-{index}</guid><pubDate>{formatdate(1_700_000_000 - 86_400 * index)}</pubDate>"
        f'<enclosure url="https://example.com/{index}.mp3" length="50000000" type="audio/mpeg"/>'
        f"<description><![CDATA[<p>Notes for episode {index}.</p>{notes}]]></description></item>"
        for index in range(byte_count // (len(notes) + 300))
    )
    return f"<rss><channel><title>A podcast</title>{''.join(episodes)}</channel></rss>".encode()


def measure_scale() -> None:
    """Print the time and peak memory of checks on large inputs."""

    def print_results(label: str, results: Sequence[ProcessResult]) -> None:
        for phase, result in zip(("first check", "next check"), results, strict=True):
            print(f"{label}, {phase}: {result.seconds:.2f} s, {result.megabytes:.0f} MB", flush=True)

    for feed_count in (FEED_COUNT, 10 * FEED_COUNT):
        with start_feed_server(feed_count) as server:
            print_results(f"{feed_count:,} feeds", time_checks(server, track_memory=True))
    with TemporaryDirectory() as directory:
        path, body = Path(directory).resolve() / "podcast.xml", build_podcast_feed(20_000_000)
        results = []
        for content in (body, feed_server.insert_new_post(body, 0)):
            path.write_bytes(content)
            results.append(run_check([str(path)], [str(path)], directory, track_memory=True))
        print_results(f"A podcast feed of {len(body) / 1e6:.0f} MB", results)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", action="store_true", help="time and memory on large inputs instead")
    if parser.parse_args(argv).scale:
        measure_scale()
    else:
        print(HEADER, *measure_speed(), sep="\n")
