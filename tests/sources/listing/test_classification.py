"""Edits a page between checks, and expects exactly the new rows to be announced."""

import random
import re
from copy import deepcopy
from datetime import UTC, date, datetime
from urllib.parse import urljoin

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from blog_monitor.core.entries import StoredEntry
from blog_monitor.core.pages import PageState
from blog_monitor.core.urls import build_link_key
from blog_monitor.sources.listing.classification import classify_rows
from blog_monitor.sources.listing.extraction import parse_listing
from blog_monitor.sources.listing.rejection import NoListError
from tests.sources.listing.pages import (
    LAYOUTS,
    URL,
    build_post,
    build_posts,
    render_list,
    render_listing,
    render_page,
)
from tests.support.listing_corpus import load_saved_pages

START_TIME = datetime(2026, 12, 1, tzinfo=UTC).timestamp()
TODAY = date(2026, 12, 1)
POSTS = build_posts(30, 21)
NEW_POST = build_post(31, day=TODAY)
with_and_without_dates = pytest.mark.parametrize("layout", ["board", "undated"])


class PageMonitor:
    """Keeps in memory what the store keeps between checks."""

    def __init__(self, html, url=URL, selector=""):
        self.url, self.state, self.stored_entries = url, PageState(selector), {}
        self.now, self.started_at = START_TIME, None
        self.first_titles = self.check_page(html)

    def check_page(self, html):
        source = parse_listing(html.encode(), self.url, self.state)
        classified = classify_rows(
            source.entries,
            source.page,
            self.state,
            list(self.stored_entries.values()),
            now=self.now,
            started_at=self.started_at,
        )
        added_entries = enumerate(classified.old + classified.new, len(self.stored_entries))
        for post_id, entry in [*classified.edited, *added_entries]:
            self.stored_entries[post_id] = StoredEntry(
                post_id, "", entry.link, entry.title, entry.published, "", self.now
            )
        self.state = PageState.from_json(self.state.selector, source.page.state.to_json())
        self.now, self.started_at = self.now + 3600, START_TIME
        return [entry.title for entry in classified.new]


@with_and_without_dates
def test_first_check_announces_newest_unpinned_row(layout):
    monitor = PageMonitor(render_listing([build_post(2, is_pinned=True), *POSTS], layout))
    assert monitor.first_titles == [POSTS[0].title]


@with_and_without_dates
def test_deletion_pulls_up_old_post(layout):
    monitor = PageMonitor(render_listing(POSTS, layout))
    assert monitor.check_page(render_listing([*POSTS[:3], *POSTS[4:], build_post(20)], layout)) == []


@with_and_without_dates
def test_larger_page_size(layout):
    monitor = PageMonitor(render_listing(POSTS, layout))
    assert monitor.check_page(render_listing([NEW_POST, *build_posts(30, 1)], layout)) == [NEW_POST.title]


@with_and_without_dates
def test_old_post_is_pinned(layout):
    monitor = PageMonitor(render_listing(POSTS, layout, build_posts(5, 1)))
    assert monitor.check_page(render_listing([build_post(2, is_pinned=True), *POSTS], layout)) == []


@with_and_without_dates
def test_complete_turnover_below_unmarked_pinned_rows(layout):
    monitor = PageMonitor(render_listing(build_posts(2, 1) + POSTS, layout))
    new_posts = [build_post(number, day=TODAY) for number in range(50, 40, -1)]
    titles = monitor.check_page(render_listing(build_posts(2, 1) + new_posts, layout))
    assert titles == [post.title for post in reversed(new_posts)]


@with_and_without_dates
def test_complete_turnover(layout):
    monitor = PageMonitor(render_listing(POSTS, layout))
    assert len(monitor.check_page(render_listing(build_posts(50, 41), layout))) == 10


@with_and_without_dates
def test_list_that_grows_at_its_end(layout):
    monitor = PageMonitor(render_listing(POSTS[::-1], layout))
    assert monitor.check_page(render_listing([*POSTS[::-1], build_post(31)], layout)) == [NEW_POST.title]


