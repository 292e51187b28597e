"""Runs a check in its own process, which SIGKILLs itself at a chosen boundary.

A boundary is the point before any SQL statement that writes, and before any bytes are sent.
"""

import asyncio
import multiprocessing
import os
import signal
import socket
import sqlite3
import time
from pathlib import Path

from blog_monitor.monitor import check
from blog_monitor.settings import load_settings

_process_context = multiprocessing.get_context("forkserver")
_PRELOADED_MODULES = ["monitor", "sources.feed.parser", "sources.feed.xml_feed"]
_process_context.set_forkserver_preload(
    [
        *(f"blog_monitor.{name}" for name in _PRELOADED_MODULES),
        "filelock",
        "pytest",
        "tests.monitor.preload_templates",
    ]
)


def run_check_until_boundary(boundary, now):
    """Return whether the check was killed, and the boundaries passed: SQL verbs and port numbers."""
    log_path = Path("boundaries.log").absolute()
    process = _process_context.Process(target=_run_child, args=(dict(os.environ), log_path, boundary, now))
    process.start()
    process.join(60)
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0, log_path.read_text().split()


def is_send_unrecorded(passed_boundaries, service):
    """Return whether the process called `service` and was killed before committing the outcome."""
    port = service.url.rpartition(":")[2]
    return (
        port in passed_boundaries
        and "COMMIT" not in passed_boundaries[len(passed_boundaries) - passed_boundaries[::-1].index(port) :]
    )


def _run_child(environ, log_path, boundary, now):
    os.environ.clear()
    os.environ.update(environ)
    os.chdir(log_path.parent)
    log_file = log_path.open("w", buffering=1)
    boundary_indices = iter(range(10**9))

    def pass_boundary(name):
        if next(boundary_indices) == boundary:
            os.kill(os.getpid(), signal.SIGKILL)
        log_file.write(f"{name}\n")

    def connect(*arguments, original=sqlite3.connect, **options):
        connection = original(*arguments, **options)
        connection.set_trace_callback(
            lambda sql: (
                sql.split()[0] in ("SELECT", "PRAGMA", "--") or pass_boundary(sql.split()[0].rstrip(";"))
            )
        )
        return connection

    def sendall(self, data, original=socket.socket.sendall):
        pass_boundary(self.getpeername()[1])
        return original(self, data)

    sqlite3.connect, socket.socket.sendall, time.sleep = connect, sendall, lambda seconds: None
    asyncio.run(check(load_settings(), clock=lambda: now))
