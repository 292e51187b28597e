"""Downloads a URL or reads a file, with size and concurrency limits, redirects and one retry."""

import http.client
import threading
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from copy import copy
from dataclasses import dataclass
from hashlib import sha256
from tempfile import SpooledTemporaryFile
from typing import IO

from urllib3 import HTTPResponse, exceptions
from urllib3.util import Url, parse_url

from blog_monitor import __version__
from blog_monitor.core.entries import CacheValidators
from blog_monitor.core.errors import FeedError
from blog_monitor.core.i18n import tr
from blog_monitor.core.urls import is_http_url
from blog_monitor.net import limits
from blog_monitor.net.connection import ConnectTimeoutError, Deadline, encode_basic_auth, send_request
from blog_monitor.net.errors import build_network_error, build_status_error, is_transient
from blog_monitor.net.proxy import check_proxy_scheme, load_proxies, select_proxy
from blog_monitor.net.redirects import (
    RedirectCookies,
    read_http_redirect,
    read_meta_refresh,
    resolve_location,
)
from blog_monitor.net.ssrf_guard import SsrfGuard
from blog_monitor.net.validators import build_conditional_headers, is_contradicted, sanitize_validator

_DEFAULT_HEADERS = {
    "User-Agent": f"blog-monitor/{__version__} (feed reader)",
    "Accept": "application/atom+xml, application/rss+xml, application/feed+json, */*;q=0.8",
    "Accept-Encoding": "gzip, deflate",  # urllib3 also decodes Brotli, which some servers send regardless.
    "Connection": "close",
}
_CHUNK_BYTES = 262_144
_MAX_IN_MEMORY_BYTES = 500_000
_NO_VALIDATORS = CacheValidators()


@dataclass
class Download:
    url: str  # After redirects.
    validators: CacheValidators
    body: IO[bytes] | None  # None if the content is unchanged.
    content_type: str = ""
    link_header: str = ""
    moved_permanently: bool = False  # There were redirects, and all were permanent.
    has_meta_refresh: bool = False  # The body has a meta refresh that was not followed.
    guard: SsrfGuard | None = None  # For requests to the URLs in this response.

    def read_body(self) -> bytes:
        """Return the body and close it."""
        if self.body is None:
            return b""
        with self.body:
            self.body.seek(0)
            return self.body.read()


