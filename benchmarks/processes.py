"""Times a command as a whole process."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import psutil

COMMAND = str(Path(sys.executable).with_name("blog-monitor"))


@dataclass(frozen=True)
class ProcessResult:
    seconds: float
    megabytes: float  # Peak resident memory, child processes included.
    stdout: str


def run_process(command: Sequence[str], directory: str, *, track_memory: bool = False) -> ProcessResult:
    """Run in a clean environment, so that no real channel or proxy is used."""
    environment = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    environment |= {"BLOG_MONITOR_HOME": directory, "HOME": directory, "PYTHONUTF8": "1"}
    with TemporaryFile("w+", encoding="utf-8") as stdout:
        start_time, peak_bytes = time.perf_counter(), 0
        process = psutil.Popen(command, cwd=directory, env=environment, stdout=stdout, stderr=subprocess.PIPE)
        while track_memory and process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                process_tree = (process, *process.children())
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in process_tree))
            time.sleep(0.05)
        _, stderr = process.communicate()
        seconds = time.perf_counter() - start_time
        assert process.returncode == 0, stderr.decode()[-2000:]
        stdout.seek(0)
        return ProcessResult(seconds, peak_bytes / 1e6, stdout.read())
