"""The like and dislike commands."""

import click

from blog_monitor.cli.options import format_examples, json_option, print_json
from blog_monitor.core.i18n import tr
from blog_monitor.core.scores import Rating
from blog_monitor.services.posts import serialize_post_history
from blog_monitor.services.ratings import rate_posts
from blog_monitor.settings import load_settings
from blog_monitor.views import show_view
from blog_monitor.views.posts import build_rating_view


def _build_rating_command(rating: Rating, help_text: str) -> click.Command:
    @click.command(
        rating,
        help=help_text,
        epilog=format_examples(f"{rating} 'rain barrels' '#12'", f"{rating} '#12' --clear"),
    )
    @click.argument("queries", nargs=-1, required=True, metavar="POST...")
    @click.option("--clear", is_flag=True, help=tr("Remove the rating.", "清除评价。"))
    @json_option
    def run_rating_command(queries: tuple[str, ...], clear: bool, as_json: bool) -> None:
        posts = rate_posts(load_settings(), queries, None if clear else rating)
        if as_json:
            print_json(list(map(serialize_post_history, posts)))
        else:
            show_view(build_rating_view(posts))

    return run_rating_command


like = _build_rating_command(
    "like", tr("Rate posts up, so that similar ones score higher.", "标记喜欢的文章，相似文章的得分会提高。")
)
dislike = _build_rating_command(
    "dislike",
    tr("Rate posts down, so that similar ones score lower.", "标记不喜欢的文章，相似文章的得分会降低。"),
)
