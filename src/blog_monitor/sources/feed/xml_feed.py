"""Reads RSS 0.9x, 1.0 and 2.0, and Atom, from an element tree."""

from html import escape
from urllib.parse import urljoin

from lxml import etree

from blog_monitor.core.entries import Entry, ParsedSource
from blog_monitor.core.urls import is_http_url, resolve_link, unescape_link
from blog_monitor.sources import limits
from blog_monitor.sources.entry_builder import build_entry, get_base_url
from blog_monitor.sources.html_text import (
    clean_title,
    decode_entities,
    escape_plain_text,
    strip_cdata_markers,
    strip_title_markup,
)

type Element = etree._Element

_ATOM = "{http://www.w3.org/2005/Atom}"
_DC = "{http://purl.org/dc/elements/1.1/}"
_MEDIA = "{http://search.yahoo.com/mrss/}"
_ITUNES = "{http://www.itunes.com/dtds/podcast-1.0.dtd}"
_FEEDBURNER = "{http://rssnamespace.org/feedburner/ext/1.0}"
_RDF_ABOUT = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}about"
_XML_BASE = "{http://www.w3.org/XML/1998/namespace}base"
_TITLE_TAGS = ("title", f"{_DC}title", f"{_ATOM}title", f"{_MEDIA}title", f"{_ITUNES}title")
_TEXT_TAGS = (
    *("{http://purl.org/rss/1.0/modules/content/}encoded", "content", "description", "summary"),
    *(f"{_ATOM}content", f"{_ATOM}summary", f"{_DC}description", f"{_MEDIA}description"),
    *(f"{_ITUNES}summary", f"{_ITUNES}subtitle"),
)
_MEDIA_TEXT_TAGS = (f"{_MEDIA}title", f"{_MEDIA}description", f"{_MEDIA}text")
_DESCRIPTION_TAGS = ("description", "summary", f"{_ATOM}summary", f"{_ITUNES}subtitle")
_CATEGORY_TAGS = (
    *("category", f"{_ATOM}category", f"{_DC}subject", f"{_MEDIA}category", f"{_MEDIA}keywords"),
    *(f"{_ITUNES}category", f"{_ITUNES}keywords"),
)
_DATE_TAGS = (
    *("pubDate", "published", "issued", f"{_DC}date", "pubdate", f"{_ATOM}published"),
    *("updated", "modified", f"{_ATOM}updated"),
)


def read_tree(root: Element, feed_url: str) -> ParsedSource | None:
    """Return None when `root` is not a feed."""
    is_atom = etree.QName(root).localname == "feed"
    channel = root if is_atom else root.find("{*}channel")
    if channel is None:
        return None
    # In RSS 1.0 the items are siblings of the channel.
    items = root.findall("{*}entry") if is_atom else channel.findall("{*}item") + root.findall("{*}item")
    if len(items) > limits.MAX_ENTRIES:
        raise limits.build_complexity_error()
    fields = _index_children(channel)
    site_url = resolve_link(_get_text(fields.get("link")) or _find_link(channel, "alternate"), feed_url)
    base_url = get_base_url(feed_url, site_url)
    for parent in dict.fromkeys((root, channel)):
        base_url = _apply_xml_base(parent, base_url)
    entries = [_parse_entry(item, base_url, is_atom) for item in items]
    return ParsedSource(clean_title(_get_title(fields, is_atom)), site_url, entries)


def normalize_relation(relation: str) -> str:
    """Return the short name of a link relation. RFC 4287 also allows its IANA IRI."""
    name = relation.strip().lower()
    return (name.rpartition("/")[2] if "iana.org/assignments/relation/" in name else name) or "alternate"


