"""The assistant's conversation history and audit log."""

import time
from collections.abc import Mapping
from typing import Any

from blog_monitor.core.conversation import Exchange, LoggedAction
from blog_monitor.settings import Settings
from blog_monitor.store import conversation
from blog_monitor.store.state import open_state


def load_exchanges(settings: Settings) -> list[Exchange]:
    with open_state(settings) as db:
        return conversation.list_exchanges(db)


def save_exchange(settings: Settings, exchange: Exchange) -> None:
    with open_state(settings, write=True) as db, db.transaction():
        conversation.insert_exchange(db, exchange)


def clear_conversation(settings: Settings) -> None:
    """Delete the conversation history. The audit log is not affected."""
    with open_state(settings, write=True) as db, db.transaction():
        conversation.delete_exchanges(db)


def log_action(
    settings: Settings,
    tool: str,
    arguments: Mapping[str, Any],
    *,
    status: str,
    detail: str,
    action_id: int | None = None,
) -> int | None:
    """Add an audit record, or replace the record `action_id`. Return its ID."""
    with open_state(settings, write=True) as db, db.transaction():
        return conversation.log_action(db, action_id, time.time(), tool, arguments, status, detail)


def list_actions(settings: Settings, limit: int) -> list[LoggedAction]:
    """Return the latest `limit` audit records, oldest first."""
    with open_state(settings) as db:
        return conversation.list_latest_actions(db, limit)


def serialize_action(action: LoggedAction) -> dict[str, Any]:
    """Return one element of the `actions --json` output."""
    return {
        "at": action.timestamp,
        "tool": action.tool,
        "arguments": action.arguments,
        "status": action.status,
        "detail": action.detail,
    }
