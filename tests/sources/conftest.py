import os

import pytest

from blog_monitor.net import ssrf_guard
from tests.fakes.blog import FakeBlog

FAKE_PUBLIC_IP = "127.0.0.2"


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def other_site():
    try:
        site = FakeBlog(host=FAKE_PUBLIC_IP)
    except OSError:
        pytest.skip("this system has only one loopback address")
    with site:
        yield site


@pytest.fixture
def public_site(other_site, monkeypatch):
    """A loopback server whose IP address the SSRF guard treats as public."""
    monkeypatch.setattr(ssrf_guard, "is_public", lambda ip: ip == FAKE_PUBLIC_IP)
    monkeypatch.setattr(ssrf_guard, "_public_hosts", set())
    return other_site
