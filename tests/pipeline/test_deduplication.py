"""One article in two feeds, in a check and in a dry run."""

import pytest

from blog_monitor.pipeline import deduplication
from tests.fakes.blog import FakeBlog
from tests.support.user import DAY

LINK = "https://example.com/download"
TITLE, TEXT = "Version 1.0 is out", "The first stable release is ready."


@pytest.fixture
def other_blog(user):
    user.subscribe()
    with FakeBlog("Planet") as other_blog:
        other_blog.publish("Hello")
        user.run_command("add", other_blog.feed_url)
        user.run_check()
        yield other_blog


def list_decisions(user, *options):
    posts = user.run_command("check", "--json", *options).json()["posts"]
    return sorted((post["decision"], post["reason_code"]) for post in posts)


@pytest.mark.parametrize(
    ("title", "text", "delay_days", "is_duplicate"),
    [
        ("Critical security fix", "Upgrade now.", 200, False),
        ("Critical security fix", "Upgrade now.", 0, False),
        ("Critical security fix", TEXT, 0, False),
        (TITLE, "A different product.", 200, False),
        (f"Retracted: {TITLE}", "Do not install it.", 1, False),
        (f"{TITLE} of support", TEXT, 1, False),
        (TITLE, TEXT, 0, True),
        (TITLE.upper(), "Comments", 3, True),
        (f"Ann: {TITLE}", TEXT, 1, True),
        (f"{TITLE} | Workshop notes", TEXT, 1, True),
    ],
)
def test_duplicate_needs_more_than_a_link(user, other_blog, title, text, delay_days, is_duplicate):
    original = user.blog.publish(TITLE, TEXT, LINK)
    user.run_check()
    other_blog.publish(title, text, LINK)["published"] = original["published"] + delay_days * DAY
    expected = [("skip", "duplicate") if is_duplicate else ("send", None)]
    assert list_decisions(user, "--dry-run") == list_decisions(user) == expected
    skipped_posts = user.run_command("skipped", "--json").json()
    assert [post["reason_parameters"]["blog"] for post in skipped_posts] == [user.blog.name] * is_duplicate


@pytest.mark.parametrize("exclude", ["", "unused"])
def test_dry_run_deduplicates_within_one_check(user, other_blog, data_directory, exclude):
    user.set_variables(BLOG_MONITOR_EXCLUDE=exclude)
    for blog in (user.blog, other_blog):
        blog.publish(TITLE, TEXT, LINK)
    state_bytes = (data_directory / "state.sqlite3").read_bytes()
    posts = user.run_command("check", "--dry-run", "--json").json()["posts"]
    assert sorted(post["decision"] for post in posts if post["title"] == TITLE) == ["send", "skip"]
    assert (data_directory / "state.sqlite3").read_bytes() == state_bytes
    assert list_decisions(user) == [("send", None), ("skip", "duplicate")]


def test_duplicate_is_sent_to_remaining_channels(user, other_blog):
    user.run_command("set", user.blog.feed_url, "--channel", "email")
    for blog in (user.blog, other_blog):
        blog.publish(TITLE, TEXT, LINK)
        assert list_decisions(user, "--dry-run") == list_decisions(user) == [("send", None)]
    assert user.count_deliveries(TITLE) == (1, 1)


@pytest.mark.parametrize("title_format", ["Release {}", "Update"])
def test_shared_link_takes_one_comparison_per_post(user, other_blog, monkeypatch, title_format):
    comparisons, match_articles = [], deduplication.match_articles

    def record_comparison(*articles, **options):
        comparisons.append(articles)
        return match_articles(*articles, **options)

    monkeypatch.setattr(deduplication, "match_articles", record_comparison)
    for index in range(100):
        for blog in (user.blog, other_blog):
            blog.publish(title_format.format(index), f"Change number {index}.", LINK)
    decisions = [post.decision.decision for post in user.run_check().posts]
    assert decisions.count("send") == decisions.count("skip") == len(comparisons) == 100
