"""Helpers for tests that fetch from loopback servers."""

from blog_monitor.sources.polling import PollTarget, poll_feeds
from tests.fakes.server import Response
from tests.sources.memory import NOW


def poll_feed(url, *args, **kwargs):
    [result] = poll_feeds([PollTarget(url, *args, **kwargs)], NOW)
    return result


def build_redirect(location, status=302, **headers):
    return Response(status=status, headers={"Location": location, **headers})


def build_refresh_page(location, delay=0, head="", **headers):
    tag = f'<meta http-equiv="refresh" content="{delay}; url={location}">'
    return Response(f"<!DOCTYPE html><html><head>{head}{tag}</head></html>", headers=headers)
