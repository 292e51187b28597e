import subprocess
import sys

import pytest

from tests.conftest import ROOT
from tests.fakes.blog import FakeBlog
from tests.fakes.server import Response
from tests.support.user import DAY, HOUR


def test_first_and_later_checks(user):
    user.blog.publish("Older")
    post = user.blog.publish("Newer")
    first = user.run_command("check", user.blog.feed_url, "--json")
    result = first.json()
    assert first.exit_code == 0
    assert result["feeds"] == [{"url": user.blog.feed_url, "ok": True, "error": None}]
    assert [(p["title"], p["link"], p["feed"], p["decision"], p["by"]) for p in result["posts"]] == [
        ("Newer", post["link"], user.blog.feed_url, "send", "rule")
    ]
    assert [(d["channel"], d["status"], d["error"]) for d in result["deliveries"]] == [
        ("email", "sent", None),
        ("wechat", "sent", None),
    ]
    assert result["model"] is None
    assert "Nothing new" in user.run_command("check", user.blog.feed_url).stdout
    assert user.run_command("check", user.blog.feed_url, "--quiet") == (0, "", "")

    user.blog.publish("Third")
    user.blog.publish("Fourth")
    user.run_check(user.blog.feed_url)
    assert [user.count_deliveries(title) for title in ("Older", "Newer", "Third", "Fourth")] == [(0, 0)] + [
        (1, 1)
    ] * 3
    assert len(user.resend.mails) == len(user.wechat.messages) == 2
    assert user.run_command("list", "--json").json() == []


def test_idle_check_skips_heavy_imports(user):
    feed = str(ROOT / "examples" / "blog.xml")
    user.run_check(feed)
    user.set_variables(BLOG_MONITOR_MODEL="auto")
    script = (
        "import sys; from blog_monitor.cli import main; main(); "
        "print(*(name for name in sys.modules if '.' not in name or name.startswith('blog_monitor')))"
    )
    stdout = subprocess.check_output([sys.executable, "-c", script, "check", feed], text=True)
    assert "Nothing new" in stdout
    heavy_modules = {
        "torch",
        "llama_index",
        "transformers",
        "lxml",
        "feedparser",
        "wcwidth",
        "blog_monitor.assistant",
    }
    assert not heavy_modules & set(stdout.split())


def test_console_fallback_and_replay(user):
    user.unset_variables("EMAIL_API_KEY", "TARGET_EMAIL", "WECHAT_API_KEY")
    user.blog.publish("Two days ago")
    user.advance_clock(-2 * DAY)
    user.run_check(user.blog.feed_url)
    user.advance_clock(2 * DAY + HOUR)
    user.blog.publish("Today")
    result = user.run_command("check", user.blog.feed_url)
    assert result.exit_code == 0 and "Today" in result.stdout and "No channel is configured" in result.stdout

    user.set_variables(**user.resend.env)
    user.run_check(user.blog.feed_url)
    user.set_variables(**user.wechat.env)
    user.run_check(user.blog.feed_url)
    assert (user.count_deliveries("Two days ago"), user.count_deliveries("Today")) == ((0, 0), (1, 0))


def test_incomplete_channel_is_rejected(user, data_directory):
    user.unset_variables("TARGET_EMAIL")
    user.blog.publish("Post")
    result = user.run_command("check", user.blog.feed_url)
    assert result.exit_code == 2 and "TARGET_EMAIL" in result.stderr and result.stderr.count("\n") == 1
    assert not data_directory.exists()


@pytest.mark.parametrize("reply", [Response("gone", 404), Response("<html><body>Hello</body></html>"), None])
def test_feed_error_is_isolated(user, reply):
    user.blog.publish("Good post")
    user.blog.pages["/bad"] = reply
    result = user.run_command("check", f"{user.blog.url}/bad", user.blog.feed_url)
    assert result.exit_code == 1 and not result.stderr
    assert sum("/bad" in line for line in result.stdout.splitlines()) == 1
    assert user.count_deliveries("Good post") == (1, 1)


