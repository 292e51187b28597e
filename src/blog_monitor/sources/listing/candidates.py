"""Scores each group of links as a list of posts, and joins the groups that form one list."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from math import log2, sqrt
from statistics import fmean

from blog_monitor.core.text import get_display_width
from blog_monitor.core.urls import build_link_key, get_hostname
from blog_monitor.sources.listing.dates import has_date, is_date
from blog_monitor.sources.listing.document import Element, Link, Page, build_signature
from blog_monitor.sources.listing.rows import Row, find_row_elements, read_rows

_MAX_GROUPS = 150  # Bounds the time for any page. The largest groups are kept.
_SAMPLE_SIZE = 8
_MAX_COUNTED_ROWS = 30
_FULL_TITLE_WIDTH = 24
_MIN_INLINE_CONTEXT = 30  # With this much text beside it, a link is part of a sentence.
_MAX_FEATURED_ROWS = 6
_INLINE_TAGS = ("em", "i", "b", "strong", "span", "u", "cite")
_MIN_QUALITY = 0.3
_MIN_TOTAL_QUALITY = 1.8


@dataclass(eq=False)
class Candidate:
    """A group of links with distinct URLs. Its properties are measured on a sample of the rows."""

    page: Page
    links: list[Link]
    distinct_share: float

    @cached_property
    def sample(self) -> list[Row]:
        return read_rows(self.links, _SAMPLE_SIZE)

    @cached_property
    def rows(self) -> list[Row]:
        rows = self.sample if len(self.links) <= _SAMPLE_SIZE else read_rows(self.links)
        return [row for row in rows if row.title]

    @cached_property
    def signature(self) -> str:
        return build_signature(self.links[-1].anchor)

    @cached_property
    def is_peripheral(self) -> bool:
        """Judged by the list's container, since a row may have a `<footer>` of its own."""
        element = self.links[-1].anchor
        if element not in self.page.peripheral_elements or len(self.links) <= 2:
            return element in self.page.peripheral_elements
        return find_row_elements(self.links)[0][-1].getparent() in self.page.peripheral_elements

    @cached_property
    def url_patterns(self) -> Counter[tuple[str, int]]:
        return Counter(map(build_url_pattern, self.links))

    @cached_property
    def is_dated(self) -> bool:
        return fmean(row.has_date for row in self.sample) > 0.5

    @cached_property
    def has_headings(self) -> bool:
        return fmean(row.has_heading for row in self.sample) > 0.5

    @cached_property
    def quality(self) -> float:
        """How much a row resembles a post: about 0.1 for a menu, 0.5 for a bare title, and at most 4."""
        title_share = len({row.title for row in self.sample}) / len(self.sample)
        return fmean(_score_row(row, self.page.key) for row in self.sample) * sqrt(
            title_share * self.distinct_share
        )

    @cached_property
    def score(self) -> float:
        size = log2(min(len(self.links), _MAX_COUNTED_ROWS) + 0.3)
        return self.quality * size * (0.15 if self.is_peripheral else 1)

    @property
    def is_plausible(self) -> bool:
        """The fewer rows a list has, the more each must resemble a post."""
        if len(self.links) == 1:
            row = self.sample[0]  # An article's heading may link to its permalink.
            return (
                row.has_date and row.has_heading and row.has_link_title and row.title not in self.page.title
            )
        return self.quality >= max(_MIN_QUALITY, _MIN_TOTAL_QUALITY / len(self.links))


def list_candidates(page: Page, anchors: set[Element] | None = None) -> list[Candidate]:
    """Return the page's link groups, the largest first. If `anchors` is set, other links are left out."""
    groups = [
        [link for link in links if anchors is None or link.anchor in anchors] for links in page.link_groups
    ]
    groups = sorted(filter(None, groups), key=lambda links: (-len(links), not links[0].is_in_heading))
    return [
        build_candidate(page, variant) for links in groups[:_MAX_GROUPS] for variant in _list_variants(links)
    ]


def build_candidate(page: Page, links: Sequence[Link]) -> Candidate:
    # "#more" and "#comments" are dropped, but a fragment that tells rows apart is kept.
    base_urls = {link.url.partition("#")[0] for link in links}
    keeps_fragments = 2 * len(base_urls) < len({link.url for link in links}) or len(base_urls) == 1 < len(
        links
    )
    links_by_key: dict[str, Link] = {}
    for link in links:
        base_url, _, fragment = link.url.partition("#")
        is_route = fragment.startswith(("/", "!")) or base_url == page.url
        if base_url != link.url and not (keeps_fragments or is_route):
            link = link._replace(url=base_url, key=build_link_key(base_url))
        links_by_key.setdefault(link.key, link)
    return Candidate(page, list(links_by_key.values()), len(links_by_key) / len(links))


def find_main_list(best: Candidate, candidates: Iterable[Candidate]) -> Candidate:
    """Return the list below `best` if that is only a block of featured posts, or else `best`."""
    longer_lists = [
        other
        for other in candidates
        if len(other.links) > len(best.links) and not other.is_peripheral
        if other.is_dated and _is_comparable(other, best) and _is_featured(best, other)
    ]
    return max(longer_lists, key=lambda other: other.score, default=best)


