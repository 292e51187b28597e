"""Translation of a title or summary. A summary is validated in the post's language first."""

import re
import time

from llama_index.core.llms import LLM, ChatMessage

from blog_monitor.agent.runner import parse_step
from blog_monitor.agent.summary_validation import find_hallucination, is_truncated
from blog_monitor.core.i18n import Language, detect_language
from blog_monitor.core.records import Step
from blog_monitor.core.redaction import URL_PATTERN, mask_links, redact_secrets
from blog_monitor.core.text import get_display_width, is_english
from blog_monitor.models.constraints import TRUNCATION_MARK, AnswerSpec, format_step_instructions
from blog_monitor.models.generation import GenerationContext, use_generation_context

_LANGUAGE_NAMES = {"en": "English", "zh": "Simplified Chinese (简体中文)"}
_LATIN_LETTER = re.compile(r"[A-Za-z\u00c0-\u024f]")


def needs_translation(text: str, post_text: str, language: Language) -> bool:
    """A title is too short to distinguish French from English, so detection uses `post_text`."""
    if not text or not _matches_script(text, language):
        return bool(text)
    return language == "en" and not is_english(post_text)


def _matches_script(text: str, language: Language) -> bool:
    text = re.sub(URL_PATTERN, " ", text)  # A URL is Latin in every language.
    is_latin = 2 * len(_LATIN_LETTER.findall(text)) >= sum(map(str.isalpha, text))
    return detect_language(text) == language and (language == "zh" or is_latin)


async def translate_text(llm: LLM, text: str, language: Language, deadline: float) -> tuple[str, Step]:
    """Return the translation, or "" if it fails validation, and the step that generated it."""
    source = redact_secrets(mask_links(text))  # Validate against the text that the model receives.
    language_name, max_length = _LANGUAGE_NAMES[language], 3 * get_display_width(source) + 20
    steps = [AnswerSpec(f"I will say it in {language_name}.", max_length=max_length, single_line=True)]
    messages = [
        ChatMessage(
            role="system",
            content=f"Translate the user's text into {language_name}.\n{format_step_instructions(steps)}",
        ),
        ChatMessage(role="user", content=source),
    ]
    started_at = time.monotonic()
    with use_generation_context(GenerationContext(lambda: steps, deadline)):
        response = await llm.achat(messages)
    step = parse_step(response.message.content or "", response.raw, time.monotonic() - started_at)
    translation = " ".join(step.observation.split())
    is_valid = (
        get_display_width(translation) >= get_display_width(source) / 4
        and not is_truncated(translation, max_length, allow_ellipsis=source.endswith(TRUNCATION_MARK))
        and _matches_script(translation, language)
        and translation.casefold() != source.casefold()
        and not find_hallucination(translation, source)
    )
    return translation if is_valid else "", step
