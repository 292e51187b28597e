"""WeChat through ServerChan Turbo, or the ServerChan 3 app. Every request that arrives consumes quota."""

import re

from blog_monitor.core.errors import SettingsError
from blog_monitor.core.i18n import tr
from blog_monitor.core.text import truncate_text
from blog_monitor.delivery.attempts import (
    RetryableFailure,
    build_unconfirmed_outcome,
    keep_trying,
    sanitize_error_text,
)
from blog_monitor.delivery.channel import Channel, Draft, Letter, Outcome, Payload, compute_short_hash
from blog_monitor.delivery.channels.http_api import (
    ApiResponse,
    build_endpoint_error,
    post_json,
)
from blog_monitor.delivery.message import Message, draft
from blog_monitor.delivery.renderers.markdown import render_markdown
from blog_monitor.settings.variables import Variables, get_api_origin

MAX_TITLE_LENGTH = 32
MAX_PREVIEW_LENGTH = 64
MAX_BODY_BYTES = 30_000
FREE_DAILY_LIMIT = 5
DAY = 24 * 3600
BEIJING_OFFSET_SECONDS = 8 * 3600


def from_variables(variables: Variables) -> list[Channel]:
    key = variables.secret("WECHAT_API_KEY")
    return (
        [ServerChanChannel(build_send_url(key, get_api_origin(variables, "SERVERCHAN_API_URL")))]
        if key
        else []
    )


def build_send_url(key: str, custom_origin: str) -> str:
    version_3_match = re.match(r"sctp(\d+)t", key)
    if not re.fullmatch(r"[A-Za-z0-9_-]+", key) or (key.startswith("sctp") and not version_3_match):
        raise SettingsError(
            tr(
                "WECHAT_API_KEY is not a SendKey. Copy the key alone (SCT... or sctp...) from sct.ftqq.com.",
                "WECHAT_API_KEY 不是有效的 SendKey。请从 sct.ftqq.com 只复制密钥本身（SCT… 或 sctp…）。",
            )
        )
    if version_3_match:
        return f"{custom_origin or f'https://{version_3_match[1]}.push.ft07.com'}/send/{key}.send"
    return f"{custom_origin or 'https://sctapi.ftqq.com'}/{key}.send"


class ServerChanChannel:
    name = "wechat"
    is_mail = False
    scarce = True
    key_lifetime_seconds = 0

    def __init__(self, url: str) -> None:
        self._url = url
        self.fingerprint = compute_short_hash(url)

    def compose(self, letter: Letter) -> Draft:
        return draft(letter, _render_payload, lambda payload: len(payload["desp"].encode()) <= MAX_BODY_BYTES)

    def send(self, payload: Payload, key: str, now: float) -> Outcome:
        service = tr("ServerChan", "Server酱")

        def attempt_send() -> Outcome | RetryableFailure:
            response = post_json(
                service, self._url, payload, {"Content-Type": "application/json;charset=utf-8"}
            )
            if isinstance(response, ApiResponse):
                return _classify_response(service, response, now)
            return RetryableFailure(response) if response.status == "later" else response

        return keep_trying(service, attempt_send)


def _render_payload(message: Message) -> Payload:
    preview_text = " / ".join(message.headlines)
    return {
        "title": message.subject(MAX_TITLE_LENGTH),
        "short": truncate_text(preview_text, MAX_PREVIEW_LENGTH),
        "desp": render_markdown(message),
    }


def _classify_limit(text: str, now: float) -> Outcome:
    """The daily and the per-minute limit share one error code. Only the daily text contains 当天."""
    if "当天" not in text:
        detail = tr(
            "ServerChan's rate limit was reached. Try again in a minute.",
            "Server酱正在限流，请一分钟后重试。",
        )
        return Outcome("later", detail, now + 60)
    limit_match = re.search(r"\[([1-9][0-9]{0,8})]", text)
    limit = int(limit_match[1]) if limit_match else FREE_DAILY_LIMIT
    detail = tr(
        f"ServerChan's daily quota ({limit}) is exhausted until midnight in Beijing. "
        "Checks will combine notifications and spread them over the day. Upgrade the plan to avoid delays.",
        f"Server酱今日额度（{limit} 条）已用完，北京时间零点恢复。"
        "之后的通知会合并，分散到全天发送；如不想等待，请升级套餐。",
    )
    resets_at = ((now + BEIJING_OFFSET_SECONDS) // DAY + 1) * DAY - BEIJING_OFFSET_SECONDS
    return Outcome("later", detail, resets_at, daily_limit=limit)


def _classify_response(service: str, response: ApiResponse, now: float) -> Outcome:
    status, body = response.status, response.body
    code = str(body.get("code"))
    text = str(body.get("message") or body.get("info") or body.get("error") or "")
    response_text = sanitize_error_text(f"{code} {text}")
    if 200 <= status < 300 and code == "0":
        return Outcome("sent")
    if re.search("次数|额度|quota", text, re.I) and status < 500 and status != 429:
        return _classify_limit(text, now)
    if status == 429:
        detail = tr(
            "ServerChan received too many requests from this IP address. Wait for up to a day.",
            "Server酱收到来自本机 IP 的请求过多。请等待，最长一天。",
        )
        return Outcome("later", detail, now + (response.retry_after_seconds or DAY))
    if 300 <= status < 500 and "code" not in body:
        return build_endpoint_error(service, "SERVERCHAN_API_URL", status)
    if status >= 500 or code in ("0", "None"):
        return build_unconfirmed_outcome(service, f"HTTP {status}")
    if code in ("40001", "10003") or re.search(r"\[AUTH]|sendkey", text, re.I):
        return Outcome(
            "bad_key",
            tr(
                f"ServerChan refused the key ({response_text}). Check WECHAT_API_KEY at sct.ftqq.com.",
                f"Server酱拒绝了密钥（{response_text}）。请在 sct.ftqq.com 核对 WECHAT_API_KEY。",
            ),
        )
    return Outcome(
        "rejected",
        tr(
            f"ServerChan refused this message ({response_text}). See its log at sct.ftqq.com.",
            f"Server酱拒绝了这条消息（{response_text}）。详情见 sct.ftqq.com 的推送日志。",
        ),
    )
