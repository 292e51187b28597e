"""HTML to plain text. Every pattern runs in linear time on any input."""

import re
from functools import lru_cache
from html import unescape

from blog_monitor.core.text import format_single_line

MAX_TITLE_LENGTH = 300

# A quoted attribute value may contain ">".
_TAG_END = r'(?:[^<>=]*+(?:=(?:"[^"<]*+")?+[^<>=]*+)*+>|[^<>]*+>)'
_HIDDEN_ELEMENT = re.compile(
    r"<(?:!--.*?(?:-->|\Z)|(script|style|svg)(?=[\s>])(?![^<>]*+(?<=/)>).*?(?:(</\1\s*>)|\Z))", re.S | re.I
)
_BLOCK_TAG = re.compile(
    rf"</?(?:p|br|div|li|h[1-6r]|t[rdh]|blockquote|pre|d[dt]|figcaption|section)(?=[\s/>]){_TAG_END}", re.I
)
# "n<m$ and $k>2" has no valid tag name, and "n<m and k>2" has a one-letter name followed by bare words.
_TAG = re.compile(
    rf"<(?:[!?][^<>]*+>|(?![a-zA-Z] [^<>=\s]++ [^<>=/]++>)"
    rf"/?[a-zA-Z][\w-]*+(?::[\w-]++)?(?:>|(?=[\s/]){_TAG_END}))"
)
# These also separate words, but adding them to _BLOCK_TAG would change stored text hashes.
_SEPARATING_TAG = re.compile(
    r"</?(?:article|aside|button|caption|center|details|figure|footer|header|iframe|label|nav|option|summary"
    rf"|table|video|[dou]l)(?=[\s/>]){_TAG_END}|(?<=</a>)(?=<a\s)",
    re.I,
)
_IMAGE_TAG = re.compile(rf"<img(?=[\s/>]){_TAG_END}", re.I)
_ALT_ATTRIBUTE = re.compile(r"""\salt=(?:"([^"]*+)"|'([^']*+)')""", re.I)
_HTML_EVIDENCE = re.compile(
    r"<(?:/[a-z][\w:-]*+\s*+>|!--|(?:p|br|hr|li)\s*+>|[a-z][\w:-]*+(?:\s*+/>|\s[^<>=]*+=[\"'\w/#]))", re.I
)
# Prose can quote a tag, so the evidence is an attribute with a URL, a paragraph break, or enclosing tags.
_ESCAPED_HTML = re.compile(
    r"&(?:amp;)?lt;(?:(?:a|img)\s[^&<]{0,200}?(?:href|src)=|br\s?/&(?:amp;)?gt;|/p&(?:amp;)?gt;\s*+(?:&|\Z))"
)
_ESCAPED_START_TAG = re.compile(r"\s*+&(?:amp;)?lt;(p|div|span|section|h[1-6]|[uo]l|b|strong|em|figure)[\s&]")
_CDATA_START = re.compile(r"\s*+(?:<|&lt;)!\[CDATA\[")
_CDATA_END = re.compile(r"\]\](?:>|&gt;)\s*+\Z")
_FORMATTING_TAG = re.compile(
    r"<(/?)(a|b|i|u|s|p|em|strong|span|code|tt|kbd|su[bp]|small|mark|del|ins|cite|abbr|font|div|h[1-6])"
    r"(?:\s[^<>]*+)?>",
    re.I,
)
_VOID_TAG = re.compile(r"<br\s*+/?>|<img\s[^<>]*+>", re.I)
# The semicolon is required: "&copy=2" is part of a URL.
_ENTITY = re.compile(r"&(?:#[0-9]{1,8}|#[xX][0-9a-fA-F]{1,8}|[A-Za-z][A-Za-z0-9]{1,31});")
_SURROGATE_PAIR = re.compile(
    r"&#(x[dD][89abAB][0-9a-fA-F]{2}|5[56]\d{3});&#(x[dD][c-fC-F][0-9a-fA-F]{2}|5[67]\d{3});"
)


def extract_plain_text(body: str, limit: int | None = None) -> str:
    """Return the visible text of `body`, one paragraph per line, cut to `limit` characters if it is set."""
    markup = normalize_markup(body)
    if limit is not None:
        window_length = 3 * limit // 2 + 200
        while window_length < len(markup):
            prefix = markup[:window_length]
            if (tag_start := prefix.rfind("<")) > prefix.rfind(">"):
                prefix = prefix[:tag_start]
            text = extract_visible_text(_HIDDEN_ELEMENT.sub("", prefix), is_html="<" in prefix)
            if len(text) > limit + 40:  # The margin may contain a truncated entity.
                return text[:limit].rstrip()
            window_length *= 3
    return extract_visible_text(remove_hidden_elements(markup), is_html="<" in markup)[:limit].rstrip()


