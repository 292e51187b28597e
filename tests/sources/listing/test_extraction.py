import sys
from datetime import UTC, datetime

import pytest

from blog_monitor.agent.post_context import is_excerpt
from blog_monitor.core.errors import FeedError
from blog_monitor.core.pages import PageState
from blog_monitor.sources.entry_builder import build_excerpt
from blog_monitor.sources.listing.dates import parse_row_date
from blog_monitor.sources.listing.document import MAX_ELEMENTS
from blog_monitor.sources.listing.extraction import parse_listing
from blog_monitor.sources.listing.rejection import NoListError
from tests.sources.listing.pages import (
    LAYOUTS,
    SUMMARY,
    URL,
    build_post,
    build_posts,
    render_list,
    render_listing,
    render_page,
)
from tests.support.listing_corpus import load_saved_pages, score_entries

POSTS = build_posts(30, 25)
PARAGRAPHS = f"<p>{SUMMARY} {SUMMARY}</p>" * 12


def extract_entries(html, selector=""):
    return parse_listing(html.encode(), URL, PageState(selector)).entries


def extract_titles(html, selector=""):
    return [entry.title for entry in extract_entries(html, selector)]


def convert_timestamp(timestamp):
    return timestamp and datetime.fromtimestamp(timestamp, UTC).date()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("post_count", [3, 12])
def test_layout_beside_longer_sidebar(layout, post_count):
    posts = build_posts(40, 41 - post_count)
    if layout == "undated" and post_count == 3:
        posts = build_posts(40, 37)
    entries = extract_entries(render_listing(posts, layout, build_posts(20, 1)))
    assert [(entry.title, entry.link, convert_timestamp(entry.published)) for entry in entries] == [
        (post.title, f"https://blog.example{post.path}", None if layout == "undated" else post.day)
        for post in posts
    ]
    assert {build_excerpt(entry) for entry in entries} == {
        SUMMARY if "{summary}" in LAYOUTS[layout][1] else ""
    }


@pytest.mark.parametrize("sentence_count", [0, 1, 3, 40])
def test_row_text_makes_the_agent_read_the_article(sentence_count):
    html = render_listing(POSTS, "articles").replace(SUMMARY, f"{SUMMARY} " * sentence_count)
    assert all(is_excerpt(entry.body) for entry in extract_entries(html))


def test_blog_with_one_post():
    assert extract_titles(render_listing(POSTS[:1], "articles")) == [POSTS[0].title]


def test_featured_posts_join_the_list():
    html = render_page(render_list(POSTS[:2], "overlay links") + render_list(POSTS[1:], "board"))
    assert extract_titles(html) == [post.title for post in POSTS]


def test_offsite_links_pdf_links_and_queries_are_kept():
    paths = [
        "https://other.example/a",
        "/files/plan.pdf",
        "show.php?id=7&category=2",
        "show.php;jsessionid=A1?id=8",
    ]
    posts = [post._replace(path=path) for post, path in zip(POSTS, paths, strict=False)]
    assert [entry.link for entry in extract_entries(render_listing(posts))] == [
        "https://other.example/a",
        "https://blog.example/files/plan.pdf",
        f"{URL}show.php?id=7&category=2",
        f"{URL}show.php?id=8",
    ]


def test_rows_that_differ_only_by_fragment():
    posts = [post._replace(path=f"#v{index}") for index, post in enumerate(POSTS)]
    entries = extract_entries(render_listing(posts, "flat headings"))
    assert [entry.link for entry in entries] == [URL + post.path for post in posts]


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030", "utf-16"])
def test_page_that_declares_gb2312(encoding):
    posts = [post._replace(title=f"关于第{index}批奖学金评选工作的通知") for index, post in enumerate(POSTS)]
    html = render_page(render_list(posts, "board"), head='<meta charset="gb2312">')
    assert [entry.title for entry in parse_listing(html.encode(encoding), URL).entries] == [
        post.title for post in posts
    ]


def test_markup_in_title_stays_text():
    posts = [build_post(40, title="Why <script> & <b>tags</b> are text"), *POSTS]
    assert extract_titles(render_listing(posts))[0] == posts[0].title


