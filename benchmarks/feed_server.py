"""Serves real feeds from many loopback addresses, in a light process of its own.

It prints its port, then reads commands from standard input: `first` and `routine` select the phase. Each
command is answered with the peak index of concurrent requests to one host since the previous command.
"""

import asyncio
import random
import re
import sys
from collections import Counter
from pathlib import Path
from typing import cast

HOST_COUNT = 200
RESPONSE_DELAY_SECONDS = 0.1
NEW_TITLE = "A new post in feed"
# Of fifty feeds in a routine check. The one with a new post is taken from those that would answer 304.
FEED_KINDS = ["not modified"] * 34 + ["new post"] + ["same bytes"] * 10 + ["new comment"] * 5

_ENTRY_START = re.compile(rb"<(item|entry)[\s>]")


def get_host(index: int) -> str:
    return f"127.0.1.{index % HOST_COUNT + 1}"


def assign_kinds(feed_count: int) -> list[str]:
    """Shuffled, so that no kind keeps falling on the same few files."""
    result = (FEED_KINDS * (feed_count // len(FEED_KINDS) + 1))[:feed_count]
    random.Random(1).shuffle(result)
    return result


def insert_new_post(body: bytes, index: int) -> bytes:
    first_entry = _ENTRY_START.search(body)
    assert first_entry
    link, title = f"https://example.com/new/{index}", f"<title>{NEW_TITLE} {index}</title>"
    post = (
        f'<entry>{title}<id>{link}</id><link href="{link}"/><summary>News.</summary></entry>'
        if first_entry[1] == b"entry"
        else f"<item>{title}<guid>{link}</guid><link>{link}</link><description>News.</description></item>"
    )
    return body[: first_entry.start()] + post.encode() + body[first_entry.start() :]


class FeedServer:
    def __init__(self, directory: Path, feed_count: int) -> None:
        self.bodies = [path.read_bytes() for path in sorted(directory.iterdir()) if path.suffix != ".json"]
        self.kinds = assign_kinds(feed_count)
        self.is_routine = False
        self.open_requests: Counter[str] = Counter()
        self.peak_request_count = 0

    def build_response(self, request: bytes) -> bytes:
        index = int(request.split(b" ", 2)[1].rpartition(b"/")[2])
        kind, body = self.kinds[index], self.bodies[index % len(self.bodies)]
        etag = b'ETag: "first"\r\n' if kind in ("not modified", "new post") else b""
        if self.is_routine and kind == "new post":
            body, etag = insert_new_post(body, index), b'ETag: "second"\r\n'
        elif self.is_routine and kind == "new comment":
            # Inside the root element, so that every parser must read it.
            end = body.rindex(b"</")
            body = body[:end] + b"<!-- Generated a moment ago. -->" + body[end:]
        elif etag and b'"first"' in request:
            return b"HTTP/1.1 304 Not Modified\r\n%s\r\n" % etag
        head = b"HTTP/1.1 200 OK\r\nContent-Type: application/xml\r\nContent-Length: %d\r\n%s\r\n"
        return head % (len(body), etag) + body


class Connection(asyncio.Protocol):
    def __init__(self, feed_server: FeedServer) -> None:
        self.feed_server = feed_server
        self.buffer = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.host = transport.get_extra_info("sockname")[0]

    def data_received(self, data: bytes) -> None:
        self.buffer += data
        if self.buffer.endswith(b"\r\n\r\n"):
            self.feed_server.open_requests[self.host] += 1
            self.feed_server.peak_request_count = max(
                self.feed_server.peak_request_count, self.feed_server.open_requests[self.host]
            )
            asyncio.get_running_loop().call_later(RESPONSE_DELAY_SECONDS, self.send_response, self.buffer)
            self.buffer = b""

    def send_response(self, request: bytes) -> None:
        self.feed_server.open_requests[self.host] -= 1
        self.transport.write(self.feed_server.build_response(request))


async def serve_feeds(feed_server: FeedServer) -> None:
    loop, port = asyncio.get_running_loop(), 0
    for index in range(HOST_COUNT):
        server = await loop.create_server(lambda: Connection(feed_server), get_host(index), port)
        port = server.sockets[0].getsockname()[1]
    print(port, flush=True)
    while line := await asyncio.to_thread(sys.stdin.readline):
        feed_server.is_routine = line.strip() == "routine"
        print(feed_server.peak_request_count, flush=True)
        feed_server.peak_request_count = 0


if __name__ == "__main__":
    asyncio.run(serve_feeds(FeedServer(Path(sys.argv[1]), int(sys.argv[2]))))
