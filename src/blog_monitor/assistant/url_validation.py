"""Removes from model output every URL that came from neither the user nor a tool."""

import re

from blog_monitor.assistant.masking import ASCII_URL_CHARACTER, AddressMasker, split_trailing_punctuation
from blog_monitor.core.i18n import tr

# Outside the common top-level domains, a bare host counts only with a path: Node.js is a product name.
_URL_PATTERN = re.compile(
    r"(?:[a-z][a-z0-9+]{1,9}://|www\.|mailto:|(?<![\w.-])(?:[a-z0-9-]+\.)+(?:com|org|net|cn|io|[a-z]{2,}(?=/))\b)"
    rf"{ASCII_URL_CHARACTER}*",
    re.I | re.A,
)
_DOTTED_NAME_PATTERN = re.compile(r"(?!www\.)[\w.-]+", re.A)


class UrlValidator:
    """Allows the user and source URLs that are registered in `masker`."""

    def __init__(self, masker: AddressMasker) -> None:
        self._masker = masker
        self._allowed_names: set[str] = set()

    def allow_dotted_names(self, tool_output: str) -> None:
        """Allow the names in `tool_output` that look like hosts, such as ASP.NET."""
        candidates = (split_trailing_punctuation(url)[0] for url in _URL_PATTERN.findall(tool_output))
        self._allowed_names |= {name.lower() for name in candidates if _DOTTED_NAME_PATTERN.fullmatch(name)}

    def remove_unknown_urls(self, text: str) -> str:
        allowed_urls = [*self._masker.user_urls, *self._masker.source_urls]
        email_aliases = tuple(self._masker.email_addresses)

        def replace_url(match: re.Match[str]) -> str:
            url, punctuation = split_trailing_punctuation(match[0])
            prefix, remainder = text[: match.start()] + url, text[match.start() :]
            is_email_domain = _DOTTED_NAME_PATTERN.fullmatch(url) and prefix.endswith(email_aliases)
            if is_email_domain or url.lower() in self._allowed_names:
                return match[0]
            if any(_matches_url(url, remainder, allowed_url) for allowed_url in allowed_urls):
                return match[0]
            return tr("[link removed]", "[链接已删除]") + punctuation

        return _URL_PATTERN.sub(replace_url, text)


def strip_partial_token(text: str) -> str:
    """Remove the trailing ASCII run of streamed `text`, which may be the start of a URL or a secret."""
    return re.sub(r"[!-~]*\Z", "", text)


def _matches_url(url: str, remainder: str, allowed_url: str) -> bool:
    """Whether `url` is `allowed_url` or its host.

    A non-ASCII URL extends past the match, so it is compared with `remainder`, the text from `url` onward.
    """
    normalized_allowed_url = re.sub(r"^\w+://(www\.)?|^www\.", "", allowed_url).rstrip("/")
    normalized_url = re.sub(r"^https?://(www\.)?|^www\.", "", url).rstrip("/")
    if normalized_url in (normalized_allowed_url, normalized_allowed_url.partition("/")[0]):
        return True
    return not allowed_url.isascii() and remainder.startswith(allowed_url)
