"""Any service that Apprise supports (Telegram, ntfy, Bark, Slack...), as one channel per URL."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, Literal
from urllib.parse import unquote

from blog_monitor.core.errors import SettingsError
from blog_monitor.core.i18n import tr
from blog_monitor.core.logs import capture_library_logs
from blog_monitor.core.redaction import register_secret
from blog_monitor.delivery.attempts import build_unconfirmed_outcome, keep_trying
from blog_monitor.delivery.channel import Channel, Draft, Letter, Outcome, Payload, Status, compute_short_hash
from blog_monitor.delivery.message import Message, MessageItem, draft
from blog_monitor.delivery.renderers.text import render_text
from blog_monitor.settings.variables import Variables

MAX_TITLE_LENGTH = 100
MAX_BODY_BYTES = 30_000
SEPARATOR_BYTES = 16  # Reserved for the separator that Apprise inserts after the title.

_RESERVED_NAMES = ("email", "wechat", "smtp")
# Chat services parse mentions, tags and links even in plain text. A zero-width space prevents that.
_MARKUP_START = re.compile(r"@(?=\S)|<(?=\S)|\](?=[(\[:])|:(?=//)|www(?=\.)", re.I)
# WeCom, DingTalk and Feishu report a refusal in the body of an HTTP 200, which Apprise logs in these forms.
_API_REFUSAL = re.compile(r"refused the notification: error=|\bcode=")

RefusalCause = Literal["credentials", "signature", "ip_allowlist", "keyword", "rate_limit", "content"]
_FEISHU_ERROR_CAUSES: dict[int, RefusalCause] = {
    19021: "signature",
    19022: "ip_allowlist",
    19024: "keyword",
    11232: "rate_limit",
}
_API_ERROR_CAUSES: dict[str, dict[int, RefusalCause]] = {
    "wecombot": {93000: "credentials", 45009: "rate_limit"},
    "feishu": _FEISHU_ERROR_CAUSES,
    "lark": _FEISHU_ERROR_CAUSES,
}


def from_variables(variables: Variables) -> list[Channel]:
    urls = variables.addresses("APPRISE_URLS")
    targets = [(url, _load_plugin(url, position)) for position, url in enumerate(urls, 1)]
    channels: list[Channel] = [AppriseChannel(url, plugin) for url, plugin in targets]
    assign_names(channels, {})
    return channels


def assign_names(channels: Sequence[Channel], registered_fingerprints: Mapping[str, str]) -> None:
    """Give each Apprise channel its registered name, because queues and routes are keyed by name."""
    unnamed_channels = [channel for channel in channels if isinstance(channel, AppriseChannel)]
    unassigned_fingerprints = {
        name: fingerprint
        for name, fingerprint in registered_fingerprints.items()
        if name not in _RESERVED_NAMES
    }
    # Match by the full URL, then by the URL without tokens, then by the scheme alone.
    for part_count in (3, 2, 1):
        for channel in list(unnamed_channels):
            prefix = channel.fingerprint.split()[:part_count]
            if name := next(
                (
                    name
                    for name in unassigned_fingerprints
                    if unassigned_fingerprints[name].split()[:part_count] == prefix
                ),
                None,
            ):
                channel.name = name
                del unassigned_fingerprints[name]
                unnamed_channels.remove(channel)
    assigned_names = {*_RESERVED_NAMES, *registered_fingerprints}
    for channel in unnamed_channels:
        candidate_names = (f"{channel.scheme}-{position}".removesuffix("-1") for position in count(1))
        channel.name = next(name for name in candidate_names if name not in assigned_names)
        assigned_names.add(channel.name)


class AppriseChannel:
    is_mail = False
    scarce = False
    key_lifetime_seconds = 0

    def __init__(self, url: str, plugin: Any) -> None:
        self._plugin = plugin
        self.name = self.scheme = plugin.url().partition(":")[0]
        masked_url = re.sub(r".\.\.\..", "", plugin.url(privacy=True))
        self.fingerprint = f"{self.scheme} {compute_short_hash(masked_url)} {compute_short_hash(url)}"

    def compose(self, letter: Letter) -> Draft:
        return draft(letter, self._render_payload, self._is_within_limit)

    def send(self, payload: Payload, key: str, now: float) -> Outcome:
        def attempt_send() -> Outcome:
            # The plugin is called directly: Apprise.notify would retry any failure, on its own threads.
            with capture_library_logs() as records:
                is_sent = self._plugin.notify(**payload, body_format="text", overflow="upstream")
            warnings = [record.getMessage() for record in records if record.levelno >= logging.WARNING]
            return (
                Outcome("sent") if is_sent else _classify_failure(self.name, self.scheme, " ".join(warnings))
            )

        return keep_trying(self.name, attempt_send)

    def _render_payload(self, message: Message) -> Payload:
        message = replace(
            message,
            entries=[*map(_escape_item, message.entries)],
            skipped_items=[*map(_escape_item, message.skipped_items)],
            overview=_escape_markup(message.overview),
        )
        body = render_text(message)
        if self._plugin.body_max_line_count > 0:
            body = " ".join(body.split())
        # Without a title field the title becomes the first line, which only a system message needs.
        title_limit = self._plugin.title_maxlen or (MAX_TITLE_LENGTH if message.entries[0].is_note else 0)
        return {
            "title": message.subject(min(title_limit, MAX_TITLE_LENGTH)) if title_limit > 0 else "",
            "body": body,
        }

    def _is_within_limit(self, payload: Payload) -> bool:
        from apprise.conversion import convert_between

        plugin = self._plugin
        text = convert_between("text", plugin.resolve_format("text"), payload["title"] + payload["body"])
        return len(text.encode()) + SEPARATOR_BYTES <= min(
            int(plugin.body_maxlen) or MAX_BODY_BYTES, MAX_BODY_BYTES
        )


def _load_plugin(url: str, position: int) -> Any:
    register_secret(url)
    try:
        import apprise
    except ImportError:
        raise SettingsError(
            tr(
                "APPRISE_URLS is set but Apprise is not installed. Run: pip install apprise",
                "已设置 APPRISE_URLS，但未安装 Apprise。请运行：pip install apprise",
            )
        ) from None
    with capture_library_logs():
        plugin = apprise.Apprise.instantiate(url, asset=apprise.AppriseAsset(http_redirects=False))
    if not plugin:
        raise SettingsError(
            tr(
                f"Apprise cannot use entry {position} of APPRISE_URLS. Check its format in Apprise's docs.",
                f"Apprise 无法使用 APPRISE_URLS 的第 {position} 项。请对照 Apprise 文档检查格式。",
            )
        )
    for secret in _split_url(plugin.url()) - _split_url(plugin.url(privacy=True)):
        register_secret(secret)
    return plugin


def _split_url(url: str) -> set[str]:
    """Return the components of `url`, also decoded, since Telegram's token has an escaped colon."""
    return set(re.findall(r"[^/:@?&=]+", f"{url}/{unquote(url)}"))


