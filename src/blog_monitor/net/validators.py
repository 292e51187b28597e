"""Conditional requests. A constant Last-Modified would hide every new post behind HTTP 304, so a value is
sent as If-Modified-Since only after the server was observed to advance it together with the content."""

from collections.abc import Iterable
from math import inf

from blog_monitor.core.dates import parse_date
from blog_monitor.core.entries import CacheValidators

_VERIFIED_PREFIX = "verified:"  # Part of the stored value. State files of version 1 never have it.
_MAX_HEADER_LENGTH = 1000


def sanitize_validator(header: str) -> str:
    """Drop a value that is not a valid request header, since it would fail every later request."""
    is_valid = len(header) <= _MAX_HEADER_LENGTH and header.isprintable()
    return header if is_valid and not header.startswith(_VERIFIED_PREFIX) else ""


def build_conditional_headers(validators: CacheValidators) -> dict[str, str]:
    headers = {"If-None-Match": validators.etag} if validators.etag else {}
    if validators.last_modified.startswith(_VERIFIED_PREFIX):
        headers["If-Modified-Since"] = validators.last_modified.removeprefix(_VERIFIED_PREFIX)
    return headers


def is_contradicted(validators: CacheValidators, last_modified_header: str) -> bool:
    """Return whether a 304 response has another Last-Modified than the request, as after a clock reset."""
    sent_value = build_conditional_headers(validators).get("If-Modified-Since")
    return bool(sent_value and last_modified_header) and sent_value != last_modified_header


def verify_last_modified(
    stored: CacheValidators, received: CacheValidators, post_dates: Iterable[float | None], now: float
) -> CacheValidators:
    """Return the validators to store, with Last-Modified marked as verified if it tracks the content."""
    if received == stored or not received.last_modified:
        return received
    modified_at = parse_date(received.last_modified)
    # The header's resolution is one second, so the content may change again under the current second's value.
    if modified_at is None or modified_at > now - 1:
        return received
    previous_modified_at = parse_date(stored.last_modified.removeprefix(_VERIFIED_PREFIX)) or inf
    if received.content_hash == stored.content_hash:
        is_verified = (
            stored.last_modified.startswith(_VERIFIED_PREFIX) and modified_at >= previous_modified_at
        )
    else:
        predates_posts = any(date and modified_at < date <= now for date in post_dates)
        is_verified = modified_at > previous_modified_at and not predates_posts
    if not is_verified:
        return received
    return received._replace(last_modified=_VERIFIED_PREFIX + received.last_modified)
