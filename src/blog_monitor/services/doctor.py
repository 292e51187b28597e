"""Diagnoses an installation. Nothing is sent or stored, and the result is safe to publish."""

import logging
import os
import platform
import re
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

from blog_monitor import __version__
from blog_monitor.agent.options import RunOptions
from blog_monitor.core.errors import FeedError, MonitorError, StateError
from blog_monitor.core.i18n import tr
from blog_monitor.core.progress import track_progress
from blog_monitor.core.records import Decision
from blog_monitor.core.redaction import MASK, URL_PATTERN, redact_secrets
from blog_monitor.core.scores import ScoringDocument
from blog_monitor.core.signals import interruptible
from blog_monitor.core.urls import get_hostname
from blog_monitor.delivery.channels import load_channels
from blog_monitor.models import ModelUnavailableError
from blog_monitor.models.cache import model_cache
from blog_monitor.models.errors import summarize_exception
from blog_monitor.models.selection import GIB, get_free_memory_bytes, get_gpu_memory_bytes, has_gpu_driver
from blog_monitor.pipeline.decisions import AgentBuilder
from blog_monitor.services.experiments import decide_posts
from blog_monitor.services.sample_posts import SAMPLE_INTERESTS, build_sample_posts
from blog_monitor.settings import PREFIX, Settings, kaggle
from blog_monitor.settings.variables import Variables
from blog_monitor.store import feeds
from blog_monitor.store.state import get_state_path, open_state
from blog_monitor.store.sync import DEFAULT_DATASET_SLUG, is_sync_enabled

logger = logging.getLogger(__name__)

_MAX_FETCHED_FEEDS = 3
_PACKAGES = ("llama-index-core", "torch", "transformers", "bitsandbytes", "llguidance", "kagglehub")
_EMAIL_ADDRESS = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.-]+")

Status = Literal["ok", "warning", "error"]
Finding = tuple[Status, str]


@dataclass(frozen=True)
class CheckResult:
    name: str
    status: Status
    detail: str


@dataclass(frozen=True)
class SampleResult:
    title: str
    expected: str
    decisions: list[Decision]  # One per run.

    @property
    def correct_count(self) -> int:
        """A fallback sends every post, so it is never correct."""
        return sum(item.by == "agent" and item.decision == self.expected for item in self.decisions)

    @property
    def is_stable(self) -> bool:
        return len({(item.by, item.decision, item.summary) for item in self.decisions}) == 1


@dataclass
class Diagnosis:
    checks: list[CheckResult] = field(default_factory=list)
    samples: list[SampleResult] = field(default_factory=list)
    seconds_per_post: list[float] = field(default_factory=list)  # One value per run.

    @property
    def ok(self) -> bool:
        return all(check.status != "error" for check in self.checks)


async def diagnose_installation(
    load_settings: Callable[[], Settings],
    build_agent: Callable[[Settings], Any] | None,
    run_count: int,
) -> Diagnosis:
    """A failed check omits only the checks that depend on it."""
    from blog_monitor.agent.scheduler import load_default_agent

    diagnosis, feed_urls = Diagnosis(), list[str]()
    get_settings = cache(load_settings)
    get_agent = cache(lambda: (build_agent or load_default_agent)(get_settings()))

    def add_result(name: str, status: Status, detail: str) -> None:
        diagnosis.checks.append(CheckResult(name, status, _anonymize_text(detail, feed_urls)))

    def run_check(name: str, check: Callable[[], Finding]) -> bool:
        try:
            with interruptible():
                status, detail = check()
        except Exception as error:
            logger.debug("The check %s failed", name, exc_info=True)
            status = "warning" if isinstance(error, ModelUnavailableError) else "error"
            detail = summarize_exception(error)
        add_result(name, status, detail)
        return status == "ok"

    # First, because loading the settings selects the language.
    has_settings = run_check("settings", lambda: _check_settings(get_settings()))
    run_check("versions", _check_versions)
    run_check("hardware", _check_hardware)
    if has_settings:
        settings = get_settings()
        feed_urls += settings.feeds
        run_check("secrets", partial(_check_secrets, settings))
        run_check("state", partial(_check_state, settings, feed_urls))
        run_check("network", partial(_check_network, feed_urls))
        has_model = run_check("model", partial(_check_model, settings, get_agent))
        if has_model or settings.interests:
            run_check("embeddings", _check_embeddings)
        if has_model:
            await _run_samples(settings, get_agent, run_count, diagnosis)
            add_result("agent", *_evaluate_samples(diagnosis))
    return diagnosis


def _check_settings(settings: Settings) -> Finding:
    """Names only: interests and keywords are personal."""
    values = {
        "INTERESTS": settings.interests,
        "INCLUDE": settings.include,
        "EXCLUDE": settings.exclude,
        "TRANSLATE": settings.translate,
        "DIGEST": settings.digest_times,
        "QUIET_HOURS": settings.quiet_hours,
        "API_BASE": settings.api_base,
    }
    names = ", ".join(PREFIX + name for name, value in values.items() if value)
    return "ok", tr("Valid", "有效") + (tr(f". In use: {names}", f"。已启用：{names}") if names else "")


