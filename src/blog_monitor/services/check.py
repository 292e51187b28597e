"""Runs a check on a worker thread, for servers whose event loop must stay responsive."""

import asyncio
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context

from blog_monitor import monitor
from blog_monitor.core.cancellation import current_cancel_event
from blog_monitor.core.errors import MonitorError
from blog_monitor.core.i18n import tr
from blog_monitor.core.progress import Progress, ProgressCallback, progress_callback
from blog_monitor.core.report import Report
from blog_monitor.pipeline.alerts import describe_network_failure
from blog_monitor.settings import Settings

_CANCEL_POLL_SECONDS = 0.05


class CheckCancelledError(MonitorError):
    pass


async def run_check(
    settings: Settings,
    urls: Sequence[str] = (),
    *,
    cancel_event: threading.Event | None = None,
    on_progress: ProgressCallback | None = None,
) -> Report:
    """Run `monitor.check` on a worker thread. `on_progress` is called on the caller's event loop.

    Setting `cancel_event` stops the check while it waits for the lock, polls or runs the model, and raises
    CheckCancelledError. Cancelling the awaiting task sets the event and waits for the worker. Delivery is
    never interrupted, and the next check resumes the remaining work.
    """
    loop, event = asyncio.get_running_loop(), cancel_event or threading.Event()

    def forward_progress(progress: Progress) -> None:
        if on_progress and not loop.is_closed():
            loop.call_soon_threadsafe(on_progress, progress)

    def run_worker() -> Report:
        current_cancel_event.set(event)
        progress_callback.set(forward_progress)
        return asyncio.run(_check_until_cancelled(settings, urls, event))

    # Not the loop's default executor, which queued checks could exhaust.
    executor = ThreadPoolExecutor(1, "blog-monitor-check")
    future = loop.run_in_executor(executor, copy_context().run, run_worker)
    executor.shutdown(wait=False)
    try:
        await asyncio.wait([future])  # Unlike a direct await, this does not cancel `future`.
    except asyncio.CancelledError:
        event.set()
        with suppress(MonitorError):
            await future
        raise
    return future.result()


def describe_network_outage(report: Report) -> str:
    """Explain `report.network_down`, with the first feed's error as an example."""
    return f"{describe_network_failure()} ({report.feeds[0].url}: {report.feeds[0].error})"


async def _check_until_cancelled(
    settings: Settings, urls: Sequence[str], cancel_event: threading.Event
) -> Report:
    """Blocking stages call `raise_if_cancelled`; stages that await are stopped by cancelling the task."""
    task = asyncio.create_task(monitor.check(settings, urls))
    while not (task.done() or cancel_event.is_set()):
        await asyncio.wait([task], timeout=_CANCEL_POLL_SECONDS)
    task.cancel()
    try:
        return await task
    except asyncio.CancelledError:
        raise CheckCancelledError(
            tr(
                "The check was cancelled. Nothing is lost: the next check resumes it.",
                "检查已取消。没有内容丢失，下次检查会接着处理。",
            )
        ) from None
