"""Synchronizes the state file with a private dataset, because Kaggle sessions start with an empty disk."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from weakref import WeakSet

from blog_monitor.core.errors import SettingsError, StateError
from blog_monitor.core.i18n import tr
from blog_monitor.core.progress import print_status
from blog_monitor.settings import PREFIX, Settings, kaggle
from blog_monitor.settings.variables import Variables
from blog_monitor.store.database import (
    StateVersion,
    open_database,
    read_state_version,
    translate_storage_errors,
)

DEFAULT_DATASET_SLUG = "blog-monitor-state"
MAX_SAVED_VERSIONS = 1000

_HANDLE_PATTERN = re.compile(r"(?:https://(?:www\.)?kaggle\.com/datasets/)?([\w.-]+/[\w.-]+)/?", re.A)

# Runs that fell back to the local state. One run can open the state many times, and must retry only once.
_local_only_runs: WeakSet[Variables] = WeakSet()


def is_sync_enabled(settings: Settings) -> bool:
    dataset = settings.variables.get(PREFIX + "DATASET")
    if dataset:
        return dataset.lower() != "none"
    return bool(kaggle.get_run_type()) and settings.variables not in _local_only_runs


@contextmanager
def sync_state(settings: Settings, path: Path, *, write: bool) -> Iterator[None]:
    """Restore `path` on entry and save it on exit. The caller holds the lock, and no open connection."""
    dataset = settings.variables.get(PREFIX + "DATASET")
    try:
        sync = _DatasetSync(_parse_handle(dataset) if dataset else _get_default_handle(), path)
        remote_version = sync.restore()
        if remote_version is None and dataset and not _is_creation_enabled(settings):
            raise _build_not_found_error(sync.handle)
        if remote_version is None and (write or dataset):
            remote_version = sync.create_dataset()
    except StateError as error:
        if dataset:
            raise
        if kaggle.is_saved_run():
            raise StateError(
                tr(
                    f"{error} Nothing was sent: without its state a saved run repeats and misses posts.",
                    f"{error}未发送任何通知：没有状态，保存运行会重复通知并漏掉文章。",
                )
            ) from None
        _fall_back_to_local_state(settings, error)
        remote_version = None
    if remote_version is None:
        yield
        return
    try:
        yield
    except BaseException:
        try:
            sync.save(remote_version)
        except StateError as error:  # The body's exception takes precedence.
            print_status(str(error))
        raise
    try:
        sync.save(remote_version)
    except StateError as error:
        if dataset or kaggle.is_saved_run():
            raise
        _fall_back_to_local_state(settings, error)


def _fall_back_to_local_state(settings: Settings, error: StateError) -> None:
    _local_only_runs.add(settings.variables)
    print_status(
        tr(
            f"{error} Continuing with this session's local state. {PREFIX}DATASET=none disables the dataset.",
            f"{error}将继续使用本次会话的本地状态。设置 {PREFIX}DATASET=none 可停用数据集。",
        )
    )


class _DatasetSync:
    def __init__(self, handle: str, path: Path) -> None:
        self.handle, self._path = handle, path
        self._is_new_dataset = False

    def restore(self) -> StateVersion | None:
        """Update the local file from the dataset. Return the dataset's version, or None if not found."""
        from blog_monitor.store import kaggle_dataset

        content = kaggle_dataset.download_state(self.handle)
        if content is None:
            return None
        remote_path = self._path.with_suffix(".dataset")
        with translate_storage_errors(self._path):
            try:
                remote_path.touch(mode=0o600)
                remote_path.write_bytes(content)
                return self._apply_remote_state(remote_path)
            finally:
                remote_path.unlink(missing_ok=True)

    def _apply_remote_state(self, remote_path: Path) -> StateVersion | None:
        local_version, remote_version = read_state_version(self._path), read_state_version(remote_path)
        local_history, remote_history = _load_history(self._path), _load_history(remote_path)
        if remote_version in local_history:
            return remote_version
        if not local_version or not local_version.revision or local_version in remote_history:
            # SQLite would roll a stale journal back into the new file.
            Path(f"{self._path}-journal").unlink(missing_ok=True)
            remote_path.replace(self._path)
            return remote_version
        from blog_monitor.store.merge import merge_state

        with (
            open_database(self._path, create=False) as local_db,
            open_database(remote_path, create=False) as remote_db,
        ):
            merge_state(local_db, remote_db)
        _save_history(self._path, local_history + remote_history)
        print_status(
            tr(
                "The local state and the dataset's had both changed, and were merged.",
                "本地状态和数据集中的状态都有改动，已合并。",
            )
        )
        return remote_version

    def create_dataset(self) -> StateVersion:
        """Runs before the check, so a check never starts empty while the dataset exists but is hidden."""
        from blog_monitor.store import kaggle_dataset

        with open_database(self._path, create=True) as db:
            version = db.get_state_version()
        kaggle_dataset.create_dataset(self.handle, self._prepare_upload(version))
        self._is_new_dataset = True
        print_status(
            tr(
                f"Created the private dataset {self.handle} to store the state between runs.",
                f"已创建私有数据集 {self.handle}，用于在各次运行之间保存状态。",
            )
        )
        return version

    def save(self, restored_version: StateVersion) -> None:
        from blog_monitor.store import kaggle_dataset

        try:
            if read_state_version(self._path) in (None, restored_version):
                return
            remote_version = self.restore()  # A dataset has no lock, so a concurrent run may have saved.
            if remote_version is None and not self._is_new_dataset:
                raise StateError(
                    tr(
                        f"Kaggle no longer shows the dataset {self.handle}.",
                        f"Kaggle 不再显示数据集 {self.handle}。",
                    )
                )
            version = read_state_version(self._path)
            if version and version != remote_version:
                content = self._prepare_upload(version)
                kaggle_dataset.upload_state(self.handle, content, f"Revision {version.revision}")
        except StateError as error:
            raise StateError(
                tr(
                    f"The state was not saved, so the next saved run may repeat notifications. {error}",
                    f"状态未能保存，下一次保存运行可能重复通知。{error}",
                )
            ) from None

    def _prepare_upload(self, version: StateVersion) -> bytes:
        # Recorded before the upload, which can succeed although the request fails.
        _save_history(self._path, [*_load_history(self._path), version])
        with translate_storage_errors(self._path):
            return self._path.read_bytes()


