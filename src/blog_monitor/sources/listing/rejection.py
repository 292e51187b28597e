"""Recognizes pages that are not a list of posts, and names the cause."""

import re
from collections.abc import Sequence
from itertools import islice

from blog_monitor.core.errors import FeedError
from blog_monitor.core.i18n import tr
from blog_monitor.core.text import get_display_width
from blog_monitor.core.urls import get_hostname
from blog_monitor.sources.listing.dates import has_date
from blog_monitor.sources.listing.document import Element, Page, extract_text, measure_text
from blog_monitor.sources.listing.rows import Row

_MAX_INTERSTITIAL_LENGTH = 2000  # Characters of text on a login page or a bot wall.
_MAX_SHELL_LENGTH = 300
_MAX_PLAIN_ROW_LENGTH = 1000  # A longer row without a heading is a section of an article.
_MIN_PARAGRAPH_WIDTH = 80
_MIN_ARTICLE_WIDTH = 200
_MIN_HEADLINE_WIDTH = 30
_MIN_UNMARKED_ARTICLE_WIDTH = 1500

_BOT_CHALLENGE_TEXT = re.compile(
    r"just a moment|checking your browser|verify(?:ing)? (?:that )?you(?: a|')re (?:a )?human"
    r"|not a (?:ro)?bot"
    r"|captcha|access denied|attention required|unusual traffic|request (?:was )?(?:blocked|unsuccessful)"
    r"|人机验证|安全验证|安全检查|访问验证|环境异常|访问过于频繁|滑动验证|滑块",
    re.I,
)
_JAVASCRIPT_TEXT = re.compile(r"(?:enable|requires?|without|启用|开启) ?JavaScript|loading\b|加载中", re.I)
_TITLE_SEPARATOR = re.compile(r" [-–—·] |[|_]")
_ARTICLE_TYPE = re.compile(r'"@type"\s*:\s*\[?\s*"(?:\w*Article|BlogPosting)"')


class NoListError(FeedError):
    """`cause` is "bot_wall", "login", "article", "javascript", "selector", "redesign" or "no_list"."""

    def __init__(self, cause: str) -> None:
        super().__init__(_describe_cause(cause), code=cause)


def detect_cause(page: Page, rows: Sequence[Row]) -> str | None:
    """Return why `page` is not a list although `rows` is its best group of links, or None if it is one."""
    is_dated = 2 * sum(row.has_date for row in rows) > len(rows)
    text_length = measure_text(page.root)
    is_short = text_length < _MAX_INTERSTITIAL_LENGTH
    text = extract_text(page.root) if is_short else ""
    has_password = any(field.get("type", "").lower() == "password" for field in page.root.iter("input"))
    if is_short and not is_dated and (not rows or len(rows) < 8):
        if has_password:
            return "login"
        if _BOT_CHALLENGE_TEXT.search(text) and not any(
            _BOT_CHALLENGE_TEXT.search(row.title) for row in rows
        ):
            return "bot_wall"
    if _is_article(page, rows, is_dated):
        return "article"
    if rows:
        return None
    if page.has_scripts and (text_length < _MAX_SHELL_LENGTH or _JAVASCRIPT_TEXT.search(text)):
        return "javascript"
    return "login" if has_password and is_short else "no_list"


def _is_article(page: Page, rows: Sequence[Row], is_dated: bool) -> bool:
    """An article has prose outside the rows, which are then related posts or references."""
    row_elements = {
        child
        for row in rows
        for element in row.elements
        if row.has_heading or element.tag == "article" or measure_text(element) < _MAX_PLAIN_ROW_LENGTH
        for child in element.iter()
    }
    prose_width = _measure_prose(page, row_elements)
    if prose_width < _MIN_ARTICLE_WIDTH:
        return False
    row_width = sum(get_display_width(row.title + row.excerpt) for row in rows)
    if _has_article_header(page, row_elements):
        return len(rows) < 4 or prose_width > min(0.5 * row_width, _MIN_UNMARKED_ARTICLE_WIDTH)
    is_declared = bool(
        page.root.xpath(
            "//meta[@property='article:published_time' or @property='og:type' and @content='article']"
        )
        or _ARTICLE_TYPE.search(page.structured_data)
    )
    has_many_hosts = len({get_hostname(row.link.url) for row in rows}) > max(2, len(rows) / 4)
    if (has_many_hosts or (is_declared and not is_dated)) and prose_width > _MIN_UNMARKED_ARTICLE_WIDTH:
        return True
    has_headline = get_display_width(_TITLE_SEPARATOR.split(page.title)[0]) >= _MIN_HEADLINE_WIDTH
    if has_headline and prose_width > max(_MIN_UNMARKED_ARTICLE_WIDTH / 2, 3 * row_width):
        return True
    if is_dated:  # A home page may have a long introduction, and themes declare any page an article.
        return is_declared and prose_width > max(_MIN_UNMARKED_ARTICLE_WIDTH, 2 * row_width)
    return prose_width > max(0 if is_declared else _MIN_UNMARKED_ARTICLE_WIDTH, 2 * row_width)


