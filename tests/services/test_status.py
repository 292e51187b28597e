"""Which feeds `status` reports."""

from tests.fakes.server import Response
from tests.support.user import HOUR


def list_feed_states(user):
    return [(feed["url"], feed["ok"]) for feed in user.run_command("status", "--json").json()["feeds"]]


def test_configured_feed_is_listed_until_it_is_unset(user):
    user.set_variables(BLOG_MONITOR_FEEDS=user.blog.feed_url)
    assert list_feed_states(user) == [(user.blog.feed_url, True)]
    user.blog.pages["/feed"] = Response(status=410)
    for _ in range(2):
        user.run_check()
        user.advance_clock(HOUR)
    assert list_feed_states(user) == [(user.blog.feed_url, False)]
    assert "1 active feed, 1 failing" in user.run_command("status").stdout
    user.unset_variables("BLOG_MONITOR_FEEDS")
    assert list_feed_states(user) == []


def test_removed_failing_feed_is_not_listed(user):
    user.subscribe()
    user.blog.pages["/feed"] = Response(status=404)
    user.run_check(user.blog.feed_url)
    user.run_command("remove", user.blog.feed_url)
    assert list_feed_states(user) == []
    assert "0 failing" in user.run_command("status").stdout


def test_named_feed_is_listed_while_checks_name_it(user):
    user.blog.pages["/feed"] = Response(status=404)
    user.run_check(user.blog.feed_url)
    assert list_feed_states(user) == [(user.blog.feed_url, False)]
    user.run_check()
    assert list_feed_states(user) == []