def extract_searchable_text(body: str) -> str:
    """Return all text of `body` for keyword matching, including the alternative text of images."""
    markup = normalize_markup(body)
    is_html = "<" in markup
    markup = _IMAGE_TAG.sub(_replace_image, remove_hidden_elements(markup))
    return extract_visible_text(_SEPARATING_TAG.sub("<br>", markup), is_html=is_html)


def _replace_image(tag: re.Match[str]) -> str:
    attribute = _ALT_ATTRIBUTE.search(tag[0])
    return f" {attribute[1] or attribute[2] or ''} " if attribute else " "


def normalize_markup(body: str) -> str:
    """Return `body` as HTML. Feeds also supply plain text, escaped CDATA markers and double-escaped HTML."""
    body = strip_cdata_markers(body)
    if "<" in body:
        return body if _HTML_EVIDENCE.search(body) else body.replace("<", "&lt;")
    if "lt;" not in body:
        return body
    start_tag = _ESCAPED_START_TAG.match(body)
    if _ESCAPED_HTML.search(body) or (start_tag and f"lt;/{start_tag[1]}&" in body):
        body = decode_entities(body)
        return body if "<" in body else decode_entities(body)
    return body


def strip_cdata_markers(text: str) -> str:
    """Remove CDATA markers that enclose `text` because the generator escaped them."""
    start_marker = "[" in text and _CDATA_START.match(text)
    return _CDATA_END.sub("", text[start_marker.end() :]) if start_marker else text


def escape_plain_text(text: str) -> str:
    """Convert a field declared as plain text to HTML. Character references in it stay references."""
    return strip_cdata_markers(text).replace("<", "&lt;")


def remove_hidden_elements(markup: str) -> str:
    """Remove comments, scripts, styles and SVG images from a complete document."""
    return _HIDDEN_ELEMENT.sub(_replace_hidden_element, markup)


def extract_visible_text(markup: str, *, is_html: bool) -> str:
    """Strip tags and decode entities. With `is_html`, only block tags separate lines."""
    if is_html:
        markup = _TAG.sub("", _BLOCK_TAG.sub("\n", markup.replace("\n", " ")))
    lines = filter(None, map(str.strip, decode_entities(markup).split("\n")))
    return "\n".join(filter(None, map(format_single_line, lines)))


def clean_title(title: str) -> str:
    return format_single_line(title[: 10 * MAX_TITLE_LENGTH], MAX_TITLE_LENGTH)


def strip_title_markup(title: str) -> str:
    """RSS does not declare whether a title is HTML: `<em>so</em>` is markup, but `vector<int>` is text."""
    title = strip_cdata_markers(title)[: 10 * MAX_TITLE_LENGTH]
    if "<" in title:
        closed_names = {name for slash, name in _FORMATTING_TAG.findall(title) if slash}
        title = _VOID_TAG.sub(" ", title)
        title = _FORMATTING_TAG.sub(lambda tag: "" if tag[2] in closed_names else tag[0], title)
    return decode_entities(title)


def decode_entities(text: str) -> str:
    if "&" not in text:
        return text
    return _ENTITY.sub(lambda reference: _decode_reference(reference[0]), join_surrogates(text))


def join_surrogates(markup: str) -> str:
    """Decode characters that are written as two references, one per UTF-16 surrogate."""
    return _SURROGATE_PAIR.sub(_decode_surrogate_pair, markup)


def _decode_surrogate_pair(pair: re.Match[str]) -> str:
    surrogates = "".join(chr(int(code[1:], 16) if code[0] == "x" else int(code)) for code in pair.groups())
    return surrogates.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


@lru_cache(maxsize=512)
def _decode_reference(reference: str) -> str:
    character = unescape(reference)
    # For an unknown name, such as "&notes;", unescape decodes a prefix and leaves the remainder.
    return character if len(character) <= 2 else reference


def _replace_hidden_element(element: re.Match[str]) -> str:
    """An element with no end tag must not hide the paragraphs after it."""
    name, end_tag = element.groups()
    return element[0] if name and not end_tag and (name == "svg" or _BLOCK_TAG.search(element[0])) else ""
