"""The check and watch commands."""

import asyncio
import re
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from blog_monitor import monitor
from blog_monitor.cli.options import format_examples, json_option, model_option, print_json
from blog_monitor.core.i18n import tr
from blog_monitor.core.progress import print_status
from blog_monitor.core.report import Report, serialize_report
from blog_monitor.core.signals import handle_signals
from blog_monitor.settings import Settings, load_settings
from blog_monitor.views import show_view
from blog_monitor.views.blocks import Line, format_timestamp
from blog_monitor.views.check import build_check_view

if TYPE_CHECKING:
    from blog_monitor.services.watch import Watcher


@click.command(
    help=tr(
        "Check the given feeds (URLs or files), or else all subscriptions.",
        "检查指定的订阅源（URL 或文件）；不指定则检查全部订阅。",
    ),
    epilog=format_examples(
        "check", "check https://example.com/atom.xml --model none", "check --dry-run --interests Rust"
    ),
)
@click.argument("feeds", nargs=-1, metavar="[FEED]...")
@model_option
@click.option("--interests", help=tr("Your interests, for this run only.", "本次运行使用的兴趣描述。"))
@click.option("--dry-run", is_flag=True, help=tr("Send and record nothing.", "不发送，也不记录。"))
@click.option(
    "--html",
    "html_path",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help=tr("With --dry-run, write the message to this file.", "配合 --dry-run，把消息写入这个文件。"),
)
@click.option("-v", "--verbose", is_flag=True, help=tr("Show the agent's steps.", "显示智能体的每一步。"))
@click.option(
    "-q", "--quiet", is_flag=True, help=tr("Print nothing if nothing happened.", "没有动静时不输出。")
)
@json_option
async def check(
    feeds: tuple[str, ...],
    model: str | None,
    interests: str | None,
    dry_run: bool,
    html_path: Path | None,
    verbose: bool,
    quiet: bool,
    as_json: bool,
) -> int:
    if html_path and not dry_run:
        raise click.UsageError(tr("--html requires --dry-run.", "--html 需要与 --dry-run 一起使用。"))
    settings = load_settings(model=model, interests=interests)
    try:
        with _cancel_on_sigterm():
            if dry_run:
                from blog_monitor.preview import preview

                report = await preview(settings, feeds, html_path=html_path)
            else:
                report = await monitor.check(settings, feeds)
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
    if as_json:
        print_json(serialize_report(report))
    elif report.has_events or not quiet:
        show_view(build_check_view(report, settings.timezone, show_steps=verbose))
    return 0 if report.ok else 1


def _parse_interval(context: click.Context, option: click.Parameter, text: str) -> float:
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([smhd]?)", text.strip().lower())
    if not match or not float(match[1]):
        raise click.BadParameter(
            tr(
                f"{text!r} is not a duration such as 90s, 30m or 2h.",
                f"{text!r} 不是有效的时长，请写成 90s、30m 或 2h 这样的形式。",
            )
        )
    return float(match[1]) * {"s": 1, "m": 60, "h": 3600, "d": 86400}[match[2] or "m"]


interval_option = click.option(
    "--interval",
    default="30m",
    show_default=True,
    callback=_parse_interval,
    help=tr("Interval between checks.", "两次检查的间隔。"),
)


@click.command(
    help=tr("Check all subscriptions at an interval, until stopped.", "定时检查全部订阅，直到被停止。"),
    epilog=format_examples("watch", "watch --interval 10m --model none"),
)
@interval_option
@model_option
async def watch(interval: float, model: str | None) -> None:
    with stop_on_signal():
        await create_watcher(interval, model).run_checks()


def create_watcher(interval_seconds: float, model: str | None) -> "Watcher":
    from blog_monitor.services.watch import Watcher

    def show_report(report: Report, settings: Settings) -> None:
        heading = Line(format_timestamp(time.time(), settings.timezone), "dim")
        show_view([heading, *build_check_view(report, settings.timezone, show_steps=False)])

    return Watcher(lambda: load_settings(model=model), interval_seconds, show_report)


@contextmanager
def stop_on_signal() -> Iterator[None]:
    """Treat SIGTERM and Ctrl-C as a normal exit."""
    with suppress(asyncio.CancelledError, KeyboardInterrupt), _cancel_on_sigterm():
        yield
    print_status(tr("Stopped.", "已停止。"))


@contextmanager
def _cancel_on_sigterm() -> Iterator[None]:
    """Cancel the current task, so that the next check does not mistake SIGTERM for a crash of the model."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    previous_handler = signal.signal(
        signal.SIGTERM, lambda *_: task and loop.call_soon_threadsafe(task.cancel)
    )
    try:
        with handle_signals():
            yield
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
