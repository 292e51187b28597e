"""Format version 1 opens whole. Commit 6d96094 wrote the state file, and printed the JSON beside it.

The file holds a failing feed, a moved feed, pending and in-flight messages, a route, a trace and a chat.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.fakes.openai_server import ModelServer
from tests.support.user import DAY, start_command, wait_for_exit

FIXTURE_DIRECTORY = Path(__file__).parent / "version_1"
RELEASED_OUTPUTS = json.loads((FIXTURE_DIRECTORY / "outputs.json").read_text(encoding="utf-8"))
LAST_CHECK_TIME = RELEASED_OUTPUTS["status"]["checked_at"]
CLOCK_DEPENDENT_KEYS = {"next_at"}


@pytest.fixture
def state_path(data_directory):
    data_directory.mkdir()
    return shutil.copyfile(FIXTURE_DIRECTORY / "state.sqlite3", data_directory / "state.sqlite3")


def select_released_keys(actual, expected):
    """`actual` without the keys that `expected` lacks: a later release may add keys."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {
            key: value if key in CLOCK_DEPENDENT_KEYS else select_released_keys(actual[key], value)
            for key, value in expected.items()
        }
    if isinstance(actual, list) and isinstance(expected, list):
        return [select_released_keys(*pair) for pair in zip(actual, expected, strict=True)]
    return actual


def collect_key_paths(value, prefix=""):
    if isinstance(value, list):
        return {path for item in value for path in collect_key_paths(item, prefix)}
    if isinstance(value, dict):
        return {path for key, item in value.items() for path in collect_key_paths(item, f"{prefix}.{key}")}
    return {prefix}


def read_rows(path):
    """Each row as a set of values, so that tables and columns may be renamed."""
    with closing(sqlite3.connect(path)) as connection:
        tables = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return [set(row) for (table,) in tables for row in connection.execute(f"SELECT * FROM {table}")]


def test_migration_keeps_every_row(user, state_path):
    released_rows = read_rows(state_path)
    assert user.run_command("status").exit_code == 0
    migrated_rows = read_rows(state_path)
    assert len(released_rows) > 50
    assert [row for row in released_rows if not any(row <= other for other in migrated_rows)] == []


@pytest.mark.parametrize("command_line", RELEASED_OUTPUTS)
def test_json_output_matches_release(user, state_path, command_line):
    expected, actual = (
        RELEASED_OUTPUTS[command_line],
        user.run_command(*command_line.split(), "--json").json(),
    )
    if command_line == "skipped":  # Version 1 did not list duplicates.
        actual = [post for post in actual if post["title"] != "A shelf"]
    assert select_released_keys(actual, expected) == expected


def test_check_json_keeps_released_keys(user):
    expected = json.loads((FIXTURE_DIRECTORY / "check.json").read_text(encoding="utf-8"))
    user.blog.publish("A shelf", "I built a shelf for the hall. Four boards and an afternoon were enough.")
    with ModelServer("llama-server") as server:
        user.set_variables(BLOG_MONITOR_API_BASE=server.base_url, BLOG_MONITOR_MODEL="auto")
        actual = user.run_command("check", user.blog.feed_url, "--json").json()
    assert collect_key_paths(expected) <= collect_key_paths(actual)


def test_pending_and_in_flight_messages_are_delivered_once(user, state_path):
    with closing(sqlite3.connect(state_path)) as connection, connection:
        connection.execute("UPDATE feeds SET address = ? WHERE id = 1", (user.blog.feed_url,))
        posts = connection.execute(
            "SELECT title, link, text FROM posts JOIN texts ON post_id = id WHERE feed_id = 1"
        ).fetchall()
        (payload,) = connection.execute("SELECT payload FROM messages").fetchone()
    for title, link, text in posts:
        user.blog.publish(title, text, link)
    user.blog.publish("After the upgrade")
    user.advance_clock(LAST_CHECK_TIME + 60 - user.now)
    for _ in range(3):  # WeChat's quota is exhausted until the second check.
        user.run_check(user.blog.feed_url)
        user.advance_clock(DAY)
    assert user.resend.mails[0] == json.loads(payload)
    assert [user.count_deliveries(title) for title in ("In flight", "Pending", "After the upgrade")] == [
        (1, 1)
    ] * 3
    assert user.count_deliveries("A shelf") == user.count_deliveries("Welcome") == (0, 0)


def test_chat_history_reaches_the_model(user, state_path):
    with ModelServer("llama-server") as server:
        user.set_variables(BLOG_MONITOR_API_BASE=server.base_url, BLOG_MONITOR_MODEL="auto")
        server.script = ["Ada."]
        Path("input.txt").write_text("Who am I?\n")
        with Path("input.txt").open() as stdin:
            assert wait_for_exit(start_command("chat", stdin=stdin)).exit_code == 0
    assert "I am Ada" in str(server.chat_requests[-1]) and "Noted, Ada." in str(server.chat_requests[-1])
