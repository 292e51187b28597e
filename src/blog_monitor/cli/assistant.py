"""The ask, chat, actions and pair-hue commands."""

import io
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from blog_monitor.assistant.views import build_answer_view, build_audit_log_view
from blog_monitor.cli.options import format_examples, json_option, model_option, print_json
from blog_monitor.core.i18n import tr
from blog_monitor.core.progress import print_status
from blog_monitor.core.signals import interruptible
from blog_monitor.services import conversation
from blog_monitor.services.configuration import save_variables
from blog_monitor.settings import load_settings
from blog_monitor.views import show_view
from blog_monitor.views.blocks import sanitize_output

if TYPE_CHECKING:
    from blog_monitor.assistant.session import Assistant

_yes_option = click.option("-y", "--yes", is_flag=True, help=tr("Confirm its actions.", "自动确认它的操作。"))
_verbose_option = click.option("-v", "--verbose", is_flag=True, help=tr("Show its steps.", "显示每一步。"))


@click.command(
    help=tr("Send the assistant a request in natural language.", "用自然语言向助手提出请求。"),
    epilog=format_examples(
        "ask 'What did I miss about Rust this week?'", "ask --yes 'Follow blog.example.com'"
    ),
)
@click.argument("text", nargs=-1, required=True)
@model_option
@_yes_option
@_verbose_option
@json_option
async def ask(text: tuple[str, ...], model: str | None, yes: bool, verbose: bool, as_json: bool) -> int:
    from blog_monitor.assistant.confirmation import create_confirm_callback
    from blog_monitor.assistant.reply import serialize_reply
    from blog_monitor.assistant.session import Assistant

    is_interactive = bool(sys.stdin and sys.stdin.isatty())
    confirm = create_confirm_callback(_read_line if is_interactive else lambda prompt: None, auto_confirm=yes)
    reply = await Assistant(load_settings(model=model), confirm).ask(" ".join(text))
    if as_json:
        print_json(serialize_reply(reply))
    else:
        show_view(build_answer_view(reply, steps=verbose))
    return 0 if reply.ok else 1


@click.command(
    help=tr(
        "Chat with the assistant. The history is saved; /clear deletes it and /quit exits.",
        "与助手对话。对话记录会保存；/clear 清空，/quit 退出。",
    ),
    epilog=format_examples("chat", "chat --clear"),
)
@model_option
@_yes_option
@_verbose_option
@click.option("--clear", is_flag=True, help=tr("Delete the history and exit.", "清空对话记录后退出。"))
async def chat(model: str | None, yes: bool, verbose: bool, clear: bool) -> None:
    settings = load_settings(model=model)

    def clear_history() -> None:
        conversation.clear_conversation(settings)
        print_status(tr("The conversation history is deleted.", "对话记录已清空。"))

    if clear:
        return clear_history()
    from blog_monitor.assistant.confirmation import create_confirm_callback
    from blog_monitor.assistant.session import Assistant

    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")
    with suppress(ImportError):
        import readline  # noqa: F401 (It gives input() line editing.)
    assistant = Assistant(settings, create_confirm_callback(_read_line, auto_confirm=yes), use_history=True)
    while (line := _read_line("> ")) is not None and (line := line.strip()) not in ("/quit", "/exit"):
        if line == "/clear":
            clear_history()
        elif line:
            await _print_answer(assistant, line, verbose)
    return None


async def _print_answer(assistant: "Assistant", line: str, verbose: bool) -> None:
    from blog_monitor.assistant.session import InvalidRequestError

    streamed_text = ""

    def print_chunk(chunk: str) -> None:
        nonlocal streamed_text
        streamed_text = "" if chunk == "\n" else streamed_text + chunk
        click.echo(sanitize_output(chunk), nl=False)

    try:
        reply = await assistant.ask(line, print_chunk)
    except InvalidRequestError as error:
        return print_status(str(error))
    is_continuation = bool(streamed_text) and reply.answer.startswith(streamed_text)
    if streamed_text:
        click.echo(sanitize_output(reply.answer[len(streamed_text) :]) if is_continuation else "")
    return show_view(build_answer_view(reply, steps=verbose, with_answer=not is_continuation))


def _read_line(prompt: str) -> str | None:
    is_terminal = sys.stdout.isatty()
    if not is_terminal:  # Keep prompts out of redirected stdout.
        click.echo(prompt, nl=False, err=True)
    try:
        with interruptible():
            return input(prompt if is_terminal else "")
    except EOFError:
        print_status("")
        return None


@click.command(
    help=tr(
        "Show the audit log of the assistant's executed and refused actions.",
        "查看助手执行过或被拒绝的操作。",
    ),
    epilog=format_examples("actions", "actions --limit 100 --json"),
)
@click.option(
    "--limit",
    default=20,
    type=click.IntRange(1, 1_000_000),
    help=tr("Maximum number of records.", "最多显示的条数。"),
)
@json_option
def actions(limit: int, as_json: bool) -> None:
    settings = load_settings()
    logged_actions = conversation.list_actions(settings, limit)
    if as_json:
        print_json([conversation.serialize_action(action) for action in logged_actions])
    else:
        show_view(build_audit_log_view(logged_actions, settings.timezone))


@click.command(
    "pair-hue",
    help=tr(
        "Pair with a Philips Hue bridge. Press its button first.",
        "与飞利浦 Hue 网桥配对。请先按下网桥上的按钮。",
    ),
    epilog=format_examples("pair-hue 192.168.1.20"),
)
@click.argument("address")
def pair_hue(address: str) -> None:
    from blog_monitor.assistant.hue import pair_bridge

    env_path = save_variables(load_settings(), pair_bridge(address))
    print_status(
        tr(
            f"Paired. The key and the certificate's fingerprint are in {env_path}.",
            f"配对成功。密钥和证书指纹已存入 {env_path}。",
        )
    )
