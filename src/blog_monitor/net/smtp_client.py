"""smtplib clients that use the proxy for HTTPS if it is a SOCKS proxy. HTTP proxies rarely allow SMTP."""

import smtplib
import socket

from urllib3.util import Url

from blog_monitor.net.proxy import is_socks_proxy, load_proxies, select_proxy


class SmtpClient(smtplib.SMTP):
    def _get_socket(self, host: str, port: int, timeout: float) -> socket.socket:
        try:
            proxy = select_proxy(Url("https", host=host, port=port), load_proxies())
        except ValueError:
            raise ConnectionError("malformed proxy URL") from None
        if proxy and is_socks_proxy(proxy):
            from blog_monitor.net.socks_proxy import connect_via_socks

            return connect_via_socks(proxy, host, port, lambda: timeout)
        return socket.create_connection((host, port), timeout)


class SmtpSslClient(smtplib.SMTP_SSL, SmtpClient):
    """SMTP_SSL wraps the socket that SmtpClient returns."""
