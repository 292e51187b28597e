"""Client for a Philips Hue bridge (API v2). Its certificate has no public CA, so it is pinned."""

import hashlib
import re
import ssl
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

import requests

from blog_monitor.core.errors import MonitorError, SettingsError
from blog_monitor.core.i18n import tr
from blog_monitor.core.text import format_single_line
from blog_monitor.net.api_client import create_retry_session
from blog_monitor.settings.variables import Variables, build_missing_setting_error

TIMEOUT_SECONDS = 5
_PAIR_COMMAND = "blog-monitor pair-hue ADDRESS"


@dataclass(frozen=True)
class HueBridge:
    origin: str
    key: str = field(repr=False)
    fingerprint: str

    @cached_property
    def lamps(self) -> dict[str, str]:
        """Lamp names by ID."""
        return {
            light["id"]: format_single_line(light["metadata"]["name"], 60)
            for light in self._request_lights("GET", "")
        }

    def set_lamp_state(self, lamp_id: str, *, on: bool) -> None:
        self._request_lights("PUT", f"/{lamp_id}", {"on": {"on": on}})

    def _request_lights(self, method: str, path: str, body: Any = None) -> Any:
        status_code, response = self.send_request(method, f"/clip/v2/resource/light{path}", body)
        if status_code in (401, 403):
            raise MonitorError(
                tr(
                    f"The Hue bridge refused HUE_KEY. Pair again: {_PAIR_COMMAND}",
                    f"Hue 网桥拒绝了 HUE_KEY。请重新配对：{_PAIR_COMMAND}",
                )
            )
        response = response if isinstance(response, dict) else {}
        errors = "; ".join(str(error.get("description")) for error in response.get("errors", []))
        if "communication issues" in errors:
            raise MonitorError(
                tr("It does not answer, and may be off at the wall.", "灯没有响应，墙上的开关可能关着。")
            )
        if errors or status_code >= 300 or "data" not in response:
            reason = format_single_line(errors, 200) or f"HTTP {status_code}"
            raise MonitorError(
                tr(f"The Hue bridge did not do it ({reason}).", f"Hue 网桥未能执行（{reason}）。")
            )
        return response["data"]

    def send_request(self, method: str, path: str, body: Any) -> tuple[int, Any]:
        with create_retry_session(retry_statuses=(429, 503), fingerprint=self.fingerprint) as session:
            session.trust_env = False  # A proxy cannot reach the LAN, and would bypass pinning.
            session.headers["hue-application-key"] = self.key
            try:
                response = session.request(
                    method, self.origin + path, json=body, timeout=TIMEOUT_SECONDS, allow_redirects=False
                )
                return response.status_code, response.json()
            except requests.JSONDecodeError:
                return response.status_code, None
            except requests.exceptions.SSLError:
                raise MonitorError(
                    tr(
                        f"The Hue bridge's certificate does not match HUE_FINGERPRINT. "
                        f"If it is new: {_PAIR_COMMAND}",
                        f"Hue 网桥的证书与 HUE_FINGERPRINT 不符。如果换了网桥，请重新配对：{_PAIR_COMMAND}",
                    )
                ) from None
            except requests.RequestException:
                raise _build_unreachable_error(self.origin) from None


def load_bridge(variables: Variables) -> HueBridge | None:
    host, key = variables.get("HUE_BRIDGE"), variables.secret("HUE_KEY")
    if not (host or key):
        return None
    if not (host and key):
        raise build_missing_setting_error(*(("HUE_BRIDGE", "HUE_KEY") if host else ("HUE_KEY", "HUE_BRIDGE")))
    fingerprint = variables.get("HUE_FINGERPRINT").replace(":", "")
    if not re.fullmatch("([0-9a-fA-F]{64})?", fingerprint):
        raise SettingsError(
            tr(
                f"HUE_FINGERPRINT is not a SHA-256 fingerprint. Pair again: {_PAIR_COMMAND}",
                f"HUE_FINGERPRINT 不是 SHA-256 指纹。请重新配对：{_PAIR_COMMAND}",
            )
        )
    return HueBridge(_parse_origin(host), key, fingerprint)


def pair_bridge(host: str) -> dict[str, str]:
    """Register with the bridge at `host`, after its link button is pressed. Return the HUE_* settings."""
    origin, fingerprint = _parse_origin(host), ""
    url_parts = urlsplit(origin)
    if url_parts.scheme == "https":
        try:
            certificate = ssl.get_server_certificate(
                (url_parts.hostname or "", url_parts.port or 443), timeout=TIMEOUT_SECONDS
            )
        except (OSError, ValueError):
            raise _build_unreachable_error(origin) from None
        fingerprint = hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate)).hexdigest()
    bridge = HueBridge(origin, "", fingerprint)
    _, response_body = bridge.send_request("POST", "/api", {"devicetype": "blog-monitor#assistant"})
    match response_body:
        case [{"success": {"username": str(key)}}]:
            return {"HUE_BRIDGE": origin, "HUE_KEY": key, "HUE_FINGERPRINT": fingerprint}
        case [{"error": {"type": 101}}]:
            raise MonitorError(
                tr(
                    "Press the round button on the bridge, then run this again within 30 seconds.",
                    "请先按下网桥上的圆形按钮，再在 30 秒内重新运行此命令。",
                )
            )
    raise _build_unreachable_error(origin)


def _parse_origin(host: str) -> str:
    match = re.fullmatch(r"(https?://)?([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?/?", host.strip(), re.I)
    if not match:
        raise SettingsError(
            tr(
                "Invalid Hue bridge host. Give HUE_BRIDGE and pair-hue an IP address or host name, "
                "such as 192.168.1.20.",
                "Hue 网桥的主机地址无效。HUE_BRIDGE 和 pair-hue 需要 IP 地址或主机名，例如 192.168.1.20。",
            )
        )
    return f"{(match[1] or 'https://').lower()}{match[2]}{match[3] or ''}"


def _build_unreachable_error(origin: str) -> MonitorError:
    return MonitorError(
        tr(
            f"No Hue bridge answers at {origin}. Check the address; it works only from the same network.",
            f"{origin} 上没有 Hue 网桥应答。请检查地址；只能从同一局域网访问。",
        )
    )
