"""An HTTP server on loopback, the base class of every fake service."""

import json
import sys
import threading
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    path: str
    headers: Message
    body: bytes

    def json(self):
        return json.loads(self.body)


@dataclass
class Response:
    body: bytes | str | dict | list = b""
    status: int = 200
    headers: dict = field(default_factory=dict)

    def encode_body(self):
        if isinstance(self.body, dict | list):
            return json.dumps(self.body).encode(), {"Content-Type": "application/json", **self.headers}
        return self.body.encode() if isinstance(self.body, str) else self.body, self.headers


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        content_length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(content_length)
        if len(body) < content_length:
            raise ConnectionError("the client disconnected before sending the whole body")
        request = Request(self.command, self.path, self.headers, body)
        self.server.fake.requests.append(request)
        response = self.server.fake.respond(request)
        if not isinstance(response, Response):
            self.close_connection = True
            if response is not None:
                response(self.wfile)
            return
        content, headers = response.encode_body()
        self.send_response(response.status)
        for name, value in {"Content-Length": str(len(content)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_POST = do_PUT = do_HEAD = do_GET

    def log_message(self, *args):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # Many tests disconnect the client deliberately.
            super().handle_error(request, client_address)


class FakeServer:
    """A context manager. `respond` returns a Response, None to drop the connection, or a function
    that writes to the raw output stream."""

    def __init__(self, host="127.0.0.1", tls=None):
        self.requests = []
        self._server = _Server((host, 0), _Handler)
        self._server.fake = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://{host}:{self._server.server_port}"

    def respond(self, request):
        raise NotImplementedError

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self._server.shutdown()
        self._server.server_close()
