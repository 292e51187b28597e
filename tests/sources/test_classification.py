"""Borderline classifications: edit or new post, backfill or back-dated post."""

import html
import json
from itertools import pairwise

import pytest

from blog_monitor.core.entries import Evidence, StoredEntry
from blog_monitor.core.i18n import set_language
from blog_monitor.sources import evidence
from blog_monitor.sources.classification import classify_entries, select_published_since
from blog_monitor.sources.feed.parser import parse_feed
from tests.sources.memory import NOW, InMemoryMonitor
from tests.sources.simulated import DAY, START_TIME, generate_words, render_rss


def build_item(name, day=None, **fields):
    link = f"https://example.com/{name}"
    date = None if day is None else START_TIME + day * DAY
    return {
        "guid": link,
        "link": link,
        "title": name,
        "pubDate": date,
        "description": generate_words(name),
        **fields,
    }


def build_items(days):
    return [build_item(generate_words(day, 1), day) for day in days]


def collect_announced_titles(*documents):
    """Return the titles announced by each check after the first."""
    monitor = InMemoryMonitor()
    return [[entry.title for entry in monitor.check_feed(render_rss(items))] for items in documents][1:]


WINDOW = build_items([14, 7, 0])
BACKFILL = build_items(range(-7, -140, -7))
PINNED = build_item("about", -900)
UNDATED = [build_item("b"), build_item("a")]
UNDATED_MANY = [build_item(generate_words(n, 1)) for n in range(15)]
FIXED_URL = "https://example.com/today"


@pytest.mark.parametrize(
    ("before", "after", "expected_titles"),
    [
        pytest.param(
            [build_item("a", 0)],
            [build_item("a", 0), build_item("late", -4)],
            ["late"],
            id="back-dated, one-post feed",
        ),
        pytest.param(
            [build_item("a", 0)], [build_item("late", -4)], ["late"], id="back-dated, feed shows one post"
        ),
        pytest.param(
            WINDOW, [build_item("typo", -3650), *WINDOW], ["typo"], id="year mistyped into the past"
        ),
        pytest.param(
            WINDOW[::-1], [*WINDOW[::-1], build_item("x", -400)], ["x"], id="the same, oldest first"
        ),
        pytest.param(
            WINDOW, [*WINDOW, *(build_item(n, 8) for n in "abcde")], list("edcba"), id="five back-dated"
        ),
        pytest.param(WINDOW, [*WINDOW[1:], BACKFILL[0]], [], id="older post replaces a deleted one"),
        pytest.param(WINDOW, [*WINDOW, *BACKFILL[:2]], [], id="the feed grows by two"),
        pytest.param(
            WINDOW, [build_item("x", 13000), *WINDOW, *BACKFILL], ["x"], id="backfill and a future date"
        ),
        pytest.param(
            WINDOW, [*WINDOW, build_item("x", 3), *BACKFILL], ["x"], id="backfill and a back-dated post"
        ),
        pytest.param(
            [PINNED, *WINDOW], [PINNED, build_item("x", 21), *WINDOW, *BACKFILL], ["x"], id="backfill and pin"
        ),
        pytest.param(
            WINDOW[::-1], [*BACKFILL[::-1], *WINDOW[::-1], build_item("x", 21)], ["x"], id="backfill on top"
        ),
        pytest.param(
            [build_item("a", 13000)],
            [build_item("a", 13000), build_item("x", 1)],
            ["x"],
            id="only a future date known",
        ),
        pytest.param(UNDATED, [build_item("x"), *UNDATED, *UNDATED_MANY], ["x"], id="undated backfill"),
        pytest.param(
            [],
            [build_item("y", 21), build_item("x", 20), *BACKFILL[1:]],
            ["x", "y"],
            id="empty at the first check",
        ),
    ],
)
def test_backfill_or_new(before, after, expected_titles):
    assert collect_announced_titles(before, after, after) == [expected_titles, []]


