import pytest

from blog_monitor.core.errors import FeedError
from blog_monitor.net import ssrf_guard
from blog_monitor.sources.article import fetch_article
from tests.fakes.server import Response
from tests.sources.wire import build_redirect, poll_feed

SENTENCE = "周末我们去爬山，山顶的风很大，但是风景很好，下次还想再去。"
PAGE = Response(
    f"<html><body><nav>首页</nav><article><p>{SENTENCE * 12}</p></article></body></html>".encode("gbk"),
    headers={"Content-Type": "text/html; charset=gb2312"},
)


def test_private_feed_may_link_to_same_host_or_public_host(blog, public_site):
    for site in (blog, public_site):
        site.pages["/post"] = PAGE
        assert fetch_article(f"{site.url}/post", feed_url=blog.feed_url) == SENTENCE * 12


def test_link_to_other_private_host_is_blocked(blog, public_site, tmp_path):
    public_site.pages["/post"] = build_redirect(f"{blog.url}/post")
    for feed in (public_site.feed_url, str(tmp_path / "blog.xml"), "http://another-machine.lan/feed"):
        for site in (blog, public_site):
            with pytest.raises(FeedError, match="private network"):
                fetch_article(f"{site.url}/post", feed_url=feed)
    assert blog.requests == []


def test_public_host_resolving_to_private_ip_is_blocked(public_site, monkeypatch):
    assert poll_feed(public_site.feed_url).document
    monkeypatch.setattr(ssrf_guard, "is_public", lambda ip: False)
    with pytest.raises(FeedError, match="private network"):
        fetch_article(f"{public_site.url}/post", feed_url=public_site.feed_url)


def test_non_html_link_is_rejected(blog, tmp_path):
    (path := tmp_path / "page.html").write_bytes(PAGE.body)
    blog.pages["/talk.mp3"] = Response(PAGE.body, headers={"Content-Type": "audio/mpeg"})
    for link in (str(path), path.as_uri(), "", f"{blog.url}/talk.mp3"):
        with pytest.raises(FeedError, match="no readable article"):
            fetch_article(link, feed_url=blog.feed_url)


def test_corpus_article_is_extracted(corpora, blog):
    blog.pages["/post"] = Response((corpora / "pages" / "coco.html").read_bytes())
    text = fetch_article(f"{blog.url}/post", feed_url=blog.feed_url)
    assert "Pixar" in text[:500] and len(text) > 3000 and "<" not in text
