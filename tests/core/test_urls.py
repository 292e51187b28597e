import pytest

from blog_monitor.core.errors import SettingsError
from blog_monitor.core.urls import build_link_key, normalize_feed_url
from blog_monitor.net.ssrf_guard import is_public


@pytest.mark.parametrize(
    "user_input",
    [
        *(
            "example.com/feed",
            " https://example.com/feed\r\n",
            "<https://example.com/feed>",
            "//example.com/feed",
        ),
        *("feed://example.com/feed", "feed:https://example.com/feed", "HTTPS://Example.COM/feed#top"),
    ],
)
def test_user_input_is_normalized(user_input):
    assert normalize_feed_url(user_input) == "https://example.com/feed"


@pytest.mark.parametrize(
    "url", ["localhost:8000/a", "ann:Pw@example.com", "[::1]:80/a.xml", "例子.中国/订阅"]
)
def test_missing_scheme_defaults_to_https(url):
    assert normalize_feed_url(url) == f"https://{url}"


def test_file_input_resolves_to_absolute_path(tmp_path):
    (path := tmp_path.resolve() / "my c# blog.xml").touch()
    variants = path.name, path.as_uri(), f'"{path}"', f"file://{path}", f"file://{path.name}"
    assert set(map(normalize_feed_url, variants)) == {str(path)}


@pytest.mark.parametrize(
    "user_input",
    [
        *(
            "",
            "blog.xml",
            "examples/blog.xml",
            "./feed",
            "C:\\feed",
            "file:///missing.xml",
            "file://missing.xml",
            "two words",
            "x" * 5000,
        ),
        *("https://", "https://example.com:port/", "ftp://ann:secret@example.com/", "https://a.example/\nb"),
    ],
    ids=range(13),
)
def test_invalid_url_is_rejected(user_input):
    with pytest.raises(SettingsError, match="neither a file") as error_info:
        normalize_feed_url(user_input)
    assert "secret" not in str(error_info.value)


def test_equivalent_links_have_equal_keys():
    variants = [
        "https://example.com/文章?a=1&b=2",
        "http://WWW.example.com:80/%E6%96%87%e7%ab%a0/?b=2&a=1",
        "https://example.com/文章/index.html?utm_source=rss&a=1&b=2&fbclid=x#utm_medium=feed",
    ]
    assert len(set(map(build_link_key, variants))) == 1


def test_distinct_links_have_distinct_keys():
    suffixes = ["/a", "/A", "/a?p=1", "/a?p=2", "/a#v1", "/a#v2", ":8080/a", "/%C9%BD", "/%CB%AE"]
    assert len({build_link_key(f"https://example.com{suffix}") for suffix in suffixes}) == len(suffixes)


def test_public_ip_classification():
    private_ips = [
        "127.0.0.1",
        "0.0.0.0",
        "10.0.0.1",
        "192.168.1.1",
        "169.254.1.1",
        "100.64.0.1",
        "224.0.0.1",
    ]
    private_ips += ["::1", "fd00::1", "fe80::1%1", "::ffff:127.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"]
    public_ips = ["93.184.216.34", "2606:2800::1", "64:ff9b::5db8:d822", "198.18.0.5"]
    assert list(filter(is_public, private_ips + public_ips)) == public_ips
