"""Decide: rules, the score, then the agent. A decision to send is stored with its pending deliveries."""

from asyncio import CancelledError
from collections.abc import Callable, Iterator, Sequence
from contextlib import aclosing, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from blog_monitor.core.entries import Evidence
from blog_monitor.core.i18n import tr
from blog_monitor.core.progress import track_progress
from blog_monitor.core.records import Decision
from blog_monitor.core.report import PostResult, Report
from blog_monitor.delivery.routing import Router
from blog_monitor.pipeline.deduplication import DuplicateIndex
from blog_monitor.pipeline.filters import KeywordFilter
from blog_monitor.pipeline.scoring import ScoreStage
from blog_monitor.pipeline.skip_reasons import DUPLICATE, INTERESTS, build_skip_decision
from blog_monitor.settings import Settings
from blog_monitor.store import feeds, posts
from blog_monitor.store import outbox as outbox_store
from blog_monitor.store.database import Database
from blog_monitor.store.posts import PendingPost

if TYPE_CHECKING:
    from llama_index.core.agent.workflow import ReActAgent

AgentBuilder = Callable[[], "ReActAgent"]
Clock = Callable[[], float]


def decide_by_rules(
    pending_post: PendingPost, settings: Settings, keyword_filter: KeywordFilter
) -> Decision | None:
    """Return the decision, or None if it needs the model."""
    options = pending_post.feed.options
    include, exclude = options.include or settings.include, options.exclude + settings.exclude
    default_decision = Decision("send", "rule", summary=pending_post.excerpt)
    if evidence := keyword_filter.find_skip_reason(
        pending_post.title, pending_post.searchable_text, include, exclude
    ):
        return build_skip_decision(default_decision, evidence)
    if pending_post.attempted:
        reason = tr(
            "The previous check exited during inference (out of memory?), so the model was not used.",
            "上一次检查在模型推理时意外终止（可能是内存不足），因此这次没有使用模型。",
        )
        return replace(default_decision, by="fallback", reason=reason)
    if settings.model.lower() == "none":
        return default_decision
    return None


def get_global_interests(db: Database, settings: Settings) -> str:
    """Return BLOG_MONITOR_INTERESTS, or else the interests stored through the assistant."""
    return settings.interests or db.get_meta("interests") or ""


