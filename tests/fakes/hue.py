"""A fake Hue bridge: pairing and the v2 light API, over HTTPS with an untrusted certificate."""

import hashlib
import ssl

import trustme

from tests.fakes.server import FakeServer, Response

LIGHTS_PATH = "/clip/v2/resource/light"


def build_error_reply(status, description):
    return Response({"errors": [{"description": description}], "data": []}, status)


class FakeHue(FakeServer):
    """`state_changes` lists each applied (name, on). Replies queued in `script` take precedence."""

    def __init__(self, lamp_names=("Desk", "Bedroom")):
        certificate = trustme.CA().issue_cert("001788fffe000000")
        tls_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        certificate.configure_cert(tls_context)
        super().__init__(tls=tls_context)
        der_bytes = ssl.PEM_cert_to_DER_cert(certificate.cert_chain_pems[0].bytes().decode())
        self.key = "hueKey0123456789abcdefABCDEF"
        self.env = {
            "HUE_BRIDGE": self.url.removeprefix("https://"),
            "HUE_KEY": self.key,
            "HUE_FINGERPRINT": hashlib.sha256(der_bytes).hexdigest(),
        }
        self.lamp_names = {
            f"00000000-0000-4000-8000-{index:012}": name for index, name in enumerate(lamp_names)
        }
        self.state_changes = []
        self.unreachable_lamps = set()
        self.button_pressed = False
        self.script = []

    def respond(self, request):
        if self.script:
            return self.script.pop(0)
        if (request.method, request.path) == ("POST", "/api"):
            if self.button_pressed and request.json()["devicetype"]:
                return Response([{"success": {"username": self.key}}])
            return Response(
                [{"error": {"type": 101, "address": "", "description": "link button not pressed"}}]
            )
        if request.headers["hue-application-key"] != self.key:
            return build_error_reply(403, "unauthorized user")
        if (request.method, request.path) == ("GET", LIGHTS_PATH):
            lights = [
                {"id": lamp_id, "metadata": {"name": name}, "on": {"on": False}}
                for lamp_id, name in self.lamp_names.items()
            ]
            return Response({"errors": [], "data": lights})
        lamp_id = request.path.removeprefix(f"{LIGHTS_PATH}/")
        if request.method != "PUT" or lamp_id not in self.lamp_names:
            return build_error_reply(404, "Not Found")
        if self.lamp_names[lamp_id] in self.unreachable_lamps:
            return build_error_reply(
                207, "device (light) has communication issues, command (on) may not have effect"
            )
        self.state_changes.append((self.lamp_names[lamp_id], request.json()["on"]["on"]))
        return Response({"errors": [], "data": [{"rid": lamp_id, "rtype": "light"}]})
