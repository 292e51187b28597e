"""Validation of generated text. A summary that fails is replaced by one of the post's sentences."""

import re
from collections import Counter

from blog_monitor.agent.post_context import MAX_SUMMARY_LENGTH
from blog_monitor.agent.summary_support import find_support_error
from blog_monitor.core.i18n import detect_language, tr
from blog_monitor.core.text import get_first_sentence, normalize_text, replace_surrogates
from blog_monitor.models.constraints import TRUNCATION_MARK

_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_URL_OR_EMAIL = re.compile(
    r"(?:[a-z][a-z0-9+.-]*://|www\.)[!-~]+|[a-z0-9._+-]*@?[a-z0-9-]+(?:\.[a-z0-9-]+)*\.[a-z]{2,}(?:/[!-~]*)?"
)
_PROMPT_FRAGMENT = re.compile(
    r"thought:|action:|action input|observation:|answer:|^(?:title|link|text):|post_title|post_link|rss_url"
    r"|send_all_notifications|skip_post|(?:its|the) main point, in|one short sentence|i will send it"
    r"|reply (?:with|in) exactly|一句中文|概括文章内容"
)
_CONTROL_TOKEN = re.compile(r"< ?(?:\||/?think>)")
_TOKEN = re.compile(r"[\u2e80-\ud7af]|[^\W\u2e80-\ud7af]+")  # A Chinese character or a word.
_SUMMARY_PREFIX = re.compile(r"^the post (?:is about|\w+s)\b|^本文(?:主要)?(?:介绍|讲述|讨论)?了?")
_ERROR_MESSAGES = {
    "empty": ("was nearly empty", "几乎没有内容"),
    "unfinished": ("was truncated", "没有写完"),
    "loop": ("repeated itself", "不断重复"),
    "echo": ("echoed its instructions", "照抄了提示词"),
    "address": ("contained a URL or e-mail address that is not in the post", "含有原文没有的 URL 或邮箱地址"),
    "number": ("contained a number that is not in the post", "含有原文没有的数字"),
    "only the title": ("only repeated the title", "只是重复了标题"),
    "only the opening": ("only repeated the first sentence", "只是重复了第一句"),
    "unrelated": ("had too little support in the post", "在原文中缺少依据"),
    "name": ("contained a name that is not in the post", "含有原文没有的名称"),
    "negation": ("denied something that the post does not", "否定了原文没有否定的内容"),
    "garbled": ("was garbled", "语句不通"),
    "language": ("was not in the post's language", "与原文的语言不一致"),
}


def find_summary_error(summary: str, title: str, text: str) -> str | None:
    """Return the error code of the first check that `summary` fails, or None."""
    source = f"{title}\n{text}"
    normalized_output = _SUMMARY_PREFIX.sub("", normalize_text(summary))
    tokens = _TOKEN.findall(normalized_output)
    if len(tokens) < 3:
        return "empty"
    if is_truncated(summary, MAX_SUMMARY_LENGTH[detect_language(text)]):
        return "unfinished"
    if error_code := find_hallucination(summary, source):
        return error_code
    if " ".join(tokens) in " ".join(_TOKEN.findall(normalize_text(title))):
        return "only the title"
    if normalize_text(summary) == normalize_text(get_first_sentence(text)):
        return "only the opening"
    return find_support_error(summary, normalized_output, title, text)


def describe_validation_error(error_code: str) -> str:
    english, chinese = _ERROR_MESSAGES[error_code]
    return tr(f"The model's sentence {english}.", f"模型写的句子{chinese}。")


def is_truncated(output: str, max_length: int, *, allow_ellipsis: bool = False) -> bool:
    """Return whether `output` reaches `max_length`, has a lone surrogate or ends in TRUNCATION_MARK."""
    has_mark = output.endswith(TRUNCATION_MARK) and not allow_ellipsis
    return has_mark or len(output) >= max_length or output != replace_surrogates(output)


def find_hallucination(output: str, source: str) -> str | None:
    """Return the error code of the first failed check. These checks also apply to translations."""
    output, source = normalize_text(output), normalize_text(source)
    if _count_max_trigram(output) > max(2, _count_max_trigram(source) if output in source else 0):
        return "loop"
    if _CONTROL_TOKEN.search(output) or any(
        match not in source for match in _PROMPT_FRAGMENT.findall(output)
    ):
        return "echo"
    if not _extract_urls(output) <= _extract_urls(source):
        return "address"
    if not _extract_numbers(output) <= _extract_numbers(source):
        return "number"
    return None


def _count_max_trigram(text: str) -> int:
    tokens = _TOKEN.findall(text)
    return max(Counter(zip(tokens, tokens[1:], tokens[2:], strict=False)).values(), default=0)


def _extract_numbers(text: str) -> set[str]:
    return {number.replace(",", "") for number in _NUMBER.findall(text)}


def _extract_urls(text: str) -> set[str]:
    urls = (url.rstrip(".,;:!?)]}\"'/") for url in _URL_OR_EMAIL.findall(text))
    return {re.sub(r"^(?:https?://)?(?:www\.)?", "", url) for url in urls}
