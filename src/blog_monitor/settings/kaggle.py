"""Settings that come from a Kaggle notebook's environment: secrets, run type and data directory."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from blog_monitor.core.errors import SettingsError
from blog_monitor.core.i18n import tr
from blog_monitor.core.progress import print_status
from blog_monitor.core.signals import interruptible
from blog_monitor.settings.variables import VariableSource

WEB_BASE_URL = "https://www.kaggle.com"
MAX_READ_ATTEMPTS = 4
DEFAULT_RETRY_AFTER_SECONDS = 20
MAX_RETRY_AFTER_SECONDS = 120

# Each read is a rate-limited request, so results are cached per process. None: the label is not attached.
_secret_cache: dict[str, str | None] = {}
_use_web_base_url = False


def get_run_type() -> str:
    """Return "Interactive" in the editor, "Batch" in a saved or scheduled run, and "" outside Kaggle."""
    return os.environ.get("KAGGLE_KERNEL_RUN_TYPE", "")


def is_saved_run() -> bool:
    return get_run_type() == "Batch"


def get_default_data_directory() -> Path | None:
    """The editor can persist /kaggle/working. A saved run publishes it, so it must not hold the state."""
    return Path("/kaggle/working/blog-monitor") if get_run_type() == "Interactive" else None


@contextmanager
def override_environment(**overrides: str) -> Iterator[None]:
    """Kaggle's clients take their options only from environment variables."""
    previous_values = {name: os.environ[name] for name in overrides if name in os.environ}
    os.environ.update(overrides)
    try:
        yield
    finally:
        for name in overrides:
            os.environ.pop(name, None)
        os.environ.update(previous_values)


def create_secret_source() -> VariableSource:
    """Return a source for the attached secrets. Invalidation affects only sources created afterwards."""
    try:
        from kaggle_secrets import UserSecretsClient

        UserSecretsClient()
    except Exception:  # ImportError outside Kaggle; CredentialError in its image without a token.
        return lambda label: None

    @cache
    def get_secret(label: str) -> str | None:
        if label not in _secret_cache:
            _secret_cache[label] = _read_secret(UserSecretsClient, label)
        return _secret_cache[label]

    return get_secret


def invalidate_secrets() -> None:
    _secret_cache.clear()


def invalidate_channel_secrets() -> None:
    """Call when a channel is unconfigured or failing, since the user may then edit its secrets."""
    if not is_saved_run():
        for label in list(filter(_is_channel_label, _secret_cache)):
            del _secret_cache[label]


def invalidate_named_secrets(error_message: str) -> None:
    """Evict the secrets that `error_message` tells the user to correct."""
    labels = _secret_cache.keys() & re.findall(r"[A-Z]+(?:_[A-Z]+)+", error_message)
    for label in labels:
        del _secret_cache[label]
    if any(map(_is_channel_label, labels)):
        invalidate_channel_secrets()


def _is_channel_label(label: str) -> bool:
    return not label.startswith("BLOG_MONITOR_")


def _read_secret(client_class: Callable[[], Any], label: str) -> str | None:
    from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt

    def get_delay(retry_state: RetryCallState) -> float:
        return _parse_retry_after(retry_state.outcome.exception() if retry_state.outcome else None)

    def is_retryable(error: BaseException) -> bool:
        return _get_http_status(error) == 429 and _parse_retry_after(error) <= MAX_RETRY_AFTER_SECONDS

    def print_delay(retry_state: RetryCallState) -> None:
        seconds = round(retry_state.upcoming_sleep)
        print_status(
            tr(
                f"Kaggle rate-limits secret reads. Waiting {seconds} s…",
                f"Kaggle 限制了 Secrets 的读取频率，等待 {seconds} 秒……",
            )
        )

    retrying = Retrying(
        retry=retry_if_exception(is_retryable),
        wait=get_delay,
        stop=stop_after_attempt(MAX_READ_ATTEMPTS),
        before_sleep=print_delay,
        reraise=True,
    )
    try:
        with interruptible():
            return retrying(_request_secret, client_class, label)
    except Exception as error:
        if "No user secrets exist" in str(error):  # Every other BackendError is a failed read.
            return None
        raise _build_read_error(label, error) from None


def _request_secret(client_class: Callable[[], Any], label: str) -> str:
    """A version from `kaggle kernels push` is configured with a host that answers 400 for every label."""
    global _use_web_base_url
    if not _use_web_base_url:
        try:
            return str(client_class().get_secret(label))
        except ConnectionError as error:
            if _get_http_status(error) != 400:
                raise
            _use_web_base_url = True
    with override_environment(KAGGLE_URL_BASE=WEB_BASE_URL):
        return str(client_class().get_secret(label))


def _get_http_status(error: BaseException) -> int | None:
    """Kaggle's client raises ConnectionError from urllib's HTTPError for every error status."""
    return getattr(error.__cause__, "code", None)


def _parse_retry_after(error: BaseException | None) -> float:
    from urllib3 import Retry
    from urllib3.exceptions import InvalidHeader

    headers = getattr(error and error.__cause__, "headers", None) or {}
    try:
        return Retry().parse_retry_after(headers.get("Retry-After", ""))
    except (InvalidHeader, ValueError, OverflowError):
        return DEFAULT_RETRY_AFTER_SECONDS


def _build_read_error(label: str, error: Exception) -> SettingsError:
    """The text of `error` is omitted, because it quotes the response body."""
    status = _get_http_status(error)
    cause = f"HTTP {status}" if status else type(error).__name__
    if status == 429:
        remedy = tr(
            "The rate limit was exceeded. Run again in a few minutes.", "读取过于频繁，请几分钟后重试。"
        )
    elif status is None and isinstance(error, OSError):
        remedy = tr(
            "Turn Internet on in the notebook's settings, and run again.",
            "请在笔记本设置中打开 Internet 后重试。",
        )
    else:
        remedy = tr(
            "Run again. If it persists, check Add-ons > Secrets and restart the session.",
            "请重试；若仍然失败，请检查 Add-ons > Secrets 并重启会话。",
        )
    return SettingsError(
        tr(
            f"Cannot read the Kaggle secret {label} ({cause}). {remedy}",
            f"无法读取 Kaggle Secret {label}（{cause}）。{remedy}",
        )
    )
