"""Loads saved listing pages, and compares extracted posts with their labels."""

import json
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urljoin

from blog_monitor.core.urls import build_link_key


class SavedPage(NamedTuple):
    name: str
    url: str
    content: bytes
    expected_titles: dict[str, str]  # By link key.


class PageScore(NamedTuple):
    precision: float
    recall: float
    matched_count: int
    exact_title_count: int

    @property
    def passes(self):
        return min(self.precision, self.recall) >= 0.9


def load_saved_pages(corpora_directory: Path) -> list[SavedPage]:
    pages = []
    for directory in sorted((corpora_directory / "listing-pages").iterdir()):
        labels = json.loads((directory / "expected.json").read_text(encoding="utf-8"))
        titles = {
            build_link_key(urljoin(labels["url"], post["href"])): " ".join(post["title"].split())
            for post in labels["posts"]
        }
        pages.append(SavedPage(directory.name, labels["url"], (directory / "page.html").read_bytes(), titles))
    return pages


def score_entries(page: SavedPage, entries) -> PageScore:
    titles = {build_link_key(entry.link): entry.title for entry in entries}
    matched_keys = titles.keys() & page.expected_titles.keys()
    return PageScore(
        precision=len(matched_keys) / max(len(titles), 1),
        recall=len(matched_keys) / len(page.expected_titles),
        matched_count=len(matched_keys),
        exact_title_count=sum(titles[key] == page.expected_titles[key] for key in matched_keys),
    )
