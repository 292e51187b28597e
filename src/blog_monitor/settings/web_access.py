"""The web page's secret, and the sign-in token and rating links that are derived from it.

The secret is a file beside the state and not part of it, so that no backup or Kaggle dataset holds it.
"""

import hmac
import os
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlencode

from blog_monitor.core.errors import StateError
from blog_monitor.core.i18n import tr

_SECRET_BYTES = 32


@dataclass(frozen=True)
class WebSecret:
    value: bytes = field(repr=False)

    def derive_key(self, purpose: str) -> str:
        """Return a 128-bit key that reveals neither the secret nor the key of another `purpose`."""
        return hmac.new(self.value, purpose.encode(), "sha256").hexdigest()[:32]

    @property
    def sign_in_token(self) -> str:
        return self.derive_key("sign-in")

    def sign_rating(self, post_id: int, post_link: str, rating: str) -> str:
        """`post_link` is signed too, because after a restore `post_id` can identify another post."""
        return self.derive_key(f"rate {post_id} {rating} {post_link}")

    def build_rating_url(self, public_url: str, post_id: int, post_link: str, rating: str) -> str:
        query = {"post": post_id, "rating": rating, "signature": self.sign_rating(post_id, post_link, rating)}
        return f"{public_url}/rate?{urlencode(query)}"


def load_web_secret(data_directory: Path) -> WebSecret:
    """Read the secret, creating it on first use. Deleting the file revokes all sessions and links."""
    from filelock import FileLock

    path = data_directory / "web-secret"
    try:
        data_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            path.touch(mode=0o600)
            if len(path.read_bytes()) < _SECRET_BYTES:
                path.write_bytes(os.urandom(_SECRET_BYTES))
            return WebSecret(path.read_bytes())
    except OSError as error:
        raise StateError(
            tr(
                f"Cannot use {path}: {error.strerror}. Check its owner and permissions.",
                f"无法使用 {path}：{error.strerror}。请检查文件的所有者和权限。",
            )
        ) from None
