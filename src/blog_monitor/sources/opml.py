"""Reads and writes OPML. Published lists are often ill-formed, so tags are scanned instead of parsed."""

import re
from collections.abc import Iterable
from html import escape
from pathlib import Path
from typing import NamedTuple

from blog_monitor.core.errors import SettingsError
from blog_monitor.core.i18n import tr
from blog_monitor.core.pages import PageState
from blog_monitor.core.urls import parse_http_url
from blog_monitor.net.encoding import decode_document
from blog_monitor.net.limits import MAX_BODY_BYTES, build_size_error
from blog_monitor.sources import limits
from blog_monitor.sources.feed.repair import repair_utf8
from blog_monitor.sources.html_text import clean_title, decode_entities

_MAX_DEPTH = 100
_OUTLINE_TAG = re.compile(r"<!--.*?(?:-->|\Z)|<(/?)outline\b", re.S | re.I)
# A value ends at the quote before the next attribute or the tag's end, so it may contain quotes.
_ATTRIBUTE = re.compile(
    r"""\s([\w:]++)\s*+=\s*+(["'])(.*?)(?:\2(?=\s*+[\w:]++\s*+=|\s*+/?>)|\Z)""",
    re.S,
)
_TAG_RULES = re.compile(r"""<bm:tags\s++bm:options=(["'])(.*?)(?:\1|\Z)""", re.S)
_SELF_CLOSED = re.compile(r"""["'\s]/>""")


class Outline(NamedTuple):
    url: str
    title: str = ""
    tags: tuple[str, ...] = ()
    page_state: PageState | None = None  # None for a feed. Only the selector is exported.
    options: str = ""  # JSON, in a file that `export` wrote.


def read_opml(path: str | Path) -> tuple[list[Outline], int]:
    """Return the unique feeds, tagged with their parent outlines, and the count of invalid outlines."""
    text = _read_document(Path(path))
    tag_matches = list(_OUTLINE_TAG.finditer(text))
    feeds: dict[str, Outline] = {}
    parent_titles: list[str] = []
    invalid_count = 0
    for tag_match, end in zip(
        tag_matches, [*(tag_match.start() for tag_match in tag_matches[1:]), len(text)], strict=False
    ):
        if tag_match[1] == "/":
            del parent_titles[-1:]
        if tag_match[1] != "":
            continue
        tag = text[tag_match.end() : end]
        attributes = list(_ATTRIBUTE.finditer(tag))
        values = {attribute[1].lower(): decode_entities(attribute[3]) for attribute in reversed(attributes)}
        title = clean_title(values.get("title") or values.get("text", ""))
        is_self_closed = bool(
            _SELF_CLOSED.search(tag, attributes[-1].end() - 1 if attributes else 0)
        ) or tag.startswith("/")
        is_page = values.get("type") == "page"
        if url := parse_http_url(values.get("htmlurl" if is_page else "xmlurl", "")):
            page_state = PageState(values.get("selector", "")) if is_page else None
            categories = (clean_title(name).strip("/") for name in values.get("category", "").split(","))
            existing_outline = feeds.get(
                url, Outline(url, title, page_state=page_state, options=values.get("bm:options", ""))
            )
            tags = dict.fromkeys(filter(None, (*existing_outline.tags, *parent_titles, *categories)))
            feeds[url] = existing_outline._replace(tags=tuple(tags)[:_MAX_DEPTH])
        elif "xmlurl" in values or (is_self_closed and values.keys() & {"htmlurl", "url"}):
            invalid_count += 1
        if not is_self_closed:
            parent_titles.append("" if "xmlurl" in values else title)
            if len(parent_titles) > _MAX_DEPTH and parent_titles[-1]:
                raise SettingsError(f"{path}: {limits.build_complexity_error()}")
            if len(parent_titles) > _MAX_DEPTH:
                parent_titles.pop()
    return list(feeds.values()), invalid_count


def read_tag_rules(path: Path) -> str:
    """Return the `tag_rules` that were passed to `write_opml`."""
    match = _TAG_RULES.search(_read_document(path))
    return decode_entities(match[2]) if match else ""


def write_opml(outlines: Iterable[Outline], tag_rules: str = "") -> str:
    """Return an OPML document that lists each feed under one parent outline per tag, as feed readers do."""
    lines_by_tag: dict[str, list[str]] = {}
    for outline in outlines:
        title, url = escape(clean_title(outline.title or outline.url)), escape(outline.url)
        line = f'<outline type="rss" text="{title}" title="{title}" xmlUrl="{url}"/>'
        if outline.page_state:  # Without xmlUrl, so that other readers skip it.
            selector = escape(outline.page_state.selector)
            line = (
                f'<outline type="page" text="{title}" title="{title}" htmlUrl="{url}" selector="{selector}"/>'
            )
        if outline.options:
            line = f'{line.removesuffix("/>")} bm:options="{escape(outline.options)}"/>'
        for tag in outline.tags or ("",):
            lines_by_tag.setdefault(escape(clean_title(tag)), []).append(line)
    body = lines_by_tag.pop("", [])
    for name, lines in lines_by_tag.items():
        body += [f'<outline text="{name}" title="{name}">', *(f"  {line}" for line in lines), "</outline>"]
    rules_element = f'<bm:tags bm:options="{escape(tag_rules)}"/>' if tag_rules else ""
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n<opml version="2.0" xmlns:bm="urn:blog-monitor">\n'
        f"  <head><title>blog-monitor</title>{rules_element}</head>\n  <body>\n"
        + "".join(f"    {line}\n" for line in body)
        + "  </body>\n</opml>\n"
    )


def _read_document(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BODY_BYTES + 1)
    except OSError as error:
        raise SettingsError(
            tr(
                f"{path} cannot be read ({error.strerror}). Check the path.",
                f"无法读取 {path}（{error.strerror}），请检查路径。",
            )
        ) from None
    if len(content) > MAX_BODY_BYTES:
        raise SettingsError(f"{path}: {build_size_error(MAX_BODY_BYTES)}")
    text = decode_document(repair_utf8(content))
    if not re.search(r"<(?:opml|outline)\b", text, re.I):
        raise SettingsError(
            tr(
                f"{path} is not an OPML list. Export one from your feed reader.",
                f"{path} 不是 OPML 订阅列表，请从阅读器中导出一份。",
            )
        )
    return text
