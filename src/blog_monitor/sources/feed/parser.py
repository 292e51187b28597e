"""Parses feed bytes: as strict UTF-8 XML first, then after repair, then as tag soup or JSON."""

import re

from lxml import etree

from blog_monitor.core.entries import ParsedSource
from blog_monitor.core.errors import FeedError
from blog_monitor.core.i18n import tr
from blog_monitor.core.urls import remove_userinfo
from blog_monitor.net.encoding import decode_document
from blog_monitor.sources import limits
from blog_monitor.sources.feed.json_feed import read_json
from blog_monitor.sources.feed.repair import read_tag_soup, repair_utf8, repair_xml
from blog_monitor.sources.feed.xml_feed import Element, read_tree

_MAX_PROLOG_BYTES = 65_536
_DOCUMENT_START = re.compile(
    rb"<!--.*?(?:-->|\Z)|(?P<page><(?i:html|head|!doctype html)[\s>])|(?P<doctype><!DOCTYPE[^<>\[]*+\[)"
    rb"|<(?P<root>(?:\w++:)?(?:rss|feed|RDF))[\s>]|(?P<json>^[ \t]*+\{\s*+\")",
    re.S | re.M,
)
_UNPARSED_SECTION = re.compile(rb"<(?:!\[CDATA\[.*?(?:\]\]>|\Z)|!--.*?(?:-->|\Z)|\?.*?(?:\?>|\Z))", re.S)
_LIBXML_LIMIT_ERROR = re.compile(r"amplification|entity.*loop|excessive depth|XML_PARSE_HUGE", re.I)


class NotAFeedError(FeedError):
    pass


def parse_feed(content: bytes, feed_url: str) -> ParsedSource:
    """Parse `content`, which was fetched from `feed_url` (the URL after any redirects)."""
    # Relative links must not inherit the userinfo or a token in the query.
    feed_url = remove_userinfo(feed_url).partition("?")[0]
    try:
        document = _parse_document(content, feed_url)
    except (etree.XMLSyntaxError, ValueError):
        raise _build_truncated_error() from None
    if document is None:
        raise _build_not_a_feed_error(content)
    # The title is empty only when the item has no title, text, link or guid.
    return document._replace(entries=[entry for entry in document.entries if entry.title])


def _parse_document(content: bytes, feed_url: str) -> ParsedSource | None:
    if (xml := _extract_xml(content)) and (root := _parse_strict_xml(xml)) is not None:
        return read_tree(root, feed_url)
    content = decode_document(repair_utf8(content)).encode(errors="replace")
    if xml := _extract_xml(content):
        xml = repair_xml(xml.decode()).encode()
        root = _parse_strict_xml(xml)
        return read_tag_soup(xml, feed_url) if root is None else read_tree(root, feed_url)
    start = _find_document_start(content)
    if start and start["root"]:
        raise _build_truncated_error()
    if start and start["json"]:
        return read_json(content[start.start() :].decode().lstrip(), feed_url)
    return None


def _find_document_start(content: bytes) -> re.Match[bytes] | None:
    """Find the root element or JSON object, skipping blank lines, comments and PHP warnings."""
    matches = _DOCUMENT_START.finditer(content, 0, _MAX_PROLOG_BYTES)
    return next((match for match in matches if match.lastgroup not in (None, "doctype")), None)


def _extract_xml(content: bytes) -> bytes:
    """Return the root element with its internal DTD subset, or b"" if the root is missing or unclosed."""
    start = _find_document_start(content)
    if not start or not start["root"]:
        return b""
    end_tag_offset = content.rfind(b"</" + start["root"])
    end = content.find(b">", end_tag_offset)
    if end_tag_offset < start.end() or end < 0:
        return b""
    prolog_matches = _DOCUMENT_START.finditer(content, 0, start.start())
    return content[next((match for match in prolog_matches if match["doctype"]), start).start() : end + 1]


def _parse_strict_xml(xml: bytes) -> Element | None:
    """Return None when `xml` is ill-formed. libxml2 limits depth and expansion; external entities are off."""
    if len(xml) > 4 * limits.MAX_NODES and _count_nodes(xml) > limits.MAX_NODES:
        raise limits.build_complexity_error()
    if xml.startswith(b"<!DOCTYPE") and len(xml) > limits.MAX_BYTES_WITH_ENTITIES:
        raise limits.build_complexity_error()
    parser = etree.XMLParser(
        encoding="utf-8", resolve_entities="internal", no_network=True, remove_comments=True, remove_pis=True
    )
    try:
        return etree.fromstring(xml, parser)
    except etree.XMLSyntaxError as error:
        if _LIBXML_LIMIT_ERROR.search(str(error)):
            raise limits.build_complexity_error() from None
        return None


def _count_nodes(xml: bytes) -> int:
    markup = _UNPARSED_SECTION.sub(b"", xml)
    return markup.count(b"<") - markup.count(b"</") + markup.count(b"=")


def _build_truncated_error() -> FeedError:
    return FeedError(
        tr(
            "The feed is cut off or malformed. If this persists, contact the site's owner.",
            "订阅源内容不完整或格式错误。如果一直如此，请告知站长。",
        )
    )


def _build_not_a_feed_error(content: bytes) -> FeedError:
    if not content.strip():
        return NotAFeedError(
            tr("It is empty, not a feed. Check the URL.", "内容为空，不是订阅源。请检查 URL。")
        )
    return NotAFeedError(
        tr(
            "It is not a feed (RSS, Atom or JSON Feed). For a home page or an OPML list, use `add`.",
            "这不是订阅源（RSS、Atom 或 JSON Feed）。如果是博客首页或 OPML 列表，请用 `add` 添加。",
        )
    )
