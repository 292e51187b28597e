"""The views of the notebook's experiments."""

from collections.abc import Sequence

from blog_monitor.core.i18n import tr
from blog_monitor.core.records import Decision
from blog_monitor.core.report import PostResult, Report
from blog_monitor.services.experiments import Variant
from blog_monitor.views.blocks import Line, Preformatted, Table, TraceGrid, View
from blog_monitor.views.check import build_post_blocks
from blog_monitor.views.traces import build_trace, build_traceback_blocks


def build_rerun_view(result: PostResult) -> View:
    prompts = [
        Preformatted(tr(f"The exact prompt of step {number}", f"第 {number} 步的完整提示词"), step.prompt)
        for number, step in enumerate(result.decision.steps, 1)
        if step.prompt
    ]
    post_blocks = build_post_blocks(Report(posts=[result]), show_steps=True, open_traces=True)
    return [*post_blocks, *prompts, _build_experiment_note()]


def build_comparison_view(title: str, variants: Sequence[Variant]) -> View:
    headers = [
        tr("Techniques", "技巧"),
        tr("Result", "结果"),
        tr("Steps", "步数"),
        tr("Seconds", "秒"),
    ]
    rows = [
        (
            _describe_techniques(variant),
            _describe_outcome(variant.decision),
            str(len(variant.decision.steps)),
            f"{variant.seconds:.1f}",
        )
        for variant in variants
    ]
    traces = [
        build_trace(_describe_techniques(variant), variant.decision.steps, is_open=True)
        for variant in variants
    ]
    steps = [step for variant in variants for step in variant.decision.steps]
    return [
        Line(title),
        Table(headers, rows),
        *build_traceback_blocks(steps),
        TraceGrid(traces),
        _build_experiment_note(),
    ]


def _describe_techniques(variant: Variant) -> str:
    return {
        (True, True): tr("Instructions and grammar", "指令和语法"),
        (True, False): tr("Instructions only", "只有指令"),
        (False, True): tr("Grammar only", "只有语法"),
        (False, False): tr("Neither", "两者都没有"),
    }[variant.options.instructions, variant.options.grammar]


def _describe_outcome(decision: Decision) -> str:
    if decision.by != "agent":
        return tr(f"Failed: {decision.reason}", f"失败：{decision.reason}")
    if decision.decision == "skip":
        return tr(f"Skip: {decision.reason}", f"跳过：{decision.reason}")
    if decision.summary_kind == "model":
        return tr(f"Send: {decision.summary}", f"发送：{decision.summary}")
    return tr("Send, without a model summary. ", "发送，但没有模型摘要。") + (decision.reason or "")


def _build_experiment_note() -> Line:
    return Line(tr("Experiment: nothing was sent or stored.", "实验：没有发送，也没有保存。"), "dim")
