"""Checks a tool call against the user's text.

A small model maps a request that no tool supports to the most similar tool, and invents its arguments.
"""

import re
from dataclasses import dataclass
from itertools import pairwise

from blog_monitor.core.i18n import detect_language
from blog_monitor.core.text import normalize_text

_TERM_PATTERN = re.compile(r"[\u2e80-\ud7af]|[^\W\u2e80-\ud7af]{3,}|\d+")
QUOTED_TEXT_PATTERN = re.compile(r"""(?<![A-Za-z])['"‘“《「](.{1,300}?)['"’”》」](?![A-Za-z])""")
_STEM_LENGTH = 4
_STOP_WORDS = {
    "the",
    "and",
    "you",
    "your",
    "for",
    "that",
    "this",
    "with",
    "are",
    "was",
    "的",
    "了",
    "我",
    "你",
}
_NUMBER_WORDS = (
    *("a|an|one|the next|next|一", "two|a couple of|两|二", "three|三", "four|四", "five|五", "six|六"),
    *("seven|七", "eight|八", "nine|九", "ten|十", "eleven|十一", "twelve|十二"),
)
_UNIT_PATTERNS = {
    "hours": r"hours?\b|h\b|个?小时",
    "days": r"days?\b|d\b|天",
    "weeks": r"weeks?\b|w\b|周|个?星期|个?礼拜",
    "months": r"months?\b|个月",
    "years": r"years?\b|年(?!\d)",
}
_NUMBER_PATTERN = rf"(?<![a-z\d.十二三四五六七八九-])(\d{{1,3}}|{'|'.join(_NUMBER_WORDS)})"


@dataclass(frozen=True)
class Intent:
    """Regular expressions that decide whether a request asks for a tool. The default matches any request."""

    required: str = ""
    excluded: str = "(?!)"  # Matches requests that use the required words for something else.

    def matches(self, text: str) -> bool:
        # With re.A, \b also matches between a Chinese character and a Latin word.
        flags = re.I | re.A | re.S
        text = QUOTED_TEXT_PATTERN.sub("X", text)  # A quoted title or message is not an instruction.
        return bool(re.search(self.required, text, flags)) and not re.search(self.excluded, text, flags)


def tokenize_text(text: str) -> set[str]:
    return set(re.findall(r"[\u2e80-\ud7af]+|[^\W\u2e80-\ud7af]+", text.casefold()))


def contains_tokens(text: str, tokens: set[str]) -> bool:
    """Whether `text` has all `tokens`. Chinese is unsegmented, so it is matched as a substring."""
    return bool(tokens) and all(
        detect_language(token) == "zh" and token in text.casefold() for token in tokens - tokenize_text(text)
    )


def has_common_term(value: str, text: str) -> bool:
    """Whether `value` occurs in `text`, or shares a word stem or a Chinese character with it."""
    is_substring = bool(value) and value.casefold() in text.casefold()
    return is_substring or bool(_extract_stems(value) & _extract_stems(text))


def has_invalid_quotes(answer: str, source_text: str) -> bool:
    """Whether `answer` quotes text that `source_text` lacks, or lists one quotation twice in a row."""
    quotes = [normalize_text(quote).strip(",.，。") for quote in QUOTED_TEXT_PATTERN.findall(answer)]
    source_text = normalize_text(source_text)
    has_repeat = any(quote == next_quote for quote, next_quote in pairwise(quotes))
    return has_repeat or any(quote not in source_text for quote in quotes)


def find_durations(text: str) -> list[str]:
    """Return the durations and ISO dates in `text`, in the format of `parse_time`."""
    durations = re.findall(r"\d{4}-\d\d-\d\d", text)
    for unit, unit_pattern in _UNIT_PATTERNS.items():
        for number in re.findall(rf"{_NUMBER_PATTERN} ?(?:{unit_pattern})", text.casefold(), re.A):
            values = (value for value, words in enumerate(_NUMBER_WORDS, 1) if number in words.split("|"))
            durations.append(f"{next(values, number)} {unit}")
    return durations


def _extract_stems(text: str) -> set[str]:
    terms = set(_TERM_PATTERN.findall(text.casefold())) - _STOP_WORDS
    return {term.removesuffix("s")[:_STEM_LENGTH] for term in terms}