@pytest.mark.parametrize("selector", [".right", ".right li", ".right li > a"])
def test_selector_names_container_rows_or_anchors(selector):
    popular_posts = build_posts(4, 1)
    html = render_listing(POSTS, "articles", popular_posts)
    assert extract_titles(html, selector) == [post.title for post in popular_posts]


def test_breadcrumb_heading_is_not_the_list():
    breadcrumb = " › ".join(
        f'<a href="/{name}">{name} department</a>' for name in ("Main", "Math", "Topology")
    )
    html = render_page(f"<h1>{breadcrumb}</h1>{render_list(POSTS, 'undated')}")
    assert extract_titles(html) == [post.title for post in POSTS]


REJECTED_PAGES = {
    "article with a dated list below": (
        "article",
        render_page(f"<h1>Workshop notes</h1><p>March 3, 2024</p>{PARAGRAPHS}{render_list(POSTS, 'board')}"),
    ),
    "article with references": ("article", render_page(PARAGRAPHS + render_list(POSTS, "undated"))),
    "article with popular posts": ("article", render_page(PARAGRAPHS, POSTS)),
    "login": ("login", render_page('<form><input name="user"><input type="PASSWORD"></form>')),
    "shell": ("javascript", '<html><body><div id="root"></div><script src="/app.js"></script></body></html>'),
    "shell with navigation": ("javascript", render_page("<div>Loading…</div><script>start()</script>")),
    "bot wall": ("bot_wall", "<title>Just a moment...</title><h1>blog.example</h1><script>solve()</script>"),
    "Chinese bot wall": ("bot_wall", "<title>提示</title><p>当前环境异常，完成验证后即可继续访问。</p>"),
    "navigation only": ("no_list", render_page("<p>Nothing here yet.</p>")),
    "empty": ("no_list", ""),
}


@pytest.mark.parametrize(("expected_cause", "html"), REJECTED_PAGES.values(), ids=REJECTED_PAGES)
def test_page_without_list_is_rejected(expected_cause, html):
    with pytest.raises(NoListError) as error:
        extract_entries(html)
    assert error.value.code == expected_cause


def test_login_form_or_long_introduction_beside_list():
    html = render_page(f'<form><input type="password"></form>{PARAGRAPHS}{render_list(POSTS, "board")}')
    assert extract_titles(html) == [post.title for post in POSTS]


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-05",
        "发布于 2024年3月5日",
        "Mar. 5th, 2024",
        "5 March 2024",
        "05.03.2024",
        "05 2024/03",
        "03-05 2024",
    ],
)
def test_date_formats(text):
    assert str(convert_timestamp(parse_row_date(text))) == "2024-03-05"


@pytest.mark.parametrize("text", ["3 days ago", "3天前", "Mar 5", "2024-13-45", "03/05/2024"])
def test_incomplete_or_ambiguous_date_has_no_value(text):
    assert parse_row_date(text) is None


@pytest.mark.parametrize("html", ["x" * 5_000_001, "<b>" * (MAX_ELEMENTS + 1)], ids=["bytes", "elements"])
def test_oversized_page_is_rejected(html):
    with pytest.raises(FeedError, match=r"limit of 5 MB|too many parts"):
        extract_entries(html)


def count_calls(html):
    call_count = 0

    def record_call(*_arguments):
        nonlocal call_count
        call_count += 1

    sys.setprofile(record_call)
    try:
        extract_entries(html)
    finally:
        sys.setprofile(None)
    return call_count


@pytest.mark.parametrize("layout", ["articles", "flat lines"])
def test_call_count_grows_linearly(layout):
    small_count, large_count = (
        count_calls(render_listing(build_posts(size, 1), layout)) for size in (100, 800)
    )
    assert large_count < 9 * small_count


def test_corpus_listings(corpora):
    pages = load_saved_pages(corpora)
    scores = {page.name: score_entries(page, parse_listing(page.content, page.url).entries) for page in pages}
    assert [name for name, score in scores.items() if not score.passes] == []
    assert all(score.exact_title_count == score.matched_count for score in scores.values())


def test_corpus_article_is_rejected(corpora):
    with pytest.raises(NoListError, match="single article"):
        parse_listing((corpora / "pages" / "coco.html").read_bytes(), URL)
