"""Resend's POST /emails, with its idempotency keys and its refusals."""

import json
import threading

from tests.fakes.server import FakeServer, Response

DAY = 24 * 3600


def build_error(status, name, message, **headers):
    return Response({"statusCode": status, "name": name, "message": message}, status, headers)


FAILURES = {
    "invalid_idempotency_key": build_error(400, "invalid_idempotency_key", "The key must be 1-256 chars."),
    "bad_field": build_error(400, "validation_error", "The `html` field is not valid."),
    "missing_key": build_error(401, "missing_api_key", "Missing API key in the authorization header."),
    "bad_key": build_error(401, "validation_error", "API key is invalid"),
    "bad_key_400": build_error(400, "validation_error", "API key is invalid"),
    "bad_key_403": build_error(403, "invalid_api_key", "API key is invalid"),
    "trial_sender": build_error(
        403, "validation_error", "You can only send testing emails to your own address (owner@example.org)."
    ),
    "not_verified": build_error(403, "validation_error", "The example.org domain is not verified."),
    "suspended": build_error(403, "suspended_api_key", "Suspended; write from owner@example.org."),
    "no_user_agent": Response("error code: 1010", 403),
    "concurrent": build_error(409, "concurrent_idempotent_requests", "The first request is still running."),
    "key_reused": build_error(409, "invalid_idempotent_request", "The key was used with another payload."),
    "missing_field": build_error(422, "missing_required_field", "Missing `html` or `text` field."),
    "invalid_parameter": build_error(422, "invalid_parameter", "The content is not allowed."),
    "bad_recipient": build_error(422, "validation_error", "Invalid `to` field."),
    "subject_line_break": build_error(
        422, "validation_error", "The `\\n` is not allowed in the `subject` field."
    ),
    "rate": build_error(429, "rate_limit_exceeded", "Too many requests.", **{"retry-after": "0.05"}),
    "long_rate": build_error(429, "rate_limit_exceeded", "Too many requests.", **{"retry-after": "120"}),
    "daily_quota": build_error(429, "daily_quota_exceeded", "You have reached your daily quota."),
    "monthly_quota": build_error(429, "monthly_quota_exceeded", "You have reached your monthly quota."),
    "server_error": build_error(500, "application_error", "An unexpected error occurred."),
    "unavailable": build_error(503, "service_unavailable", "Try again later."),
    "not_json": Response("<h1>Bad gateway</h1>", 502),
    "portal": Response("<h1>Sign in to the Wi-Fi</h1>"),
    "redirect": Response(status=307, headers={"Location": "/elsewhere"}),
    "drop": None,
}


class FakeResend(FakeServer):
    """Each request consumes one name from `script`: one of FAILURES, "ok" or "accept_then_drop"."""

    def __init__(self, tls=None):
        super().__init__(tls=tls)
        self.key = "re_Fake1234_aBcDeFgHiJkLmNoP"
        self.env = {
            "EMAIL_API_KEY": self.key,
            "TARGET_EMAIL": "reader@example.com",
            "RESEND_API_URL": self.url,
        }
        self.mails = []
        self.script = []
        self.reject_containing = None
        self.account_owner = None  # If set, the only recipient that the trial sender may use.
        self.now = 0.0
        self._responses_by_key = {}
        self._lock = threading.Lock()

    def respond(self, request):
        with self._lock:
            step = self.script.pop(0) if self.script else "ok"
            if step not in ("ok", "accept_then_drop"):
                return FAILURES[step]
            reply = self._validate_request(request) or self._accept_mail(request)
            return reply if step == "ok" else None

    def build_trial_sender_error(self):
        message = f"You can only send testing emails to your own email address ({self.account_owner})."
        return build_error(403, "validation_error", message)

    def _validate_request(self, request):
        if (request.method, request.path) != ("POST", "/emails"):
            return build_error(404, "not_found", "No such endpoint.")
        mail = request.json()
        is_trial_sender = self.account_owner and "onboarding@resend.dev" in mail.get("from", "")
        if is_trial_sender and any(recipient.lower() != self.account_owner for recipient in mail["to"]):
            return self.build_trial_sender_error()
        violations = {
            "no_user_agent": not request.headers["User-Agent"],
            "missing_key": not request.headers["Authorization"],
            "bad_key": request.headers["Authorization"] != f"Bearer {self.key}",
            "invalid_idempotency_key": not 1 <= len(request.headers.get("Idempotency-Key", "-")) <= 256,
            "missing_field": not all(mail.get(field) for field in ("from", "to", "subject", "text")),
            "bad_recipient": len(mail.get("to", [])) > 50,
            "subject_line_break": any(character in mail.get("subject", "") for character in "\r\n"),
            "invalid_parameter": self.reject_containing
            and self.reject_containing in json.dumps(mail, ensure_ascii=False),
        }
        return next((FAILURES[name] for name, is_violated in violations.items() if is_violated), None)

    def _accept_mail(self, request):
        key, mail = request.headers["Idempotency-Key"], request.json()
        if key in self._responses_by_key and self.now - self._responses_by_key[key][0] < DAY:
            _, original_mail, reply = self._responses_by_key[key]
            return reply if mail == original_mail else FAILURES["key_reused"]
        self.mails.append(mail)
        reply = Response({"id": f"00000000-0000-4000-8000-{len(self.mails):012}"})
        if key:
            self._responses_by_key[key] = (self.now, mail, reply)
        return reply
