"""Runs checks at an interval until cancelled."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from blog_monitor import monitor
from blog_monitor.core.errors import MonitorError
from blog_monitor.core.progress import Progress, print_status
from blog_monitor.core.report import Report
from blog_monitor.models import release_models
from blog_monitor.services.check import run_check
from blog_monitor.settings import Settings


class Watcher:
    """Reloads the settings for each check, so .env edits need no restart. Only the first check can raise."""

    def __init__(
        self,
        read_settings: Callable[[], Settings],
        interval_seconds: float,
        on_report: Callable[[Report, Settings], None],
    ) -> None:
        self.read_settings = read_settings
        self._interval_seconds, self._on_report = interval_seconds, on_report
        self._loop = asyncio.get_running_loop()
        self._check_requested = asyncio.Event()
        self.is_checking = False
        self.check_started_at: float | None = None  # None between checks.
        self.progress: Progress | None = None
        self.last_report: Report | None = None
        self.last_error = ""

    def request_check(self) -> None:
        """Start a check now, or after the running one. Safe to call from any thread."""
        self.is_checking = True
        self._loop.call_soon_threadsafe(self._check_requested.set)

    async def run_checks(self, *, use_worker_thread: bool = False) -> None:
        """A server passes `use_worker_thread`, since a check otherwise blocks the event loop."""
        while True:
            started_at = time.monotonic()
            self._check_requested.clear()
            self.is_checking, self.check_started_at, self.progress = True, time.time(), None
            try:
                settings = self.read_settings()
                if use_worker_thread:
                    report = await run_check(settings, on_progress=self._set_progress)
                else:
                    report = await monitor.check(settings)
                self.last_report, self.last_error = report, ""
                self._on_report(report, settings)
            except MonitorError as error:
                if self.last_report is None:
                    raise
                self.last_error = str(error)
                print_status(self.last_error)
            self.is_checking, self.check_started_at = self._check_requested.is_set(), None
            release_models()
            delay_seconds = max(self._interval_seconds - (time.monotonic() - started_at), 1)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._check_requested.wait(), delay_seconds)

    def _set_progress(self, progress: Progress) -> None:
        self.progress = progress
