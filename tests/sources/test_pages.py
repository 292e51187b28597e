"""Pages and home page URLs through the commands, complete checks and a merge."""

import asyncio

import pytest

from blog_monitor.core.errors import FeedError
from blog_monitor.preview import preview
from blog_monitor.settings import load_settings
from blog_monitor.sources.article import fetch_article
from blog_monitor.store.database import open_database
from blog_monitor.store.merge import merge_state
from tests.fakes.blog import FakeBlog
from tests.fakes.server import Response
from tests.sources.listing.pages import SUMMARY, build_post, build_posts, render_listing, render_page
from tests.support.user import DAY, HOUR

POSTS = build_posts(30, 21)
POPULAR_POSTS = build_posts(5, 1)
NEW_POST = build_post(31)
FEED_LINK = '<link rel="alternate" type="application/rss+xml" href="/feed">'


class Board(FakeBlog):
    """A site with a listing page at `page_url`, and no feed."""

    def __init__(self):
        super().__init__()
        self.page_url = f"{self.url}/news/"
        self.pages["/feed"] = Response("Not found", 404)
        self.show_posts(POSTS)

    def show_posts(self, posts, layout="board", popular_posts=POPULAR_POSTS):
        self.pages["/news/"] = Response(render_listing(posts, layout, popular_posts))

    def list_paths(self):
        return [request.path for request in self.requests]


@pytest.fixture
def board():
    with Board() as board:
        yield board


def check_titles(user, *urls):
    user.advance_clock(HOUR)
    report = user.run_check(*urls)
    assert [feed.error for feed in report.feeds] == [None]
    return [post.title for post in report.posts]


def test_add_shows_titles_and_each_new_row_is_delivered_once(user, board):
    result = user.run_command("add", board.page_url)
    assert result.exit_code == 0 and POSTS[0].title in result.stdout and "10 posts" in result.stdout
    assert check_titles(user) == [POSTS[0].title]
    board.show_posts([NEW_POST, *POSTS[:-1]], "cards")
    assert check_titles(user) == [NEW_POST.title]
    assert check_titles(user) == []
    assert user.count_deliveries(NEW_POST.title) == (1, 1)
    assert user.run_command("list", "--json").json()[0]["kind"] == "page"


def test_undated_rows_between_add_and_first_check(user, board):
    board.show_posts(POSTS, "undated")
    user.run_command("add", board.page_url)
    board.show_posts(build_posts(32, 23), "undated")
    assert check_titles(user) == [NEW_POST.title, build_post(32).title]


def test_dry_run_prints_all_posts_and_subscribes_to_nothing(user, board):
    assert user.run_command("add", board.page_url, "--dry-run", "--json").json() == {
        "kind": "page",
        "url": board.page_url,
        "posts": [{"title": post.title, "link": board.url + post.path} for post in POSTS],
    }
    assert POSTS[-1].title in user.run_command("add", board.page_url, "--dry-run").stdout
    assert user.run_command("list", "--json").json() == []


@pytest.mark.parametrize("option", ["--dry-run", "--json", "--selector=li"])
def test_opml_import_rejects_url_options(user, tmp_path, option):
    (tmp_path / "list.opml").write_text(f'<opml><outline xmlUrl="{user.blog.feed_url}"/></opml>')
    assert user.run_command("add", "list.opml", option).exit_code == 2
    assert user.run_command("list", "--json").json() == []


def test_declared_feed_wins_unless_selector_is_set(user):
    post = user.blog.publish("Welcome")
    user.blog.pages["/"] = Response(render_listing(POSTS).replace("</head>", f"{FEED_LINK}</head>"))
    assert user.run_command("add", user.blog.url, "--dry-run", "--json").json() == {
        "kind": "feed",
        "url": user.blog.feed_url,
        "posts": [{"title": "Welcome", "link": post["link"]}],
    }
    assert user.run_command("add", user.blog.url, "--selector", ".list", "--json").json()["kind"] == "page"


@pytest.mark.parametrize(("feed_path", "expected_kind"), [("/other/1", "page"), (POSTS[0].path, "feed")])
def test_root_feed_must_cover_the_page(user, board, feed_path, expected_kind):
    del board.pages["/feed"]
    board.publish("Welcome", link=board.url + feed_path)
    assert user.run_command("add", board.page_url, "--dry-run", "--json").json()["kind"] == expected_kind


