"""The Feeds screen. Forms name a feed by ID, because its URL may hold a token."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from starlette.datastructures import UploadFile
from starlette.responses import Response

from blog_monitor.core.errors import SettingsError
from blog_monitor.core.i18n import tr
from blog_monitor.core.urls import require_http_url
from blog_monitor.services import lookup, opml, pauses, subscriptions
from blog_monitor.services.dates import parse_time
from blog_monitor.services.selection import FeedSelector
from blog_monitor.settings.variables import split_list
from blog_monitor.views.feeds import build_import_view
from blog_monitor.web.endpoints import PAGE_SIZE, PageRequest, build_route, join_lines


def _list_feeds(request: PageRequest) -> Response:
    query, view, offset = (
        request.get_parameter("q"),
        request.get_parameter("view"),
        request.get_number("offset"),
    )
    page = lookup.search_feeds(
        request.settings, query, failing=view == "failing", limit=PAGE_SIZE, offset=offset
    )
    return request.render_page(
        "feeds.html",
        feeds=page.feeds,
        total=page.total,
        query=query,
        view=view,
        offset=offset,
        now=time.time(),
    )


def _preview_feed(request: PageRequest) -> Response:
    url = require_http_url(request.get_parameter("url"))
    return request.render_page(
        "preview.html", url=url, source=subscriptions.discover_source(request.settings, url)
    )


def _add_feed(request: PageRequest) -> Response:
    url, tags = require_http_url(request.get_parameter("url")), split_list(request.get_parameter("tags"))
    changes: subscriptions.FeedOptionChanges = {"tags": tags} if tags else {}
    name = subscriptions.add_subscription(request.settings, url, **changes).feed.name
    return request.redirect_to("feeds", tr(f"Subscribed to {name}.", f"已订阅 {name}。"))


def _import_opml(request: PageRequest) -> Response:
    upload = request.form.get("file")
    if not isinstance(upload, UploadFile):
        raise SettingsError(tr("Choose an OPML file.", "请选择一个 OPML 文件。"))
    with TemporaryDirectory() as directory:
        path = Path(directory, "upload.opml")
        path.write_bytes(upload.file.read())
        try:
            result = opml.import_opml(request.settings, path)
        except SettingsError as error:
            raise SettingsError(str(error).replace(str(path), upload.filename or path.name)) from None
    return request.redirect_to("feeds", join_lines(build_import_view(result)))


def _show_feed(request: PageRequest) -> Response:
    feed = lookup.get_feed(request.settings, request.get_number("feed"))
    return request.render_page("feed.html", feed=feed, now=time.time())


def _update_feed(request: PageRequest) -> Response:
    settings, action = request.settings, request.get_parameter("action")
    feed = lookup.get_feed(settings, request.get_number("feed"))
    selector, feed_page = FeedSelector((feed.url,)), f"feed?feed={feed.id}"
    if action == "remove":
        subscriptions.remove_subscriptions(settings, selector)
        return request.redirect_to(
            "feeds", tr(f"Unsubscribed from {feed.name}.", f"已取消订阅 {feed.name}。")
        )
    if action == "pause":
        date = request.get_parameter("until")
        until = parse_time(date, settings.timezone, time.time(), future=True) if date else None
        pauses.pause_feeds(settings, selector, until=until)
        return request.redirect_to(feed_page, tr("The feed is paused.", "已暂停。"))
    if action == "resume":
        pauses.resume_feeds(settings, selector)
        return request.redirect_to(feed_page, tr("The feed is resumed.", "已恢复。"))
    if action != "save":
        raise SettingsError(tr(f"Unknown action {action!r}.", f"未知操作 {action!r}。"))
    subscriptions.update_feeds(
        settings,
        selector,
        title=request.get_parameter("title"),
        interests=request.get_parameter("interests"),
        tags=split_list(request.get_parameter("tags")),
        include=split_list(request.get_parameter("include")),
        exclude=split_list(request.get_parameter("exclude")),
        channels=split_list(request.get_parameter("channels")),
    )
    return request.redirect_to(feed_page, tr("The options are saved.", "选项已保存。"))


ROUTES = [
    build_route("GET", "/feeds", _list_feeds),
    build_route("POST", "/preview", _preview_feed),
    build_route("POST", "/add", _add_feed),
    build_route("POST", "/import", _import_opml),
    build_route("GET", "/feed", _show_feed),
    build_route("POST", "/feed", _update_feed),
]
