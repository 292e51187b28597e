"""A dry run: the stages of a check up to delivery, on a temporary copy of the state."""

import time
from collections.abc import Sequence
from pathlib import Path

from blog_monitor.core.errors import SettingsError
from blog_monitor.core.i18n import tr
from blog_monitor.core.progress import print_status
from blog_monitor.core.report import FeedResult, Report
from blog_monitor.core.signals import interruptible
from blog_monitor.core.urls import normalize_feed_url
from blog_monitor.delivery import registry
from blog_monitor.delivery.channels import load_channels
from blog_monitor.delivery.letters import render_pending_mail
from blog_monitor.monitor import run_model_stages, select_due_feeds
from blog_monitor.pipeline import resolution
from blog_monitor.pipeline.decisions import AgentBuilder, DecisionStage, get_global_interests
from blog_monitor.settings import Settings
from blog_monitor.store import tags
from blog_monitor.store.database import open_temporary_copy
from blog_monitor.store.state import open_state


async def preview(
    settings: Settings,
    urls: Sequence[str] = (),
    *,
    build_agent: AgentBuilder | None = None,
    html_path: Path | None = None,
) -> Report:
    """Dry-run a check. Where interests or keywords apply, decide on all current posts to test them."""
    channels = load_channels(settings.variables)
    feed_urls = [normalize_feed_url(url) for url in urls]
    report, now = Report(dry_run=True), time.time()
    with open_state(settings) as state, open_temporary_copy(state) as db:
        registry.register_channels(db, channels, now)
        due_feeds = select_due_feeds(db, settings, feed_urls, False, now, report)
        has_global_rules = get_global_interests(db, settings) or settings.include or settings.exclude
        tag_rules = tags.load_tag_rules(db)
        filtered_feed_ids = {
            feed.id
            for feed in (tags.apply_tag_rules(feed, tag_rules) for feed in due_feeds)
            if has_global_rules or feed.options.interests or feed.options.include or feed.options.exclude
        }
        with interruptible():
            due_feeds, errors = resolution.ingest_sources(
                db, due_feeds, now, replay_feed_ids=filtered_feed_ids
            )
        report.feeds = [FeedResult.from_error(feed.url, errors.get(feed.id)) for feed in due_feeds]
        decision_stage = DecisionStage(db, settings, report, time.time)
        if pending_posts := decision_stage.apply_rules():
            await run_model_stages(db, settings, report, decision_stage, pending_posts, build_agent)
        if html_path:
            _write_html(html_path, render_pending_mail(db, settings, channels))
    return report


def _write_html(path: Path, document: str | None) -> None:
    if document is None:
        print_status(
            tr(
                f"There is no message to send, so {path} was not written.",
                f"没有要发送的消息，未写入 {path}。",
            )
        )
        return
    try:
        path.write_text(document, encoding="utf-8")
    except OSError as error:
        raise SettingsError(
            tr(
                f"Cannot write {path}: {error.strerror}. Give --html another path.",
                f"无法写入 {path}：{error.strerror}。请为 --html 指定其他路径。",
            )
        ) from None
    print_status(tr(f"The message was written to {path}.", f"消息已写入 {path}。"))
