"""The errors that reach a user. Each message is one line with the cause and the remedy.

MonitorError
├── UsageError      the request cannot be carried out as given (exit status 2)
│   ├── SettingsError   an invalid argument or setting
│   ├── NotFoundError   no such feed, post or channel
│   └── ConflictError   ambiguous, or already done
├── StateError      the state file cannot be read, written, restored or saved
├── FeedError       one feed or page could not be fetched or read
└── ModelError      the model could not be loaded or did not answer
"""

from blog_monitor.core.redaction import redact_secrets


class MonitorError(Exception):
    def __str__(self) -> str:
        return " ".join(redact_secrets(super().__str__()).split())

    def _render_traceback_(self) -> list[str]:
        """IPython shows this instead of a traceback, which could quote a key."""
        return [str(self)]


class UsageError(MonitorError):
    pass


class SettingsError(UsageError):
    pass


class NotFoundError(UsageError):
    pass


class ConflictError(UsageError):
    pass


class StateError(MonitorError):
    pass


class DamagedStateError(StateError):
    pass


class FeedError(MonitorError):
    def __init__(
        self,
        message: str,
        *,
        unreachable: bool = False,
        gone: bool = False,
        not_before: float | None = None,
        code: str = "other",
    ) -> None:
        super().__init__(message)
        self.code = code  # Stored beside the translated message: http_404, timeout and so on.
        self.unreachable = unreachable  # No response, so the local network may be down.
        self.gone = gone  # HTTP 410.
        self.not_before = not_before  # From Retry-After.


class ModelError(MonitorError):
    pass