def _measure_prose(page: Page, row_elements: set[Element]) -> int:
    """Return the width of the paragraphs outside the rows and the sidebars."""
    prose_width = 0
    for element in page.root.iter("p", "div", "section", "span", "br", "td", "font"):
        if element in row_elements or element.getparent().tag == "p":
            continue
        text = extract_text(element) if element.tag == "p" else f"{element.text or ''} {element.tail or ''}"
        if len(text := " ".join(text.split())) >= _MIN_PARAGRAPH_WIDTH / 2:
            width = get_display_width(text)
            prose_width += width if width >= _MIN_PARAGRAPH_WIDTH and not _is_peripheral(page, element) else 0
    return prose_width


def _is_peripheral(page: Page, element: Element) -> bool:
    return any(
        parent in page.peripheral_elements or parent.tag in ("aside", "footer")
        for parent in islice(element.iterancestors(), 6)
    )


def _has_article_header(page: Page, row_elements: set[Element]) -> bool:
    """Return whether a heading repeats the page's title, and has a date beside it that is not a row's."""
    for heading in islice(page.root.iter("h1", "h2", "h3"), 20):
        text = extract_text(heading)
        if get_display_width(text) < 8 or text not in page.title or heading in row_elements:
            continue
        neighbors = [*islice(heading.itersiblings(), 2), *islice(heading.itersiblings(preceding=True), 1)]
        for neighbor in (*neighbors, *islice(heading.getparent().itersiblings(), 1)):
            is_byline = row_elements.isdisjoint(islice(neighbor.iter(), 50))
            if is_byline and len(byline := extract_text(neighbor)) < 150 and has_date(byline):
                return True
    return False


def _describe_cause(cause: str) -> str:
    return {
        "bot_wall": tr(
            "The site answers with a bot check that only a browser can pass. Ask its owner for a feed.",
            "网站返回了只有浏览器才能通过的人机验证。请向站长索取订阅源。",
        ),
        "login": tr(
            "The page asks for a login. Use a public page, or a feed URL with a token.",
            "该页面需要登录。请改用公开页面，或带令牌的订阅源 URL。",
        ),
        "article": tr(
            "The page is a single article, not a list of posts. Use the URL of the page that lists them.",
            "该页面是单篇文章，不是文章列表。请改用文章列表页的 URL。",
        ),
        "javascript": tr(
            "The page builds its content with JavaScript, so its HTML lists no posts. Try the site's archive "
            "page, or a feed from RSSHub.",
            "该页面的内容由 JavaScript 生成，HTML 中没有文章列表。请改用归档页或 RSSHub 的订阅源。",
        ),
        "selector": tr(
            "The CSS selector matches no link on the page. Run `add URL --selector CSS` with another one.",
            "CSS 选择器在页面上没有匹配到链接。请换一个选择器，运行 `add URL --selector CSS`。",
        ),
        "redesign": tr(
            "The page's list of posts is no longer found, perhaps after a redesign. Run `add URL` again, if "
            "necessary with --selector.",
            "页面上已找不到原来的文章列表，网站可能已改版。请重新运行 `add URL`，必要时加上 --selector。",
        ),
        "no_list": tr(
            "No feed and no list of posts was found on this page. Use the URL of the page that lists the "
            "posts, or name the list with `add URL --selector CSS`.",
            "该页面上既没有订阅源，也没有文章列表。请改用文章列表页的 URL，"
            "或用 `add URL --selector CSS` 指定列表。",
        ),
    }[cause]
