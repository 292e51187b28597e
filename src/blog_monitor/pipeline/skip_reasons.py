"""The codes stored with skip reasons, and their text. sources/evidence.py has those of edits and backfill."""

from dataclasses import replace

from blog_monitor.core.entries import Evidence
from blog_monitor.core.i18n import tr
from blog_monitor.core.records import Decision
from blog_monitor.core.scores import Score, describe_score
from blog_monitor.sources.evidence import describe_evidence
from blog_monitor.store.history import PostHistory

EXCLUDED_KEYWORD = "excluded_keyword"  # Parameters: `keyword`.
NO_INCLUDED_KEYWORD = "no_included_keyword"  # Parameters: `keywords` (the first few), `keyword_count`.
DUPLICATE = "duplicate"  # Parameters: `blog`, `title` and `link` of the sent post, `matched` (field names).
INTERESTS = "interests"  # Parameters: `interests`, `explanation` (the agent's text).
LOW_SCORE = "low_score"  # Parameters: `score`, `basis`, `reference`.


def build_skip_decision(decision: Decision, evidence: Evidence) -> Decision:
    return replace(
        decision,
        decision="skip",
        reason=describe_skip_reason(evidence),
        reason_code=evidence.code,
        reason_parameters=evidence.parameters,
    )


def describe_skip_reason(evidence: Evidence) -> str:
    code, parameters = evidence
    if code == EXCLUDED_KEYWORD:
        keyword = parameters["keyword"]
        return tr(f"it has the excluded keyword “{keyword}”", f"含有排除的关键词“{keyword}”")
    if code == NO_INCLUDED_KEYWORD:
        keywords = parameters["keywords"]
        keywords = [*keywords, "…"] if parameters["keyword_count"] > len(keywords) else keywords
        return tr(
            f"it has none of the keywords {', '.join(keywords)}", f"不含任何关键词：{'、'.join(keywords)}"
        )
    if code == DUPLICATE:
        blog, title, matched = parameters["blog"], parameters["title"], parameters["matched"]
        labels = {"guid": "GUID", "link": "链接", "title": "标题", "date": "日期", "text": "正文"}
        return tr(
            f"it was already announced from {blog} as “{title}” (same {', '.join(matched)})",
            f"已通过 {blog} 通知过“{title}”（{'、'.join(labels[name] for name in matched)}相同）",
        )
    if code == INTERESTS:
        return str(parameters["explanation"])
    if code == LOW_SCORE:
        score = describe_score(Score(parameters["score"], parameters["basis"], parameters["reference"]))
        return tr(f"its score is below 0.5: {score}", f"得分低于 0.5：{score}")
    return describe_evidence(evidence)


def translate_reason(post: PostHistory) -> PostHistory:
    """Render a skip reason in the current language, which may differ from that of the check."""
    decision = post.decision
    if not decision or decision.decision != "skip" or not decision.reason_code:
        return post
    reason = describe_skip_reason(Evidence(decision.reason_code, decision.reason_parameters or {}))
    return replace(post, decision=replace(decision, reason=reason))