def _check_versions() -> Finding:
    parts = [f"blog-monitor {__version__}", f"Python {platform.python_version()}"]
    parts += [f"{package.name} {package.version}" for package in map(_find_package, _PACKAGES) if package]
    parts.append(f"{platform.system()} {platform.machine()}")
    if run_type := kaggle.get_run_type():
        parts.append(f"Kaggle {run_type}")
    return "ok", ", ".join(parts)


def _find_package(name: str) -> metadata.Distribution | None:
    return next(iter(metadata.distributions(name=name)), None)


def _check_hardware() -> Finding:
    free_gib, cpu_count = get_free_memory_bytes() / GIB, os.cpu_count()
    cpu_text = tr(
        f"{cpu_count} CPU cores, {free_gib:.1f} GiB of free memory",
        f"{cpu_count} 个 CPU 核心，可用内存 {free_gib:.1f} GiB",
    )
    if gpu_bytes := get_gpu_memory_bytes():
        cuda = sys.modules["torch"].cuda
        gpu_text = f"{cuda.device_count()} × {cuda.get_device_name(0)} ({gpu_bytes / GIB:.1f} GiB)"
        return "ok", f"GPU: {gpu_text}; {cpu_text}"
    if has_gpu_driver():
        gpu_text = tr("torch is missing or cannot use this GPU", "未安装 torch，或 torch 无法使用此 GPU")
        return "warning", f"GPU: {gpu_text}; {cpu_text}"
    return "ok", tr(f"GPU: none; {cpu_text}", f"GPU：无；{cpu_text}")


def _check_secrets(settings: Settings) -> Finding:
    """Report only the variables that the channels read, since Kaggle rate-limits secret reads."""
    present_names: dict[str, None] = {}

    def read_variable(name: str) -> str:
        if value := settings.variables.get(name):
            present_names[name] = None
        return value

    if settings.api_base:
        read_variable(PREFIX + "API_KEY")
    status: Status = "ok"
    try:
        channel_names = ", ".join(channel.name for channel in load_channels(Variables([read_variable])))
        detail = tr(
            f"Channels: {channel_names}. To try them, run test-notify.",
            f"通知渠道：{channel_names}。可用 test-notify 试发。",
        )
        if not channel_names:
            status, detail = "warning", tr("No channel is configured.", "尚未设置通知渠道。")
    except MonitorError as error:
        status, detail = "error", str(error)
    names = ", ".join(present_names) or tr("none", "无")
    return status, tr(f"Found: {names}. {detail}", f"已找到：{names}。{detail}")


def _check_state(settings: Settings, feed_urls: list[str]) -> Finding:
    """Append the subscriptions' URLs to `feed_urls`."""
    path, uses_dataset = get_state_path(settings), is_sync_enabled(settings)
    with open_state(settings) as db:
        feed_urls += [feed.url for feed in feeds.list_subscribed_feeds(db) if feed.url not in feed_urls]
        integrity = db.fetch_value("PRAGMA quick_check(1)")
    existing_path = next(parent for parent in (path, *path.parents) if parent.exists())
    if integrity != "ok":
        raise StateError(
            tr(
                f"{path} is damaged ({integrity}). Restore a backup.",
                f"{path} 已损坏（{integrity}）。请从备份恢复。",
            )
        )
    if not os.access(existing_path, os.W_OK):
        raise StateError(
            tr(
                f"{existing_path} is not writable. Change its permissions, or set BLOG_MONITOR_HOME.",
                f"{existing_path} 不可写。请修改权限，或设置 BLOG_MONITOR_HOME。",
            )
        )
    size = f"{path.stat().st_size // 1024} KiB" if path.exists() else tr("not created yet", "尚未创建")
    detail = f"{path} ({size})"
    if uses_dataset and not is_sync_enabled(settings):
        return "warning", detail + tr("; the Kaggle dataset is unavailable", "；Kaggle 数据集不可用")
    if uses_dataset:
        handle = settings.variables.get(PREFIX + "DATASET") or DEFAULT_DATASET_SLUG
        slug = handle.rstrip("/").rpartition("/")[2]
        detail += tr(f"; Kaggle dataset {slug}", f"；Kaggle 数据集 {slug}")
    return "ok", detail


def _check_network(feed_urls: Sequence[str]) -> Finding:
    from blog_monitor.sources.discovery import discover_feed

    if not (urls := feed_urls[:_MAX_FETCHED_FEEDS]):
        return "warning", tr("Not tested, because there is no feed.", "没有订阅源，因此未测试。")
    errors = []
    for number, url in enumerate(urls, 1):
        try:
            discover_feed(url, time.time())
        except FeedError as error:
            errors.append(tr(f" Feed {number}: {error}", f"第 {number} 个订阅源：{error}"))
    read_count = len(urls) - len(errors)
    detail = tr(
        f"Read {read_count} of {len(urls)} feeds tried.",
        f"尝试读取 {len(urls)} 个订阅源，成功 {read_count} 个。",
    )
    return "error" if not read_count else "warning" if errors else "ok", detail + "".join(errors)


