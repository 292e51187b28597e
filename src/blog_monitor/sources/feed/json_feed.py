"""Reads JSON Feed 1 and 1.1, and RSS serialized as JSON."""

import json
import re
from typing import Any

from blog_monitor.core.entries import Entry, ParsedSource
from blog_monitor.core.urls import is_http_url, resolve_link
from blog_monitor.sources import limits
from blog_monitor.sources.entry_builder import build_entry, get_base_url
from blog_monitor.sources.html_text import (
    clean_title,
    decode_entities,
    escape_plain_text,
    strip_cdata_markers,
)

# The specification requires a URL, but some generators write only the number.
_VERSION = re.compile(r"jsonfeed\.org|^\s*v?1(?:\.\d){0,2}\s*$", re.I)
_ITEM_KEYS = frozenset(("content_html", "content_text", "date_published"))


def read_json(text: str, feed_url: str) -> ParsedSource | None:
    """Return None when `text` is not a feed. Raise ValueError when it is truncated or malformed."""
    if sum(map(text.count, ",[{")) > limits.MAX_NODES:
        raise limits.build_complexity_error()
    try:
        feed, _ = json.JSONDecoder(strict=False).raw_decode(text)
    except RecursionError:
        raise limits.build_complexity_error() from None
    if isinstance(rss := feed.get("rss"), dict) and isinstance(rss.get("channel"), dict):
        feed, items = rss["channel"], rss["channel"].get("item", [])
    else:
        items = feed.get("items") if _is_json_feed(feed) else None
    if not isinstance(items, list):
        return None
    if len(items) > limits.MAX_ENTRIES:
        raise limits.build_complexity_error()
    site_url = resolve_link(_get_field(feed, "home_page_url", "link"), feed_url)
    base_url = get_base_url(feed_url, site_url)
    entries = [_parse_entry(item, base_url) for item in items if isinstance(item, dict)]
    return ParsedSource(clean_title(_get_title(feed)), site_url, entries)


def _is_json_feed(feed: dict[str, Any]) -> bool:
    """Recognize the format by its version, or else by item keys that are specific to it."""
    return bool(_VERSION.search(_get_field(feed, "version"))) or any(
        isinstance(item, dict) and not _ITEM_KEYS.isdisjoint(item) for item in _get_values(feed, "items")
    )


def _parse_entry(item: dict[str, Any], base_url: str) -> Entry:
    guid = _get_field(item, "id", "guid")
    attachments = [
        value for value in _get_values(item, "attachments", "enclosure") if isinstance(value, dict)
    ]
    content_text = escape_plain_text(_get_field(item, "content_text").replace("&", "&amp;"))
    summary = escape_plain_text(_get_field(item, "summary"))
    return build_entry(
        guid=guid,
        link=_get_field(item, "url", "external_url", "link")
        or (
            guid
            if is_http_url(guid)
            else next((_get_field(attachment, "url") for attachment in attachments), "")
        ),
        base_url=base_url,
        title=_get_title(item),
        dates=(_get_field(item, "date_published", "pubDate"), _get_field(item, "date_modified")),
        text_fields=(
            _get_field(item, "content_html"),
            _get_field(item, "description"),
            content_text,
            summary,
        ),
        descriptions=(summary,),
        categories=[value for value in _get_values(item, "tags", "category") if isinstance(value, str)],
    )


def _get_title(record: dict[str, Any]) -> str:
    return decode_entities(strip_cdata_markers(_get_field(record, "title")))


def _get_field(record: dict[str, Any], *keys: str) -> str:
    """Return the first non-empty scalar among `keys`, as a string."""
    values = (record.get(key) for key in keys)
    return next((str(value) for value in values if isinstance(value, str | int | float) and value != ""), "")


def _get_values(record: dict[str, Any], *keys: str) -> list[Any]:
    """Return the first non-empty value among `keys`, wrapped in a list unless it is one."""
    value: Any = next(filter(None, map(record.get, keys)), [])
    return value if isinstance(value, list) else [value]
