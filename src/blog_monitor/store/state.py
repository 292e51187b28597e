"""Opens the state: acquires the process lock, synchronizes the Kaggle dataset and opens the database."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from blog_monitor.core.cancellation import raise_if_cancelled
from blog_monitor.core.errors import StateError
from blog_monitor.core.i18n import tr
from blog_monitor.core.progress import print_status
from blog_monitor.core.signals import interruptible
from blog_monitor.settings import Settings
from blog_monitor.store.database import Database, open_database, path_exists, translate_storage_errors
from blog_monitor.store.sync import is_sync_enabled, sync_state

LOCK_TIMEOUT_SECONDS = 1800


def get_state_path(settings: Settings) -> Path:
    return settings.data_directory / "state.sqlite3"


@contextmanager
def open_state(settings: Settings, *, write: bool = False, exclusive: bool = False) -> Iterator[Database]:
    """`send` is exclusive across processes. Other callers lock only to create or synchronize the file."""
    path = get_state_path(settings)
    write = write or exclusive
    with ExitStack() as stack:
        with translate_storage_errors(path):
            needs_creation = write and not path_exists(path)
        needs_sync = is_sync_enabled(settings)
        if exclusive or needs_creation or needs_sync:
            stack.enter_context(_acquire_lock(settings.data_directory))
        if needs_sync:
            stack.enter_context(sync_state(settings, path, write=write))
        yield stack.enter_context(open_database(path, create=write))


@contextmanager
def _acquire_lock(data_directory: Path) -> Iterator[None]:
    """The operating system releases this lock when the process exits or is killed."""
    from filelock import FileLock, Timeout

    lock = FileLock(data_directory / "lock")
    deadline, status_printed = time.monotonic() + LOCK_TIMEOUT_SECONDS, False
    with translate_storage_errors(data_directory), interruptible():
        data_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        while not lock.is_locked:
            raise_if_cancelled()
            try:
                lock.acquire(timeout=2, poll_interval=0.05)
            except Timeout:
                if time.monotonic() > deadline:
                    raise StateError(
                        tr(
                            "Another check has been running for 30 minutes. Let it finish, or stop it.",
                            "另一次检查已运行 30 分钟。请等它结束，或将它停止。",
                        )
                    ) from None
                if not status_printed:
                    print_status(tr("Waiting for another check to finish…", "正在等待另一次检查结束……"))
                    status_printed = True
    try:
        yield
    finally:
        lock.release()
