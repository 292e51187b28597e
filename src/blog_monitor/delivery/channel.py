"""The interface between the outbox and a channel: compose a payload, then send it."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from blog_monitor.core.i18n import Language
from blog_monitor.core.records import Notification, Overview
from blog_monitor.core.redaction import redact_secrets

DEFAULT_KEY_LIFETIME_SECONDS = 24 * 3600  # The retention of Resend's idempotency keys.

Payload = dict[str, Any]
Status = Literal[
    "sent",
    "unknown",  # The service may have accepted the message.
    "later",  # Definitely not accepted: no connection, a rate limit or an exhausted quota.
    "bad_key",  # The credentials or the account were refused.
    "bad_address",  # The sender or a recipient was refused, so the payload must be composed again.
    "rejected",  # The content was refused.
]


@dataclass(frozen=True)
class Letter:
    """The input of `Channel.compose`."""

    notices: tuple[Notification, ...]
    language: Language | None  # None selects the language of the posts.
    skipped: int = 0
    digest: bool = False
    to: tuple[str, ...] = ()  # Replaces TARGET_EMAIL in the mail channels.
    served: frozenset[str] = frozenset()  # Recipients to omit, from `Outcome.served` of earlier attempts.
    skipped_posts: tuple[Notification, ...] = ()  # The closest few of the `skipped` posts.
    overview: Overview | None = None


@dataclass(frozen=True)
class Draft:
    payload: Payload  # Complete, deterministic JSON data without credentials.
    count: int  # The number of leading notifications that the payload contains; at least 1.


@dataclass(frozen=True)
class Outcome:
    status: Status
    detail: str = ""  # One line with the cause and the remedy.
    not_before: float | None = None
    served: frozenset[str] = frozenset()  # Hashes of the recipients reached despite the failure.
    daily_limit: int | None = None  # The size of an exhausted daily quota, which resets at `not_before`.

    def __post_init__(self) -> None:
        object.__setattr__(self, "detail", " ".join(redact_secrets(self.detail).split()))


class Channel(Protocol):
    """A channel may also define `key_lifetime_seconds`; see `get_key_lifetime`."""

    name: str
    is_mail: bool
    scarce: bool  # Each request consumes part of a small quota.
    fingerprint: str  # Changes when the channel's settings change.

    def compose(self, letter: Letter) -> Draft: ...

    def send(self, payload: Payload, key: str, now: float) -> Outcome:
        """Send `payload` under the idempotency key `key`. Never raises."""
        ...


def get_key_lifetime(channel: Channel) -> float:
    """Return the seconds for which the service deduplicates by idempotency key; 0 if it never does."""
    return getattr(channel, "key_lifetime_seconds", DEFAULT_KEY_LIFETIME_SECONDS)


def compute_short_hash(*values: object) -> str:
    """Return 32 bits of hash: enough to distinguish settings, too few to confirm a guessed password."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:8]
