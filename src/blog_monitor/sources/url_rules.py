"""Feed URLs of platforms whose pages declare no feed, or cannot be fetched by a program."""

import re

_NAME = r"([\w.-]+)"
_END = r"/?(?:\?.*)?"
_GITHUB = r"https?://(?:www\.)?github\.com"
_YOUTUBE = r"https?://(?:www\.|m\.)?youtube\.com"

# A pattern for the whole page URL, and the feed URLs to try in order.
URL_RULES: tuple[tuple[str, tuple[str, ...]], ...] = (
    (
        rf"{_GITHUB}/{_NAME}/{_NAME}/(releases|tags|commits(?:/[\w./-]*[\w-])?)(?<!\.atom){_END}",
        (r"https://github.com/\1/\2/\3.atom",),
    ),
    (rf"{_GITHUB}/{_NAME}/([\w.-]+?)(?:\.git)?{_END}", (r"https://github.com/\1/\2/releases.atom",)),
    (rf"{_GITHUB}/([\w-]+){_END}", (r"https://github.com/\1.atom",)),
    (
        rf"{_YOUTUBE}/channel/{_NAME}(?:/\w+)?{_END}",
        (r"https://www.youtube.com/feeds/videos.xml?channel_id=\1",),
    ),
    (
        rf"{_YOUTUBE}/(?:playlist|watch)\?(?:.*&)?list={_NAME}(?:&.*)?",
        (r"https://www.youtube.com/feeds/videos.xml?playlist_id=\1",),
    ),
    (
        rf"https?://(?:www\.|old\.)?reddit\.com/((?:r|u|user)/[\w+-]+(?:/(?:new|top|hot))?){_END}",
        (r"https://www.reddit.com/\1/.rss",),
    ),
    (
        rf"https?://(?:www\.)?medium\.com/(@[\w.-]+|tag/[\w-]+|(?!feed\b)[\w-]+){_END}",
        (r"https://medium.com/feed/\1",),
    ),
    (rf"https?://(?!www\.)([\w-]+\.medium\.com){_END}", (r"https://\1/feed",)),
    (
        rf"https?://(?!www\.|open\.)([\w-]+\.substack\.com)(?:/archive|/p/[\w-]+)?{_END}",
        (r"https://\1/feed",),
    ),
    (
        rf"https?://(?:www\.|export\.)?arxiv\.org/(?:list|archive)/([\w.+-]+)(?:/[\w-]+)?{_END}",
        (r"https://rss.arxiv.org/rss/\1",),
    ),
    (rf"https?://(?:www\.)?cnblogs\.com/([\w-]+){_END}", (r"https://www.cnblogs.com/\1/rss",)),
    (
        rf"https?://blog\.csdn\.net/([\w-]+){_END}",
        (r"https://rss.csdn.net/\1/rss/map", r"https://blog.csdn.net/\1/rss/list"),
    ),
    # Mastodon runs on any host. YouTube's and Medium's handles have the same form.
    (rf"(https?://(?!(?:\w+\.)?(?:youtube|medium)\.com/)[^/?]+)/@(\w+){_END}", (r"\1/users/\2.rss",)),
)


def list_rule_urls(page_url: str) -> list[str]:
    """Return the feed URLs that the first matching rule gives for `page_url`."""
    for pattern, templates in URL_RULES:
        if match := re.fullmatch(pattern, page_url):
            return [match.expand(template) for template in templates]
    return []
