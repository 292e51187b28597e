"""The view of a check report."""

from collections.abc import Iterator, Sequence
from datetime import tzinfo

from blog_monitor.core.i18n import format_count, tr
from blog_monitor.core.records import Decision, Step
from blog_monitor.core.report import DeliveryResult, PostResult, Report
from blog_monitor.core.scores import format_score
from blog_monitor.services.check import describe_network_outage
from blog_monitor.views.blocks import Line, PostItem, PostList, Preformatted, Table, View, format_timestamp
from blog_monitor.views.traces import build_trace, build_traceback_blocks


def build_check_view(report: Report, timezone: tzinfo | None, *, show_steps: bool) -> View:
    view: list[Line | Table | Preformatted] = [
        *build_post_blocks(report, show_steps=show_steps),
        *_build_scoring_lines(report),
        *_build_feed_lines(report),
        *_build_console_lines(report),
    ]
    view += build_delivery_lines(report.deliveries, timezone)
    if report.dry_run:
        view.append(
            Line(tr("Dry run: nothing was sent or recorded.", "试运行：没有发送，也没有记录。"), "dim")
        )
    if usage := report.model if report.model.name else None:
        text = tr(
            f"{usage.name}: {format_count(usage.steps, 'step')}, {usage.prompt_tokens} prompt tokens, "
            f"{usage.completion_tokens} generated, {usage.seconds:.1f} s",
            f"{usage.name}：{usage.steps} 步，读取 {usage.prompt_tokens} 个 token，"
            f"生成 {usage.completion_tokens} 个，用时 {usage.seconds:.1f} 秒",
        )
        view.append(Line(text, "dim"))
    return view


def build_post_blocks(
    report: Report, *, show_steps: bool, open_traces: bool = False
) -> Iterator[Line | Table | Preformatted]:
    if not report.posts:
        return
    rows = []
    for post in report.posts:
        decision, is_sent = post.decision, post.decision.decision == "send"
        summary, excerpt = (
            (decision.summary, "") if decision.summary_kind == "model" else ("", decision.summary)
        )
        summary_cells = (decision.translated_title, summary, excerpt) if is_sent else ("", "", "")
        skip_reason = "" if is_sent else decision.reason or tr("yes", "是")
        score = format_score(decision.score) if is_sent and decision.score is not None else ""
        rows.append(
            (
                post.title,
                post.blog,
                post.link,
                *summary_cells,
                score,
                skip_reason,
                format_decision_source(decision),
            )
        )
    headers = [
        tr("Title", "标题"),
        tr("Blog", "博客"),
        tr("Link", "链接"),
        tr("Translation", "译名"),
        tr("Summary", "摘要"),
        tr("Excerpt", "原文摘录"),
        tr("Score", "得分"),
        tr("Skipped", "跳过原因"),
        tr("By", "判定方式"),
    ]
    items = [_build_post_item(post, show_steps, open_traces) for post in report.posts]
    yield PostList(headers, rows, stacked=True, items=items)
    # One line per distinct reason.
    send_reasons = (post.decision.reason for post in report.posts if post.decision.decision == "send")
    for reason in dict.fromkeys(filter(None, send_reasons)):
        yield Line(tr(f"No model summary: {reason}", f"没有模型摘要：{reason}"))
    yield from build_traceback_blocks([step for post in report.posts for step in post.decision.steps])


def _build_post_item(post: PostResult, show_steps: bool, is_open: bool) -> PostItem:
    decision, is_skipped = post.decision, post.decision.decision == "skip"
    if is_skipped:
        summary = tr("Skipped. ", "已跳过。") + (decision.reason or "")
    elif decision.summary and decision.summary_kind != "model":
        summary = tr("Excerpt: ", "原文摘录：") + decision.summary
    else:
        summary = decision.summary
    heading = tr("Trace", "运行轨迹")
    trace = build_trace(heading, decision.steps, is_open=is_open) if show_steps and decision.steps else None
    score = "" if decision.score is None else tr("score ", "得分 ") + format_score(decision.score)
    byline = " · ".join(filter(None, [decision.translated_title, post.blog, score]))
    return PostItem(post.title or post.link, post.link, byline, summary, is_skipped, trace)


