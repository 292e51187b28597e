"""Renders a view as HTML in a notebook."""

import re
from html import escape

from IPython.display import display

from blog_monitor.core.i18n import tr
from blog_monitor.core.redaction import MASK
from blog_monitor.views import terminal
from blog_monitor.views.blocks import (
    Block,
    Line,
    PostItem,
    PostList,
    Preformatted,
    Table,
    Trace,
    TraceGrid,
    View,
    sanitize_output,
)

_COLORS = {"plain": "inherit", "success": "#1a8f4a", "error": "#d93636", "dim": "#808080"}
_CELL_STYLE = "text-align:left;vertical-align:top;padding:6px 10px;overflow-wrap:break-word;max-width:26em"
_PRE_STYLE = (
    "white-space:pre-wrap;word-break:normal;overflow-wrap:anywhere;margin:6px 0 12px 16px;"
    "font:13px/1.4 monospace"
)
# Translucent and gray colors suit both light and dark themes.
_SPAN_TEMPLATES = {
    "plain": "{}",
    "heading": "<b>{}</b>",
    "generated": '<mark style="background:#ffc80066;color:inherit;padding:0">{}</mark>',
    "call": '<span style="color:#2a7ad5">{}</span>',
    "observation": f'<span style="color:{_COLORS["dim"]}">{{}}</span>',
    "error": f'<span style="color:{_COLORS["error"]}">{{}}</span>',
}
_GRID_STYLE = "display:grid;grid-template-columns:repeat(2,minmax(0,1fr));gap:8px 20px"


def render_view(view: View) -> None:
    body_html = "".join(map(_render_block, view))
    # The classes keep MathJax from parsing a title's dollar signs as a formula.
    html = f'<div class="tex2jax_ignore mathjax_ignore">{body_html}</div>'
    display({"text/html": html, "text/plain": terminal.render_plain_text(view)}, raw=True)


def _render_block(block: Block) -> str:
    if isinstance(block, Line):
        return f'<p style="margin:6px 0;color:{_COLORS[block.style]}">{_escape_text(block.text)}</p>'
    if isinstance(block, Trace):
        return _render_trace(block)
    if isinstance(block, Preformatted):
        return _render_details(block.heading, _escape_text(block.text), is_open=True)
    if isinstance(block, TraceGrid):
        return f'<div style="{_GRID_STYLE}">{"".join(map(_render_trace, block.traces))}</div>'
    if isinstance(block, PostList):
        return f'<ul style="margin:6px 0;padding-left:20px">{"".join(map(_render_post, block.items))}</ul>'
    return _render_table(block)


def _render_post(item: PostItem) -> str:
    dim_style = f'style="color:{_COLORS["dim"]}"'
    return (
        f'<li style="margin-bottom:10px"><b>{_render_link(item.link, item.title)}</b> '
        f"<span {dim_style}>{_escape_text(item.byline)}</span>"
        f"<div {dim_style if item.is_skipped else ''}>{_escape_text(item.summary)}</div>"
        f"{_render_trace(item.trace) if item.trace else ''}</li>"
    )


def _render_trace(trace: Trace) -> str:
    content = "".join(_SPAN_TEMPLATES[span.kind].format(_escape_text(span.text)) for span in trace.spans)
    if any(span.kind == "generated" for span in trace.spans):
        legend = tr(
            "Highlighted: the model's own text. The grammar forced the rest of each reply.",
            "高亮部分是模型自己写的，回复的其余部分由语法强制生成。",
        )
        content += f"<i>{legend}</i>"
    return _render_details(trace.heading, content.rstrip(), is_open=trace.is_open)


def _render_details(heading: str, content_html: str, *, is_open: bool) -> str:
    # Some notebook themes reset the summary's display, which removes its marker.
    return (
        f'<details{" open" * is_open}><summary style="display:list-item;cursor:pointer">'
        f'{_escape_text(heading)}</summary><pre style="{_PRE_STYLE}">{content_html}</pre></details>'
    )


def _render_table(block: Table) -> str:
    column_indexes = block.get_nonempty_columns()
    header_html = "".join(
        f'<th style="{_CELL_STYLE};white-space:nowrap">{_escape_text(block.headers[index])}</th>'
        for index in column_indexes
    )
    rows = (
        "".join(
            f'<td style="{_CELL_STYLE}">{_render_link(row[index], row[index])}</td>'
            for index in column_indexes
        )
        for row in block.rows
    )
    body_html = "".join(f"<tr>{row}</tr>" for row in rows)
    return (
        f'<table style="table-layout:auto;margin-left:0">'
        f"<thead><tr>{header_html}</tr></thead><tbody>{body_html}</tbody></table>"
    )


def _escape_text(text: str) -> str:
    return escape(sanitize_output(text))


def _render_link(url: str, text: str) -> str:
    """Return plain text unless `url` is a complete HTTP URL."""
    if not re.fullmatch(r"https?://\S+", url) or MASK in sanitize_output(url):
        return _escape_text(text)
    return f'<a href="{_escape_text(url)}" target="_blank" rel="noopener noreferrer">{_escape_text(text)}</a>'
