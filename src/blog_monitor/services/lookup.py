"""Posts and feeds by ID, and the lists that a server's client browses."""

from blog_monitor.core.errors import NotFoundError
from blog_monitor.core.i18n import tr
from blog_monitor.core.redaction import mask_url_secrets
from blog_monitor.core.text import normalize_text
from blog_monitor.services import posts, search, subscriptions
from blog_monitor.settings import Settings
from blog_monitor.store import feeds
from blog_monitor.store.feeds import Feed
from blog_monitor.store.history import PostHistory
from blog_monitor.store.search import rank_latest_posts
from blog_monitor.store.state import open_state

RANKED_POST_COUNT = 150


def get_post(settings: Settings, post_id: int) -> PostHistory:
    for post in posts.find_posts(settings, f"#{post_id}"):
        if post.id == post_id:
            return post
    raise NotFoundError(tr(f"There is no post #{post_id}.", f"没有编号为 #{post_id} 的文章。"))


def get_feed(settings: Settings, feed_id: int) -> Feed:
    with open_state(settings) as db:
        feed = feeds.find_feed_by_id(db, feed_id)
        if feed and (feed.subscribed or feed in feeds.list_active_feeds(db, settings.feeds)):
            return feed
    raise NotFoundError(tr(f"There is no subscription #{feed_id}.", f"没有编号为 #{feed_id} 的订阅。"))


def search_feeds(settings: Settings, query: str, *, failing: bool, limit: int, offset: int) -> feeds.FeedPage:
    """Return a page of the feeds whose name, masked URL or tags contain `query`."""
    query = normalize_text(query)
    if not (query or failing):
        with open_state(settings) as db:
            return feeds.get_active_feed_page(db, settings.feeds, limit, offset)
    matches = [
        feed
        for feed in subscriptions.list_subscriptions(settings, failing=failing)
        if query in normalize_text(" ".join((feed.name, mask_url_secrets(feed.url), *feed.options.tags)))
    ]
    return feeds.FeedPage(
        matches[offset : offset + limit], len(matches), sum(bool(feed.failure) for feed in matches)
    )


def rank_recent_posts(settings: Settings, *, limit: int, offset: int = 0) -> search.SearchResult:
    with open_state(settings) as db:
        post_ids = rank_latest_posts(db, RANKED_POST_COUNT)
        return search.SearchResult(len(post_ids), search.load_hits(db, post_ids[offset : offset + limit]))
