from base64 import b64encode

import pytest

from blog_monitor.net import limits
from tests.fakes.blog import build_rss
from tests.fakes.server import Response
from tests.sources.wire import build_redirect, build_refresh_page, poll_feed

EMPTY_FEED = build_rss("Blog", [])
REDIRECT_BUILDERS = pytest.mark.parametrize("build_response", [build_redirect, build_refresh_page])


@pytest.mark.parametrize(
    ("first_hop", "second_hop", "is_moved"),
    [
        (build_redirect("b", 301), build_redirect("/feed", 308), True),
        (build_redirect("b", 301), build_redirect("/feed", 302), False),
        (build_redirect("b", 307), build_redirect("/feed", 301), False),
        (build_redirect("b", 301), build_refresh_page("/feed"), True),
        (build_redirect("b", 301), build_refresh_page("/feed", delay=3), False),
    ],
)
def test_only_permanent_redirects_move_feed(blog, first_hop, second_hop, is_moved):
    blog.pages = {"/a": first_hop, "/b": second_hop}
    result = poll_feed(f"{blog.url}/a")
    assert result.document and result.moved_to == (blog.feed_url if is_moved else None)


def test_redirect_to_html_does_not_move_feed(blog):
    blog.pages = {"/feed": build_redirect("/", 301), "/": Response("<html>")}
    result = poll_feed(blog.feed_url)
    assert result.error and result.moved_to is None


def test_location_may_be_raw_utf8(blog):
    blog.pages = {
        "/a": build_redirect("/订阅".encode().decode("latin-1")),
        "/%E8%AE%A2%E9%98%85": Response(EMPTY_FEED),
    }
    assert poll_feed(f"{blog.url}/a").document


@REDIRECT_BUILDERS
def test_redirect_to_file_is_rejected(blog, tmp_path, build_response):
    (path := tmp_path / "blog.xml").write_text(EMPTY_FEED)
    blog.pages["/feed"] = build_response(path.as_uri())
    assert "not an HTTP or HTTPS URL" in str(poll_feed(blog.feed_url).error)


@REDIRECT_BUILDERS
def test_credentials_and_cookies_are_not_sent_to_other_hosts(blog, other_site, build_response):
    blog.pages = {
        "/a": build_redirect("/b"),
        "/b": build_response(other_site.feed_url, **{"Set-Cookie": "a=1"}),
    }
    assert poll_feed(blog.url.replace("://", "://user:p%40ss密@") + "/a").document
    expected_header = "Basic " + b64encode("user:p@ss密".encode()).decode()
    assert [request.headers["Authorization"] for request in blog.requests] == [expected_header] * 2
    assert not {"Authorization", "Cookie"} & set(other_site.requests[0].headers)


@REDIRECT_BUILDERS
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_public_to_private_redirect_is_blocked(public_site, blog, host, build_response):
    public_site.pages["/feed"] = build_response(blog.feed_url.replace("127.0.0.1", host))
    assert "private network" in str(poll_feed(public_site.feed_url).error)
    assert blog.requests == []


def test_private_to_public_redirect_can_be_retried(public_site, blog):
    blog.pages["/feed"] = build_redirect(public_site.feed_url)
    responses = iter([Response(status=500), Response(EMPTY_FEED)])
    public_site.respond = lambda request: next(responses)
    assert poll_feed(blog.feed_url).document


def test_meta_refresh_counts_toward_redirect_limit(blog):
    blog.pages = {"/feed": build_refresh_page("/b"), "/b": build_redirect("/feed")}
    assert "loop" in str(poll_feed(blog.feed_url).error)
    assert len(blog.requests) == limits.MAX_REDIRECTS + 1


@pytest.mark.parametrize(
    "html",
    [
        "<META HTTP-EQUIV=Refresh CONTENT=\"0;URL='/订阅'\">",
        '\ufeff<!-- <rss> --><html><meta content=" 0.5 , url = /订阅 " http-equiv="refresh">',
        '<?xml version="1.0"?>\n<html><head><meta http-equiv="refresh" content="1; /订阅"/></head></html>',
    ],
)
def test_meta_refresh_syntax(blog, html):
    blog.pages = {"/old": Response(html), "/%E8%AE%A2%E9%98%85": Response(EMPTY_FEED)}
    assert poll_feed(f"{blog.url}/old").document


@pytest.mark.parametrize(
    "template",
    [
        "<html><noscript>{}</noscript>",
        "<html><!-- {} -->",
        '<html><meta http-equiv="refresh" content="1800; url=/target">',
        '<html><meta http-equiv="refresh" content="5">',
        '<html><meta http-equiv="refresh" content="5; url=/feed">',
        "<rss><channel><item><description><![CDATA[<html>{}]]></description></item></channel></rss>",
        '{{"version": "https://jsonfeed.org/version/1.1", "items": [{{"id": "1", "content_html": "{}"}}]}}',
    ],
)
def test_inactive_meta_refresh_is_ignored(blog, template):
    blog.pages["/feed"] = Response(template.format("<meta http-equiv='refresh' content='0; url=/target'>"))
    poll_feed(blog.feed_url)
    assert [request.path for request in blog.requests] == ["/feed"]


def test_refreshing_page_gets_no_validators_of_its_target(blog):
    blog.pages = {
        "/old": build_refresh_page("/feed", delay=1),
        "/feed": Response(EMPTY_FEED, headers={"ETag": "1"}),
    }
    result = poll_feed(f"{blog.url}/old", poll_feed(f"{blog.url}/old").validators)
    assert result.error is None
    assert not any("If-None-Match" in request.headers for request in blog.requests)


@REDIRECT_BUILDERS
def test_cookie_is_returned_to_same_url(blog, build_response):
    challenge = build_response("/feed", **{"Set-Cookie": "a=1; Path=/"})
    blog.respond = lambda request: Response(EMPTY_FEED) if request.headers["Cookie"] == "a=1" else challenge
    assert poll_feed(blog.feed_url).document


@pytest.mark.parametrize(
    ("attributes", "expected_cookie"),
    [
        ("Domain=site.test; Path=/", "session=1"),
        ("Path=/", None),
        ("Domain=other.test; Path=/", None),
        ("Domain=site.test; Path=/account", None),
        ("Domain=site.test; Path=/; Secure", None),
        ("Domain=site.test; Path=/; Max-Age=0", None),
    ],
)
@pytest.mark.parametrize("host", ["site.test", "www.site.test"])
def test_cookie_scope(blog, dns_records, host, attributes, expected_cookie):
    dns_records.update({host: "127.0.0.1", "login.site.test": "127.0.0.1"})
    site_url, login_url = (blog.url.replace("127.0.0.1", name) for name in dns_records)
    blog.pages = {
        "/start": build_redirect(f"{login_url}/login"),
        "/login": build_redirect(f"{site_url}/feed", **{"Set-Cookie": f"session=1; {attributes}"}),
    }
    assert poll_feed(f"{site_url}/start").document
    assert blog.requests[-1].headers["Cookie"] == expected_cookie
