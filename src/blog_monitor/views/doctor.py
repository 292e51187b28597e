"""The view of a diagnosis. It is made of lines, so that it survives pasting into a bug report."""

from collections.abc import Iterator

from blog_monitor.core.i18n import tr
from blog_monitor.services.doctor import Diagnosis, SampleResult, Status, get_model_summary
from blog_monitor.services.sample_posts import SAMPLE_INTERESTS
from blog_monitor.views.blocks import Line, LineStyle, View

_STYLES: dict[Status, LineStyle] = {"ok": "plain", "warning": "plain", "error": "error"}
_CHINESE_LABELS = {
    "ok": "正常",
    "warning": "警告",
    "error": "错误",
    "settings": "设置",
    "versions": "版本",
    "hardware": "硬件",
    "secrets": "密钥",
    "state": "状态",
    "network": "网络",
    "model": "模型",
    "embeddings": "嵌入模型",
    "agent": "智能体",
    "send": "发送",
    "skip": "跳过",
    "failed": "失败",
}


def build_diagnosis_view(diagnosis: Diagnosis) -> View:
    view = [
        Line(f"[{_translate(check.status)}] {_translate(check.name)}: {check.detail}", _STYLES[check.status])
        for check in diagnosis.checks
    ]
    if diagnosis.samples:
        text = tr(
            f"Sample posts, for the interests “{SAMPLE_INTERESTS}”:",
            f"示例文章（兴趣：{SAMPLE_INTERESTS}）：",
        )
        view += [Line(text, "dim"), *(line for sample in diagnosis.samples for line in _build_lines(sample))]
    return view


def _build_lines(sample: SampleResult) -> Iterator[Line]:
    outcomes = ", ".join(
        _translate(decision.decision if decision.by == "agent" else "failed") for decision in sample.decisions
    )
    mark = "✓" if sample.correct_count == len(sample.decisions) else "✗"
    expected = _translate(sample.expected)
    yield Line(
        tr(
            f"{mark} {sample.title}: expected {expected}, got {outcomes}",
            f"{mark} {sample.title}：预期{expected}，实际为 {outcomes}",
        )
    )
    if summary := get_model_summary(sample):
        yield Line(f"  {summary}", "dim")


def _translate(label: str) -> str:
    return tr(label, _CHINESE_LABELS[label])
