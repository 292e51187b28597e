"""Parses an HTML page, and groups its links by their DOM path."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from lxml import etree

from blog_monitor.core.urls import build_link_key, remove_userinfo, resolve_link
from blog_monitor.net.encoding import decode_document
from blog_monitor.net.limits import build_size_error
from blog_monitor.sources import limits
from blog_monitor.sources.feed.repair import repair_utf8
from blog_monitor.sources.html_text import clean_title

type Element = Any  # lxml has no type annotations.

HEADING_TAGS = ("h1", "h2", "h3", "h4", "h5", "h6")
MAX_ELEMENTS = 150_000
_MAX_TEXT_NODES = 400
_MAX_SIGNATURE_DEPTH = 30

_PERIPHERAL_TAGS = {"nav", "aside", "footer"}
_PERIPHERAL_ROLES = {"navigation", "complementary", "contentinfo", "menu", "menubar"}
_PERIPHERAL_NAME = re.compile(
    r"(?:^|[-_])(?:(?:sub|top|main)?(?:nav|menu)(?:bar|igation)?|side-?bar|aside|foot(?:er)?|breadcrumbs?|toc"
    r"|pagination|pager|related|similar|popular|trending|hot|rank(?:ing)?|recommend(?:ed|ations)?|most-?(?:read|viewed)"
    r"|carousel|swiper|slider|comments|blogroll|widget(?=_|-area))(?:$|[-_\d])"
)
# These describe the layout or a post's terms, as in "has-sidebar", "tag-popular" and "lg:w-sidebar".
_MODIFIER_NAME = re.compile(r"(?:has|no|not|with|without|is|tag|category)[-_]|.*[:\[]")
_PERIPHERAL_LABEL = re.compile(
    r"\W*(?:(?:most )?popular|most (?:read|viewed)|trending|related|recommended|random|see also|read next"
    r"|you (?:may|might) (?:also )?like|blogroll|recent comments)"
    r"(?: (?:posts|articles|stories|reading|now))?\W*"
    r"|(?:热门|热点|相关|随机|推荐)(?:文章|新闻|阅读|推荐|链接|内容|资讯)?|(?:阅读|点击)排行榜?|猜你喜欢|友情链接|最新评论",
    re.I,
)
_STATE_CLASS = re.compile(
    r"(?:.*[-_])?(?:odd|even|first|last)|alt|active|current|on|new|top|sticky|pinned|(?:is|has)-.*"
)
_SESSION_PARAMETER = re.compile(r";jsessionid=[^?#]*", re.I)
_NON_POST_URL = re.compile(
    r"/(?:tags?|categor(?:y|ies)|authors?)/[^/?]*/?$|/page/\d+/?$|\?(?:tag|category|author|paged)=[^&]*$",
    re.I,
)


class Link(NamedTuple):
    anchor: Element
    url: str
    key: str  # The result of `build_link_key`.
    position: int  # Index of the anchor in document order.
    is_in_heading: bool


@dataclass
class Page:
    url: str
    key: str
    title: str
    root: Element
    has_scripts: bool
    structured_data: str  # The text of the JSON-LD scripts.
    links: dict[Element, Link] = field(default_factory=dict)
    link_groups: list[list[Link]] = field(default_factory=list)
    peripheral_elements: set[Element] = field(default_factory=set)  # Navigation, sidebars and the like.


def parse_page(content: bytes, url: str) -> Page:
    """Parse `content`, which was fetched from `url` (the URL after any redirects)."""
    if len(content) > limits.MAX_PAGE_BYTES:
        raise build_size_error(limits.MAX_PAGE_BYTES)
    try:
        content.decode()  # Pages that declare GB2312 often hold UTF-8.
    except UnicodeDecodeError:
        content = decode_document(repair_utf8(content)).encode(errors="replace")
    else:
        content = decode_document(content).encode() if b"\0" in content[:100] else content
    if content.count(b"<") - content.count(b"</") > MAX_ELEMENTS:
        raise limits.build_complexity_error()
    # Without huge_tree, libxml2 stops at depth 256, which rows with an unclosed tag reach.
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True)
    root = etree.HTML(content, parser)
    root = etree.Element("html") if root is None else root
    scripts = list(root.iter("script"))
    structured_data = "".join(script.text or "" for script in scripts if "ld+json" in script.get("type", ""))
    etree.strip_elements(root, "script", "style", "svg", "template", "select", "textarea", with_tail=False)
    title = clean_title(root.xpath("string(//title)"))
    page = Page(remove_userinfo(url), build_link_key(url), title, root, bool(scripts), structured_data)
    _group_links(page)
    return page


def extract_text(element: Element) -> str:
    """Return the start of the text of `element` on one line. The cost is bounded for any subtree."""
    text = "".join(islice(element.itertext(), _MAX_TEXT_NODES)) if len(element) else element.text or ""
    return " ".join(text[:5000].split())


def measure_text(element: Element) -> int:
    return int(element.xpath("string-length(normalize-space())"))


def build_signature(anchor: Element) -> str:
    """Return the DOM path of `anchor`, without the parts of class names that a new build changes."""
    steps = []
    for element in islice(anchor.iterancestors(), _MAX_SIGNATURE_DEPTH):
        name = "" if element.tag in ("html", "body") else _get_class_name(element)
        stem = re.sub(r"__.*|^(?:css|sc|jsx|svelte|astro)-.*", "", name)[:30]
        steps.append(f"{element.tag}.{stem}" if stem else element.tag)
    return ">".join(reversed(steps))


def _group_links(page: Page) -> None:
    base_url = resolve_link(page.root.xpath("string(//base/@href)"), page.url) or page.url
    page_length = measure_text(page.root)
    labeled_blocks = _find_labeled_blocks(page.root)
    path_ids: dict[tuple[object, ...], int] = {}
    groups: defaultdict[int, list[Link]] = defaultdict(list)
    # Only ancestors of anchors are visited. Each item is an element, and its parent's path ID and flags.
    ancestors = _collect_anchor_ancestors(page.root)
    stack = [(page.root, 0, 0, False, False)]
    while stack:
        element, index, path_id, is_peripheral, is_in_heading = stack.pop()
        tag = element.tag
        if tag == "main" or element.get("role") == "main":
            is_peripheral = False
        elif not is_peripheral:
            is_peripheral = element in labeled_blocks or _is_peripheral(element, page_length)
        if is_peripheral:
            page.peripheral_elements.add(element)
        step = (path_id, tag, _get_class_name(element), is_peripheral, index if tag == "td" else 0)
        path_id = path_ids.setdefault(step, len(path_ids) + 1)
        if tag == "a" and (href := element.get("href", "").strip()).strip("#"):
            url = resolve_link(_SESSION_PARAMETER.sub("", href), base_url)
            if url and not _NON_POST_URL.search(url) and (key := build_link_key(url)) != page.key:
                page.links[element] = Link(element, url, key, len(page.links), is_in_heading)
                groups[path_id].append(page.links[element])
        is_in_heading = is_in_heading or tag in HEADING_TAGS
        children = [(child, index) for index, child in enumerate(element) if child in ancestors]
        stack += [
            (child, index, path_id, is_peripheral, is_in_heading) for child, index in reversed(children)
        ]
    page.link_groups = list(groups.values())


def _collect_anchor_ancestors(root: Element) -> set[Element]:
    ancestors = set()
    for element in root.iter("a"):
        while element is not None and element not in ancestors:
            ancestors.add(element)
            element = element.getparent()
    return ancestors


def _get_class_name(element: Element) -> str:
    """Return the first class that all rows of a list would share."""
    for name in element.get("class", "").split():
        if not _STATE_CLASS.fullmatch(name):
            return re.sub(r"\d+", "", name)
    return ""


def _is_peripheral(element: Element, page_length: int) -> bool:
    if element.tag in _PERIPHERAL_TAGS or element.get("role") in _PERIPHERAL_ROLES:
        return True
    if element.tag in ("html", "body", "article", "li", "tr", "a"):
        return False
    names = re.sub(r"(?<=[a-z])(?=[A-Z])", "-", f"{element.get('class', '')} {element.get('id', '')}").lower()
    matches = [
        match
        for name in names.split()
        if (match := _PERIPHERAL_NAME.search(name))
        if not _MODIFIER_NAME.match(name)
    ]
    if not matches:
        return False
    # A wrapper such as "content-sidebar-wrap" holds most of the page.
    return any(match[0] == match.string for match in matches) or measure_text(element) < 0.6 * page_length


def _find_labeled_blocks(root: Element) -> set[Element]:
    """Return the blocks that follow a label such as "Popular posts"."""
    blocks = set()
    for label in root.iter(*HEADING_TAGS, "div", "span", "p", "strong", "b", "dt"):
        text = (label.text or (len(label) and label[0].tail) or "").strip()
        if not (0 < len(text) < 30 and _PERIPHERAL_LABEL.fullmatch(text)):
            continue
        if label.tag not in HEADING_TAGS and len(text) < 4:  # A badge in a row, such as 热门.
            continue
        for element in (label, *islice(label.iterancestors(), 2)):
            if element.tag in ("a", "li"):
                break
            if (block := element.getnext()) is not None and len(list(islice(block.iter("a"), 2))) == 2:
                blocks.add(block)
                break
    return blocks