def test_url_rule_applies_although_page_is_forbidden(user):
    user.blog.publish("Welcome")
    user.blog.pages = {"/@ann": Response("", 403), "/users/ann.rss": Response("", 302, {"Location": "/feed"})}
    assert check_titles(user, f"{user.blog.url}/@ann") == ["Welcome"]


@pytest.mark.parametrize(
    ("selector", "exit_code", "expected_error"),
    [("ul[", 2, "not a valid CSS"), ("svg|a", 2, "not a valid CSS"), (".absent", 1, "matches no link")],
)
def test_unusable_selector(user, board, selector, exit_code, expected_error):
    result = user.run_command("add", board.page_url, "--selector", selector)
    assert result.exit_code == exit_code and expected_error in result.stderr


def test_page_without_list_is_not_subscribed(user, board):
    board.pages["/news/"] = Response(render_page('<form><input type="password"></form>'))
    result = user.run_command("add", board.page_url)
    assert result.exit_code == 1 and "asks for a login" in result.stderr
    assert user.run_command("list", "--json").json() == []


def test_missing_list_alerts_the_user_and_add_recovers(user, board):
    user.run_command("add", board.page_url)
    check_titles(user)
    board.show_posts(build_posts(60, 51), "undated")
    board.pages["/news/"].body = board.pages["/news/"].body.replace('class="content"', 'class="new-theme"')
    for _ in range(5):
        user.advance_clock(DAY)
        assert user.run_check().posts == []
    assert user.count_deliveries("no longer found") == (1, 1)
    user.run_command("add", board.page_url)
    assert check_titles(user) == []
    board.pages["/news/"].body = render_listing(build_posts(61, 52), "undated")
    assert check_titles(user) == [build_post(61).title]


def test_page_becomes_feed_when_added_again(user, board):
    user.run_command("add", board.page_url)
    check_titles(user)
    del board.pages["/feed"]
    for post in (POSTS[1], POSTS[0], NEW_POST):
        board.publish(post.title, link=board.url + post.path)
    user.run_command("add", board.page_url)
    assert check_titles(user) == [NEW_POST.title]


def test_selector_survives_second_add_export_and_import(user, board, tmp_path):
    selector = 'div[class="right"] li > a'
    user.run_command("add", board.page_url, "--selector", selector)
    user.run_command("add", board.page_url, "--tag", "campus")
    user.run_command("export", "backup.opml")
    user.set_variables(BLOG_MONITOR_HOME=str(tmp_path / "other"))
    user.run_command("add", "backup.opml")
    (feed,) = user.run_command("list", "--json").json()
    assert (feed["kind"], feed["selector"], feed["tags"]) == ("page", selector, ["campus"])
    assert check_titles(user) == []
    board.show_posts([NEW_POST, *POSTS], popular_posts=build_posts(6, 2))
    assert check_titles(user) == [build_post(6).title]


@pytest.mark.parametrize(
    ("response", "expected_error"),
    [
        (Response("User-agent: *\nDisallow: /news"), "robots.txt forbids"),
        (
            Response("\ufeffUser-agent: blog-monitor\nDisallow: /*s/$\n\nUser-agent: *\nAllow: /"),
            "robots.txt forbids",
        ),
        (Response("", 500), "robots.txt: HTTP 500"),
    ],
)
def test_robots_txt_stops_page_requests(user, board, response, expected_error):
    user.run_command("add", board.page_url)
    board.pages["/robots.txt"] = response
    board.requests.clear()
    assert expected_error in user.run_check().feeds[0].error
    assert set(board.list_paths()) == {"/robots.txt"}
    assert expected_error in user.run_command("add", board.page_url).stderr


def test_robots_txt_applies_to_articles_but_not_feeds(user):
    user.blog.publish("Welcome")
    user.blog.pages["/robots.txt"] = Response("User-agent: *\nDisallow: /\nAllow: /open")
    user.blog.pages["/open"] = user.blog.pages["/closed"] = Response(
        f"<html><body><p>{SUMMARY}</p></body></html>"
    )
    assert check_titles(user, user.blog.feed_url) == ["Welcome"]
    assert fetch_article(f"{user.blog.url}/open", feed_url=user.blog.feed_url) == SUMMARY
    with pytest.raises(FeedError, match=r"robots\.txt"):
        fetch_article(f"{user.blog.url}/closed", feed_url=user.blog.feed_url)


