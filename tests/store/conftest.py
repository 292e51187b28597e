import asyncio

import pytest
from tenacity import wait_none

from blog_monitor.monitor import check
from blog_monitor.settings import load_settings
from blog_monitor.store import kaggle_dataset
from tests.fakes.kaggle import FakeKaggle
from tests.fakes.serverchan import FakeServerChan


@pytest.fixture
def kaggle(monkeypatch):
    monkeypatch.setattr(kaggle_dataset, "RETRY_BACKOFF", wait_none())
    monkeypatch.setattr(kaggle_dataset, "VISIBILITY_BACKOFF", wait_none())
    monkeypatch.setattr(kaggle_dataset, "MAX_VISIBILITY_POLLS", 2)
    kaggle_dataset.fetch_username.cache_clear()
    with FakeKaggle() as kaggle:
        kaggle.install(monkeypatch)
        yield kaggle


@pytest.fixture
def wechat(monkeypatch):
    """ServerChan has no idempotency key, so every duplicate is visible."""
    with FakeServerChan() as wechat:
        for name, value in wechat.env.items():
            monkeypatch.setenv(name, value)
        yield wechat


@pytest.fixture
def run_check(blog, wechat, kaggle, tmp_path, monkeypatch):
    """Run one check in the data directory `directory`, or in a new one, and return the delivered titles."""
    new_directories = (f"saved-run-{index}" for index in range(1000))

    def run_check(directory=None, create=False, unset_variables=(), feed_url=None):
        message_count = len(wechat.messages)
        with monkeypatch.context() as patch:
            for name in unset_variables:
                patch.delenv(name)
            settings = load_settings(
                home=str(tmp_path / (directory or next(new_directories))), dataset_create="yes" * create
            )
            asyncio.run(check(settings, [feed_url or blog.feed_url]))
        return [
            title for message in wechat.messages[message_count:] for title in message["short"].split(" / ")
        ]

    return run_check
