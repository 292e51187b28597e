"""Selects the excerpt that a notification shows when no model writes a summary."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from blog_monitor.core.entries import Entry
from blog_monitor.core.text import (
    MAX_SENTENCE_WIDTH,
    find_sentence_ends,
    get_display_width,
    normalize_text,
    truncate_to_width,
)
from blog_monitor.sources import boilerplate
from blog_monitor.sources.html_text import (
    extract_plain_text,
    extract_visible_text,
    normalize_markup,
    remove_hidden_elements,
)

_MAX_MARKUP_LENGTH = 100_000
_MAX_BLOCK_COUNT = 60
_MAX_BLOCK_LENGTH = 2_000
_MIN_EXCERPT_WIDTH = 20  # Sentences are added until the excerpt is this wide.
_MAX_LABEL_WIDTH = 40  # A narrower block without final punctuation is a byline, a date or a heading.

_BLOCK_BOUNDARY = re.compile(
    r"<(/?)(p|br|div|li|[uod]l|h[1-6r]|t[rdh]|table|blockquote|d[dt]|section|article|summary)(?=[\s/>])[^<>]*+>",
    re.I,
)
_START_TAG = re.compile(r"<([a-zA-Z][\w-]*+)([^<>]*+)>")
_SKIPPED_TAGS = {
    *("figcaption", "caption", "pre", "nav", "aside", "footer", "button", "form", "head"),
    *("audio", "video", "iframe", "object", "noscript", "rt", "rp", "annotation"),
}
_SKIPPED_CLASS = re.compile(
    r"""\b(?:class|id|role)=["']?(?:[^"'=]{0,200}[\s_-])?(?:caption|credits?|byline|footnotes?|fnref\w*|noteref"""
    r"""|sidenote|toc|headerlink|header-anchor|sr-only|screen-reader-text|sharedaddy|gutter)\b(?!=)""",
    re.I,
)
_IMAGE = re.compile(r"<img\s[^<>]*+>", re.I)
# A superscript that is a link or is bracketed. A bare one is an exponent.
_FOOTNOTE_ELEMENT = re.compile(
    r"<sup\b[^<>]*+>\s*+(?:<a\b[^<>]*+>[^<>]{0,6}</a>|\[[^<>]{1,5}\])\s*+</sup>"
    r"""|<a\b(?=[^<>]{0,400}href=["'][^"'#<>]*+#)[^<>]*+>(?:<sup\b[^<>]*+>[^<>]{0,6}</sup>|\[\d{1,3}\])</a>""",
    re.I,
)
# "a[1]" and "argv[1]." are subscripts, so a bare marker must follow punctuation, a space or CJK text.
_FOOTNOTE_MARKER = re.compile(r" ?(?:\[\^\w{1,10}\]|(?<![A-Za-z0-9_)\]])(?:\[\d{1,3}\])++)")
_TRUNCATION_MARK = re.compile(r" ?(?:[\[(【](?:…|\.\.\.)+[\])】]|\.\.\.|…+)$")
_FINAL_PUNCTUATION = re.compile(r"[.!?…:。！？：～~][\"'”’」』）)\]]*$")
_TITLE_SEPARATOR = re.compile(r"[.!?。！？]+ ?|[:：] ?| ?[|｜—–]+ ?| - ")
_NON_WORD = re.compile(r"[\W_]+")


class _Block(NamedTuple):
    text: str
    tag: str  # "h" for a heading, "li" for a list item, otherwise "p".


def select_excerpt(entry: Entry) -> str:
    """Return the leading sentences of the author's description, or else of the first field with prose."""
    fields = [entry.description, entry.body, *entry.other_texts]
    if entry.description and _is_generated(entry.description, entry.body):
        fields[:2] = entry.body, entry.description
    return _join_blocks(next(filter(None, (_extract_blocks(field, entry.title) for field in fields)), []))


