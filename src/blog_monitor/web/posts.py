"""The Posts screen, and the rating links of notifications."""

import time
from typing import Literal
from urllib.parse import urlencode

from starlette.exceptions import HTTPException
from starlette.responses import Response

from blog_monitor.core.errors import NotFoundError
from blog_monitor.core.i18n import tr
from blog_monitor.core.scores import Rating
from blog_monitor.services import lookup, posts, ratings, search
from blog_monitor.views.posts import build_history_view
from blog_monitor.web import security
from blog_monitor.web.endpoints import PAGE_SIZE, PageRequest, build_route

_DECISIONS: dict[str, Literal["send", "skip"]] = {"send": "send", "skip": "skip"}
_RATINGS: dict[str, Rating] = {"like": "like", "dislike": "dislike"}


def _list_posts(request: PageRequest) -> Response:
    query, view, offset = (
        request.get_parameter("q"),
        request.get_parameter("view"),
        request.get_number("offset"),
    )
    if query or view in _DECISIONS:
        result = search.search_posts(
            request.settings,
            query,
            decision=_DECISIONS.get(view),
            limit=PAGE_SIZE,
            offset=offset,
            check_started_at=request.http.app.state.watcher.check_started_at,
        )
    else:
        result = lookup.rank_recent_posts(request.settings, limit=PAGE_SIZE, offset=offset)
    return request.render_page("posts.html", result=result, query=query, view=view, offset=offset)


def _show_post(request: PageRequest) -> Response:
    settings, now = request.settings, time.time()
    post = lookup.get_post(settings, request.get_number("post"))
    blocks = build_history_view([post], posts.get_due_times(settings, now), settings.timezone, now)
    return request.render_page("post.html", post=post, blocks=blocks)


def _rate_post(request: PageRequest) -> Response:
    post_id = lookup.get_post(request.settings, request.get_number("post")).id
    ratings.rate_posts(request.settings, [f"#{post_id}"], _RATINGS.get(request.get_parameter("rating")))
    if request.get_parameter("is_detail"):
        return request.redirect_to(f"post?post={post_id}")
    list_parameters = {
        name: value for name in ("q", "view", "offset") if (value := request.get_parameter(name))
    }
    return request.redirect_to(f"./?{urlencode(list_parameters)}#post-{post_id}")


def _handle_rating_link(request: PageRequest) -> Response:
    """GET only asks for confirmation, because mail scanners open links."""
    post_id, rating = request.get_number("post"), _RATINGS.get(request.get_parameter("rating"))
    secret = request.http.app.state.secret
    try:
        post = lookup.get_post(request.settings, post_id)
    except NotFoundError:  # A 404 would tell an unauthenticated client which IDs exist.
        post = None
    if (
        not post
        or not rating
        or not security.is_same_token(
            request.get_parameter("signature"), secret.sign_rating(post_id, post.link, rating)
        )
    ):
        raise HTTPException(403, tr("This rating link is not valid.", "这个评价链接无效。"))
    is_saved = request.http.method == "POST"
    if is_saved:
        ratings.rate_posts(request.settings, [f"#{post_id}"], rating)
    return request.render_page("rate.html", title=post.title, rating=rating, is_saved=is_saved)


ROUTES = [
    build_route("GET", "/", _list_posts),
    build_route("GET", "/post", _show_post),
    build_route("POST", "/rating", _rate_post),
    build_route("GET", "/rate", _handle_rating_link, is_public=True),
    build_route("POST", "/rate", _handle_rating_link, is_public=True),
]
