import logging
import resource
import sqlite3
from contextlib import closing

import pytest

from blog_monitor.store import schema
from blog_monitor.store.database import read_state_version
from tests.fakes.server import Response
from tests.support.user import DAY, start_command, wait_for_exit


@pytest.fixture
def state_path(user, data_directory):
    user.subscribe()
    return data_directory / "state.sqlite3"


@pytest.mark.parametrize(
    "corrupt_content",
    [
        lambda content: b"",
        lambda content: b"not a database" * 100,
        lambda content: content[:10_000],
        lambda content: content[:4096] + b"\xff" * (len(content) - 4096),
    ],
)
@pytest.mark.parametrize("command", ["check", "list"])
def test_corrupt_file_is_reported_and_not_modified(user, state_path, corrupt_content, command):
    state_path.write_bytes(corrupted_content := corrupt_content(state_path.read_bytes()))
    result = user.run_command(command)
    assert result.exit_code == 1 and "damaged" in result.stderr and result.stderr.count("\n") == 1
    assert state_path.read_bytes() == corrupted_content


def test_newer_format_is_not_modified(user, state_path):
    with closing(sqlite3.connect(state_path)) as connection:
        connection.execute("PRAGMA user_version = 99")
    original_bytes = state_path.read_bytes()
    assert "newer version" in user.run_command("check").stderr
    assert state_path.read_bytes() == original_bytes


def test_failed_migration_is_rolled_back(user, state_path, monkeypatch):
    original_bytes = state_path.read_bytes()
    monkeypatch.setattr(
        schema, "MIGRATIONS", [*schema.MIGRATIONS, "DELETE FROM texts; SELECT * FROM nowhere;"]
    )
    assert user.run_command("check").exit_code == 1
    assert state_path.read_bytes() == original_bytes
    monkeypatch.setattr(
        schema, "MIGRATIONS", [*schema.MIGRATIONS[:-1], "ALTER TABLE feeds ADD COLUMN color TEXT;"]
    )
    assert user.run_command("check").exit_code == 0 and not user.resend.mails


def test_full_disk_is_reported_without_data_loss(user, state_path):
    user.blog.publish("Kept", "Long text. " * 1500)
    result = wait_for_exit(
        start_command("check", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192)))
    )
    assert result.exit_code == 1 and "disk is full" in result.stderr and "Traceback" not in result.stderr
    user.run_check()
    assert user.count_deliveries("Kept") == (1, 1)


def test_unwritable_directory_is_reported(user, tmp_path):
    (tmp_path / "file").touch()  # Permissions would not stop root.
    user.set_variables(BLOG_MONITOR_HOME=str(tmp_path / "file" / "home"))
    result = user.run_command("check", user.blog.feed_url)
    assert result.exit_code == 1 and "BLOG_MONITOR_HOME" in result.stderr


def test_unversioned_writes_keep_the_revision(user, state_path):
    original_version = read_state_version(state_path)
    user.advance_clock(2 * DAY)
    user.run_check()
    assert read_state_version(state_path) == original_version
    user.blog.publish("News")
    user.run_check()
    assert read_state_version(state_path).revision > original_version.revision


def test_pruning_deletes_text_and_keeps_post_rows(user, state_path):
    user.blog.publish("Old", "Some unmistakable words.")
    user.run_check()
    user.advance_clock(100 * DAY)
    user.run_check()
    with closing(sqlite3.connect(state_path)) as connection:
        assert connection.execute("SELECT count(*) FROM texts").fetchone() == (0,)
    user.blog.publish("New")
    assert [post.title for post in user.run_check().posts] == ["New"]
    assert "sent at" in user.run_command("why", "Old").stdout


def test_secrets_are_absent_from_output_logs_and_state(user, data_directory, caplog, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    caplog.set_level(logging.DEBUG)
    private_url = user.blog.feed_url.replace("://", "://ann:hunter22@") + "?token=sesame123"
    user.blog.publish("Post")
    results = [user.run_command("add", private_url)]
    for resend_outcome, wechat_outcome in [
        ("drop", "drop"),
        ("trial_sender", "bad_key"),
        ("bad_key", "redirect"),
        ("ok", "ok"),
    ]:
        user.resend.script, user.wechat.script = [resend_outcome] * 6, [wechat_outcome] * 2
        results += [
            user.run_command("check", "--verbose"),
            user.run_command("check", "--json"),
            user.run_command("test-notify"),
        ]
        user.blog.pages = {"/feed": Response(status=500)}
        for command in (["status"], ["list"], ["why", "Post"], ["why", "nothing"], ["check", private_url]):
            results += [user.run_command(*command), user.run_command(*command, "--json")]
    assert user.count_deliveries("Post") == (1, 1)

    output_text = "".join(result.stdout + result.stderr for result in results) + caplog.text
    sent_text = str(user.resend.mails) + str(user.wechat.messages)
    stored_text = "".join(file.read_bytes().decode("latin-1") for file in data_directory.iterdir())
    for secret in (user.resend.key, user.wechat.key, "reader@example.com", "owner@example.org"):
        assert secret not in output_text + stored_text
    for token in ("hunter22", "sesame123"):
        assert token not in output_text + sent_text


def test_inaccessible_state_is_not_treated_as_empty(user, data_directory):
    data_directory.mkdir(exist_ok=True)
    # Unlike a file permission, a symlink loop also applies to root.
    (data_directory / "state.sqlite3").symlink_to("state.sqlite3")
    result = user.run_command("list")
    assert result.exit_code == 1 and "Cannot use" in result.stderr