def test_misdated_post_does_not_hide_later_posts():
    stored_items = [build_item("typo", 200), *WINDOW]
    assert len(collect_announced_titles(stored_items, [*build_items([35, 28, 21]), *stored_items])[0]) == 3


def test_long_polling_gap_loses_no_post():
    assert len(collect_announced_titles(WINDOW, build_items(range(300, 100, -7)))[0]) == 29
    assert len(collect_announced_titles(UNDATED, UNDATED + UNDATED_MANY)[0]) == 15


@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param(build_item("a", 0, guid="1"), build_item("b", 7, guid="1"), id="guid reused"),
        pytest.param(build_item("a", guid="1"), build_item("b", guid="1"), id="guid reused, undated"),
        pytest.param(
            build_item("a", 0, link=FIXED_URL, guid=""),
            build_item("b", 7, link=FIXED_URL, guid=""),
            id="link reused",
        ),
        pytest.param(
            build_item("a", 0, link=FIXED_URL, guid=FIXED_URL),
            build_item("b", 7, link=FIXED_URL, guid=FIXED_URL),
            id="both reused",
        ),
        pytest.param(
            build_item("Version 1.2", 0, link=FIXED_URL, guid="1.2", description="Small fixes."),
            build_item("Version 1.3", 7, link=FIXED_URL, guid="1.3", description="Small fixes."),
            id="next release",
        ),
        pytest.param(
            build_item("march", 0, title="Links", description="Worth reading."),
            build_item("april", 31, title="Links", description="Worth reading."),
            id="next month's column",
        ),
        pytest.param(
            build_item("weekly/12", title="Links", description="Worth reading."),
            build_item("weekly/13", title="Links", description="Worth reading."),
            id="next week's column, undated",
        ),
        pytest.param(
            build_item("?p=1", 0, title="今日随拍"),
            build_item("?p=2", 0, title="今日随拍"),
            id="same day and title",
        ),
        pytest.param(
            build_item("a", 0, title="Status", link="", guid=""),
            build_item("b", 1, title="Status", link="", guid=""),
            id="nothing but a title in common",
        ),
        pytest.param(
            build_item("a", link="https://one.example/about", guid=""),
            build_item("b", link="https://two.example/about", guid=""),
            id="one path on two sites",
        ),
    ],
)
def test_similar_replacement_is_announced(before, after):
    assert collect_announced_titles([before], [after], [after]) == [[after["title"]], []]


def test_replaced_columns_are_announced():
    def build_issue(day):
        return [
            build_item(generate_words((day, sign), 1), day, title=sign) for sign in ("Aries", "Leo", "Virgo")
        ]

    assert collect_announced_titles(build_issue(0), build_issue(1)) == [["Virgo", "Leo", "Aries"]]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param(build_item("a", 0, guid="1"), build_item("b", 0, guid="1"), id="all but guid and date"),
        pytest.param(
            build_item("a", 0, guid="1"), build_item("a", 0, guid="2", title="b"), id="guid and title"
        ),
        pytest.param(
            build_item("a", 0, title="10 tips"),
            build_item("a", 0, title="11 tips"),
            id="a number in the title",
        ),
        pytest.param(
            build_item("a", 0), build_item("b", 0, description=generate_words("a")), id="title, link and guid"
        ),
        pytest.param(
            build_item("a", 0, title="Building a shelf from scrap wood"),
            build_item(
                "a", 3, title="Building a shelf from scrap wood (updated)", description="Update: it fell."
            ),
            id="title, date and text",
        ),
        pytest.param(
            build_item("2062/a", 13000, guid="1", title="a", description="Text."),
            build_item("2026/a", 0, guid="1", title="a", description="Text."),
            id="a date that is part of the link",
        ),
        pytest.param(
            build_item("a?t=1772000000", title="a", description="Text."),
            build_item("a?t=1772000060", title="a", description="Text."),
            id="a timestamp in the link",
        ),
    ],
)
def test_edit_and_stale_copy_are_not_announced(before, after):
    assert collect_announced_titles([before], [after], [before], [after]) == [[], [], []]


