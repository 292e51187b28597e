"""Options and output helpers shared by the commands."""

import json
from typing import Any

import click

from blog_monitor.core.i18n import tr
from blog_monitor.core.redaction import redact_values

json_option = click.option("--json", "as_json", is_flag=True, help=tr("Print JSON.", "输出 JSON。"))
model_option = click.option(
    "--model",
    metavar="NAME",
    help=tr(
        "auto, none, a Hugging Face model ID or a directory.", "auto、none、Hugging Face 模型 ID 或本地目录。"
    ),
)


def format_examples(*lines: str) -> str:
    return "\n".join(["\b", tr("Examples:", "示例："), *(f"  blog-monitor {line}" for line in lines)])


def print_json(value: Any) -> None:
    click.echo(json.dumps(redact_values(value), ensure_ascii=False))
