"""Lets Ctrl-C, a notebook's Stop button and SIGTERM interrupt blocking work.

An event loop turns a signal into a cancellation, which waits for the next `await`. So blocking code marks
itself `interruptible`, and an interface that owns the process calls `handle_signals`. A server does not.
"""

import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

_RETRY_SECONDS = 0.05


class _InterruptibleRegion(threading.local):
    signal_numbers: tuple[int, ...] = ()
    import_depth = 0


_region = _InterruptibleRegion()


@contextmanager
def interruptible(*, sending: bool = False) -> Iterator[None]:
    """Mark a block without `await`. While `sending`, SIGTERM waits: an aborted request risks a repeat."""
    previous = _region.signal_numbers, _region.import_depth
    _region.import_depth = _count_active_imports(sys._getframe())
    _region.signal_numbers = (signal.SIGINT,) if sending else (signal.SIGINT, signal.SIGTERM)
    try:
        yield
    finally:
        _region.signal_numbers, _region.import_depth = previous


@contextmanager
def handle_signals() -> Iterator[None]:
    """Raise KeyboardInterrupt inside `interruptible` blocks, and call the previous handler elsewhere."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    previous_handlers: dict[int, Any] = {
        number: handler
        for number in (signal.SIGINT, signal.SIGTERM)
        if is_main_thread and callable(handler := signal.getsignal(number))
    }

    def handle_signal(number: int, frame: FrameType | None) -> None:
        if number not in _region.signal_numbers:
            previous_handlers[number](number, frame)
        elif _count_active_imports(frame) <= _region.import_depth:
            raise KeyboardInterrupt
        else:  # An import can swallow the exception, as lxml's does, or be left incomplete.
            threading.Timer(_RETRY_SECONDS, signal.raise_signal, [number]).start()

    for number in previous_handlers:
        signal.signal(number, handle_signal)
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def _count_active_imports(frame: FrameType | None) -> int:
    return sum(caller.f_code.co_name == "_find_and_load" for caller, _ in traceback.walk_stack(frame))
