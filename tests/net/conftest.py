import socket
import ssl

import pytest
import trustme

from tests.fakes.blog import FakeBlog
from tests.fakes.proxy import SocksProxy
from tests.sources.conftest import no_proxy, other_site, public_site  # noqa: F401


@pytest.fixture(autouse=True)
def dns_records(monkeypatch):
    """Maps host names to loopback IP addresses. Other names under .test fail without a DNS query."""
    records, system_getaddrinfo = {}, socket.getaddrinfo

    def resolve_host(host, *args, **kwargs):
        if host.endswith(".test") and host not in records:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return system_getaddrinfo(records.get(host, host), *args, **kwargs)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_host)
    return records


@pytest.fixture
def socks_proxy():
    with SocksProxy() as proxy:
        yield proxy


@pytest.fixture
def https_blog(tmp_path, monkeypatch):
    """Has a certificate for 127.0.0.1 and blog.test, from a CA in REQUESTS_CA_BUNDLE."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1", "blog.test").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    with FakeBlog(tls=context) as blog:
        blog.publish("Long enough for many TLS records", "text " * 50_000)
        yield blog
