import gzip
import socket
import sys
import time
import tracemalloc
from email.utils import formatdate

import brotli
import pytest

from blog_monitor.net import limits
from blog_monitor.sources.polling import PollTarget, poll_feeds
from tests.fakes.blog import FakeBlog, build_rss
from tests.fakes.server import Response
from tests.sources.memory import NOW
from tests.sources.wire import poll_feed

EMPTY_FEED = build_rss("Blog", [])


@pytest.mark.parametrize(
    ("status", "retry_after", "delay", "request_count"),
    [
        (429, "120", 120, 1),
        (503, formatdate(NOW + 600, usegmt=True), 600, 1),
        (429, "soon", 3600, 1),
        (503, "9" * 30, 86_400, 1),
        *((status, "", None, 1) for status in (304, 401, 403, 404, 410)),
        (502, "", None, 2),
    ],
)
def test_error_statuses(blog, status, retry_after, delay, request_count):
    blog.pages["/feed"] = Response(status=status, headers={"Retry-After": retry_after})
    error = poll_feed(blog.feed_url).error
    assert f"HTTP {status}" in str(error)
    assert (error.not_before, error.gone, error.unreachable) == (delay and NOW + delay, status == 410, False)
    assert len(blog.requests) == request_count


@pytest.mark.parametrize("failure", [None, Response(status=500)], ids=["disconnect", "500"])
def test_transient_error_is_retried(blog, failure):
    responses = iter([failure, Response(EMPTY_FEED)])
    blog.respond = lambda request: next(responses)
    assert poll_feed(blog.feed_url).document


def test_connection_error_omits_url():
    with FakeBlog() as blog:
        url = f"{blog.feed_url}?token=secret"
    error = poll_feed(url).error
    assert error.unreachable and "secret" not in str(error)


@pytest.mark.skipif(sys.platform != "linux", reason="relies on how Linux treats a full backlog")
def test_repeated_connect_timeouts_fail_fast(monkeypatch):
    monkeypatch.setattr(limits, "CONNECT_TIMEOUT_SECONDS", 0.05)
    lookups, getaddrinfo = [], socket.getaddrinfo

    def record_lookup(*args, **kwargs):
        lookups.append(args)
        return getaddrinfo(*args, **kwargs)

    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as listener,
        socket.create_connection(listener.getsockname()),
    ):
        monkeypatch.setattr(socket, "getaddrinfo", record_lookup)
        targets = [PollTarget(f"http://127.0.0.1:{listener.getsockname()[1]}/{index}") for index in range(50)]
        assert [result.error.unreachable for result in poll_feeds(targets, NOW)] == [True] * 50
    assert len(lookups) <= limits.MAX_CONNECT_TIMEOUTS + 1


def test_truncated_body_fails_even_if_parsable(blog):
    response = b"HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n" + EMPTY_FEED.encode()
    blog.pages["/feed"] = lambda stream: stream.write(response)
    assert "truncated" in str(poll_feed(blog.feed_url).error)


def build_infinite_response(prefix, chunk, interval):
    def write_response(stream):
        stream.write(prefix)
        while True:
            stream.write(chunk)
            time.sleep(interval)

    return write_response


@pytest.mark.parametrize(
    ("response", "expected_error"),
    [
        (build_infinite_response(b"HTTP/1.1 200 OK\r\nX-Slow: ", b"a", 0.02), "Timed out"),
        (build_infinite_response(b"HTTP/1.1 200 OK\r\n\r\n<rss>", b" ", 0.02), "Timed out"),
        (build_infinite_response(b"", b"", 1), "Timed out"),
        (build_infinite_response(b"HTTP/1.1 200 OK\r\n\r\n<rss>", b" " * 65_536, 0), "limit of 2 MB"),
        (Response(gzip.compress(b" " * 20_000_000), headers={"Content-Encoding": "gzip"}), "limit of 2 MB"),
        (Response(b"not gzip", headers={"Content-Encoding": "gzip"}), "corrupt"),
        (Response(b"not Brotli", headers={"Content-Encoding": "br"}), "corrupt"),
    ],
    ids=["slow headers", "slow body", "no response", "infinite body", "gzip bomb", "bad gzip", "bad brotli"],
)
def test_bad_response_fails_only_its_feed(blog, monkeypatch, response, expected_error):
    monkeypatch.setattr(limits, "MAX_BODY_BYTES", 2_000_000)
    monkeypatch.setattr(limits, "TOTAL_TIMEOUT_SECONDS", 1 if expected_error == "Timed out" else 30)
    blog.pages["/bad"] = response
    targets = [PollTarget(f"{blog.url}/bad"), PollTarget(blog.feed_url)]
    errors = {result.url: result.error for result in poll_feeds(targets, NOW)}
    assert expected_error in str(errors[f"{blog.url}/bad"])
    assert errors[blog.feed_url] is None


def test_brotli_body_is_decoded(blog):
    blog.pages["/feed"] = Response(brotli.compress(EMPTY_FEED.encode()), headers={"Content-Encoding": "br"})
    assert poll_feed(blog.feed_url).document.title == "Blog"


def test_brotli_bomb_is_rejected_with_bounded_memory(blog, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BODY_BYTES", 2_000_000)
    compressor = brotli.Compressor(quality=4)
    body = b"".join(compressor.process(bytes(1_000_000)) for _ in range(100)) + compressor.finish()
    assert len(body) < 10_000
    blog.pages["/feed"] = Response(body, headers={"Content-Encoding": "br"})
    tracemalloc.start()
    try:
        error = poll_feed(blog.feed_url).error
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert "limit of 2 MB" in str(error)
    assert peak_bytes < 20_000_000


def test_https_verifies_host_name_and_issuer(https_blog, monkeypatch):
    assert poll_feed(https_blog.feed_url).document.entries
    assert "certificate" in str(poll_feed(https_blog.feed_url.replace("127.0.0.1", "localhost")).error)
    monkeypatch.delenv("REQUESTS_CA_BUNDLE")
    assert "certificate" in str(poll_feed(https_blog.feed_url).error)
