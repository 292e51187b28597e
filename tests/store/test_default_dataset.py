"""The dataset that Kaggle sessions use when BLOG_MONITOR_DATASET is unset."""

import pytest

from blog_monitor.core.errors import StateError
from blog_monitor.settings import load_settings
from blog_monitor.store.kaggle_dataset import FILE_NAME
from blog_monitor.store.state import open_state

OUTAGES = [
    {"Hello": [401] * 9},
    {"Hello": [None] * 9},
    {"GetDataset": [503] * 9},
    {"CreateDataset": [403] * 9},
]


@pytest.fixture(autouse=True)
def saved_run(kaggle, blog, monkeypatch):
    monkeypatch.delenv("BLOG_MONITOR_DATASET")
    monkeypatch.setenv("KAGGLE_KERNEL_RUN_TYPE", "Batch")
    blog.publish("One")


@pytest.fixture
def editor(saved_run, monkeypatch):
    monkeypatch.setenv("KAGGLE_KERNEL_RUN_TYPE", "Interactive")


@pytest.fixture(params=OUTAGES, ids=str)
def outage(request, kaggle):
    kaggle.failures = {method_name: list(statuses) for method_name, statuses in request.param.items()}


def test_first_check_creates_private_dataset_and_prints_one_line(run_check, kaggle, blog, capfd):
    assert run_check() == ["One"]
    blog.publish("Two"), blog.publish("Three")
    assert (run_check(), run_check()) == (["Three", "Two"], [])
    assert (kaggle.handle, kaggle.is_private) == ("someone/blog-monitor-state", True)
    stdout, stderr = capfd.readouterr()
    assert stdout == "" and [kaggle.handle in line for line in stderr.splitlines()] == [True]


def test_read_only_access_creates_no_dataset(kaggle):
    with open_state(load_settings()):
        assert not kaggle.blobs


@pytest.mark.parametrize(("run_type", "dataset"), [("Batch", "none"), ("Interactive", "None"), ("", "")])
def test_disabled_sync_sends_no_request(run_check, kaggle, monkeypatch, run_type, dataset):
    monkeypatch.setenv("KAGGLE_KERNEL_RUN_TYPE", run_type)
    monkeypatch.setenv("BLOG_MONITOR_DATASET", dataset)
    assert (run_check(), kaggle.requests) == (["One"], [])


def test_transient_username_failure_is_retried(run_check, kaggle):
    kaggle.failures = {"Hello": [None, 503]}
    assert run_check() == ["One"]


def test_outage_fails_saved_run_before_sending(outage, run_check, wechat):
    with pytest.raises(StateError, match="Nothing was sent"):
        run_check()
    assert not wechat.messages


def test_outage_falls_back_to_local_state_in_editor(editor, outage, run_check, kaggle, capsys):
    assert run_check("editor") == ["One"]
    (line,) = capsys.readouterr().err.splitlines()
    assert "local state" in line
    kaggle.failures = {}
    assert (run_check("editor"), run_check()) == ([], [])


def test_fallback_is_reported_once_per_run(editor, kaggle, capsys):
    kaggle.failures = {"GetDataset": [503] * 9}
    settings = load_settings()
    for _ in range(3):
        with open_state(settings):
            pass
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_failed_upload_is_retried_by_next_editor_run(editor, run_check, kaggle, blog, capsys):
    run_check("editor")
    blog.publish("Two")
    kaggle.failures = {"StartBlobUpload": [500] * 3}
    assert run_check("editor") == ["Two"] and "not saved" in capsys.readouterr().err
    assert (run_check("editor"), run_check()) == ([], [])


def test_failed_upload_fails_saved_run(run_check, kaggle, blog):
    run_check()
    blog.publish("Two")
    kaggle.failures = {"StartBlobUpload": [500] * 3}
    with pytest.raises(StateError, match="not saved"):
        run_check()


def test_hidden_dataset_is_not_overwritten(editor, run_check, kaggle, blog):
    run_check()
    blog.publish("Two"), blog.publish("Three")
    kaggle.failures, version_count = {"GetDataset": [403] * 9}, len(kaggle.versions)
    assert (run_check("editor"), len(kaggle.versions)) == (["Three"], version_count)
    kaggle.failures = {}
    assert (run_check("editor"), run_check()) == (["Two"], [])


def test_unrelated_dataset_is_not_modified(run_check, kaggle):
    kaggle.handle, kaggle.versions = "someone/blog-monitor-state", [{"thesis.csv": b"1,2"}]
    with pytest.raises(StateError, match=f"has no {FILE_NAME}"):
        run_check()
    assert not kaggle.blobs
