"""Finds the source for a URL: the feed at it, the page's feed, or else the page's own list of posts."""

import time
from contextlib import suppress
from typing import Literal, NamedTuple
from urllib.parse import urljoin

from blog_monitor.core.entries import ParsedSource
from blog_monitor.core.errors import FeedError, SettingsError
from blog_monitor.core.i18n import tr
from blog_monitor.core.pages import PageState
from blog_monitor.core.records import Post
from blog_monitor.core.urls import (
    build_link_key,
    get_hostname,
    is_http_url,
    normalize_feed_url,
    remove_userinfo,
)
from blog_monitor.net.fetcher import Download, Fetcher
from blog_monitor.net.ssrf_guard import SsrfGuard
from blog_monitor.sources.entry_builder import build_excerpt
from blog_monitor.sources.feed_candidates import is_comment_feed, list_feed_candidates
from blog_monitor.sources.html_text import extract_plain_text
from blog_monitor.sources.readers import FeedReader, PageReader, classify_source
from blog_monitor.sources.robots import check_robots
from blog_monitor.sources.url_rules import list_rule_urls

# The URL itself, a platform's URL rule, a link in the response, a common path, or the page's own list.
# "root" is a common path at the site's root, with no evidence that its feed covers the page.
DiscoveryMethod = Literal["feed", "rule", "link", "path", "root", "page"]


class DiscoveredFeed(NamedTuple):
    url: str
    document: ParsedSource
    method: DiscoveryMethod

    @property
    def kind(self) -> str:
        return "page" if self.document.page else "feed"

    @property
    def page_state(self) -> PageState | None:
        """None for a feed."""
        return self.document.page.state if self.document.page else None


def discover_feed(user_input: str, now: float, selector: str = "") -> DiscoveredFeed:
    """With `selector`, the page's list is read even if the page has a feed."""
    url = normalize_feed_url(user_input)
    try:
        return _find_source(url, Fetcher(now), selector)
    except FeedError as error:
        if error.code == "invalid_selector":
            raise SettingsError(str(error)) from None
        # Fall back to HTTP only if the user gave no scheme, and never send a password unencrypted.
        allows_http = "https://" not in user_input.lower() and url == remove_userinfo(url)
        if not (error.unreachable and allows_http and url.startswith("https:")):
            raise
        try:
            return _find_source(url.replace("https:", "http:", 1), Fetcher(now), selector)
        except FeedError as http_error:
            raise (error if http_error.unreachable else http_error) from None


def _find_source(url: str, fetcher: Fetcher, selector: str) -> DiscoveredFeed:
    if selector and is_http_url(url):
        page = fetcher.fetch(url)
        return _read_listing(url, page, page.read_body(), fetcher, selector)
    for feed_url in list_rule_urls(url):
        with suppress(FeedError):
            return _fetch_feed(feed_url, "rule", fetcher)
    page = fetcher.fetch(url, follow_meta_refresh=False)
    if not page.has_meta_refresh:
        return _search_page(url, page, fetcher)
    try:
        target_result = _search_page(url, fetcher.fetch(url), fetcher)
    except FeedError as error:
        # The refreshing page may declare a feed itself.
        if feed := _find_page_feed(page, page.read_body(), fetcher):
            return feed
        raise error from None
    page.read_body()
    return target_result


def _search_page(url: str, page: Download, fetcher: Fetcher) -> DiscoveredFeed:
    from blog_monitor.sources.feed.parser import NotAFeedError

    content = page.read_body()
    try:
        document = FeedReader().parse_source(content, page.url)
        return DiscoveredFeed(page.url if page.moved_permanently else url, document, "feed")
    except NotAFeedError:
        if not is_http_url(url):
            raise
    feed = _find_page_feed(page, content, fetcher)
    if feed is None:
        return _read_listing(url, page, content, fetcher)
    if not _is_root_feed(feed, page.url):
        return feed
    try:  # The site's feed may not cover this section, such as a notice board.
        listing = _read_listing(url, page, content, fetcher)
    except FeedError:
        return feed._replace(method="root")
    feed_links = {build_link_key(entry.link) for entry in feed.document.entries}
    is_covered = any(build_link_key(entry.link) in feed_links for entry in listing.document.entries)
    return feed if is_covered else listing


def _find_page_feed(page: Download, content: bytes, fetcher: Fetcher) -> DiscoveredFeed | None:
    unavailable_hosts: set[str] = set()
    fallback = None
    for candidate_url, method in list_feed_candidates(content, page):
        if get_hostname(candidate_url) in unavailable_hosts or (fallback and method == "path"):
            continue
        try:
            feed = _fetch_feed(candidate_url, method, fetcher, page.guard)
        except FeedError as error:
            if error.not_before or (error.unreachable and method == "path"):
                unavailable_hosts.add(get_hostname(candidate_url))
            continue
        if method == "path" or not is_comment_feed(feed.url, feed.document.entries, page.url):
            return feed
        fallback = fallback or feed
    return fallback


def _fetch_feed(
    url: str, method: DiscoveryMethod, fetcher: Fetcher, guard: SsrfGuard | None = None
) -> DiscoveredFeed:
    download = fetcher.fetch(url, guard=guard)
    document = FeedReader().parse_source(download.read_body(), download.url)
    return DiscoveredFeed(download.url if download.moved_permanently else url, document, method)


def _is_root_feed(feed: DiscoveredFeed, page_url: str) -> bool:
    """Return whether `feed` was only guessed at the site's root, for a page below the root."""
    root_url = urljoin(page_url, "/")
    is_at_root = urljoin(feed.url.rstrip("/"), ".") == root_url
    return feed.method == "path" and is_at_root and build_link_key(page_url) != build_link_key(root_url)


def _read_listing(
    url: str, page: Download, content: bytes, fetcher: Fetcher, selector: str = ""
) -> DiscoveredFeed:
    document = PageReader(PageState(selector)).parse_source(content, page.url)
    source_url = page.url if page.moved_permanently else url
    check_robots(fetcher, source_url)  # Every check would fail on it.
    check_robots(fetcher, page.url, page.guard)
    return DiscoveredFeed(source_url, document, "page")


def fetch_latest_post(url: str) -> Post:
    """Return the newest post of the feed at `url`, without reading or writing the state."""
    now = time.time()
    feed = discover_feed(url, now)
    entries = classify_source(feed.document, None, [], now=now, started_at=None).new
    if not entries:
        raise FeedError(tr("The feed has no posts yet.", "这个订阅源还没有文章。"))
    entry = entries[0]
    text, excerpt = extract_plain_text(entry.body), build_excerpt(entry)
    return Post(0, feed.url, feed.document.title, entry.title, entry.link, text, "", excerpt)
