import re
import subprocess
from pathlib import Path

import pytest
from wcwidth import wcswidth

from blog_monitor import __version__
from blog_monitor.cli.group import commands
from tests.fakes.blog import FakeBlog
from tests.fakes.server import Response
from tests.support.user import COMMAND


def test_add_list_remove(user):
    user.blog.publish("Post")
    link = '<link rel="alternate" type="application/rss+xml" href="/feed">'
    user.blog.pages["/"] = Response(
        f"<html><head>{link}</head></html>", headers={"Content-Type": "text/html"}
    )
    assert user.blog.feed_url in user.run_command("add", user.blog.url.removeprefix("http://")).stdout
    assert "Already" in user.run_command("add", user.blog.feed_url).stdout
    assert [feed["url"] for feed in user.run_command("list", "--json").json()] == [user.blog.feed_url]
    user.run_check()
    assert user.run_command("remove", "no such blog").exit_code == 2
    assert user.run_command("remove", "workshop").exit_code == 0
    assert user.run_command("list", "--json").json() == []
    user.run_command("add", user.blog.feed_url)
    user.run_check()
    assert user.count_deliveries("Post") == (1, 1)


def test_opml_round_trip(user, tmp_path):
    user.blog.publish("Old")
    url = f"{user.blog.feed_url}?token=sesame123"
    Path("feeds.xml").write_text(
        f'<opml><body><outline text="手工"><outline text="A" xmlUrl="{url}"/></outline></body></opml>',
        encoding="utf-16",
    )
    assert "Imported 1 feed." in user.run_command("add", "feeds.xml").stdout and not user.blog.requests
    assert not user.run_check().posts
    user.blog.publish("New")
    assert [post.title for post in user.run_check().posts] == ["New"]

    user.run_command("export", "backup.opml")
    user.set_variables(BLOG_MONITOR_HOME=str(tmp_path / "elsewhere"))
    user.run_command("add", "backup.opml")
    assert [feed["tags"] for feed in user.run_command("list", "--json").json()] == [["手工"]]
    assert user.run_check().feeds[0].ok and user.blog.requests[-1].path.endswith("sesame123")


def test_large_opml_column_alignment(user, corpora):
    user.run_command("add", str(corpora / "opml" / "chinese-independent-blogs.opml"))
    rows = [line for line in user.run_command("list").stdout.splitlines() if re.search("  https?://", line)]
    assert len(rows) == len(user.run_command("list", "--json").json()) >= 1320
    assert len({wcswidth(re.split("(?<=  )https?://", row)[0]) for row in rows}) == 1


def test_skipped_post_lifecycle(user):
    user.subscribe("--exclude", "广告，sponsored")
    user.set_variables(BLOG_MONITOR_MODEL="a model that rules must not need")
    post = user.blog.publish("Sponsored: a drill")
    assert user.run_check().posts[0].decision.by == "rule" and not user.resend.mails
    user.set_variables(BLOG_MONITOR_MODEL="none")
    for title in ("Wanted", "Also wanted"):
        user.blog.publish(title)
        user.run_check()
    assert ["skipped" in mail["text"].lower() for mail in user.resend.mails] == [True, False]
    assert [post_json["title"] for post_json in user.run_command("skipped", "--json").json()] == [
        post["title"]
    ]
    assert "excluded keyword “sponsored”" in user.run_command("why", post["link"] + "?utm_source=x").stdout

    assert user.run_command("why", "a drill", "--send").exit_code == 0
    assert user.run_command("why", "a drill", "--send").exit_code == 2
    assert user.count_deliveries("a drill") == (1, 1)
    [post_json] = user.run_command("why", "drill", "--json").json()
    assert (post_json["decision"], post_json["by"], len(post_json["deliveries"])) == ("send", "user", 2)


def test_why_for_baseline_deferred_and_unknown_posts(user):
    user.blog.publish("100% old")
    user.subscribe()
    assert "first check" in user.run_command("why", "100%").stdout
    assert user.run_command("why", "1_0").exit_code == 1
    user.set_variables(BLOG_MONITOR_DIGEST="08:00")
    user.blog.publish("Held")
    assert user.run_command("check").exit_code == 0
    assert "held for the digest" in user.run_command("why", "held").stdout
    assert [channel["waiting"] for channel in user.run_command("status", "--json").json()["channels"]] == [
        1,
        1,
    ]
    user.run_command("why", "100%", "--send")
    assert (user.count_deliveries("100"), user.count_deliveries("Held")) == ((1, 1), (0, 0))


def test_channel_routing(user):
    user.subscribe("--tag", "News")
    assert user.run_command("route", "news", "pigeon").exit_code == 2
    user.run_command("route", "news", "wechat")
    with FakeBlog("Other") as other:
        user.run_command("add", other.feed_url, "--tag", "news", "--channel", "email")
        user.blog.publish("By tag")
        other.publish("By feed")
        user.run_check()
    assert (user.count_deliveries("By tag"), user.count_deliveries("By feed")) == ((0, 1), (1, 0))


def test_help_version_and_completion(user):
    assert __version__ in user.run_command("--version").stdout
    for name in commands.list_commands(None):
        assert f"blog-monitor {name}" in user.run_command(name, "--help").stdout
    assert user.run_command("chekc").exit_code == 2
    script = user.run_command("completion", "bash").stdout
    completion_query = (
        "COMP_WORDS=(blog-monitor wat); COMP_CWORD=1; _blog_monitor_completion $0; echo $COMPREPLY"
    )
    assert subprocess.check_output(["bash", "-c", script + completion_query, COMMAND], text=True) == "watch\n"


@pytest.mark.parametrize("method", ["added", "imported", "named"])
def test_posts_before_first_success_are_sent(user, tmp_path, method):
    user.blog.publish("Earlier")
    urls = [user.blog.feed_url] if method == "named" else []
    if method == "added":
        user.run_command("add", user.blog.feed_url)
    else:
        if method == "imported":
            (tmp_path / "a.opml").write_text(
                f'<opml><body><outline xmlUrl="{user.blog.feed_url}"/></body></opml>'
            )
            user.run_command("add", "a.opml")
        user.blog.pages["/feed"] = Response(status=404)
        user.run_check(*urls)
        user.blog.pages.clear()
    for title in ("One", "Two", "Three"):
        user.advance_clock(3600)
        user.blog.publish(title)["published"] = user.now
    assert [post.title for post in user.run_check(*urls).posts] == ["One", "Two", "Three"]


def test_fetch_time_dates_send_only_newest(user):
    posts = [user.blog.publish(title) for title in ("One", "Two", "Three")]
    user.run_command("add", user.blog.feed_url)
    user.advance_clock(3600)
    for post in posts:
        post["published"] = user.now
    assert [post.title for post in user.run_check().posts] == ["Three"]


@pytest.mark.parametrize("query", ["über äpfel", "ПОХОД", "it's (not", "50%"])
def test_why_normalizes_title(user, query):
    user.blog.publish("Über Äpfel, Поход: it’s （not 50%）")
    user.run_check(user.blog.feed_url)
    assert user.run_command("why", query).exit_code == 0
    assert user.run_command("why", query + "x").exit_code == 1
