"""The add, remove, list, set, route and export commands."""

import sys
from pathlib import Path
from typing import Any

import click

from blog_monitor.cli.feed_options import add_feed_options, add_selector_options, parse_option_changes
from blog_monitor.cli.options import format_examples, json_option, print_json
from blog_monitor.core.errors import MonitorError
from blog_monitor.core.i18n import format_count, tr
from blog_monitor.core.progress import is_notebook, print_status
from blog_monitor.core.redaction import mask_url_secrets
from blog_monitor.services import opml, subscriptions
from blog_monitor.services.selection import FeedSelector
from blog_monitor.settings import Settings, load_settings
from blog_monitor.settings.variables import split_list
from blog_monitor.views import show_view
from blog_monitor.views.blocks import Line, View
from blog_monitor.views.feeds import (
    build_add_view,
    build_discovery_view,
    build_failing_feeds_view,
    build_import_view,
    build_list_view,
    format_no_failing_feeds,
)
from blog_monitor.views.management import build_remove_view


@click.command(
    help=tr(
        "Subscribe to a feed, a blog or a page that lists posts, or import an OPML file.",
        "订阅一个订阅源、博客或文章列表页，或导入 OPML 文件。",
    ),
    epilog=format_examples(
        "add blog.example.com example.org --tag tech",
        "add example.edu/notices --dry-run",
        "add subscriptions.opml",
    ),
)
@click.argument("sources", metavar="URL|FILE.opml...", nargs=-1, required=True)
@add_feed_options
@click.option(
    "--selector",
    metavar="CSS",
    help=tr("Read the page's posts from the list that this names.", "用 CSS 选择器指定页面上的文章列表。"),
)
@click.option(
    "--dry-run",
    is_flag=True,
    help=tr("Show the posts found, and subscribe to nothing.", "只显示找到的文章，不订阅。"),
)
@json_option
def add(sources: tuple[str, ...], selector: str | None, dry_run: bool, as_json: bool, **options: Any) -> int:
    settings, changes = load_settings(), parse_option_changes(**options)
    sources = tuple(dict.fromkeys(sources))
    if (selector is not None or dry_run or as_json) and any(map(opml.is_opml_file, sources)):
        raise click.UsageError(
            tr(
                "--selector, --dry-run and --json need a URL, not an OPML file.",
                "--selector、--dry-run 和 --json 只适用于 URL，不适用于 OPML 文件。",
            )
        )
    subscriptions.validate_option_changes(changes, len(sources))
    documents, failure_count = [], 0
    for source in sources:
        try:
            view, document = _add_source(settings, source, selector, dry_run, changes)
        except MonitorError as error:
            if len(sources) == 1:
                raise
            failure_count += 1
            masked_source = mask_url_secrets(source)
            documents.append({"url": masked_source, "error": str(error)})
            print_status(f"{masked_source}: {str(error).removeprefix(f'{masked_source}: ')}")
            continue
        documents.append(document)
        if not as_json:
            show_view(view)
    if as_json:
        print_json(documents if len(sources) > 1 else documents[0])
    elif failure_count:
        print_status(
            tr(
                f"{failure_count} of {len(sources)} failed.",
                f"共 {len(sources)} 项，{failure_count} 项失败。",
            )
        )
    return int(failure_count > 0)


def _add_source(
    settings: Settings,
    source: str,
    selector: str | None,
    dry_run: bool,
    changes: subscriptions.FeedOptionChanges,
) -> tuple[View, dict[str, Any]]:
    """Return the view and the JSON output."""
    if opml.is_opml_file(source):
        return build_import_view(opml.import_opml(settings, Path(source), **changes)), {}
    if dry_run:
        discovered_feed = subscriptions.discover_source(settings, source, selector)
        return build_discovery_view(discovered_feed), subscriptions.serialize_source(discovered_feed)
    result = subscriptions.add_subscription(settings, source, selector, **changes)
    return build_add_view(result), subscriptions.serialize_source(result.source)


