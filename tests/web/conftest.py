import re
import socket
from typing import NamedTuple

import pytest

from tests.support.user import start_command, wait_for_exit


class WebServer(NamedTuple):
    url: str
    sign_in_url: str


@pytest.fixture
def web_server(user):
    """A real `serve` process whose first check has ended. It must stop cleanly on SIGTERM."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    user.set_variables(BLOG_MONITOR_PUBLIC_URL=f"http://127.0.0.1:{port}")
    process = start_command("serve", "--port", str(port))
    try:
        sign_in_url = re.search(r"http\S+", process.stdout.readline())[0]
        process.stdout.readline()
        yield WebServer(f"http://127.0.0.1:{port}", sign_in_url)
    finally:
        process.terminate()
        result = wait_for_exit(process)
    assert result.exit_code == 0 and "Traceback" not in result.stderr, result.stderr
