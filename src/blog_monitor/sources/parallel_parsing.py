"""Parses downloads on the other CPU cores, once a check has enough of them to repay starting processes."""

import logging
from contextlib import suppress

from blog_monitor.core.entries import ParsedSource
from blog_monitor.net.fetcher import Download
from blog_monitor.sources.entry_builder import get_text_prefix
from blog_monitor.sources.process_pool import ProcessPool, WorkerError, count_cpus
from blog_monitor.sources.readers import SourceReader

MIN_TOTAL_BYTES = 2_000_000  # About 25 feeds.
MAX_BODY_BYTES = 500_000  # Up to 200 results are queued, so a larger body is parsed when it is consumed.
MAX_WORKERS = 4  # More would only wait for the main process, which classifies and stores.

_logger = logging.getLogger(__name__)


class ParallelParser:
    """Called from the download threads."""

    def __init__(self) -> None:
        cpu_count = count_cpus()
        self._pool = ProcessPool(min(cpu_count, MAX_WORKERS))
        self._is_enabled = cpu_count > 1
        self._total_bytes = 0

    def parse_download(
        self, reader: SourceReader, download: Download, is_first_check: bool
    ) -> ParsedSource | None:
        """Return None if the caller is to parse `download`, which is also how it obtains a parser's error."""
        if (
            not (self._is_enabled and download.body)
            or (byte_count := download.body.seek(0, 2)) > MAX_BODY_BYTES
        ):
            return None
        self._total_bytes += byte_count
        if self._total_bytes < MIN_TOTAL_BYTES:
            return None
        download.body.seek(0)
        try:
            return self._pool.call_function(
                _try_parse_source, reader, download.body.read(), download.url, is_first_check
            )
        except WorkerError:
            _logger.debug("A parser process failed; parsing continues in this process", exc_info=True)
            self._is_enabled = False
            return None

    def close(self) -> None:
        self._pool.close()


def _try_parse_source(
    reader: SourceReader, content: bytes, url: str, is_first_check: bool
) -> ParsedSource | None:
    with suppress(Exception):
        source = reader.parse_source(content, url)
        if source.page or not is_first_check:
            return source
        # A first check stores every entry, and extracting its text would occupy the main process.
        entries = [entry._replace(text_prefix=get_text_prefix(entry)) for entry in source.entries]
        return source._replace(entries=entries)
    return None