def test_backdated_post_is_announced():
    monitor = PageMonitor(render_listing(POSTS))
    backdated_post = build_post(31, day=POSTS[3].day)
    assert monitor.check_page(render_listing([*POSTS[:3], backdated_post, *POSTS[3:-1]])) == [NEW_POST.title]


def test_changed_row_text_announces_nothing():
    html = render_listing(POSTS, "undated")
    monitor = PageMonitor(html.replace("</a></li>", "</a> 3 days ago, 10 views</li>"))
    edited_html = html.replace("</a></li>", "</a> 4 days ago, 12 views</li>").replace("Notes", "Thoughts")
    assert monitor.check_page(edited_html) == []


@with_and_without_dates
def test_recurring_title_is_announced(layout):
    monitor = PageMonitor(render_listing(POSTS, layout))
    recurring_post = NEW_POST._replace(title=POSTS[-1].title)
    assert monitor.check_page(render_listing([recurring_post, *POSTS[:-1]], layout)) == [recurring_post.title]


def test_new_post_appears_only_in_sidebar_if_all_rows_are_pinned():
    def render_pinned_page(recent_posts):
        pinned_list = render_list([post._replace(is_pinned=True) for post in build_posts(5, 1)], "articles")
        return render_page(f"{pinned_list}<aside>{render_list(recent_posts, 'board')}</aside>")

    monitor = PageMonitor(render_pinned_page(POSTS[:4]))
    assert monitor.check_page(render_pinned_page([NEW_POST, *POSTS[2:5]])) == [NEW_POST.title]
    assert monitor.check_page(render_pinned_page([NEW_POST, *POSTS[:3]])) == []


@with_and_without_dates
@pytest.mark.parametrize("selector", ["", ".content .list"])
def test_redesign_that_changes_every_link(layout, selector):
    monitor = PageMonitor(render_listing(POSTS, layout), selector=selector)
    moved_posts = [post._replace(path=f"/blog{post.path}.html") for post in [NEW_POST, *POSTS]]
    assert monitor.check_page(render_listing(moved_posts, "cards")) == [NEW_POST.title]
    assert monitor.check_page(render_listing(moved_posts, "cards")) == []


def test_redesign_without_shared_rows_uses_dates():
    monitor = PageMonitor(render_listing(POSTS))
    assert monitor.check_page(render_listing([NEW_POST, *build_posts(50, 41)], "cards")) == [NEW_POST.title]


@pytest.mark.parametrize(
    "html",
    [
        render_page("<div id='app'></div>", POSTS),
        render_page(f"<div>{render_list(build_posts(9, 1), 'undated')}</div>"),
    ],
    ids=["only the sidebar is left", "unrelated undated links"],
)
def test_missing_list_fails_and_loses_nothing(html):
    monitor = PageMonitor(render_listing(POSTS))
    with pytest.raises(NoListError, match="no longer found"):
        monitor.check_page(html)
    assert monitor.check_page(render_listing([NEW_POST, *POSTS])) == [NEW_POST.title]


@settings(max_examples=20)
@given(
    st.lists(
        st.tuples(st.sampled_from(list(LAYOUTS)), st.integers(0, 3), st.randoms(use_true_random=True)),
        min_size=2,
        max_size=5,
    )
)
def test_generated_edits_announce_exactly_new_rows(steps):
    newest_number, monitor = 30, None
    for layout, new_count, generator in steps:
        newest_number += new_count
        posts = build_posts(newest_number, newest_number - 9)
        new_posts, seen_posts = posts[:new_count], posts[new_count:]
        generator.shuffle(seen_posts)
        html = render_listing(new_posts + seen_posts, layout, generator.sample(build_posts(20, 1), 12))
        if monitor:
            assert sorted(monitor.check_page(html)) == sorted(post.title for post in new_posts)
        monitor = monitor or PageMonitor(html)


def add_url_suffix(href, suffix):
    return re.sub(r"(/|\.[a-z]+|)$", rf"{suffix}\1", href.partition("#")[0], count=1)


