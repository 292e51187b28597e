"""The notebook's interface: cell settings, error display, reports, experiments and commands."""

import shlex
import warnings
from asyncio import CancelledError
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from blog_monitor import cli
from blog_monitor.agent.options import RunOptions
from blog_monitor.core.errors import MonitorError, SettingsError
from blog_monitor.core.i18n import tr
from blog_monitor.core.records import Post
from blog_monitor.core.redaction import mask_url_secrets
from blog_monitor.core.report import PostResult, Report
from blog_monitor.core.signals import handle_signals
from blog_monitor.services.notifications import has_channels, load_named_channels
from blog_monitor.settings import PREFIX, Settings, kaggle, load_settings, set_notebook_sources
from blog_monitor.views import show_view
from blog_monitor.views.blocks import Line
from blog_monitor.views.check import build_check_view

AgentFactory = Callable[[Settings], Any]  # The notebook's `build_agent`.

_CELL_VARIABLES = {f"{PREFIX}{name.upper()}": name for name in ("interests", "language", "model")}
_MAX_LISTED_FEEDS = 3

warnings.filterwarnings("ignore", "IProgress not found")  # tqdm falls back to text without ipywidgets.


def use_cell_settings(names: Mapping[str, object]) -> None:
    """Register the cell variables in the namespace `names` as a live source, and reload the secrets."""

    def read_cell_variable(name: str | None) -> str:
        value = names.get(name or "") or ""
        items = value if isinstance(value, list | tuple | set) else [value]
        if not all(isinstance(item, str) for item in items):
            raise SettingsError(
                tr(
                    f"{name} must be a string in quotes. Correct it in the settings cell and run that again.",
                    f"{name} 必须是带引号的字符串。请在设置单元格中更正后重新运行。",
                )
            )
        return "\n".join(map(str, items))

    set_notebook_sources(
        overrides=lambda label: read_cell_variable(_CELL_VARIABLES.get(label)),
        defaults=lambda label: read_cell_variable("rss_link") if label == f"{PREFIX}FEEDS" else None,
    )
    kaggle.invalidate_secrets()
    with plain_errors():
        settings = load_settings()
        show_view([Line(_summarize_settings(settings), "dim")])
        if not has_channels(settings):
            kaggle.invalidate_channel_secrets()


def _summarize_settings(settings: Settings) -> str:
    urls = [mask_url_secrets(url) for url in settings.feeds[:_MAX_LISTED_FEEDS]]
    if len(settings.feeds) > _MAX_LISTED_FEEDS:
        urls.append("…")
    feeds = ", ".join(urls) or tr("subscriptions only", "仅已订阅的")
    channels = ", ".join(channel.name for channel in load_named_channels(settings)) or tr(
        "none, so notifications are only shown here", "无，通知只显示在这里"
    )
    return tr(
        f"Feeds: {feeds} · Channels: {channels} · Model: {settings.model}",
        f"订阅源：{feeds} · 通知渠道：{channels} · 模型：{settings.model}",
    )


@contextmanager
def plain_errors() -> Iterator[None]:
    """Show a MonitorError as one line. A saved run has no reader, so there the error propagates."""
    try:
        with handle_signals():
            yield
    except MonitorError as error:
        if kaggle.is_saved_run():
            raise
        kaggle.invalidate_named_secrets(str(error))
        show_view([Line(str(error), "error")])
    except (KeyboardInterrupt, CancelledError) as interrupt:
        message = tr("Stopped. Nothing is lost: run it again.", "已停止。没有内容丢失，重新运行即可。")
        vars(interrupt)["_render_traceback_"] = lambda: [message]  # IPython shows this, not a traceback.
        raise


def show_report(report: Report, settings: Settings) -> None:
    """Display `report`. In a saved run, raise MonitorError if the check or a delivery failed."""
    show_view(build_check_view(report, settings.timezone, show_steps=True))
    if any(delivery.error for delivery in report.deliveries) or not has_channels(settings):
        kaggle.invalidate_channel_secrets()
    if kaggle.is_saved_run() and (failure := _describe_run_failure(report)):
        raise MonitorError(failure)


