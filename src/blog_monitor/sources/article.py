"""Fetches the text of a post's web page, for feeds that contain only an excerpt."""

import time

from blog_monitor.core.errors import FeedError
from blog_monitor.core.i18n import tr
from blog_monitor.core.urls import get_hostname, is_http_url, remove_userinfo
from blog_monitor.net.encoding import decode_document
from blog_monitor.net.fetcher import Fetcher
from blog_monitor.net.ssrf_guard import SsrfGuard
from blog_monitor.sources import limits
from blog_monitor.sources.feed.repair import repair_utf8
from blog_monitor.sources.robots import check_robots

_MAX_TAG_COUNT = 30_000  # Extraction time is superlinear in the tag count, and the article is near the start.


def fetch_article(link: str, *, feed_url: str) -> str:
    """Return the article text at `link`, or raise FeedError. `feed_url` is the feed that listed `link`."""
    if is_http_url(link):
        fetcher, guard = Fetcher(time.time(), limits.MAX_PAGE_BYTES), SsrfGuard(get_hostname(feed_url))
        check_robots(fetcher, remove_userinfo(link), guard)
        page = fetcher.fetch(remove_userinfo(link), guard=guard)
        content = page.read_body()
        if "html" in (page.content_type.lower() or "html") and (
            text := _extract_article_text(decode_document(repair_utf8(content)))
        ):
            return text
    raise FeedError(
        tr(
            "The link leads to no readable article. Open it in a browser.",
            "该链接没有可读取的正文，请在浏览器中打开。",
        )
    )


def _extract_article_text(html: str) -> str | None:
    from trafilatura import extract

    truncated_html = "<".join(html.split("<", _MAX_TAG_COUNT)[:_MAX_TAG_COUNT])
    return extract(truncated_html, include_comments=False, fast=True)
