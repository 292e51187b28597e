import shutil
import threading
from pathlib import Path

import pytest

from tests.released.test_version_1 import FIXTURE_DIRECTORY
from tests.support.user import start_command, wait_for_exit, wait_until


def list_urls(user):
    return [feed["url"] for feed in user.run_command("list", "--json").json()]


def test_backup_during_check_restores_without_repeat_or_loss(user, tmp_path):
    user.subscribe()
    user.blog.publish("During the backup")
    release_event, respond, request_count = threading.Event(), user.wechat.respond, len(user.wechat.requests)
    user.wechat.respond = lambda request: release_event.wait(60) and respond(request)
    check_process = start_command("check")
    wait_until(lambda: len(user.wechat.requests) > request_count)
    backup_process = start_command("backup", "state.backup")
    assert "Waiting" in backup_process.stderr.readline()
    release_event.set()
    assert [wait_for_exit(process).exit_code for process in (check_process, backup_process)] == [0, 0]

    user.blog.publish("After the backup")
    user.set_variables(BLOG_MONITOR_HOME=str(tmp_path / "new"))
    assert "1 subscription and 2 posts" in user.run_command("restore", "state.backup").stdout
    user.run_check()
    assert user.count_deliveries("During the backup") == user.count_deliveries("After the backup") == (1, 1)
    content = Path("state.backup").read_bytes().decode("latin-1")
    assert user.resend.key not in content and user.wechat.key not in content
    assert Path("state.backup").stat().st_mode & 0o077 == 0


def test_version_1_backup_replaces_state_only_when_forced(user, data_directory):
    user.subscribe()
    path = shutil.copyfile(FIXTURE_DIRECTORY / "state.sqlite3", "old.backup")
    result = user.run_command("restore", path)
    assert result.exit_code == 2 and "--force" in result.stderr and list_urls(user) == [user.blog.feed_url]
    assert user.run_command("restore", path, "--force").exit_code == 0 and len(list_urls(user)) == 3
    assert Path(path).read_bytes() == (FIXTURE_DIRECTORY / "state.sqlite3").read_bytes()
    user.run_command("restore", str(data_directory / "state.before-restore"), "--force")
    assert list_urls(user) == [user.blog.feed_url]


def test_forced_restore_replaces_damaged_state(user, data_directory):
    user.subscribe()
    user.run_command("backup", "state.backup")
    (data_directory / "state.sqlite3").write_bytes(b"damaged" * 1000)
    assert "--force" in user.run_command("restore", "state.backup").stderr
    assert user.run_command("restore", "state.backup", "--force").exit_code == 0
    assert list_urls(user) == [user.blog.feed_url]


@pytest.mark.parametrize(
    ("transform", "cause"),
    [
        (lambda content: b"<opml/>", "not a blog-monitor backup"),
        (lambda content: content[: len(content) // 2], "damaged"),
        (lambda content: content[:60] + (99).to_bytes(4) + content[64:], "newer"),
    ],
)
def test_invalid_backup_changes_nothing(user, transform, cause):
    user.subscribe()
    user.run_command("backup", "state.backup")
    Path("state.backup").write_bytes(transform(Path("state.backup").read_bytes()))
    result = user.run_command("restore", "state.backup", "--force")
    assert result.exit_code == 2 and cause in result.stderr and list_urls(user) == [user.blog.feed_url]


def test_backup_overwrites_only_an_earlier_backup(user, data_directory, tmp_path):
    user.subscribe()
    Path("notes.txt").write_text("Keep this.")
    for path in ("notes.txt", str(data_directory / "state.sqlite3"), ".", "missing/state.backup"):
        assert user.run_command("backup", path).exit_code == 2
    assert Path("notes.txt").read_text() == "Keep this."
    assert [user.run_command("backup", "state.backup").exit_code for _ in range(2)] == [0, 0]
    user.set_variables(BLOG_MONITOR_HOME=str(tmp_path / "empty"))
    assert "BLOG_MONITOR_HOME" in user.run_command("backup", "state.backup").stderr


def test_tag_rules_alone_are_replaced_only_when_forced(user):
    assert user.run_command("tag", "news", "--exclude", "sponsored").exit_code == 0
    result = user.run_command("restore", str(FIXTURE_DIRECTORY / "state.sqlite3"))
    assert result.exit_code == 2 and "--force" in result.stderr
    assert "sponsored" in user.run_command("tag").stdout
    assert user.run_command("backup", "state.backup").exit_code == 0