def test_public_page_cannot_redirect_to_private_network(user, public_site, board):
    public_site.pages = {"/": Response(render_listing(POSTS)), "/feed": Response("", 404)}
    user.run_command("add", public_site.url)
    public_site.pages["/"] = Response("", 302, {"Location": board.page_url})
    public_site.pages["/robots.txt"] = Response("", 302, {"Location": f"{board.url}/robots.txt"})
    assert "private network" in user.run_check().feeds[0].error
    assert board.requests == []


def test_configured_page_is_resolved_once_and_listed(user, board):
    user.set_variables(BLOG_MONITOR_FEEDS=board.page_url)
    assert [post.title for post in asyncio.run(preview(load_settings())).posts] == [POSTS[0].title]
    assert check_titles(user) == [POSTS[0].title]
    board.requests.clear()
    board.show_posts([NEW_POST, *POSTS])
    assert check_titles(user) == [NEW_POST.title]
    assert board.list_paths() == ["/robots.txt", "/news/"]
    assert [feed["url"] for feed in user.run_command("list", "--json").json()] == [board.page_url]
    assert [feed["url"] for feed in user.run_command("status", "--json").json()["feeds"]] == [board.page_url]
    assert 'type="page" text="Workshop notes"' in user.run_command("export").stdout


def test_home_page_resolves_to_feed_and_stays_a_feed(user):
    blog = user.blog
    blog.publish("Welcome")
    blog.pages["/"] = Response(render_page("", head=FEED_LINK))
    assert check_titles(user, blog.url) == ["Welcome"]
    blog.requests.clear()
    blog.pages["/feed"] = Response(render_listing(POSTS))
    assert "not a feed" in user.run_check(blog.url).feeds[0].error
    assert [request.path for request in blog.requests] == ["/feed"]
    user.set_variables(BLOG_MONITOR_FEEDS=blog.url)
    assert f'xmlUrl="{blog.feed_url}"' in user.run_command("export").stdout


@pytest.mark.parametrize("with_subscriptions", [False, True])
def test_home_page_of_subscribed_feed_shares_its_history(user, with_subscriptions):
    user.subscribe()
    user.blog.pages["/"] = Response(render_page("", head=FEED_LINK))
    user.blog.publish("Second")
    user.blog.publish("Third")
    report = user.run_check(user.blog.url, with_subscriptions=with_subscriptions)
    assert ([post.title for post in report.posts], len(report.feeds)) == (["Second", "Third"], 1)


@pytest.mark.parametrize("path", ["/feed", "/blog/atom.xml", "/?feed=rss2"])
def test_feed_url_that_first_answers_with_html_fails(user, path):
    user.blog.pages[path.partition("?")[0]] = Response(render_listing(POSTS))
    assert "not a feed" in user.run_check(user.blog.url + path).feeds[0].error


def test_feed_with_plain_url_never_becomes_page(user, board):
    board.publish("Welcome")
    listing, board.pages["/news/"] = board.pages["/news/"], Response("", 302, {"Location": "/feed"})
    del board.pages["/feed"]
    assert check_titles(user, board.page_url) == ["Welcome"]
    board.pages["/news/"] = listing
    assert "not a feed" in user.run_check(board.page_url).feeds[0].error


@pytest.mark.parametrize("is_local_resolved", [False, True])
@pytest.mark.parametrize("has_feed", [False, True])
def test_merge_keeps_resolved_source(user, board, tmp_path, has_feed, is_local_resolved):
    """One copy resolved the URL, and in the other its only check failed."""
    resolved_directory, failed_directory = tmp_path / "resolved", tmp_path / "failed"
    board.publish(POSTS[0].title, link=board.url + POSTS[0].path)
    if has_feed:
        del board.pages["/feed"]
    user.set_variables(BLOG_MONITOR_HOME=str(resolved_directory))
    check_titles(user, board.page_url)
    board.pages["/news/"] = Response("", 404)
    user.set_variables(BLOG_MONITOR_HOME=str(failed_directory))
    user.run_check(board.page_url)
    directories = [failed_directory, resolved_directory][:: -1 if is_local_resolved else 1]
    with (
        open_database(directories[0] / "state.sqlite3", create=False) as local_db,
        open_database(directories[1] / "state.sqlite3", create=False) as remote_db,
    ):
        merge_state(local_db, remote_db)
    user.set_variables(BLOG_MONITOR_HOME=str(directories[0]))
    board.show_posts([NEW_POST, *POSTS])
    board.publish(NEW_POST.title, link=board.url + NEW_POST.path)
    assert check_titles(user, board.page_url) == [NEW_POST.title]
