"""Runs model-written Python in pydantic-monty, a separate interpreter in a worker process.

No directory is mounted and no OS handler is passed, so the code has no file, network or environment access.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import ConfigDict, validate_call
from pydantic_monty import CollectString, Monty, MontyError, ResourceLimits

MAX_EXECUTION_SECONDS = 5.0
MAX_TOTAL_SECONDS = 60.0  # Includes the time in host functions, which the sandbox does not count.
MAX_MEMORY_BYTES = 128 * 2**20
MAX_OUTPUT_BYTES = 4000
MAX_HOST_CALLS = 5000
_MAX_ERROR_LENGTH = 500


@dataclass(frozen=True)
class Execution:
    output: str
    error: str = ""


def execute_code(code: str, functions: Sequence[Callable[..., Any]], now: datetime) -> Execution:
    """Run `code` in a new session whose clock is fixed at `now`. It may call `functions` by name."""
    deadline, output = time.monotonic() + MAX_TOTAL_SECONDS, CollectString(MAX_OUTPUT_BYTES)
    limits = ResourceLimits(
        max_feed_duration_secs=MAX_EXECUTION_SECONDS,
        max_memory=MAX_MEMORY_BYTES,
        max_suspensions=MAX_HOST_CALLS,
    )
    try:
        with (
            Monty(max_processes=1, request_timeout=MAX_TOTAL_SECONDS) as pool,
            pool.checkout(limits=limits, os_policy={"datetime": now, "sleep": "zero"}) as session,
        ):
            session.feed_run(
                f"{code}\nNone",  # A trailing expression would be copied to this process, with no size limit.
                external_lookup={
                    function.__name__: _wrap_function(function, deadline) for function in functions
                },
                print_callback=output,
            )
    except MontyError as error:
        return Execution(output.output, str(error)[:_MAX_ERROR_LENGTH])
    return Execution(output.output)


def _wrap_function(function: Callable[..., Any], deadline: float) -> Callable[..., Any]:
    validated_function = validate_call(config=ConfigDict(hide_input_in_errors=True))(function)

    def call_function(*arguments: Any, **keywords: Any) -> Any:
        if time.monotonic() > deadline:
            raise TimeoutError(f"The code exceeded the total time limit of {MAX_TOTAL_SECONDS:g} seconds.")
        return validated_function(*arguments, **keywords)

    return call_function
