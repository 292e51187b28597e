"""Applies a site's robots.txt (RFC 9309) to pages. Feeds are published for programs, and are exempt."""

from typing import TYPE_CHECKING
from urllib.parse import urljoin
from weakref import WeakKeyDictionary

from blog_monitor.core.errors import FeedError
from blog_monitor.core.i18n import tr
from blog_monitor.core.urls import remove_userinfo
from blog_monitor.net.fetcher import Fetcher
from blog_monitor.net.ssrf_guard import SsrfGuard

if TYPE_CHECKING:
    from protego import Protego

_PRODUCT_TOKEN = "blog-monitor"
_MAX_ROBOTS_BYTES = 512_000

# A fetcher lives for one check, so the pages of one site share one request per check.
_rules_by_fetcher: "WeakKeyDictionary[Fetcher, dict[str, Protego]]" = WeakKeyDictionary()


def check_robots(fetcher: Fetcher, url: str, guard: SsrfGuard | None = None) -> None:
    """Raise FeedError if robots.txt disallows `url`, or if a server or network error hides its rules."""
    robots_url = urljoin(url, "/robots.txt")
    rules_by_url = _rules_by_fetcher.setdefault(fetcher, {})
    if robots_url not in rules_by_url:
        rules_by_url[robots_url] = _fetch_rules(fetcher, robots_url, guard)
    if not rules_by_url[robots_url].can_fetch(remove_userinfo(url), _PRODUCT_TOKEN):
        raise FeedError(
            tr(
                "The site's robots.txt forbids programs to read this page. Ask its owner for a feed, or to "
                f"allow the user agent {_PRODUCT_TOKEN}.",
                f"该网站的 robots.txt 禁止程序读取此页面。请向站长索取订阅源，或请其放行 {_PRODUCT_TOKEN}。",
            ),
            code="robots",
        )


def _fetch_rules(fetcher: Fetcher, robots_url: str, guard: SsrfGuard | None) -> "Protego":
    from protego import Protego

    try:
        content = fetcher.fetch(robots_url, guard=guard, follow_meta_refresh=False).read_body()
    except FeedError as error:
        if error.unreachable:
            raise
        if error.not_before or error.code.startswith("http_5"):
            raise FeedError(f"robots.txt: {error}", not_before=error.not_before, code=error.code) from None
        content = b""
    return Protego.parse(content[:_MAX_ROBOTS_BYTES].decode("utf-8-sig", "replace"))