def join_rows(main: Candidate, candidates: Iterable[Candidate]) -> list[Row]:
    """Return the rows of `main` and of the groups that continue it, such as featured posts, in page order."""
    rows_by_key = {row.link.key: row for row in main.rows}
    row_elements = {element for row in main.rows for element in row.elements}

    def is_in_row(link: Link) -> bool:
        return link.anchor in row_elements or not row_elements.isdisjoint(link.anchor.iterancestors())

    parts = [
        candidate
        for candidate in candidates
        if not all(map(is_in_row, candidate.links[:2]))
        if _is_sibling_group(candidate, main)
        or _is_featured(candidate, main)
        or _is_continuation(candidate, main)
    ]
    # A row's other links, such as its category, form groups too. The group of titles has the best quality.
    for part in sorted(parts, key=lambda part: -part.quality):
        new_rows = [row for row in part.rows if not is_in_row(row.link)]
        rows_by_key = {row.link.key: row for row in new_rows} | rows_by_key
        if len(part.links) > 1 or _is_sibling_group(part, main):  # A single link's row may be too large.
            row_elements.update(element for row in new_rows for element in row.elements)
    return sorted(rows_by_key.values(), key=lambda row: row.link.position)


def build_url_pattern(link: Link) -> tuple[str, int]:
    """Return the host with the first directory, and the depth, which the posts of one list share."""
    host, *segments = re.split(r"[?#]", link.key)[0].split("/")
    return f"{host}/{re.sub(r'\d+', '0', segments[0]) if len(segments) > 1 else ''}", len(segments)


def _is_sibling_group(candidate: Candidate, main: Candidate) -> bool:
    """Return whether `candidate` has rows of the same list that differ by a class or a wrapper tag."""
    main_row = main.sample[-1]
    container = main_row.elements[0].getparent()
    anchor = candidate.links[0].anchor
    element = next(
        (
            parent
            for parent in (anchor, *islice(anchor.iterancestors(), 8))
            if parent.getparent() is container
        ),
        None,
    )
    if element is None or element.tag != main_row.elements[0].tag or container.tag == "body":
        return False
    row = candidate.sample[0]
    has_same_depth = (
        abs(len(list(anchor.iterancestors())) - len(list(main_row.link.anchor.iterancestors()))) <= 1
    )
    return (
        has_same_depth
        and row.elements[0] is element
        and candidate.has_headings == main.has_headings
        and candidate.is_dated >= main.is_dated
        and candidate.quality >= 0.5 * main.quality
    )


def _is_featured(candidate: Candidate, main: Candidate) -> bool:
    """Return whether `candidate` is a block of a few prominent posts above `main`."""
    if len(candidate.links) > _MAX_FEATURED_ROWS or candidate.links[-1].position >= main.links[0].position:
        return False
    if candidate.is_peripheral or not _is_comparable(candidate, main):
        return False
    if _has_similar_urls(candidate, main):
        return candidate.is_dated if main.is_dated else candidate.has_headings
    is_same_site = get_hostname(candidate.links[0].url) == get_hostname(main.links[0].url)
    return is_same_site and candidate.has_headings and all(row.published for row in candidate.sample)


def _is_continuation(candidate: Candidate, main: Candidate) -> bool:
    if not main.is_dated or not _has_similar_urls(candidate, main) or candidate.is_peripheral:
        return False
    return (
        candidate.is_dated and candidate.has_headings >= main.has_headings and _is_comparable(candidate, main)
    )


def _is_comparable(candidate: Candidate, main: Candidate) -> bool:
    return candidate.quality >= 0.4 * main.quality


def _has_similar_urls(candidate: Candidate, main: Candidate) -> bool:
    similar_count = sum(
        count for pattern, count in candidate.url_patterns.items() if pattern in main.url_patterns
    )
    return 2 * similar_count >= len(candidate.links)


def _list_variants(links: list[Link]) -> Iterator[list[Link]]:
    """A row may have several anchors with one path, such as a category and a title."""
    yield links
    links_by_parent = defaultdict(list)
    for link in links:
        links_by_parent[link.anchor.getparent()].append(link)
    if 1 < len(links_by_parent) < len(links):
        siblings = links_by_parent.values()
        yield [row_links[0] for row_links in siblings]
        yield [max(row_links, key=lambda link: len(link.anchor.text or "")) for row_links in siblings]


def _score_row(row: Row, page_key: str) -> float:
    score = 0.5 + 1.7 * row.has_date + row.has_heading + 0.5 * bool(row.excerpt)
    score += 0.3 if row.elements[0].tag == "article" else 0
    width_share = min(get_display_width(row.title[:_FULL_TITLE_WIDTH]) / _FULL_TITLE_WIDTH, 1)
    score *= max(width_share, 0.7) if row.has_heading and row.title else width_share
    if not row.has_link_title:
        score *= 0.8
    if row.has_other_title:
        score *= 0.4
    if not row.has_heading and _is_inline(row.link.anchor):
        score *= 0.1
    if row.link.key.partition("#")[0] == page_key and not (row.has_heading and row.published):
        return 0  # A table of contents.
    return score


def _is_inline(element: Element) -> bool:
    """Return whether the link is part of a sentence."""
    while element.getparent().tag in _INLINE_TAGS and len(element.getparent()) == 1:
        element = element.getparent()
    parent, previous = element.getparent(), element.getprevious()
    preceding_text = ((parent.text if previous is None else previous.tail) or "").strip()[:200]
    if len(preceding_text) > _MIN_INLINE_CONTEXT and not has_date(preceding_text):
        return True
    is_mid_paragraph = (
        parent.tag == "p" and re.search(r"[^\W\d]", preceding_text) and not is_date(preceding_text)
    )
    return bool(is_mid_paragraph) and len(preceding_text + (element.tail or "").strip()) > _MIN_INLINE_CONTEXT
