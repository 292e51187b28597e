"""The command group, which imports each command's module on demand, and the completion command."""

from importlib import import_module

import click

from blog_monitor import __version__
from blog_monitor.cli.options import format_examples
from blog_monitor.core.i18n import tr

# Command name: module and attribute, in the order of the help text.
_COMMAND_LOCATIONS = {
    "check": ("check", "check"),
    "watch": ("check", "watch"),
    "add": ("subscriptions", "add"),
    "remove": ("subscriptions", "remove"),
    "list": ("subscriptions", "list_feeds"),
    "set": ("subscriptions", "set_options"),
    "pause": ("pauses", "pause"),
    "resume": ("pauses", "resume"),
    "tag": ("tags", "tag"),
    "route": ("subscriptions", "route"),
    "export": ("subscriptions", "export"),
    "status": ("queries", "status"),
    "search": ("search", "search"),
    "why": ("queries", "why"),
    "skipped": ("queries", "skipped"),
    "like": ("ratings", "like"),
    "dislike": ("ratings", "dislike"),
    "ask": ("assistant", "ask"),
    "chat": ("assistant", "chat"),
    "actions": ("assistant", "actions"),
    "pair-hue": ("assistant", "pair_hue"),
    "test-notify": ("channels", "send_test_messages"),
    "doctor": ("doctor", "doctor"),
    "drop-channel": ("channels", "drop_channel"),
    "backup": ("backup", "backup"),
    "restore": ("backup", "restore"),
    "serve": ("servers", "serve"),
    "mcp": ("servers", "mcp"),
    "completion": ("group", "completion"),
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMAND_LOCATIONS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Override click, which truncates descriptions at a space and so drops Chinese ones entirely."""
        rows = [(name, getattr(self.get_command(ctx, name), "help", "")) for name in _COMMAND_LOCATIONS]
        with formatter.section(tr("Commands", "命令")):
            formatter.write_dl(rows)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMAND_LOCATIONS:
            return None
        module_name, attribute = _COMMAND_LOCATIONS[cmd_name]
        command: click.Command = getattr(import_module(f"{__package__}.{module_name}"), attribute)
        return command


commands = LazyGroup(
    help=tr(
        "Watches blogs and notifies you of each new post, once, by e-mail and WeChat.",
        "关注博客更新，每篇新文章通过邮件和微信通知你，不漏也不重复。",
    ),
    epilog=format_examples("add blog.example.com", "test-notify", "check", "why 'part of a title'"),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
click.version_option(__version__, prog_name="blog-monitor")(commands)


@click.command(
    help=tr("Print the tab completion script for a shell.", "输出 shell 的 Tab 补全脚本。"),
    epilog=format_examples("completion bash >> ~/.bashrc"),
)
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    from click.shell_completion import get_completion_class

    if completion_class := get_completion_class(shell):
        click.echo(
            completion_class(
                context.find_root().command, {}, "blog-monitor", "_BLOG_MONITOR_COMPLETE"
            ).source()
        )
