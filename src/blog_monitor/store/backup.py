"""Copies the state to a backup file and back. A backup is a state file, so migrations apply to it."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from blog_monitor.core.errors import SettingsError
from blog_monitor.core.i18n import tr
from blog_monitor.store import schema
from blog_monitor.store.database import Database, open_database, translate_storage_errors

# These identify the destination's place in a Kaggle dataset's history, so a restore keeps them.
_SYNC_META_KEYS = ("lineage", "revision", "saves")


def is_state_file(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(72)[68:] == schema.APPLICATION_ID.to_bytes(4)  # The field's offset in the header.


def write_backup(db: Database, path: Path) -> None:
    """Replace `path` atomically, so an interruption leaves the previous backup intact."""
    with TemporaryDirectory(dir=path.parent, prefix=".blog-monitor-") as directory:
        temporary_path = Path(directory, "backup")
        temporary_path.touch(mode=0o600)
        with translate_storage_errors(path), closing(sqlite3.connect(temporary_path)) as destination:
            db.connection.backup(destination)
        temporary_path.replace(path)


@contextmanager
def open_backup(path: Path) -> Iterator[Database]:
    """Yield a verified copy of `path` in the current format. The backup itself is never migrated."""
    with TemporaryDirectory() as directory:
        copy_path = shutil.copyfile(path, Path(directory, "backup"))
        if problem := _find_backup_problem(copy_path):
            raise SettingsError(tr(f"Cannot restore {path}: {problem}", f"无法从 {path} 恢复：{problem}"))
        with open_database(copy_path, create=False) as backup_db:
            yield backup_db


def replace_state(db: Database, backup_db: Database) -> None:
    """Overwrite `db` in one transaction, which other connections to it survive."""
    with backup_db.transaction():
        for key in _SYNC_META_KEYS:
            backup_db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (key, db.get_meta(key)))
    backup_db.connection.backup(db.connection)


def has_user_data(db: Database) -> bool:
    tables = ("feeds", "routes", "tag_rules", "system_messages", "exchanges", "actions")
    return any(db.fetch_value(f"SELECT 1 FROM {table}") for table in tables) or bool(db.get_meta("interests"))


def count_rows(db: Database) -> tuple[int, int]:
    """Return the numbers of subscriptions and of posts."""
    subscription_count = db.fetch_value("SELECT count(*) FROM feeds WHERE subscribed")
    return subscription_count, db.fetch_value("SELECT count(*) FROM posts WHERE NOT is_copy")


def _find_backup_problem(path: Path) -> str | None:
    if not is_state_file(path):
        return tr(
            "it is not a blog-monitor backup. To import an OPML list, use `add`.",
            "它不是 blog-monitor 的备份文件。如需导入 OPML 列表，请用 `add`。",
        )
    try:
        with closing(sqlite3.connect(path)) as connection:
            if schema.get_version(connection) > len(schema.MIGRATIONS):
                return tr(
                    "a newer blog-monitor wrote it. Upgrade.", "它由更新版本的 blog-monitor 写入，请升级。"
                )
            if connection.execute("PRAGMA quick_check").fetchone()[0] == "ok":
                return None
    except sqlite3.DatabaseError:
        pass
    return tr("it is damaged or truncated. Use another backup.", "文件已损坏或不完整，请换一份备份。")
