"""Renders a message as Markdown, escaping all text from feeds."""

import re

from blog_monitor.delivery.message import Message
from blog_monitor.delivery.renderers.templates import render_template

_MARKUP = re.compile(r"[\\`*\[\]]|(?<![^\W_])_|_(?![^\W_])|^[#+-]|(?<= )#(?=#*$)")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")
# Older Markdown has no backslash escape for these. The last three prevent autolinking.
_NEEDS_ENTITY = re.compile(r"[<>~|]|&(?=#?\w+;)|^=|:(?=//)|(?<=www)\.|(?<=\S)@", re.I)
_NAMED_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}


def render_markdown(message: Message) -> str:
    return render_template("message.md.jinja", message, _escape_value, escape_link=_escape_link)


def _escape_value(value: object) -> object:
    """Jinja2's `safe` filter marks a value by giving it an `__html__` method."""
    return value if hasattr(value, "__html__") else _escape_text(str(value))


def _escape_text(line: str) -> str:
    line = _LIST_NUMBER.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", line))
    return _NEEDS_ENTITY.sub(lambda match: _NAMED_ENTITIES.get(match[0], f"&#{ord(match[0])};"), line)


def _escape_link(link: str) -> str:
    return re.sub(r"&(?=#?\w+;)", "&amp;", re.sub(r"[\\()]", r"\\\g<0>", link))
