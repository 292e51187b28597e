"""The search command."""

import time

import click

from blog_monitor.cli.options import format_examples, json_option, print_json
from blog_monitor.core.i18n import tr
from blog_monitor.services.dates import parse_time
from blog_monitor.services.search import MAX_LIMIT, search_posts, serialize_search_result
from blog_monitor.settings import load_settings
from blog_monitor.views import show_view
from blog_monitor.views.search import build_search_view


@click.command(
    help=tr(
        "Find stored posts that contain all the words; without TEXT, list the latest.",
        "搜索含有全部词语的已收录文章；不写 TEXT 则列出最新的文章。",
    ),
    epilog=format_examples("search postgres vacuum", "search 数据库 --tag tech --since 30d"),
)
@click.argument("text", nargs=-1)
@click.option("--feed", help=tr("Only this feed, by its URL or title.", "只搜索这个订阅源（URL 或名称）。"))
@click.option("--tag", help=tr("Only feeds with this tag.", "只搜索带有这个标签的订阅源。"))
@click.option(
    "--since",
    metavar="DATE",
    help=tr(
        "Only posts since a date (2027-03-01) or within a duration (7d).",
        "只搜索某日（2027-03-01）以来或最近一段时间（7天）的文章。",
    ),
)
@click.option(
    "--limit",
    default=20,
    show_default=True,
    type=click.IntRange(1, MAX_LIMIT),
    help=tr("Maximum number of posts.", "最多显示的条数。"),
)
@json_option
def search(
    text: tuple[str, ...], feed: str | None, tag: str | None, since: str | None, limit: int, as_json: bool
) -> None:
    settings = load_settings()
    start_time = None if since is None else parse_time(since, settings.timezone, time.time())
    result = search_posts(settings, " ".join(text), feed=feed, tag=tag, since=start_time, limit=limit)
    if as_json:
        print_json(serialize_search_result(result))
    else:
        show_view(build_search_view(result, settings.timezone))