@click.command(
    help=tr("Unsubscribe from feeds, by URL, title or tag.", "按 URL、名称或标签取消订阅。"),
    epilog=format_examples("remove blog.example.com", "remove --tag news", "remove --failing"),
)
@add_selector_options("--tag", "--tagged")
def remove(queries: tuple[str, ...], selected_tag: str | None, failing: bool) -> None:
    selector = FeedSelector(queries, selected_tag, failing)
    show_view(build_remove_view(subscriptions.remove_subscriptions(load_settings(), selector)))


@click.command(
    "list",
    help=tr("List the subscriptions.", "列出全部订阅。"),
    epilog=format_examples("list --tag tech", "list --failing"),
)
@click.option("--tag", "--tagged", "tag", help=tr("List only feeds with this tag.", "只列出带有这个标签的。"))
@click.option(
    "--failing",
    is_flag=True,
    help=tr("List only failing feeds, with their errors.", "只列出出错的订阅源及其错误。"),
)
@json_option
def list_feeds(tag: str | None, failing: bool, as_json: bool) -> None:
    settings = load_settings()
    feeds = subscriptions.list_subscriptions(settings, tag=tag, failing=failing)
    if as_json:
        print_json(list(map(subscriptions.serialize_feed, feeds)))
    elif failing:
        view = build_failing_feeds_view(feeds, settings.timezone, limit=None)
        show_view(view or [Line(format_no_failing_feeds())])
    elif tag and not feeds:
        show_view([Line(tr(f"No feed has the tag “{tag}”.", f"没有订阅源带有标签“{tag}”。"))])
    else:
        show_view(build_list_view(feeds, settings.timezone))


@click.command(
    "set",
    help=tr(
        "Change feeds' title, tags, keywords, interests or channels. An empty value clears.",
        "修改订阅源的名称、标签、关键词、兴趣或渠道；传入空值即清除。",
    ),
    epilog=format_examples(
        "set blog.example.com --exclude sponsored,广告",
        "set blog.example.com --channel ''",
        "set --tagged news --channel email",
    ),
)
@add_selector_options("--tagged")
@add_feed_options
def set_options(queries: tuple[str, ...], selected_tag: str | None, failing: bool, **options: Any) -> None:
    settings, selector = load_settings(), FeedSelector(queries, selected_tag, failing)
    feeds = subscriptions.update_feeds(settings, selector, **parse_option_changes(**options))
    show_view(build_list_view(feeds, settings.timezone)[:1] if feeds else [Line(format_no_failing_feeds())])


@click.command(
    help=tr(
        "Send a tag's feeds to these channels only; with none, to all again.",
        "让某个标签的订阅源只发往指定渠道；不写渠道则恢复为全部。",
    ),
    epilog=format_examples("route news email", "route news"),
)
@click.argument("tag")
@click.argument("channels", nargs=-1)
def route(tag: str, channels: tuple[str, ...]) -> None:
    channel_names = split_list(",".join(channels))
    feed_count = subscriptions.set_route(load_settings(), tag, channel_names)
    target = ", ".join(channel_names) or tr("all channels", "全部渠道")
    text = tr(
        f"{tag} ({format_count(feed_count, 'feed')}) → {target}", f"{tag}（{feed_count} 个订阅源）→ {target}"
    )
    show_view([Line(text)])


@click.command(
    help=tr("Write the subscriptions as OPML.", "把订阅导出为 OPML。"),
    epilog=format_examples("export backup.opml"),
)
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
def export(file: Path | None) -> None:
    settings = load_settings()
    if file:
        feed_count = opml.save_opml(settings, file)
        print_status(
            tr(
                f"Wrote {format_count(feed_count, 'feed')} to {file}.",
                f"已把 {feed_count} 个订阅源写入 {file}。",
            )
        )
        return
    result = opml.export_opml(settings, mask_secrets=sys.stdout.isatty() or is_notebook())
    click.echo(result.document)
    if result.has_masked_urls:
        print_status(
            tr(
                "Tokens are masked here; export to a file to keep them.",
                "这里隐去了令牌；导出到文件可保留完整的 URL。",
            )
        )
