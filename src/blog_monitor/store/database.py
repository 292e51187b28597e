"""Opens the state file and converts storage errors to StateError. An existing file is never replaced."""

import errno
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from blog_monitor.core.errors import DamagedStateError, StateError
from blog_monitor.core.i18n import tr
from blog_monitor.store import schema

BUSY_TIMEOUT_SECONDS = 30


class StateVersion(NamedTuple):
    """Identifies a copy of the state, and orders the copies of one lineage."""

    lineage: str
    revision: int
    changed_at: float


class Database:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self._unversioned_change_count = 0
        self.execute = connection.execute
        self.executemany = connection.executemany

    @contextmanager
    def transaction(self) -> Iterator[None]:
        change_count = self._count_versioned_changes()
        self.execute("BEGIN IMMEDIATE")
        with self.connection:
            yield
            if self._count_versioned_changes() != change_count:
                self.execute("UPDATE meta SET value = value + 1 WHERE key = 'revision'")
                self.set_meta("changed_at", time.time())

    def execute_unversioned(self, sql: str, rows: Iterable[Sequence[Any]]) -> None:
        """Execute `sql` for each of `rows` without creating a revision. For writes that are safe to lose."""
        change_count = self.connection.total_changes  # Unlike `rowcount`, it includes triggers' changes.
        self.executemany(sql, rows)
        self._unversioned_change_count += self.connection.total_changes - change_count

    def _count_versioned_changes(self) -> int:
        return self.connection.total_changes - self._unversioned_change_count

    def fetch_value(self, sql: str, *parameters: Any) -> Any:
        row = self.execute(sql, parameters).fetchone()
        return row[0] if row else None

    def get_meta(self, key: str) -> Any:
        return self.fetch_value("SELECT value FROM meta WHERE key = ?", key)

    def get_state_version(self) -> StateVersion:
        return StateVersion(
            lineage=self.get_meta("lineage"),
            revision=self.get_meta("revision"),
            changed_at=self.get_meta("changed_at"),
        )

    def set_meta(self, key: str, value: Any) -> None:
        self.execute_unversioned("INSERT OR REPLACE INTO meta VALUES (?, ?)", [(key, value)])


@contextmanager
def open_database(path: Path, *, create: bool) -> Iterator[Database]:
    """Without `create`, a missing file reads as an empty one, and a read-only file can be read."""
    with translate_storage_errors(path):
        if create and not path_exists(path):
            _create_database(path)
        exists = path_exists(path)
        connection = sqlite3.connect(
            path if exists else ":memory:", timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None
        )
    with (
        closing(connection),
        translate_storage_errors(path, extra_error_type=sqlite3.DatabaseError),
        ExitStack() as stack,
    ):
        if not exists or _validate_version(connection, path) < len(schema.MIGRATIONS):
            try:
                schema.migrate_schema(connection)
            except sqlite3.OperationalError as error:
                if create or _get_error_code(error) not in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN):
                    raise
                connection = stack.enter_context(closing(_copy_database(connection)))
                schema.migrate_schema(connection)
                connection.execute("PRAGMA query_only = ON")  # A write must fail, as it does on the file.
            _validate_version(connection, path)  # A newer release may have migrated it first.
        yield _configure_connection(connection)


@contextmanager
def open_temporary_copy(db: Database) -> Iterator[Database]:
    """Yield a writable copy of `db` that is discarded on exit."""
    with closing(_copy_database(db.connection)) as connection:
        yield _configure_connection(connection)


def _copy_database(source: sqlite3.Connection) -> sqlite3.Connection:
    # An empty name is a private database that spills from memory to an unlinked file.
    copy = sqlite3.connect("", isolation_level=None)
    source.backup(copy)
    return copy


def _configure_connection(connection: sqlite3.Connection) -> Database:
    # secure_delete: a deleted message must not leave its recipient in a free page.
    connection.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;")
    connection.row_factory = sqlite3.Row
    return Database(connection)


def _get_error_code(error: Exception) -> int:
    """Return the primary SQLite result code, or 0."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def read_state_version(path: Path) -> StateVersion | None:
    with translate_storage_errors(path):
        if not path_exists(path):
            return None
    with open_database(path, create=False) as db:
        return db.get_state_version()


def path_exists(path: Path) -> bool:
    """Unlike Path.exists, raise for an unreadable directory, so that its state is not treated as empty."""
    try:
        path.stat()
    except FileNotFoundError:
        return False
    return True


def _create_database(path: Path) -> None:
    # The rename is atomic, so an empty state file always means corruption. Callers hold the lock.
    temporary_path = path.with_suffix(".new")
    temporary_path.unlink(missing_ok=True)
    temporary_path.touch(mode=0o600)
    with closing(sqlite3.connect(temporary_path, isolation_level=None)) as connection:
        connection.execute("PRAGMA journal_mode = MEMORY")
        schema.migrate_schema(connection)
    temporary_path.replace(path)


def _validate_version(connection: sqlite3.Connection, path: Path) -> int:
    if connection.execute("PRAGMA application_id").fetchone()[0] != schema.APPLICATION_ID:
        raise _build_corruption_error(path)
    version = schema.get_version(connection)
    if version > len(schema.MIGRATIONS):
        raise StateError(
            tr(
                f"{path} has format {version}, from a newer version of blog-monitor, and was not modified. "
                "Upgrade blog-monitor.",
                f"{path} 的格式版本为 {version}，由更新版本的 blog-monitor 写入，未作改动。"
                "请升级 blog-monitor。",
            )
        )
    return version


def _build_corruption_error(path: Path) -> StateError:
    return DamagedStateError(
        tr(
            f"The state file {path} is damaged and was not modified. "
            "Restore a backup, or move the file to start with an empty state.",
            f"状态文件 {path} 已损坏，未作改动。请用备份恢复，或将它移走后重新开始。",
        )
    )


@contextmanager
def translate_storage_errors(path: Path, extra_error_type: type[Exception] = OSError) -> Iterator[None]:
    """Convert SQLite errors and `extra_error_type` to a StateError that names `path`."""
    try:
        yield
    except (sqlite3.DatabaseError, extra_error_type) as error:
        code = _get_error_code(error)
        if isinstance(error, sqlite3.IntegrityError | sqlite3.ProgrammingError):
            raise  # A programming error, which a storage message would hide.
        # SQLite reports an invalid schema format number in the header as a generic error.
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or str(error) == "unsupported file format":
            raise _build_corruption_error(path) from error
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR) or getattr(error, "errno", 0) == errno.ENOSPC:
            remedy = tr(
                "The disk is full or failing: free some space and check again.",
                "磁盘已满或出现故障：请清理空间后重新检查。",
            )
        elif code == sqlite3.SQLITE_ERROR:
            remedy = tr(
                "An SQL statement failed and was rolled back. Keep the file, and please report this error.",
                "一条 SQL 语句执行失败，已回滚。请保留该文件，并向我们反馈这个错误。",
            )
        elif code == sqlite3.SQLITE_BUSY:
            remedy = tr(
                "Another process has locked it: try again later.", "文件正被其他进程锁定：请稍后再试。"
            )
        else:
            remedy = tr(
                "Make its directory writable, or set BLOG_MONITOR_HOME to a writable directory.",
                "请让所在目录可写，或把 BLOG_MONITOR_HOME 设为可写的目录。",
            )
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise StateError(
            tr(f"Cannot use {path} ({cause}). {remedy}", f"无法使用 {path}（{cause}）。{remedy}")
        ) from error
