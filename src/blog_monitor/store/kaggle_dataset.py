"""Transfers the state file to and from a private Kaggle dataset through kagglehub."""

import hashlib
import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from tenacity import (
    RetryError,
    Retrying,
    retry_if_exception,
    retry_if_result,
    stop_after_attempt,
    wait_exponential,
)
from tqdm import tqdm

from blog_monitor.core.errors import StateError
from blog_monitor.core.i18n import tr
from blog_monitor.core.signals import interruptible
from blog_monitor.core.timeouts import call_with_timeout
from blog_monitor.settings.kaggle import override_environment

FILE_NAME = "state.sqlite3"
MAX_ATTEMPTS = 3
RETRY_BACKOFF = wait_exponential(exp_base=3)  # 1 and 3 seconds.
MAX_VISIBILITY_POLLS = 7
VISIBILITY_BACKOFF = wait_exponential(multiplier=2, max=30)  # 90 seconds in total.
TIMEOUT_SECONDS = 300.0  # kagglehub's API calls have no timeout.

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_PERMANENT_STATUSES = (401, 403, 404)


class ChecksumError(Exception):
    pass


@cache
def fetch_username() -> str:
    """Return the authenticated user's name. A notebook has credentials, but no variable with the name."""

    def request_username(kagglehub: Any, directory: Path) -> str:
        try:
            return str(kagglehub.whoami(verbose=False)["username"])
        except kagglehub.exceptions.UnauthenticatedError as error:
            # whoami also wraps network errors, and reports an error reply as a nested UnauthenticatedError.
            if error.__cause__ is None:
                raise
            raise ConnectionError from None

    try:
        return _call_with_retries(request_username)
    except StateError:
        raise
    except Exception:
        raise StateError(
            tr(
                "Cannot get your Kaggle user name, which the default state dataset needs. Check that "
                "Internet is on, and try again.",
                "无法获取你的 Kaggle 用户名，因此无法使用默认的状态数据集。请确认已打开 Internet 后重试。",
            )
        ) from None


def download_state(handle: str) -> bytes | None:
    """Return the file's content, or None if the dataset is missing, forbidden or still being created."""

    def download_file(kagglehub: Any, directory: Path) -> bytes:
        path = Path(kagglehub.dataset_download(handle, path=FILE_NAME, force_download=True))
        stored_bytes = path.read_bytes()
        content = stored_bytes[:-_CHECKSUM_BYTES]
        if stored_bytes != _append_checksum(content):
            raise ChecksumError
        return content

    try:
        return _call_with_retries(download_file)
    except StateError:
        raise
    except Exception as error:
        if _get_http_status(error) not in (403, 404):
            raise StateError(
                tr(
                    f"Cannot read the state from the dataset {handle}: {_describe_error(error)}",
                    f"无法从数据集 {handle} 读取状态：{_describe_error(error)}",
                )
            ) from None
        # The download is requested only after the dataset's version lookup has succeeded.
        if "DownloadDataset" in str(getattr(_get_response(error), "url", "")):
            raise StateError(
                tr(
                    f"The dataset {handle} exists but has no {FILE_NAME}, so it was not modified. If it was "
                    "just saved, try again in a minute; otherwise name a new one in BLOG_MONITOR_DATASET.",
                    f"数据集 {handle} 已存在，但其中没有 {FILE_NAME}，因此未作改动。"
                    "如果刚保存过，请一分钟后重试；否则请在 BLOG_MONITOR_DATASET 中换一个新名字。",
                )
            ) from None
        return None


def create_dataset(handle: str, content: bytes) -> None:
    """Raise StateError if `handle` exists. Only this call distinguishes hidden from missing datasets."""

    def request_creation(kagglehub: Any, directory: Path) -> None:
        # The public dataset_upload would overwrite an existing dataset with a new version.
        from kagglehub.datasets_helpers import _create_dataset
        from kagglehub.gcs_upload import upload_files_and_directories
        from kagglehub.handle import parse_dataset_handle
        from kagglesdk.blobs.types.blob_api_service import ApiBlobType

        (directory / FILE_NAME).write_bytes(_append_checksum(content))
        files = upload_files_and_directories(
            str(directory), item_type=ApiBlobType.DATASET, ignore_patterns=[]
        )
        _create_dataset(parse_dataset_handle(handle), files)

    try:
        _call_with_retries(request_creation)
    except Exception as error:
        cause = _describe_error(error)
        if type(error).__name__ == "BackendError" or _get_http_status(error) == 409:
            cause = tr(
                "either it already exists and Kaggle does not show it now, so try again in a minute, or the "
                "handle is invalid: it takes your user name, a slash and 6 to 50 characters.",
                "它可能已经存在，只是 Kaggle 暂时没有显示，请一分钟后重试；"
                "也可能是名称不合规：应为你的用户名、斜杠，再加 6 到 50 个字符。",
            )
        raise StateError(
            tr(f"Cannot create the dataset {handle}: {cause}", f"无法创建数据集 {handle}：{cause}")
        ) from None
    # Kaggle must finish processing the first version before a second one is uploaded.
    with interruptible(), suppress(StateError, RetryError):
        Retrying(
            retry=retry_if_result(lambda remote_content: remote_content is None),
            wait=VISIBILITY_BACKOFF,
            stop=stop_after_attempt(MAX_VISIBILITY_POLLS),
        )(download_state, handle)


