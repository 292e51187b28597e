"""Backup and restore of all state. Keys are settings, not state, so a backup holds none."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from blog_monitor.core.errors import ConflictError, DamagedStateError, NotFoundError, SettingsError
from blog_monitor.core.i18n import tr
from blog_monitor.settings import Settings
from blog_monitor.store import backup
from blog_monitor.store.database import open_database
from blog_monitor.store.state import get_state_path, open_state


class BackupSummary(NamedTuple):
    subscription_count: int
    post_count: int
    previous_state_path: Path | None = None  # Where a forced restore saved the state that it replaced.


def create_backup(settings: Settings, path: Path) -> BackupSummary:
    """Wait for a running check: a snapshot taken before its sends would repeat them when restored."""
    with _translate_file_errors(path):
        if path.resolve() == get_state_path(settings).resolve() or (
            path.exists() and not (path.is_file() and (not path.stat().st_size or backup.is_state_file(path)))
        ):
            raise ConflictError(
                tr(
                    f"{path} exists and is not an earlier backup. Choose another file name.",
                    f"{path} 已存在，且不是以前的备份文件。请换一个文件名。",
                )
            )
    with open_state(settings, exclusive=True) as db, _translate_file_errors(path):
        if not backup.has_user_data(db):  # A wrong BLOG_MONITOR_HOME must not replace a good backup.
            raise NotFoundError(
                tr(
                    f"{settings.data_directory} holds no state to back up. Check BLOG_MONITOR_HOME.",
                    f"{settings.data_directory} 中没有可备份的状态。请检查 BLOG_MONITOR_HOME。",
                )
            )
        backup.write_backup(db, path.resolve())
        return BackupSummary(*backup.count_rows(db))


def restore_backup(settings: Settings, path: Path, *, force: bool = False) -> BackupSummary:
    """Without `force`, refuse to replace existing state. With it, keep that state beside the new one."""
    state_path = get_state_path(settings)
    previous_path = state_path.with_suffix(".before-restore")
    with _translate_file_errors(path), backup.open_backup(path) as backup_db:
        if is_replaced := _is_damaged(state_path):
            _require_force(state_path, force)
            state_path.replace(previous_path)
            Path(f"{state_path}-journal").unlink(missing_ok=True)
        with open_state(settings, exclusive=True) as db:
            if backup.has_user_data(db):
                _require_force(state_path, force)
                backup.write_backup(db, previous_path)
                is_replaced = True
            backup.replace_state(db, backup_db)
            return BackupSummary(*backup.count_rows(db), previous_path if is_replaced else None)


def _is_damaged(state_path: Path) -> bool:
    try:
        with open_database(state_path, create=False) as db:
            backup.has_user_data(db)
    except DamagedStateError:
        return True
    return False


def _require_force(state_path: Path, force: bool) -> None:
    if not force:
        raise ConflictError(
            tr(
                f"{state_path} already holds state, and was left as it is. To replace it, add --force.",
                f"{state_path} 中已有状态，未作改动。如需替换，请加上 --force。",
            )
        )


@contextmanager
def _translate_file_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SettingsError(
            tr(
                f"Cannot use {path}: {error.strerror or error}. Check the path and its permissions.",
                f"无法使用 {path}：{error.strerror or error}。请检查路径和权限。",
            )
        ) from None
