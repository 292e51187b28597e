"""A total timeout for a library's blocking network call."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context

from blog_monitor.core.logs import capture_library_logs


def call_with_timeout[T](seconds: float, call: Callable[[], T]) -> T:
    """Socket timeouts apply per read and DNS has none, so `call` runs on a thread that may be abandoned."""
    future: Future[T] = Future()

    def run_call() -> None:
        try:
            with capture_library_logs():
                future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run_call,), daemon=True).start()
    return future.result(max(0.0, seconds))
