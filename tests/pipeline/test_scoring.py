"""Scores and ratings, through whole checks with the real embedding model."""

import json
import re
import signal
import sys
import threading
from itertools import product
from pathlib import Path

import pytest

from blog_monitor.models import embeddings
from blog_monitor.models.cache import model_cache
from blog_monitor.pipeline.scoring import MAX_DEFERRAL_SECONDS
from blog_monitor.settings import load_settings
from blog_monitor.store import scores
from blog_monitor.store.state import open_state
from tests.fakes.blog import FakeBlog
from tests.fakes.openai_server import ModelServer, build_error_reply
from tests.fakes.server import Response
from tests.support.user import DAY, start_command, wait_for_exit, wait_until

ROWS = json.loads((Path(__file__).parents[2] / "benchmarks/data/wordings.json").read_text("utf-8"))["posts"]
RECIPE = "Slow lentil soup", "Fry the onions in butter, add lentils and stock. Simmer for an hour and serve."
MATCH = "United win the cup final", "The striker scored twice. The football league resumes on Saturday."


@pytest.fixture
def server(user):
    """A model server that considers a post relevant if it contains "lentil"."""
    with ModelServer() as server:
        server.log_odds = lambda prompt: 6 if re.search("lentil|roses|两厢车", prompt) else -6
        user.subscribe()
        user.set_variables(
            BLOG_MONITOR_MODEL="auto", BLOG_MONITOR_API_BASE=server.base_url, BLOG_MONITOR_INTERESTS="cooking"
        )
        yield server


@pytest.fixture
def missing_embedder(monkeypatch, tmp_path):
    """Replace the embedding model with an empty directory, and return a function that restores it."""
    embedder = model_cache.get_or_load_embedder()
    monkeypatch.setattr(model_cache, "embedder", None)
    monkeypatch.setattr(embeddings, "EMBEDDING_MODEL", str(tmp_path))
    return lambda: setattr(model_cache, "embedder", embedder)


def get_decisions(report):
    return {post.title: post.decision for post in report.posts}


def get_sent_titles(report):
    return {post.title for post in report.posts if post.decision.decision == "send"}


def publish_rows(blog, rows):
    for row in rows:
        blog.publish(row["title"], row["text"])


def test_without_interests_or_ratings_no_model_is_loaded(user, missing_embedder):
    user.subscribe()
    user.blog.publish(*MATCH)
    report = user.run_command("check", "--json").json()
    assert [(post["decision"], post["score"]) for post in report["posts"]] == [("send", None)]
    assert report["scoring_error"] is None


def test_score_filters_without_language_model_as_in_dry_run(user):
    user.subscribe("--interests", "烹饪", "--exclude", "advert")
    for post in (RECIPE, MATCH, ("Advert", "Buy our pans.")):
        user.blog.publish(*post)
    preview, posts = (
        {post["title"]: post for post in user.run_command("check", "--json", *options).json()["posts"]}
        for options in (["--dry-run"], [])
    )
    assert posts[RECIPE[0]]["score"] > 0.5 > posts[MATCH[0]]["score"]
    assert all(
        preview[title]["score"] == pytest.approx(post["score"], abs=1e-4) for title, post in posts.items()
    )
    assert user.count_deliveries(RECIPE[0]) == (1, 1)
    assert user.run_command("why", MATCH[0], "--json").json()[0]["deliveries"] == []
    assert "nearest interest: “烹饪”" in user.run_command("why", "cup final").stdout
    with open_state(load_settings()) as db:
        vectors = scores.load_embeddings(db, range(10))
    assert [sum(x * x for x in vector) for vector in vectors.values()] == pytest.approx([1] * 4, abs=0.01)


@pytest.mark.parametrize("has_server", [False, True])
def test_2000_posts_in_one_check_are_all_filtered(user, server, has_server):
    user.set_variables(BLOG_MONITOR_MODEL="auto" if has_server else "none", BLOG_MONITOR_BUDGET="5")
    subjects = "striker senator banker pilot judge singer engineer general student driver"
    actions = ["resigns", "wins a prize", "is arrested", "signs a contract", "returns home"]
    titles = [f"The {a} {b}, report {c}" for a, b, c in product(subjects.split(), actions, range(38))]
    relevant_titles = {f"Baked lentil casserole number {number}" for number in range(100)}
    for title in [*titles, *relevant_titles]:
        user.blog.publish(title, RECIPE[1] if title in relevant_titles else "Officials spoke. More follows.")
    report = user.run_check()
    assert len(report.posts) == 2000 and all(post.decision.score is not None for post in report.posts)
    assert relevant_titles <= get_sent_titles(report) and len(get_sent_titles(report)) < 400
    assert sum(post.decision.by == "agent" for post in report.posts) == (5 if has_server else 0)


def test_budget_goes_to_uncertain_posts_and_then_to_best(user, server):
    publish_rows(user.blog, ROWS)
    preview = user.run_command("check", "--dry-run", "--json", "--model", "none").json()["posts"]
    values = {post["title"]: post["score"] for post in preview if post["title"] != "Welcome"}
    uncertain_titles = {title for title, value in values.items() if 0.1 < value < 0.9}
    user.set_variables(BLOG_MONITOR_BUDGET=str(len(uncertain_titles) + 1))
    agent_titles = {title for title, decision in get_decisions(user.run_check()).items() if decision.steps}
    assert uncertain_titles and agent_titles == uncertain_titles | {max(values, key=values.get)}


