"""Queries for the assistant's conversation history and audit log."""

import json
from collections.abc import Mapping
from typing import Any

from blog_monitor.core.conversation import Exchange, LoggedAction
from blog_monitor.store.database import Database

MAX_EXCHANGES = 200


def list_exchanges(db: Database) -> list[Exchange]:
    rows = db.execute("SELECT id, exchange FROM exchanges ORDER BY id")
    return [_deserialize_exchange(row_id, payload) for row_id, payload in rows]


def insert_exchange(db: Database, exchange: Exchange) -> None:
    """Append `exchange`, and delete all but the latest MAX_EXCHANGES."""
    cursor = db.execute("INSERT INTO exchanges VALUES (NULL, ?)", (_serialize_exchange(exchange),))
    db.execute("DELETE FROM exchanges WHERE id <= ? - ?", (cursor.lastrowid, MAX_EXCHANGES))


def delete_exchanges(db: Database) -> None:
    db.execute("DELETE FROM exchanges")


def log_action(
    db: Database,
    action_id: int | None,
    now: float,
    tool: str,
    arguments: Mapping[str, Any],
    status: str,
    detail: str,
) -> int | None:
    """Insert an audit record, or replace the record `action_id`. Return its ID."""
    # IDs are timestamps, so that the logs of two copies of the state merge in order.
    row = (action_id or int(now * 1e6), now, tool, json.dumps(arguments), status, detail)
    sql = (
        "INSERT OR REPLACE INTO actions (id, timestamp, tool, arguments, status, detail) "
        "VALUES (?, ?, ?, ?, ?, ?)"
    )
    return db.execute(sql, row).lastrowid


def list_latest_actions(db: Database, limit: int) -> list[LoggedAction]:
    """Return the latest `limit` audit records, oldest first."""
    sql = "SELECT timestamp, tool, arguments, status, detail FROM actions ORDER BY id DESC LIMIT ?"
    return [
        LoggedAction(timestamp, tool, json.loads(arguments), status, detail)
        for timestamp, tool, arguments, status, detail in reversed(db.execute(sql, (limit,)).fetchall())
    ]


def _serialize_exchange(exchange: Exchange) -> str:
    return json.dumps(
        {
            "request": exchange.request,
            "answer": exchange.answer,
            "plan": exchange.plan,
            "links": exchange.source_urls,
            "results": exchange.results,
            "foreign": exchange.is_tainted,
            "number": exchange.sequence_number,
        }
    )


def _deserialize_exchange(row_id: int, payload: str) -> Exchange:
    fields: Mapping[str, Any] = json.loads(payload)
    return Exchange(
        request=fields["request"],
        answer=fields["answer"],
        plan=tuple((text, tool, is_condition) for text, tool, is_condition in fields["plan"]),
        source_urls=tuple(fields["links"]),
        results=fields["results"],
        is_tainted=fields["foreign"],
        sequence_number=row_id,
    )
