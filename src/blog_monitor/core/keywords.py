"""The syntax of a keyword rule: `word`, `/regex/`, `title:word` or `title:/regex/`."""

import re
from collections.abc import Iterable
from math import prod
from typing import Any, NamedTuple

from blog_monitor.core.errors import SettingsError
from blog_monitor.core.i18n import tr

MAX_PATTERN_LENGTH = 1000
MAX_REPETITIONS = 100_000  # The compiler unrolls {n}, and has no timeout.

_TITLE_PREFIX = r"(?i:title)\s*[:：]\s*"
_RULE = re.compile(rf"({_TITLE_PREFIX})?(?:/(.+)/i?|(.*))\Z", re.DOTALL)
# A list item that is a regex, possibly quoted. Separators inside it do not end it.
REGEX_ITEM = (
    rf"""[ \t]{{0,20}}["'“‘]?(?:{_TITLE_PREFIX})?"""
    rf"""/(?>\\.|\[(?:\\.|[^\]\n]){{1,50}}+\]|.){{1,{MAX_PATTERN_LENGTH}}}?"""
    r"""/i?["'”’]?[ \t]*"""
)


class KeywordRule(NamedTuple):
    title_only: bool
    phrase: str
    pattern: Any  # A compiled `regex` pattern, or None for a phrase.


def parse_keyword(keyword: str) -> KeywordRule:
    """Raise SettingsError if `keyword` is empty or holds an invalid regex."""
    prefix, source, phrase = _RULE.findall(keyword.strip())[0]
    if not source and not phrase:
        raise _build_error(keyword, tr("no word follows title:", "title: 后面没有词"))
    return KeywordRule(bool(prefix), phrase, _compile_pattern(keyword, source) if source else None)


def validate_keywords(keywords: Iterable[str]) -> tuple[str, ...]:
    keywords = tuple(keywords)
    for keyword in keywords:
        parse_keyword(keyword)
    return keywords


def _compile_pattern(keyword: str, source: str) -> Any:
    import regex

    if len(source) > MAX_PATTERN_LENGTH:
        raise _build_error(
            keyword, tr(f"longer than {MAX_PATTERN_LENGTH} characters", f"超过 {MAX_PATTERN_LENGTH} 个字符")
        )
    counts = re.findall(r"\{(\d+)", "".join(source.split()))
    if prod(int(count) or 1 for count in counts) > MAX_REPETITIONS:
        raise _build_error(
            keyword, tr(f"more than {MAX_REPETITIONS} repetitions", f"重复次数超过 {MAX_REPETITIONS}")
        )
    try:
        # Between double quotes, a .env file turns \b into a backspace.
        return regex.compile(source.replace("\b", r"\b"), regex.IGNORECASE | regex.MULTILINE)
    except Exception as error:  # Besides regex.error: ValueError, KeyError, RecursionError.
        raise _build_error(keyword, str(error)) from None


def _build_error(keyword: str, cause: str) -> SettingsError:
    return SettingsError(
        tr(
            f"The keyword “{keyword[:80]}” is invalid: {cause}. "
            r"Write a word, /regex/ or title:word, such as rust, /rc\d+/ or title:sponsored.",
            f"关键词“{keyword[:80]}”无效：{cause}。"
            r"请写成 词、/正则表达式/ 或 title:词，例如 rust、/rc\d+/、title:推广。",
        )
    )
