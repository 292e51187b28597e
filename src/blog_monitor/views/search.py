"""The view of search results."""

from datetime import tzinfo

from blog_monitor.core.i18n import format_count, tr
from blog_monitor.services.search import SearchResult
from blog_monitor.views.blocks import Line, Table, View, format_timestamp


def build_search_view(result: SearchResult, timezone: tzinfo | None) -> View:
    if not result.hits:
        return [Line(tr("No stored post matches.", "没有符合条件的文章。"))]
    rows = [
        (
            f"#{hit.post.id} {hit.post.title}",
            f"{hit.post.blog}, {format_timestamp(hit.post.date, timezone)[:10]}",
            hit.post.link,
            hit.snippet,
        )
        for hit in result.hits
    ]
    footer = tr(format_count(result.total, "post"), f"共 {result.total} 篇文章")
    if len(rows) < result.total:
        footer += tr(
            f", {len(rows)} shown. For more, use --limit.",
            f"，已显示 {len(rows)} 篇。可用 --limit 显示更多。",
        )
    headers = ["", tr("Blog", "博客"), tr("Link", "链接"), tr("Text", "正文")]
    return [Table(headers, rows, stacked=True), Line(footer, "dim")]