def _get_default_handle() -> str:
    from blog_monitor.store import kaggle_dataset

    return f"{kaggle_dataset.fetch_username()}/{DEFAULT_DATASET_SLUG}"


def _parse_handle(dataset: str) -> str:
    if match := _HANDLE_PATTERN.fullmatch(dataset):
        return match[1]
    raise SettingsError(
        tr(
            f"{PREFIX}DATASET must be none or a dataset handle, such as your-name/{DEFAULT_DATASET_SLUG}.",
            f"{PREFIX}DATASET 应为 none 或数据集名称，例如：你的用户名/{DEFAULT_DATASET_SLUG}。",
        )
    )


def _is_creation_enabled(settings: Settings) -> bool:
    return settings.variables.get(PREFIX + "DATASET_CREATE").lower() in ("yes", "true", "1", "是")


def _build_not_found_error(handle: str) -> StateError:
    return StateError(
        tr(
            f"Kaggle shows no dataset {handle}. Check {PREFIX}DATASET, or wait a minute if it is new. "
            f"To create it, run once with {PREFIX}DATASET_CREATE set to yes.",
            f"Kaggle 上找不到数据集 {handle}。请检查 {PREFIX}DATASET；如果刚创建，请稍等一分钟。"
            f"如需创建，请把 {PREFIX}DATASET_CREATE 设为 yes 后运行一次。",
        )
    )


def _load_history(path: Path) -> list[StateVersion]:
    """Return the uploaded versions that `path` descends from. Revision numbers alone cannot detect a fork."""
    with open_database(path, create=False) as db:
        rows = json.loads(db.get_meta("saves") or "[]")
    return [StateVersion(lineage=row[0], revision=row[1], changed_at=row[2]) for row in rows]


def _save_history(path: Path, versions: list[StateVersion]) -> None:
    recent_versions = sorted(set(versions), key=lambda version: version.changed_at)[-MAX_SAVED_VERSIONS:]
    rows = [[version.lineage, version.revision, version.changed_at] for version in recent_versions]
    with open_database(path, create=False) as db:
        db.set_meta("saves", json.dumps(rows))
