"""Selects the proxy for a URL from the environment variables and the system settings."""

import os
import sys

from urllib3.util import Url, parse_url

from blog_monitor.core.errors import FeedError
from blog_monitor.core.i18n import tr


def load_proxies() -> dict[str, str]:
    # Only Windows and macOS have system settings, so Linux can usually skip the slow import.
    if sys.platform == "linux" and not any(name.lower().endswith("_proxy") for name in os.environ):
        return {}
    from urllib.request import getproxies

    return {scheme: proxy for scheme, proxy in getproxies().items() if scheme in ("http", "https", "all")}


def select_proxy(url: Url, proxies: dict[str, str]) -> Url | None:
    proxy_url = proxies.get(url.scheme or "") or proxies.get("all")
    if not proxy_url:
        return None
    from requests.utils import should_bypass_proxies

    if should_bypass_proxies(url.url, None):
        return None
    return parse_url(proxy_url if "://" in proxy_url else f"http://{proxy_url}")


def is_socks_proxy(proxy: Url) -> bool:
    return proxy.scheme in ("socks5", "socks5h")


def check_proxy_scheme(proxy: Url) -> None:
    if proxy.scheme not in ("http", "https") and not is_socks_proxy(proxy):
        raise FeedError(
            tr(
                f"The proxy scheme {proxy.scheme}:// is not supported. Use http://, https://, socks5:// or "
                "socks5h:// in HTTP_PROXY, HTTPS_PROXY and ALL_PROXY.",
                f"不支持 {proxy.scheme}:// 代理。请在 HTTP_PROXY、HTTPS_PROXY 和 ALL_PROXY 中使用 "
                "http://、https://、socks5:// 或 socks5h://。",
            ),
            unreachable=True,
        )
