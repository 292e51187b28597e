"""Renders a message as HTML for mail clients."""

from html import escape

from blog_monitor.core.i18n import Language
from blog_monitor.delivery.message import Message
from blog_monitor.delivery.renderers.templates import render_template

# `append_footer` edits in-flight messages, including those of earlier releases, so these must not change.
_CLOSING_TAGS = "</div></div></body></html>"
_FOOTER_STYLE = "margin:0;font-size:13px;color:#5f6775;padding:0 4px"


def render_html(message: Message) -> str:
    return render_template("message.html.jinja", message)


def get_document_language(document: str) -> Language:
    """Return the language of a `render_html` result."""
    return "zh" if '<html lang="zh-CN">' in document else "en"


def append_footer(document: str, line: str) -> str:
    """Return a `render_html` result with `line` added to its footer."""
    return (
        f'{document.removesuffix(_CLOSING_TAGS)}<p style="{_FOOTER_STYLE}">{escape(line)}</p>{_CLOSING_TAGS}'
    )
