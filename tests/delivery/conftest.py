import socket

import pytest

from blog_monitor.delivery import attempts


@pytest.fixture(autouse=True)
def zero_retry_delays(monkeypatch):
    monkeypatch.setattr(attempts, "RETRY_DELAYS_SECONDS", (0, 0))


@pytest.fixture
def closed_port():
    """A bound port with no listener."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield bound_socket.getsockname()[1]
