"""The package's log handler, which redacts every record, and a filter for libraries that log secrets."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from blog_monitor.core.redaction import mask_links, redact_secrets

LOG_LEVELS = ("DEBUG", "INFO", "WARNING", "ERROR")
# These log URLs and headers, which hold keys in forms that redaction would not recognize.
_SENSITIVE_LOGGER_PREFIXES = ("urllib3", "requests", "oauthlib", "apprise")
_captured_records: ContextVar[list[logging.LogRecord] | None] = ContextVar("captured_records", default=None)


class _RedactingHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # The formatted record includes the traceback. sys.stderr is read late, since a kernel replaces it.
        print(mask_links(redact_secrets(self.format(record))), file=sys.stderr, flush=True)


def configure_logging(level: str) -> None:
    """Log the package's records from `level` up to standard error, and to no other handler."""
    handler = _RedactingHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logger = logging.getLogger("blog_monitor")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel(level)


@contextmanager
def capture_library_logs() -> Iterator[list[logging.LogRecord]]:
    """Collect the records of HTTP and notification libraries instead of logging them, in this context."""
    for name in list(logging.root.manager.loggerDict):
        if name.startswith(_SENSITIVE_LOGGER_PREFIXES):
            logging.getLogger(name).addFilter(_capture_record)
    records: list[logging.LogRecord] = []
    token = _captured_records.set(records)
    try:
        yield records
    finally:
        _captured_records.reset(token)


def _capture_record(record: logging.LogRecord) -> bool:
    records = _captured_records.get()
    if records is not None:
        records.append(record)
    return records is None
