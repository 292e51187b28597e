"""Builds entries from the raw fields of any feed format, and derives their text."""

from collections.abc import Iterable
from zlib import crc32

from blog_monitor.core.dates import parse_date
from blog_monitor.core.entries import Entry
from blog_monitor.core.text import truncate_text
from blog_monitor.core.urls import get_hostname, is_http_url, resolve_link
from blog_monitor.sources.excerpt import select_excerpt
from blog_monitor.sources.html_text import (
    MAX_TITLE_LENGTH,
    clean_title,
    escape_plain_text,
    extract_plain_text,
    extract_searchable_text,
    strip_cdata_markers,
    strip_title_markup,
)

_HASHED_TEXT_LENGTH = 150
_TEXT_PREFIX_LENGTH = 600
_MAX_GENERATED_TITLE_LENGTH = 80
_MAX_GUID_LENGTH = 500


def build_entry(
    *,
    guid: str,
    link: str,
    base_url: str,
    title: str,
    dates: Iterable[str],
    text_fields: Iterable[str],
    descriptions: Iterable[str] = (),
    categories: Iterable[str] = (),
    extra_texts: Iterable[str] = (),
) -> Entry:
    """Use the first parsable value of `dates`, and the first of `text_fields` with visible text as the body.

    `title` is plain text. `text_fields` are HTML; `descriptions` are those with the author's summary.
    `extra_texts` are HTML that only keywords read.
    """
    fields = [field for field in text_fields if field]
    body = leading_text = ""
    while fields and not leading_text:
        body = fields.pop(0)
        leading_text = extract_plain_text(body, _HASHED_TEXT_LENGTH).replace("\n", " ")
    description = next((field for field in descriptions if field and field != body), "")
    fields += filter(None, extra_texts)
    if len(title) > MAX_TITLE_LENGTH:  # Keywords also read the part that is truncated.
        fields.append(escape_plain_text(title))
    link = resolve_link(strip_cdata_markers(link), base_url)
    guid = guid.strip()
    if len(guid) > _MAX_GUID_LENGTH or not guid.isprintable():
        guid = _hash_text(guid)
    return Entry(
        guid,
        link,
        clean_title(title)
        or truncate_text(leading_text, _MAX_GENERATED_TITLE_LENGTH)
        or clean_title(link or guid),
        next(filter(None, map(parse_date, map(strip_cdata_markers, dates))), None),
        body,
        _hash_text(leading_text) if leading_text else "",
        description,
        tuple([field for field in fields if field not in (body, description)]),
        tuple(filter(None, categories)),
    )


def get_text_prefix(entry: Entry) -> str:
    """Return the text that is stored for an entry that is not announced, for searches."""
    if entry.text_prefix is None:
        return extract_plain_text(entry.body, _TEXT_PREFIX_LENGTH)
    return entry.text_prefix


def get_searchable_text(entry: Entry) -> str:
    """Return the complete plain text of the title, every text field and the categories, on separate lines."""
    texts = map(extract_searchable_text, (entry.body, entry.description, *entry.other_texts))
    categories = (clean_title(strip_title_markup(category)) for category in entry.categories)
    return "\n".join(filter(None, (entry.title, *texts, *categories)))


def build_excerpt(entry: Entry) -> str:
    """Return the one-line summary used when no model writes one. Empty when `entry` has no prose."""
    return select_excerpt(entry)


def get_base_url(feed_url: str, site_url: str) -> str:
    """Return the base for relative links: `feed_url`, unless `site_url` is on another host."""
    if site_url and get_hostname(site_url) != get_hostname(feed_url):
        return site_url
    return feed_url if is_http_url(feed_url) else ""


def _hash_text(text: str) -> str:
    return f"{crc32(text.encode(errors='surrogatepass')):08x}"
