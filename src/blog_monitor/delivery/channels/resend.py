"""E-mail through Resend, whose idempotency keys make every retry safe."""

import re

from blog_monitor.core.errors import SettingsError
from blog_monitor.core.i18n import Language, tr
from blog_monitor.delivery.attempts import (
    RetryableFailure,
    build_unconfirmed_outcome,
    keep_trying,
    sanitize_error_text,
)
from blog_monitor.delivery.channel import Channel, Draft, Letter, Outcome, Payload, Status, compute_short_hash
from blog_monitor.delivery.channels import mail
from blog_monitor.delivery.channels.http_api import (
    ApiResponse,
    build_endpoint_error,
    post_json,
)
from blog_monitor.delivery.renderers.html import append_footer, get_document_language
from blog_monitor.settings.variables import Variables, get_api_origin

TRIAL_SENDER = mail.Mailbox("", "onboarding@resend.dev")
_TRIAL_SENDER_ERROR = "only send testing emails"


def from_variables(variables: Variables) -> list[Channel]:
    name = next((name for name in ("EMAIL_API_KEY", "RESEND_API_KEY") if variables.secret(name)), None)
    if not name:
        return []
    if not re.fullmatch(r"[!-~]+", variables.get(name)):
        raise SettingsError(
            tr(
                f"{name} contains an invalid character. Copy it again from resend.com/api-keys.",
                f"{name} 含有空格或其他不该有的字符。请从 resend.com/api-keys 重新复制。",
            )
        )
    recipients = mail.require_recipients(variables, name)
    url = get_api_origin(variables, "RESEND_API_URL") or "https://api.resend.com"
    return [ResendChannel(variables.get(name), mail.get_sender(variables) or TRIAL_SENDER, recipients, url)]


class ResendChannel:
    name = "email"
    is_mail = True
    scarce = False

    def __init__(self, api_key: str, sender: mail.Mailbox, recipients: tuple[str, ...], url: str) -> None:
        self._api_key, self._sender, self._recipients, self._url = api_key, sender, recipients, url
        self.fingerprint = compute_short_hash(api_key, str(sender), recipients, url)

    def compose(self, letter: Letter) -> Draft:
        return mail.compose_mail(letter, self._sender, self._recipients)

    def send(self, payload: Payload, key: str, now: float) -> Outcome:
        if not payload["to"]:  # The refused recipient was removed, and all others were served.
            return Outcome("sent")

        def attempt_send() -> Outcome | RetryableFailure:
            response = self._post_mail(payload, key)
            if (
                isinstance(response, ApiResponse)
                and response.body.get("name") == "invalid_idempotent_request"
            ):
                # The key was used for another mail, which may lack these notifications, so use a new key.
                response = self._post_mail(payload, f"{key}-{compute_short_hash(payload)}")
            if not isinstance(response, ApiResponse):
                return RetryableFailure(response)
            error_text = str(response.body.get("message", "")).lower()
            if _TRIAL_SENDER_ERROR in error_text and len(payload["to"]) > 1:
                return self._send_to_owner(payload, key, error_text, now) or _classify_response(response, now)
            return _classify_response(response, now)

        return keep_trying("Resend", attempt_send)

    def _send_to_owner(
        self, payload: Payload, key: str, error_text: str, now: float
    ) -> Outcome | RetryableFailure | None:
        """Send to the account owner alone, with an explanation. Return None if the owner is no recipient.

        `error_text` normally names the owner. Otherwise each recipient is tried in turn.
        """
        error_tokens = {token.rstrip(".") for token in re.split(r"[\s<>()\[\]`\",;]", error_text)}
        for email_address in payload["to"]:
            if "@" in error_text and email_address.lower() not in error_tokens:
                continue
            positions = mail.format_recipient_positions(payload["to"], [email_address])
            # The language comes from the payload, so that a retry sends identical bytes.
            footer = _explain_trial_sender(positions, get_document_language(payload["html"]))
            owner_payload = {
                **payload,
                "to": [email_address],
                "text": f"{payload['text']}\n\n{footer}",
                "html": append_footer(payload["html"], footer),
            }
            response = self._post_mail(owner_payload, f"{key}-{compute_short_hash(owner_payload)}")
            result = (
                _classify_response(response, now)
                if isinstance(response, ApiResponse)
                else RetryableFailure(response)
            )
            if isinstance(result, RetryableFailure) or result.status not in ("sent", "bad_address"):
                return result
            if result.status == "sent":
                owner_hash = mail.hash_recipient(email_address)
                return Outcome(
                    "bad_address", _explain_trial_sender(positions), served=frozenset([owner_hash])
                )
        return None

    def _post_mail(self, payload: Payload, key: str) -> ApiResponse | Outcome:
        headers = {
            "Authorization": f"Bearer {self._api_key}",
            "Content-Type": "application/json",
            "Idempotency-Key": key,
        }
        return post_json("Resend", f"{self._url}/emails", payload, headers)


