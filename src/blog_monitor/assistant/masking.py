"""Replaces the URLs and e-mail addresses in a conversation with masked aliases, and restores them."""

import re
import zlib
from collections.abc import Iterable, Mapping, Sequence

from blog_monitor.core.i18n import Language, detect_language
from blog_monitor.core.redaction import MASK, URL_PATTERN, mask_url_secrets, redact_secrets
from blog_monitor.core.urls import parse_http_url

SELF_RECIPIENT = "me"
ASCII_URL_CHARACTER = r"[!#-;=?-_a-~]"

_URL_CHARACTER = r"""[^\s<>"`，。；：！？、（）【】《》“”‘’]"""
# Stricter than the pattern for tool output, because a match is used as a URL and not only masked. Chinese
# follows a URL without a space, so it belongs to the URL only before whitespace or a query parameter.
_USER_URL = (
    rf"(?:https?://|www\.)(?:{ASCII_URL_CHARACTER}+[/=]{_URL_CHARACTER}+(?=\s)"
    rf"|{ASCII_URL_CHARACTER}++(?:(?:(?![^!-~]https?://){_URL_CHARACTER}){{1,500}}"
    rf"[?&][\w-]+={ASCII_URL_CHARACTER}*)?)"
)
_EMAIL_ADDRESS = r"(?<![\w.+'*-])[\w.+'-]{1,64}@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)+"
_SCHEMELESS_URL = (
    rf"(?<![\w@.*-])(?:(?:[a-z0-9-]+\.)+[a-z]{{2,}}\b|\d+(?:\.\d+){{3}})(?::\d+)?(?:/{ASCII_URL_CHARACTER}*)?"
)
_URL_OR_EMAIL_PATTERN = re.compile(
    f"(?P<email>{_EMAIL_ADDRESS})|(?:feed:|rss:)?{_USER_URL}|{_SCHEMELESS_URL}", re.I | re.A
)


class AddressMasker:
    """Each mapping goes from the alias that the model sees to the real value, in insertion order."""

    def __init__(self, user_email_addresses: Iterable[str] = ()) -> None:
        self.user_urls: dict[str, str] = {}
        self.source_urls: dict[str, str] = {}  # The links of the sources that tools returned.
        self.email_addresses: dict[str, str] = {}
        self._embedded_urls: dict[str, str] = {}  # Other URLs in tool output. Restored only in messages.
        self._user_email_addresses = {email_address.lower() for email_address in user_email_addresses}

    def mask_user_text(self, text: str) -> str:
        """Register the URLs and e-mail addresses in `text`, and replace them with aliases."""
        return redact_secrets(_URL_OR_EMAIL_PATTERN.sub(self._mask_match, text))

    def mask_tool_output(self, text: str, source_urls: Sequence[str] = ()) -> str:
        """Register `source_urls`, and replace every URL in `text` with its alias."""
        self.source_urls |= {_build_url_alias(url): url for url in source_urls if url}

        def mask_url(match: re.Match[str]) -> str:
            alias = _build_url_alias(match[0])
            self._embedded_urls.setdefault(alias, match[0])
            return alias

        exact_patterns = [rf"{re.escape(url)}(?!\S)" for url in self.source_urls.values()]
        return redact_secrets(re.sub("|".join([*exact_patterns, URL_PATTERN]), mask_url, text))

    def mask_email_address(self, email_address: str) -> str:
        """Return a unique alias, or SELF_RECIPIENT for one of the user's own addresses."""
        email_address = email_address.lower()
        if email_address in self._user_email_addresses:
            return SELF_RECIPIENT
        local_part, _, domain = email_address.partition("@")
        alias = f"{local_part[: min(3, len(local_part) - 1)]}{MASK}@{domain}"
        while self.email_addresses.setdefault(alias, email_address) != email_address:
            alias = alias.replace("@", "*@")
        return alias

    def unmask_source_urls(self, text: str) -> str:
        """Restore source URLs for display. The list of sources shows them unmasked in any case."""
        return _replace_aliases(text, self.source_urls)

    def unmask_message(self, text: str, request: str) -> str:
        """Restore the URLs from tool output, and the URLs and e-mail addresses in `request`."""
        user_aliases = self.user_urls | self.email_addresses
        request_aliases = {alias: value for alias, value in user_aliases.items() if alias in request}
        return _replace_aliases(text, self._embedded_urls | self.source_urls | request_aliases)

    def _mask_match(self, match: re.Match[str]) -> str:
        if match["email"]:
            return self.mask_email_address(match[0])
        url, punctuation = split_trailing_punctuation(match[0])
        if MASK in url or not parse_http_url(url):
            return match[0]
        alias = mask_url_secrets(url) if "://" in url else mask_url_secrets(f"x://{url}").removeprefix("x://")
        while self.user_urls.setdefault(redact_secrets(alias), url) != url:
            alias += "*"  # Disambiguate URLs that differ only in their masked parts.
        return alias + punctuation


def detect_request_language(text: str) -> Language:
    """Ignore URLs and e-mail addresses, which are in Latin script in every language."""
    return detect_language(_URL_OR_EMAIL_PATTERN.sub("", text))


def split_trailing_punctuation(text: str) -> tuple[str, str]:
    """Split a URL from the punctuation and unbalanced closing brackets after it."""
    url = text.rstrip(".,;:!?'")
    while url.endswith((")", "]")) and sum(map(url.count, ")]")) > sum(map(url.count, "([")):
        url = url[:-1].rstrip(".,;:!?'")
    return url, text[len(url) :]


def _build_url_alias(url: str) -> str:
    """The checksum distinguishes URLs that differ only in their masked parts, and is stable across turns."""
    masked_url = mask_url_secrets(url)
    return url if masked_url == url or MASK in url else f"{masked_url}#{zlib.crc32(url.encode()):08x}"


def _replace_aliases(text: str, values_by_alias: Mapping[str, str]) -> str:
    aliases = sorted((alias for alias in values_by_alias if MASK in alias), key=len, reverse=True)
    pattern = "|".join(map(re.escape, aliases))
    return re.sub(pattern, lambda match: values_by_alias[match[0]], text) if aliases else text
