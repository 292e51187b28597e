"""Version 1 files under concurrency, read-only access and merging; and a merge rule for every table."""

import shutil
import sqlite3
from contextlib import closing
from functools import partial

import pytest

from blog_monitor.core.entries import Evidence
from blog_monitor.core.errors import StateError
from blog_monitor.store import posts, schema, suppressions
from blog_monitor.store.database import open_database
from blog_monitor.store.merge import merge_state
from tests.conftest import ROOT

VERSION_1_PATH = ROOT / "tests" / "released" / "version_1" / "state.sqlite3"


@pytest.fixture
def state_path(data_directory):
    data_directory.mkdir()
    return shutil.copyfile(VERSION_1_PATH, data_directory / "state.sqlite3")


def count_rows(db):
    tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    tables = [table for table in tables if table != "meta" and not table.startswith("search_")]  # Derived.
    return {table: db.fetch_value(f"SELECT count(*) FROM {table}") for table in tables}


def test_concurrent_migration_is_applied_once(state_path, monkeypatch):
    migrate_schema = schema.migrate_schema

    def migrate_after_other_process(connection):
        with closing(sqlite3.connect(state_path, isolation_level=None)) as other_connection:
            migrate_schema(other_connection)
        migrate_schema(connection)

    monkeypatch.setattr(schema, "migrate_schema", migrate_after_other_process)
    with open_database(state_path, create=False) as db:
        assert db.fetch_value("PRAGMA user_version") == len(schema.MIGRATIONS)


def test_read_only_version_1_file_can_be_read(user, state_path, monkeypatch):
    def connect_read_only(path, connect, **options):  # File permissions would not stop root.
        return connect(f"file:{path}?mode=ro" if path == state_path else path, uri=True, **options)

    monkeypatch.setattr(sqlite3, "connect", partial(connect_read_only, connect=sqlite3.connect))
    for command in ("list", "skipped"):
        assert user.run_command(command, "--json").json()
    result = user.run_command("route", "news")
    assert result.exit_code == 1 and "writable" in result.stderr
    assert state_path.read_bytes() == VERSION_1_PATH.read_bytes()


@pytest.mark.parametrize("statement", ["BEGIN", "SELECT * FROM missing_table"])
def test_sql_error_is_not_reported_as_damage(state_path, statement):
    with (
        pytest.raises(StateError, match="SQL statement failed") as error,
        open_database(state_path, create=False) as db,
        db.transaction(),
    ):
        db.execute(statement)
    assert "damaged" not in str(error.value).replace(str(state_path), "")


def test_version_1_copy_is_merged_completely(state_path, tmp_path):
    with (
        open_database(tmp_path / "local.sqlite3", create=True) as local_db,
        open_database(state_path, create=False) as remote_db,
    ):
        merge_state(local_db, remote_db)
        assert count_rows(local_db) == count_rows(remote_db)


def test_every_table_has_a_merge_rule(state_path, tmp_path):
    read_tables = set()

    def record_read(action, table, *details):
        if action == sqlite3.SQLITE_READ:
            read_tables.add(table)
        return sqlite3.SQLITE_OK

    with (
        open_database(tmp_path / "local.sqlite3", create=True) as local_db,
        open_database(state_path, create=False) as remote_db,
    ):
        record = posts.PostRecord("guid", "", "Edited", None, "hash", "text", "excerpt", "searchable text")
        original_id = posts.insert_post(remote_db, 1, record, 0, is_new=True)
        edit_id = posts.insert_post(remote_db, 1, record, 0, is_copy=True)
        suppressions.add_suppression(remote_db, edit_id, "reason", Evidence("edit", {}), original_id)
        remote_db.execute("INSERT INTO tag_rules VALUES ('news', NULL, 1)")
        expected_counts = count_rows(remote_db)
        remote_db.connection.set_authorizer(record_read)
        for _ in range(2):
            merge_state(local_db, remote_db)
            assert set(expected_counts) <= read_tables, "add a rule for the new table to store/merge.py"
            assert count_rows(local_db) == expected_counts
        sql = "SELECT title, is_copy FROM suppressions JOIN posts ON id = original_id"
        assert list(map(tuple, local_db.execute(sql))) == [("Edited", 0)]
