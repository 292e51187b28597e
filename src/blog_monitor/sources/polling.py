"""Fetches feeds and pages concurrently, and parses those that changed."""

import threading
from collections import defaultdict, deque
from collections.abc import Generator, Sequence
from contextlib import suppress
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import NamedTuple

from blog_monitor.core.cancellation import raise_if_cancelled
from blog_monitor.core.entries import CacheValidators, ParsedSource
from blog_monitor.core.errors import FeedError
from blog_monitor.core.i18n import tr
from blog_monitor.core.urls import get_hostname
from blog_monitor.net import limits
from blog_monitor.net.fetcher import Download, Fetcher
from blog_monitor.net.validators import verify_last_modified
from blog_monitor.sources.parallel_parsing import ParallelParser
from blog_monitor.sources.readers import FeedReader, SourceReader


class PollTarget(NamedTuple):
    url: str
    validators: CacheValidators = CacheValidators()
    unconditional: bool = False  # Send no conditional headers. `validators` is still compared.
    reader: SourceReader = FeedReader()
    is_first_check: bool = False


class PollResult(NamedTuple):
    """If `document` and `error` are both None, the feed is unchanged."""

    url: str
    document: ParsedSource | None
    validators: CacheValidators
    moved_to: str | None
    error: FeedError | None


_FetchResult = tuple[PollTarget, Download | Exception, ParsedSource | None]


def poll_feeds(targets: Sequence[PollTarget], now: float) -> Generator[PollResult, None, None]:
    """Yield results as they complete. A request starts only when a result is consumed, to bound memory."""
    fetcher, parser = Fetcher(now), ParallelParser()
    task_queue: SimpleQueue[PollTarget | None] = SimpleQueue()
    result_queue: SimpleQueue[_FetchResult] = SimpleQueue()
    pending_by_host: defaultdict[str, deque[PollTarget]] = defaultdict(deque)
    for target in targets:
        pending_by_host[get_hostname(target.url)].append(target)
    # A slot allows its host one request. Hosts with many feeds start first, since they take longest.
    hosts = sorted(pending_by_host, key=lambda host: -len(pending_by_host[host]))
    host_slots = deque(
        host for host in hosts for _ in range(min(limits.MAX_REQUESTS_PER_HOST, len(pending_by_host[host])))
    )
    worker_count = min(len(host_slots), limits.MAX_CONCURRENCY)

    def submit_next_target() -> None:
        while host_slots:
            if pending_targets := pending_by_host[host_slots.popleft()]:
                return task_queue.put(pending_targets.popleft())
        return None

    try:
        for started_count in range(worker_count):
            submit_next_target()
            try:
                # Daemon threads, so that Ctrl-C never waits for an unresponsive server.
                threading.Thread(
                    target=copy_context().run,
                    args=(_run_worker, fetcher, parser, task_queue, result_queue),
                    daemon=True,
                ).start()
            except RuntimeError:  # Shared hosting limits the thread count.
                if not started_count:
                    raise
                break
        for _ in targets:
            target, result, document = _wait_for_result(result_queue)
            host = get_hostname(target.url)
            if len(pending_by_host[host]) > 2 + len(host_slots) / worker_count:
                host_slots.appendleft(host)
            else:
                host_slots.append(host)
            submit_next_target()
            if isinstance(result, Exception):
                yield _build_error_result(target, result)
            else:
                yield _parse_download(target, result, document, now)
    finally:
        fetcher.cancel_event.set()
        parser.close()
        for _ in range(worker_count):
            task_queue.put(None)


def _run_worker(
    fetcher: Fetcher,
    parser: ParallelParser,
    task_queue: SimpleQueue[PollTarget | None],
    result_queue: SimpleQueue[_FetchResult],
) -> None:
    while target := task_queue.get():
        validators = (
            CacheValidators(content_hash=target.validators.content_hash)
            if target.unconditional
            else target.validators
        )
        try:
            download = target.reader.fetch_source(fetcher, target.url, validators)
            document = parser.parse_download(target.reader, download, target.is_first_check)
            result_queue.put((target, download, document))
        except Exception as error:
            result_queue.put((target, error, None))


def _wait_for_result(result_queue: SimpleQueue[_FetchResult]) -> _FetchResult:
    while True:
        raise_if_cancelled()
        with suppress(Empty):  # On Windows, Ctrl-C does not interrupt a blocking get.
            return result_queue.get(timeout=0.25)


def _parse_download(
    target: PollTarget, download: Download, document: ParsedSource | None, now: float
) -> PollResult:
    """`document` is given if a worker process has already parsed the body."""
    if download.body:
        try:
            content = download.read_body()
            document = document or target.reader.parse_source(content, download.url)
        except Exception as error:
            return _build_error_result(target, error)
    post_dates = (entry.published for entry in document.entries) if document else ()
    validators = verify_last_modified(target.validators, download.validators, post_dates, now)
    moved_to = download.url if download.moved_permanently and download.url != target.url else None
    return PollResult(target.url, document, validators, moved_to, None)


def _build_error_result(target: PollTarget, error: Exception) -> PollResult:
    if not isinstance(error, FeedError):
        error_type = type(error).__name__  # The exception's message may contain the URL.
        error = FeedError(
            tr(
                f"Internal error while reading the feed ({error_type}). Please report this.",
                f"读取订阅源时发生内部错误（{error_type}），请向我们反馈。",
            )
        )
    # The traceback references the response body, which would stay in memory as long as the report.
    error.__traceback__ = error.__context__ = None
    return PollResult(target.url, None, target.validators, None, error)
