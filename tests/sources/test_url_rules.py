import pytest

from blog_monitor.sources.url_rules import list_rule_urls

YOUTUBE_FEED = "https://www.youtube.com/feeds/videos.xml"


@pytest.mark.parametrize(
    ("page_url", "expected_url"),
    [
        ("https://github.com/ann/my.tool", "https://github.com/ann/my.tool/releases.atom"),
        ("https://github.com/ann/tool.git", "https://github.com/ann/tool/releases.atom"),
        ("https://github.com/ann/tool/tags/", "https://github.com/ann/tool/tags.atom"),
        ("https://github.com/ann/tool/commits/main/", "https://github.com/ann/tool/commits/main.atom"),
        ("https://github.com/ann?tab=repositories", "https://github.com/ann.atom"),
        ("https://www.youtube.com/channel/UC-1_a/videos", f"{YOUTUBE_FEED}?channel_id=UC-1_a"),
        ("https://youtube.com/watch?v=a&list=PL1&index=2", f"{YOUTUBE_FEED}?playlist_id=PL1"),
        ("https://old.reddit.com/r/python/", "https://www.reddit.com/r/python/.rss"),
        ("https://medium.com/@ann", "https://medium.com/feed/@ann"),
        ("https://ann.medium.com/", "https://ann.medium.com/feed"),
        ("https://ann.substack.com/archive", "https://ann.substack.com/feed"),
        ("https://social.example/@ann", "https://social.example/users/ann.rss"),
        ("https://arxiv.org/list/cs.CL/recent?show=50", "https://rss.arxiv.org/rss/cs.CL"),
        ("https://www.cnblogs.com/ann/", "https://www.cnblogs.com/ann/rss"),
        ("https://blog.csdn.net/ann_1?type=blog", "https://rss.csdn.net/ann_1/rss/map"),
    ],
)
def test_page_maps_to_feed(page_url, expected_url):
    assert list_rule_urls(page_url)[0] == expected_url
    assert list_rule_urls(expected_url) == []


@pytest.mark.parametrize(
    "url",
    ["https://github.com.example/ann", "https://example.com/github.com/ann", "https://www.youtube.com/@ann"],
)
def test_other_urls_match_no_rule(url):
    assert list_rule_urls(url) == []
