"""The backup and restore commands."""

from pathlib import Path

import click

from blog_monitor.cli.options import format_examples
from blog_monitor.core.i18n import format_count, tr
from blog_monitor.services.backup import BackupSummary, create_backup, restore_backup
from blog_monitor.settings import load_settings
from blog_monitor.views import show_view
from blog_monitor.views.blocks import Line


@click.command(
    help=tr("Save all state, without keys, to a file.", "把全部状态（不含密钥）备份到文件。"),
    epilog=format_examples("backup blog-monitor.backup"),
)
@click.argument("file", type=click.Path(path_type=Path))
def backup(file: Path) -> None:
    contents = _format_contents(create_backup(load_settings(), file.expanduser()))
    show_view([Line(tr(f"Saved {contents} to {file}.", f"已把 {contents}备份到 {file}。"), "success")])


@click.command(
    help=tr("Restore the state from a backup.", "从备份文件恢复状态。"),
    epilog=format_examples("restore blog-monitor.backup"),
)
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--force", is_flag=True, help=tr("Replace existing state.", "替换现有状态。"))
def restore(file: Path, force: bool) -> None:
    summary = restore_backup(load_settings(), file.expanduser(), force=force)
    contents = _format_contents(summary)
    view = [Line(tr(f"Restored {contents}.", f"已恢复 {contents}。"), "success")]
    if path := summary.previous_state_path:
        view.append(Line(tr(f"The previous state is in {path}.", f"原有状态已保存到 {path}。"), "dim"))
    show_view(view)


def _format_contents(summary: BackupSummary) -> str:
    return tr(
        f"{format_count(summary.subscription_count, 'subscription')} and "
        f"{format_count(summary.post_count, 'post')}",
        f"{summary.subscription_count} 个订阅和 {summary.post_count} 篇文章",
    )
