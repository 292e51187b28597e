"""The blog-monitor command. The notebook runs the same commands through `run_command`."""

import asyncio
import inspect
import io
import os
import sys
from collections.abc import Sequence

import click

from blog_monitor.core.errors import MonitorError, UsageError
from blog_monitor.core.i18n import get_locale_language, set_language, tr
from blog_monitor.core.progress import print_status

INTERRUPTED_EXIT_CODE = 130


def main() -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    # Help texts are translated at import time, before any settings file is read.
    language = os.environ.get("BLOG_MONITOR_LANGUAGE")
    set_language(get_locale_language({"LANG": language} if language else os.environ))
    try:
        return asyncio.run(run_command(sys.argv[1:]))
    except KeyboardInterrupt:
        print_status(
            tr(
                "Stopped. Nothing is lost: the next check resumes the work.",
                "已停止。没有内容丢失，下次检查会接着处理。",
            )
        )
        return INTERRUPTED_EXIT_CODE
    except BrokenPipeError:  # As in `blog-monitor list | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1


async def run_command(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status."""
    from blog_monitor.cli.group import commands
    from blog_monitor.core.signals import handle_signals, interruptible

    try:
        with handle_signals():
            with interruptible():
                result = commands.main(list(arguments), "blog-monitor", standalone_mode=False)
            return (await result if inspect.isawaitable(result) else result) or 0
    except click.Abort:
        raise KeyboardInterrupt from None
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except MonitorError as error:
        print_status(str(error))
        return 2 if isinstance(error, UsageError) else 1
