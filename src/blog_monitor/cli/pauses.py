"""The pause and resume commands."""

import time

import click

from blog_monitor.cli.feed_options import add_selector_options
from blog_monitor.cli.options import format_examples
from blog_monitor.core.i18n import tr
from blog_monitor.services.dates import parse_time
from blog_monitor.services.pauses import pause_feeds, resume_feeds
from blog_monitor.services.selection import FeedSelector
from blog_monitor.settings import load_settings
from blog_monitor.views import show_view
from blog_monitor.views.management import build_pause_view, build_resume_view


@click.command(
    help=tr(
        "Announce nothing that a feed publishes until it is resumed.",
        "暂停订阅源，暂停期间发布的文章不会通知。",
    ),
    epilog=format_examples("pause blog.example.com --until 2w", "pause --tag news", "pause --failing"),
)
@add_selector_options("--tag", "--tagged")
@click.option(
    "--until",
    metavar="DATE",
    help=tr(
        "Resume on a date (2027-03-01) or after a duration (2w).",
        "到某日（2027-03-01）或一段时间（2周）后自动恢复。",
    ),
)
def pause(queries: tuple[str, ...], selected_tag: str | None, failing: bool, until: str | None) -> None:
    settings = load_settings()
    end_time = None if until is None else parse_time(until, settings.timezone, time.time(), future=True)
    paused_feeds = pause_feeds(settings, FeedSelector(queries, selected_tag, failing), until=end_time)
    show_view(build_pause_view(paused_feeds, end_time, settings.timezone))


@click.command(
    help=tr("Announce a paused feed's new posts again.", "恢复已暂停的订阅源，继续通知新文章。"),
    epilog=format_examples("resume blog.example.com", "resume --tag news"),
)
@add_selector_options("--tag", "--tagged")
def resume(queries: tuple[str, ...], selected_tag: str | None, failing: bool) -> None:
    show_view(build_resume_view(resume_feeds(load_settings(), FeedSelector(queries, selected_tag, failing))))