class DecisionStage:
    """Decides the pending posts of a check. A dry run uses it on a temporary copy of the state."""

    def __init__(self, db: Database, settings: Settings, report: Report, clock: Clock) -> None:
        self._db, self._settings, self._report, self._clock = db, settings, report, clock
        self._router = Router(db)
        self._duplicates = DuplicateIndex(db)
        self._global_interests = get_global_interests(db, settings)
        self._scoring = ScoreStage(db, [], "")

    def apply_rules(self) -> list[PendingPost]:
        """Score the pending posts, decide those that need no language model, and return the others."""
        pending_posts, keyword_filter = posts.list_pending_posts(self._db), KeywordFilter()
        self._scoring = ScoreStage(self._db, pending_posts, self._global_interests)
        if self._scoring.posts:
            with self._mark_attempted(self._scoring.posts):
                self._report.scoring_error = self._scoring.score_posts(self._clock())
        # Regex searches can take seconds, so they run before the write lock is taken.
        decisions = [decide_by_rules(post, self._settings, keyword_filter) for post in pending_posts]
        agent_posts = []
        with self._db.transaction():
            for post, decision in zip(pending_posts, decisions, strict=True):
                if decision is None and self._needs_agent(post):
                    agent_posts.append(post)
                else:
                    self._save_decision(post, decision or Decision("send", "rule", summary=post.excerpt))
        return agent_posts

    async def run_agent(self, pending_posts: Sequence[PendingPost], build_agent: AgentBuilder | None) -> None:
        from blog_monitor.agent.options import TOOL_ERROR
        from blog_monitor.agent.scheduler import BUDGET_EXCEEDED, generate_decisions
        from blog_monitor.models.errors import CONFIGURATION_ERROR

        posts_by_id = {post.id: post for post in pending_posts}
        unread_decisions: dict[int, Decision] = {}  # They cost no inference, so they share one commit.
        decisions = generate_decisions(
            [post.to_post(self._global_interests) for post in pending_posts],
            self._settings,
            build_agent,
            model_usage=self._report.model,
            scorers=self._scoring.scorers,
        )
        with (
            self._mark_attempted(pending_posts),
            track_progress(tr("Reading posts", "正在阅读文章"), len(pending_posts)) as advance,
        ):
            async with aclosing(decisions):
                async for post, decision in decisions:
                    if decision.decision == "skip":
                        parameters = {"interests": post.interests, "explanation": decision.reason or ""}
                        decision = build_skip_decision(decision, Evidence(INTERESTS, parameters))
                    model_failed = decision.by == "fallback" and decision.reason_code not in (
                        BUDGET_EXCEEDED,
                        CONFIGURATION_ERROR,
                        TOOL_ERROR,
                    )
                    if decision.reason_code == CONFIGURATION_ERROR and post.id in self._scoring.scorers:
                        self._report.scoring_error = decision.reason
                    if decision.by == "agent" or model_failed:
                        with self._db.transaction():
                            self._save_decision(posts_by_id[post.id], decision, model_failed=model_failed)
                    else:
                        unread_decisions[post.id] = decision
                    advance()
            with self._db.transaction():
                for post_id, decision in unread_decisions.items():
                    self._save_decision(posts_by_id[post_id], decision)

    @contextmanager
    def _mark_attempted(self, pending_posts: Sequence[PendingPost]) -> Iterator[None]:
        """The marks remain if the process exits inside the block. The next check then avoids the model."""
        post_ids = [post.id for post in pending_posts]

        def save_marks(attempted: bool) -> None:
            with self._db.transaction():
                posts.mark_attempted(self._db, post_ids, attempted)

        save_marks(True)
        try:
            yield
        except (KeyboardInterrupt, CancelledError):  # An interrupt is not a failure of the model.
            save_marks(False)
            raise
        save_marks(False)

    def _needs_agent(self, post: PendingPost) -> bool:
        return not self._scoring.decides_alone(post) and bool(self._select_channels(post)[0])

    def _save_decision(self, post: PendingPost, proposal: Decision, *, model_failed: bool = False) -> None:
        """Store the final decision on `post`, unless the score stage defers it."""
        now = self._clock()
        decision = self._scoring.resolve_decision(post, proposal, now, model_failed=model_failed)
        if decision is None:
            self._report.deferred_count += 1
            self._report.scoring_error = (model_failed and proposal.reason) or self._report.scoring_error
            return
        if decision.decision == "send":
            channels, evidence = self._select_channels(post)
            if evidence and not channels:
                decision = build_skip_decision(replace(decision, by="rule", unfiltered=False), evidence)
            else:
                outbox_store.enqueue_post(self._db, channels, post.id, now)
                self._duplicates.add_article(post.article)
        posts.save_decision(self._db, post.id, decision, now, duplicate=decision.reason_code == DUPLICATE)
        self._report.posts.append(PostResult.from_post(post.to_post(""), decision))

    def _select_channels(self, pending_post: PendingPost) -> tuple[list[str], Evidence | None]:
        """Return the post's channels, except those with a delivery of a duplicate, and the evidence."""
        channels, evidence = self._router.get_feed_channels(pending_post.feed), None
        for sent_article, matched_fields in self._duplicates.find_duplicates(pending_post.article):
            served_channels = outbox_store.get_enqueued_channels(self._db, sent_article.post_id)
            channels = [name for name in channels if name not in served_channels]
            blog = feeds.get_feed(self._db, sent_article.feed_id).name
            parameters = {
                "blog": blog,
                "title": sent_article.title,
                "link": sent_article.link,
                "matched": matched_fields,
            }
            evidence = Evidence(DUPLICATE, parameters)
            if not channels:
                break
        return channels, evidence
