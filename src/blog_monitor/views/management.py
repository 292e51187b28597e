"""The views of changes to several feeds, and of tags."""

from collections.abc import Sequence
from datetime import tzinfo

from blog_monitor.core.i18n import format_count, tr
from blog_monitor.core.redaction import mask_url_secrets
from blog_monitor.services.tags import TagSummary
from blog_monitor.store.feeds import Feed
from blog_monitor.views.blocks import Line, Table, View, format_timestamp
from blog_monitor.views.feeds import format_no_failing_feeds, format_rules


def _describe_feed(feed: Feed) -> str:
    url = mask_url_secrets(feed.url)
    return url if feed.name == url else tr(f"{feed.name} ({url})", f"{feed.name}（{url}）")


def _build_change_view(feeds: Sequence[Feed], template: str) -> View:
    """`template` has a {} for the one feed, or for the count of feeds, which are then listed."""
    if not feeds:
        return [Line(format_no_failing_feeds())]
    if len(feeds) == 1:
        return [Line(template.format(_describe_feed(feeds[0])))]
    count = tr(format_count(len(feeds), "feed"), f"{len(feeds)} 个订阅源")
    return [*(Line(f"  {_describe_feed(feed)}", "dim") for feed in feeds), Line(template.format(count))]


def build_remove_view(feeds: Sequence[Feed]) -> View:
    return _build_change_view(feeds, tr("Unsubscribed from {}.", "已取消订阅 {}。"))


def build_pause_view(feeds: Sequence[Feed], until: float | None, timezone: tzinfo | None) -> View:
    if end := format_timestamp(until, timezone):
        return _build_change_view(feeds, tr(f"Paused {{}} until {end}.", f"已暂停 {{}}，将于 {end} 恢复。"))
    return _build_change_view(
        feeds, tr("Paused {}. To undo it: blog-monitor resume", "已暂停 {}。可用 blog-monitor resume 恢复。")
    )


def build_resume_view(feeds: Sequence[Feed]) -> View:
    if not feeds:
        return [Line(tr("No selected feed is paused.", "所选的订阅源都没有暂停。"))]
    return _build_change_view(
        feeds,
        tr(
            "Resumed {}. Posts published from now on will be announced.",
            "已恢复 {}。从现在起发布的文章都会通知。",
        ),
    )


def build_tags_view(summaries: Sequence[TagSummary]) -> View:
    if not summaries:
        return [
            Line(
                tr(
                    "There are no tags. To add one: blog-monitor set FEED --tag TAG",
                    "还没有标签。可用 blog-monitor set 订阅源 --tag 标签 来添加。",
                )
            )
        ]
    rows = [(summary.name, str(summary.feed_count), format_rules(summary.rules)) for summary in summaries]
    return [Table([tr("Tag", "标签"), tr("Feeds", "订阅源数"), tr("Rules", "规则")], rows)]
