"""The search command and service, over posts that checks stored."""

import sqlite3
from datetime import UTC, datetime
from functools import partial

import pytest

from blog_monitor.core.errors import SettingsError
from blog_monitor.core.scores import Score
from blog_monitor.services.dates import parse_time
from blog_monitor.services.lookup import rank_recent_posts
from blog_monitor.services.search import search_posts
from blog_monitor.settings import load_settings
from blog_monitor.store import scores, search, search_index
from blog_monitor.store.state import open_state
from tests.support.user import DAY

POSTS = {
    "Tuning Postgres vacuum": "Autovacuum settings for large tables.",
    "Weekly links": "Filler sentence here. " * 20 + "One link is about tuning Postgres, then the vacuum.",
    "优化数据库的方法": "用ＧＰＴ４分析慢查询。猫也在。",
    "C++ in a café": "Templates AND (50%) more.",
    "Sponsored: C for beginners": "有多少数。据说很多。",
}


@pytest.fixture
def reader(user):
    user.subscribe("--tag", "Tech", "--exclude", "sponsored")
    for title, text in POSTS.items():
        user.blog.publish(title, text)
    user.run_check()
    return user


def search_titles(user, *arguments):
    return [post["title"] for post in user.run_command("search", "--json", *arguments).json()["posts"]]


@pytest.mark.parametrize(("is_from_running_check", "expected_total"), [(True, 0), (False, 1)])
def test_search_waits_only_for_posts_of_earlier_checks(reader, is_from_running_check, expected_total):
    settings = load_settings()
    with open_state(settings, write=True) as db, db.transaction():
        db.execute(
            "INSERT INTO posts SELECT id + 100, feed_id, 'g', '', 'Kayaks', 0, '', 5000, 0 FROM posts LIMIT 1"
        )
    started_at = 4999 if is_from_running_check else 5001
    assert search_posts(settings, "kayaks", check_started_at=started_at).total == expected_total
    assert search_posts(settings, "kayaks").total == 1


def test_words_match_in_any_order_and_script(reader):
    postgres, links, chinese, cpp, sponsored = POSTS
    expected_titles = {
        "vacuum POSTGRES tune": [postgres, links],
        '"postgres vacuum"': [postgres],
        "方法 数据": [chinese],
        "猫": [chinese],
        "数据": [chinese],
        "数据库优化": [chinese],
        "gpt4查询": [chinese],
        "c++": [cpp],
        "c": [sponsored],
        "cafe AND (50%": [cpp],
        "postgres OR cafe": [],
        "title:postgres": [],
        '"*': [],
    }
    assert {query: search_titles(reader, query) for query in expected_titles} == expected_titles


@pytest.mark.parametrize("max_scored_matches", [1, 100])
def test_title_match_ranks_first(reader, monkeypatch, max_scored_matches):
    monkeypatch.setattr(search, "MAX_SCORED_MATCHES", max_scored_matches)
    assert search_titles(reader, "postgres") == ["Tuning Postgres vacuum", "Weekly links"]


def test_output_has_snippet_and_total(reader):
    result = reader.run_command("search", "--json", "postgres").json()
    assert result["total"] == 2
    assert result["posts"][1]["snippet"] == "…One link is about tuning Postgres, then the vacuum."
    output = reader.run_command("search", "postgres", "--limit", "1").stdout
    assert "2 posts, 1 shown" in output and "Weekly" not in output


def test_filters_and_paging(reader):
    latest_titles = [*reversed(POSTS), "Welcome"]
    since = datetime.fromtimestamp(reader.blog.posts[-2]["published"], UTC).isoformat()
    assert search_titles(reader, "--tag", "tech", "--feed", "workshop") == latest_titles
    assert search_titles(reader, "--since", since) == latest_titles[:2]
    assert search_titles(reader, "postgres", "--since", since) == []
    result = search_posts(load_settings(), decision="send", limit=2, offset=1)
    assert (result.total, [hit.post.title for hit in result.hits]) == (5, latest_titles[2:4])
    assert search_posts(load_settings(), "beginners", decision="skip").total == 1
    for arguments in (["--tag", "absent"], ["--feed", "absent"], ["--since", "soon"], ["word " * 200]):
        assert reader.run_command("search", *arguments).exit_code == 2


def test_why_takes_words_in_any_order(reader):
    for query, title in (("vacuum tuning", "Tuning Postgres vacuum"), ("方法 优化", "优化数据库的方法")):
        assert [post["title"] for post in reader.run_command("why", query, "--json").json()] == [title]


def test_index_follows_edits_and_pruning(reader):
    reader.blog.posts[1]["title"] = "Tuning Postgres checkpoints"
    reader.run_check()
    assert search_titles(reader, "checkpoints autovacuum") == ["Tuning Postgres checkpoints"]
    with open_state(load_settings()) as db:
        version = db.get_state_version()
        reader.advance_clock(100 * DAY)
        reader.run_check()
        assert search_titles(reader, "autovacuum") == []
        assert search_titles(reader, "postgres") == ["Tuning Postgres checkpoints"]
        assert db.get_state_version() == version  # A new revision would be uploaded to Kaggle.


@pytest.mark.parametrize("mode", ["rw", "ro"])
def test_search_indexes_what_a_check_left(user, monkeypatch, data_directory, mode):
    def connect_with_mode(path, connect, **options):  # File permissions would not stop root.
        return connect(f"file:{path}?mode={mode}" if path else path, uri=True, **options)

    monkeypatch.setattr(search_index, "BATCH_SIZE", 2)
    for index in range(5):
        user.blog.publish(f"Shelf {index}")
    user.subscribe()
    with open_state(load_settings()) as db:
        assert not search_index.is_index_current(db.connection)
    monkeypatch.setattr(sqlite3, "connect", partial(connect_with_mode, connect=sqlite3.connect))
    assert len(search_titles(user, "shelf")) == 5


def test_parse_time():
    start = datetime(2027, 3, 1, tzinfo=UTC).timestamp()
    for text in (
        "2027-03-01",
        "2027/3/1",
        "2027-03",
        "2027年3月1日",
        "2027-03-01T08:00+08:00",
        "2 weeks",
        "１４天",
    ):
        assert parse_time(text, UTC, start + 14 * DAY) == start
    assert parse_time("12h", UTC, start, future=True) == start + DAY / 2
    for text in ("", "2027-02-30", "-3d", "0000"):
        with pytest.raises(SettingsError):
            parse_time(text, UTC, start)


def test_recent_posts_are_ranked_by_score_with_skipped_ones_last(reader):
    settings = load_settings()
    post_ids = {hit.post.title: hit.post.id for hit in search_posts(settings).hits}
    postgres, links, chinese, cpp, sponsored = POSTS
    with open_state(settings, write=True) as db, db.transaction():
        for title, value in {postgres: 0.9, links: 0.7, cpp: 0.4, sponsored: 1.0}.items():
            scores.save_score(db, post_ids[title], Score(value, "interest", ""), "", None, "")
    titles = [hit.post.title for hit in rank_recent_posts(settings, limit=30).hits if hit.post.title in POSTS]
    assert titles == [postgres, links, chinese, cpp, sponsored]
