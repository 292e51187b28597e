"""The doctor command."""

import click

from blog_monitor.cli.options import format_examples, json_option, model_option, print_json
from blog_monitor.core.i18n import tr
from blog_monitor.services.doctor import diagnose_installation, serialize_diagnosis
from blog_monitor.settings import load_settings
from blog_monitor.views import show_view
from blog_monitor.views.doctor import build_diagnosis_view


@click.command(
    help=tr(
        "Check the settings, state, network, GPU and model. Sends nothing.",
        "检查设置、状态、网络、GPU 和模型，不发送任何内容。",
    ),
    epilog=format_examples("doctor", "doctor --model none", "doctor --runs 1 --json"),
)
@model_option
@click.option(
    "--runs",
    "run_count",
    type=click.IntRange(1, 20),
    default=3,
    show_default=True,
    help=tr("Runs of the agent on each sample post.", "智能体处理每篇示例文章的次数。"),
)
@json_option
async def doctor(model: str | None, run_count: int, as_json: bool) -> int:
    diagnosis = await diagnose_installation(lambda: load_settings(model=model), None, run_count)
    if as_json:
        print_json(serialize_diagnosis(diagnosis))
    else:
        show_view(build_diagnosis_view(diagnosis))
    return 0 if diagnosis.ok else 1
