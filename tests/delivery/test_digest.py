import re
from collections import Counter
from dataclasses import replace

import lxml.html
import pytest
from hypothesis import given, settings
from markdown_it import MarkdownIt

from benchmarks.digest_samples import EVEN_COUNTS, SKEWED_COUNTS, build_sample_letter
from blog_monitor.core.records import Notification, Overview
from blog_monitor.delivery.layout import build_layout
from blog_monitor.delivery.renderers.html import append_footer
from tests.delivery.helpers import ENGLISH_POST, MAIL_ENV, WECHAT_ENV, build_channel, compose_draft
from tests.delivery.test_message import list_tags, text_strategy
from tests.support.browser import PHONE_VIEWPORT, browser  # noqa: F401
from tests.support.user import DAY, HOUR

APPRISE_ENV = {"APPRISE_URLS": "json://127.0.0.1:9/"}
FORMATS = [(MAIL_ENV, "html"), (MAIL_ENV, "text"), (WECHAT_ENV, "desp"), (APPRISE_ENV, "body")]
LINK_PATTERN = r"https://blog\d+\.example/\w+/\d+/"


def build_post(index, blog, **fields):
    return Notification(
        f"Post {index}", f"https://blog0.example/posts/{index}/", blog, post_id=index + 1, **fields
    )


def parse_document(env, letter):
    payload = build_channel(env).compose(letter).payload
    return lxml.html.fromstring(payload.get("html") or MarkdownIt().render(payload["desp"]))


def test_phone_layout(browser):  # noqa: F811
    page, requests = browser.new_page(viewport=PHONE_VIEWPORT), []
    page.on("request", lambda request: requests.append(request.url))
    for language, post_counts in [("en", EVEN_COUNTS), ("en", SKEWED_COUNTS), ("zh", EVEN_COUNTS)]:
        letter = build_sample_letter(language, post_counts)
        assert len(letter.notices) == 60 and len({post.blog for post in letter.notices}) == 12
        page.set_content(build_channel(MAIL_ENV).compose(letter).payload["html"])
        assert page.evaluate("document.documentElement.scrollHeight") < 4500
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        links = page.evaluate("[...document.links].filter(a => a.offsetWidth).map(a => a.href)")
        assert sorted(links) == sorted(post.link for post in (*letter.notices, *letter.skipped_posts))
    page.emulate_media(color_scheme="dark")
    colors = page.evaluate(
        "[...document.querySelectorAll('h1,h2,p,a,span,b')].map(element => getComputedStyle(element).color)"
    )
    assert min(sum(map(int, re.findall(r"\d+", color))) for color in colors) > 3 * 128
    assert not requests


@pytest.mark.parametrize(("env", "part"), FORMATS)
def test_every_link_and_number_appears_once(env, part):
    letter = build_sample_letter()
    text = build_channel(env).compose(letter).payload[part]
    posts = [*letter.notices, *letter.skipped_posts]
    assert Counter(re.findall(LINK_PATTERN, text)) == Counter(post.link for post in posts)
    assert all(len(re.findall(rf"#{post.post_id}\b", text)) == 1 for post in posts)
    assert text.count("Also:") == 2 and "15 more from Tech Wire" in text and "38 more skipped" in text
    assert "News\u00a029" in text


@pytest.mark.parametrize(("env", "part"), FORMATS)
def test_unfiltered_mark_and_rating_links_in_every_position(env, part):
    letter = build_sample_letter()
    posts = [
        replace(
            post,
            unfiltered=True,
            like_url=f"https://me.example/up/{index}",
            dislike_url="https://me.example/down",
        )
        for index, post in enumerate(letter.notices)
    ]
    text = build_channel(env).compose(replace(letter, notices=tuple(posts))).payload[part]
    assert text.count("unfiltered") == text.count("/down") == len(set(re.findall(r"/up/\d+", text))) == 60


@pytest.mark.parametrize("env", [MAIL_ENV, WECHAT_ENV], ids=["html", "markdown"])
@settings(max_examples=30)
@given(text=text_strategy)
def test_text_is_escaped_in_every_position(env, text):
    def build_letter(value):
        posts = tuple(replace(build_post(index, value, tags=(value,)), title=value) for index in range(10))
        overview = Overview(value, frozenset([1]))
        return replace(build_sample_letter(), notices=posts, skipped_posts=posts[:1], overview=overview)

    assert list_tags(parse_document(env, build_letter(f"{text}x"))) == list_tags(
        parse_document(env, build_letter("x"))
    )


@pytest.mark.parametrize(("env", "part"), FORMATS)
def test_2000_posts_are_split_without_loss_or_repetition(env, part):
    posts = [build_post(index, f"Blog {index % 40}", tags=(f"Tag {index % 5}",)) for index in range(2000)]
    links, remaining_posts = [], posts
    while remaining_posts:
        draft = compose_draft(env, *remaining_posts)
        assert len(draft.payload[part].encode()) < 102_000
        links += re.findall(LINK_PATTERN, draft.payload[part])
        remaining_posts = remaining_posts[draft.count :]
    assert sorted(links) == sorted(post.link for post in posts)


def test_one_feed_cannot_fill_featured_stories():
    posts = [
        build_post(index, "Prolific" if index < 8 else f"Blog {index}", score=1 - index / 20)
        for index in range(12)
    ]
    layout = build_layout(posts)
    assert layout.featured == [[0], [1], [8], [9]]
    assert layout.sections[0].stories == [[2], [3], [10], [11]]
    assert layout.sections[0].collapsed == {"Prolific": [4, 5, 6, 7]}


def test_unscored_posts_rank_by_feed_interval_and_recency():
    posts = [
        build_post(0, "Hourly", feed_interval=HOUR, published=9 * DAY),
        build_post(1, "Monthly", feed_interval=30 * DAY, published=7 * DAY),
        build_post(2, "Monthly", feed_interval=30 * DAY, published=8 * DAY),
    ]
    assert build_layout(posts).featured == [[2], [1], [0]]


def test_subject_names_best_stories():
    letter = build_sample_letter()
    subject = (
        build_channel(MAIL_ENV).compose(replace(letter, notices=letter.notices[::-1])).payload["subject"]
    )
    assert subject == f"Digest: 60 new posts · {letter.notices[0].title} · {letter.notices[3].title}"


def test_overview_requires_all_of_its_posts():
    posts = [build_post(index, "Blog") for index in range(2)]
    for post_ids, is_expected in [({1, 2}, True), ({1, 3}, False)]:
        text = compose_draft(MAIL_ENV, *posts, overview=Overview("News.", frozenset(post_ids))).payload[
            "text"
        ]
        assert ("AI overview: News." in text) == is_expected


def test_skipped_titles_are_dropped_before_post_is_truncated():
    skipped_posts = (Notification("字" * 1000, "https://blog.example/" + "a" * 7900),) * 3
    text = compose_draft(WECHAT_ENV, ENGLISH_POST, skipped=3, skipped_posts=skipped_posts).payload["desp"]
    assert ENGLISH_POST.summary in text and "3 posts skipped" in text


def test_footer_is_appended_inside_document():
    document = append_footer(compose_draft(MAIL_ENV).payload["html"], "a < b")
    assert document.endswith("a &lt; b</p></div></div></body></html>") and document.count("</html>") == 1
