"""What the handlers share: authorization, settings, language, templates and error pages."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from blog_monitor.core.errors import MonitorError, NotFoundError, StateError
from blog_monitor.core.i18n import format_count, get_locale_language, set_language, tr
from blog_monitor.core.redaction import mask_url_secrets
from blog_monitor.core.scores import format_score
from blog_monitor.core.text import truncate_to_width
from blog_monitor.settings import Settings
from blog_monitor.views.blocks import View, format_timestamp, sanitize_output
from blog_monitor.web import security

PAGE_SIZE = 30
_MAX_FLASH_WIDTH = 400  # The session cookie holds it, and browsers drop cookies above 4 kB.

_templates = Environment(
    loader=PackageLoader("blog_monitor.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    # Markup is a str subclass whose parts have already been through here.
    finalize=lambda value: sanitize_output(value) if type(value) is str else value,
)
_templates.globals.update(tr=tr, format_count=format_count, page_size=PAGE_SIZE)
_templates.filters.update(mask_url=mask_url_secrets, score=format_score)


@dataclass(frozen=True)
class PageRequest:
    http: Request
    settings: Settings
    form: FormData

    def get_parameter(self, name: str) -> str:
        value = self.form.get(name, self.http.query_params.get(name))
        return value.strip() if isinstance(value, str) else ""

    def get_number(self, name: str) -> int:
        """Return a non-negative integer parameter, or 0."""
        value = self.get_parameter(name)
        return int(value) if value.isascii() and value.isdecimal() and len(value) < 10 else 0

    def render_page(self, template_name: str, status_code: int = 200, **context: Any) -> Response:
        format_time = partial(format_timestamp, timezone=self.settings.timezone)
        return _render_template(self.http, template_name, status_code, format_time=format_time, **context)

    def redirect_to(self, relative_url: str, message: str = "") -> Response:
        """All URLs are relative and one level deep, so that a proxy may serve the page under a path."""
        if message:
            self.http.session["flash"] = truncate_to_width(sanitize_output(message), _MAX_FLASH_WIDTH)
        return RedirectResponse(relative_url, 303)


def build_route(
    method: str, path: str, handler: Callable[[PageRequest], Response], *, is_public: bool = False
) -> Route:
    """Run `handler` on a thread. Unless `is_public`, require the session, and on POST its CSRF token."""

    def call_handler(request: Request, form: FormData) -> Response:
        browser_language = get_locale_language({"LANG": request.headers.get("accept-language") or "en"})
        try:
            settings = request.app.state.watcher.read_settings()
            set_language(settings.language or browser_language)
            if not is_public and not security.is_signed_in(request):
                return _render_template(request, "sign_in.html", 401)
            if not is_public and method == "POST":
                security.verify_csrf_token(request, form.get("csrf_token"))
            return handler(PageRequest(request, settings, form))
        except HTTPException as error:
            return _render_template(request, "error.html", error.status_code, message=error.detail)
        except MonitorError as error:
            status_code = (
                404 if isinstance(error, NotFoundError) else 500 if isinstance(error, StateError) else 400
            )
            # The message can name paths and settings.
            message = (
                str(error) if security.is_signed_in(request) else tr("The request failed.", "请求失败。")
            )
            return _render_template(request, "error.html", status_code, message=message)

    async def handle_request(request: Request) -> Response:
        if method == "POST" and security.is_signed_in(request):
            async with request.form(max_files=1, max_fields=20) as form:
                return await run_in_threadpool(call_handler, request, form)
        return await run_in_threadpool(call_handler, request, FormData())

    return Route(path, handle_request, methods=[method])


def join_lines(view: View) -> str:
    """Return the text of a view that has only lines."""
    return " ".join(getattr(block, "text", "") for block in view)


def _render_template(request: Request, template_name: str, status_code: int, **context: Any) -> Response:
    html = _templates.get_template(template_name).render(
        csrf_token=request.session.get("csrf_token"), flash=request.session.pop("flash", ""), **context
    )
    return HTMLResponse(html, status_code)