def _escape_markup(value: str) -> str:
    return _MARKUP_START.sub("\\g<0>\u200b", value)


def _escape_item(item: MessageItem) -> MessageItem:
    return replace(
        item,
        blog=_escape_markup(item.blog),
        title=_escape_markup(item.title),
        translated_title=_escape_markup(item.translated_title),
        body=_escape_markup(item.body),
        tag=_escape_markup(item.tag),
        link=item.link.replace("](", "]%28"),
    )


def _classify_failure(name: str, scheme: str, warnings: str) -> Outcome:
    """Classify by the code in Apprise's logged `warnings`. Their text is omitted: it may contain a token."""
    code_match = re.search(r"(?:\berror=|\bcode=|notification failed: )(-?\d{1,9})\b", warnings)
    if not code_match:
        return build_unconfirmed_outcome(
            name, tr("check APPRISE_URLS and the network", "请检查 APPRISE_URLS 和网络")
        )
    code = int(code_match[1])
    if _API_REFUSAL.search(warnings):
        cause = _API_ERROR_CAUSES.get(scheme, {}).get(code, "content")
        return _build_refusal(name, cause, tr(f"error {code}", f"错误码 {code}"))
    status = code // 100 if scheme.startswith("ntfy") and code >= 10_000 else code
    if not 400 <= status < 500 or status == 408:
        return build_unconfirmed_outcome(name, f"HTTP {status}")
    if status == 429:
        cause = "rate_limit"
    elif status in (413, 422) or (status == 400 and not re.search("not found|token", warnings, re.I)):
        cause = "content"
    else:
        cause = "credentials"
    return _build_refusal(name, cause, f"HTTP {status}" + (f", {code}" if code != status else ""))


def _build_refusal(name: str, cause: RefusalCause, code_label: str) -> Outcome:
    status: Status = "bad_key"
    match cause:
        case "credentials":
            advice = tr(
                "The token or the target is invalid. Check its entry in APPRISE_URLS.",
                "令牌或接收方无效。请检查 APPRISE_URLS 中对应的 URL。",
            )
        case "signature":
            advice = tr(
                "The bot requires a signature. Turn that off in its security settings.",
                "机器人要求签名校验。请在它的安全设置中关闭该项。",
            )
        case "ip_allowlist":
            advice = tr(
                "This machine's IP address is not allowed. Add it in the bot's security settings.",
                "本机 IP 不在白名单中。请在机器人的安全设置中添加。",
            )
        case "keyword":
            advice = tr(
                "The bot requires a keyword. Remove it from the bot's security settings.",
                "机器人要求消息包含关键词。请在它的安全设置中取消该项。",
            )
        case "rate_limit":
            status = "later"
            advice = tr("Its rate limit was reached. Try later.", "正在限流，请稍后重试。")
        case "content":
            status = "rejected"
            advice = tr(
                "If it refuses every message, check APPRISE_URLS and the service's settings.",
                "若每条都被拒绝，请检查 APPRISE_URLS 和该服务的设置。",
            )
    return Outcome(
        status,
        tr(
            f"{name} refused the message ({code_label}). {advice}",
            f"{name} 拒绝了消息（{code_label}）。{advice}",
        ),
    )
