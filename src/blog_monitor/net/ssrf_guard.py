"""SSRF protection: a public site must not direct a request to a private network."""

import socket
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from blog_monitor.core.errors import FeedError
from blog_monitor.core.i18n import tr

# Proxies such as Clash answer every DNS query with an IP address in this range.
_FAKE_IP_NETWORK = ip_network("198.18.0.0/15")
_NAT64_NETWORK = ip_network("64:ff9b::/96")

# Prevents DNS rebinding: a host name that resolved to a public IP address may not become private.
_public_hosts: set[str] = set()


@lru_cache(maxsize=1024)
def is_public(ip: str) -> bool:
    parsed_ip = ip_address(ip)
    if isinstance(parsed_ip, IPv6Address):
        nat64_ip = IPv4Address(parsed_ip.packed[-4:]) if parsed_ip in _NAT64_NETWORK else None
        parsed_ip = parsed_ip.ipv4_mapped or parsed_ip.sixtofour or nat64_ip or parsed_ip
    return (parsed_ip.is_global and not parsed_ip.is_multicast) or parsed_ip in _FAKE_IP_NETWORK


class SsrfGuard:
    """Tracks one redirect chain, and is called before each connection."""

    def __init__(self, feed_host: str | None = None) -> None:
        """Pass `feed_host` for a link from a feed, and omit it for a URL that the user entered."""
        self._feed_host = feed_host
        self._has_public_hop = False

    def check_ip_address(self, host: str, ip: str) -> None:
        if is_public(ip):
            self._record_public_host(host)
        elif self._has_public_hop or not self._is_trusted_host(host):
            raise FeedError(
                tr(
                    "The URL leads to a private network, so it was not followed. If that is intended, enter "
                    "the private URL directly.",
                    "该 URL 指向内网，因此没有访问。如果确有需要，请直接填写内网 URL。",
                )
            )

    def check_host_name(self, host: str) -> None:
        """Check the local DNS records of `host`, when the peer's IP address is unknown, as with a proxy."""
        try:
            records = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
        except OSError:
            records = []
            self._record_public_host(host)
        for *_, socket_address in records:
            self.check_ip_address(host, str(socket_address[0]))

    def _record_public_host(self, host: str) -> None:
        self._has_public_hop = True
        _public_hosts.add(host)

    def _is_trusted_host(self, host: str) -> bool:
        return self._feed_host is None or (host == self._feed_host and host not in _public_hosts)