def _describe_run_failure(report: Report) -> str | None:
    """A failing feed among working ones is no failure: its alert goes through the channels."""
    is_all_paused = report.paused_count and not report.feeds
    if report.network_down or not (is_all_paused or any(feed.ok for feed in report.feeds)):
        cause = next((f"{feed.url}: {feed.error}" for feed in report.feeds if not feed.ok), "")
        return tr(f"No feed could be checked. {cause}", f"没有成功检查任何订阅源。{cause}")
    if errors := [
        f"{delivery.channel}: {delivery.error}" for delivery in report.deliveries if delivery.error
    ]:
        return tr("Delivery failed. ", "发送失败。") + " ".join(errors)
    if report.printed:
        return tr(
            "Nothing was delivered, because no channel is configured. Attach EMAIL_API_KEY and "
            "TARGET_EMAIL, or WECHAT_API_KEY, under Add-ons > Secrets.",
            "尚未设置通知渠道，通知未能发出。请在 Add-ons > Secrets 中勾选 EMAIL_API_KEY 和 "
            "TARGET_EMAIL，或 WECHAT_API_KEY。",
        )
    return None


async def rerun_agent(
    build_agent: AgentFactory,
    post: str = "",
    *,
    text: str = "",
    interests: str | None = None,
    show_prompt: bool = False,
    scoring: bool = True,
    instructions: bool = True,
    grammar: bool = True,
) -> None:
    """Run the agent on one post, and send and store nothing.

    `post` is a link, "#number" or a part of a title, and defaults to the latest post. With `text`, it is the
    title. `interests` replaces the user's. The last three arguments each disable one technique.
    """
    from blog_monitor.services.experiments import build_scorer, decide_posts
    from blog_monitor.views.experiments import build_rerun_view

    with plain_errors():
        settings = load_settings()
        selected_post = _select_post(settings, post, text, interests)
        options = RunOptions(instructions, grammar, record_prompts=show_prompt)
        scorer = build_scorer(settings, selected_post) if scoring else None
        (decision,), _ = await decide_posts(
            settings, [selected_post], partial(build_agent, settings), options, scorer
        )
        show_view(build_rerun_view(PostResult.from_post(selected_post, decision)))


async def compare_techniques(
    build_agent: AgentFactory, post: str = "", *, text: str = "", interests: str | None = None
) -> None:
    """Run one post with and without the injected instructions and the grammar. See `rerun_agent`."""
    from blog_monitor.services.experiments import run_variants
    from blog_monitor.views.experiments import build_comparison_view

    with plain_errors():
        settings = load_settings()
        selected_post = _select_post(settings, post, text, interests)
        variants = await run_variants(settings, selected_post, partial(build_agent, settings))
        show_view(build_comparison_view(selected_post.title, variants))


def _select_post(settings: Settings, reference: str, text: str, interests: str | None) -> Post:
    from blog_monitor.services.experiments import resolve_post

    if not all(isinstance(value, str) for value in (reference, text, interests or "")):
        raise SettingsError(
            tr(
                "post, text and interests must be strings in quotes.",
                "post、text 和 interests 必须是带引号的字符串。",
            )
        )
    post = resolve_post(settings, reference.strip(), text.strip())
    return post if interests is None else replace(post, interests=interests)


async def run_doctor(build_agent: AgentFactory, *, runs: int = 3) -> None:
    """Like the doctor command, with the notebook's own agent."""
    from blog_monitor.services.doctor import diagnose_installation
    from blog_monitor.views.doctor import build_diagnosis_view

    with plain_errors():
        if not isinstance(runs, int) or runs < 1:
            raise SettingsError(tr("runs must be an integer of 1 or more.", "runs 必须是不小于 1 的整数。"))
        show_view(build_diagnosis_view(await diagnose_installation(load_settings, build_agent, runs)))


async def command(line: str, *literal_arguments: str) -> None:
    """Run any blog-monitor command: command("status"), or command("why", "a literal argument")."""
    with plain_errors():
        lexer = shlex.shlex(line, posix=True)
        # URLs contain #, and Windows paths contain backslashes.
        lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
        try:
            arguments = [*lexer, *literal_arguments]
        except ValueError:
            example = """command("why", "it's here")"""
            raise SettingsError(
                tr(f"A quote is not closed. Write: {example}", f"引号没有配对。可以这样写：{example}")
            ) from None
        if arguments[:1] == ["blog-monitor"]:
            del arguments[0]
        exit_code = await cli.run_command(arguments)
        if exit_code and arguments[:1] in (["check"], ["test-notify"]):
            kaggle.invalidate_channel_secrets()
        if exit_code and kaggle.is_saved_run():
            raise MonitorError(
                tr(f"The command failed with exit code {exit_code}.", f"命令执行失败，退出码为 {exit_code}。")
            )