def format_decision_source(decision: Decision) -> str:
    return tr(
        decision.by,
        {"agent": "智能体", "rule": "规则", "score": "得分", "fallback": "兜底", "user": "用户"}[decision.by],
    )


def _build_scoring_lines(report: Report) -> Iterator[Line]:
    if report.scoring_error:
        yield Line(report.scoring_error, "error")
    if count := report.deferred_count:
        yield Line(
            tr(
                f"Deferred to the next check, for at most six hours: {format_count(count, 'post')}.",
                f"有 {count} 篇文章留待下次检查时筛选，最多等待六小时。",
            )
        )
    if count := sum(post.decision.unfiltered for post in report.posts):
        yield Line(
            tr(f"Sent unfiltered: {format_count(count, 'post')}.", f"有 {count} 篇文章未经筛选就已发送。")
        )


def _build_feed_lines(report: Report) -> Iterator[Line]:
    success_count = sum(feed.ok for feed in report.feeds)
    if report.network_down:
        yield Line(describe_network_outage(report), "error")
    else:
        yield from (Line(f"{feed.url}: {feed.error}", "error") for feed in report.feeds if not feed.ok)
    if success_count and not report.posts and not report.deferred_count:
        yield Line(
            tr(
                f"Nothing new in {format_count(success_count, 'feed')}.",
                f"检查了 {success_count} 个订阅源，没有新文章。",
            )
        )
    if count := report.paused_count:
        yield Line(tr(f"Paused: {format_count(count, 'feed')}.", f"有 {count} 个订阅源已暂停。"), "dim")
    if report.backoff_count:
        text = tr(
            f"Not polled, in backoff after failures: {format_count(report.backoff_count, 'feed')}. "
            "See blog-monitor status, or retry one now with blog-monitor check URL.",
            f"有 {report.backoff_count} 个订阅源因出错而暂缓检查。"
            "可用 blog-monitor status 查看，或用 blog-monitor check URL 立即重试。",
        )
        yield Line(text, "dim")
    elif not report.feeds and not report.paused_count:
        yield Line(format_no_feeds_hint())


def format_no_feeds_hint() -> str:
    return tr(
        "There are no subscriptions yet. To subscribe, run: blog-monitor add URL",
        "还没有订阅。可用 blog-monitor add URL 来添加。",
    )


def _build_console_lines(report: Report) -> Iterator[Line]:
    listed_posts = {(post.title, post.link) for post in report.posts}
    for notification in report.printed:
        if (notification.title, notification.link) not in listed_posts:
            yield Line(
                " · ".join(
                    filter(None, [notification.title, notification.link, *notification.summary.splitlines()])
                )
            )
    if report.printed:
        text = tr(
            "No channel is configured, so this was only printed. Put EMAIL_API_KEY and TARGET_EMAIL, or "
            "WECHAT_API_KEY, in .env or Kaggle's secrets; posts of the last 24 hours are then sent too.",
            "尚未设置通知渠道，以上内容只显示在这里。请在 .env 或 Kaggle Secrets 中填写 EMAIL_API_KEY 和 "
            "TARGET_EMAIL，或 WECHAT_API_KEY；最近 24 小时的文章届时会补发。",
        )
        yield Line(text)


def build_delivery_lines(results: Sequence[DeliveryResult], timezone: tzinfo | None) -> Iterator[Line]:
    for result in results:
        parts = []
        if result.sent:
            parts.append(
                tr(f"sent {format_count(result.sent, 'notification')}", f"已发送 {result.sent} 条通知")
            )
        if result.held_until:
            due_time = format_timestamp(result.held_until, timezone)
            parts.append(
                tr(f"{result.waiting} held until {due_time}", f"{result.waiting} 条将在 {due_time} 之后发送")
            )
        elif result.waiting:
            parts.append(tr(f"{result.waiting} pending retry", f"{result.waiting} 条等待重试"))
        text = tr("; ", "；").join([*parts, result.error] if result.error else parts)
        yield Line(
            f"{result.channel}: {text}", "error" if result.error else "success" if result.sent else "plain"
        )


def build_step_blocks(title: str, steps: Sequence[Step]) -> list[Preformatted]:
    return [build_trace(title, steps)] if steps else []
