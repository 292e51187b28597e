"""Merging two diverged copies of the state."""

import random
from contextlib import suppress
from dataclasses import replace

import pytest

from blog_monitor.core.errors import StateError
from blog_monitor.services import subscriptions
from blog_monitor.settings import load_settings
from blog_monitor.settings.variables import Variables
from blog_monitor.store import conversation, feeds
from blog_monitor.store import outbox as outbox_store
from blog_monitor.store.state import open_state
from tests.fakes.blog import FakeBlog

DATASET_VARIABLES = ["BLOG_MONITOR_DATASET"]


@pytest.fixture(autouse=True)
def initial_state(run_check, blog):
    blog.publish("One")
    assert run_check("editor", create=True) == ["One"]


def test_pending_deliveries_of_both_copies_are_sent_once(run_check, blog, wechat):
    for title, options in [
        ("Editor post", {"directory": "editor", "unset_variables": DATASET_VARIABLES}),
        ("Batch post", {}),
    ]:
        blog.publish(title, link=f"{blog.url}/{len(title)}")
        wechat.script = ["bad_key"]
        assert run_check(**options) == []
        blog.posts.pop()
    assert sorted(run_check("editor")) == ["Batch post", "Editor post"]
    assert (run_check(), run_check("editor")) == ([], [])


def test_delivery_in_one_copy_is_not_repeated(run_check, blog, wechat):
    blog.publish("Two")
    wechat.script = ["drop"]
    assert (
        run_check("editor", unset_variables=DATASET_VARIABLES),
        run_check(),
        run_check("editor"),
        run_check(),
    ) == ([], ["Two"], [], [])


def test_new_state_does_not_hide_backfilled_posts(run_check, blog):
    for title in ("Two", "Three", "Four"):
        blog.publish(title)
    assert (run_check("fresh", unset_variables=DATASET_VARIABLES), run_check("fresh"), run_check()) == (
        ["Four"],
        ["Three", "Two"],
        [],
    )


def test_run_without_secrets_loses_no_post(run_check, blog):
    blog.publish("Two")
    assert (
        run_check("fresh", unset_variables=[*DATASET_VARIABLES, "WECHAT_API_KEY"]),
        run_check("fresh"),
        run_check(),
    ) == ([], ["Two"], [])


def test_create_flag_does_not_overwrite_hidden_dataset(run_check, blog, kaggle):
    blog.publish("Two"), blog.publish("Three")
    kaggle.failures, version_count = {"GetDataset": [403] * 9}, len(kaggle.versions)
    with pytest.raises(StateError, match="already exists"):
        run_check(create=True)
    assert len(kaggle.versions) == version_count
    kaggle.failures = {}
    assert (run_check(create=True), run_check()) == (["Three", "Two"], [])


def test_concurrent_runs_keep_feeds_and_messages(run_check):
    with FakeBlog() as other_blog, open_state(load_settings(), write=True) as db:
        other_blog.publish("Elsewhere")
        assert run_check(feed_url=other_blog.feed_url) == ["Elsewhere"]
        with db.transaction():
            outbox_store.enqueue_system_message(db, ["wechat"], "Water the plants", "", 0)
    assert run_check() == ["Water the plants"]
    with open_state(load_settings()) as db:
        assert feeds.find_feed_by_url(db, other_blog.feed_url).first_success_at


@pytest.mark.parametrize("seed", range(3))
def test_random_forks_lose_no_post(run_check, blog, wechat, kaggle, seed):
    rng = random.Random(seed)
    for index in range(10):
        blog.publish(f"Post {index}")
        wechat.script = rng.choice([[], ["bad_key"], ["drop"]])
        kaggle.failures = rng.choice([{}, {"StartBlobUpload": [500] * 3}])
        with suppress(StateError):
            run_check(
                rng.choice(["editor", "laptop", None]), unset_variables=rng.choice([[], DATASET_VARIABLES])
            )
    wechat.script, kaggle.failures = [], {}
    run_check("editor"), run_check("laptop"), run_check()
    delivered_text = "".join(message["desp"] for message in wechat.messages)
    assert [post["title"] for post in blog.posts if f"[{post['title']}]" not in delivered_text] == []
    assert (run_check("editor"), run_check("laptop"), run_check()) == ([], [], [])


@pytest.fixture
def build_settings(tmp_path, kaggle):
    """Build the settings for the data directory `directory`, with or without the dataset."""

    def build_settings(directory, use_dataset=True):
        variables = Variables([{"BLOG_MONITOR_DATASET": kaggle.handle * use_dataset}.get])
        return replace(load_settings(home=str(tmp_path / directory)), variables=variables)

    return build_settings


def run_transaction(settings, function, *arguments):
    with open_state(settings, write=True) as db, db.transaction():
        return function(db, *arguments)


def test_audit_entries_are_merged_once(build_settings):
    log_action = conversation.log_action
    run_transaction(build_settings("editor"), log_action, None, 10, "lamp", {}, "done", "shared")
    action_id = run_transaction(build_settings("editor"), log_action, None, 20, "mail", {}, "failed", "begun")
    run_transaction(build_settings("laptop"), log_action, None, 30, "lamp", {}, "done", "laptop's")
    run_transaction(
        build_settings("editor", use_dataset=False), log_action, action_id, 21, "mail", {}, "done", "ended"
    )
    run_transaction(
        build_settings("editor", use_dataset=False), log_action, None, 31, "lamp", {}, "done", "editor's"
    )
    run_transaction(
        build_settings("laptop", use_dataset=False), log_action, None, 40, "lamp", {}, "done", "laptop's last"
    )
    for directory in ("editor", "laptop"):
        run_transaction(build_settings(directory), feeds.list_feeds)
    for directory in ("editor", "laptop", "new"):
        actions = run_transaction(build_settings(directory), conversation.list_latest_actions, 99)
        assert sorted(action.timestamp for action in actions) == [10, 21, 30, 31, 40]


@pytest.mark.parametrize(
    ("local_requests", "expected_requests"), [([], ["first", "theirs"]), (["ours"], ["first", "ours"])]
)
def test_chat_is_not_interleaved_and_latest_interests_win(build_settings, local_requests, expected_requests):
    run_transaction(
        build_settings("editor"), conversation.insert_exchange, conversation.Exchange("first", "")
    )
    subscriptions.set_interests(build_settings("editor", use_dataset=False), "earlier")
    for request in local_requests:
        run_transaction(
            build_settings("editor", use_dataset=False),
            conversation.insert_exchange,
            conversation.Exchange(request, ""),
        )
    run_transaction(
        build_settings("laptop"), conversation.insert_exchange, conversation.Exchange("theirs", "")
    )
    subscriptions.set_interests(build_settings("laptop"), "later")
    with open_state(build_settings("editor")) as db:
        assert [exchange.request for exchange in conversation.list_exchanges(db)] == expected_requests
        assert db.get_meta("interests") == "later"
