"""The views of subscriptions and of the status."""

import time
from collections.abc import Sequence
from datetime import UTC, tzinfo

from blog_monitor.core.i18n import format_count, tr
from blog_monitor.core.redaction import mask_url_secrets
from blog_monitor.services.opml import ImportResult
from blog_monitor.services.status import ChannelStatus, Status
from blog_monitor.services.subscriptions import AddResult
from blog_monitor.sources.discovery import DiscoveredFeed
from blog_monitor.store.feeds import Feed, FeedOptions
from blog_monitor.views.blocks import Line, Table, View, format_timestamp
from blog_monitor.views.check import format_no_feeds_hint

MAX_FAILING_FEEDS = 20
MAX_PREVIEW_TITLES = 5


def build_list_view(feeds: Sequence[Feed], timezone: tzinfo | None = None) -> View:
    if not feeds:
        return [Line(format_no_feeds_hint())]
    rows = [
        (
            feed.options.title or feed.title,
            mask_url_secrets(feed.url),
            ", ".join(feed.options.tags),
            format_rules(feed.options),
            _format_state(feed, timezone),
        )
        for feed in feeds
    ]
    total_line = Line(tr(format_count(len(rows), "feed"), f"共 {len(rows)} 个订阅源"), "dim")
    headers = [tr("Blog", "博客"), "URL", tr("Tags", "标签"), tr("Rules", "规则"), tr("State", "状态")]
    view: list[Line | Table] = [Table(headers, rows), total_line]
    if named_count := sum(not feed.subscribed for feed in feeds):
        text = tr(
            f"{named_count} of them named only in rss_link or BLOG_MONITOR_FEEDS.",
            f"其中 {named_count} 个不是用 `add` 添加的，而是来自 rss_link 或 BLOG_MONITOR_FEEDS。",
        )
        view.append(Line(text, "dim"))
    return view


def _format_state(feed: Feed, timezone: tzinfo | None) -> str:
    if not (pause := feed.get_active_pause(time.time())):
        return tr("failing", "出错") if feed.failure else ""
    end = format_timestamp(pause.ends_at, timezone)
    return tr(f"paused until {end}", f"暂停至 {end}") if end else tr("paused", "已暂停")


def format_no_failing_feeds() -> str:
    return tr("No feed is failing.", "没有出错的订阅源。")


def format_rules(options: FeedOptions) -> str:
    parts = [f"+{keyword}" for keyword in options.include] + [f"-{keyword}" for keyword in options.exclude]
    parts += [f"“{options.interests}”"] if options.interests else []
    return " ".join(parts + [f"→{name}" for name in options.channels])


def build_add_view(result: AddResult) -> View:
    name, url = result.feed.name, mask_url_secrets(result.feed.url)
    if result.was_subscribed:
        view = [Line(tr(f"Already subscribed to {name} ({url}).", f"已经订阅过 {name}（{url}）。"))]
        if result.feed.get_active_pause(time.time()):
            view.append(
                Line(
                    tr("It is paused: see blog-monitor resume.", "它已暂停，可用 blog-monitor resume 恢复。")
                )
            )
    else:
        description = _describe_source(result.source)
        view = [Line(tr(f"Subscribed to {name}: {description}", f"已订阅 {name}：{description}"), "success")]
    if result.source.kind == "page":
        view += [Line(f"  {entry.title}") for entry in result.source.document.entries[:MAX_PREVIEW_TITLES]]
        hint = tr(
            "If these are not its posts, run add again with --selector CSS.",
            "如果这些不是你要的文章，请加上 --selector CSS 重新运行 add。",
        )
        view.append(Line(hint, "dim"))
    if not result.was_subscribed and result.feed.first_success_at is None:
        view.append(
            Line(tr("The next check announces its newest post.", "下次检查会通知它最新的一篇。"), "dim")
        )
    return view


def build_discovery_view(source: DiscoveredFeed) -> View:
    description = _describe_source(source)
    rows = [
        (format_timestamp(entry.published, UTC)[:10], entry.title, entry.link)
        for entry in source.document.entries
    ]
    return [
        Line(tr(f"Dry run, not subscribed: {description}", f"试运行，未订阅：{description}")),
        Table([tr("Date", "日期"), tr("Title", "标题"), tr("Link", "链接")], rows),
    ]


def _describe_source(source: DiscoveredFeed) -> str:
    url, post_count = mask_url_secrets(source.url), len(source.document.entries)
    if source.method == "page":
        return tr(
            f"found a list of {format_count(post_count, 'post')} on the page {url}",
            f"在页面 {url} 上找到文章列表，共 {post_count} 篇文章",
        )
    method_suffix = {
        "feed": "",
        "rule": tr(", the platform's feed URL", "（该平台的订阅源 URL）"),
        "link": tr(", linked from the page", "（来自页面中的链接）"),
        "path": tr(", a common feed path", "（常见的订阅源路径）"),
        "root": tr(", the whole site's feed", "（整个网站的订阅源）"),
    }[source.method]
    return tr(
        f"found a feed with {format_count(post_count, 'post')} at {url}{method_suffix}",
        f"找到订阅源 {url}{method_suffix}，共 {post_count} 篇文章",
    )


