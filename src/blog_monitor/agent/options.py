"""The switches of an experiment. A check runs with the defaults. Imports no LlamaIndex."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

TOOL_ERROR = "tool_error"  # The `reason_code` of a fallback that a tool's exception caused.


@dataclass(frozen=True)
class RunOptions:
    instructions: bool = True  # Whether observations end with format instructions.
    grammar: bool = True  # Whether decoding is constrained after the first step.
    record_prompts: bool = False


_DEFAULT_OPTIONS = RunOptions()
current_run_options = ContextVar("run_options", default=_DEFAULT_OPTIONS)


@contextmanager
def use_run_options(options: RunOptions) -> Iterator[None]:
    """Apply `options` to the agent runs started inside the block."""
    token = current_run_options.set(options)
    try:
        yield
    finally:
        current_run_options.reset(token)
