"""Normalization of user-entered URLs and of links in feeds."""

import os
import re
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

from blog_monitor.core.errors import SettingsError
from blog_monitor.core.i18n import tr
from blog_monitor.core.redaction import mask_url_secrets

_MAX_LINK_LENGTH = 4000
_HTTP_SCHEME = re.compile(r"https?://", re.I)
_FEED_SCHEME = re.compile(r"^(?:feed|rss):(?://)?(?=https?://)|^(?:feed|rss):(?=//)", re.I)
_HOST = re.compile(
    r"(?:[^/?#@\s]*@)?(?:localhost|[\w-]+(?:\.[\w-]+)+\.?|\[[\da-f:]+\]|[\w-]+(?=:))(?::\d+)?", re.I
)
_FILE_NAME = re.compile(r"[^@]*\.(?:xml|rss|atom|rdf|json|opml|txt|html?)", re.I)
_PLAIN_LINK = re.compile(r"https?://[\w.-]+(?::\d+)?(?:[/?#][!#-;=?-\[\]-~]*)?", re.A)
_UNSAFE_CHARACTER = re.compile(r'[\s"<>\\]')
_LINK_COMPONENTS = re.compile(
    r"(?:https?://)?(?:[^/?#]*@)?(?:www\.)?([^/?#]*)([^?#]*)\??([^#]*)#?(.*)", re.I | re.S
)
_TRACKING_PARAMETER = re.compile(
    r"(?:(?:utm|mtm|pk|mc|at)_\w+|fbclid|gclid|msclkid|igshid|spm|ref|ref_src|source|from|cmpid|ncid|xtor"
    r"|phpsessid|jsessionid)(?:=|$)",
    re.I,
)
_ENCODED_SCHEME = re.compile(r"https?(?:%(?:25)?3A(?://|%(?:25)?2F)|:%2F)", re.I)
_ESCAPED_AMPERSAND = re.compile(r"&(?:amp;|#0*38;|#x0*26;)+", re.I)


def is_http_url(url: str) -> bool:
    return _HTTP_SCHEME.match(url) is not None


def normalize_feed_url(user_input: str) -> str:
    """Return `user_input` as an http(s) URL, or as the absolute path of an existing file."""
    text = user_input.strip().strip("\"'<>“”‘’\u200b\ufeff").strip()
    if text.lower().startswith("file:"):
        from urllib.request import url2pathname

        # In user input, file://feed.xml has no host, and # or ? is part of the file name.
        url_path = re.sub(r"(?i)^file:(//(localhost(?=/))?)?", "", text)
        path = url2pathname(re.sub("^/+", "/", url_path).replace("#", "%23").replace("?", "%3F"))
    else:
        path = os.path.expanduser(text)  # noqa: PTH111 (Path raises for an unknown user.)
    if not is_http_url(text) and os.path.isfile(path):  # noqa: PTH113 (Path raises for a very long name.)
        return str(Path(path).resolve())
    if url := parse_http_url(text):
        return url
    masked_input = (
        mask_url_secrets(text) if "://" in text else mask_url_secrets(f"x://{text}").removeprefix("x://")
    )
    raise SettingsError(
        tr(
            f"{masked_input!r} is neither a file that exists nor a URL such as https://example.com/feed.",
            f"{masked_input!r} 既不是已有的文件，也不是 https://example.com/feed 这样的网址。",
        )
    )


def require_http_url(text: str) -> str:
    """Return `text`, which came from a server's client and so must not name a file on this machine."""
    if not parse_http_url(text) or not is_http_url(normalize_feed_url(text)):
        raise SettingsError(
            tr(
                "Enter a URL such as https://example.com/feed.",
                "请填写 https://example.com/feed 这样的 URL。",
            )
        )
    return text


def parse_http_url(text: str) -> str:
    """Return `text` as an http(s) URL, or "" if it is not one. Does not access the file system."""
    text = _FEED_SCHEME.sub("", text.strip())
    if not is_http_url(text):
        text = text.removeprefix("//")
        host = re.split(r"[/?#]", text, maxsplit=1)[0]
        if not _HOST.fullmatch(host) or _FILE_NAME.fullmatch(host):
            return ""
        text = f"https://{text}"
    try:
        parts = urlsplit(text)
        if (
            not parts.hostname
            or parts.port == 0
            or _UNSAFE_CHARACTER.search(parts.hostname)
            or not text.isprintable()
        ):
            return ""
    except ValueError:
        return ""
    userinfo, separator, host = parts.netloc.rpartition("@")
    return parts._replace(netloc=userinfo + separator + host.lower(), fragment="").geturl()


def get_hostname(url: str) -> str:
    try:
        return (urlsplit(url).hostname or "") if is_http_url(url) else ""
    except ValueError:
        return ""


def remove_userinfo(url: str) -> str:
    return re.sub(r"^(\w+://)[^/?#]*@", r"\1", url)


def unescape_link(link: str) -> str:
    """Undo a second level of escaping: HTML-escaped ampersands, or percent-encoding of the whole URL."""
    link = link.strip()
    while "%" in link and _ENCODED_SCHEME.match(link):
        link = unquote(link, errors="backslashreplace")
    return _ESCAPED_AMPERSAND.sub("&", link) if ";" in link else link


def resolve_link(link: str, base_url: str) -> str:
    """Resolve `link` against `base_url`. Return "" unless the result is a valid http(s) URL."""
    link = unescape_link(link)
    if not link or len(link) > _MAX_LINK_LENGTH:
        return ""
    if _PLAIN_LINK.fullmatch(link):
        return link
    try:
        link = urljoin(base_url, "".join(filter(str.isprintable, link)))
    except ValueError:
        return ""
    link = _UNSAFE_CHARACTER.sub(lambda match: f"%{ord(match[0]):02X}", remove_userinfo(link))
    return link if get_hostname(link) else ""


def build_link_key(link: str) -> str:
    """Return the comparison key of `link`: host, path, query and fragment. Keys are stored."""
    parts = _LINK_COMPONENTS.match(link)
    assert parts  # Every group may be empty.
    host, path, query, fragment = parts.groups()
    host = host.lower().removesuffix(":80").removesuffix(":443")
    key = host + unquote(path, errors="backslashreplace").removesuffix("/index.html").rstrip("/")
    if parameters := sorted(
        pair for pair in query.split("&") if pair and not _TRACKING_PARAMETER.match(pair)
    ):
        key += "?" + unquote("&".join(parameters), errors="backslashreplace")
    if fragment and not _TRACKING_PARAMETER.match(fragment):
        key += "#" + unquote(fragment, errors="backslashreplace")
    return key
