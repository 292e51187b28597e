"""Converts HTTP statuses and network exceptions to FeedError. No message includes the URL."""

import socket
import ssl
from collections.abc import Mapping

from urllib3 import exceptions

from blog_monitor.core.dates import parse_date
from blog_monitor.core.errors import FeedError
from blog_monitor.core.i18n import tr

_DEFAULT_RETRY_SECONDS = 3600
_MAX_RETRY_SECONDS = 86_400


def parse_retry_after(header: str, now: float) -> float:
    value = header.strip()
    retry_at = now + int(value[:12]) if value.isdecimal() else parse_date(value)
    return min(max(retry_at or now + _DEFAULT_RETRY_SECONDS, now), now + _MAX_RETRY_SECONDS)


def build_status_error(status: int, headers: Mapping[str, str], now: float) -> FeedError:
    if status == 410:
        detail = tr(
            "the feed was removed permanently. Look for its new URL.", "订阅源已被永久删除，请查找新的 URL。"
        )
    elif status in (429, 503):
        detail = tr(
            "the server is overloaded or limits the request rate. Try again later.",
            "服务器繁忙或限制了请求频率，请稍后再试。",
        )
    elif status == 401:
        detail = tr(
            "authentication is required. Check the token, or write user:password@ before the host.",
            "需要身份验证。请检查令牌，或在域名前写上“用户名:密码@”。",
        )
    elif headers.get("cf-mitigated") == "challenge":
        detail = tr(
            "Cloudflare allows only browsers. Ask the site's owner to exempt the feed.",
            "Cloudflare 只允许浏览器访问，请联系站长放行订阅源。",
        )
    elif status == 403:
        detail = tr(
            "access is denied. Open the URL in a browser.", "访问被拒绝，请在浏览器中打开该 URL 试试。"
        )
    elif status == 404:
        detail = tr("not found. Check the URL.", "该 URL 不存在，请检查是否写错。")
    elif status >= 500:
        detail = tr("server error. Try again later.", "服务器出错，请稍后再试。")
    else:
        detail = tr(
            "unexpected response. Open the URL in a browser.", "响应异常，请在浏览器中打开该 URL 试试。"
        )
    return FeedError(
        tr(f"HTTP {status}: {detail}", f"HTTP {status}：{detail}"),
        code=f"http_{status}",
        gone=status == 410,
        not_before=parse_retry_after(headers.get("Retry-After", ""), now) if status in (429, 503) else None,
    )


def is_transient(error: Exception) -> bool:
    """Return whether an immediate retry may succeed."""
    transient_types = (TimeoutError, ConnectionResetError, exceptions.TimeoutError, exceptions.ProtocolError)
    return isinstance(error, transient_types)


def build_network_error(error: Exception, *, has_response: bool, uses_proxy: bool) -> FeedError:
    if isinstance(error, ssl.SSLCertVerificationError):
        code = "tls_certificate"
        message = tr(
            "The site's TLS certificate is invalid. Tell its owner or, for a private CA, set "
            "REQUESTS_CA_BUNDLE.",
            "网站的 TLS 证书无效。请告知站长；如果使用私有 CA，请设置 REQUESTS_CA_BUNDLE。",
        )
    elif isinstance(error, ssl.SSLError | exceptions.SSLError):
        code = "tls"
        message = tr(
            "The TLS connection failed. Check that the site supports HTTPS.",
            "无法建立 TLS 连接。请确认该网站支持 HTTPS。",
        )
    elif isinstance(error, TimeoutError | exceptions.TimeoutError):
        code = "timeout"
        message = tr(
            "Timed out: the site is too slow. Try again later.", "请求超时：网站响应太慢，请稍后再试。"
        )
    elif isinstance(error, ValueError):
        code = "invalid_url"
        message = tr(
            "The URL, a redirect target or the proxy URL is malformed. Check them.",
            "URL、重定向目标或代理 URL 格式有误，请检查。",
        )
    elif has_response:
        code = "invalid_response"
        message = tr(
            "The response is truncated or corrupt. Try again later.", "响应不完整或已损坏，请稍后再试。"
        )
    elif uses_proxy:
        code = "proxy"
        message = tr(
            "Cannot connect through the proxy. Check HTTP_PROXY, HTTPS_PROXY and ALL_PROXY.",
            "无法通过代理连接。请检查 HTTP_PROXY、HTTPS_PROXY 和 ALL_PROXY。",
        )
    elif isinstance(error, socket.gaierror):
        code = "dns"
        message = tr(
            "The host name was not found. Check the URL and your network (on Kaggle, turn Internet on).",
            "找不到该域名。请检查 URL 和网络（在 Kaggle 上需开启 Internet）。",
        )
    else:
        code = "connection"
        message = tr(
            "Could not connect to the site. Check the URL and your network.",
            "无法连接到网站。请检查 URL 和网络。",
        )
    return FeedError(message, code=code, unreachable=not has_response and not isinstance(error, ValueError))
