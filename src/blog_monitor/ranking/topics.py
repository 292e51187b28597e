"""Parsing of interests into included and excluded topics. Small models misread negation in a list."""

import re
from dataclasses import dataclass

from blog_monitor.core.text import format_single_line

_SENTENCE_BREAK = re.compile(r"[;；。!！\n]|\.(?:\s|$)|\b(?:but|however)\b|但是?|不过|可是", re.I)
_UNIVERSAL_EXCEPTION = re.compile(r"\b(anything|everything|all) but\b", re.I)
_FALSE_NEGATION = re.compile(r"\b(?:nothing but|not (?:only|just))\b|不[仅只]是?", re.I)
_EXCEPTION_MARKER = re.compile(r"\b(?:except(?: for)?|excluding|apart from|other than)\b|除了|排除", re.I)
_NEGATION = re.compile(
    r"\b(?:no(?: more)?|not|nothing|never|none|without|neither|do ?n[o'’]t|dislike|hate|tired of)(?![\w-])"
    r"|^(?:please )?(?:skip|ignore|exclude|avoid)\b"
    r"|不(?:要|想看?|用|需要|看|关心|关注|喜欢|包括|含)|^别[发推给]|^(?:跳过|忽略|屏蔽)|讨厌",
    re.I,
)
_TRAILING_NEGATION = re.compile(
    r"(?:我?都?(?:不太?感兴趣|没有?兴趣|不要|不想?看|不用|不需要)|除外|就算了|就?免)了?$"
)
_FILLER_PREFIX = re.compile(
    r"^(?:(?:i|i['’]?m|i['’]?d|am|we|only|just|mostly|mainly|also|all things|really|especially|please"
    r"|and|or|any|all|interested|in|into|like|love|want|care|to|read|hear|send|tell|show|me|about|on|anything|everything"
    r"|else|related|(?:posts?|articles?|news|stuff|things)(?= (?:about|on|related)\b))(?: |$)"
    r"|我们?|只[看要]?|也|还有|主要|比较|尤其是|特别是|想看|想了解|喜欢|关注|关心|对(?=.*兴趣)|关于|有关|给我(?:推送)?|其他|其余|都[要看行]|都可以|全部|所有)+",
    re.I,
)
_FILLER_SUFFIX = re.compile(
    r"(?:[以之]外|相关|有关|方面|的|文章|内容|[很都]?[感有]兴趣| please| only| is fine)+$", re.I
)
# 和 also occurs inside words (共和国, 和平), so it needs two characters or a Latin word on each side.
_CONJUNCTION = re.compile(r"\b(?:and|or|nor)\b|、|以及|或者?|(?<=\w[^\W共饱中])[和与](?=\w\w)| [和与] ", re.I)
_DISJUNCTION = re.compile(r"\bn?or\b|或", re.I)


@dataclass(frozen=True)
class Topics:
    included: tuple[str, ...]  # Empty means every topic that is not excluded.
    excluded: tuple[str, ...]


def parse_topics(interests: str) -> Topics:
    included: list[str] = []
    excluded: list[str] = []
    ambiguous: list[str] = []
    text = _FALSE_NEGATION.sub("", _UNIVERSAL_EXCEPTION.sub(r"\1 except", interests))
    for sentence in _SENTENCE_BREAK.split(text):
        clauses = [clause.strip() for clause in re.split(r"[,，()（）]", sentence)]
        target_list = included  # The list that receives a clause without a marker of its own.
        for index, clause in enumerate(clauses):
            if marker := _TRAILING_NEGATION.search(clause):
                excluded += _split_topics(clause[: marker.start()].removeprefix("对"))
            elif marker := _EXCEPTION_MARKER.search(clause) or _NEGATION.search(clause):
                included += _split_topics(clause[: marker.start()])
                excluded += _split_topics(clause[marker.end() :])
                continues_exclusion = marker.re is _EXCEPTION_MARKER or any(
                    map(_DISJUNCTION.search, clauses[index + 1 :])
                )
                target_list = excluded if continues_exclusion else ambiguous
            else:
                (
                    included if re.match(r"I\b(?! do)|only\b|我?只|我?想|我?喜欢", clause) else target_list
                ).extend(_split_topics(clause))
    # "No ads, crypto" may include or exclude crypto. Use the reading that sends more posts.
    return Topics(tuple(dict.fromkeys(included and included + ambiguous)), tuple(dict.fromkeys(excluded)))


def mentions_topic(text: str, topic: str) -> bool:
    return bool(re.search(rf"(?<![a-z]){re.escape(topic)}(?![a-z])", text, re.I))


def _split_topics(clause: str) -> list[str]:
    parts = (
        format_single_line(part).strip("\"'“”:：-*")
        for part in _CONJUNCTION.split(_strip_filler(clause.strip()))
    )
    return [item for part in parts if (item := _strip_filler(part.strip()))]


def _strip_filler(phrase: str) -> str:
    return _FILLER_SUFFIX.sub("", _FILLER_PREFIX.sub("", phrase)).strip()
