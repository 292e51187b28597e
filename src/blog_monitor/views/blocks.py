"""The blocks of a view. Their content is always plain text, never markup."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Literal, NamedTuple

from blog_monitor.core.redaction import redact_secrets
from blog_monitor.core.text import CONTROL_CHARACTERS

LineStyle = Literal["plain", "success", "error", "dim"]

_CURSOR_CONTROLS = str.maketrans("", "", "\r\v\f")  # Whitespace that can overwrite terminal output.


@dataclass(frozen=True)
class Line:
    text: str
    style: LineStyle = "plain"


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    stacked: bool = False  # For long cells: a terminal prints one cell per line.

    def get_nonempty_columns(self) -> list[int]:
        return [index for index in range(len(self.headers)) if any(row[index] for row in self.rows)]


@dataclass(frozen=True)
class Preformatted:
    heading: str
    text: str


class Span(NamedTuple):
    text: str
    kind: Literal["plain", "heading", "generated", "call", "observation", "error"]


@dataclass(frozen=True)
class Trace(Preformatted):
    """An agent run. A terminal prints `text`, and a notebook shows `spans` in a collapsible element."""

    spans: Sequence[Span]
    is_open: bool


@dataclass(frozen=True)
class TraceGrid:
    """Traces side by side."""

    traces: Sequence[Trace]


class PostItem(NamedTuple):
    title: str
    link: str
    byline: str
    summary: str
    is_skipped: bool
    trace: Trace | None


@dataclass(frozen=True)
class PostList(Table):
    """A terminal prints the table and then the traces, and a notebook shows `items` as a list."""

    items: Sequence[PostItem] = ()


Block = Line | Table | Preformatted | TraceGrid
View = Sequence[Block]


def sanitize_output(text: str) -> str:
    return redact_secrets(CONTROL_CHARACTERS.sub("", text).translate(_CURSOR_CONTROLS))


def format_timestamp(timestamp: float | None, timezone: tzinfo | None) -> str:
    if timestamp is None:
        return ""
    try:
        return datetime.fromtimestamp(timestamp, timezone).strftime("%Y-%m-%d %H:%M")
    except (OverflowError, ValueError, OSError):  # A feed can contain an out-of-range date.
        return ""
