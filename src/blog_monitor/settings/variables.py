"""Looks up variables in an ordered list of sources, and parses .env files."""

import io
import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from blog_monitor.core.errors import SettingsError
from blog_monitor.core.i18n import tr
from blog_monitor.core.keywords import REGEX_ITEM
from blog_monitor.core.redaction import register_secret

VariableSource = Callable[[str], str | None]

MAX_ENV_BYTES = 1_000_000
_WHITESPACE = " \t\r\n\u00a0\u3000\u200b\ufeff"  # Includes the invisible characters of pasted text.
_QUOTED_WINDOWS_PATH = re.compile(r'"[A-Za-z]:\\[^"\r\n]*"')
_QUOTE_PAIRS = ('""', "''", "“”", "‘’")
# A sequence of delimiters separates URLs if it has a line break, a full-width delimiter or a delimiter plus
# whitespace, or if a scheme follows. The lookbehind tests each sequence once, which keeps the time linear.
_URL_SEPARATOR = re.compile(
    r"(?<![,;，；\s])(?=[,;\s]*?(?:[\r\n，；]|[,;]\s)|[,;\s]++[a-zA-Z][\w+.-]*+://)[,;，；\s]++"
)


class Variables:
    """The first source with a non-blank value takes precedence."""

    def __init__(self, sources: Sequence[VariableSource]) -> None:
        self._sources = sources

    def get(self, name: str) -> str:
        return next((value for source in self._sources if (value := _strip_value(source(name) or ""))), "")

    def secret(self, name: str) -> str:
        """Like `get`, but also register the value for redaction."""
        value = self.get(name)
        register_secret(value)
        return value

    def items(self, name: str, *, spaces_separate: bool = False) -> tuple[str, ...]:
        return split_list(self.get(name), spaces_separate=spaces_separate)

    def addresses(self, name: str) -> tuple[str, ...]:
        """Return a list of URLs, each of which may contain commas."""
        parts = _URL_SEPARATOR.split(self.get(name))
        return tuple(dict.fromkeys(filter(None, (_strip_value(part).rstrip(",;") for part in parts))))


def split_list(text: str, *, spaces_separate: bool = False) -> tuple[str, ...]:
    separators = r",;，；、\s" if spaces_separate else r",;，；、\r\n"
    parts = re.findall(rf"{REGEX_ITEM}(?![^{separators}])|[^{separators}]+", text)
    return tuple(dict.fromkeys(filter(None, map(_strip_value, parts))))


def _strip_value(value: str) -> str:
    """Remove surrounding whitespace and one pair of quotes."""
    value = value.strip(_WHITESPACE)
    if len(value) >= 2 and value[0] + value[-1] in _QUOTE_PAIRS and value[0] not in value[1:-1]:
        return value[1:-1].strip(_WHITESPACE)
    return value


def load_env_file(directory: Path) -> Mapping[str, str]:
    """Also reads .env.txt, because Notepad appends that extension and Explorer hides it."""
    return _parse_env_file(directory / ".env") or _parse_env_file(directory / ".env.txt")


def _read_env_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_ENV_BYTES + 1)
    except OSError as error:
        raise SettingsError(
            tr(
                f"Cannot read {path}: {error.strerror}. Check its owner and permissions.",
                f"无法读取 {path}：{error.strerror}。请检查文件的所有者和权限。",
            )
        ) from None
    if len(content) > MAX_ENV_BYTES:
        raise SettingsError(
            tr(f"{path} exceeds the limit of 1 MB. Shorten it.", f"{path} 超过 1 MB 的上限，请精简内容。")
        )
    try:
        # UTF-8, or the UTF-16 that PowerShell writes. Legacy encodings cannot be identified in short text.
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise SettingsError(
            tr(
                f"{path} is not UTF-8 text. Save it as UTF-8 (in Notepad: File, Save as, Encoding).",
                f"{path} 不是 UTF-8 文本。请以 UTF-8 编码重新保存（记事本：文件 → 另存为 → 编码）。",
            )
        )
    return text


def _parse_env_file(path: Path) -> Mapping[str, str]:
    if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises without permission on the directory.
        return {}
    from dotenv.parser import parse_stream

    # In double quotes, the \n in a path such as "C:\news" would be parsed as an escape sequence.
    text = _QUOTED_WINDOWS_PATH.sub(lambda match: re.sub(r"\\+", r"\\\\", match[0]), _read_env_text(path))
    values = {}
    for binding in parse_stream(io.StringIO(text, newline=None)):
        name = (binding.key or "").strip(_WHITESPACE)
        if binding.error or (name and (binding.value is None or not re.fullmatch(r"[\w.-]+", name))):
            # The line may contain a secret, so the message has only its number.
            source_text = binding.original.string
            line_number = binding.original.line + source_text[: -len(source_text.lstrip())].count("\n")
            raise SettingsError(
                tr(
                    f"Line {line_number} of {path} is not NAME=value. Check its = sign and its quotes.",
                    f"{path} 第 {line_number} 行不是 NAME=value 格式。请检查等号（须为半角）和引号。",
                )
            )
        if name and binding.value:
            values[name.upper()] = binding.value
    return values


def build_missing_setting_error(present_variable: str, missing_variable: str) -> SettingsError:
    return SettingsError(
        tr(
            f"{present_variable} is set but {missing_variable} is not. Set it too "
            f"(on Kaggle, attach it under Add-ons > Secrets), or remove {present_variable}.",
            f"已设置 {present_variable}，但缺少 {missing_variable}。"
            f"请补上（Kaggle 上需在 Add-ons > Secrets 中勾选），或删除 {present_variable}。",
        )
    )


def get_api_origin(variables: Variables, name: str) -> str:
    value = variables.get(name).rstrip("/")
    if value and not re.fullmatch(r"https?://[^\s/?#]+[^\s?#]*", value, re.I):
        raise SettingsError(
            tr(
                f"{name} is not an http(s) URL. Write it like https://api.example.com, or remove it.",
                f"{name} 不是 http(s) URL。请写成 https://api.example.com 的形式，或删除该设置。",
            )
        )
    return value
