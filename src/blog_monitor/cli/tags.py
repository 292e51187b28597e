"""The tag command."""

from typing import Any, cast

import click

from blog_monitor.cli.feed_options import add_rule_options, parse_option_changes
from blog_monitor.cli.options import format_examples, json_option, print_json
from blog_monitor.core.i18n import tr
from blog_monitor.services import tags
from blog_monitor.settings import load_settings
from blog_monitor.views import show_view
from blog_monitor.views.management import build_tags_view


@click.command(
    help=tr(
        "Set the keywords and interests for a tag's feeds; without TAG, list the tags.",
        "为某个标签下的订阅源设置关键词和兴趣；不写 TAG 则列出全部标签。",
    ),
    epilog=format_examples(
        "tag", "tag news --exclude sponsored,广告", "tag tech --interests 'databases, Rust'"
    ),
)
@click.argument("name", metavar="[TAG]", required=False)
@add_rule_options
@json_option
def tag(name: str | None, as_json: bool, **options: Any) -> None:
    settings, changes = load_settings(), cast(tags.TagRuleChanges, parse_option_changes(**options))
    if name is None and not changes:
        summaries = tags.list_tags(settings)
    else:
        summaries = [tags.set_tag_rules(settings, name or "", **changes)]
    if as_json:
        print_json(list(map(tags.serialize_tag, summaries)))
    else:
        show_view(build_tags_view(summaries))
