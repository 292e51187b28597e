"""Few-shot example selection. A small model follows similar examples better than a fixed set."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Protocol

from blog_monitor.assistant.masking import detect_request_language

_TERM_PATTERN = re.compile(r"[\u3400-\u9fff]|[a-z]+|[@?？]|://")
_STEM_LENGTH = 5


class HasRequest(Protocol):
    @property
    def request(self) -> str: ...


def filter_by_language[T: HasRequest](request: str, examples: Sequence[T]) -> Sequence[T]:
    """Prefer examples in the language of `request`: a small model answers in its examples' language."""
    language = detect_request_language(request)
    return [
        example for example in examples if detect_request_language(example.request) == language
    ] or examples


def select_similar_examples[T: HasRequest](request: str, *groups: tuple[Sequence[T], int]) -> list[T]:
    """From each (examples, count) group, select the `count` most similar by IDF-weighted term overlap.

    The most similar example comes last, where it influences the model most.
    """
    candidate_groups = [(filter_by_language(request, examples), count) for examples, count in groups]
    document_frequency = Counter(
        term
        for examples, _ in candidate_groups
        for example in examples
        for term in _extract_terms(example.request)
    )
    example_count, request_terms = (
        sum(len(examples) for examples, _ in candidate_groups),
        _extract_terms(request),
    )

    def compute_weight(terms: set[str]) -> float:
        return math.fsum(math.log((example_count + 1) / document_frequency[term]) ** 2 for term in terms)

    def compute_similarity(example: T) -> float:
        terms = _extract_terms(example.request)
        return compute_weight(request_terms & terms) / math.sqrt(compute_weight(terms) or 1)

    selected = (
        example
        for examples, count in candidate_groups
        for example in sorted(examples, key=compute_similarity)[-count:]
    )
    return sorted(selected, key=compute_similarity)


def _extract_terms(text: str) -> set[str]:
    return {term[:_STEM_LENGTH].removesuffix("s") or term for term in _TERM_PATTERN.findall(text.casefold())}
