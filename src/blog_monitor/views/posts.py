"""The views of posts' decisions and deliveries."""

from collections.abc import Iterator, Sequence
from datetime import tzinfo

from blog_monitor.core.i18n import tr
from blog_monitor.core.scores import Rating, describe_score
from blog_monitor.services.posts import DueTimes, is_console_delivery
from blog_monitor.services.status import Status
from blog_monitor.store.history import DeliveryRecord, PostHistory
from blog_monitor.views.blocks import Line, Preformatted, Table, View, format_timestamp
from blog_monitor.views.check import build_step_blocks, format_decision_source
from blog_monitor.views.feeds import build_failing_feeds_view


def build_history_view(
    posts: Sequence[PostHistory], due_times: DueTimes, timezone: tzinfo | None, now: float
) -> View:
    return [block for post in posts for block in _build_history_blocks(post, due_times, timezone, now)]


def _build_history_blocks(
    post: PostHistory, due_times: DueTimes, timezone: tzinfo | None, now: float
) -> Iterator[Table | Preformatted]:
    decision = post.decision
    fields = [
        ("", f"#{post.id} {post.title}"),
        (tr("Blog", "博客"), post.blog),
        (tr("Link", "链接"), post.link),
        (tr("Published", "发布于"), format_timestamp(post.published, timezone)),
        (tr("Seen", "发现于"), format_timestamp(post.seen_at, timezone)),
        (tr("Decided", "判定时间"), format_timestamp(post.decided_at, timezone)),
        (tr("Decision", "决定"), _format_decision(post)),
        (tr("Edit of", "修改自"), f"#{post.original_id}" if post.original_id else ""),
        (tr("By", "判定方式"), format_decision_source(decision) if decision else ""),
        (tr("Reason", "原因"), (decision and decision.reason) or ""),
        (tr("Score", "得分"), describe_score(post.score) if post.score else ""),
        (tr("Rating", "评价"), _format_rating(post.rating) if post.rating else ""),
        (tr("Summary", "摘要"), decision.summary if decision and decision.summary_kind == "model" else ""),
    ]
    for record in post.deliveries:
        due_time = due_times.get((record.channel, record.digest_after, record.urgent), now)
        fields.append(
            (record.channel, _format_delivery(record, due_time if due_time > now else None, timezone))
        )
    if post.state != "undecided" and not post.deliveries:
        fields.append((tr("To send it", "如需发送"), f"blog-monitor why '#{post.id}' --send"))
    yield Table([name for name, _ in fields], [[value for _, value in fields]], stacked=True)
    yield from build_step_blocks(post.title, decision.steps if decision else ())


def build_rating_view(posts: Sequence[PostHistory]) -> View:
    return [Line(f"#{post.id} {post.title}: {_format_rating(post.rating)}") for post in posts]


def _format_rating(rating: Rating | None) -> str:
    if rating is None:
        return tr("rating cleared", "已清除评价")
    return tr("liked", "喜欢") if rating == "like" else tr("disliked", "不喜欢")


def _format_decision(post: PostHistory) -> str:
    if post.decision:
        return tr("send", "发送") if post.decision.decision == "send" else tr("skip", "跳过")
    return {
        "undecided": tr("none yet; the next check decides", "尚未决定，下次检查时处理"),
        "before": tr(
            "not announced: it already existed at the feed's first check", "未通知：首次检查时它已经存在"
        ),
        "archive": tr(
            "not announced: an old post that the feed added later", "未通知：这是后来才出现在订阅源里的旧文章"
        ),
    }[post.state]


def _format_delivery(record: DeliveryRecord, held_until: float | None, timezone: tzinfo | None) -> str:
    if sent_time := format_timestamp(record.sent_at, timezone):
        if is_console_delivery(record):
            return tr(
                f"only printed at {sent_time}: no channel was configured",
                f"{sent_time} 仅显示在屏幕上：当时没有设置渠道",
            )
        return tr(
            f"sent at {sent_time} (attempt {record.attempt_count})",
            f"{sent_time} 已发送（第 {record.attempt_count} 次尝试）",
        )
    if record.error:
        return tr(
            f"pending after attempt {record.attempt_count}: {record.error}",
            f"已尝试 {record.attempt_count} 次，仍在等待：{record.error}",
        )
    if due_time := format_timestamp(held_until, timezone):
        return tr(
            f"held for the digest or quiet hours, or by the channel's quota, until {due_time}",
            f"因定时汇总、免打扰时段或渠道额度，等到 {due_time} 发送",
        )
    return tr("pending; see blog-monitor status", "等待发送；可用 blog-monitor status 查看渠道状态")


def build_not_found_view(status: Status, timezone: tzinfo | None) -> View:
    last_check = format_timestamp(status.checked_at, timezone)
    text = tr(
        f"No post with that title or link has been seen. Last check: {last_check or 'never'}. "
        "Its feed may not be subscribed (blog-monitor list), may not list it yet, "
        "or may be paused or failing.",
        f"没有找到标题或链接与之匹配的文章。上次检查：{last_check or '尚未检查'}。"
        "可能是没有订阅它的博客（blog-monitor list）、订阅源尚未收录它，或订阅源已暂停或出错。",
    )
    return [
        Line(text),
        *build_failing_feeds_view([feed for feed in status.feeds if feed.failure], timezone),
    ]


def build_skipped_view(posts: Sequence[PostHistory], timezone: tzinfo | None) -> View:
    if not posts:
        return [Line(tr("No post has been skipped.", "没有被跳过的文章。"))]
    rows = [
        (
            f"#{post.id} {post.title}",
            post.blog,
            post.link,
            format_timestamp(post.decided_at, timezone),
            post.decision.reason or "",
            _format_similar_count(post.similar_count),
        )
        for post in posts
        if post.decision
    ]
    hint = tr("To send one: blog-monitor why '#ID' --send", "如需发送：blog-monitor why '#编号' --send")
    headers = [
        tr("Post", "文章"),
        tr("Blog", "博客"),
        tr("Link", "链接"),
        tr("Skipped", "跳过时间"),
        tr("Reason", "原因"),
        tr("Similar", "同类"),
    ]
    return [Table(headers, rows, stacked=True), Line(hint, "dim")]


def _format_similar_count(similar_count: int) -> str:
    if not similar_count:
        return ""
    return tr(
        f"{similar_count} more from this feed in the same check: blog-monitor skipped --all",
        f"同一次检查中，该订阅源还有 {similar_count} 篇：blog-monitor skipped --all",
    )
