"""Lists the URLs at which an HTML page's feed may be: declared links, common paths and anchors."""

import re
from collections.abc import Iterator
from typing import Literal
from urllib.parse import parse_qsl, unquote, urljoin, urlsplit

from blog_monitor.core.entries import Entry
from blog_monitor.core.urls import get_hostname, remove_userinfo, resolve_link
from blog_monitor.net.fetcher import Download
from blog_monitor.sources import limits

_COMMON_PATHS = ("feed", "atom.xml", "rss.xml", "feed.xml", "index.xml", "rss", "feed.json", "?feed=rss2")
_FEED_MEDIA_TYPE = re.compile(r"application/(?:(?:rss|atom|rdf)\+xml|feed\+json|json$|xml)|text/xml", re.I)
_NON_POST_LINK = re.compile(r"\bcomments\b|comments-|评论|wp-json|oembed", re.I)
_FEED_ANCHOR = re.compile(r"\b(?:rss2?|atom|feed)(?:\.xml|\.json|/)?$", re.I)
_PAGE_SUFFIX = re.compile(r"(?:/page/\d+)?(?:/index)?(?:\.html?|\.php)?/?$")
_TAXONOMY_URL = re.compile(r"\b(?:cat|categor(?:y|ies)|tags?|author)[/=]", re.I)
_MAX_LINKS = 5


def _is_page_feed(feed_url: str, page_url: str) -> bool:
    """Return whether `feed_url` repeats the last path segment of `page_url`, or else a query parameter."""
    feed, page = urlsplit(feed_url), urlsplit(page_url)
    slug = _PAGE_SUFFIX.sub("", unquote(page.path).casefold(), count=1).rpartition("/")[2]
    if not slug:
        return not set(parse_qsl(page.query)).isdisjoint(parse_qsl(feed.query))
    return (
        re.search(rf"[/=]{re.escape(slug)}[/.?&]", unquote(f"{feed.path}?{feed.query}&").casefold())
        is not None
    )


def is_comment_feed(feed_url: str, entries: list[Entry], page_url: str) -> bool:
    """A post's page declares its own comment feed, with a title in any language. That feed is often empty."""
    if not _is_page_feed(feed_url, page_url):
        return False
    if not entries:
        return not _TAXONOMY_URL.search(page_url)
    return all("#comment" in entry.link for entry in entries)


def list_feed_candidates(content: bytes, page: Download) -> Iterator[tuple[str, Literal["link", "path"]]]:
    public_url = remove_userinfo(page.url)
    declared_urls, anchor_urls = extract_feed_links(content, public_url)
    declared_urls = list(dict.fromkeys(declared_urls + _parse_link_header(page.link_header, public_url)))
    declared_urls.sort(key=lambda url: not _is_page_feed(url, public_url))
    parts = urlsplit(page.url)
    page_path = parts.path if "." in parts.path.rpartition("/")[2] else parts.path.rstrip("/") + "/"
    directories = dict.fromkeys((urljoin(page_path, "."), "/"))
    common_urls = [urljoin(page.url, directory + path) for directory in directories for path in _COMMON_PATHS]
    origin = f"{parts.scheme}://{parts.netloc}/"
    public_origin = remove_userinfo(origin)
    # A feed on the page's origin needs the page's credentials.
    declared_urls, anchor_urls = (
        [origin + url.removeprefix(public_origin) if url.startswith(public_origin) else url for url in urls]
        for urls in (declared_urls[:_MAX_LINKS], anchor_urls[:_MAX_LINKS])
    )
    for url in dict.fromkeys([*declared_urls, *common_urls, *anchor_urls]):
        yield url, "path" if url in common_urls and url not in declared_urls else "link"


def _parse_link_header(header: str, page_url: str) -> list[str]:
    if not header:
        return []
    from requests.utils import parse_header_links

    urls = []
    for link in parse_header_links(header):
        attributes = {name.lower(): value for name, value in link.items()}
        url = _resolve_post_link(attributes["url"], attributes.get("title", ""), page_url)
        if url and _is_feed_declaration(attributes.get("type", ""), attributes.get("rel", "alternate")):
            urls.append(url)
    return urls


def extract_feed_links(content: bytes, page_url: str) -> tuple[list[str], list[str]]:
    """Return the post feeds that an HTML page declares, and its same-host anchors that resemble feed URLs."""
    from lxml import etree

    from blog_monitor.net.encoding import decode_document

    root = etree.HTML(
        decode_document(content[: limits.MAX_PAGE_BYTES]).encode(), etree.HTMLParser(encoding="utf-8")
    )
    if root is None:
        return [], []
    base_url = resolve_link(root.xpath("string(//base/@href)"), page_url) or page_url
    # On a blog named "Notes and Comments", that word in a link's title does not indicate a comment feed.
    ignore_titles = _NON_POST_LINK.search(root.xpath("string(//title)")) is not None
    declared_urls, anchor_urls = [], []
    for element in root.iter("link", "a"):
        title = "" if ignore_titles else element.get("title", "")
        if not (url := _resolve_post_link(element.get("href", ""), title, base_url)):
            continue
        if _is_feed_declaration(element.get("type", ""), element.get("rel", "alternate")):
            declared_urls.append(url)
        elif element.tag == "a" and _FEED_ANCHOR.search(url) and get_hostname(url) == get_hostname(page_url):
            anchor_urls.append(url)
    return declared_urls, anchor_urls


def _resolve_post_link(href: str, title: str, base_url: str) -> str:
    """Return the absolute URL, or "" for an invalid link, a comment feed or an API endpoint."""
    url = resolve_link(href, base_url)
    return "" if _NON_POST_LINK.search(f"{title} {urlsplit(url)[2:4]}") else url


def _is_feed_declaration(media_type: str, relation: str) -> bool:
    return bool(_FEED_MEDIA_TYPE.match(media_type.strip()) and re.search("alternate|feed", relation, re.I))
