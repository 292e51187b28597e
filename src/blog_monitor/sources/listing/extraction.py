"""Selects a page's list of posts: by score, by the user's selector, or by what the last check found."""

from collections.abc import Iterable, Sequence
from html import escape

from lxml.etree import XPathError

from blog_monitor.core.entries import Entry, PageDetails, ParsedSource
from blog_monitor.core.errors import FeedError
from blog_monitor.core.i18n import tr
from blog_monitor.core.pages import PageState, hash_text, hash_title
from blog_monitor.core.text import truncate_to_width
from blog_monitor.sources.entry_builder import build_entry
from blog_monitor.sources.listing.candidates import (
    Candidate,
    build_candidate,
    build_url_pattern,
    find_main_list,
    join_rows,
    list_candidates,
)
from blog_monitor.sources.listing.document import Element, Link, Page, extract_text, parse_page
from blog_monitor.sources.listing.rejection import NoListError, detect_cause
from blog_monitor.sources.listing.rows import Row

_MAX_STORED_HASHES = 1000
_MAX_EXCERPT_WIDTH = 500
_MIN_OVERLAP = 0.2
_NO_STATE = PageState()


def parse_listing(content: bytes, url: str, state: PageState = _NO_STATE) -> ParsedSource:
    """Return the posts that the page lists, or raise NoListError. `state` is from the previous check."""
    page = parse_page(content, url)
    candidates = list_candidates(page)
    if state.selector and (links := _select_links(page, state.selector)):
        main = build_candidate(page, links)
        rows = main.rows
    elif state.signature:
        main = _find_previous_list(page, candidates, state)
        rows = main.rows if state.selector else join_rows(main, candidates)
    elif state.selector:
        raise NoListError("selector")
    else:
        main, rows = _find_best_list(page, candidates)
    if not rows:
        raise NoListError("selector" if state.selector else "redesign")
    row_hashes = _hash_links(row.link for row in rows)
    # Only the first check's other links are known to be old: a sidebar may show a new post before the list.
    other_hashes = state.initial_link_hashes if state.signature else _hash_links(page.links.values())
    title_hashes = tuple(hash_title(row.title) for row in rows[:_MAX_STORED_HASHES])
    details = PageDetails(
        PageState(state.selector, main.signature, row_hashes, title_hashes, other_hashes),
        pinned_links=frozenset(row.link.url for row in rows if row.is_pinned),
        sidebar_entries=[_build_entry(row) for row in _find_displaced_rows(rows, candidates)],
    )
    return ParsedSource(page.title, page.url.partition("?")[0], [_build_entry(row) for row in rows], details)


def _select_elements(page: Page, selector: str) -> list[Element]:
    from cssselect import HTMLTranslator, SelectorError

    try:
        return list(page.root.xpath(HTMLTranslator().css_to_xpath(selector)))
    except (SelectorError, XPathError, ValueError) as error:
        raise FeedError(
            tr(
                f"--selector {selector!r} is not a valid CSS selector ({error}). Example: 'ul.news li'.",
                f"--selector {selector!r} 不是有效的 CSS 选择器（{error}）。示例：'ul.news li'。",
            ),
            code="invalid_selector",
        ) from None


def _select_links(page: Page, selector: str) -> list[Link]:
    """The selector may name the anchors, the rows or the list's container."""
    elements = _select_elements(page, selector)
    if all(element.tag == "a" for element in elements):
        return [page.links[element] for element in elements if element in page.links]
    anchors = {anchor for element in elements for anchor in element.iter("a")}
    candidates = list_candidates(page, anchors)
    if not candidates:
        return []
    main = max(candidates, key=lambda candidate: (candidate.score, len(candidate.links)))
    links = {row.link.anchor: row.link for row in join_rows(main, candidates)}
    for element in elements:  # A matched row counts even if its markup differs from that of the others.
        element_links = [page.links[anchor] for anchor in element.iter("a") if anchor in page.links]
        if element_links and not any(link.anchor in links for link in element_links):
            link = max(element_links, key=lambda link: len(extract_text(link.anchor)))
            links[link.anchor] = link
    return sorted(links.values(), key=lambda link: link.position)


