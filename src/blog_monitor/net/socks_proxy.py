"""TCP connections through a SOCKS5 proxy. PySocks implements the protocol."""

import socket
from collections.abc import Callable
from itertools import product
from typing import Any
from urllib.parse import unquote

import socks
from urllib3.util import Url

from blog_monitor.net.ssrf_guard import SsrfGuard

_DEFAULT_PORT = 1080


class _HandshakeSocket(socks.socksocket):
    """Renews the timeout before each read, so that a slow handshake cannot exceed a total deadline."""

    get_timeout: Callable[[], float]

    def recv_into(self, *args: Any) -> Any:
        self.settimeout(self.get_timeout())
        return super().recv_into(*args)


def connect_via_socks(
    proxy: Url, host: str, port: int, get_timeout: Callable[[], float], guard: SsrfGuard | None = None
) -> socket.socket:
    """With socks5h the proxy resolves `host`. With socks5 it receives an IP address that `guard` checked."""
    destinations = [host] if proxy.scheme == "socks5h" else [ip for _, ip in _resolve_host(host)]
    username, _, password = map(unquote, (proxy.auth or "").partition(":"))
    last_error = OSError()
    for destination, (family, proxy_ip) in product(destinations, _resolve_host(proxy.host or "")):
        if guard:
            guard.check_ip_address(host, destination)
        try:
            with _HandshakeSocket(family) as handshake_socket:
                handshake_socket.get_timeout = get_timeout
                handshake_socket.set_proxy(
                    socks.SOCKS5, proxy_ip, proxy.port or _DEFAULT_PORT, username=username, password=password
                )
                handshake_socket.settimeout(get_timeout())
                handshake_socket.connect((destination, port), catch_errors=True)  # True: raise unwrapped.
                timeout = get_timeout()
                sock = socket.socket(fileno=handshake_socket.detach())
        except OSError as error:
            last_error = error
        else:
            sock.settimeout(timeout)
            return sock
    raise last_error


def _resolve_host(host: str) -> list[tuple[int, str]]:
    """Return the address family and IP address of each DNS record."""
    records = socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)
    return [(family, str(socket_address[0])) for family, *_, socket_address in records]