def _explain_trial_sender(positions: str, language: Language | None = None) -> str:
    return tr(
        f"This mail was not sent to entry {positions} of TARGET_EMAIL: Resend's trial sender reaches only "
        "the account's owner. Verify a domain at resend.com/domains and set EMAIL_FROM, or drop that entry.",
        f"这封邮件未发给 TARGET_EMAIL 的第 {positions} 项：Resend 的试用发件人只能发给账号本人。"
        "请在 resend.com/domains 验证域名后设置 EMAIL_FROM，或删除该项。",
        language,
    )


def _classify_response(response: ApiResponse, now: float) -> Outcome | RetryableFailure:
    status, name, retry_after = (
        response.status,
        str(response.body.get("name", "")),
        response.retry_after_seconds,
    )
    not_before = now + retry_after if retry_after else None
    if 200 <= status < 300 and "id" in response.body:
        return Outcome("sent")
    if status < 300 or status >= 500 or status == 408 or name == "concurrent_idempotent_requests":
        unconfirmed_outcome = build_unconfirmed_outcome("Resend", f"HTTP {status}")
        return RetryableFailure(Outcome("unknown", unconfirmed_outcome.detail, not_before), retry_after or 0)
    if status == 429 and "quota" in name:
        detail = tr(
            f"Resend's {'monthly' if 'monthly' in name else 'daily'} quota is exhausted. "
            "Wait until it resets, or upgrade the plan.",
            f"Resend {'本月' if 'monthly' in name else '今日'}额度已用完。请等待额度恢复，或升级套餐。",
        )
        return Outcome("later", detail, not_before)
    if status == 429:
        detail = tr("Resend's rate limit was reached. Try again shortly.", "Resend 正在限流，请稍后重试。")
        return RetryableFailure(Outcome("later", detail, not_before), retry_after or 0)
    return _classify_refusal(status, name, str(response.body.get("message", "")))


def _classify_refusal(status: int, name: str, message: str) -> Outcome:
    def build_outcome(outcome_status: Status, english: str, chinese: str) -> Outcome:
        response_text = sanitize_error_text(message or name or f"HTTP {status}")
        return Outcome(
            outcome_status,
            tr(f"{english} (Resend returned: {response_text})", f"{chinese}（Resend 返回：{response_text}）"),
        )

    text = message.lower()
    if _TRIAL_SENDER_ERROR in text:
        return Outcome(
            "bad_address",
            tr(
                "Resend's trial sender reaches only the account's owner. Set TARGET_EMAIL to the address you "
                "signed up with, or verify a domain at resend.com/domains and set EMAIL_FROM.",
                "Resend 的试用发件人只能发给账号本人。请把 TARGET_EMAIL 设为注册 Resend 的邮箱，"
                "或在 resend.com/domains 验证域名后设置 EMAIL_FROM。",
            ),
        )
    if "not verified" in text:
        return build_outcome(
            "bad_address",
            "The sender's domain is not verified. Verify it at resend.com/domains, or remove EMAIL_FROM.",
            "发件域名未验证。请在 resend.com/domains 验证，或删除 EMAIL_FROM。",
        )
    if status == 401 or name.endswith("_api_key") or "api key" in text or (status == 403 and name):
        return build_outcome(
            "bad_key",
            "The key or the account was refused. Check EMAIL_API_KEY at resend.com/api-keys.",
            "密钥或账号被拒绝。请在 resend.com/api-keys 核对 EMAIL_API_KEY。",
        )
    if name == "invalid_from_address" or re.search(
        r"[`'\"](to|from)[`'\"]|\b(to|from) (field|address)", text
    ):
        return build_outcome(
            "bad_address",
            "An e-mail address was refused. Check TARGET_EMAIL and EMAIL_FROM.",
            "邮箱地址被拒绝。请检查 TARGET_EMAIL 和 EMAIL_FROM。",
        )
    if "idempoten" in name:
        return build_outcome(
            "later", "The message's identifier was refused. Try again later.", "消息编号被拒绝，请稍后重试。"
        )
    if status == 413 or (name and status in (400, 422, 451)):
        return build_outcome(
            "rejected",
            "This mail's content was refused. See resend.com/logs.",
            "这封邮件的内容被拒绝，详情见 resend.com/logs。",
        )
    return build_endpoint_error("Resend", "RESEND_API_URL", status)
