import os
import sys
import time
from pathlib import Path

import pytest

from blog_monitor.core.errors import SettingsError
from blog_monitor.delivery.channels import load_channels
from blog_monitor.settings import kaggle, load_settings
from tests.fakes.kaggle import BackendError, build_http_error, build_secrets_module


@pytest.fixture
def service(monkeypatch):
    module = build_secrets_module({"WECHAT_API_KEY": "SCT1Tattached\n"})
    monkeypatch.setitem(sys.modules, "kaggle_secrets", module)
    monkeypatch.setattr(kaggle, "_secret_cache", {})
    monkeypatch.setattr(kaggle, "_use_web_base_url", False)
    return module


@pytest.fixture
def delays(monkeypatch):
    delays = []
    monkeypatch.setattr(time, "sleep", delays.append)
    return delays


def list_channel_names():
    return [channel.name for channel in load_channels(load_settings().variables)]


def test_each_label_is_read_once_per_process(service):
    assert list_channel_names() == list_channel_names() == ["wechat"]
    assert len(service.requested_labels) == len(set(service.requested_labels))
    assert not {"SMTP_HOST", "EMAIL_FROM", "BLOG_MONITOR_DATASET_CREATE"} & set(service.requested_labels)


def test_channel_invalidation_rereads_only_channel_labels(service):
    list_channel_names()
    service.secrets.clear(), service.requested_labels.clear()
    kaggle.invalidate_channel_secrets()
    assert list_channel_names() == []
    assert not [label for label in service.requested_labels if label.startswith("BLOG_MONITOR_")]


@pytest.mark.parametrize(
    ("retry_after", "expected_delay"),
    [("7", 7), (None, 20), ("soon", 20), ("Wed, 21 Oct 2015 07:28:00 GMT", 0)],
)
def test_rate_limit_waits_for_retry_after(service, delays, capsys, retry_after, expected_delay):
    service.rate_limit, service.retry_after = 5, retry_after
    assert list_channel_names() == ["wechat"]
    assert delays == [expected_delay] * (len(service.requested_labels) // 6) != []
    assert f"Waiting {expected_delay} s" in capsys.readouterr().err


@pytest.mark.parametrize(("retry_after", "expected_delays"), [("20", [20, 20, 20]), ("86400", [])])
def test_persistent_rate_limit_fails_in_bounded_time(service, delays, retry_after, expected_delays):
    service.rate_limit, service.retry_after = 0, retry_after
    with pytest.raises(SettingsError, match=r"HTTP 429.*rate limit"):
        load_settings()
    assert delays == expected_delays


def test_pushed_version_switches_to_web_host_once(service, monkeypatch):
    monkeypatch.setenv("KAGGLE_URL_BASE", "https://api.kaggle.com")
    assert list_channel_names() == ["wechat"]
    assert len(service.requested_labels) == len(set(service.requested_labels)) + 1
    assert os.environ["KAGGLE_URL_BASE"] == "https://api.kaggle.com"


def test_connection_failure_advises_internet_after_one_attempt(service):
    service.secrets["BLOG_MONITOR_HOME"] = ConnectionError()
    with pytest.raises(SettingsError, match="Internet"):
        load_settings()
    assert service.requested_labels == ["BLOG_MONITOR_HOME"]


@pytest.mark.parametrize(
    "error",
    [*map(build_http_error, (400, 401, 503)), BackendError("Response: SCT1Tleaked"), ValueError("Not JSON")],
)
def test_failed_read_is_not_cached_as_unset(service, error):
    service.secrets["WECHAT_API_KEY"] = error
    with pytest.raises(SettingsError, match="WECHAT_API_KEY") as exc_info:
        list_channel_names()
    assert "Internet" not in str(exc_info.value) and "SCT1T" not in str(exc_info.value)
    service.secrets["WECHAT_API_KEY"] = "SCT1Tattached"
    assert list_channel_names() == ["wechat"]


def test_missing_credentials_fall_back_to_environment(service):
    service.UserSecretsClient = lambda: os.environ["KAGGLE_USER_SECRETS_TOKEN"]
    assert load_settings().model == "none"


@pytest.mark.parametrize(
    ("run_type", "expected_directory"),
    [("Interactive", Path("/kaggle/working/blog-monitor")), ("Batch", None), ("", None)],
)
def test_only_editor_uses_working_directory(monkeypatch, run_type, expected_directory):
    monkeypatch.setenv("KAGGLE_KERNEL_RUN_TYPE", run_type)
    assert kaggle.get_default_data_directory() == expected_directory
