"""The options that select feeds and that change their rules."""

from collections.abc import Callable
from typing import Any, cast

import click

from blog_monitor.core.i18n import tr
from blog_monitor.core.text import format_single_line
from blog_monitor.services.subscriptions import FeedOptionChanges
from blog_monitor.settings.variables import split_list

Command = Callable[..., Any]


def _build_list_option(flag: str, name: str, help_text: str) -> Callable[[Command], Command]:
    return click.option(flag, name, multiple=True, metavar="A,B", help=help_text)


def _apply_decorators(command: Command, *decorators: Callable[[Command], Command]) -> Command:
    for decorator in reversed(decorators):
        command = decorator(command)
    return command


def add_rule_options(command: Command) -> Command:
    return _apply_decorators(
        command,
        click.option(
            "--interests", help=tr("Your interests, in natural language.", "用一句话说明你想看哪些内容。")
        ),
        _build_list_option(
            "--include",
            "include",
            tr("Skip posts with none of these keywords.", "只保留含有任一关键词的文章。"),
        ),
        _build_list_option(
            "--exclude", "exclude", tr("Skip posts with any of these keywords.", "跳过含有任一关键词的文章。")
        ),
    )


def add_feed_options(command: Command) -> Command:
    return _apply_decorators(
        command,
        click.option(
            "--title", help=tr("A title to use instead of the feed's.", "自定义名称，代替订阅源自带的名称。")
        ),
        _build_list_option("--tag", "tags", tr("Set the tags.", "设置标签。")),
        add_rule_options,
        _build_list_option("--channel", "channels", tr("Send to these channels only.", "只发送到这些渠道。")),
    )


def add_selector_options(*tag_flags: str) -> Callable[[Command], Command]:
    """Add the parameters `queries`, `selected_tag` and `failing`, which are the fields of a FeedSelector."""
    return lambda command: _apply_decorators(
        command,
        click.argument("queries", metavar="[FEED]...", nargs=-1),
        click.option(
            *tag_flags,
            "selected_tag",
            metavar="TAG",
            help=tr("Select the feeds with this tag.", "选择带有这个标签的订阅源。"),
        ),
        click.option("--failing", is_flag=True, help=tr("Select the failing feeds.", "选择出错的订阅源。")),
    )


def parse_option_changes(
    interests: str | None, title: str | None = None, **list_options: tuple[str, ...]
) -> FeedOptionChanges:
    """Return only the options that are on the command line."""
    changes = cast(
        FeedOptionChanges,
        {name: split_list(",".join(values)) for name, values in list_options.items() if values},
    )
    if interests is not None:
        changes["interests"] = interests.strip()
    if title is not None:
        changes["title"] = format_single_line(title)
    return changes
