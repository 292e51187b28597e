"""Applies keyword rules to a post. A regex that cannot be evaluated never causes a skip."""

import re
import time
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

from blog_monitor.core.entries import Evidence
from blog_monitor.core.errors import SettingsError
from blog_monitor.core.i18n import tr
from blog_monitor.core.keywords import parse_keyword
from blog_monitor.core.progress import print_status
from blog_monitor.core.text import normalize_text
from blog_monitor.pipeline.skip_reasons import EXCLUDED_KEYWORD, NO_INCLUDED_KEYWORD

SEARCH_TIMEOUT_SECONDS = 0.5
TOTAL_TIMEOUT_SECONDS = 10.0  # For all regex searches of one check.
MAX_TIMEOUTS_PER_PATTERN = 2
MAX_REPORTED_KEYWORDS = 10

_LATIN = "a-zß-öø-ɏḀ-ỿ"
_CJK = "\u2e80-\u9fff"
_TOKEN = re.compile(f"([{_LATIN}]+|[0-9]+)")
_HYPHEN = re.compile(f"[-‐](?<=[{_LATIN}0-9].)(?=[{_LATIN}0-9])")
_NUMBER_SPACE = re.compile(f" (?<=[{_LATIN}] )(?=[0-9])")  # GPT5, GPT 5 and GPT-5 are one name.
_SCRIPT_SPACE = re.compile(f" (?:(?<=[{_CJK}] )(?![{_CJK}])|(?<![{_CJK}] )(?=[{_CJK}]))")
_ACRONYM_PLURAL = re.compile("[^aeiouy]{2,}[^aeioys]s")  # LLMs and GPUs, which the stemmer leaves unchanged.
_COMBINING_ACCENT = re.compile("[\u0300-\u036f]")
_MAX_WORD_LENGTH = 40


class _Phrase(NamedTuple):
    text: str  # In the form of `_Field.stemmed`.
    terms: frozenset[str]


class _Rule(NamedTuple):
    keyword: str
    title_only: bool = False
    phrases: tuple[_Phrase, ...] = ()  # Alternatives. With neither these nor `pattern`, the rule is invalid.
    pattern: Any = None


class _Field:
    def __init__(self, text: str, stem_prefixes: set[str]) -> None:
        # A soft hyphen or a word joiner is invisible, and must not split a word.
        self.text = text.replace("\u00ad", "").replace("\u2060", "")
        self._stem_prefixes = stem_prefixes

    @cached_property
    def stemmed(self) -> _Phrase:
        return _stem_text(self.text, self._stem_prefixes)


