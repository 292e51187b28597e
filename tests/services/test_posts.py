"""`skipped` and `why` show every suppressed post with its evidence."""

from blog_monitor.store.database import open_database
from blog_monitor.store.suppressions import MAX_EDITS_PER_POST
from tests.fakes.server import Response
from tests.support.user import DAY


def add_backfill(blog, post_count):
    for number in range(post_count):
        blog.publish(f"Archived {number}", f"Old text {number}.")["published"] -= (400 + number) * DAY
        blog.posts.insert(0, blog.posts.pop())


def test_edit_is_listed_explained_and_can_be_sent(user):
    user.subscribe()
    post = user.blog.publish("A shefl")
    user.run_check()
    post["title"] = "A shelf"
    assert user.run_check().posts == []

    [edit] = user.run_command("skipped", "--json").json()
    assert (edit["title"], edit["state"], edit["reason_code"]) == ("A shelf", "edit", "edit")
    assert edit["reason_parameters"]["previous_title"] == "A shefl"
    assert [match["id"] for match in user.run_command("why", "shelf", "--json").json()] == [
        edit["original_id"],
        edit["id"],
    ]
    assert (
        "A shefl" in user.run_command("skipped").stdout
        and "A shefl" in user.run_command("why", post["link"]).stdout
    )

    assert [user.run_command("why", "shelf", "--send").exit_code for _ in range(2)] == [0, 2]
    assert (
        user.count_deliveries("A shelf") == (1, 1)
        and "blog-monitor skipped" not in user.resend.mails[-1]["text"]
    )
    assert user.run_command("skipped", "--json").json() == []
    user.blog.publish("Next")
    assert [post.title for post in user.run_check().posts] == ["Next"]


def test_backfill_is_listed_but_the_first_check_is_not(user):
    user.blog.publish("Baseline")
    user.subscribe()
    add_backfill(user.blog, 12)
    assert user.run_check().posts == []
    [group] = user.run_command("skipped", "--json").json()
    assert (group["reason_code"], group["similar_count"]) == ("dated_backfill", 11)
    assert "11 more" in user.run_command("skipped").stdout
    assert len(user.run_command("skipped", "--all", "--json").json()) == 12
    assert "Backfill" in user.run_command("why", "Archived 3").stdout
    user.run_command("why", "Archived 3", "--send")
    assert user.count_deliveries("Archived 3") == (1, 1)


def test_rebuilds_neither_hide_real_skips_nor_grow_the_state(user, data_directory):
    for number in range(30):
        user.blog.publish(f"Post {number}", f"Text {number}.")
    user.subscribe("--exclude", "sponsored")
    user.blog.publish("Sponsored drill")
    user.run_check()
    for _ in range(MAX_EDITS_PER_POST + 2):
        user.advance_clock(60)
        for post in user.blog.posts:
            post["published"] += 1
        assert user.run_check().posts == []
    for options in ([], ["--all"]):
        skipped_posts = user.run_command("skipped", "--limit", "4", "--json", *options).json()
        assert [post["state"] for post in skipped_posts] == ["edit"] * 3 + ["decided"]
    with open_database(data_directory / "state.sqlite3", create=False) as db:
        assert db.fetch_value("SELECT count(*) FROM posts") == 32 * (1 + MAX_EDITS_PER_POST)


def test_skip_reason_is_rendered_in_the_current_language(user):
    user.subscribe("--exclude", "sponsored")
    user.blog.publish("Sponsored drill")
    user.run_check()
    user.set_variables(BLOG_MONITOR_LANGUAGE="zh")
    [post] = user.run_command("skipped", "--json").json()
    assert (post["reason_code"], post["reason_parameters"]) == ("excluded_keyword", {"keyword": "sponsored"})
    assert post["reason"] == "含有排除的关键词“sponsored”"


def test_fallback_and_manual_send_include_an_excerpt(user, tmp_path):
    items = "".join(
        f"<item><title>{title}</title><link>https://example.com/{title}</link>"
        f"<description>The author describes {title} in one sentence.</description>"
        "<content:encoded>The body starts with other words entirely.</content:encoded></item>"
        for title in ("Newer", "Older")
    )
    user.blog.pages["/feed"] = Response(
        f'<rss xmlns:content="http://purl.org/rss/1.0/modules/content/"><channel>{items}</channel></rss>'
    )
    result = user.run_command(
        "check", user.blog.feed_url, "--model", str(tmp_path / "missing"), "--json"
    ).json()
    assert [post["by"] for post in result["posts"]] == ["fallback"]
    user.run_command("why", "Older", "--send")
    # A backfilled post has no stored excerpt, so its text supplies one.
    assert user.count_deliveries("describes Newer") == user.count_deliveries("The body starts") == (1, 1)
