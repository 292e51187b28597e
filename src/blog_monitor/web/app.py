"""The routes, and the server that runs them beside the watcher."""

import asyncio
import socket
from contextlib import AbstractContextManager, nullcontext
from importlib.resources import files

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.sessions import SessionMiddleware
from starlette.responses import Response
from starlette.routing import Route

from blog_monitor.core.errors import SettingsError
from blog_monitor.core.i18n import tr
from blog_monitor.core.urls import get_hostname
from blog_monitor.services.watch import Watcher
from blog_monitor.settings.web_access import load_web_secret
from blog_monitor.views import show_view
from blog_monitor.views.blocks import Line
from blog_monitor.web import feeds, posts, security, status
from blog_monitor.web.endpoints import PageRequest, build_route

MAX_REQUEST_BYTES = 5_000_000  # An OPML list of 20,000 feeds.
SESSION_SECONDS = 30 * 86400


def create_app(watcher: Watcher, host: str) -> Starlette:
    settings = watcher.read_settings()
    secret = load_web_secret(settings.data_directory)
    stylesheet = files(__package__).joinpath("style.css").read_bytes()
    app = Starlette(
        routes=[
            Route("/style.css", lambda request: Response(stylesheet, media_type="text/css")),
            build_route("GET", "/sign-in", _sign_in, is_public=True),
            build_route("POST", "/sign-out", _sign_out),
            *posts.ROUTES,
            *feeds.ROUTES,
            *status.ROUTES,
        ],
        middleware=[
            Middleware(BaseHTTPMiddleware, dispatch=security.guard_request),
            Middleware(RequestBodyLimitMiddleware, max_body_size=MAX_REQUEST_BYTES),
            Middleware(
                SessionMiddleware,
                secret_key=secret.derive_key("session"),
                session_cookie="blog_monitor_session",
                max_age=SESSION_SECONDS,
                https_only=settings.public_url.startswith("https:"),
            ),
        ],
    )
    app.state.watcher, app.state.secret, app.state.public_url = watcher, secret, settings.public_url
    app.state.host_names = {"localhost", host.lower(), get_hostname(settings.public_url)} - {""}
    return app


async def serve_app(watcher: Watcher, host: str, port: int) -> None:
    """Serve the page and run the checks until cancelled."""
    app = create_app(watcher, host)
    with _open_listener(host, port) as listener:
        local_host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        authority = f"[{local_host}]" if ":" in local_host else local_host
        base_urls = dict.fromkeys([f"http://{authority}:{listener.getsockname()[1]}", app.state.public_url])
        urls = (f"{url}/sign-in?token={app.state.secret.sign_in_token}" for url in base_urls if url)
        show_view([Line(tr(f"Sign in: {url}", f"登录链接：{url}")) for url in urls])
        # An access log would hold the token and the signatures.
        config = uvicorn.Config(
            app, log_config=None, access_log=False, lifespan="off", ws="none", timeout_graceful_shutdown=3
        )
        server = _Server(config)
        server_task = asyncio.create_task(server.serve([listener]))
        try:
            await watcher.run_checks(use_worker_thread=True)
        finally:
            server.should_exit = True
            await server_task


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """The command owns the signal handlers."""
        return nullcontext()


def _open_listener(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        raise SettingsError(
            tr(
                f"Cannot listen on {host}, port {port} ({error}). Choose another --host or --port.",
                f"无法监听 {host} 的 {port} 端口（{error}）。请换一个 --host 或 --port。",
            )
        ) from None


def _sign_in(request: PageRequest) -> Response:
    if not security.is_same_token(
        request.get_parameter("token"), request.http.app.state.secret.sign_in_token
    ):
        return request.render_page("sign_in.html", 401)
    security.start_session(request.http)
    return request.redirect_to("./")


def _sign_out(request: PageRequest) -> Response:
    request.http.session.clear()
    return request.redirect_to("./")