def test_duplicate_with_different_excerpt_is_one_post():
    duplicated_items = [
        build_item("x", 21, guid="featured", description="Short."),
        build_item("x", 21),
        *WINDOW,
    ]
    assert collect_announced_titles(WINDOW, duplicated_items, duplicated_items[1:]) == [["x"], []]


def test_new_posts_are_sorted_oldest_first():
    assert collect_announced_titles(
        WINDOW, [build_item("b", 16), build_item("c", 17), build_item("a", 15)]
    ) == [["a", "b", "c"]]


def build_status(guid, day, title="API outage"):
    return build_item(title, day, guid=guid, link=FIXED_URL)


def build_daily_item(day, **fields):
    return build_item("Today", day, **{"link": FIXED_URL, "guid": FIXED_URL, **fields})


@pytest.mark.parametrize(
    "documents",
    [
        pytest.param([[build_status(f"i{day}", day)] for day in range(4)], id="one message, daily"),
        pytest.param([[build_status(f"i{hour}", hour / 24)] for hour in range(4)], id="one message, hourly"),
        pytest.param(
            [
                [build_daily_item(0, guid=title, title=title, pubDate=20_000 * DAY)]
                for title in ("Rain", "Sun")
            ],
            id="two posts with one date and no time",
        ),
        pytest.param(
            [[build_status("", day, title)] for day, title in enumerate(["Down", "Up", "Down", "Up"])],
            id="alternating messages without GUIDs",
        ),
        pytest.param(
            [[build_status(f"i{index}", None, title)] for index, title in enumerate(["Down", "Up", "Down"])],
            id="alternating messages without dates",
        ),
        pytest.param(
            [[build_status(f"i{index}", None) for index in range(count, 0, -1)] for count in (1, 2, 3)],
            id="identical undated messages accumulate",
        ),
        pytest.param(
            [
                [build_status(f"a{day}", day + 1, "Up"), build_status(f"b{day}", day, "Down")]
                for day in (0, 30)
            ],
            id="two messages recur at once",
        ),
        pytest.param(
            [[build_daily_item(day, title=generate_words(day))] for day in range(3)], id="fixed link and text"
        ),
        pytest.param(
            [[build_daily_item(None, title=generate_words(day))] for day in range(3)],
            id="fixed link and text, undated",
        ),
        pytest.param(
            [[build_daily_item(day, guid="today", description=generate_words(day))] for day in range(3)],
            id="fixed GUID, link and title",
        ),
        pytest.param(
            [
                [build_item(sign, day, description=generate_words((sign, day))) for sign in ("aries", "leo")]
                for day in range(3)
            ],
            id="several fixed links and titles",
        ),
        pytest.param(
            [
                [build_item(host, guid="", link=f"https://{host}.example/2025", title="2025 in review")]
                for host in ("north", "south", "east")
            ],
            id="one title and path on several hosts, undated",
        ),
    ],
)
def test_recurring_values_do_not_hide_new_posts(documents):
    expected_titles = []
    for previous_items, items in pairwise(documents):
        expected_titles += [[item["title"] for item in reversed(items) if item not in previous_items], []]
    repeated_documents = [items for items in documents for _ in range(2)]
    assert collect_announced_titles(*repeated_documents)[1:] == expected_titles


@pytest.mark.parametrize("post_count", [1, 3, 12])
@pytest.mark.parametrize("age_days", [2, 400])
@pytest.mark.parametrize("order", [1, -1], ids=["newest first", "oldest first"])
def test_backdated_posts_at_newest_end_are_announced(post_count, age_days, order):
    backdated_items = build_items([-age_days - hour / 24 for hour in range(post_count)])
    [titles] = collect_announced_titles(WINDOW[::order], (backdated_items + WINDOW)[::order])
    assert len(titles) == post_count


