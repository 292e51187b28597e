"""What every request must pass: the Host and Origin checks, the session and the CSRF token."""

import hmac
import secrets
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.middleware.base import RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from blog_monitor.core.i18n import tr
from blog_monitor.core.urls import get_hostname

_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",  # With no-referrer, browsers send "Origin: null" on our own forms.
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


async def guard_request(request: Request, call_next: RequestResponseEndpoint) -> Response:
    host, origin = request.headers.get("host", ""), request.headers.get("origin")
    public_url = urlsplit(request.app.state.public_url)
    own_origins = (f"http://{host}", f"https://{host}", public_url.netloc and "://".join(public_url[:2]))
    response: Response
    if not _is_allowed_host(get_hostname(f"http://{host}"), request.app.state.host_names):
        message = (
            "Unknown Host header. Set BLOG_MONITOR_PUBLIC_URL to this page's URL. 请把它设为本页面的 URL。"
        )
        response = PlainTextResponse(message, 400)
    elif origin is not None and not (origin and origin in own_origins):
        response = PlainTextResponse("Cross-origin requests are refused. 已拒绝跨站请求。", 403)
    else:
        response = await call_next(request)
    response.headers.update(_SECURITY_HEADERS)
    return response


def _is_allowed_host(host_name: str, allowed_names: set[str]) -> bool:
    """DNS rebinding needs a host name, so any IP address is allowed."""
    try:
        ip_address(host_name)
    except ValueError:
        return host_name in allowed_names
    return True


def is_same_token(actual: object, expected: str) -> bool:
    return hmac.compare_digest(str(actual).encode(errors="replace"), expected.encode())


def start_session(request: Request) -> None:
    request.session.clear()
    request.session["csrf_token"] = secrets.token_hex(16)


def is_signed_in(request: Request) -> bool:
    return "csrf_token" in request.session


def verify_csrf_token(request: Request, token: object) -> None:
    if not is_same_token(token, request.session["csrf_token"]):
        raise HTTPException(
            403, tr("The form has expired. Reload the page and try again.", "表单已失效，请刷新页面后重试。")
        )
