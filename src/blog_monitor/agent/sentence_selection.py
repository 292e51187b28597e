"""Selects a post's own sentences: the evidence for a summary, or the one that replaces it."""

import math
import re
from collections import Counter
from itertools import pairwise

from blog_monitor.core.records import Post
from blog_monitor.core.text import MAX_SENTENCE_WIDTH, find_sentence_ends, get_display_width, normalize_text

_MAX_TEXT_LENGTH = 4000
_MIN_SENTENCE_WIDTH = 30
_MIN_UNPUNCTUATED_WIDTH = 100
_STEM_LENGTH = 5
_TITLE_WEIGHT = 2
_TERM = re.compile(r"[\u2e80-\ud7af]+|[^\W\u2e80-\ud7af]{4,}")
_STOP_WORDS = frozenset(
    "about also been being could does from have here into just like more most much only other over "  # noqa: SIM905
    "some such than that their them then there these they this those very were what when where which "
    "while will with would your".split()
)
# A sentence that starts like this depends on the previous one.
_DEPENDENT_START = re.compile(
    r"(?:it|its|this|that|these|those|they|he|she|but|and|so|also|however|then)\b|[它他她这那但而也还]|所以|因此",
    re.I,
)
_STATEMENT_END = re.compile(r"[.!。！…][\"'”’）)]*$")


def split_sentences(text: str) -> list[str]:
    """A line break ends a sentence too, so that headings stay apart."""
    lines = (" ".join(line.split()) for line in text.splitlines())
    return [
        sentence
        for line in lines
        for start, end in pairwise([0, *find_sentence_ends(line), len(line)])
        if (sentence := line[start:end].strip())
    ]


def extract_terms(text: str) -> set[str]:
    """Return the Chinese bigrams and the stems of content words."""
    terms: set[str] = set()
    for run in _TERM.findall(normalize_text(text).replace("。", " ").replace("、", " ")):
        if run >= "\u2e80":
            terms.update(map("".join, pairwise(run)))
        elif run not in _STOP_WORDS:
            terms.add(run.removesuffix("s")[:_STEM_LENGTH])
    return terms


def is_prose(sentence: str) -> bool:
    """Return False for a heading, a question or a list item."""
    return bool(_STATEMENT_END.search(sentence)) or get_display_width(sentence) >= _MIN_UNPUNCTUATED_WIDTH


def select_evidence(terms: set[str], sentences: list[str], max_count: int) -> list[str]:
    """Return up to `max_count` of `sentences`, in their order, that together cover the most `terms`."""
    sentence_terms, uncovered_terms = list(map(extract_terms, sentences)), set(terms)
    indexes: list[int] = []
    while sentences and len(indexes) < max_count:
        index = max(range(len(sentences)), key=lambda index: len(sentence_terms[index] & uncovered_terms))
        if not sentence_terms[index] & uncovered_terms:
            break
        indexes.append(index)
        uncovered_terms -= sentence_terms[index]
    return [sentences[index] for index in sorted(indexes)]


def select_representative_sentence(post: Post) -> str:
    """Return the self-contained sentence that shares the most terms with the title and the rest of `post`."""
    sentences = split_sentences(post.text[:_MAX_TEXT_LENGTH])
    term_counts = Counter(term for sentence in sentences for term in extract_terms(sentence))
    title_terms = extract_terms(post.title)

    def compute_centrality(sentence: str) -> float:
        terms = extract_terms(sentence)
        weight = sum(
            math.log(term_counts[term] or 1) + _TITLE_WEIGHT * (term in title_terms) for term in terms
        )
        return weight / math.sqrt(len(terms) or 1)

    candidates = (
        sentence
        for sentence in sentences
        if _MIN_SENTENCE_WIDTH <= get_display_width(sentence) <= MAX_SENTENCE_WIDTH
        and _STATEMENT_END.search(sentence)
        and not _DEPENDENT_START.match(sentence)
        # Without a term of the title, the most central sentence is often a sponsor's.
        and set() < extract_terms(sentence) & title_terms < extract_terms(sentence)
    )
    return max([post.excerpt, *candidates], key=compute_centrality)
