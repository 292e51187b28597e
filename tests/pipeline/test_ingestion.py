"""Posts that cache validators or a late first check could hide."""

from itertools import pairwise
from pathlib import Path

import pytest

from blog_monitor.pipeline import ingestion
from blog_monitor.sources.feed import parser
from blog_monitor.store.database import read_state_version
from tests.fakes.blog import build_rss
from tests.fakes.server import Response
from tests.support.user import DAY, HOUR


@pytest.mark.parametrize("interval_hours", [1, 7, 18, 23.99])
def test_unconditional_request_is_made_daily(user, data_directory, monkeypatch, interval_hours):
    unconditional_times = []

    def respond_with_constant_etag(request):
        if "If-None-Match" in request.headers:
            return Response(status=304)
        unconditional_times.append(user.now)
        return Response(build_rss(user.blog.name, user.blog.posts), headers={"ETag": '"constant"'})

    def run_checks(duration):
        for _ in range(int(duration / (interval_hours * HOUR))):
            user.advance_clock(interval_hours * HOUR)
            assert user.run_check().ok

    monkeypatch.setattr(user.blog, "respond", respond_with_constant_etag)
    user.subscribe()
    state_version = read_state_version(data_directory / "state.sqlite3")
    with monkeypatch.context() as patch:
        patch.setattr(parser, "parse_feed", None)  # Unchanged bytes must not be parsed.
        run_checks(2 * DAY)
    assert read_state_version(data_directory / "state.sqlite3") == state_version
    user.blog.publish("Hidden")
    run_checks(DAY)
    assert user.count_deliveries("Hidden") == (1, 1)
    assert max(next_time - previous_time for previous_time, next_time in pairwise(unconditional_times)) <= DAY
    assert len(unconditional_times) <= 6


def test_excerpts_are_built_only_for_new_posts(user, monkeypatch):
    titles, build_excerpt = [], ingestion.build_excerpt

    def record_call(entry):
        titles.append(entry.title)
        return build_excerpt(entry)

    monkeypatch.setattr(ingestion, "build_excerpt", record_call)
    for index in range(5):
        user.blog.publish(f"Post {index}")
    assert [post.title for post in user.run_check(user.blog.feed_url).posts] == titles == ["Post 4"]


def test_posts_published_after_an_import_are_announced(user):
    user.blog.publish("Before")
    Path("feeds.opml").write_text(f'<opml><body><outline xmlUrl="{user.blog.feed_url}"/></body></opml>')
    user.run_command("add", "feeds.opml")
    for index in (1, 2, 3):
        user.blog.publish(f"After {index}")["published"] = user.now + index * HOUR
    user.advance_clock(DAY)
    assert [post.title for post in user.run_check().posts] == ["After 1", "After 2", "After 3"]


@pytest.mark.parametrize("utc_offset_hours", [0, 8, -5, 5.5])
@pytest.mark.parametrize("previous_days", [[], [-30, -1]])
def test_date_only_posts_from_import_day_are_announced(user, utc_offset_hours, previous_days):
    Path("feeds.opml").write_text(f'<opml><body><outline xmlUrl="{user.blog.feed_url}"/></body></opml>')
    midnight = user.now - (user.now + utc_offset_hours * HOUR) % DAY
    user.run_command("add", "feeds.opml")
    for day in previous_days:
        user.blog.publish(f"Day {day}")["published"] = round(midnight + day * DAY)
    for title in ("Shelf", "Bicycle"):
        user.blog.publish(title)["published"] = round(midnight)
    user.advance_clock(DAY)
    assert {post.title for post in user.run_check().posts} == {"Shelf", "Bicycle"}


@pytest.mark.parametrize(
    ("title", "next_title", "expected_count"),
    [
        ("Server is down", "Server is down again", 1),
        ("Rust notes, part I", "Rust notes, part II", 1),
        ("三月读书会通知", "三月读书会通知（取消）", 1),
        ("Meeting in March", "Meeting in March (updated)", 0),
    ],
)
def test_extended_title_with_new_date_and_text_is_announced(user, title, next_title, expected_count):
    user.subscribe()
    post = user.blog.publish(title, "The first text.")
    user.run_check()
    post.update(title=next_title, text="Something else.", published=post["published"] + 20 * DAY)
    assert len(user.run_check().posts) == expected_count