class KeywordFilter:
    """One instance per check: it caches compiled rules and holds the regex time budget."""

    def __init__(self) -> None:
        self._compile_rules = cache(self._build_rules)
        self._stem_prefixes: set[str] = set()
        self._remaining_seconds = TOTAL_TIMEOUT_SECONDS
        self._timeout_counts: Counter[str] = Counter()
        self._warn_once = cache(print_status)

    def find_skip_reason(
        self, title: str, text: str, include: Sequence[str], exclude: Sequence[str]
    ) -> Evidence | None:
        include_rules, exclude_rules = (
            self._compile_rules(tuple(include)),
            self._compile_rules(tuple(exclude)),
        )
        fields = {
            True: _Field(title, self._stem_prefixes),
            False: _Field(f"{title}\n{text}", self._stem_prefixes),
        }
        for rule in exclude_rules:
            if self._match_rule(rule, fields[rule.title_only]):
                return Evidence(EXCLUDED_KEYWORD, {"keyword": rule.keyword})
        if include_rules and all(
            self._match_rule(rule, fields[rule.title_only]) is False for rule in include_rules
        ):
            parameters = {"keywords": list(include[:MAX_REPORTED_KEYWORDS]), "keyword_count": len(include)}
            return Evidence(NO_INCLUDED_KEYWORD, parameters)
        return None

    def _build_rules(self, keywords: tuple[str, ...]) -> list[_Rule]:
        return [self._build_rule(keyword) for keyword in keywords]

    def _build_rule(self, keyword: str) -> _Rule:
        try:
            title_only, phrase, pattern = parse_keyword(keyword)
        except SettingsError as error:  # Version 1 stored keywords without validation.
            self._warn_once(str(error))
            return _Rule(keyword)
        if pattern:
            return _Rule(keyword, title_only, pattern=pattern)
        phrases = tuple(_stem_text(variant) for variant in _list_variants(phrase))
        for term in phrases[0].terms:
            # Stemming may change the last letter of a three-letter stem, and y to i (dying, die).
            prefix = term[: 3 if len(term) > 3 else 2]
            self._stem_prefixes.update((prefix, prefix.replace("i", "y")))
        return _Rule(keyword, title_only, phrases)

    def _match_rule(self, rule: _Rule, field: _Field) -> bool | None:
        """Return None if the result is unknown."""
        if rule.pattern:
            return self._search_pattern(rule, field.text)
        if not rule.phrases:
            return None
        stemmed_text, terms = field.stemmed
        for phrase in rule.phrases:  # noqa: SIM110 - a generator doubles the time of this inner loop.
            if phrase.terms <= terms and phrase.text in stemmed_text:
                return True
        return False

    def _search_pattern(self, rule: _Rule, text: str) -> bool | None:
        timeout = min(SEARCH_TIMEOUT_SECONDS, self._remaining_seconds)
        if timeout > 0 and self._timeout_counts[rule.keyword] < MAX_TIMEOUTS_PER_PATTERN:
            start_time = time.monotonic()
            try:
                return rule.pattern.search(text, timeout=timeout) is not None
            except (TimeoutError, MemoryError):
                self._timeout_counts[rule.keyword] += 1
            finally:
                self._remaining_seconds -= time.monotonic() - start_time
        self._warn_once(
            tr(
                f"The keyword {rule.keyword} timed out, so it did not filter every post. Simplify the regex.",
                f"关键词 {rule.keyword} 匹配超时，部分文章未经它过滤。请简化这个正则表达式。",
            )
        )
        return None


def _list_variants(phrase: str) -> Iterator[str]:
    yield phrase
    if re.search("(?<![a-z])[a-z]{2}$", phrase, re.IGNORECASE):  # Too short to stem: ad, VM.
        yield f"{phrase}s"


def _stem_text(text: str, stem_prefixes: set[str] | None = None) -> _Phrase:
    """Replace each Latin word and number by its delimited stem, so that a substring test matches whole words.

    Stemming is slow, so a word that starts with none of `stem_prefixes` is left as it is.
    """
    text = _NUMBER_SPACE.sub("", _HYPHEN.sub(" ", normalize_text(text)))
    parts = _TOKEN.split(_SCRIPT_SPACE.sub("", text))
    stems = {}
    for token in set(parts[1::2]):
        word = token if token.isascii() else _COMBINING_ACCENT.sub("", unicodedata.normalize("NFD", token))
        may_match = stem_prefixes is None or word[:3] in stem_prefixes or word[:2] in stem_prefixes
        stems[token] = _stem_word(word) if may_match else word
    terms = frozenset(stems.values()).union("".join(parts[::2]))
    parts[1::2] = map(stems.__getitem__, parts[1::2])
    # normalize_text leaves no newline, so it can serve as the delimiter. Other scripts match anywhere.
    return _Phrase("\n".join(parts), terms)


@lru_cache(maxsize=100_000)
def _stem_word(word: str) -> str:
    if len(word) > _MAX_WORD_LENGTH:
        return word
    if _ACRONYM_PLURAL.fullmatch(word):
        return word[:-1]
    from snowballstemmer import stemmer

    stem: str = stemmer("english").stemWord(word)
    return stem if len(stem) > 2 else word  # iOS is not io, and going is not Go.
