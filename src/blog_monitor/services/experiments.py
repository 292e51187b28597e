"""Runs the agent on chosen posts outside a check. Nothing is sent or stored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from blog_monitor.agent.options import RunOptions, use_run_options
from blog_monitor.core.errors import FeedError, ModelError, NotFoundError
from blog_monitor.core.i18n import tr
from blog_monitor.core.progress import print_status, track_progress
from blog_monitor.core.records import Decision, ModelUsage, Post
from blog_monitor.core.signals import interruptible
from blog_monitor.core.text import get_first_sentence, truncate_to_width
from blog_monitor.core.urls import is_http_url
from blog_monitor.pipeline.decisions import AgentBuilder, get_global_interests
from blog_monitor.pipeline.scoring import list_scoring_documents
from blog_monitor.services.posts import find_posts, select_post_to_send
from blog_monitor.settings import Settings
from blog_monitor.store import feeds, history, search, tags
from blog_monitor.store.state import open_state

if TYPE_CHECKING:
    from blog_monitor.ranking.scorer import Scorer

SAMPLE_FEED_URL = "https://blog.example/feed"
_MAX_TITLE_WIDTH = 80


@dataclass(frozen=True)
class Variant:
    options: RunOptions
    decision: Decision
    seconds: float


def resolve_post(settings: Settings, reference: str = "", text: str = "") -> Post:
    """Return a post made of `text`, or the one at `reference`, or else the latest, with its interests."""
    matches = find_posts(settings, reference) if reference and not text else []
    with open_state(settings) as db:
        interests = get_global_interests(db, settings)
        if not reference and not text:
            matches = history.list_post_histories(db, search.list_latest_posts(db, search.PostFilter(), 1)[0])
        if matches:
            match = select_post_to_send(matches)
            feed = tags.apply_tag_rules(feeds.get_post_feed(db, match.id), tags.load_tag_rules(db))
            interests = feed.options.interests or interests
            fields = match.blog, match.title, match.link, match.text, interests, match.excerpt
            return Post(match.id, feed.url, *fields)
    if text:
        return _build_post(reference, "", text, interests)
    if not is_http_url(url := reference or next(iter(settings.feeds), "")) and (reference or not url):
        raise NotFoundError(
            tr(
                f"No stored post matches {reference!r}. Pass a link, a part of a title, or text=.",
                f"没有找到与 {reference!r} 匹配的文章。请传入链接、标题的一部分，或使用 text=。",
            )
        )
    with interruptible():
        return replace(_fetch_post(url, is_feed=not reference), interests=interests)


def _fetch_post(url: str, *, is_feed: bool) -> Post:
    """Return the article at `url`, or the newest post if it is a feed or a home page."""
    from blog_monitor.sources.article import fetch_article
    from blog_monitor.sources.discovery import fetch_latest_post

    if is_feed or not urlsplit(url).path.strip("/"):
        return fetch_latest_post(url)
    try:
        return _build_post("", url, fetch_article(url, feed_url=url), "")
    except FeedError:
        return fetch_latest_post(url)


def _build_post(title: str, link: str, text: str, interests: str) -> Post:
    title = title or truncate_to_width(get_first_sentence(text.strip().partition("\n")[0]), _MAX_TITLE_WIDTH)
    return Post(0, link or SAMPLE_FEED_URL, "", title, link, text, interests)


def build_scorer(settings: Settings, post: Post) -> "Scorer | None":
    """Return a scorer calibrated as in a check, or None if `post` has no interests."""
    from blog_monitor.models.cache import model_cache
    from blog_monitor.ranking.scorer import Scorer

    if not (interests := post.interests.strip()):
        return None
    with open_state(settings) as db:
        global_interests = get_global_interests(db, settings)
        feed_ids = [
            feed.id
            for feed in feeds.list_feeds(db)
            if (feed.options.interests or global_interests).strip() == interests
        ]
        documents = list_scoring_documents(db, feed_ids, interests, [post])
    try:
        return Scorer(interests, documents, model_cache.get_or_load_embedder())
    except ModelError as error:
        print_status(str(error))
        return Scorer(interests, documents, None)


async def decide_posts(
    settings: Settings,
    posts: Sequence[Post],
    build_agent: AgentBuilder | None,
    options: RunOptions,
    scorer: "Scorer | None" = None,
) -> tuple[list[Decision], ModelUsage]:
    """Return the decisions in the order of `posts`. Without `scorer`, the model alone applies interests."""
    from blog_monitor.agent.scheduler import generate_decisions

    settings, usage, decisions = replace(settings, post_budget=len(posts)), ModelUsage(), {}
    scorers = {post.id: scorer for post in posts if scorer}
    with use_run_options(options):
        async for post, decision in generate_decisions(
            posts, settings, build_agent, model_usage=usage, scorers=scorers
        ):
            score = scorer.compute_score(post.id) if scorer else None
            decisions[post.id] = replace(decision, score=score.value if score else None)
    return [decisions[post.id] for post in posts], usage


async def run_variants(settings: Settings, post: Post, build_agent: AgentBuilder | None) -> list[Variant]:
    """Run `post` with each combination of the injected instructions and the grammar."""
    variants = []
    with track_progress(tr("Comparing", "正在对比"), 4) as advance_progress:
        for instructions, grammar in product((True, False), repeat=2):
            options = RunOptions(instructions, grammar)
            (decision,), usage = await decide_posts(settings, [post], build_agent, options)
            variants.append(Variant(options, decision, usage.seconds))
            advance_progress()
    return variants
