"""Size, time and concurrency limits of downloads."""

from blog_monitor.core.errors import FeedError
from blog_monitor.core.i18n import tr

MEGABYTE = 1_000_000
MAX_BODY_BYTES = 50 * MEGABYTE  # After decompression.
MAX_REDIRECTS = 10

CONNECT_TIMEOUT_SECONDS = 10.0
READ_TIMEOUT_SECONDS = 20.0
TOTAL_TIMEOUT_SECONDS = 30.0
# Received bytes extend the total timeout at this rate, so that a large feed on a slow link completes.
MIN_BYTES_PER_SECOND = 20_000
MAX_TOTAL_TIMEOUT_SECONDS = 120.0

MAX_CONNECT_TIMEOUTS = 4  # After this many in a row, further requests to the server fail immediately.
MAX_REQUESTS_PER_HOST = 2
MAX_CONCURRENCY = 200  # Below the default limit of 256 file descriptors on macOS.


def build_size_error(max_bytes: int) -> FeedError:
    megabytes = max_bytes // MEGABYTE
    return FeedError(
        tr(
            f"The content exceeds the limit of {megabytes} MB. Check the URL, or use a shorter feed.",
            f"内容超过 {megabytes} MB 的上限。请检查 URL，或改用更短的订阅源。",
        )
    )