class PageEditor:
    """Edits a saved page. It finds the rows from the labels, independently of the extraction."""

    def __init__(self, page, generator):
        self.page, self.generator, self.new_count = page, generator, 0
        try:
            html = page.content.decode()
        except UnicodeDecodeError:
            html = page.content.decode("gb18030")
        self.root = etree.HTML(html.encode(), etree.HTMLParser(encoding="utf-8"))
        rows_by_path = {}
        for anchor in self.root.iter("a"):
            if self.get_key(anchor) in page.expected_titles:
                row = next(
                    element
                    for element in (anchor, *anchor.iterancestors())
                    if len(self.list_keys(element.getparent())) > 1
                )
                path = re.sub(r"\[\d+]", "", self.root.getroottree().getpath(row))
                rows_by_path.setdefault(path, {})[row] = None
        self.rows = list(max(rows_by_path.values(), key=len))

    def get_key(self, anchor):
        return build_link_key(urljoin(self.page.url, anchor.get("href", "").strip()))

    def list_keys(self, element):
        return {self.get_key(anchor) for anchor in element.iter("a")} & self.page.expected_titles.keys()

    def add_row(self):
        self.new_count += 1
        template = next(row for row in self.rows if len(self.list_keys(row)) == 1)
        row, (key,) = deepcopy(template), self.list_keys(template)
        for anchor in row.iter("a"):
            if self.get_key(anchor).partition("#")[0] == key:
                anchor.set("href", add_url_suffix(anchor.get("href"), f"-new{self.new_count}"))
                link = urljoin(self.page.url, anchor.get("href"))
        next(element for element in self.root.iter(template.tag) if element in self.rows).addprevious(row)
        if template.tag == "dt":
            row.addnext(deepcopy(template.getnext()))
        return [build_link_key(link)]

    def reorder_rows(self):
        if self.rows[0].tag != "dt":
            markers = [etree.Element("marker") for _ in self.rows]
            for row, marker in zip(self.rows, markers, strict=True):
                row.getparent().replace(row, marker)
            for row, marker in zip(self.generator.sample(self.rows, len(self.rows)), markers, strict=True):
                marker.getparent().replace(marker, row)
        return []

    def change_sidebar(self):
        """Point every link outside the list at an unseen page, and add a block of popular posts."""
        for anchor in self.root.xpath("//a[@href]"):
            key = self.get_key(anchor).partition("#")[0]
            if re.sub(r"-new\d", "", key) not in self.page.expected_titles:
                anchor.set("href", add_url_suffix(anchor.get("href"), f"-{self.generator.randrange(1000)}"))
        posts = self.generator.sample(build_posts(200, 1), 12)
        sidebar = etree.HTML(f"<div><h3>Popular posts</h3>{render_list(posts, 'articles')}</div>")[0][0]
        self.root.find("body").append(sidebar)
        return []

    def rename_classes(self):
        names = {}
        for element in self.root.xpath("//*[@class]"):
            for name in element.get("class").split():
                names.setdefault(name, "".join(self.generator.choices("bcdfghjk", k=8)))
            element.set("class", " ".join(names[name] for name in element.get("class").split()))
        return []

    def render_page(self):
        return etree.tostring(self.root, method="html", encoding="unicode")


@pytest.mark.parametrize("seed", range(2))
def test_corpus_edits_announce_exactly_new_rows(corpora, seed):
    failures = {}
    for page in load_saved_pages(corpora):
        generator = random.Random(f"{seed} {page.name}")
        editor = PageEditor(page, generator)
        monitor = PageMonitor(editor.render_page(), page.url)
        edits = [
            editor.add_row,
            editor.add_row,
            editor.reorder_rows,
            editor.change_sidebar,
            editor.rename_classes,
        ]
        generator.shuffle(edits)
        for batch in (edits[:1], edits[1:3], edits[3:]):
            expected_keys = [key for apply_edit in batch for key in apply_edit()]
            stored_count = len(monitor.stored_entries)
            new_count = len(monitor.check_page(editor.render_page()))
            added_entries = list(monitor.stored_entries.values())[stored_count:]
            new_keys = [
                build_link_key(entry.link) for entry in added_entries[len(added_entries) - new_count :]
            ]
            if sorted(new_keys) != sorted(expected_keys):
                failures[page.name] = ([apply_edit.__name__ for apply_edit in batch], new_keys, expected_keys)
    assert failures == {}
