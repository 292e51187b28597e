"""Finds the posts of other feeds that are the same article. A shared link alone is no evidence."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import cache, partial

from blog_monitor.core.entries import Article
from blog_monitor.core.text import normalize_text
from blog_monitor.store import posts
from blog_monitor.store.database import Database

MAX_REPOST_DELAY_SECONDS = 7 * 86_400

# What an aggregator puts around a title: "Ann: Title", "[Ann] Title", "Title | Ann's blog".
_ATTRIBUTION = re.compile(r".{1,60}(?:: ?|[\]】] ?| [-–—|] )\0|\0(?: [-–—] | ?\| ?).{1,60}")


def match_articles(article: Article, other_article: Article, *, link_is_shared: bool) -> list[str]:
    """Return the fields that show posts of two feeds to be one article, or an empty list.

    `link_is_shared`: either feed uses the link for several posts, as a changelog does.
    """
    shorter_title, longer_title = sorted(map(normalize_text, (article.title, other_article.title)), key=len)
    same_link = bool(article.link_key) and article.link_key == other_article.link_key
    same_guid = (
        ":" in article.guid and article.guid == other_article.guid
    )  # "42" is unique only within its feed.
    same_title = shorter_title == longer_title
    same_date = article.published is not None and article.published == other_article.published
    same_text = bool(article.text_hash) and article.text_hash == other_article.text_hash
    delay = abs((article.published or article.seen_at) - (other_article.published or other_article.seen_at))
    is_recent = delay <= MAX_REPOST_DELAY_SECONDS
    is_simultaneous = is_recent and article.published == other_article.published

    if same_guid and same_title and is_simultaneous and not (same_link and link_is_shared):
        is_duplicate = True
    elif link_is_shared:
        is_duplicate = (
            same_link and same_title and is_simultaneous and article.text_hash == other_article.text_hash
        )
    elif same_title:
        is_duplicate = same_link and is_recent
    else:
        is_attributed = bool(_ATTRIBUTION.fullmatch(longer_title.replace(shorter_title, "\0", 1)))
        is_duplicate = same_link and is_attributed and is_recent and (same_text or same_date)
    fields = {"link": same_link, "guid": same_guid, "title": same_title, "date": same_date, "text": same_text}
    return [name for name, is_equal in fields.items() if is_equal and is_duplicate]


class DuplicateIndex:
    """Sent posts by link and GUID. Each is loaded once per check, and a lookup reads only its own buckets."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._get_shared_links = cache(partial(posts.list_shared_links, db))
        self._loaded_values: set[tuple[str, str]] = set()
        self._buckets: defaultdict[Hashable, dict[int, Article]] = defaultdict(dict)

    def find_duplicates(self, article: Article) -> Iterator[tuple[Article, list[str]]]:
        """Yield each sent post of another feed that is the same article, with the matching fields."""
        for column, value in (("link_key", article.link_key), ("guid", article.guid * (":" in article.guid))):
            if value and (column, value) not in self._loaded_values:
                self._loaded_values.add((column, value))
                for sent_article in posts.list_sent_articles(self._db, column, value):
                    self.add_article(sent_article)
        candidates = {
            post_id: other_article
            for key in self._build_keys(article)
            for post_id, other_article in self._buckets[key].items()
            if other_article.feed_id != article.feed_id
        }
        for other_article in candidates.values():
            link_is_shared = self._is_link_shared(article) or self._is_link_shared(other_article)
            if matched_fields := match_articles(article, other_article, link_is_shared=link_is_shared):
                yield other_article, matched_fields

    def add_article(self, article: Article) -> None:
        """Register a post that is being sent."""
        for key in self._build_keys(article):
            self._buckets[key][article.post_id] = article

    def _build_keys(self, article: Article) -> Iterator[Hashable]:
        """Any two articles that `match_articles` accepts have a key in common."""
        title = normalize_text(article.title)
        if ":" in article.guid:
            yield "guid", article.guid, title, article.published
        if article.link_key:
            yield "content", article.link_key, title, article.published, article.text_hash
            if not self._is_link_shared(article):
                yield "link", article.link_key

    def _is_link_shared(self, article: Article) -> bool:
        return article.link in self._get_shared_links(article.feed_id)
