"""Worker processes for CPU-bound calls made from many threads.

multiprocessing does not fit: `fork` is unsafe with threads running, and the other start methods execute the
user's script again, which would start a second check. These workers exit when the parent does.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

# The notebook's package is importable only through the parent's sys.path.
_WORKER_SCRIPT = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve_calls; serve_calls()"
_PIPE_BYTES = 2**19  # Holds a typical call, since each read or write waits for the GIL again.


class WorkerError(Exception):
    """The worker could not be started, or exited. The caller can make the call itself."""


class ProcessPool:
    def __init__(self, worker_count: int) -> None:
        # None is a slot whose worker has not been started.
        self._idle_workers: SimpleQueue[subprocess.Popen[bytes] | None] = SimpleQueue()
        self._workers: list[subprocess.Popen[bytes]] = []
        self._is_closed = False
        for _ in range(worker_count):
            self._idle_workers.put(None)

    def close(self) -> None:
        self._is_closed = True
        for worker in self._workers:
            worker.kill()
            with suppress(OSError), worker:  # Closes the pipes and reaps the process.
                pass

    def call_function[T](self, function: Callable[..., T], *arguments: Any) -> T:
        """Run a module-level `function` on the next idle worker, and return its result."""
        worker = self._idle_workers.get()
        try:
            worker = worker or self._start_worker()
            assert worker.stdin and worker.stdout
            pickle.dump((function, arguments), worker.stdin)
            worker.stdin.flush()
            result: T = pickle.load(worker.stdout)
            return result
        except (OSError, EOFError, ValueError, pickle.UnpicklingError) as error:
            raise WorkerError from error
        finally:
            self._idle_workers.put(worker)

    def _start_worker(self) -> subprocess.Popen[bytes]:
        if self._is_closed:
            raise WorkerError
        worker = subprocess.Popen(
            [sys.executable, "-P", "-c", _WORKER_SCRIPT, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=_PIPE_BYTES,
            pipesize=_PIPE_BYTES,
        )
        self._workers.append(worker)
        return worker


def count_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def serve_calls() -> None:
    """The worker's loop. It ends with EOFError when the parent closes the pipe."""
    while True:
        function, arguments = pickle.load(sys.stdin.buffer)
        pickle.dump(function(*arguments), sys.stdout.buffer)
        sys.stdout.buffer.flush()
