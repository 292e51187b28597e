"""A fake web site with configurable pages and a blog feed."""

from email.utils import formatdate
from xml.sax.saxutils import escape

from tests.fakes.server import FakeServer, Response

FIRST_POST_TIME = 1_772_000_000


def build_rss(name, posts):
    items = "".join(
        f"<item><title>{escape(post['title'])}</title><link>{escape(post['link'])}</link>"
        f"<guid>{escape(post['link'])}</guid><pubDate>{formatdate(post['published'])}</pubDate>"
        f"<description>{escape(escape(post['text']))}</description></item>"
        for post in reversed(posts)
    )
    return (
        '<?xml version="1.0" encoding="UTF-8"?>'
        f'<rss version="2.0"><channel><title>{escape(name)}</title>{items}</channel></rss>'
    )


class FakeBlog(FakeServer):
    """Serves `posts` at `feed_url`. `pages` maps a path to a `respond` result, and takes precedence."""

    def __init__(self, name="Workshop notes", **server_options):
        super().__init__(**server_options)
        self.name = name
        self.posts = []
        self.pages = {}
        self.feed_url = f"{self.url}/feed"

    def publish(self, title, text="Four boards and an afternoon were enough.", link=None):
        post_number = len(self.posts) + 1
        link = link or f"{self.url}/posts/{post_number}"
        post = {"title": title, "text": text, "link": link, "published": FIRST_POST_TIME + 3600 * post_number}
        self.posts.append(post)
        return post

    def respond(self, request):
        path = request.path.partition("?")[0]
        if path in self.pages:
            return self.pages[path]
        if path == "/feed":
            return Response(build_rss(self.name, self.posts), headers={"Content-Type": "application/rss+xml"})
        return Response("Not found", 404)
