"""Loads and renders the Jinja2 templates in delivery/templates."""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING

from blog_monitor.core.i18n import tr
from blog_monitor.core.text import truncate_to_width
from blog_monitor.delivery.message import Message

if TYPE_CHECKING:
    from jinja2 import Template

Finalizer = Callable[[object], object]


def render_template(
    name: str, message: Message, finalize: Finalizer | None = None, **functions: object
) -> str:
    """HTML is autoescaped. For another format, `finalize` escapes the value of every expression."""
    entries = message.entries
    return (
        _load_template(name, finalize)
        .render(
            message=message,
            entries=entries,
            layout=message.layout,
            notes=[item for item in entries if item.is_note],
            is_lone_note=len(entries) == 1 and entries[0].is_note,
            unlisted_skip_count=message.skipped_count - len(message.skipped_items),
            # The list of skipped posts replaces the footer's last line, which counts them.
            footer=message.footer[:-1] if message.skipped_items else message.footer,
            tr=partial(tr, language=message.language),
            **functions,
        )
        .strip()
    )


@cache
def _load_template(name: str, finalize: Finalizer | None) -> "Template":
    from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

    environment = Environment(
        loader=PackageLoader("blog_monitor.delivery"),
        autoescape=select_autoescape(["html.jinja"]),
        finalize=finalize,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["shorten"] = truncate_to_width
    return environment.get_template(name)
