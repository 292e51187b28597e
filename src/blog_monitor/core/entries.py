"""Records for parsed and stored feed entries. Times are Unix seconds."""

from typing import Any, NamedTuple

from blog_monitor.core.pages import PageState


class Entry(NamedTuple):
    guid: str
    link: str  # An absolute http(s) URL, or empty.
    title: str  # One line of plain text.
    published: float | None
    body: str  # HTML of the first text field that has visible text.
    text_hash: str  # Hash of the first 150 characters of text; empty when the entry has no text.
    description: str = ""  # HTML of the author's description or summary, unless it is `body`.
    other_texts: tuple[str, ...] = ()  # HTML of the remaining text fields, such as media:description.
    categories: tuple[str, ...] = ()
    text_prefix: str | None = None  # The result of `get_text_prefix`, if a parser process computed it.


class PageDetails(NamedTuple):
    """What a page has in addition to its entries."""

    state: PageState  # To store for the next check.
    pinned_links: frozenset[str]
    sidebar_entries: list[Entry]  # Dated posts outside a list whose rows are all pinned.


class ParsedSource(NamedTuple):
    title: str
    site_url: str
    entries: list[Entry]
    page: PageDetails | None = None  # None for a feed.


class StoredEntry(NamedTuple):
    """The latest stored version of an entry."""

    id: int
    guid: str
    link: str
    title: str
    published: float | None
    text_hash: str
    seen_at: float


class Article(NamedTuple):
    """The fields by which posts of different feeds are compared."""

    post_id: int
    feed_id: int
    link_key: str
    guid: str
    title: str
    link: str
    published: float | None
    text_hash: str
    seen_at: float


class Evidence(NamedTuple):
    """Why an entry was not announced. sources/evidence.py defines the codes; `parameters` is JSON data."""

    code: str
    parameters: dict[str, Any]


class CacheValidators(NamedTuple):
    """Values that identify an unchanged feed: the HTTP cache validators and a hash of the body."""

    etag: str = ""
    last_modified: str = ""
    content_hash: str = ""
