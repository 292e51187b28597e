"""Status messages and progress bars. They go to stderr, so that stdout holds only results."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from blog_monitor.core.redaction import redact_secrets

PROGRESS_DELAY_SECONDS = 0.5


class Progress(NamedTuple):
    label: str  # The stage of the check, in the context's language.
    completed_count: int
    total_count: int


ProgressCallback = Callable[[Progress], None]

progress_callback: ContextVar[ProgressCallback | None] = ContextVar("progress_callback", default=None)


def is_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def print_status(line: str) -> None:
    print(redact_secrets(line), file=sys.stderr, flush=True)


@contextmanager
def track_progress(label: str, total_count: int) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each item. It updates `progress_callback`, or else a progress bar."""
    started_at, completed_count = time.monotonic(), 0
    callback, progress_bar = progress_callback.get(), None
    is_interactive = sys.stderr.isatty() or is_notebook()
    with ExitStack() as stack:

        def advance_progress() -> None:
            nonlocal progress_bar, completed_count
            completed_count += 1
            if callback:
                callback(Progress(label, completed_count, total_count))
            elif progress_bar is not None:
                progress_bar.update()
            elif (
                is_interactive
                and completed_count < total_count
                and time.monotonic() - started_at > PROGRESS_DELAY_SECONDS
            ):
                from tqdm import tqdm

                stream = sys.stdout if is_notebook() else sys.stderr  # A notebook styles stderr as an error.
                progress_bar = stack.enter_context(
                    tqdm(
                        desc=label,
                        total=total_count,
                        initial=completed_count,
                        leave=False,
                        unit="",
                        file=stream,
                    )
                )

        if callback:
            callback(Progress(label, 0, total_count))
        yield advance_progress