def build_import_view(result: ImportResult) -> View:
    added_count, existing_count, invalid_count = (
        result.added_count,
        result.existing_count,
        result.invalid_count,
    )
    text = tr(
        f"Imported {format_count(added_count, 'feed')}. Posts published from now on will be announced.",
        f"已导入 {added_count} 个订阅源。从现在起发布的文章都会通知。",
    )
    view = [Line(text, "success")]
    if existing_count:
        view.append(
            Line(tr(f"Already subscribed: {existing_count}.", f"另有 {existing_count} 个此前已订阅。"))
        )
    if invalid_count:
        view.append(
            Line(
                tr(
                    f"Ignored, with no http(s) URL: {invalid_count}.",
                    f"有 {invalid_count} 项不是 http(s) URL，未导入。",
                )
            )
        )
    return view


def build_status_view(status: Status, timezone: tzinfo | None) -> View:
    failing_feeds = [feed for feed in status.feeds if feed.failure]
    feed_count, last_check = status.feed_count, format_timestamp(status.checked_at, timezone)
    headline = tr(
        f"{format_count(feed_count, 'active feed')}, {len(failing_feeds)} failing. "
        f"Last check: {last_check or 'never'}.",
        f"共 {feed_count} 个订阅源，{len(failing_feeds)} 个出错。上次检查：{last_check or '尚未检查'}。",
    )
    view: list[Line | Table] = [Line(headline, "error" if failing_feeds else "plain")]
    if count := sum(bool(feed.get_active_pause(time.time())) for feed in status.feeds):
        view.append(Line(tr(f"Paused: {format_count(count, 'feed')}.", f"其中 {count} 个已暂停。")))
    if status.network_failure:
        view.append(Line(status.network_failure.error, "error"))
    if status.interests:
        view.append(Line(tr(f"Interests: {status.interests}", f"兴趣：{status.interests}")))
    view.append(Line(""))
    if status.channels:
        headers = [
            tr("Channel", "渠道"),
            tr("State", "状态"),
            tr("Pending", "待发"),
            tr("Next attempt", "下次发送"),
            tr("Last sent", "上次发送"),
        ]
        view.append(Table(headers, [_build_channel_row(channel, timezone) for channel in status.channels]))
        view += [
            Line(f"{channel.name}: {channel.error}", "error") for channel in status.channels if channel.error
        ]
    else:
        view.append(
            Line(
                tr(
                    "No channel is configured: notifications are only printed.",
                    "尚未设置通知渠道：通知只会显示出来。",
                )
            )
        )
    view += [Line(f"{tag} → {', '.join(channel_names)}") for tag, channel_names in status.routes.items()]
    return [*view, *build_failing_feeds_view(failing_feeds, timezone)]


def _build_channel_row(channel: ChannelStatus, timezone: tzinfo | None) -> list[str]:
    state = tr("failing", "出错") if channel.error else tr("ok", "正常")
    return [
        channel.name,
        state,
        str(channel.pending_count),
        format_timestamp(channel.next_attempt_at, timezone),
        format_timestamp(channel.sent_at, timezone),
    ]


def build_failing_feeds_view(
    failing_feeds: Sequence[Feed], timezone: tzinfo | None, limit: int | None = MAX_FAILING_FEEDS
) -> View:
    rows = []
    for feed in failing_feeds[:limit]:
        if failure := feed.failure:
            next_attempt = (
                format_timestamp(failure.not_before, timezone)
                if failure.not_before
                else tr("next check", "下次检查时")
            )
            next_attempt = (
                tr("only when passed to check", "仅在 check 中指定时") if failure.gone else next_attempt
            )
            if feed.get_active_pause(time.time()):
                next_attempt = _format_state(feed, timezone)
            rows.append(
                (
                    feed.name,
                    mask_url_secrets(feed.url),
                    failure.error,
                    format_timestamp(failure.since, timezone),
                    next_attempt,
                )
            )
    headers = [
        tr("Feed", "订阅源"),
        "URL",
        tr("Error", "错误"),
        tr("Since", "始于"),
        tr("Next attempt", "下次尝试"),
    ]
    view: list[Line | Table] = [Table(headers, rows, stacked=True)] if rows else []
    if omitted_count := len(failing_feeds) - len(rows):
        text = tr(
            f"…and {omitted_count} more: blog-monitor list --failing",
            f"……还有 {omitted_count} 个：blog-monitor list --failing",
        )
        view.append(Line(text, "dim"))
    return view
