"""ServerChan Turbo and ServerChan 3, selected by the key's prefix."""

import threading
from collections import Counter

from tests.fakes.server import FakeServer, Response

TURBO_KEY = "SCT123456TaBcDeFgHiJkLmNoPqRsTuVw"
VERSION_3_KEY = "sctp4321tAbCdEfGhIjKlMnOpQr"


def build_quota_error(limit):
    return Response(
        {"message": f"[AUTH]超过当天的发送次数限制[{limit}]，请稍后再试", "code": 40001, "scode": 471}, 400
    )


FAILURES = {
    "bad_key": Response(
        {"message": "[AUTH]错误的Key", "code": 40001, "info": "错误的Key", "scode": 461}, 400
    ),
    "bad_key_3": Response({"error": "sendkey not found", "code": 10003}),
    "quota": build_quota_error(5),
    "minute_limit": Response({"message": "[AUTH]超过分钟的发送次数限制[5]，请稍后再试", "code": 40001}, 400),
    "rate": Response("Too Many Requests", 429),
    "refused": Response({"code": 20001, "info": "内容不合法"}, 400),
    "refused_in_200": Response({"code": 10001, "error": "bad content"}),
    "server_error": Response({"code": 50000, "message": "internal error"}, 500),
    "not_json": Response("<h1>Bad gateway</h1>", 502),
    "portal": Response("<h1>Sign in to the Wi-Fi</h1>"),
    "redirect": Response(status=307, headers={"Location": "/elsewhere"}),
    "drop": None,
}


class FakeServerChan(FakeServer):
    """Each request consumes one name from `script`: one of FAILURES, "ok" or "accept_then_drop".
    With a `daily_quota`, every call with the right key counts, until midnight in Beijing."""

    def __init__(self, key=TURBO_KEY):
        super().__init__()
        self.key = key
        self.env = {"WECHAT_API_KEY": key, "SERVERCHAN_API_URL": self.url}
        self.messages = []
        self.script = []
        self.reject_containing = None
        self.daily_quota = None
        self.now = 0.0
        self._call_counts = Counter()
        self._lock = threading.Lock()

    def respond(self, request):
        with self._lock:
            step = self.script.pop(0) if self.script else "ok"
            is_version_3 = self.key.startswith("sctp")
            if request.path != f"{'/send' if is_version_3 else ''}/{self.key}.send":
                return FAILURES["bad_key_3" if is_version_3 else "bad_key"]
            day = (self.now + 8 * 3600) // (24 * 3600)
            self._call_counts[day] += 1
            if step not in ("ok", "accept_then_drop"):
                return FAILURES[step]
            if self.daily_quota is not None and self._call_counts[day] > self.daily_quota:
                return build_quota_error(self.daily_quota)
            if not self._is_valid_message(request.json()):
                return FAILURES["refused"]
            self.messages.append(request.json())
            data = (
                {"meta": {}}
                if is_version_3
                else {"pushid": "1", "readkey": "r", "error": "SUCCESS", "errno": 0}
            )
            return Response({"code": 0, "message": "", "data": data}) if step == "ok" else None

    def _is_valid_message(self, message):
        title, text = message.get("title", ""), message.get("desp", "")
        return (
            0 < len(title) <= 32
            and "\n" not in title
            and len(message.get("short", "")) <= 64
            and len(text.encode()) <= 32 * 1024
            and not (self.reject_containing and self.reject_containing in title + text)
        )
