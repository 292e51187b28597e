"""Commands that act on many feeds, custom titles, tag rules, and options in OPML and in merges."""

import shutil
from xml.etree import ElementTree

import pytest

from blog_monitor.settings import load_settings
from blog_monitor.store import feeds, tags
from blog_monitor.store.database import open_database
from blog_monitor.store.feeds import Feed, FeedOptions
from blog_monitor.store.merge import merge_state
from blog_monitor.store.state import open_state
from tests.fakes.blog import build_rss
from tests.fakes.server import Response


@pytest.fixture
def urls(user):
    user.blog.publish("Welcome")
    for name in ("alpha", "beta", "gamma"):
        user.blog.pages[f"/{name}"] = Response(build_rss(name, user.blog.posts))
    urls = [user.blog.url + path for path in user.blog.pages]
    assert user.run_command("add", *urls[:2], "--tag", "新闻").exit_code == 0
    assert user.run_command("add", urls[2]).exit_code == 0
    return urls


def list_field(user, field, *arguments):
    return [feed[field] for feed in user.run_command("list", "--json", *arguments).json()]


def test_add_continues_after_a_failure(user):
    user.blog.publish("Welcome")
    user.blog.pages["/broken"] = Response("Gone", 410)
    sources = [f"{user.blog.url}/broken", "not a url", user.blog.feed_url]
    result = user.run_command("add", *sources)
    assert result.exit_code == 1 and "2 of 3 failed" in result.stderr
    assert list_field(user, "url") == [user.blog.feed_url]
    assert ["error" in item for item in user.run_command("add", "--json", *sources).json()] == [
        True,
        True,
        False,
    ]


def test_commands_select_by_tag_and_failure(user, urls):
    user.blog.pages["/beta"] = user.blog.pages["/gamma"] = Response("Not found", 404)
    user.run_check()
    assert list_field(user, "title", "--failing") == ["beta", "gamma"]
    assert "404" in user.run_command("list", "--failing").stdout
    user.run_command("set", "--tagged", "新闻", "--exclude", "ads")
    user.run_command("set", "--failing", "--channel", "email")
    assert list_field(user, "exclude") == [["ads"], ["ads"], []]
    assert list_field(user, "channels") == [[], ["email"], ["email"]]
    user.run_command("pause", "--tag", "新闻")
    user.run_command("resume", "--failing")
    assert list_field(user, "paused") == [True, False, False]
    user.run_command("remove", "--failing", "--tag", "新闻")
    assert list_field(user, "title") == ["alpha", "gamma"]


def test_invalid_selection_changes_nothing(user, urls):
    expected_feeds = user.run_command("list", "--json").json()
    for arguments in (
        ["remove"],
        ["remove", ""],
        ["remove", "--tag", "", "--failing"],
        ["remove", "alpha", "absent"],
        ["pause", "--tag", "absent"],
        ["set", "--tag", "新闻", "--exclude", "ads"],
        ["set", "--tagged", "新闻", "--title", "Same"],
        ["tag", "--exclude", "ads"],
        ["tag", "新闻", "--exclude", "/(/"],
    ):
        assert user.run_command(*arguments).exit_code == 2, arguments
    assert user.run_command("list", "--json").json() == expected_feeds


def test_custom_title_survives_checks(user, tmp_path):
    path = tmp_path / "reader.opml"
    path.write_text(f'<opml><body><outline text="木工.io" xmlUrl="{user.blog.feed_url}"/></body></opml>')
    user.run_command("add", str(path))
    user.subscribe()
    user.blog.publish("Shelves")
    assert [post.blog for post in user.run_check().posts] == ["木工.io"]
    user.run_command("set", "木工", "--title", "")
    assert list_field(user, "title") == ["Workshop notes"]


def test_tag_rules_filter_posts(user):
    user.run_command("tag", "DIY", "--include", "shelf,table", "--exclude", "sponsored")
    user.subscribe("--tag", "diy", "--exclude", "teaser")
    for title in ("A shelf", "Sponsored shelf", "Teaser: a table", "A chair"):
        user.blog.publish(title, f"About {title}.")
    assert [post.title for post in user.run_check().posts if post.decision.decision == "send"] == ["A shelf"]


