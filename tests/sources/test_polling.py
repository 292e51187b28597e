import threading
import time
from contextlib import closing

from blog_monitor.core.entries import CacheValidators
from blog_monitor.sources.feed import parser
from blog_monitor.sources.polling import PollTarget, poll_feeds
from tests.fakes.blog import build_rss
from tests.fakes.server import Response
from tests.sources.memory import NOW
from tests.sources.wire import build_redirect, poll_feed

EMPTY_FEED = build_rss("Blog", [])


def test_etag_is_sent_and_304_means_unchanged(blog):
    blog.pages["/feed"] = Response(EMPTY_FEED, headers={"ETag": 'W/"1"'})
    validators = poll_feed(blog.feed_url).validators
    blog.pages["/feed"] = Response(status=304)
    assert poll_feed(blog.feed_url, validators) == (blog.feed_url, None, validators, None, None)
    request_headers = blog.requests[1].headers
    assert request_headers["If-None-Match"] == 'W/"1"'
    assert request_headers["User-Agent"].startswith("blog-monitor/")


def test_unchanged_content_is_not_parsed(blog, tmp_path):
    (path := tmp_path / "blog.xml").write_text(EMPTY_FEED)
    for url in (blog.feed_url, str(path)):
        first_result = poll_feed(url)
        assert first_result.document
        assert poll_feed(url, first_result.validators) == (url, None, first_result.validators, None, None)


def test_parse_error_keeps_stored_validators(blog):
    blog.pages["/feed"] = Response("<html>Back soon", headers={"ETag": "new"})
    result = poll_feed(blog.feed_url, CacheValidators("old"))
    assert result.error and result.validators == CacheValidators("old")


def test_internal_error_omits_url(blog, monkeypatch):
    monkeypatch.setattr(parser, "parse_feed", lambda content, url, *args, **kwargs: {}[url])
    message = str(poll_feed(blog.feed_url).error)
    assert message == "Internal error while reading the feed (KeyError). Please report this."


def test_per_host_limit_includes_redirects(blog, other_site):
    active_requests, concurrency_samples = [], []

    def respond_slowly(request):
        active_requests.append(request)
        concurrency_samples.append(len(active_requests))
        time.sleep(0.05)
        active_requests.pop()
        return Response(EMPTY_FEED)

    blog.respond = respond_slowly
    other_site.pages["/feed"] = build_redirect(blog.feed_url)
    urls = [f"{site.feed_url}?{index}" for site in (blog, other_site) for index in range(6)]
    results = poll_feeds([PollTarget(url) for url in urls], NOW)
    assert sorted(result.url for result in results if result.document) == sorted(urls)
    assert max(concurrency_samples) == 2


def test_prefetch_is_bounded_and_close_does_not_block(blog):
    release_event, completed_responses = threading.Event(), []
    blog.pages["/blocked"] = lambda stream: completed_responses.append(release_event.wait(20))
    targets = [
        PollTarget(f"{blog.url}/blocked"),
        *(PollTarget(f"{blog.feed_url}?{index}") for index in range(50)),
    ]
    with closing(poll_feeds(targets, NOW)) as results:
        next(results)
        time.sleep(0.2)
    assert len(blog.requests) <= 3 and not completed_responses
    release_event.set()
