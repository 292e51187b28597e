"""The terms, names, numbers and event types by which two posts are compared, in English and Chinese."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        "a about after all also an and any are as at be been before but by can could did do does for from "
        "get gets had has have he her here his how i if in into is it its just may more most my new no not "
        "now of on one or our out over s said says she so some than that the their them there these they "
        "this to today up us was we were what when which who why will with would you your",
    )
)
_TOKEN = re.compile(r"[\u2e80-\ud7af]+|\d+(?:\.\d+)*|[^\W\d_\u2e80-\ud7af]+")
_CHINESE_PARTICLES = re.compile(r"正式|宣布|今[日天]|[的了在与和及将已于是、。《》「」【】]")
_NUMBER = re.compile(r"\d+(?:\.\d+)*|(?<=第)[一二三四五六七八九十百零两]+|[一二三四五六七八九十]+(?=月)")
_NUMBER_WORD = re.compile(
    r"\b(?:first|second|third|fourth|one|two|three|four|five|i{2,3}|iv|(?:mon|tues|wednes|thurs|fri|satur|sun)day"
    r"|january|february|march|april|may|june|july|august|september|october|november|december)\b"
    r"|(?<=\()[上中下一二三四五六七八九十](?=\))"
)
_VERSION = re.compile(r"(?<![$€£¥\d.])\d+(?:\.\d+)+(?![\d.]*\s?(?:%|[mb]illion|[mb]n?\b|[万亿元级]))")
_NAME = re.compile(r"(?<![.!?:] )(?<!^)(?<![A-Za-z])[A-Z][A-Za-z]+|[A-Za-z]+[A-Z][A-Za-z]*")


def _compile_patterns(patterns: Mapping[str, tuple[str, str]]) -> dict[str, re.Pattern[str]]:
    return {name: re.compile(rf"\b(?:{en})(?![a-z])|{zh}") for name, (en, zh) in patterns.items()}


# Synonyms map to one term. Titles with no event type in common report different events.
_EVENTS = _compile_patterns(
    {
        "release": (
            r"releas\w+|launch\w*|unveil\w*|introduc\w+|announcing|debuts?|ships|arrives"
            r"|is (?:out|here)|now available",
            "发布(?!会)|推出|上线|问世|亮相",
        ),
        "acquire": (r"acqui\w+|buys?|buying|bought|takeover|purchas\w+", "收购|买下|并购"),
        "funding": (r"funding|series [a-e]|ipo", "融资|募资"),
        "layoff": (r"layoffs?|la(?:ys?|ying|id) off|job cuts", "裁员|裁减"),
        "sue": (r"sue[sd]?|lawsuit", "起诉|诉讼|状告"),
        "fine": (r"fine[sd]", "罚款|被罚|处罚"),
        "die": (r"die[sd]|dead at|passe[sd] away", "去世|逝世|病逝|离世"),
        "resign": (r"resign\w*|step(?:s|ped|ping)? down|quits", "辞职|卸任|辞任|辞去"),
        "breach": (r"breach\w*|hack(?:ed|ers?|s)?", "泄露|被黑|入侵"),
        "outage": (r"outage|downtime|goes down", "宕机|故障"),
        "vulnerability": (r"vulnerabilit\w+|flaws?|zero-day", "漏洞"),
        "shutdown": (r"shut(?:s|ting)? down|discontinu\w+|sunset\w*", "关停|停运|停服"),
        "increase": (r"rais(?:es?|ing)|hikes?|rises?|increas\w+|jumps?", "上涨|涨价|上调|加息|大涨"),
        "unchanged": (r"unchanged|steady", "不变|持平"),
        "decrease": (r"lowers?|falls?|drops?|slash\w+", "下跌|降价|下调|降息|大跌"),
    }
)
# Two titles must have the same qualifiers: a review, a rumor or a reversal is not the event itself.
_QUALIFIERS = _compile_patterns(
    {
        "alpha": ("alpha", "内测"),
        "beta": ("beta|preview", "测试版|预览版|公测"),
        "candidate": ("rc|release candidate", "候选版"),
        "review": ("review|hands-on|benchmarks?|teardown|impressions", "评测|测评|上手|拆解|实测"),
        "guide": (
            "how (?:to|i|we)|guide|tutorial|tips|getting started|migrating|upgrading",
            "教程|指南|如何|入门|实践",
        ),
        "opinion": ("why|thoughts|opinion|lessons|i|my", "为什么|怎么看|如何看待|随想|我的"),
        "periodical": (
            r"weekly|monthly|weeknotes|newsletter|roundup|this week|issue #?\d+",
            r"周刊|周报|月报|日报|早报|第.{1,6}期",
        ),
        "rumor": (r"rumou?r\w*|expected to|reportedly", "传闻|爆料|或将|前瞻"),
        "reversal": (
            r"den(?:y|ies|ied)|cancel\w*|delay\w*|postpon\w+|recalls?|pull(?:s|ed)|appeals?|reject\w*|blocks|abandon\w*",
            "否认|辟谣|取消|推迟|延期|召回|撤回|上诉|否决|终止",
        ),
        "response": (r"respon(?:ds?|se)|apologi\w+|post-?mortem", "回应|致歉|道歉|复盘"),
    }
)


@dataclass(frozen=True)
class StoryFeatures:
    title_terms: frozenset[str]
    text_terms: frozenset[str]
    terms: frozenset[str]
    names: frozenset[str]  # Title terms that are proper nouns.
    title_numbers: frozenset[str]
    numbers: frozenset[str]
    figures: frozenset[str]  # The numbers that are written in digits.
    versions: frozenset[str]  # In the title.
    all_versions: frozenset[str]
    events: frozenset[str]
    mentioned_events: frozenset[str]  # Also those in the text.
    qualifiers: frozenset[str]
    chinese_characters: frozenset[str]


@lru_cache(maxsize=4096)  # Fitting a message to a size limit groups the same posts repeatedly.
def extract_features(title: str, text: str) -> StoryFeatures:
    title, text = (
        re.sub(r"(?<=\d),(?=\d{3})", "", unicodedata.normalize("NFKC", value)) for value in (title, text)
    )
    title_terms, text_terms = _extract_terms(title), _extract_terms(text)
    is_title_case = not re.search(r"\b[a-z]{5}", title) and title.isascii()
    names = _NAME.findall(text) + ([] if is_title_case else _NAME.findall(title))
    if (first_word := title.partition(" ")[0]).istitle() and first_word in text:
        names.append(first_word)
    title, text = title.casefold(), text.casefold()
    return StoryFeatures(
        title_terms=title_terms,
        text_terms=text_terms,
        terms=title_terms | text_terms,
        names=title_terms & _extract_terms(" ".join(names)),
        title_numbers=_extract_numbers(title),
        numbers=_extract_numbers(f"{title}\n{text}"),
        figures=frozenset(term for term in title_terms | text_terms if term[0].isdigit()),
        chinese_characters=frozenset(re.findall(r"[\u2e80-\ud7af]", title + text)),
        versions=_extract_versions(title),
        all_versions=_extract_versions(f"{title}\n{text}"),
        events=_find_matches(_EVENTS, title),
        mentioned_events=_find_matches(_EVENTS, f"{title}\n{text}"),
        qualifiers=_find_matches(_QUALIFIERS, title),
    )


def _find_matches(patterns: Mapping[str, re.Pattern[str]], text: str) -> frozenset[str]:
    return frozenset(name for name, pattern in patterns.items() if pattern.search(text))


def _normalize_number(number: str) -> str:
    return re.sub(r"(?:\.0)+$", "", number)


def _extract_numbers(text: str) -> frozenset[str]:
    return frozenset(map(_normalize_number, _NUMBER.findall(text) + _NUMBER_WORD.findall(text)))


def _extract_versions(text: str) -> frozenset[str]:
    return frozenset(map(_normalize_number, _VERSION.findall(text)))


def _extract_terms(text: str) -> frozenset[str]:
    """Return word stems, numbers and Chinese bigrams."""
    text = re.sub(r"(?<=\d)([bm])n?\b", r" \1illion", text.casefold())  # "$2B"
    for name, pattern in _EVENTS.items():
        text = pattern.sub(f" {name} ", text)
    terms: set[str] = set()
    for token in _TOKEN.findall(_CHINESE_PARTICLES.sub(" ", text)):
        if token[0].isdigit():
            terms.add(_normalize_number(token))
        elif "\u2e80" <= token[0] <= "\ud7af":
            terms.update(map("".join, pairwise(token)))
        elif token not in _STOP_WORDS:
            terms.add(_stem_word(token))
    return frozenset(terms)


@lru_cache(maxsize=20_000)
def _stem_word(word: str) -> str:
    from snowballstemmer import stemmer

    return str(stemmer("english").stemWord(word))
