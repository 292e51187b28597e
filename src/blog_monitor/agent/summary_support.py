"""Checks that a post supports a summary, from the words of both.

The model is not asked: at 1.7B parameters its entailment logits do not separate true from false summaries.
"""

import re

from blog_monitor.agent.sentence_selection import extract_terms, is_prose, select_evidence, split_sentences
from blog_monitor.core.i18n import detect_language
from blog_monitor.core.text import is_english, normalize_text

_MAX_EVIDENCE_SENTENCES = 3
_MIN_COVERAGE = 0.65
# Words that describe a post, and so need no support in it.
_DISCOURSE_TERMS = extract_terms(
    "author article post discusses describes explains highlights mentions shares including along various "
    "latest recent upcoming using 作者 文章 介绍 如何 以及"
)
_NEGATION = re.compile(r"\b(?:not|no|never|without|cannot|neither|nor|unable)\b|n't|[不没无未]")
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][A-Za-z]{2,}")
_EMBEDDED_LATIN_WORD = re.compile(r"([\u4e00-\u9fff]?)([a-z][a-z0-9]*)")
# Characters that may precede a Latin word without being part of a longer Chinese word.
_CHINESE_CONNECTIVES = "的了和与及或在用是将把对于为从以中过由到给个种款版"


def find_support_error(summary: str, claim: str, title: str, text: str) -> str | None:
    """Return an error code, or None. `claim` is the normalized `summary` without its fixed prefix."""
    source = normalize_text(f"{title}\n{text}")
    if detect_language(summary) == "zh":
        if _has_broken_word(claim, source):
            return "garbled"
    elif detect_language(text) == "zh" or (
        is_english(summary) and not is_english(text) and " the " in f" {claim}"
    ):
        return "language"
    if any(name.casefold().removesuffix("s") not in source for name in _NAME.findall(summary)):
        return "name"
    terms = extract_terms(claim) - _DISCOURSE_TERMS
    # A small model joins unrelated fragments, such as the items of a link list, into a false claim.
    sentences = list(filter(is_prose, split_sentences(text)))
    evidence = " ".join([title, *select_evidence(terms, sentences, _MAX_EVIDENCE_SENTENCES)])
    if len(terms & extract_terms(evidence)) < _MIN_COVERAGE * len(terms):
        return "unrelated"
    if _NEGATION.search(claim) and not _NEGATION.search(normalize_text(evidence)):
        return "negation"
    return None


def _has_broken_word(claim: str, source: str) -> bool:
    """Detect a Latin word that replaces half of a Chinese one, as in 优化器更amp的均方根."""
    compact_source = source.replace(" ", "")
    return any(
        word not in source or not (previous in _CHINESE_CONNECTIVES or previous + word in compact_source)
        for previous, word in _EMBEDDED_LATIN_WORD.findall(claim)
    )
