"""Converts options to and from the JSON that an exported OPML file holds. Other readers ignore it."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from blog_monitor.core.errors import SettingsError
from blog_monitor.core.i18n import tr
from blog_monitor.core.text import replace_surrogates
from blog_monitor.store.feeds import Feed, FeedOptions, serialize_options

_LIST_FIELDS = ("tags", "include", "exclude", "channels")
_TEXT_FIELDS = ("interests", "title")
_MAX_TIMESTAMP = 1e12


def encode_feed_options(feed: Feed, now: float) -> str:
    fields = json.loads(serialize_options(feed.options) or "{}")
    if pause := feed.get_active_pause(now):
        fields |= {"paused": True, "paused_until": pause.ends_at}
    return json.dumps(fields, ensure_ascii=False)


def encode_tag_rules(rules_by_tag: Mapping[str, FeedOptions]) -> str:
    fields = {
        tag: json.loads(text) for tag, rules in rules_by_tag.items() if (text := serialize_options(rules))
    }
    return json.dumps(fields, ensure_ascii=False) if fields else ""


def decode_feed_options(text: str, path: Path) -> tuple[dict[str, Any], bool, float | None]:
    """Return the fields of FeedOptions that `text` sets, whether the feed is paused, and until when."""
    fields = _load_object(text, path)
    until = fields.get("paused_until")
    if until is not None and not (isinstance(until, int | float) and 0 <= until < _MAX_TIMESTAMP):
        raise _build_error(path)
    return _validate_fields(fields, path), fields.get("paused") is True, until


def decode_tag_rules(text: str, path: Path) -> dict[str, dict[str, Any]]:
    fields_by_tag = _load_object(text or "{}", path)
    return {replace_surrogates(tag): _validate_fields(fields, path) for tag, fields in fields_by_tag.items()}


def _load_object(text: str, path: Path) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise _build_error(path)
    return value


def _validate_fields(fields: object, path: Path) -> dict[str, Any]:
    if not isinstance(fields, dict):
        raise _build_error(path)
    options: dict[str, Any] = {}
    for name, value in fields.items():
        if name in _TEXT_FIELDS and isinstance(value, str):
            options[name] = replace_surrogates(value)
        elif (
            name in _LIST_FIELDS and isinstance(value, list) and all(isinstance(item, str) for item in value)
        ):
            options[name] = tuple(map(replace_surrogates, value))
        elif name in _TEXT_FIELDS + _LIST_FIELDS:
            raise _build_error(path)
    return options


def _build_error(path: Path) -> SettingsError:
    return SettingsError(
        tr(
            f"{path} has an invalid bm:options attribute, so nothing was imported. Fix or delete it.",
            f"{path} 中的 bm:options 属性无效，未导入任何内容。请修正或删除该属性。",
        )
    )
