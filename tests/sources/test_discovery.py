import pytest

from blog_monitor.core.errors import FeedError
from blog_monitor.sources.discovery import discover_feed
from blog_monitor.sources.feed_candidates import extract_feed_links
from tests.fakes.blog import FIRST_POST_TIME, build_rss
from tests.fakes.server import Response
from tests.sources.memory import NOW
from tests.sources.wire import build_redirect, build_refresh_page


def build_feed(*links):
    posts = [{"title": "Title", "link": link, "text": "Text", "published": FIRST_POST_TIME} for link in links]
    return Response(build_rss("Blog", posts))


def build_page(*feed_urls):
    tags = "".join(f'<link rel="alternate" type="application/rss+xml" href="{url}">' for url in feed_urls)
    return Response(f"<!DOCTYPE html><html><head>{tags}</head></html>")


def run_discovery(user_input):
    result = discover_feed(user_input, NOW)
    return result.url, result.method


FEED = build_feed("https://example.com/post")


@pytest.mark.parametrize("response", [build_redirect("/feed", 301), build_refresh_page("/feed")])
def test_feed_url_resolves_to_permanent_target(blog, response):
    blog.pages["/old"] = response
    assert run_discovery(blog.feed_url) == run_discovery(f"{blog.url}/old") == (blog.feed_url, "feed")


def test_link_tags_skip_comment_feeds_and_broken_links(blog):
    blog.pages = {
        "/": build_page("/comments/feed/", "/missing", "posts.xml"),
        "/comments/feed/": FEED,
        "/posts.xml": FEED,
    }
    assert run_discovery(blog.url) == (f"{blog.url}/posts.xml", "link")


@pytest.mark.parametrize(
    ("page_path", "feed_path"),
    [
        ("/category/rust/", "/category/rust/feed/"),
        ("/category/rust/page/2/", "/category/rust/feed/"),
        ("/category/rust.html", "/feeds/rust.atom.xml"),
        ("/tags/rust/index.html", "/tags/rust.xml"),
        ("/tag/%E9%9A%8F%E7%AC%94", "/tag/%E9%9A%8F%E7%AC%94/feed"),
        ("/index.php?cat=3", "/?feed=rss2&cat=3"),
    ],
)
@pytest.mark.parametrize("feed", [FEED, build_feed()], ids=["with posts", "empty"])
def test_category_page_selects_category_feed(blog, page_path, feed_path, feed):
    blog.pages = {
        page_path.partition("?")[0]: build_page("/feed", "/comments/feed/", feed_path),
        "/comments/feed/": FEED,
        feed_path.partition("?")[0]: feed,
    }
    assert run_discovery(blog.url + page_path) == (blog.url + feed_path, "link")


@pytest.mark.parametrize("comment_feed", [build_feed(), build_feed("https://example.com/regal/#comment-7")])
def test_post_page_selects_site_feed(blog, comment_feed):
    blog.pages = {"/regal/": build_page("/feed", "/regal/feed/"), "/regal/feed/": comment_feed}
    assert run_discovery(f"{blog.url}/regal/") == (blog.feed_url, "link")


def test_link_header(blog):
    header = (
        '</wp-json/>; rel="alternate"; type="application/json", </style.css>; rel=preload, '
        '<posts.xml>; Rel="alternate"; Type="application/atom+xml"; title="Posts, all"'
    )
    blog.pages = {"/": Response("<html>", headers={"Link": header}), "/posts.xml": FEED}
    assert run_discovery(blog.url) == (f"{blog.url}/posts.xml", "link")
    assert [request.path for request in blog.requests] == ["/", "/posts.xml"]


def test_home_page_meta_refresh_is_followed(blog):
    blog.pages = {"/": build_refresh_page("en/"), "/en/": build_page("posts.xml"), "/en/posts.xml": FEED}
    assert run_discovery(blog.url) == (f"{blog.url}/en/posts.xml", "link")


def test_refreshing_page_is_searched_if_target_fails(blog):
    link_tag = '<link rel="alternate" type="application/rss+xml" href="/posts.xml">'
    blog.pages = {"/": build_refresh_page("/missing", head=link_tag), "/posts.xml": FEED}
    assert run_discovery(blog.url) == (f"{blog.url}/posts.xml", "link")