def test_article_is_rescored_after_read_post(user, server):
    post = user.blog.publish("Sunday notes", "A few thoughts…")
    paragraphs = f"<p>{RECIPE[1]}</p><p>The kitchen was warm, and everyone asked for a second bowl.</p>" * 3
    user.blog.pages[post["link"].removeprefix(user.blog.url)] = Response(
        f"<html><body><article>{paragraphs}</article></body></html>", headers={"Content-Type": "text/html"}
    )
    [result] = user.run_check().posts
    assert "read_post" in [step.action for step in result.decision.steps]
    assert (result.decision.decision, result.decision.by) == ("send", "agent")


@pytest.mark.parametrize("recovers", [True, False])
def test_rate_limit_defers_posts_for_at_most_six_hours(user, server, monkeypatch, recovers):
    user.blog.publish(*MATCH)
    with monkeypatch.context() as patch:
        patch.setattr(server, "respond", lambda request: build_error_reply(429, "Too many requests"))
        report = user.run_check()
        assert (report.posts, report.deferred_count) == ([], 1) and "429" in report.scoring_error
        if not recovers:
            user.advance_clock(MAX_DEFERRAL_SECONDS)
            report = user.run_check()
    decision = get_decisions(user.run_check() if recovers else report)[MATCH[0]]
    assert (decision.decision, decision.by) == ("skip", "agent" if recovers else "score")


@pytest.mark.parametrize("status", [401, 402, 404])
@pytest.mark.parametrize("post_count", [1, 6])
def test_configuration_error_defers_no_post(user, server, monkeypatch, status, post_count):
    for index in range(post_count):
        user.blog.publish(f"{MATCH[0]} in {2000 + index}", f"{index} goals. {MATCH[1]}")
    monkeypatch.setattr(server, "respond", lambda request: build_error_reply(status, "Refused"))
    report = user.run_check()
    assert (len(report.posts), report.deferred_count) == (post_count, 0)
    assert all(post.decision.score is not None for post in report.posts)
    assert re.search("API key|no balance|BLOG_MONITOR_API_BASE", report.scoring_error)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")
def test_sigterm_leaves_posts_for_next_check(user, server):
    release, compute_log_odds = threading.Event(), server.log_odds
    server.log_odds = lambda prompt: release.wait(60) and compute_log_odds(prompt)
    user.blog.publish(*RECIPE)
    user.blog.publish(*MATCH)
    process = start_command("check")
    wait_until(lambda: server.scoring_requests)
    process.send_signal(signal.SIGTERM)
    assert wait_for_exit(process).exit_code == 130
    release.set()
    report = user.run_check()
    assert get_sent_titles(report) == {RECIPE[0]}
    assert [post.decision.by for post in report.posts] == ["agent", "agent"]


@pytest.mark.parametrize("recovers", [True, False])
def test_missing_embedding_model_loses_nothing(user, missing_embedder, recovers):
    user.subscribe()
    user.set_variables(BLOG_MONITOR_INTERESTS="cooking")
    user.blog.publish(*RECIPE)
    report = user.run_check()
    assert (report.posts, report.deferred_count) == ([], 1) and "HF_ENDPOINT" in report.scoring_error
    if recovers:
        missing_embedder()
    else:
        user.advance_clock(MAX_DEFERRAL_SECONDS)
    [post] = user.run_check().posts
    assert post.decision.unfiltered != recovers and user.count_deliveries(RECIPE[0]) == (1, 1)
    assert user.count_deliveries("unfiltered") == ((0, 0) if recovers else (1, 1))


def test_language_model_filters_without_embedding_model(user, server, missing_embedder):
    user.blog.publish(*RECIPE)
    user.blog.publish(*MATCH)
    assert get_sent_titles(user.run_check()) == {RECIPE[0]}


def test_ratings_filter_after_pruning_but_not_feeds_with_own_interests(user):
    user.subscribe()
    publish_rows(user.blog, ROWS[::2])
    user.run_check()
    for row in ROWS[::2]:
        command = "like" if {"cooking", "travel"} & set(row["tags"]) else "dislike"
        assert user.run_command(command, row["title"]).exit_code == 0
    user.advance_clock(100 * DAY)
    user.run_check()
    publish_rows(user.blog, ROWS[1::2])
    report = user.run_check()
    relevant_titles = {row["title"] for row in ROWS[1::2] if {"cooking", "travel"} & set(row["tags"])}
    assert relevant_titles <= get_sent_titles(report) and len(get_sent_titles(report)) <= 12
    assert "nearest rated post" in user.run_command("why", ROWS[1]["title"]).stdout
    with FakeBlog("Databases") as other_blog:
        other_blog.publish(ROWS[6]["title"], ROWS[6]["text"] + " The database stays consistent.")
        user.run_command("add", other_blog.feed_url, "--interests", "databases")
        assert get_sent_titles(user.run_check()) == {ROWS[6]["title"]}


def test_rating_commands(user):
    user.subscribe()
    user.blog.publish("Welcome back")
    user.run_check()
    mail_count = len(user.resend.mails)

    def get_rating():
        return user.run_command("why", "Welcome back", "--json").json()[0]["rating"]

    for invalid_query in ("no such post", "Welc", " "):
        assert user.run_command("like", "back", invalid_query).exit_code == 2
    assert get_rating() is None
    for arguments, expected in [(["like"], "like"), (["dislike"], "dislike"), (["like", "--clear"], None)]:
        assert user.run_command(*arguments, user.blog.posts[1]["link"]).exit_code == 0
        assert get_rating() == expected
    assert len(user.resend.mails) == mail_count


def test_sending_skipped_post_likes_it(user):
    user.subscribe("--interests", "cooking")
    user.blog.publish(*MATCH)
    assert not get_sent_titles(user.run_check())
    user.run_command("why", "cup final", "--send")
    assert user.run_command("why", "cup final", "--json").json()[0]["rating"] == "like"
