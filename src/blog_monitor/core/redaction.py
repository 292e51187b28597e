"""Removes keys, e-mail addresses and feed tokens from output, logs and prompts."""

import json
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

MASK = "***"
_MIN_SECRET_LENGTH = 5  # Shorter values match too much ordinary text.

# Chinese text follows a URL without a space, so non-ASCII characters match only before a query parameter.
URL_PATTERN = r"(?ai:https?://(?:[^\s<>\"]{0,500}[?&])?[!#-;=?-~]*[\w/=*-])"
_USERINFO = re.compile(r"(?<=://)[^/?#]*@")
_QUERY_PARAMETER = re.compile(r"(?<=[?&;])(?:([^=&;#]*)=)?([^&;#]+)")
_SECRET_PARAMETER_NAME = re.compile(
    r"token|key|secret|pass|pwd|auth(?!ors?$)|sig|credential|session|^code$|^k$", re.I
)
_TOKEN_CANDIDATE = re.compile(r"[A-Za-z0-9]{16,}|[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_SECRET_PATH_SEGMENT = re.compile(
    r"(/(?:tokens?|keys?|secret|private|auth)/)(?!(?:feed|rss|atom|index)\b)[^/]+", re.I
)

_secrets: tuple[str, ...] = ()


def register_secret(value: str) -> None:
    """Register `value` for redaction, together with its percent-encoded and JSON-escaped forms."""
    global _secrets
    if len(value) >= _MIN_SECRET_LENGTH and value not in _secrets:
        json_forms = (json.dumps(value, ensure_ascii=is_ascii)[1:-1] for is_ascii in (True, False))
        _secrets = tuple(
            sorted({*_secrets, value, quote(value, safe=""), *json_forms}, key=len, reverse=True)
        )


def redact_secrets(text: str) -> str:
    for secret in _secrets:
        text = text.replace(secret, MASK)
    return text


def redact_values(value: Any) -> Any:
    """Redact every string value. Call it before JSON encoding, so that keys and numbers stay intact."""
    if isinstance(value, str):
        return redact_secrets(value)
    if isinstance(value, Mapping):
        return {key: redact_values(item) for key, item in value.items()}
    return [redact_values(item) for item in value] if isinstance(value, list | tuple) else value


def mask_url_secrets(url: str) -> str:
    """Mask the userinfo of `url`, and any path segment or query value that may be a token."""
    scheme, separator, remainder = _USERINFO.sub(f"{MASK}@", url, count=1).partition("://")
    if not separator:
        return url
    host_and_path, query_separator, query = remainder.partition("?")
    host, slash, path = host_and_path.partition("/")
    path = _SECRET_PATH_SEGMENT.sub(rf"\1{MASK}", slash + path)
    path = re.sub(r"[^/.]+", lambda match: MASK if _is_random_token(match[0]) else match[0], path)
    return f"{scheme}://{host}{path}{_QUERY_PARAMETER.sub(_mask_parameter, query_separator + query)}"


def mask_links(text: str) -> str:
    """Mask every URL in `text`, since links in a private feed's posts may contain the feed's token."""
    return re.sub(URL_PATTERN, lambda match: mask_url_secrets(match[0]), text)


def _mask_parameter(match: re.Match[str]) -> str:
    name, value = match[1], match[2]
    if _SECRET_PARAMETER_NAME.search(name or "") or _is_random_token(value):
        return f"{name}={MASK}" if name else MASK
    return match[0]


def _is_random_token(text: str) -> bool:
    candidates = _TOKEN_CANDIDATE.findall(text)
    if any(re.search(r"\d", candidate) and re.search(r"[A-Za-z]", candidate) for candidate in candidates):
        return True
    # URL-safe base64 contains - and _ like a slug, but also mixes uppercase, lowercase and digits.
    has_all_classes = all(re.search(pattern, text) for pattern in ("[a-z]", "[A-Z]", r"\d"))
    return has_all_classes and len(text) >= 20 and "%" not in text