def test_feed_rules_take_priority_over_tag_rules():
    rules = {
        "a": FeedOptions(include=("x",), interests="tea"),
        "b": FeedOptions(include=("y",), interests="Go"),
    }
    options = tags.apply_tag_rules(Feed(1, "", options=FeedOptions(tags=("B", "a"))), rules).options
    assert (options.include, options.interests) == (("x", "y"), "tea; Go")
    feed = Feed(1, "", options=FeedOptions(tags=("a",), include=("z",), interests="chess"))
    assert tags.apply_tag_rules(feed, rules) == feed


def test_export_and_import_keep_options(user, urls, tmp_path):
    for arguments in (
        ["set", "alpha", "--title", 'A "b" <c> &amp; d', "--include", r"/a{1,2}\"/,茶", "--channel", "email"],
        ["set", "beta", "--exclude", "title:ads", "--interests", "it's\nmultiline"],
        ["pause", "beta", "--until", "2w"],
        ["pause", "gamma"],
        ["tag", "新闻", "--exclude", "广告", "--interests", "science"],
        ["tag", "unused", "--include", "x"],
        ["route", "新闻", "wechat"],
        ["export", str(tmp_path / "feeds.opml")],
    ):
        assert user.run_command(*arguments).exit_code == 0
    expected_outputs = [user.run_command(command, "--json").json() for command in ("list", "tag")]
    assert len(ElementTree.parse(tmp_path / "feeds.opml").findall(".//*[@xmlUrl]")) == 3
    user.set_variables(BLOG_MONITOR_HOME=str(tmp_path / "other"))
    assert user.run_command("add", str(tmp_path / "feeds.opml")).exit_code == 0
    assert (
        sorted(user.run_command("list", "--json").json(), key=lambda feed: feed["url"]) == expected_outputs[0]
    )
    assert user.run_command("tag", "--json").json() == expected_outputs[1]
    with open_state(load_settings()) as db:
        assert not feeds.find_feed_by_url(db, urls[1]).options.title  # It still follows the feed's title.


@pytest.mark.parametrize("options", ["{", "[]", '{"include": "a"}', '{"paused": true, "paused_until": NaN}'])
def test_invalid_opml_options_import_nothing(user, tmp_path, options):
    path = tmp_path / "feeds.opml"
    path.write_text(f"<opml><outline xmlUrl='{user.blog.feed_url}' bm:options='{options}'/></opml>")
    result = user.run_command("add", str(path))
    assert result.exit_code == 2 and "bm:options" in result.stderr
    assert list_field(user, "url") == []


@pytest.mark.parametrize("order", [1, -1])
def test_merge_keeps_the_later_changes(user, urls, data_directory, tmp_path, order):
    user.run_command("pause", "alpha")
    user.run_command("tag", "新闻", "--exclude", "ads")
    other_directory = shutil.copytree(data_directory, tmp_path / "other")
    user.run_command("resume", "alpha")
    user.run_command("tag", "新闻", "--exclude", "")
    user.set_variables(BLOG_MONITOR_HOME=str(other_directory))
    user.run_command("pause", "beta")
    user.run_command("set", "alpha", "--title", "Mine")
    user.run_check()
    local_directory, remote_directory = (data_directory, other_directory)[::order]
    with (
        open_database(local_directory / "state.sqlite3", create=False) as local_db,
        open_database(remote_directory / "state.sqlite3", create=False) as remote_db,
    ):
        merge_state(local_db, remote_db)
    user.set_variables(BLOG_MONITOR_HOME=str(local_directory))
    assert list_field(user, "paused") == [False, True, False]
    assert list_field(user, "title") == ["Mine", "beta", "gamma"]
    assert user.run_command("tag", "--json").json()[0]["exclude"] == []
    assert user.run_command("search", "welcome", "--feed", "gamma", "--json").json()["total"] == 1