def test_common_paths_prefer_page_directory(blog):
    blog.pages = {"/": build_page(), "/ann": build_page(), "/ann/index.xml": FEED}
    assert run_discovery(f"{blog.url}/ann") == (f"{blog.url}/ann/index.xml", "path")
    assert run_discovery(blog.url) == (blog.feed_url, "path")


def test_root_feed_for_page_without_list(blog):
    blog.pages = {"/ann": build_page()}
    assert run_discovery(f"{blog.url}/ann") == (blog.feed_url, "root")


def test_anchor_fallback(blog):
    blog.pages = {"/": Response('<html><a href="/x/rss">RSS</a>'), "/feed": build_page(), "/x/rss": FEED}
    assert run_discovery(blog.url) == (f"{blog.url}/x/rss", "link")


def test_http_fallback_requires_missing_scheme(blog):
    assert run_discovery(blog.feed_url.removeprefix("http://")) == (blog.feed_url, "feed")
    with pytest.raises(FeedError):
        discover_feed(blog.feed_url.replace("http:", "https:"), NOW)


def test_userinfo_is_kept_for_same_origin(blog):
    blog.pages = {"/": build_page("/posts.xml"), "/posts.xml": FEED}
    site_url = blog.url.replace("://", "://ann:pw@")
    assert run_discovery(site_url) == (f"{site_url}/posts.xml", "link")


@pytest.mark.parametrize(
    ("build_response", "expected_error"),
    [
        (build_page, "No feed and no list"),
        (lambda url: Response("<html>", headers={"Link": f"<{url}>; type=text/xml"}), "No feed and no list"),
        (build_refresh_page, "private network"),
        (lambda url: Response("<html>", headers={"Refresh": f"0; url={url}"}), "private network"),
    ],
)
def test_public_page_cannot_reference_private_feed(public_site, blog, build_response, expected_error):
    public_site.pages = {"/": build_response(blog.feed_url), "/feed": build_page()}
    with pytest.raises(FeedError, match=expected_error):
        discover_feed(public_site.url, NOW)
    assert blog.requests == []


def test_corpus_pages(corpora):
    first_links = {
        path.stem: extract_feed_links(path.read_bytes(), "https://example.com/")[0][0]
        for path in (corpora / "pages").iterdir()
    }
    assert first_links == {
        "DaringFireball": "https://example.com/feeds/main",
        "coco": "https://example.com/feed/all/",
        "furbo": "http://furbo.org/feed/",
        "inessential": "http://inessential.com/xml/rss.xml",
        "sixcolors": "http://feedpress.me/sixcolors",
    }


@pytest.mark.parametrize("name", ["Notes and Comments", "老王的时事评论"])
def test_blog_name_does_not_mark_comment_feed(blog, name):
    tags = "".join(
        f'<link rel="alternate" type="application/rss+xml" title="{name}" href="{url}">'
        for url in ("/comments/feed/", "/posts.xml")
    )
    page = Response(f"<html><head><title>{name}</title>{tags}</head></html>")
    blog.pages = {"/": page, "/comments/feed/": FEED, "/posts.xml": FEED}
    assert run_discovery(blog.url) == (f"{blog.url}/posts.xml", "link")


def test_feed_link_relation(blog):
    page = Response('<html><link rel="feed" type="application/atom+xml" href="/posts.xml">')
    blog.pages = {"/": page, "/posts.xml": FEED}
    assert run_discovery(blog.url) == (f"{blog.url}/posts.xml", "link")


@pytest.mark.parametrize(
    ("body", "expected_path"), [("", "/posts.xml"), ("<html>", "/posts.xml"), (FEED.body, "/old")]
)
def test_refresh_header_is_followed_unless_body_is_feed(blog, body, expected_path):
    blog.pages = {"/old": Response(body, headers={"Refresh": "0; url=/posts.xml"}), "/posts.xml": FEED}
    assert run_discovery(f"{blog.url}/old") == (blog.url + expected_path, "feed")
