"""The serve and mcp commands."""

from collections.abc import Iterator
from contextlib import contextmanager

import click

from blog_monitor.cli.check import create_watcher, interval_option, stop_on_signal
from blog_monitor.cli.options import format_examples, model_option
from blog_monitor.core.errors import SettingsError
from blog_monitor.core.i18n import tr
from blog_monitor.core.progress import is_notebook
from blog_monitor.settings import load_settings


@click.command(
    help=tr(
        "Run watch with a web page for posts, feeds and status.",
        "定时检查，并提供查看文章、订阅和状态的网页。",
    ),
    epilog=format_examples("serve", "serve --port 8080 --model none"),
)
@click.option(
    "--host", default="127.0.0.1", show_default=True, help=tr("Interface to listen on.", "监听的地址。")
)
@click.option(
    "--port",
    default=8765,
    show_default=True,
    type=click.IntRange(0, 65535),
    help=tr("TCP port.", "监听的端口。"),
)
@interval_option
@model_option
async def serve(host: str, port: int, interval: float, model: str | None) -> None:
    with _require_extra("serve", "web"):
        from blog_monitor.web.app import serve_app
    with stop_on_signal():
        await serve_app(create_watcher(interval, model), host, port)


@click.command(
    help=tr("Serve other assistants over MCP, on stdio.", "通过标准输入输出，为其他 AI 助手提供 MCP 服务。"),
    epilog=format_examples("mcp"),
)
async def mcp() -> None:
    with _require_extra("mcp", "mcp"):
        from blog_monitor.mcp_server.server import create_server
    load_settings()  # Invalid settings fail at start-up, where clients show stderr.
    await create_server().run_stdio_async()


@contextmanager
def _require_extra(command_name: str, extra: str) -> Iterator[None]:
    if is_notebook():
        raise SettingsError(
            tr(
                f"{command_name} does not run in a notebook. Run it in a terminal.",
                f"{command_name} 不能在笔记本中运行，请在终端中运行。",
            )
        )
    try:
        yield
    except ImportError as error:
        raise SettingsError(
            tr(
                f'{command_name} needs {error.name}. In the checkout, run: pip install ".[{extra}]"',
                f'{command_name} 需要 {error.name}。请在项目目录中运行：pip install ".[{extra}]"',
            )
        ) from None
