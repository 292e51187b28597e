"""The score stage: scores the pending posts that have interests or ratings, and applies the scores."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from blog_monitor.core.entries import Evidence
from blog_monitor.core.errors import ModelError
from blog_monitor.core.i18n import tr
from blog_monitor.core.records import Decision, Post
from blog_monitor.core.scores import MAX_SCORED_TEXT_LENGTH, Score, ScoringDocument
from blog_monitor.core.signals import interruptible
from blog_monitor.pipeline.skip_reasons import LOW_SCORE, build_skip_decision
from blog_monitor.store import feeds, scores, tags
from blog_monitor.store.database import Database
from blog_monitor.store.posts import PendingPost

if TYPE_CHECKING:
    from blog_monitor.ranking.scorer import Scorer

MAX_DEFERRAL_SECONDS = 6 * 3600


class ScoreStage:
    """Feeds with the same interests share a scorer, and with it their ratings and their threshold."""

    def __init__(self, db: Database, pending_posts: Sequence[PendingPost], global_interests: str) -> None:
        self._db = db
        tag_rules = tags.load_tag_rules(db)
        self._interests_by_feed = {
            feed.id: (tags.apply_tag_rules(feed, tag_rules).options.interests or global_interests).strip()
            for feed in (feeds.list_feeds(db) if pending_posts else ())
        }
        rated_feed_ids = scores.list_rated_feed_ids(db) if pending_posts else ()
        rated_interests = {self._interests_by_feed.get(i) for i in rated_feed_ids}
        self.posts = [
            post
            for post in pending_posts
            if (interests := self._interests_by_feed[post.feed.id]) or interests in rated_interests
        ]
        self.scorers: dict[int, Scorer] = {}  # By post ID, for each of `posts`.

    def score_posts(self, now: float) -> str | None:
        """Fill `scorers` and store the scores. Return the error if the embedding model failed to load."""
        from blog_monitor.models.cache import model_cache
        from blog_monitor.ranking.scorer import Scorer

        embedder, error_message = None, None
        if any(
            post.attempted and _is_overdue(post, now) and not scores.get_score(self._db, post.id)
            for post in self.posts
        ):
            error_message = tr(
                "The previous check exited while loading the embedding model, which needs 700 MB of memory.",
                "上一次检查在加载嵌入模型时意外终止，该模型需要 700 MB 内存。",
            )
        else:
            try:
                embedder = model_cache.get_or_load_embedder()
            except ModelError as error:
                error_message = str(error)
        posts_by_interests = defaultdict(list)
        for post in self.posts:
            posts_by_interests[self._interests_by_feed[post.feed.id]].append(post)
        for interests, posts in posts_by_interests.items():
            with interruptible():
                scorer = Scorer(interests, self._list_documents(interests, posts), embedder)
            self.scorers |= {post.id: scorer for post in posts}
        with self._db.transaction():
            for post in self.posts:
                self._save_score(post)
        return error_message

    def decides_alone(self, post: PendingPost) -> bool:
        """Return whether the agent has nothing to add: it cannot judge a post by ratings alone."""
        if post.id not in self.scorers or self._interests_by_feed[post.feed.id]:
            return False
        score = self.scorers[post.id].compute_score(post.id)
        return not (score and score.is_relevant)

    def resolve_decision(
        self, post: PendingPost, decision: Decision, now: float, *, model_failed: bool
    ) -> Decision | None:
        """Store the post's current score and apply it. Return None to defer the post."""
        if post.id not in self.scorers:
            return decision
        score = self._save_score(post)
        return apply_score(
            replace(decision, score=score.value if score else None),
            score,
            can_defer=not _is_overdue(post, now),
            model_failed=model_failed and bool(self._interests_by_feed[post.feed.id]),
        )

    def _save_score(self, post: PendingPost) -> Score | None:
        if score := self.scorers[post.id].compute_score(post.id):
            from blog_monitor.models.embeddings import EMBEDDING_MODEL

            embedding = self.scorers[post.id].get_embedding(post.id)
            interests = self._interests_by_feed[post.feed.id]
            scores.save_score(self._db, post.id, score, interests, embedding, EMBEDDING_MODEL)
        return score

    def _list_documents(self, interests: str, posts: Sequence[PendingPost]) -> list[ScoringDocument]:
        feed_ids = [feed_id for feed_id, value in self._interests_by_feed.items() if value == interests]
        return list_scoring_documents(self._db, feed_ids, interests, posts)


def list_scoring_documents(
    db: Database, feed_ids: Sequence[int], interests: str, posts: Sequence[PendingPost | Post]
) -> list[ScoringDocument]:
    """Return `posts`, and the earlier posts of `feed_ids` that calibrate their scores."""
    documents = {
        post.id: ScoringDocument(post.id, post.title, post.text[:MAX_SCORED_TEXT_LENGTH]) for post in posts
    }
    # A dry run replays stored posts under new IDs. They must not count twice.
    pending_texts = {document.full_text for document in documents.values()}
    for document in scores.list_calibration_documents(db, feed_ids, interests):
        if document.is_liked is not None or document.full_text not in pending_texts:
            documents[document.post_id] = document
    return [*documents.values()]


def apply_score(
    decision: Decision, score: Score | None, *, can_defer: bool, model_failed: bool
) -> Decision | None:
    """Return the final decision on a post to be filtered, or None to defer it to the next check.

    `decision` is from a rule, the agent or a fallback. `model_failed` means that a retry may refine `score`.
    """
    has_log_odds = bool(score and score.model_name)
    if (decision.by, decision.decision) == ("rule", "skip") or (decision.by == "agent" and not has_log_odds):
        return decision
    if score is None:
        return None if can_defer else replace(decision, unfiltered=True)
    if model_failed and can_defer and not has_log_odds and (score.is_uncertain or not score.is_relevant):
        return None
    if decision.decision == "skip" and score.is_relevant:  # The server ignored the schema.
        return replace(
            decision, decision="send", by="score", reason=None, reason_code=None, reason_parameters=None
        )
    if decision.decision == "send" and not score.is_relevant:
        parameters = {"score": score.value, "basis": score.basis, "reference": score.reference}
        return build_skip_decision(replace(decision, by="score"), Evidence(LOW_SCORE, parameters))
    return replace(decision, by="score") if decision.by == "rule" else decision


def _is_overdue(post: PendingPost, now: float) -> bool:
    return not 0 <= now - post.article.seen_at < MAX_DEFERRAL_SECONDS  # The clock may have been set back.
