"""Expands a group of links into rows, and reads each row's title, date and excerpt."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from blog_monitor.core.dates import parse_date
from blog_monitor.core.text import get_display_width
from blog_monitor.sources.listing import dates
from blog_monitor.sources.listing.document import HEADING_TAGS, Element, Link, extract_text

_MAX_ROW_DEPTH = 6  # Levels from a row down to its anchor.
_MAX_SINGLE_ROW_LENGTH = 1000
_MAX_ROW_SIBLINGS = 20
_MAX_ROW_ELEMENTS = 300
_MAX_METADATA_LENGTH = 70  # Longer text is prose, whose dates are not the post's.
_MIN_TITLE_WIDTH = 16
_MIN_EXCERPT_WIDTH = 40

_TITLE_CLASS = re.compile(r"(?<!sub)(?<!sub-)(?:title|headline)|(?:^|[\s_-])(?:tit|bt)(?:$|[\s_-])", re.I)
_DECORATION_CLASS = re.compile(
    r"(?:^|[\s_-])(?:badge|icons?|sr-only|visually-hidden|screen-reader-text|sticky|pin(?:ned)?|date|time)"
    r"(?:$|\s)",
    re.I,
)
_PIN_CLASS = re.compile(r"(?:^|[\s_-])(?:sticky|pin|pinned|thumbtack)(?:$|[\s_-])", re.I)
_PIN_TEXT = re.compile(r"[\[【(（]?(?:置顶|pinned|sticky|📌)[\]】)）]?:?", re.I)
_PIN_PREFIX = re.compile(r"^(?:[\[【(（](?:置顶|pinned|sticky)[\]】)）]|[·•▪►»])\s*", re.I)
_ELLIPSIS = re.compile(r"\s*(?:\.{2,}|…+)$")
_GENERIC_TEXT = re.compile(
    r"\W*(?:(?:read|learn|view) (?:more|post|article)|continue reading|more|details|download|permalink"
    r"|(?:查看|阅读|了解)?(?:更多|全文|详情|详细)|继续阅读|(?:立即|点击)?下载|)\W*",
    re.I,
)


class Row(NamedTuple):
    link: Link
    elements: list[Element]  # The row's element, and the following siblings that belong to it.
    title: str
    has_link_title: bool  # The title is text of the anchor itself.
    has_other_title: bool  # The row has a title element, and the anchor is elsewhere, as an author is.
    has_heading: bool
    has_date: bool  # In any form. `published` needs a complete date.
    published: float | None
    excerpt: str
    is_pinned: bool


def read_rows(links: Sequence[Link], limit: int | None = None) -> list[Row]:
    """Return the rows of the first `limit` of `links`, whose URLs must be distinct."""
    row_elements, shared_elements = find_row_elements(links)
    boundaries = shared_elements.union(row_elements)
    title_elements = [_find_title_element(link.anchor) for link in links[:limit]]
    link_texts = [_read_title(element) for element in title_elements]
    # "Read more", "3 comments" and "arXiv:2111.05049" have one pattern in all rows, and name no post.
    patterns = Counter(re.sub(r"\d+", "0", text) for text in link_texts)
    is_uniform = len(link_texts) > 1 and len(patterns) == 1
    is_constant = is_uniform and len(set(link_texts)) == 1
    leading_texts = [_read_leading_text(element, boundaries) for element in row_elements[:limit]]
    has_leading_dates = len(links) > 1 and all(map(dates.has_date, leading_texts))
    rows = []
    for link, element, title_element, text in zip(
        links, row_elements, title_elements, link_texts, strict=False
    ):
        if link.is_in_heading and not shared_elements.isdisjoint(link.anchor.iterancestors(*HEADING_TAGS)):
            link = link._replace(is_in_heading=False)  # Several links in one heading are a breadcrumb.
        elements = [element, *_list_row_siblings(element, boundaries)]
        is_generic = bool(_GENERIC_TEXT.fullmatch(text))
        if is_generic or (not link.is_in_heading and (is_uniform or dates.is_date(text))):
            row_title = _find_row_title(elements, link.anchor, allows_any_text=is_generic or is_constant)
            title_element = title_element if row_title is None else row_title
        rows.append(_build_row(link, elements, title_element))
    if has_leading_dates:
        return [
            row._replace(has_date=True, published=dates.parse_row_date(text) or row.published)
            for row, text in zip(rows, leading_texts, strict=True)
        ]
    return rows


def find_row_elements(links: Sequence[Link]) -> tuple[list[Element], set[Element]]:
    """Return each link's highest ancestor that has no other link, and the ancestors that have several."""
    visited_elements: set[Element] = set()
    shared_elements: set[Element] = set()
    for link in links:
        for element in link.anchor.iterancestors():
            if element in shared_elements:
                break
            (shared_elements if element in visited_elements else visited_elements).add(element)
    row_elements = []
    for link in links:
        element = link.anchor
        for parent in islice(element.iterancestors(), _MAX_ROW_DEPTH if len(links) > 1 else 3):
            if parent in shared_elements or parent.tag in ("body", "main", "ul", "ol"):
                break
            if len(links) == 1 and not _can_be_row(parent, link):
                break
            element = parent
            if element.tag in ("article", "tr"):
                break
        row_elements.append(element)
    return row_elements, shared_elements


