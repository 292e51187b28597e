"""The codes that record why an entry was not announced, and their text for the user."""

from blog_monitor.core.entries import Evidence
from blog_monitor.core.i18n import tr

# Parameters: `matched` and `changed` (field names), `previous_title`, `previous_link`.
EDIT = "edit"
# The same parameters. The title is unchanged and the change is not specific to this post.
SITE_CHANGE = "site_change"
# No parameters.
FIRST_CHECK = "first_check"
# Parameters: `age_days`, counted back from the feed's first successful check.
DATED_BACKFILL = "dated_backfill"
# Parameters: `entry_count`.
UNDATED_BACKFILL = "undated_backfill"
# No parameters.
PAUSED = "paused"
# No parameters.
PAGE_BASELINE = "page_baseline"


def describe_evidence(evidence: Evidence) -> str:
    """Return one sentence in the current language. An unknown code is returned unchanged."""
    code, parameters = evidence
    if code in (EDIT, SITE_CHANGE):
        matched, changed = _format_fields(parameters["matched"]), _format_fields(parameters["changed"])
        details = tr(f"same {matched}; changed {changed}", f"{matched}相同，{changed}有变化")
        if code == SITE_CHANGE:
            return tr(
                f"Already seen before a site-wide change ({details}).",
                f"全站变更之前已收录过这篇文章（{details}）。",
            )
        previous = " ".join(filter(None, [f"“{parameters['previous_title']}”", parameters["previous_link"]]))
        return tr(f"An edit of {previous} ({details}).", f"这是对 {previous} 的修改（{details}）。")
    if code == FIRST_CHECK:
        return tr("Already in the feed at its first check.", "首次检查时已在订阅源中。")
    if code == PAUSED:
        return tr("Published while its feed was paused.", "发布时该订阅源处于暂停状态。")
    if code == DATED_BACKFILL:
        age_days = parameters["age_days"]
        return tr(
            f"Backfill: listed among older posts and dated {age_days} day(s) before monitoring began.",
            f"补录的旧文章：排在较早的文章之中，日期比开始监控早 {age_days} 天。",
        )
    if code == UNDATED_BACKFILL:
        entry_count = parameters["entry_count"]
        return tr(
            f"Backfill: one of {entry_count} undated entries that appeared below all previously seen posts.",
            f"补录的旧文章：{entry_count} 篇没有日期的文章同时出现在所有已收录文章之后，这是其中之一。",
        )
    if code == PAGE_BASELINE:
        return tr(
            "Already on the page when it was added or redesigned, and not dated after monitoring began.",
            "添加该页面或页面改版时已经存在，且没有晚于开始监控时间的日期。",
        )
    return code


def _format_fields(field_names: list[str]) -> str:
    labels = {
        "guid": "GUID",
        "link": tr("link", "链接"),
        "title": tr("title", "标题"),
        "date": tr("date", "日期"),
        "text": tr("text", "正文"),
    }
    return tr(", ", "、").join(labels.get(name, name) for name in field_names)
