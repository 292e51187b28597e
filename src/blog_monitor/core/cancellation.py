"""Cooperative cancellation of blocking work on a worker thread, which signals cannot interrupt."""

import threading
from asyncio import CancelledError
from contextvars import ContextVar

current_cancel_event: ContextVar[threading.Event | None] = ContextVar("current_cancel_event", default=None)


def raise_if_cancelled() -> None:
    """Call this in wait loops where stopping loses nothing, and never during a send."""
    cancel_event = current_cancel_event.get()
    if cancel_event and cancel_event.is_set():
        raise CancelledError
