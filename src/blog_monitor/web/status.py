"""The Status screen."""

import time

from starlette.responses import Response

from blog_monitor.core.i18n import tr
from blog_monitor.services import subscriptions
from blog_monitor.services.status import get_status
from blog_monitor.web.endpoints import PageRequest, build_route


def _show_status(request: PageRequest) -> Response:
    watcher = request.http.app.state.watcher
    return request.render_page(
        "status.html",
        # Read once, and before the state: the page must refresh if the check ends during this request.
        is_checking=watcher.is_checking,
        watcher=watcher,
        status=get_status(request.settings, time.time(), feed_limit=0),
        has_interests_variable=bool(request.settings.interests),
    )


def _start_check(request: PageRequest) -> Response:
    request.http.app.state.watcher.request_check()
    return request.redirect_to("status")


def _save_interests(request: PageRequest) -> Response:
    subscriptions.set_interests(request.settings, request.get_parameter("interests"))
    return request.redirect_to("status", tr("The interests are saved.", "兴趣已保存。"))


ROUTES = [
    build_route("GET", "/status", _show_status),
    build_route("POST", "/check", _start_check),
    build_route("POST", "/interests", _save_interests),
]