def _is_generated(description: str, body: str) -> bool:
    """Return whether `description` is the flattened start of `body`, in which captions and headings merge."""
    description_key, body_key = (
        _build_comparison_key(extract_plain_text(html, 300)) for html in (description, body)
    )
    return description_key[:30] in body_key


def _extract_blocks(html: str, title: str) -> list[_Block]:
    """Return the leading blocks of `html` without boilerplate and without `title`."""
    blocks: list[_Block] = []
    for text, tag in islice(_split_blocks(_prepare_markup(html)), _MAX_BLOCK_COUNT):
        text = boilerplate.remove_boilerplate(_FOOTNOTE_MARKER.sub("", text[:_MAX_BLOCK_LENGTH]), title)
        text = _TRUNCATION_MARK.sub("…", _remove_title_suffix(_remove_title(text, title), title))
        text = re.sub(r"(?<=[.!?。！？])…$", "", text)
        if not _build_comparison_key(text):
            continue
        # A line break inside a sentence: hard-wrapped text, or a quotation that continues its introduction.
        is_continuation = blocks and blocks[-1].tag == tag == "p" and text[0].islower()
        if is_continuation and not _FINAL_PUNCTUATION.search(blocks[-1].text):
            text = f"{blocks.pop().text} {text}"
        blocks.append(_Block(text, tag))
        if tag != "h" and len(text) > MAX_SENTENCE_WIDTH:  # The excerpt ends in this block or before it.
            break
    return blocks


def _prepare_markup(html: str) -> str:
    markup = _IMAGE.sub("", remove_hidden_elements(normalize_markup(html)))[:_MAX_MARKUP_LENGTH]
    return _remove_skipped_elements(_FOOTNOTE_ELEMENT.sub("", markup))


def _remove_skipped_elements(markup: str) -> str:
    """Remove captions, code blocks, navigation and footnotes. An unclosed element loses only its tag."""
    parts, offset = [], 0
    unclosed_names = set()
    for tag in _START_TAG.finditer(markup):
        name = tag[1].lower()
        if tag.start() < offset or name in unclosed_names or tag[2].endswith("/"):
            continue
        if name in _SKIPPED_TAGS or _SKIPPED_CLASS.search(tag[2]):
            if (end := _find_element_end(markup, name, tag.end())) is None:
                unclosed_names.add(name)
                if len(unclosed_names) > _MAX_BLOCK_COUNT:
                    break
                continue
            is_inline = name in ("a", "sup", "span", "rt", "rp", "annotation")
            parts += [markup[offset : tag.start()], "" if is_inline else "<br>"]
            offset = end
    return "".join(parts) + markup[offset:]


def _find_element_end(markup: str, name: str, offset: int) -> int | None:
    depth = 1
    for tag in re.compile(rf"<(/?){name}(?=[\s>])[^<>]*+>", re.I).finditer(markup, offset):
        depth += -1 if tag[1] else 1
        if depth == 0:
            return tag.end()
    return None


def _split_blocks(markup: str) -> Iterator[_Block]:
    if "<" not in markup:
        for line in extract_visible_text(markup, is_html=False).splitlines():
            item_text = re.sub(r"^(?:[-*•·]|#{1,6}) ", "", line)
            yield _Block(item_text, "p" if item_text == line else "h" if line[0] == "#" else "li")
        return
    tag = "p"
    parts = [*_BLOCK_BOUNDARY.split(markup), "", ""]
    for content, slash, name in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if text := extract_visible_text(content, is_html=True).replace("\n", " "):
            yield _Block(text, tag)
        if block_type := re.fullmatch(r"(li)|(h)\d", name.lower()):
            tag = "p" if slash else block_type[1] or block_type[2]


