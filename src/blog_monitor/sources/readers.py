"""One reader for each kind of source. Polling, matching, the outbox and health are the same for all."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from blog_monitor.core.entries import CacheValidators, ParsedSource, StoredEntry
from blog_monitor.core.pages import PageState
from blog_monitor.net.fetcher import Download, Fetcher
from blog_monitor.sources.classification import ClassifiedEntries, classify_entries
from blog_monitor.sources.listing.classification import classify_rows
from blog_monitor.sources.robots import check_robots


class SourceReader(Protocol):
    """Reading has two steps, since many downloads run in threads and parsing is CPU-bound."""

    def fetch_source(self, fetcher: Fetcher, url: str, validators: CacheValidators) -> Download: ...

    def parse_source(self, content: bytes, url: str) -> ParsedSource:
        """Raise FeedError if `content` is not this kind of source. `url` is the URL after redirects."""


@dataclass(frozen=True)
class FeedReader:
    def fetch_source(self, fetcher: Fetcher, url: str, validators: CacheValidators) -> Download:
        return fetcher.fetch(url, validators)

    def parse_source(self, content: bytes, url: str) -> ParsedSource:
        from blog_monitor.sources.feed.parser import parse_feed

        return parse_feed(content, url)


@dataclass(frozen=True)
class PageReader:
    state: PageState

    def fetch_source(self, fetcher: Fetcher, url: str, validators: CacheValidators) -> Download:
        check_robots(fetcher, url)
        download = fetcher.fetch(url, validators)
        if download.url != url:
            check_robots(fetcher, download.url, download.guard)
        return download

    def parse_source(self, content: bytes, url: str) -> ParsedSource:
        from blog_monitor.sources.listing.extraction import parse_listing

        return parse_listing(content, url, self.state)


def select_reader(page_state: PageState | None) -> SourceReader:
    return FeedReader() if page_state is None else PageReader(page_state)


def classify_source(
    source: ParsedSource,
    page_state: PageState | None,
    stored_entries: Sequence[StoredEntry],
    *,
    now: float,
    started_at: float | None,
) -> ClassifiedEntries:
    """`page_state` is the stored state of a page. `started_at` is None for the source's first check."""
    if source.page:
        previous = page_state or PageState()
        return classify_rows(
            source.entries, source.page, previous, stored_entries, now=now, started_at=started_at
        )
    return classify_entries(
        source.entries, stored_entries, is_first_check=started_at is None, now=now, started_at=started_at
    )
