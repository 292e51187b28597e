"""HTTP sessions for the assistant's tools, whose requests are idempotent."""

from collections.abc import Collection

import requests
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from blog_monitor import __version__


def create_retry_session(*, retry_statuses: Collection[int], fingerprint: str = "") -> requests.Session:
    """Retry twice on a connection error or a status in `retry_statuses`. `fingerprint` pins a certificate."""
    adapter = HTTPAdapter(
        max_retries=Retry(
            2,
            other=0,
            status_forcelist=retry_statuses,
            backoff_factor=0.2,
            raise_on_status=False,
            respect_retry_after_header=False,
        )
    )
    session = requests.Session()
    if fingerprint:
        adapter.init_poolmanager(1, 1, assert_fingerprint=fingerprint)
        session.verify = False
    session.headers["User-Agent"] = f"blog-monitor/{__version__}"
    for scheme in ("http://", "https://"):
        session.mount(scheme, adapter)
    return session
