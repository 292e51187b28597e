"""Posts JSON to a service, distinguishing a failed connection from a missing response."""

import io
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from blog_monitor import __version__
from blog_monitor.core.i18n import tr
from blog_monitor.delivery import attempts
from blog_monitor.delivery.channel import Outcome, Payload

MAX_RESPONSE_BYTES = 64_000
MAX_RETRY_AFTER_SECONDS = 24 * 3600.0


@dataclass(frozen=True)
class ApiResponse:
    status: int
    body: Mapping[str, Any]  # Empty unless the response was a JSON object.
    retry_after_seconds: float | None


def post_json(service: str, url: str, payload: Payload, headers: Mapping[str, str]) -> ApiResponse | Outcome:
    import requests  # Slow to import, and most checks send nothing.

    body = io.BytesIO(json.dumps(payload, ensure_ascii=False, sort_keys=True).encode())
    try:
        with requests.post(
            url,
            data=body,
            headers={"User-Agent": f"blog-monitor/{__version__}", **headers},
            auth=lambda request: request,  # Otherwise ~/.netrc would replace the Authorization header.
            allow_redirects=False,
            timeout=attempts.SOCKET_TIMEOUT_SECONDS,
            stream=True,
        ) as response:
            content = b""
            for chunk in response.iter_content(MAX_RESPONSE_BYTES):
                content += chunk
                if len(content) > MAX_RESPONSE_BYTES:
                    break
    except (OSError, ValueError) as error:
        # `body` is read only after connecting. The exception text is omitted: its URL contains the key.
        build_outcome = (
            attempts.build_unconfirmed_outcome if body.tell() else attempts.build_unreachable_outcome
        )
        return build_outcome(service, type(error).__name__)
    retry_after = response.headers.get("Retry-After", "")
    seconds = (
        min(float(retry_after), MAX_RETRY_AFTER_SECONDS)
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", retry_after)
        else None
    )
    return ApiResponse(response.status_code, _parse_json_object(content), seconds)


def build_endpoint_error(service: str, variable: str, status: int) -> Outcome:
    return Outcome(
        "later",
        tr(
            f"The response (HTTP {status}) is not from {service}'s API. Check {variable} and any proxy.",
            f"应答的不是 {service} 的接口（HTTP {status}）。请检查 {variable} 和代理设置。",
        ),
    )


def _parse_json_object(content: bytes) -> Mapping[str, Any]:
    try:
        value = json.loads(content)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