def _parse_entry(item: Element, base_url: str, is_atom: bool) -> Entry:
    fields = _index_children(item)
    categories = _get_categories(item, fields)
    # Media RSS nests its fields in a group, in a content element, or in both.
    for container_tag in (f"{_MEDIA}group", f"{_MEDIA}content"):
        if (container := fields.get(container_tag)) is not None and len(container):
            nested_fields = {child.tag: child for child in container}
            categories += _get_categories(container, nested_fields)
            fields = nested_fields | fields
    guid_element = fields.get("id" if is_atom else "guid")
    guid = _get_text(guid_element) or item.get(_RDF_ABOUT, "")
    is_permalink = guid_element is None or guid_element.get("isPermaLink") != "false"
    texts = {tag: _get_html(fields[tag], is_atom) for tag in _TEXT_TAGS if tag in fields}
    # `fields` has only the first element with each tag.
    repeated_elements = [element for tag in texts for element in fields[tag].itersiblings(fields[tag].tag)]
    extra_elements = dict.fromkeys([*repeated_elements, *item.iter(*_MEDIA_TEXT_TAGS)])
    return build_entry(
        guid=guid,
        link=_get_text(fields.get(f"{_FEEDBURNER}origLink"))
        or _get_text(fields.get("link"))
        or _find_link(item, "alternate")
        or (guid if is_permalink and is_http_url(guid) else _find_media_url(item, fields)),
        base_url=_apply_xml_base(item, base_url),
        title=_get_title(fields, is_atom),
        dates=[fields[tag].text or "" for tag in _DATE_TAGS if tag in fields],
        text_fields=texts.values(),
        descriptions=[texts[tag] for tag in _DESCRIPTION_TAGS if tag in texts],
        categories=categories,
        extra_texts=[
            _get_html(element, is_atom)
            for element in extra_elements
            if element is not fields.get(f"{_MEDIA}description")
        ],
    )


def _index_children(parent: Element) -> dict[str, Element]:
    """Map each tag to its first child. Tags in the namespace of `parent` are keyed by local name."""
    namespace = parent.tag[: parent.tag.find("}") + 1]
    return {child.tag.removeprefix(namespace): child for child in reversed(parent)}


def _get_categories(parent: Element, fields: dict[str, Element]) -> list[str]:
    categories = []
    for tag in _CATEGORY_TAGS:
        for element in parent.iterchildren(fields[tag].tag) if tag in fields else ():
            categories.append(_get_text(element))
            categories += [value for name, value in element.items() if name in ("term", "label", "text")]
    return categories


def _find_link(parent: Element, relation: str) -> str:
    """Return the href of the Atom link with `relation`, preferring an HTML page."""
    links = [
        link
        for link in parent.iterchildren("{*}link")
        if link.get("href") and normalize_relation(link.get("rel", "")) == relation
    ]
    if not links:
        return ""
    link = next((link for link in links if "html" in link.get("type", "html")), links[0])
    href = unescape_link(link.get("href"))
    try:
        return urljoin(base_url, href) if (base_url := link.get(_XML_BASE)) else href
    except ValueError:
        return ""


def _find_media_url(item: Element, fields: dict[str, Element]) -> str:
    tags = ("enclosure", f"{_MEDIA}player", f"{_MEDIA}content", "content")
    urls = (fields[tag].get("url") or fields[tag].get("src") for tag in tags if tag in fields)
    original_url = _get_text(fields.get(f"{_FEEDBURNER}origEnclosureLink"))
    return original_url or _find_link(item, "enclosure") or next(filter(None, urls), "")


def _get_title(fields: dict[str, Element], is_atom: bool) -> str:
    for tag in _TITLE_TAGS:
        if tag in fields and (title := _get_text(element := fields[tag])):
            if len(element):
                return title
            if is_atom and "html" not in element.get("type", "text"):
                return decode_entities(strip_cdata_markers(title))
            return strip_title_markup(title)
    return ""


def _get_html(element: Element, is_atom: bool) -> str:
    if len(element):
        return _serialize_xhtml(element)
    text: str = element.text or ""
    # Many Atom feeds omit type="html", so an end tag overrides the declared type.
    if is_atom and "html" not in element.get("type", "text") and "</" not in text:
        return escape_plain_text(text)
    return text


def _serialize_xhtml(element: Element) -> str:
    """Serialize inline XHTML without namespace prefixes and attributes."""
    name = element.tag.rpartition("}")[2]
    children = "".join(_serialize_xhtml(child) + escape(child.tail or "") for child in element)
    return f"<{name}>{escape(element.text or '')}{children}</{name}>"


def _get_text(element: Element | None) -> str:
    if element is None:
        return ""
    return ("".join(element.itertext()) if len(element) else element.text or "").strip()


def _apply_xml_base(element: Element, base_url: str) -> str:
    return resolve_link(element.get(_XML_BASE, ""), base_url) or base_url
