import json
import os
import sqlite3
import sys
from contextlib import closing

import pytest

from blog_monitor.core.errors import SettingsError, StateError
from blog_monitor.settings import load_settings
from blog_monitor.store import feeds
from blog_monitor.store.kaggle_dataset import FILE_NAME
from blog_monitor.store.state import open_state


@pytest.fixture
def initial_state(run_check, blog, kaggle):
    blog.publish("One")
    assert run_check(create=True) == ["One"]
    del kaggle.versions[0]  # The empty version that created the dataset.


def test_empty_disks_notify_each_post_once(initial_state, run_check, blog, kaggle):
    assert (run_check(), len(kaggle.versions), kaggle.is_private) == ([], 1, True)
    blog.publish("Two"), blog.publish("Three")
    assert (run_check(), run_check(), len(kaggle.versions)) == (["Three", "Two"], [], 2)


def test_notebook_download_bypasses_mount_without_output(
    initial_state, run_check, kaggle, monkeypatch, capfd
):
    monkeypatch.setenv("KAGGLE_KERNEL_RUN_TYPE", "Batch")
    monkeypatch.setenv("KAGGLE_DATA_PROXY_URL", kaggle.url)
    capfd.readouterr()
    assert run_check() == []
    assert capfd.readouterr() == ("", "")
    assert "DISABLE_KAGGLE_CACHE" not in os.environ


def test_uploaded_file_is_sqlite_without_keys(initial_state, kaggle, wechat, tmp_path):
    stored_bytes = kaggle.versions[0][FILE_NAME]
    (tmp_path / "copy").write_bytes(stored_bytes)
    with closing(sqlite3.connect(tmp_path / "copy")) as db:
        assert db.execute("SELECT title FROM posts").fetchall() == [("One",)]
    assert wechat.key.encode() not in stored_bytes


def test_named_dataset_requires_create_flag(run_check, blog, kaggle, wechat):
    blog.publish("One")
    with pytest.raises(StateError, match="DATASET_CREATE"):
        run_check()
    assert not kaggle.blobs and not wechat.messages


def test_slow_dataset_creation_keeps_first_run(run_check, blog, kaggle):
    blog.publish("One")
    kaggle.failures = {"GetDataset": [403] * 4}
    assert (run_check(create=True), run_check()) == (["One"], [])


@pytest.mark.parametrize("create", [False, True])
@pytest.mark.parametrize("status", [401, 429, 503, None])
def test_failed_restore_stops_check(initial_state, run_check, kaggle, wechat, status, create):
    kaggle.failures = {"GetDataset": [status] * 3}
    with pytest.raises(StateError, match="Cannot read the state"):
        run_check(create=create)
    assert (len(kaggle.versions), len(wechat.messages)) == (1, 1)


def test_transient_failure_is_retried(initial_state, run_check, kaggle):
    kaggle.failures = {"GetDataset": [503], "DownloadDataset": [None]}
    assert run_check() == []


@pytest.mark.parametrize(
    "corrupt_bytes", [lambda data: data[:-100], lambda data: data.replace(b"One", b"Onf"), lambda data: b""]
)
def test_corrupt_download_is_rejected(initial_state, run_check, kaggle, tmp_path, corrupt_bytes):
    kaggle.versions[0][FILE_NAME] = corrupt_bytes(kaggle.versions[0][FILE_NAME])
    with pytest.raises(StateError, match="corrupt"):
        run_check("editor", create=True)
    assert not (tmp_path / "editor" / FILE_NAME).exists()


def test_unrelated_dataset_is_not_modified(run_check, kaggle):
    kaggle.versions = [{"thesis.csv": b"1,2"}]
    with pytest.raises(StateError, match="not modified"):
        run_check(create=True)
    assert not kaggle.blobs


def test_failed_upload_raises_and_is_retried_next_run(initial_state, run_check, blog, kaggle):
    blog.publish("Two")
    kaggle.failures = {"StartBlobUpload": [500] * 3}
    with pytest.raises(StateError, match="not saved"):
        run_check("editor")
    assert (run_check("editor"), run_check()) == ([], [])


def test_processing_version_is_not_reverted(initial_state, run_check, blog, kaggle):
    blog.publish("Two")
    assert run_check("editor") == ["Two"]
    kaggle.processing_count = 1
    assert run_check("editor") == []


def test_editor_restores_state_of_saved_run(initial_state, run_check, blog, kaggle):
    run_check("editor")
    blog.publish("Two")
    assert (run_check(), run_check("editor"), len(kaggle.versions)) == (["Two"], [], 2)


def test_interrupted_run_is_saved(initial_state, kaggle):
    with pytest.raises(KeyboardInterrupt), open_state(load_settings(), write=True) as db:
        with db.transaction():
            feeds.get_or_create_feed(db, "https://blog.example/feed")
        raise KeyboardInterrupt
    assert b"blog.example" in kaggle.versions[-1][FILE_NAME]


def test_dataset_hidden_at_save_is_not_overwritten(initial_state, kaggle):
    with pytest.raises(StateError, match="not saved"), open_state(load_settings(), write=True) as db:
        with db.transaction():
            feeds.get_or_create_feed(db, "https://blog.example/feed")
        kaggle.failures = {"GetDataset": [403]}
    assert len(kaggle.versions) == 1


def test_history_is_stored_as_json_arrays(initial_state):
    with open_state(load_settings()) as db:
        expected_row = [db.get_meta(key) for key in ("lineage", "revision", "changed_at")]
        assert json.loads(db.get_meta("saves"))[-1] == expected_row


def test_transfer_does_not_redirect_standard_streams(initial_state, run_check, kaggle, monkeypatch):
    streams, respond = set(), kaggle.respond

    def record_streams(request):
        streams.add((sys.stdout, sys.stderr))
        return respond(request)

    monkeypatch.setattr(kaggle, "respond", record_streams)
    run_check()
    assert streams == {(sys.stdout, sys.stderr)}


@pytest.mark.parametrize("handle", ["state", "someone/state/versions/2"])
def test_malformed_handle_is_rejected(kaggle, handle):
    with pytest.raises(SettingsError), open_state(load_settings(dataset=handle)):
        pass
