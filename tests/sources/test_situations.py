"""Realistic combinations of feed defects, run through complete checks."""

import asyncio
import json
from email.utils import formatdate
from time import gmtime, strftime
from urllib.parse import quote

import pytest

from blog_monitor.monitor import check
from blog_monitor.settings import load_settings
from tests.fakes.server import Response
from tests.sources.simulated import DAY, START_TIME, generate_words

TITLES = ["雨水桶", "修自行车", "山顶的风", "面包发酵", "旧键盘", "夜间观星"]


def build_items(*numbers, **fields):
    """A field is a value, or a function of the post's number. Negative numbers are backfill."""
    items = []
    for number in numbers:
        post = {
            "title": TITLES[number] if number >= 0 else generate_words(number),
            "link": f"http://example.com/2026/{generate_words(number, 1)}",
            "date": START_TIME + 7 * DAY * number,
            "text": f"{generate_words(('text', number), 6)} 正文",
            **{name: value(number) if callable(value) else value for name, value in fields.items()},
        }
        items.append({"guid": post["link"], **post})
    return items


def render_rss(items, encoding="utf-8", prefix="", format_date=formatdate):
    """Nothing is escaped, as on sites that fill in a template."""
    tags = {"title": "title", "link": "link", "guid": "guid", "date": "pubDate", "text": "description"}

    def render_element(name, value):
        return (
            f"<{tags[name]}>{format_date(value) if name == 'date' else value}</{tags[name]}>" if value else ""
        )

    body = "".join(
        f"<item>{''.join(render_element(*field) for field in item.items())}</item>" for item in items
    )
    head = f'{prefix}<?xml version="1.0" encoding="{encoding.replace("gbk", "gb2312")}"?>'
    return f'{head}<rss version="2.0"><channel><title>博客</title>{body}</channel></rss>'.encode(encoding)


def format_iso_date(date):
    return strftime("%Y-%m-%dT%H:%M:%SZ", gmtime(date))


def format_slash_date(date):
    return strftime("%Y/%m/%d", gmtime(date))


def render_atom(items):
    entry = '<entry><id>{guid}</id><title>{title}</title><link href="{link}"/><summary>{text}</summary>'
    body = "".join(
        f"{entry.format(**item)}<updated>{format_iso_date(item['date'])}</updated></entry>" for item in items
    )
    return f'<feed xmlns="http://www.w3.org/2005/Atom">{body}</feed>'.encode()


def render_json_feed(items):
    names = {"guid": "id", "link": "url", "title": "title", "text": "content_text"}
    items = [
        {json_key: item[name] for name, json_key in names.items()}
        | {"date_published": format_iso_date(item["date"])}
        for item in items
    ]
    return json.dumps({"version": "https://jsonfeed.org/version/1.1", "items": items}).encode()


def build_moved_link(number):
    return f"https://new.example/posts/{generate_words(number, 1)}/"


def build_numbered_link(number):
    return f"http://example.com/?p={number + 50}"


def get_rebuild_date(number):
    return START_TIME + 100 * DAY


def get_beijing_date(number):
    return START_TIME + 7 * DAY * number + 8 * 3600


def make_random_field(tick):
    return lambda number: generate_words((tick, number), 1)


def make_tracking_link_field(tick):
    return lambda number: f"http://example.com/{number}?id={number}&copy=1&utm_source={tick}"


def build_chinese_link(number):
    return f"http://example.com/文章/{TITLES[number]}"


def build_themed_text(number):
    return f"{generate_words('banner', 4)} {generate_words(number)}"


INITIAL_NUMBERS, UPDATED_NUMBERS = (2, 1, 0), (3, 2, 1, 0)
BACKFILL_NUMBERS = range(-1, -16, -1)
INITIAL_FEED = render_rss(build_items(*INITIAL_NUMBERS))
PINNED_ITEMS = build_items(-200)
CHANGELOG_URL = "http://example.com/log"
PHP_WARNING = "<b>Warning</b>: headers already sent\n"

