"""Repairs common well-formedness errors, and parses XML that remains ill-formed as tag soup."""

import re
from html import escape
from io import BytesIO
from typing import Any

from blog_monitor.core.entries import Entry, ParsedSource
from blog_monitor.core.urls import resolve_link, unescape_link
from blog_monitor.net.limits import build_size_error
from blog_monitor.sources import limits
from blog_monitor.sources.entry_builder import build_entry, get_base_url
from blog_monitor.sources.feed.xml_feed import normalize_relation
from blog_monitor.sources.html_text import (
    clean_title,
    decode_entities,
    join_surrogates,
    strip_cdata_markers,
    strip_title_markup,
)

_INVALID_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# CDATA sections and comments match so that their content is skipped.
_UNESCAPED_MARKUP = re.compile(
    r"<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)"
    r"|&(?!(?:amp|lt|gt|quot|apos);)(?:#?\w{1,32};)?|<(?![/!?]|[A-Za-z_][\w:.-]*+[\s/>])",
    re.S,
)
_LINK_TEXT = re.compile(r"(?<=<link>)[^<]++(?=</link>)|(?<=<link><!\[CDATA\[)[^<\]]++(?=\]\]></link>)")
_ITEM_TAG = re.compile(rb"<(?:([\w-]++):)?(?:item|entry)[\s>]")
_EMPTY_TITLE = re.compile(r"<title\s*+/>|<title>\s*+</title>")


def repair_utf8(content: bytes) -> bytes:
    """Replace the partial characters left by a generator that truncates a UTF-8 field at a byte count.

    Encoding detectors reject UTF-8 at the first invalid byte. The result has a BOM, which overrides any
    label. Content in another encoding is mostly invalid as UTF-8, and is returned unchanged.
    """
    text = content.decode("utf-8-sig", "replace")
    non_ascii_count = len(text) - len(text.encode("ascii", "ignore"))
    is_utf8 = 3 * text.count("\ufffd") <= non_ascii_count and "\0" not in text[:4]
    return text.encode("utf-8-sig") if is_utf8 else content


def repair_xml(xml: str) -> str:
    """Remove control characters, escape bare & and <, and decode HTML-only entities."""
    xml = join_surrogates(_INVALID_XML_CHARACTER.sub("", xml))
    xml, repair_count = _UNESCAPED_MARKUP.subn(_escape_match, xml, limits.MAX_REPAIRS)
    if repair_count == limits.MAX_REPAIRS:
        raise limits.build_complexity_error()
    return xml


def _escape_match(match: re.Match[str]) -> str:
    text = match[0]
    return text if text.startswith("<!") else escape(_INVALID_XML_CHARACTER.sub("", decode_entities(text)))


def read_tag_soup(xml: bytes, feed_url: str) -> ParsedSource | None:
    """Parse XML with unbalanced tags or undeclared prefixes. Much slower than lxml."""
    import feedparser

    if len(xml) > limits.MAX_TAG_SOUP_BYTES:
        raise build_size_error(limits.MAX_TAG_SOUP_BYTES)
    # feedparser ignores items with an unknown prefix.
    if (item_tag := _ITEM_TAG.search(xml)) and item_tag[1]:
        xml = re.sub(rb"(</?)%s:" % item_tag[1], rb"\1", xml)
    # feedparser corrupts a double-escaped link, and lets an empty title hide media:title.
    xml = _LINK_TEXT.sub(_unescape_link_text, _EMPTY_TITLE.sub("", xml.decode())).encode()
    # feedparser would try to open a bytes argument as a file name, so pass a stream.
    result = feedparser.parse(BytesIO(xml), sanitize_html=False, resolve_relative_uris=False)
    if not result.entries:
        return None
    site_url = resolve_link(result.feed.get("link", ""), feed_url)
    entries = [_parse_entry(item, get_base_url(feed_url, site_url)) for item in result.entries]
    return ParsedSource(clean_title(strip_title_markup(result.feed.get("title", ""))), site_url, entries)


def _unescape_link_text(match: re.Match[str]) -> str:
    return escape(unescape_link(strip_cdata_markers(decode_entities(match[0]))), quote=False)


def _parse_entry(item: dict[str, Any], base_url: str) -> Entry:
    contents = [content["value"] for content in item.get("content", ())]
    return build_entry(
        guid=item.get("id", ""),
        link=decode_entities(_get_link(item)),
        base_url=base_url,
        title=strip_title_markup(item.get("title") or item.get("itunes_title", "")),
        # dict() bypasses feedparser's deprecated fallback from "updated" to "published".
        dates=(item.get("published", ""), dict(item).get("updated", "")),
        text_fields=(*contents[:1], item.get("summary", ""), *contents[1:], item.get("subtitle", "")),
        descriptions=(item.get("summary", ""), item.get("subtitle", "")),
        categories=[tag.get(key) or "" for tag in item.get("tags", ()) for key in ("term", "label")],
    )


def _get_link(item: dict[str, Any]) -> str:
    urls_by_relation = {
        normalize_relation(link.get("rel", "")): link.get("href", "")
        for link in reversed(item.get("links", ()))
    }
    link = item.get("link", "")
    # With "guidislink", feedparser copies the guid to "link" even when it is not a URL.
    is_guid = item.get("guidislink") and link == item.get("id")
    candidates = (
        item.get("feedburner_origlink"),
        "" if is_guid else link,
        urls_by_relation.get("alternate"),
        resolve_link(link, ""),
        item.get("feedburner_origenclosurelink"),
        urls_by_relation.get("enclosure"),
        *(media.get("url") for media in item.get("media_content", ())),
    )
    return next(filter(None, candidates), "")
