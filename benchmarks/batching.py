"""Posts of 700 characters with summaries, against the release that read one post at a time."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tarfile
from collections.abc import Sequence
from io import BytesIO
from itertools import chain, zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import feedparser
from lxml.html import fromstring

from benchmarks import CORPORA
from benchmarks.rows import HEADER, Row

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
BASELINE_COMMIT = "6d96094"
POST_LENGTH = 700
SINGLE_POST_COUNT = 3
REPOSITORY_DIRECTORY = Path(__file__).parents[1]
FEED_NAMES = ("DaringFireball.atom", "allthis.atom", "cloudblog.rss", "KatieFloyd.rss", "OneFootTsunami.atom")


def load_posts(count: int) -> list[list[Any]]:
    """Return the fields of `count` posts, taken from each feed in turn."""
    if not CORPORA.is_dir():
        sys.exit("The public feeds are not in ../shared/corpora/feeds; see docs/architecture.md.")
    feeds = [feedparser.parse((CORPORA / "feeds" / name).read_bytes()).entries for name in FEED_NAMES]
    posts: list[list[Any]] = []
    for entry in filter(None, chain(*zip_longest(*feeds))):
        html = entry.content[0].value if "content" in entry else entry.summary
        text = " ".join(fromstring(f"<div>{html}</div>").text_content().split())
        if len(text) >= POST_LENGTH:
            link = f"https://blog.example/posts/{len(posts)}"
            posts.append(
                [len(posts), "https://blog.example/atom.xml", "A blog", entry.title, link, text[:POST_LENGTH]]
            )
    return posts[:count]


def extract_baseline(directory: Path) -> Path:
    archive = subprocess.check_output(["git", "archive", BASELINE_COMMIT, "src"], cwd=REPOSITORY_DIRECTORY)
    with tarfile.open(fileobj=BytesIO(archive)) as tar_file:
        tar_file.extractall(directory, filter="data")
    return directory / "src"


def run_worker(source_directory: Path, job: dict[str, Any]) -> list[dict[str, float]]:
    python_path = os.pathsep.join(filter(None, [str(source_directory), os.environ.get("PYTHONPATH")]))
    output = subprocess.check_output(
        [sys.executable, "-P", Path(__file__).with_name("batching_worker.py")],
        input=json.dumps(job).encode(),
        env=os.environ | {"PYTHONPATH": python_path},
    )
    results: list[dict[str, float]] = json.loads(output)
    for result in results:
        print(source_directory, {name: round(value, 2) for name, value in result.items()}, file=sys.stderr)
    return results


def measure_speed(model: str = MODEL, gpu: bool = False, baseline_source: Path | None = None) -> list[Row]:
    """Each side runs in its own process. Loading and one warm-up post are not timed."""
    batch_size, single_count = (32, SINGLE_POST_COUNT) if gpu else (24, 0)
    posts = load_posts(1 + single_count + batch_size)
    batches = [*([post] for post in posts[: 1 + single_count]), posts[1 + single_count :]]
    name = model.rpartition("/")[2]
    with TemporaryDirectory() as directory:
        if gpu:
            import torch

            from tests.support.random_models import create_qwen3_8b_checkpoint

            model = str(create_qwen3_8b_checkpoint(Path(directory, "model"), CORPORA))
            name = f"random-weight Qwen3-8B in NF4, {torch.cuda.get_device_name()}"
        job = {"model": model, "batches": batches, "max_tokens": 40 if gpu else 100}
        sources = baseline_source or extract_baseline(Path(directory)), REPOSITORY_DIRECTORY / "src"
        seconds = [[result["seconds"] for result in run_worker(source, job)] for source in sources]
    baseline = f"Commit `{BASELINE_COMMIT}`"
    rows = [
        Row(f"{len(batches[-1])} posts with summaries, {name}", baseline, *(side[-1] for side in seconds))
    ]
    if single_count:
        rows.append(Row("One such post", baseline, *(statistics.mean(side[1:-1]) for side in seconds)))
    return rows


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--gpu", action="store_true", help="use a random-weight Qwen3-8B in NF4; needs 20 GB")
    parser.add_argument("--baseline-source", type=Path, help="the baseline's src directory, without git")
    options = parser.parse_args(argv)
    print(HEADER, *measure_speed(options.model, options.gpu, options.baseline_source), sep="\n")