class Fetcher:
    """Thread-safe."""

    def __init__(self, now: float, max_bytes: int | None = None) -> None:
        self.cancel_event = threading.Event()
        self._now = now
        self._max_bytes = max_bytes or limits.MAX_BODY_BYTES
        self._host_semaphores: dict[str | None, threading.Semaphore] = {}
        self._proxies = load_proxies()
        self._connect_timeouts: Counter[str | None] = Counter()

    def fetch(
        self,
        url: str,
        validators: CacheValidators = _NO_VALIDATORS,
        guard: SsrfGuard | None = None,
        *,
        follow_meta_refresh: bool = True,
    ) -> Download:
        if not is_http_url(url):
            return self._read_file(url, validators)
        deadline, guard, is_retry = Deadline(self.cancel_event), guard or SsrfGuard(), False
        while True:
            try:
                return self._follow_redirects(url, validators, deadline, copy(guard), follow_meta_refresh)
            except _ContradictedValidatorsError:
                validators = CacheValidators(content_hash=validators.content_hash)
                continue
            except _TransientStatusError as transient_error:
                if is_retry:
                    raise transient_error.feed_error from None
            except (OSError, ValueError, exceptions.HTTPError, http.client.HTTPException) as error:
                if is_retry or not is_transient(error):
                    raise build_network_error(
                        error, has_response=deadline.received_bytes > 0, uses_proxy=bool(self._proxies)
                    ) from None
            is_retry = True

    def _follow_redirects(
        self,
        start_url: str,
        validators: CacheValidators,
        deadline: Deadline,
        guard: SsrfGuard,
        follow_refresh: bool,
    ) -> Download:
        url, cookies = parse_url(start_url), RedirectCookies()
        all_permanent, followed_refresh = True, False
        for redirect_count in range(limits.MAX_REDIRECTS + 1):
            headers = _DEFAULT_HEADERS | build_conditional_headers(validators) | cookies.build_headers(url)
            if url.auth:
                headers["Authorization"] = encode_basic_auth(url.auth)
            semaphore = self._host_semaphores.setdefault(
                url.host, threading.Semaphore(limits.MAX_REQUESTS_PER_HOST)
            )
            queued_at = time.monotonic()
            with semaphore:
                deadline.start_time += time.monotonic() - queued_at  # Queueing time does not count.
                with self._send_request(url, headers, deadline, guard) as response:
                    if not (redirect := read_http_redirect(response)):
                        download = self._read_response(
                            response, url.url if redirect_count else start_url, validators
                        )
            if not redirect:
                refresh_header = response.headers.get("Refresh", "")
                redirect = read_meta_refresh(download.body, refresh_header) if download.body else None
                if redirect and resolve_location(url, redirect.location) == url:
                    # A reload of the same URL can have another result only with a new cookie.
                    redirect = redirect if "Set-Cookie" in response.headers and not followed_refresh else None
                if not (redirect and follow_refresh):
                    download.guard, download.has_meta_refresh = guard, bool(redirect)
                    download.moved_permanently = redirect_count > 0 and all_permanent
                    if followed_refresh and not all_permanent:
                        # The refreshing page could answer 304 to the validators of its target.
                        download.validators = CacheValidators(content_hash=download.validators.content_hash)
                    return download
                download.read_body()
                followed_refresh = True
            all_permanent = all_permanent and redirect.is_permanent
            cookies.store_cookies(url, response)
            url = resolve_location(url, redirect.location)
        raise FeedError(
            tr(
                f"The URL redirects in a loop, or more than {limits.MAX_REDIRECTS} times. Check it.",
                f"该 URL 的重定向形成循环或超过 {limits.MAX_REDIRECTS} 次，请检查。",
            )
        )

    def _send_request(
        self, url: Url, headers: dict[str, str], deadline: Deadline, guard: SsrfGuard
    ) -> HTTPResponse:
        if self._connect_timeouts[url.netloc] >= limits.MAX_CONNECT_TIMEOUTS:
            raise ConnectTimeoutError
        if proxy := select_proxy(url, self._proxies):
            check_proxy_scheme(proxy)
        try:
            response = send_request(url, headers, proxy, deadline, guard)
        except ConnectTimeoutError:
            self._connect_timeouts[url.netloc] += 1
            raise
        self._connect_timeouts.pop(url.netloc, None)
        return response

    def _read_response(self, response: HTTPResponse, url: str, validators: CacheValidators) -> Download:
        headers = response.headers
        if response.status == 304 and build_conditional_headers(validators):
            if is_contradicted(validators, headers.get("Last-Modified", "")):
                raise _ContradictedValidatorsError
            return Download(url, validators, None)
        if response.status not in (200, 203):
            error = build_status_error(response.status, headers, self._now)
            is_retryable = response.status >= 500 and error.not_before is None
            raise _TransientStatusError(error) if is_retryable else error
        if (response.length_remaining or 0) > self._max_bytes:
            raise limits.build_size_error(self._max_bytes)
        body, content_hash = self._spool_body(response.stream(_CHUNK_BYTES), validators)
        etag, last_modified = (
            sanitize_validator(headers.get(name, "")) for name in ("ETag", "Last-Modified")
        )
        new_validators = CacheValidators(etag, last_modified, content_hash)
        return Download(url, new_validators, body, headers.get("Content-Type", ""), headers.get("Link", ""))

    def _read_file(self, path: str, validators: CacheValidators) -> Download:
        try:
            with open(path, "rb") as file:  # noqa: PTH123
                body, content_hash = self._spool_body(iter(lambda: file.read(_CHUNK_BYTES), b""), validators)
        except OSError as error:
            raise FeedError(
                tr(
                    f"The file cannot be read ({error.strerror}). Check its path.",
                    f"无法读取文件（{error.strerror}），请检查路径。",
                )
            ) from None
        return Download(path, CacheValidators(content_hash=content_hash), body)

    def _spool_body(
        self, chunks: Iterable[bytes], validators: CacheValidators
    ) -> tuple[IO[bytes] | None, str]:
        """Return the body (None if unchanged) and its hash. Large bodies go to disk to bound memory use."""
        hasher, byte_count = sha256(), 0
        with ExitStack() as cleanup:
            body = cleanup.enter_context(SpooledTemporaryFile(_MAX_IN_MEMORY_BYTES))
            for chunk in chunks:
                if (byte_count := byte_count + len(chunk)) > self._max_bytes:
                    raise limits.build_size_error(self._max_bytes)
                hasher.update(chunk)
                body.write(chunk)
            content_hash = hasher.hexdigest()[:32]
            if content_hash == validators.content_hash:
                return None, content_hash
            cleanup.pop_all()
        return body, content_hash


class _ContradictedValidatorsError(Exception):
    pass


class _TransientStatusError(Exception):
    def __init__(self, feed_error: FeedError) -> None:
        self.feed_error = feed_error
