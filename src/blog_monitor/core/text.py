"""Normalization, truncation and sentence segmentation for English and Chinese text."""

import re
import unicodedata
from urllib.parse import quote

from blog_monitor.core.redaction import redact_secrets

MAX_SENTENCE_WIDTH = 240
_MIN_SENTENCE_WIDTH = 20  # A shorter sentence, such as "Hi!", is joined with the next one.
_MAX_WORD_LENGTH = 60  # Truncation splits a longer token, such as a URL, instead of dropping it.

# ANSI color codes, control characters other than whitespace, bidirectional overrides and lone surrogates.
CONTROL_CHARACTERS = re.compile(
    "\x1b\\[[0-9;]{0,20}m"
    "|[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]"
)
_CLOSING_MARKS = "\"'”’」』）)\\]"
_SENTENCE_END = re.compile(rf"[。！？]+[{_CLOSING_MARKS}]*|[.!?…]+[{_CLOSING_MARKS}]*(?= [^a-z]|$)")
_ABBREVIATION = re.compile(
    r"(?:\b(?:[A-Z]|Mrs?|Ms|Dr|Prof|St|Jr|Sr|Inc|Corp|Co|Ltd|Gov|Sen|Rep|Gen|No|Fig|vs?|e\.g|i\.e|[ap]\.m"
    r"|Jan|Feb|Aug|Sept?|Oct|Nov|Dec)|^\d+)\.$"
)
_WIDE_CHARACTER = re.compile(r"[\u2e80-\ud7af\uff00-\uffef]")
_WORD = re.compile(r"[^\s\u2e80-\ud7af\uff00-\uffef]+")
_HTTP_URL = re.compile(r"https?://[^\s/?#\\\ud800-\udfff][^\ud800-\udfff]*", re.I | re.A)
_INVALID_URL_CHARACTERS = re.compile(rf'{CONTROL_CHARACTERS.pattern}|[\s"<>`]')
_ENGLISH_STOP_WORDS = re.compile(
    r"\b(?:the|and|of|to|for|that|with|this|it|we|you|are|from|have|not)\b", re.I
)
# Stop words of French, German, Dutch, Spanish, Portuguese, Italian and Indonesian that are not English.
_OTHER_STOP_WORDS = re.compile(
    r"(?<![./-])\b(?:l[ae]s?|des?|une?|est|et|pour|nous|dans|der|das|und|eine?|ist|nicht|wir|het|een|niet|el|los|una"
    r"|que|por|para|uma|com|il|di|che|della|yang|dan|untuk)\b(?![./-]\w)"
)


def normalize_text(text: str) -> str:
    """Return `text` for comparison: NFKC, case-folded, with ASCII quotes and single spaces."""
    text = unicodedata.normalize("NFKC", text).casefold()
    return " ".join(re.sub("[“”]", '"', re.sub("[‘’]", "'", text)).split())


def format_single_line(text: str, limit: int | None = None) -> str:
    """Collapse whitespace, remove control characters, and truncate to `limit` characters if it is set."""
    line = " ".join(text.split()) if "  " in text or not text.isprintable() else text.strip()
    if not line.isprintable():
        line = " ".join(CONTROL_CHARACTERS.sub("", line).split())
    return line if limit is None else truncate_text(line, limit)


def format_multiline(text: str, limit: int) -> str:
    """Like `format_single_line`, but keep line breaks and indentation."""
    lines = (CONTROL_CHARACTERS.sub("", line).rstrip() for line in text.splitlines())
    return truncate_text("\n".join(lines).strip("\n"), limit)


def sanitize_link(link: str) -> str:
    """Return `link` with invalid characters percent-encoded, or "" if it is not an http(s) URL."""
    link = link.strip()
    return (
        _INVALID_URL_CHARACTERS.sub(lambda match: quote(match[0]), link) if _HTTP_URL.fullmatch(link) else ""
    )


def truncate_text(text: str, limit: int, *, by_width: bool = False) -> str:
    """Cut `text` at a word boundary and append "…", so that its length (or width) is at most `limit`."""
    measure_size = get_display_width if by_width else len
    if len(text) <= limit and measure_size(text) <= limit:
        return text
    end = size = 0
    while (size := size + measure_size(text[end])) < limit:
        end += 1
    prefix = text[:end]
    partial_word = _WORD.match(text[end]) and _WORD.match(prefix[::-1])
    if partial_word and partial_word.end() < min(end, _MAX_WORD_LENGTH):
        prefix = prefix[: -partial_word.end()]
    return prefix.rstrip(" \n,;:，、；：") + "…"


def truncate_to_width(text: str, limit: int) -> str:
    """Return `text` as a single line whose width is at most `limit`."""
    return truncate_text(" ".join(text.split()), limit, by_width=True)


def get_display_width(text: str) -> int:
    """Return the length of `text`, counting each CJK character as 2."""
    return len(text) + len(_WIDE_CHARACTER.findall(text))


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates, which JSON can represent but UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def sanitize_text(text: str) -> str:
    """Redact secrets and replace lone surrogates, so that `text` can be stored or printed."""
    return replace_surrogates(redact_secrets(text))


def is_english(text: str) -> bool:
    """Compare stop words. Without any, `text` is English if at most 2% of its letters are non-ASCII."""
    english_count = len(_ENGLISH_STOP_WORDS.findall(text))
    if len(_OTHER_STOP_WORDS.findall(text)) > english_count:
        return False
    letters = [character for character in text if character.isalpha()]
    max_share = 0.2 if english_count > 1 else 0.02
    return sum(not letter.isascii() for letter in letters) <= max_share * len(letters)


def find_sentence_ends(line: str) -> list[int]:
    """Return the end offset of each sentence in `line`, which must have single spaces."""
    offsets = (match.end() for match in _SENTENCE_END.finditer(line))
    return [end for end in offsets if not _ABBREVIATION.search(line, max(0, end - 8), end)]


def get_first_sentence(text: str) -> str:
    """Return the first sentence of `text`, truncated to MAX_SENTENCE_WIDTH."""
    line = " ".join(text[: 20 * MAX_SENTENCE_WIDTH].split())
    end = next(
        (end for end in find_sentence_ends(line) if get_display_width(line[:end]) >= _MIN_SENTENCE_WIDTH),
        len(line),
    )
    return truncate_to_width(line[:end], MAX_SENTENCE_WIDTH)