def test_missing_model_falls_back_to_excerpt(user, tmp_path):
    user.blog.publish("Post", "It opens with this sentence. Then it goes on.")
    result = user.run_command(
        "check", user.blog.feed_url, "--model", str(tmp_path / "nothing"), "--json"
    ).json()
    [post] = result["posts"]
    assert (post["by"], post["summary"]) == ("fallback", "It opens with this sentence.")
    assert "nothing" in post["reason"]
    assert user.count_deliveries("Post") == (1, 1)


def test_dry_run_has_no_side_effects(user, data_directory):
    user.blog.publish("About Rust")
    user.blog.publish("About bread")
    assert [
        p["title"]
        for p in user.run_command("check", user.blog.feed_url, "--dry-run", "--json").json()["posts"]
    ] == ["About bread"]
    user.set_variables(BLOG_MONITOR_INCLUDE="rust")
    posts = user.run_command("check", user.blog.feed_url, "--dry-run", "--json").json()["posts"]
    assert {p["title"]: p["decision"] for p in posts} == {"About Rust": "send", "About bread": "skip"}
    assert not data_directory.exists() and not user.resend.requests and not user.wechat.requests


def test_cross_feed_deduplication(user):
    with FakeBlog("Planet") as planet:
        user.blog.publish("Only seen", link="https://example.com/seen")
        user.subscribe()
        planet.publish("Hello")
        user.run_check(planet.feed_url)

        user.blog.publish("Shared", link="https://example.com/shared")
        planet.publish("Ann: Shared", link="http://example.com/shared/?utm_source=planet")
        planet.publish("Only seen", link="https://example.com/seen")
        report = user.run_check(user.blog.feed_url, planet.feed_url)
    assert sorted(post.decision.decision for post in report.posts) == ["send", "send", "skip"]
    assert user.resend.mails[-1]["text"].count("example.com/shared") == 1
    assert user.count_deliveries("Only seen") == (1, 1)


def test_permanent_redirect_keeps_history(user):
    user.subscribe("--tag", "diy")
    with FakeBlog() as moved:
        moved.posts = user.blog.posts
        user.blog.pages["/feed"] = Response(status=301, headers={"Location": moved.feed_url})
        user.blog.publish("After the move")
        user.run_check()
        assert [(f["url"], f["tags"]) for f in user.run_command("list", "--json").json()] == [
            (moved.feed_url, ["diy"])
        ]
        assert not user.run_check(user.blog.feed_url).posts
    assert (user.count_deliveries("Welcome"), user.count_deliveries("After the move")) == ((0, 0), (1, 1))


def test_redirect_merges_feeds(user):
    user.subscribe()
    with FakeBlog() as duplicate_blog:
        duplicate_blog.posts = user.blog.posts
        user.run_command("add", duplicate_blog.feed_url)
        user.run_check()
        user.blog.pages["/feed"] = Response(status=308, headers={"Location": duplicate_blog.feed_url})
        duplicate_blog.publish("Once")
        user.run_check()
        duplicate_blog.publish("Later")
        user.run_check()
        assert [feed["url"] for feed in user.run_command("list", "--json").json()] == [
            duplicate_blog.feed_url
        ]
    assert [user.count_deliveries(title) for title in ("Welcome", "Once", "Later")] == [
        (0, 0),
        (1, 1),
        (1, 1),
    ]


def test_terminal_sanitization_and_chinese_output(user):
    user.set_variables(BLOG_MONITOR_LANGUAGE="zh")
    user.blog.publish("红\u009b31m色\u202e [bold]标题")
    stdout = user.run_command("check", user.blog.feed_url).stdout
    assert "[bold]标题" in stdout and "已发送" in stdout
    assert not {"\x1b", "\x9b", "\u202e"} & set(stdout)
    assert user.resend.mails[0]["subject"].startswith("Workshop notes更新咯：")


def test_edit_after_merge_is_suppressed(user):
    post = user.blog.publish("A shelf")
    user.blog.pages["/old"] = Response(status=301, headers={"Location": "/feed"})
    user.run_check(user.blog.feed_url, f"{user.blog.url}/old")
    for title in ("Building with scrap wood", "Scrap wood, again"):
        post["title"] = title
        assert user.run_check(user.blog.feed_url).posts == []
