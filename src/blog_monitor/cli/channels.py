"""The test-notify and drop-channel commands."""

import click

from blog_monitor.cli.options import format_examples, json_option, print_json
from blog_monitor.core.i18n import format_count, tr
from blog_monitor.services import notifications
from blog_monitor.settings import load_settings
from blog_monitor.views import show_view
from blog_monitor.views.blocks import Line
from blog_monitor.views.check import build_delivery_lines


@click.command(
    "test-notify",
    help=tr("Send a test message on each channel.", "向每个渠道发送一条测试消息。"),
    epilog=format_examples("test-notify"),
)
@json_option
def send_test_messages(as_json: bool) -> int:
    results = notifications.send_test_messages(load_settings())
    if as_json:
        print_json(list(map(notifications.serialize_test_result, results)))
    else:
        show_view(list(build_delivery_lines(results, None)))
    return int(any(result.error for result in results))


@click.command(
    "drop-channel",
    help=tr(
        "Stop queuing notifications for a channel whose settings you removed.",
        "某个渠道的设置删除之后，用此命令停用它，不再为它保留通知。",
    ),
    epilog=format_examples("drop-channel wechat"),
)
@click.argument("name")
def drop_channel(name: str) -> None:
    moved_count, fallback_channel = notifications.drop_channel(load_settings(), name)
    view = [Line(tr(f"Dropped the {name} channel.", f"已停用 {name} 渠道。"))]
    if moved_count:
        text = tr(
            f"{format_count(moved_count, 'post')} with no other channel will go to {fallback_channel} "
            "at the next check.",
            f"有 {moved_count} 篇文章没有在其他渠道发过，下次检查时改发到 {fallback_channel}。",
        )
        view.append(Line(text))
    show_view(view)