@pytest.mark.parametrize("post_count", [8, 30])
def test_posts_dated_after_empty_first_check_are_announced(post_count):
    items = build_items(range(7 * post_count, 0, -7))
    entries = parse_feed(render_rss(items).encode(), FIXED_URL).entries
    now = START_TIME + (7 * post_count + 4) * DAY
    assert (
        len(classify_entries(entries, [], is_first_check=False, now=now, started_at=START_TIME).new)
        == post_count
    )


def test_single_post_with_new_escaping_is_matched():
    escaped_link = "https://example.com/?a=1&amp;b=2"
    before = build_item("a", guid="", link=escaped_link, title="<![CDATA[Q&amp;A]]>")
    after = build_item("a", guid="", link=html.unescape(escaped_link), title="Q&A")
    [entry] = parse_feed(render_rss([after]).encode(), FIXED_URL).entries
    stored_entry = StoredEntry(1, "", before["link"], before["title"], None, entry.text_hash, START_TIME)
    assert classify_entries([entry], [stored_entry], is_first_check=False, now=START_TIME).new == []


def change_items(**fields):
    return [item | {name: value.format(**item) for name, value in fields.items()} for item in WINDOW]


@pytest.mark.parametrize(
    ("items", "expected_codes", "expected_text"),
    [
        ([WINDOW[0] | {"title": "New"}, *WINDOW[1:]], [evidence.EDIT], WINDOW[0]["title"]),
        ([WINDOW[0] | {"description": "New"}, *WINDOW[1:]], [evidence.EDIT], "changed text"),
        (change_items(guid="new-{title}"), [evidence.SITE_CHANGE] * 3, "changed GUID"),
        (change_items(link="{link}?utm_source=a"), [evidence.SITE_CHANGE] * 3, "changed link"),
        (change_items(link="https://new.example/{title}"), [evidence.SITE_CHANGE] * 3, "changed link"),
        ([item | {"pubDate": NOW} for item in WINDOW], [evidence.SITE_CHANGE] * 3, "changed date"),
        (WINDOW + BACKFILL[:1], [evidence.DATED_BACKFILL], "331 day(s)"),
        ([build_item("x"), *WINDOW, *UNDATED_MANY], [evidence.UNDATED_BACKFILL] * 15, "15 undated"),
    ],
)
def test_suppressed_entries_have_evidence(items, expected_codes, expected_text):
    monitor = InMemoryMonitor()
    monitor.check_feed(render_rss(WINDOW))
    assert [code for code, _ in monitor.evidence.values()] == [evidence.FIRST_CHECK] * 2
    monitor.check_feed(render_rss(items))
    assert [code for code, _ in monitor.evidence.values()] == expected_codes

    restored_evidence = Evidence(*json.loads(json.dumps(next(iter(monitor.evidence.values())))))
    assert expected_text in evidence.describe_evidence(restored_evidence)
    set_language("zh")
    assert evidence.describe_evidence(restored_evidence).endswith("。")


@pytest.mark.parametrize(
    ("days", "check_day", "expected_count"),
    [
        pytest.param([0.6, 0.4, 0.2, -1], 1, 3, id="checked a day later"),
        pytest.param([1.3, 0.4, -1], 1, 2, id="local time read as UTC"),
        pytest.param([0.3, 0.2, -1], 0, 0, id="checked at once"),
        pytest.param([400, -1], 1, 0, id="misdated"),
        pytest.param([0.51, 0.5101, 0.5102, 0.5103], 1, 0, id="build time"),
        pytest.param([0.51, 0.5101], 0.5102, 0, id="request time"),
        pytest.param([0.51, 0.5101], 1, 2, id="published together"),
    ],
)
def test_first_check_selects_posts_published_since_subscription(days, check_day, expected_count):
    entries = parse_feed(render_rss(build_items(days)).encode(), FIXED_URL).entries
    now = START_TIME + check_day * DAY
    assert (
        len(
            select_published_since(
                classify_entries(entries, [], is_first_check=True, now=now), START_TIME, now
            )
        )
        == expected_count
    )