def upload_state(handle: str, content: bytes, version_notes: str) -> None:
    def upload_file(kagglehub: Any, directory: Path) -> None:
        (directory / FILE_NAME).write_bytes(_append_checksum(content))
        kagglehub.dataset_upload(handle, str(directory), version_notes=version_notes)

    try:
        _call_with_retries(upload_file)
    except Exception as error:
        raise StateError(
            tr(
                f"Cannot write to the dataset {handle}: {_describe_error(error)}",
                f"无法写入数据集 {handle}：{_describe_error(error)}",
            )
        ) from None


def _append_checksum(content: bytes) -> bytes:
    """SQLite ignores bytes after its last page, so the result is still a valid database file."""
    return content + hashlib.sha256(content).digest()


def _call_with_retries[T](operation: Callable[[Any, Path], T]) -> T:
    """Call `operation` with the kagglehub module and a new temporary directory."""
    try:
        import kagglehub
    except ImportError:
        raise StateError(
            tr(
                "The state dataset needs kagglehub, which is not installed. Run: pip install kagglehub",
                "状态数据集需要 kagglehub，但尚未安装。请运行：pip install kagglehub",
            )
        ) from None

    def run_attempt() -> T:
        with TemporaryDirectory(ignore_cleanup_errors=True) as directory, _configure_kagglehub(directory):
            return call_with_timeout(TIMEOUT_SECONDS, lambda: operation(kagglehub, Path(directory)))

    with interruptible():
        return Retrying(
            retry=retry_if_exception(_is_transient),
            wait=RETRY_BACKOFF,
            stop=stop_after_attempt(MAX_ATTEMPTS),
            reraise=True,
        )(run_attempt)


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, TimeoutError) or not isinstance(error, Exception):
        return False
    return _get_http_status(error) not in _PERMANENT_STATUSES


@contextmanager
def _configure_kagglehub(cache_directory: str) -> Iterator[None]:
    """Disable kagglehub's logs, its progress bars, and its notebook mount, which can be stale."""
    with ExitStack() as stack:
        stack.enter_context(override_environment(DISABLE_KAGGLE_CACHE="1", KAGGLEHUB_CACHE=cache_directory))
        for module_name in ("kagglehub.clients", "kagglehub.gcs_upload"):  # They have no option for this.
            stack.enter_context(patch(f"{module_name}.tqdm", partial(tqdm, disable=True), create=True))
        for logger in map(logging.getLogger, ("kagglehub", "kagglesdk")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        yield


def _get_response(error: Exception) -> Any:
    return getattr(error, "response", None)


def _get_http_status(error: Exception) -> int | None:
    if type(error).__name__ in ("UnauthenticatedError", "CredentialError"):
        return 401
    return getattr(_get_response(error), "status_code", None)


def _describe_error(error: Exception) -> str:
    """The text of `error` is omitted, because it can contain a signed URL."""
    status = _get_http_status(error)
    if status in _PERMANENT_STATUSES:
        return tr(
            f"Kaggle refused (HTTP {status}). Check that the owner is your user name and the name has "
            "6 to 50 characters; outside Kaggle, set KAGGLE_API_TOKEN.",
            f"Kaggle 拒绝了请求（HTTP {status}）。请确认所有者是你的用户名、名称为 6 到 50 个字符；"
            "在 Kaggle 之外还需设置 KAGGLE_API_TOKEN。",
        )
    if isinstance(error, ChecksumError) or type(error).__name__ == "DataCorruptionError":
        return tr(
            "the download is corrupt. Try again; if it persists, upload an earlier version of the file.",
            "下载的文件已损坏。请重试；若仍然如此，请重新上传该文件的较早版本。",
        )
    if status:
        return tr(f"HTTP {status}. Try again later.", f"HTTP {status}。请稍后重试。")
    error_name = type(error).__name__
    return tr(
        f"{error_name}. Check that Internet is on, and try again.",
        f"{error_name}。请确认已打开 Internet 后重试。",
    )
