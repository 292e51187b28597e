"""Renders a view as text. click strips the colors if stdout is not a terminal."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterator

import click

from blog_monitor.core.text import format_single_line, truncate_text
from blog_monitor.views.blocks import Line, LineStyle, PostList, Table, TraceGrid, View, sanitize_output

MIN_COLUMN_WIDTH = 16


def render_view(view: View) -> None:
    click.echo(_render_styled_text(view), color=False if os.environ.get("NO_COLOR") else None)


def render_plain_text(view: View) -> str:
    return click.unstyle(_render_styled_text(view))


def _render_styled_text(view: View) -> str:
    lines: list[str] = []
    for block in view:
        if isinstance(block, Line):
            lines.append(_apply_style(sanitize_output(block.text), block.style))
        elif isinstance(block, TraceGrid):
            lines += [_render_styled_text(block.traces), ""]
        elif isinstance(block, PostList):
            lines += _render_stacked_table(block)
            for item in block.items:
                lines += [_render_styled_text([Line(item.title), item.trace]), ""] if item.trace else []
        elif isinstance(block, Table):
            lines += _render_stacked_table(block) if block.stacked else _render_table(block)
        else:
            lines += [
                _apply_style(sanitize_output(block.heading), "dim"),
                textwrap.indent(sanitize_output(block.text), "  "),
                "",
            ]
    return "\n".join(lines).rstrip()


def _apply_style(text: str, style: LineStyle) -> str:
    color = {"success": "green", "error": "red"}.get(style)
    return text if style == "plain" else click.style(text, fg=color, dim=style == "dim" or None)


def _format_cell(text: str) -> str:
    return format_single_line(sanitize_output(text))


def _render_stacked_table(table: Table) -> Iterator[str]:
    for title, *cells in table.rows:
        yield click.style(_format_cell(title), bold=True)
        for header, cell in zip(table.headers[1:], cells, strict=True):
            if cell:
                yield f"  {_apply_style(header.lower() + ':', 'dim')} {_format_cell(cell)}"
        yield ""


def _render_table(table: Table) -> Iterator[str]:
    from wcwidth import wcswidth

    def fit_cell(cell: str, width: int) -> str:
        limit = width
        while (padding := width - wcswidth(cell)) < 0:  # truncate_text counts an emoji as one column.
            cell, limit = truncate_text(cell, limit, by_width=True), limit - 1
        return cell + " " * padding

    column_indexes = table.get_nonempty_columns()
    if not column_indexes:
        return
    rows = [[_format_cell(row[index]) for index in column_indexes] for row in (table.headers, *table.rows)]
    widths = [max(map(wcswidth, column)) for column in zip(*rows, strict=True)]
    if sys.stdout.isatty():
        available_width = shutil.get_terminal_size().columns - 2 * (len(widths) - 1)
        while sum(widths) > available_width and max(widths) > MIN_COLUMN_WIDTH:
            widths[widths.index(max(widths))] -= 1
    for row_index, row in enumerate(rows):
        line = "  ".join(map(fit_cell, row, widths)).rstrip()
        yield line if row_index else click.style(line, bold=True)
    yield ""
