"""English and Chinese, written side by side so that neither can go missing."""

import re
from collections.abc import Mapping
from contextvars import ContextVar
from typing import Literal

Language = Literal["en", "zh"]

_HAN = re.compile(r"[\u3400-\u9fff]")
_KANA_OR_HANGUL = re.compile(r"[\u3040-\u30ff\uac00-\ud7af]")
_WORD = re.compile(r"[A-Za-z]+")

_current_language: ContextVar[Language] = ContextVar("language", default="en")


def set_language(language: Language) -> None:
    """Set the language of messages in this context, and in the tasks and threads that copy it."""
    _current_language.set(language)


def tr(en: str, zh: str, language: Language | None = None) -> str:
    """Select the text for `language`, or else for the context's language."""
    return zh if (language or _current_language.get()) == "zh" else en


def get_locale_language(environ: Mapping[str, str]) -> Language:
    name = environ.get("LC_ALL") or environ.get("LC_MESSAGES") or environ.get("LANG")
    if not name:  # Windows sets none of them.
        import locale

        name = locale.getlocale()[0] or ""
    return "zh" if name.lower().startswith(("zh", "chinese")) else "en"


def detect_language(text: str) -> Language:
    """Chinese prose quotes many English terms, so a character weighs as much as two words."""
    han_count = len(_HAN.findall(text))
    other_weight = len(_WORD.findall(text)) / 2 + 4 * len(_KANA_OR_HANGUL.findall(text))
    return "zh" if han_count > other_weight else "en"


def format_count(number: int, noun: str) -> str:
    """For English messages: "1 feed", "2 feeds"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