def _can_be_row(element: Element, link: Link) -> bool:
    """A single link has no neighboring rows to bound its own."""
    if link.is_in_heading and element.tag == "article":
        return True
    return len(list(islice(element.iter("a"), 8))) < 8 and len(extract_text(element)) < _MAX_SINGLE_ROW_LENGTH


def _list_row_siblings(element: Element, boundaries: set[Element]) -> Iterator[Element]:
    """A flat list has no element per row: `<dt>` and `<dd>`, or a heading and its paragraphs."""
    if element.tag in ("dt", "a", *HEADING_TAGS):
        for sibling in islice(element.itersiblings(), _MAX_ROW_SIBLINGS):
            if sibling in boundaries or sibling.tag == element.tag:
                return
            yield sibling


def _read_leading_text(element: Element, boundaries: set[Element]) -> str:
    """Return the short text between a row and the previous one, where a flat list has its dates."""
    previous = element.getprevious()
    text = ((element.getparent().text if previous is None else previous.tail) or "").strip(" \t\r\n-–—:|»")
    if not text and previous is not None and previous not in boundaries:
        text = extract_text(previous)
    return text if len(text) <= _MAX_METADATA_LENGTH else ""


def _walk_row(elements: list[Element]) -> Iterator[Element]:
    return islice(chain.from_iterable(element.iter() for element in elements), _MAX_ROW_ELEMENTS)


def _find_title_element(element: Element) -> Element:
    """Descend from `element`, which may be a card with a date and a summary, to the title."""
    for _ in range(_MAX_ROW_DEPTH):
        if not len(element) or element.tag in HEADING_TAGS:
            break
        if (marked_element := _find_marked_title(list(islice(element, _MAX_ROW_SIBLINGS)))) is not None:
            element = marked_element
            continue
        own_text = "".join([element.text or "", *(child.tail or "" for child in element)]).strip()
        if re.search(r"\w", own_text) and not dates.is_date(own_text):
            break
        widths = {
            child: min(get_display_width(text), _MIN_TITLE_WIDTH)
            for child in islice(element, _MAX_ROW_SIBLINGS)
            if (text := _read_title(child)) and not dates.is_date(text)
        }
        if not widths:
            break
        element = max(widths, key=widths.__getitem__)
    return element


def _find_marked_title(elements: list[Element]) -> Element | None:
    """Return the first heading, or else the first element whose class names it a title."""
    descendants = list(_walk_row(elements))
    headings = sorted(
        (child for child in descendants if child.tag in HEADING_TAGS), key=lambda child: child.tag
    )
    title_elements = (child for child in descendants if _TITLE_CLASS.search(child.get("class", "")))
    for candidate in chain(headings, title_elements):
        if (text := extract_text(candidate)) and not dates.is_date(text) and not text.isdecimal():
            return candidate
    return None


