"""The MCP tools. A docstring is the description that the client's model reads."""

import time
from typing import Annotated, Any, Literal

from pydantic import Field

from blog_monitor.core.report import serialize_report
from blog_monitor.services import check, lookup, pauses, posts, ratings, search, status, subscriptions
from blog_monitor.services.dates import parse_time
from blog_monitor.services.selection import FeedSelector
from blog_monitor.settings import load_settings

Limit = Annotated[int, Field(ge=1, le=200)]
Offset = Annotated[int, Field(ge=0, le=10**9)]
PostId = Annotated[int, Field(ge=1, le=10**12, description="A post's id, as search_posts returns it.")]
FeedQuery = Annotated[str, Field(min_length=1, description="A feed's URL or name, or a unique part of it.")]


def search_posts(
    query: str = "", feed: str = "", tag: str = "", since: str = "", limit: Limit = 20, offset: Offset = 0
) -> dict[str, Any]:
    """Find stored posts that contain all words of query, in any order. An empty query lists the latest.

    feed and tag narrow the search. since is a date (2027-03-01) or a duration (7d).
    """
    settings = load_settings()
    since_time = parse_time(since, settings.timezone, time.time()) if since else None
    result = search.search_posts(
        settings, query, feed=feed or None, tag=tag or None, since=since_time, limit=limit, offset=offset
    )
    return search.serialize_search_result(result)


def read_post(post_id: PostId) -> dict[str, Any]:
    """Get a post's stored text, and why it was sent or skipped."""
    post = lookup.get_post(load_settings(), post_id)
    return posts.serialize_post_history(post) | {"text": post.text}


def rate_post(post_id: PostId, rating: Literal["like", "dislike", "clear"]) -> dict[str, Any]:
    """Record the user's rating of a post, so that they get more or fewer like it. Sends nothing."""
    settings = load_settings()
    post = lookup.get_post(settings, post_id)
    ratings.rate_posts(settings, [f"#{post.id}"], None if rating == "clear" else rating)
    return {"id": post.id, "title": post.title, "rating": rating}


def list_feeds(
    tag: str = "", failing: bool = False, limit: Limit = 100, offset: Offset = 0
) -> dict[str, Any]:
    """List the subscriptions with their options and health: all, those with a tag, or the failing ones."""
    feeds = subscriptions.list_subscriptions(load_settings(), tag=tag or None, failing=failing)
    return {"total": len(feeds), "feeds": list(map(subscriptions.serialize_feed, feeds[offset:][:limit]))}


def add_feed(url: str, tags: list[str] | None = None) -> dict[str, Any]:
    """Subscribe to a blog, feed or notice board by its public URL. Private networks and files are refused."""
    changes: subscriptions.FeedOptionChanges = {"tags": tuple(tags)} if tags else {}
    result = subscriptions.add_untrusted_subscription(load_settings(), url, **changes)
    return subscriptions.serialize_feed(result.feed) | {"post_count": result.post_count}


def pause_feed(feed: FeedQuery, until: str = "") -> dict[str, Any]:
    """Pause a feed. Posts published meanwhile are never announced. until is a date or duration (14d)."""
    settings = load_settings()
    end_time = parse_time(until, settings.timezone, time.time(), future=True) if until else None
    feeds = pauses.pause_feeds(settings, FeedSelector((feed,)), until=end_time)
    return {"feeds": list(map(subscriptions.serialize_feed, feeds))}


def resume_feed(feed: FeedQuery) -> dict[str, Any]:
    """Resume a paused feed."""
    feeds = pauses.resume_feeds(load_settings(), FeedSelector((feed,)))
    return {"feeds": list(map(subscriptions.serialize_feed, feeds))}


def get_status() -> dict[str, Any]:
    """Get the time of the last check, the failing feeds, the channels and their pending notifications."""
    result = status.serialize_status(status.get_status(load_settings(), time.time()))
    return _summarize_feeds(result)


async def run_check() -> dict[str, Any]:
    """Check all subscriptions now, and notify the user of new posts on their channels. May take minutes."""
    return _summarize_feeds(serialize_report(await check.run_check(load_settings())))


def _summarize_feeds(result: dict[str, Any]) -> dict[str, Any]:
    """Hundreds of healthy feeds would only fill the model's context."""
    feeds = result.pop("feeds")
    return result | {"feed_count": len(feeds), "failing_feeds": [feed for feed in feeds if not feed["ok"]]}
