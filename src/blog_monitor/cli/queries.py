"""The status, why and skipped commands."""

import time

import click

from blog_monitor.cli.options import format_examples, json_option, print_json
from blog_monitor.core.i18n import tr
from blog_monitor.core.report import serialize_delivery_result
from blog_monitor.services import posts
from blog_monitor.services.notifications import send_post
from blog_monitor.services.status import get_status, serialize_status
from blog_monitor.settings import Settings, load_settings
from blog_monitor.store.history import PostHistory
from blog_monitor.views import show_view
from blog_monitor.views.check import build_delivery_lines
from blog_monitor.views.feeds import build_status_view
from blog_monitor.views.posts import (
    build_history_view,
    build_not_found_view,
    build_skipped_view,
)


@click.command(
    help=tr("Show feeds, channels and pending notifications.", "查看订阅源、渠道和待发通知的状态。"),
    epilog=format_examples("status", "status --json"),
)
@json_option
def status(as_json: bool) -> None:
    settings = load_settings()
    current_status = get_status(settings, time.time())
    if as_json:
        print_json(serialize_status(current_status))
    else:
        show_view(build_status_view(current_status, settings.timezone))


@click.command(
    help=tr(
        "Show the decision and deliveries of a post, by its title, link or #ID.",
        "按标题、链接或 #编号 查找文章，说明它的处理经过。",
    ),
    epilog=format_examples("why 'rain barrels'", "why '#12' --send"),
)
@click.argument("text", nargs=-1, required=True)
@click.option("--send", is_flag=True, help=tr("Send it now.", "立即发送这篇文章。"))
@json_option
def why(text: tuple[str, ...], send: bool, as_json: bool) -> int:
    settings = load_settings()
    now = time.time()
    matches = posts.find_posts(settings, " ".join(text))
    if send and matches:
        return _send_matching_post(settings, matches, as_json)
    if as_json:
        print_json(list(map(posts.serialize_post_history, matches)))
    elif matches:
        show_view(build_history_view(matches, posts.get_due_times(settings, now), settings.timezone, now))
    else:
        show_view(build_not_found_view(get_status(settings, now), settings.timezone))
    return 0 if matches else 1


def _send_matching_post(settings: Settings, matches: list[PostHistory], as_json: bool) -> int:
    results = send_post(settings, posts.select_post_to_send(matches))
    if as_json:
        print_json(list(map(serialize_delivery_result, results)))
    else:
        show_view(list(build_delivery_lines(results, settings.timezone)))
    return int(any(result.error for result in results))


@click.command(
    help=tr("List the posts that were skipped, latest first.", "列出被跳过的文章，最近的在前。"),
    epilog=format_examples("skipped --limit 100"),
)
@click.option(
    "--limit",
    default=20,
    show_default=True,
    type=click.IntRange(1, 100_000),
    help=tr("Maximum number of posts.", "最多显示的条数。"),
)
@click.option(
    "--all",
    "show_all",
    is_flag=True,
    help=tr("List similar posts individually, without grouping.", "逐条列出同类文章，不合并显示。"),
)
@json_option
def skipped(limit: int, show_all: bool, as_json: bool) -> None:
    settings = load_settings()
    matches = posts.list_skipped_posts(settings, limit, group=not show_all)
    if as_json:
        print_json(list(map(posts.serialize_post_history, matches)))
    else:
        show_view(build_skipped_view(matches, settings.timezone))