def _find_row_title(elements: list[Element], anchor: Element, *, allows_any_text: bool) -> Element | None:
    if (marked_element := _find_marked_title(elements)) is not None:
        return marked_element
    if not allows_any_text:
        return None
    widths = {
        element: min(get_display_width(text), _MIN_TITLE_WIDTH)
        for element in _walk_row(elements)
        if element is not anchor and (text := (element.text or "").strip())
        if not dates.is_date(text) and not _GENERIC_TEXT.fullmatch(text)
    }
    return max(widths, key=widths.__getitem__, default=None)


def _read_title(element: Element) -> str:
    """Return the text of `element` without dates, badges and a leading label such as "Title:"."""
    parts = [element.text or ""]
    for child in islice(element, _MAX_ROW_ELEMENTS):
        text = extract_text(child)
        is_label = (
            text.endswith(":") and " " not in text and child.tag == "span" and not "".join(parts).strip()
        )
        is_decoration = _DECORATION_CLASS.search(child.get("class", "")) or _PIN_TEXT.fullmatch(text)
        if child.tag in ("br", "p", "div"):
            parts.append(" ")
        if not (is_label or is_decoration or dates.is_date(text)):
            parts += islice(child.itertext(), _MAX_ROW_ELEMENTS)
        parts.append(child.tail or "")
    return " ".join("".join(parts)[:5000].split()) or extract_text(element)


def _complete_title(title: str, anchor: Element, title_element: Element) -> str:
    """Take the title from an attribute if the text is cut off or missing."""
    attributes = (title_element.get("title"), anchor.get("title"), anchor.get("aria-label"))
    labels = [" ".join(value.split()) for value in attributes if value]
    if _GENERIC_TEXT.fullmatch(title):
        image_labels = (image.get("alt", "").strip() for image in islice(anchor.iter("img"), 1))
        return next(filter(None, chain(labels, image_labels)), "")
    prefix = _ELLIPSIS.sub("", title)
    return next((label for label in labels if prefix != title and label.startswith(prefix)), title)


def _build_row(link: Link, elements: list[Element], title_element: Element) -> Row:
    anchor, raw_title = link.anchor, _read_title(title_element)
    title = _complete_title(_PIN_PREFIX.sub("", raw_title), anchor, title_element)
    metadata, excerpt, published, is_pinned, has_time = [], "", None, False, False
    for element in _walk_row(elements):
        if element.tag == "time":
            has_time, published = True, published or parse_date(element.get("datetime", ""))
        is_pinned = is_pinned or bool(_PIN_CLASS.search(element.get("class", "")))
        for node_text in (element.text, element.tail):
            if not node_text or node_text.isspace() or (text := " ".join(node_text.split())) in raw_title:
                continue
            if len(text) <= _MAX_METADATA_LENGTH:
                metadata.append(text)
            if not excerpt and _is_excerpt(text):
                paragraph = element if node_text == element.text else element.getparent()
                excerpt = text if raw_title in (full_text := extract_text(paragraph)) else full_text
    metadata_text = " ".join(text for text in metadata if len(text) < 12 or re.search(r"\d", text))
    has_text_date = dates.has_date(metadata_text)
    published = published or (dates.parse_row_date(metadata_text) if has_text_date else None)
    has_link_title = title_element is anchor or anchor in islice(title_element.iterancestors(), 20)
    has_heading = link.is_in_heading or title_element.tag in HEADING_TAGS
    marked_element = None if has_heading else _find_marked_title(elements)
    return Row(
        link,
        elements,
        title,
        has_link_title=has_link_title and not _GENERIC_TEXT.fullmatch(raw_title),
        has_other_title=marked_element is not None and raw_title[:10] not in extract_text(marked_element),
        has_heading=has_heading,
        has_date=has_time or has_text_date or dates.has_url_date(link.url),
        published=published or dates.parse_url_date(link.url),
        excerpt=excerpt,
        is_pinned=is_pinned or any(map(_PIN_TEXT.fullmatch, metadata)) or bool(_PIN_TEXT.match(raw_title)),
    )


def _is_excerpt(text: str) -> bool:
    is_byline = len(text) <= _MAX_METADATA_LENGTH and dates.has_date(text)
    return get_display_width(text[:_MIN_EXCERPT_WIDTH]) >= _MIN_EXCERPT_WIDTH and not is_byline
