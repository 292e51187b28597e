"""HTTP CONNECT and SOCKS5 proxies on loopback. Each forwards to the requested port on 127.0.0.1 only."""

import select
import socket
import socketserver
import threading
import time
from contextlib import suppress
from urllib.parse import quote


class _ProxyServer(socketserver.ThreadingTCPServer):
    """`destinations` records the host and port of each connection that a client requested."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), None)
        self.destinations = []
        self.port = self.server_address[1]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self.shutdown()
        self.server_close()

    def finish_request(self, client, client_address):
        with suppress(OSError):
            self.handle_client(client)

    def forward_traffic(self, client, host, port, success_response):
        self.destinations.append((host, port))
        with socket.create_connection(("127.0.0.1", port)) as upstream:
            client.sendall(success_response)
            while data := (source := select.select([client, upstream], [], [])[0][0]).recv(65_536):
                (upstream if source is client else client).sendall(data)


class ConnectProxy(_ProxyServer):
    def handle_client(self, client):
        host, port = client.recv(65_536).split()[1].decode().split(":")
        self.forward_traffic(client, host, int(port), b"HTTP/1.1 200 OK\r\n\r\n")


class SocksProxy(_ProxyServer):
    """RFC 1928, with the username and password authentication of RFC 1929."""

    credentials = ("user", "p@ss:word")
    seconds_per_byte = 0  # If set, the response to CONNECT is slow and 262 bytes long.

    def build_url(self, scheme):
        userinfo = ":".join(quote(part, safe="") for part in self.credentials or ())
        return f"{scheme}://{userinfo and userinfo + '@'}127.0.0.1:{self.port}"

    def handle_client(self, client):
        def read_bytes(count):
            return client.recv(count, socket.MSG_WAITALL)

        def read_field():
            return read_bytes(int.from_bytes(read_bytes(1)))

        read_bytes(1)
        read_field()
        client.sendall(b"\x05\x02" if self.credentials else b"\x05\x00")
        if self.credentials:
            read_bytes(1)
            if (read_field().decode(), read_field().decode()) != self.credentials:
                client.sendall(b"\x01\x01")
                return
            client.sendall(b"\x01\x00")
        is_ipv4 = read_bytes(4)[3] == 1
        host = socket.inet_ntoa(read_bytes(4)) if is_ipv4 else read_field().decode()
        port = int.from_bytes(read_bytes(2))
        if self.seconds_per_byte:
            for byte in b"\x05\x00\x00\x03\xff" + b"a" * 257:
                client.sendall(bytes([byte]))
                time.sleep(self.seconds_per_byte)
        self.forward_traffic(client, host, port, b"\x05\x00\x00\x01" + bytes(6))
