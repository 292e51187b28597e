"""Stores an overview of each channel's pending posts while the model is loaded.

A digest may fall due in a check that finds nothing, and such a check loads no model.
"""

import logging

from blog_monitor.core.records import Overview
from blog_monitor.core.report import Report
from blog_monitor.delivery.layout import FEATURED_COUNT, MAX_SHORT_MESSAGE_STORIES, rank_stories
from blog_monitor.delivery.message import detect_message_language
from blog_monitor.pipeline.decisions import AgentBuilder
from blog_monitor.settings import Settings
from blog_monitor.store import channels, digests
from blog_monitor.store import outbox as outbox_store
from blog_monitor.store.database import Database

logger = logging.getLogger(__name__)


async def update_overviews(
    db: Database, settings: Settings, report: Report, build_agent: AgentBuilder | None
) -> None:
    """Do nothing unless the model decided a post in this check. After a failure, digests show tag counts."""
    if not any(post.decision.by == "agent" for post in report.posts):
        return
    from blog_monitor.agent.overview import write_overview
    from blog_monitor.models import load_model

    overviews: dict[frozenset[int], Overview] = {}  # Channels with the same best posts share one.
    for channel in channels.load_channel_states(db) or [outbox_store.CONSOLE_CHANNEL] * report.dry_run:
        deliveries = [
            item for item in outbox_store.list_pending_deliveries(db, channel) if not item.message_key
        ]
        notifications = [delivery.notification for delivery in digests.add_feed_details(db, deliveries)]
        stories = rank_stories(notifications)
        if len(stories) <= MAX_SHORT_MESSAGE_STORIES:
            continue
        posts = [notifications[story[0]] for story in stories[: FEATURED_COUNT + 2]]
        post_ids = frozenset(post.post_id for post in posts if post.post_id)
        if (stored_overview := digests.load_overview(db, channel)) and stored_overview.post_ids == post_ids:
            continue
        if post_ids not in overviews:
            ranked_posts = [notifications[index] for story in stories for index in story]
            language = settings.language or settings.translate or detect_message_language(ranked_posts)
            try:
                llm = build_agent().llm if build_agent else load_model(settings)
                text, step = await write_overview(llm, posts, language)
            except Exception:
                logger.debug("Writing the overview failed", exc_info=True)
                return
            report.model.steps += 1
            report.model.prompt_tokens += step.prompt_tokens
            report.model.completion_tokens += step.completion_tokens
            report.model.seconds += step.seconds
            overviews[post_ids] = Overview(text, post_ids)
        with db.transaction():
            digests.save_overview(db, channel, overviews[post_ids])