def _remove_title(text: str, title: str) -> str:
    """Remove `title` from the start of `text`, unless it is only the start of a longer sentence."""
    title_key = _build_comparison_key(title)
    text_key = _build_comparison_key(text)
    if text_key == title_key:
        return ""
    if not title_key or not text_key.startswith(title_key):
        # The title may add a prefix or a suffix, such as "Link: " or the site name.
        return "" if text_key in title_key and 2 * len(text_key) > len(title_key) else text
    if title.endswith("…"):  # Generated from the text, so continue where it stops.
        remainder = text.removeprefix(title[:-1])
        return text if remainder == text else _skip_to_continuation(text, remainder)
    for separator in _TITLE_SEPARATOR.finditer(text, 0, 2 * len(title) + 10):
        if _build_comparison_key(text[: separator.start()]) == title_key:
            return text[separator.end() :].lstrip("\"'”’」』）) ")
    # Flattened HTML: the heading is followed by a space and a new sentence.
    remainder = text.removeprefix(f"{title} ")
    is_english_boundary = remainder[0].isupper() and title.count(" ") >= 2
    is_chinese_boundary = get_display_width(title[-1] + remainder[0]) == 4
    return remainder if is_english_boundary or is_chinese_boundary else text


def _remove_title_suffix(text: str, title: str) -> str:
    """Remove `title` from the end of `text` when a separator precedes it, as in "Speaker: Title"."""
    prefix, separator, suffix = text.rpartition(title)
    if separator and not _build_comparison_key(suffix) and re.search(r"[.!?:|—–。！？：｜] ?$", prefix):
        return prefix.rstrip(" :|—–：｜")
    return text


def _skip_to_continuation(text: str, remainder: str) -> str:
    remainder = remainder.lstrip(" ,;:，、；：")
    is_sentence_start = len(text[: len(text) - len(remainder)].rstrip()) in find_sentence_ends(text)
    return remainder if is_sentence_start else f"…{remainder}"


def _join_blocks(blocks: list[_Block]) -> str:
    """Join the first sentences. Headings and labels are used only when there is nothing else."""
    start = next((index for index, block in enumerate(blocks) if not _is_label(block)), 0)
    excerpt, previous_tag = "", ""
    for index, (sentence, tag) in enumerate(_iterate_sentences(blocks[start:])):
        candidate = excerpt + _choose_separator(excerpt, tag, previous_tag) + sentence if index else sentence
        is_complete = _FINAL_PUNCTUATION.search(excerpt) and not excerpt.endswith((":", "："))
        is_too_wide = get_display_width(candidate) > MAX_SENTENCE_WIDTH
        if is_complete and (
            tag == "h"
            or sentence.lstrip()[0] in "(（"
            or (is_too_wide and get_display_width(excerpt) >= _MIN_EXCERPT_WIDTH / 2)
        ):
            break
        excerpt, previous_tag = candidate, tag or previous_tag
        if is_too_wide or (
            get_display_width(excerpt) >= _MIN_EXCERPT_WIDTH * (2 if previous_tag == "li" else 1)
            and not excerpt.endswith((":", "："))
        ):
            break
    return truncate_to_width(excerpt, MAX_SENTENCE_WIDTH)


def _is_label(block: _Block) -> bool:
    if block.tag == "p" and get_display_width(block.text) <= _MAX_LABEL_WIDTH:
        return not _FINAL_PUNCTUATION.search(block.text) and not re.search("[，；]", block.text)
    return block.tag == "h"


def _iterate_sentences(blocks: Iterable[_Block]) -> Iterator[_Block]:
    """Yield each sentence. Only the first sentence of a block has the block's tag; the others have ""."""
    for text, tag in blocks:
        offsets = [0, *find_sentence_ends(text), len(text)]
        for start, end in pairwise(offsets):
            if (sentence := text[start:end]).strip():
                yield _Block(sentence, "" if start else tag)


def _choose_separator(excerpt: str, tag: str, previous_tag: str) -> str:
    if not tag or excerpt[-1] in "。！？：，；":
        return ""
    if _FINAL_PUNCTUATION.search(excerpt) or excerpt[-1] in ",;":
        return " "
    return ": " if previous_tag == "h" and tag != "h" else " · "


def _build_comparison_key(text: str) -> str:
    return _NON_WORD.sub("", normalize_text(text))
