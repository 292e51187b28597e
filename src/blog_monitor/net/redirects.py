"""Redirect handling: `Location` headers, meta refresh, and the cookies of one redirect chain."""

import re
from typing import IO, TYPE_CHECKING, NamedTuple
from urllib.parse import quote_from_bytes, urljoin

from urllib3 import HTTPResponse
from urllib3.util import Url, parse_url

from blog_monitor.core.errors import FeedError
from blog_monitor.core.i18n import tr
from blog_monitor.core.urls import is_http_url

if TYPE_CHECKING:
    from http.cookiejar import CookieJar
    from urllib.request import Request

_URL_SAFE_CHARACTERS = "%/:?#[]@!$&'()*+,;="
_MAX_HEAD_BYTES = 65_536
_MAX_REFRESH_DELAY_SECONDS = 30  # A longer delay is a periodic reload or a session timeout.
# A feed may contain a meta refresh in a post's HTML, so the first of these markers decides the format.
_FORMAT_MARKER = re.compile(
    rb"<!--.*?(?:-->|\Z)|(?P<html><(?:html|head|meta)[\s>])"
    rb"|(?P<feed><(?:\w++:)?(?:rss|feed|rdf)[\s>]|^[ \t\xef\xbb\xbf]*+\{\s*+\")",
    re.I | re.S | re.M,
)
_REFRESH_CONTENT = re.compile(r"\s*+(\d{1,9})[\d.]*+[\s;,]++(?:url\s*+=\s*+)?+(.+)", re.I | re.S)


class Redirect(NamedTuple):
    location: bytes
    is_permanent: bool


class RedirectCookies:
    """The cookies of one redirect chain. http.cookiejar is imported only when a redirect sets a cookie."""

    def __init__(self) -> None:
        self._jar: CookieJar | None = None

    def store_cookies(self, url: Url, response: HTTPResponse) -> None:
        if "Set-Cookie" not in response.headers:
            return
        from http.cookiejar import CookieJar, DefaultCookiePolicy

        if self._jar is None:
            # As in browsers, a cookie without a Domain attribute is not sent to subdomains.
            self._jar = CookieJar(
                DefaultCookiePolicy(strict_ns_domain=DefaultCookiePolicy.DomainStrictNonDomain)
            )
        self._jar.extract_cookies(response, _build_jar_request(url))  # type: ignore[arg-type]

    def build_headers(self, url: Url) -> dict[str, str]:
        if self._jar is None:
            return {}
        request = _build_jar_request(url)
        self._jar.add_cookie_header(request)
        return dict(request.header_items())


def _build_jar_request(url: Url) -> "Request":
    from urllib.request import Request

    return Request(url._replace(auth=None).url)


def read_http_redirect(response: HTTPResponse) -> Redirect | None:
    location = response.get_redirect_location()
    # http.client decodes headers as Latin-1, but servers send raw UTF-8 paths.
    return Redirect(location.encode("latin-1"), response.status in (301, 308)) if location else None


def read_meta_refresh(body: IO[bytes], refresh_header: str = "") -> Redirect | None:
    """Return an HTML page's meta refresh or `Refresh` header. One without a delay is permanent."""
    body.seek(0)
    head = body.read(_MAX_HEAD_BYTES)
    document_format = next(filter(None, (match.lastgroup for match in _FORMAT_MARKER.finditer(head))), None)
    # http.client decodes headers as Latin-1, but servers send raw UTF-8 paths.
    header = refresh_header.encode("latin-1").decode(errors="replace")
    if document_format != "feed" and (redirect := _parse_refresh(header)):
        return redirect
    if document_format != "html" or b"http-equiv" not in head.lower():
        return None
    from lxml import etree

    from blog_monitor.net.encoding import decode_document

    root = etree.HTML(decode_document(head).encode(), etree.HTMLParser(encoding="utf-8"))
    for element in [] if root is None else root.xpath("//meta[@http-equiv][not(ancestor::noscript)]"):
        is_refresh = element.get("http-equiv").strip().lower() == "refresh"
        if is_refresh and (redirect := _parse_refresh(element.get("content", ""))):
            return redirect
    return None


def _parse_refresh(value: str) -> Redirect | None:
    if match := _REFRESH_CONTENT.match(value):
        delay_seconds, location = int(match[1]), match[2].strip().strip("'\"")
        if delay_seconds <= _MAX_REFRESH_DELAY_SECONDS and location.partition("#")[0]:
            return Redirect(location.encode(), delay_seconds == 0)
    return None


def resolve_location(url: Url, location: bytes) -> Url:
    """Resolve `location` against `url`. The userinfo is kept only for the same host and port."""
    quoted_location = quote_from_bytes(location.strip(), _URL_SAFE_CHARACTERS)
    absolute_url = urljoin(url._replace(auth=None).url, quoted_location)
    if not is_http_url(absolute_url):
        raise FeedError(
            tr(
                "The redirect target is not an HTTP or HTTPS URL. Tell the site's owner.",
                "重定向目标不是 HTTP 或 HTTPS URL，请告知站长。",
            )
        )
    target = parse_url(absolute_url)._replace(fragment=None)
    is_same_site = (target.host, target.port) == (url.host, url.port) and target.scheme in (
        url.scheme,
        "https",
    )
    return target._replace(auth=url.auth) if is_same_site and not target.auth else target