def _find_best_list(page: Page, candidates: Sequence[Candidate]) -> tuple[Candidate, list[Row]]:
    eligible_lists = [
        candidate for candidate in candidates if not candidate.is_peripheral and candidate.is_plausible
    ]
    if not eligible_lists:
        raise NoListError(detect_cause(page, []) or "no_list")
    main = find_main_list(max(eligible_lists, key=lambda candidate: candidate.score), eligible_lists)
    rows = join_rows(main, candidates)
    if cause := detect_cause(page, rows):
        raise NoListError(cause)
    return main, rows


def _find_previous_list(page: Page, candidates: Sequence[Candidate], state: PageState) -> Candidate:
    """Prefer the stored signature, then the group that shares most with the previous rows."""
    same_path = [candidate for candidate in candidates if candidate.signature == state.signature]
    same_path.sort(
        key=lambda candidate: (_measure_overlap(candidate, state) > 0, candidate.score), reverse=True
    )
    if same_path and _measure_overlap(same_path[0], state):
        return same_path[0]
    central_lists = [
        candidate for candidate in candidates if not candidate.is_peripheral and candidate.quality
    ]
    is_list = same_path and same_path[0] in central_lists and same_path[0].is_plausible
    if is_list and detect_cause(page, same_path[0].rows) is None:
        return same_path[0]  # Every row was replaced.
    overlapping_lists = [
        candidate for candidate in central_lists if _measure_overlap(candidate, state) >= _MIN_OVERLAP
    ]
    if overlapping_lists:
        main = max(
            overlapping_lists, key=lambda candidate: _measure_overlap(candidate, state) ** 4 * candidate.score
        )
        if detect_cause(page, main.rows) is None:
            return find_main_list(main, central_lists)
    try:
        main, rows = _find_best_list(page, candidates)
    except NoListError as error:
        raise (NoListError("redesign") if error.code in ("no_list", "article") else error) from None
    # Nothing connects this list to the previous one, so only dates can tell which rows are new.
    if state.selector or not all(row.published for row in rows):
        raise NoListError("selector" if state.selector else "redesign")
    return main


def _measure_overlap(candidate: Candidate, state: PageState) -> float:
    """Return the similarity of `candidate` and the previous rows, from 0 to 1, by links or by titles."""
    overlap = 0.0
    for current_values, previous_values in (
        (set(_hash_links(candidate.links)), set(state.link_hashes)),
        ({hash_title(row.title) for row in candidate.rows[:_MAX_STORED_HASHES]}, set(state.title_hashes)),
    ):
        if shared_count := len(current_values & previous_values):
            overlap = max(overlap, shared_count / (len(current_values) * len(previous_values)) ** 0.5)
    return overlap


def _find_displaced_rows(rows: list[Row], candidates: Sequence[Candidate]) -> list[Row]:
    """If pinned rows fill the list, new posts appear only in another block, such as "Recent posts"."""
    if not all(row.is_pinned for row in rows):
        return []
    urls = {row.link.url for row in rows}
    url_patterns = {build_url_pattern(row.link) for row in rows}
    other_rows = {
        row.link.url: row
        for candidate in candidates
        for row in candidate.rows
        if row.published and row.has_link_title and len(candidate.links) > 1
        if row.link.url not in urls and build_url_pattern(row.link) in url_patterns
    }
    return list(other_rows.values())


def _hash_links(links: Iterable[Link]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(hash_text(link.key) for link in links))[:_MAX_STORED_HASHES]


def _build_entry(row: Row) -> Entry:
    # A row never has the whole post. The truncation marker makes the agent read the linked article.
    excerpt = truncate_to_width(row.excerpt, _MAX_EXCERPT_WIDTH)
    if excerpt and not excerpt.endswith(("…", "...", "…]")):
        excerpt += " […]"
    entry = build_entry(
        guid="", link=row.link.url, base_url="", title=row.title, dates=(), text_fields=[escape(excerpt)]
    )
    return entry._replace(published=row.published)
