"""What is stored between two checks of a page that is read in place of a feed."""

import json
from hashlib import blake2s
from typing import NamedTuple, Self

from blog_monitor.core.text import normalize_text
from blog_monitor.core.urls import build_link_key


class PageState(NamedTuple):
    selector: str = ""  # The user's CSS selector.
    signature: str = ""  # The list's DOM path. Empty until the first check.
    link_hashes: tuple[str, ...] = ()  # Of the rows at the last check, in page order.
    title_hashes: tuple[str, ...] = ()
    initial_link_hashes: tuple[str, ...] = ()  # Of every link on the page at the first check.

    def to_json(self) -> str:
        return json.dumps(
            {
                "signature": self.signature,
                "links": " ".join(self.link_hashes),
                "titles": " ".join(self.title_hashes),
                "initial_links": " ".join(self.initial_link_hashes),
            }
        )

    @classmethod
    def from_json(cls, selector: str, text: str | None) -> Self:
        if not text:
            return cls(selector)
        data = json.loads(text)
        hashes = (tuple(data[key].split()) for key in ("links", "titles", "initial_links"))
        return cls(selector, data["signature"], *hashes)


def hash_link(url: str) -> str:
    return hash_text(build_link_key(url))


def hash_title(title: str) -> str:
    return hash_text(normalize_text(title))


def hash_text(text: str) -> str:
    return blake2s(text.encode(errors="replace"), digest_size=5).hexdigest()