def _check_model(settings: Settings, get_agent: AgentBuilder) -> Finding:
    started_at = time.monotonic()
    llm = get_agent().llm
    seconds = time.monotonic() - started_at
    weights = getattr(llm, "_model", None)
    location = tr("model server", "模型服务") if settings.api_base else getattr(weights, "device", "?")
    name = llm.metadata.model_name
    return "ok", tr(
        f"{name} ({location}), ready in {seconds:.1f} s", f"{name}（{location}），{seconds:.1f} 秒就绪"
    )


def _check_embeddings() -> Finding:
    from blog_monitor.models.embeddings import EMBEDDING_MODEL

    model_cache.get_or_load_embedder()
    return "ok", EMBEDDING_MODEL


async def _run_samples(
    settings: Settings, get_agent: AgentBuilder, run_count: int, diagnosis: Diagnosis
) -> None:
    from blog_monitor.ranking.scorer import Scorer

    samples = build_sample_posts()
    posts = [post for post, _ in samples]
    documents = [ScoringDocument(post.id, post.title, post.text) for post in posts]
    diagnosis.samples = [SampleResult(post.title, expected, []) for post, expected in samples]
    with track_progress(tr("Running the sample posts", "正在处理示例文章"), run_count) as advance_progress:
        for _ in range(run_count):
            scorer = Scorer(SAMPLE_INTERESTS, documents, model_cache.embedder)
            decisions, usage = await decide_posts(settings, posts, get_agent, RunOptions(), scorer)
            diagnosis.seconds_per_post.append(usage.seconds / len(posts))
            for sample, decision in zip(diagnosis.samples, decisions, strict=True):
                sample.decisions.append(decision)
            advance_progress()
            if all(decision.by != "agent" for decision in decisions):
                return


def _evaluate_samples(diagnosis: Diagnosis) -> Finding:
    samples = diagnosis.samples
    decisions = [decision for sample in samples for decision in sample.decisions]
    correct_count = sum(sample.correct_count for sample in samples)
    stable_count = sum(sample.is_stable for sample in samples)
    seconds = " / ".join(f"{value:.1f}" for value in diagnosis.seconds_per_post)
    sent_count = sum(decision.decision == "send" for decision in decisions)
    summary_count = sum(decision.summary_kind == "model" for decision in decisions)
    stability = tr(
        f"{stable_count} of {len(samples)} posts identical in every run; ",
        f"{len(samples)} 篇文章中 {stable_count} 篇每轮结果相同；",
    ) * (len(diagnosis.seconds_per_post) > 1)
    detail = tr(
        f"{correct_count} of {len(decisions)} decisions correct; {summary_count} of {sent_count} summaries "
        f"valid; {stability}seconds per post, by run: {seconds}.",
        f"{len(decisions)} 次决定中 {correct_count} 次正确；{sent_count} 条摘要中 {summary_count} 条有效；"
        f"{stability}各轮每篇耗时（秒）：{seconds}。",
    )
    if failure := next((decision for decision in decisions if decision.by != "agent"), None):
        return "error", f"{detail} {failure.reason}"
    return "ok" if (correct_count, stable_count) == (len(decisions), len(samples)) else "warning", detail


def _anonymize_text(text: str, feed_urls: Sequence[str]) -> str:
    """Mask keys, URLs, feed hosts, e-mail addresses and the home directory, which has the user's name."""
    text = _EMAIL_ADDRESS.sub(MASK, re.sub(URL_PATTERN, MASK, redact_secrets(text)))
    for hostname in filter(None, map(get_hostname, feed_urls)):
        text = text.replace(hostname, MASK)
    return re.sub(rf"(?<![\w/]){re.escape(str(Path.home()))}(?![\w-])", "~", text)


def serialize_diagnosis(diagnosis: Diagnosis) -> dict[str, Any]:
    """Return the `doctor --json` output."""
    return {
        "ok": diagnosis.ok,
        "checks": [
            {"name": check.name, "status": check.status, "detail": check.detail} for check in diagnosis.checks
        ],
        "samples": [
            {
                "title": sample.title,
                "expected": sample.expected,
                "decisions": [item.decision if item.by == "agent" else None for item in sample.decisions],
                "correct": sample.correct_count,
                "stable": sample.is_stable,
                "summary": get_model_summary(sample),
            }
            for sample in diagnosis.samples
        ],
        "seconds_per_post": diagnosis.seconds_per_post,
    }


def get_model_summary(sample: SampleResult) -> str:
    return next((item.summary for item in sample.decisions if item.summary_kind == "model"), "")