# The first document, then each later one with the numbers of the posts that it must announce.
SITUATIONS = {
    "new platform: links, guids and time zone": [
        INITIAL_FEED,
        (render_atom(build_items(*UPDATED_NUMBERS, link=build_moved_link, date=get_beijing_date)), 3),
    ],
    "new platform: numbers become slugs, all dated today": [
        render_rss(build_items(*INITIAL_NUMBERS, link=build_numbered_link)),
        (render_atom(build_items(*UPDATED_NUMBERS, link=build_moved_link, date=get_rebuild_date)), 3),
    ],
    "new platform, feeds without text": [
        render_rss(build_items(*INITIAL_NUMBERS, text="")),
        (render_rss(build_items(*UPDATED_NUMBERS, link=build_moved_link, date=get_beijing_date, text="")), 3),
    ],
    "new platform, with its whole history": [
        INITIAL_FEED,
        (
            render_atom(
                build_items(*UPDATED_NUMBERS, *BACKFILL_NUMBERS, link=build_moved_link, date=get_beijing_date)
            ),
            3,
        ),
    ],
    "new platform, rolled back, then again": [
        INITIAL_FEED,
        (render_json_feed(build_items(*UPDATED_NUMBERS, link=build_moved_link, date=get_beijing_date)), 3),
        (INITIAL_FEED,),
        (render_json_feed(build_items(4, *UPDATED_NUMBERS, link=build_moved_link, date=get_beijing_date)), 4),
    ],
    "new platform after an empty feed and an error page": [
        INITIAL_FEED,
        (render_rss([]),),
        (b"<html><body>Back soon</body></html>",),
        (render_atom(build_items(4, *UPDATED_NUMBERS, link=build_moved_link, date=get_beijing_date)), 3, 4),
    ],
    "new platform with fewer posts, then more again": [
        render_rss(build_items(4, 3, 2, 1, 0)),
        (render_atom(build_items(4, 3, link=build_moved_link, date=get_beijing_date)),),
        (render_atom(build_items(5, 4, 3, 2, 1, 0, link=build_moved_link, date=get_beijing_date)), 5),
    ],
    "new links and a new theme": [
        INITIAL_FEED,
        (render_rss(build_items(*UPDATED_NUMBERS, link=build_moved_link, text=build_themed_text)), 3),
    ],
    "new domain, dates and theme": [
        INITIAL_FEED,
        (
            render_rss(
                build_items(
                    *UPDATED_NUMBERS,
                    link=lambda number: f"https://b.example/2026/{generate_words(number, 1)}",
                    date=get_rebuild_date,
                    text=build_themed_text,
                )
            ),
            3,
        ),
    ],
    "titles gain the blog's name as guids change": [
        render_rss(build_items(*INITIAL_NUMBERS, guid=make_random_field(0))),
        (
            render_rss(
                build_items(
                    *UPDATED_NUMBERS,
                    guid=make_random_field(1),
                    title=lambda number: f"{TITLES[number]} | 博客",
                )
            ),
            3,
        ),
    ],
    "GBK after a warning, then UTF-8 with encoded links": [
        render_rss(build_items(*INITIAL_NUMBERS, link=build_chinese_link), "gbk", PHP_WARNING),
        (
            render_rss(
                build_items(*UPDATED_NUMBERS, link=lambda number: quote(build_chinese_link(number), ":/")),
                prefix="\ufeff",
            ),
            3,
        ),
    ],
    "GBK, slashed dates, oldest first, no guids": [
        render_rss(build_items(0, 1, 2, guid=""), "gbk", "\n", format_slash_date),
        (render_rss(build_items(1, 2, 3, 4, guid=""), "gbk", "\n", format_slash_date), 3, 4),
    ],
    "slashed dates become exact ones, with https and no guids": [
        render_rss(build_items(*INITIAL_NUMBERS, guid=""), format_date=format_slash_date),
        (render_rss(build_items(*UPDATED_NUMBERS, guid="")).replace(b"http:", b"https:"), 3),
    ],
    "bare ampersands, changing trackers, no dates": [
        render_rss(build_items(*INITIAL_NUMBERS, link=make_tracking_link_field(0), date=None)),
        (render_rss(build_items(*UPDATED_NUMBERS, link=make_tracking_link_field(1), date=None)), 3),
    ],
    "half a character and control codes, with random guids": [
        render_rss(build_items(*INITIAL_NUMBERS, guid=make_random_field(0))),
        (
            render_rss(build_items(*UPDATED_NUMBERS, guid=make_random_field(1), text="\x08文")).replace(
                "文".encode(), "文".encode()[:2]
            ),
            3,
        ),
        (render_rss(build_items(*UPDATED_NUMBERS, guid=make_random_field(2))),),
    ],
    "cut off behind a warning, then whole": [
        INITIAL_FEED,
        (render_rss(build_items(4, *UPDATED_NUMBERS), prefix=PHP_WARNING)[:-200],),
        (render_rss(build_items(4, *UPDATED_NUMBERS), prefix=PHP_WARNING), 3, 4),
    ],
    "a pin, backfill and a post listed twice": [
        render_rss(PINNED_ITEMS + build_items(*INITIAL_NUMBERS)),
        (render_rss(PINNED_ITEMS + build_items(3, *UPDATED_NUMBERS, *BACKFILL_NUMBERS)), 3),
    ],
    "a future date, corrected as the domain moves": [
        render_rss(build_items(*INITIAL_NUMBERS)),
        (render_rss(build_items(3, date=START_TIME + 9000 * DAY) + build_items(*INITIAL_NUMBERS)), 3),
        (render_rss(build_items(4, *UPDATED_NUMBERS)).replace(b"example.com", b"b.example"), 4),
    ],
    "a changelog with one link and one guid is rebuilt": [
        render_rss(build_items(*INITIAL_NUMBERS, link=CHANGELOG_URL)),
        (render_rss(build_items(*UPDATED_NUMBERS, link=CHANGELOG_URL, date=get_rebuild_date)), 3),
    ],
    "a changelog gains fragments": [
        render_rss(build_items(*INITIAL_NUMBERS, link=CHANGELOG_URL)),
        (render_rss(build_items(*UPDATED_NUMBERS, link=lambda number: f"{CHANGELOG_URL}#v{number}")), 3),
    ],
    "no identifiers and no dates, and a post comes and goes": [
        render_rss(build_items(*INITIAL_NUMBERS, link="", date=None)),
        (render_rss(build_items(3, 1, 0, link="", date=None)), 3),
        (render_rss(build_items(4, *UPDATED_NUMBERS, link="", date=None)), 4),
    ],
    "relative links become absolute as a title is edited": [
        render_rss(
            build_items(*INITIAL_NUMBERS, guid="", link=lambda number: f"/2026/{generate_words(number, 1)}")
        ),
        (render_rss(build_items(3, 1, 0, guid="") + build_items(2, guid="", title="Another name")), 3),
    ],
    "two caches, one stale, with random guids and dates": [
        render_rss(build_items(*INITIAL_NUMBERS, guid=make_random_field(0), date=START_TIME)),
        (render_rss(build_items(3, 2, 1, guid=make_random_field(1), date=START_TIME + 60)), 3),
        (render_rss(build_items(*INITIAL_NUMBERS, guid=make_random_field(2), date=START_TIME + 120)),),
        (render_rss(build_items(4, 3, 2, guid=make_random_field(3), date=START_TIME + 180)), 4),
    ],
    "back-dated while every guid changes": [
        INITIAL_FEED,
        (
            render_rss(
                build_items(*INITIAL_NUMBERS, guid=make_random_field(1))
                + build_items(3, guid="x", date=START_TIME + DAY)
            ),
            3,
        ),
    ],
    "links and dates appear for the first time": [
        render_rss(build_items(*INITIAL_NUMBERS, link="", date=None)),
        (render_atom(build_items(*UPDATED_NUMBERS)), 3),
    ],
    "columns with fixed excerpts and dated links": [
        render_rss(
            build_items(
                *INITIAL_NUMBERS,
                link=lambda number: f"http://example.com/0301/{generate_words(number, 1)}",
                date=START_TIME,
            )
        ),
        (
            render_rss(
                build_items(
                    *INITIAL_NUMBERS,
                    link=lambda number: f"http://example.com/0302/{generate_words(number, 1)}",
                    date=START_TIME + DAY,
                )
            ),
            *INITIAL_NUMBERS,
        ),
    ],
    "columns under the weekday's name": [
        render_rss(
            build_items(
                *INITIAL_NUMBERS,
                link=lambda number: f"http://example.com/monday/{generate_words(number, 1)}",
                date=START_TIME,
            )
        ),
        (
            render_rss(
                build_items(
                    *INITIAL_NUMBERS,
                    link=lambda number: f"http://example.com/friday/{generate_words(number, 1)}",
                    date=START_TIME + DAY,
                    text=make_random_field(1),
                )
            ),
            *INITIAL_NUMBERS,
        ),
    ],
}


@pytest.mark.parametrize("name", SITUATIONS)
def test_each_post_is_announced_once(name, blog):
    def collect_announced_titles(document):
        blog.pages["/feed"] = Response(document)
        report = asyncio.run(check(load_settings(), [blog.feed_url]))
        return sorted(post.title.removesuffix(" | 博客") for post in report.posts)

    first_document, *later_steps = SITUATIONS[name]
    assert len(collect_announced_titles(first_document)) == 1
    for document, *numbers in later_steps:
        assert collect_announced_titles(document) == sorted(TITLES[number] for number in numbers)
    assert collect_announced_titles(document + b"\n") == []
