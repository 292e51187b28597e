"""One HTTP request, with two features that urllib3 lacks: a total deadline and an SSRF check."""

import http.client
import io
import os
import socket
import ssl
import threading
import time
from functools import cache
from typing import Any
from urllib.parse import unquote

from urllib3 import HTTPResponse
from urllib3.connection import HTTPConnection, HTTPSConnection, ProxyConfig
from urllib3.util import Url, create_urllib3_context, make_headers

from blog_monitor.net import limits
from blog_monitor.net.proxy import is_socks_proxy
from blog_monitor.net.ssrf_guard import SsrfGuard

_tls_context_lock = threading.Lock()


class ConnectTimeoutError(TimeoutError):
    """The TCP connection timed out, so every URL on the server is affected."""


class Deadline:
    """The total timeout of one download, including its redirects and its retry."""

    def __init__(self, cancel_event: threading.Event) -> None:
        self.start_time = time.monotonic()
        self.received_bytes = 0
        self._cancel_event = cancel_event

    def get_timeout(self, max_seconds: float) -> float:
        """Return the remaining seconds, up to `max_seconds`. Raise TimeoutError if expired or canceled."""
        total_seconds = min(
            limits.TOTAL_TIMEOUT_SECONDS + self.received_bytes / limits.MIN_BYTES_PER_SECOND,
            limits.MAX_TOTAL_TIMEOUT_SECONDS,
        )
        remaining_seconds = self.start_time + total_seconds - time.monotonic()
        if remaining_seconds <= 0 or self._cancel_event.is_set():
            raise TimeoutError
        return min(remaining_seconds, max_seconds)


class _DeadlineStream(io.RawIOBase):
    """Replaces the socket in http.client, so that the deadline applies to every read, including headers."""

    def __init__(self, sock: socket.socket, deadline: Deadline) -> None:
        self._sock = sock
        self._stream = sock.makefile("rb", buffering=0)  # Keeps the socket open while the body is read.
        self._deadline = deadline

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        timeout = self._deadline.get_timeout(limits.READ_TIMEOUT_SECONDS)
        if timeout != self._sock.gettimeout():
            self._sock.settimeout(timeout)
        byte_count = self._stream.readinto(buffer) or 0
        self._deadline.received_bytes += byte_count
        return byte_count

    def close(self) -> None:
        self._stream.close()
        super().close()


class _HttpConnection(HTTPConnection):
    deadline: Deadline
    guard: SsrfGuard | None = None  # None if the peer is a proxy, or if the proxy resolves the host name.
    socks_proxy: Url | None = None

    def _new_conn(self) -> socket.socket:
        try:
            if self.socks_proxy:
                from blog_monitor.net.socks_proxy import connect_via_socks

                return connect_via_socks(
                    self.socks_proxy, self.host, self.port, self._get_connect_timeout, self.guard
                )
            return self._connect_directly()
        except TimeoutError:
            raise ConnectTimeoutError from None

    def _get_connect_timeout(self) -> float:
        return self.deadline.get_timeout(limits.CONNECT_TIMEOUT_SECONDS)

    def _connect_directly(self) -> socket.socket:
        last_error = OSError()
        for family, socket_type, protocol, _, socket_address in socket.getaddrinfo(
            self.host, self.port, type=socket.SOCK_STREAM
        ):
            if self.guard:
                self.guard.check_ip_address(self.host, str(socket_address[0]))
            sock = None
            try:
                sock = socket.socket(family, socket_type, protocol)
                sock.settimeout(self._get_connect_timeout())
                sock.connect(socket_address)
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                return sock
            except OSError as error:
                last_error = error
                if sock:
                    sock.close()
        raise last_error

    def response_class(self, sock: socket.socket, *args: Any, **kwargs: Any) -> http.client.HTTPResponse:  # type: ignore[override]
        return http.client.HTTPResponse(_DeadlineStream(sock, self.deadline), *args, **kwargs)  # type: ignore[arg-type]


class _HttpsConnection(_HttpConnection, HTTPSConnection):
    pass


def send_request(
    url: Url, headers: dict[str, str], proxy: Url | None, deadline: Deadline, guard: SsrfGuard
) -> HTTPResponse:
    """Send a GET request on a new connection. Closing the response closes the connection."""
    host, port = _get_host_and_port(url)
    request_target = url.request_uri
    if proxy is None or is_socks_proxy(proxy):
        connection = _create_connection(url)
        connection.socks_proxy = proxy
    elif url.scheme == "https":
        tls_context = _get_tls_context()
        proxy_config = ProxyConfig(tls_context, False, None, None)
        connection = _HttpsConnection(
            *_get_host_and_port(proxy), ssl_context=tls_context, proxy=proxy, proxy_config=proxy_config
        )
        connection.set_tunnel(url.host or "", port, _build_proxy_headers(proxy), proxy.scheme or "http")
    else:
        connection = _create_connection(proxy)
        request_target = url._replace(auth=None, fragment=None, path=url.path or "/").url
        headers = headers | _build_proxy_headers(proxy)
    if proxy is None or proxy.scheme == "socks5":
        connection.guard = guard
    else:
        guard.check_host_name(host)
    connection.deadline = deadline
    connection.timeout = limits.READ_TIMEOUT_SECONDS
    try:
        connection.request("GET", request_target, headers=headers, preload_content=False)
        return connection.getresponse()
    finally:
        # The response's stream keeps the file descriptor open.
        if connection.sock:
            connection.sock.close()


def encode_basic_auth(userinfo: str) -> str:
    credentials = unquote(userinfo if ":" in userinfo else f"{userinfo}:")
    return make_headers(basic_auth=credentials.encode().decode("latin-1"))["authorization"]


def _create_connection(url: Url) -> _HttpConnection:
    if url.scheme == "https":
        return _HttpsConnection(*_get_host_and_port(url), ssl_context=_get_tls_context())
    return _HttpConnection(*_get_host_and_port(url))


def _build_proxy_headers(proxy: Url) -> dict[str, str]:
    return {"Proxy-Authorization": encode_basic_auth(proxy.auth)} if proxy.auth else {}


def _get_host_and_port(url: Url) -> tuple[str, int]:
    return (url.host or "").strip("[]"), url.port or (443 if url.scheme == "https" else 80)


def _get_tls_context() -> ssl.SSLContext:
    with _tls_context_lock:
        return _create_tls_context(os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE"))


@cache
def _create_tls_context(ca_bundle: str | None) -> ssl.SSLContext:
    import certifi

    context = create_urllib3_context()
    if ca_bundle and os.path.isdir(ca_bundle):  # noqa: PTH112
        context.load_verify_locations(capath=ca_bundle)
    else:
        context.load_verify_locations(ca_bundle or certifi.where())
    return context
