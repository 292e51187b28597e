import asyncio
import os
import subprocess
import sys

import pytest

from blog_monitor.models.openai_backend.client import Endpoint
from blog_monitor.net import limits
from tests.delivery.helpers import CHINESE_POST, send_notifications
from tests.fakes.blog import build_rss
from tests.fakes.openai_server import ModelServer
from tests.fakes.proxy import ConnectProxy
from tests.fakes.server import Response
from tests.fakes.smtp import FakeSmtp
from tests.sources.wire import build_redirect, poll_feed

SOCKS_SCHEMES = pytest.mark.parametrize("scheme", ["socks5", "socks5h"])


def get_port(server):
    return int(server.url.rpartition(":")[2])


def test_http_proxy_and_no_proxy(blog, other_site, monkeypatch):
    blog.pages[other_site.feed_url] = Response(build_rss("Proxied", []))
    monkeypatch.setenv("HTTP_PROXY", blog.url.replace("://", "://ann:pw@"))
    assert poll_feed(other_site.feed_url).document.title == "Proxied"
    assert blog.requests[0].headers["Proxy-Authorization"] == "Basic YW5uOnB3"
    monkeypatch.setenv("NO_PROXY", "127.0.0.2")
    assert poll_feed(other_site.feed_url).document.title == other_site.name


def test_ssrf_guard_applies_with_http_proxy(blog, public_site, monkeypatch):
    blog.pages[public_site.feed_url] = build_redirect(blog.feed_url)
    monkeypatch.setenv("HTTP_PROXY", blog.url)
    assert "private network" in str(poll_feed(public_site.feed_url).error)
    assert len(blog.requests) == 1


def test_https_uses_connect_tunnel(https_blog, monkeypatch):
    with ConnectProxy() as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{proxy.port}")
        assert poll_feed(https_blog.feed_url).document.entries
    assert proxy.destinations == [("127.0.0.1", get_port(https_blog))]


@pytest.mark.parametrize("site_fixture", ["blog", "https_blog"])
@pytest.mark.parametrize("credentials", [None, ("user", "p@ss:word")])
@pytest.mark.parametrize(("scheme", "expected_host"), [("socks5", "127.0.0.1"), ("socks5h", "blog.test")])
def test_feed_via_socks(
    request, socks_proxy, dns_records, monkeypatch, site_fixture, credentials, scheme, expected_host
):
    site, socks_proxy.credentials = request.getfixturevalue(site_fixture), credentials
    if scheme == "socks5":
        dns_records["blog.test"] = "127.0.0.1"
    monkeypatch.setenv("ALL_PROXY", socks_proxy.build_url(scheme))
    assert poll_feed(site.feed_url.replace("127.0.0.1", "blog.test")).document.title == site.name
    assert socks_proxy.destinations == [(expected_host, get_port(site))]
    assert "Proxy-Authorization" not in site.requests[0].headers


def test_wrong_socks_password_is_not_printed(blog, socks_proxy, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"socks5://user:incorrect@127.0.0.1:{socks_proxy.port}")
    message = str(poll_feed(blog.feed_url).error)
    assert "ALL_PROXY" in message and "incorrect" not in message
    assert blog.requests == []


def test_unsupported_proxy_scheme_is_named(blog, socks_proxy, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", socks_proxy.build_url("socks4"))
    assert "socks4:// is not supported" in str(poll_feed(blog.feed_url).error)


@SOCKS_SCHEMES
def test_ssrf_guard_applies_with_socks(blog, public_site, socks_proxy, monkeypatch, scheme):
    blog.pages["/start"] = build_redirect(blog.feed_url)
    monkeypatch.setenv("ALL_PROXY", socks_proxy.build_url(scheme))
    # The proxy forwards the public IP address to the same port on 127.0.0.1.
    assert "private network" in str(poll_feed(f"http://127.0.0.2:{get_port(blog)}/start").error)
    assert socks_proxy.destinations == [("127.0.0.2", get_port(blog))]


def test_deadline_applies_to_socks_handshake(blog, socks_proxy, monkeypatch):
    socks_proxy.seconds_per_byte = 0.05
    monkeypatch.setattr(limits, "TOTAL_TIMEOUT_SECONDS", 0.5)
    monkeypatch.setenv("ALL_PROXY", socks_proxy.build_url("socks5"))
    assert "Timed out" in str(poll_feed(blog.feed_url).error)
    assert socks_proxy.destinations == []


@SOCKS_SCHEMES
def test_check_delivers_via_socks(user, socks_proxy, monkeypatch, scheme):
    monkeypatch.setenv("ALL_PROXY", socks_proxy.build_url(scheme))
    user.blog.publish("Through the proxy")
    user.run_command("check", user.blog.feed_url)
    assert user.count_deliveries("Through the proxy") == (1, 1)
    assert len({port for _, port in socks_proxy.destinations}) == 3  # The blog, Resend and ServerChan.


def test_hub_download_via_socks(blog, socks_proxy, tmp_path):
    pytest.importorskip("huggingface_hub")
    headers = {"ETag": '"1"', "X-Repo-Commit": "a" * 40}
    blog.pages["/org/model/resolve/main/config.json"] = Response({"model_type": "test"}, headers=headers)
    environment = os.environ | {
        "ALL_PROXY": socks_proxy.build_url("socks5h"),
        "HF_ENDPOINT": blog.url,
        "HF_HOME": str(tmp_path / "hub"),
        "HF_HUB_CACHE": str(tmp_path / "hub" / "cache"),
        "HF_HUB_OFFLINE": "0",
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }
    script = (
        "import huggingface_hub as hub; print(open(hub.hf_hub_download('org/model', 'config.json')).read())"
    )
    assert "model_type" in subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert set(socks_proxy.destinations) == {("127.0.0.1", get_port(blog))}


@SOCKS_SCHEMES
def test_model_server_via_socks(socks_proxy, monkeypatch, scheme):
    async def list_model_ids(base_url):
        async with Endpoint(base_url, "").open_client() as client:
            return [model.id for model in (await client.models.list()).data]

    monkeypatch.setenv("ALL_PROXY", socks_proxy.build_url(scheme))
    with ModelServer() as server:
        assert (
            asyncio.run(list_model_ids(server.base_url.replace("127.0.0.1", "model.test"))) == server.models
        )
    assert socks_proxy.destinations == [("model.test", get_port(server))]


@pytest.mark.filterwarnings("ignore:Session.login_data")
@pytest.mark.parametrize("security", ["tls", "starttls"])
@pytest.mark.parametrize("exemption", [None, "NO_PROXY", "HTTPS_PROXY"])
def test_smtp_via_socks(socks_proxy, monkeypatch, tmp_path, security, exemption):
    monkeypatch.setenv("ALL_PROXY", socks_proxy.build_url("socks5h"))
    if exemption:
        monkeypatch.setenv(
            exemption, f"127.0.0.1:{socks_proxy.port}" if "HTTPS" in exemption else "127.0.0.1"
        )
    with FakeSmtp(tmp_path, security) as server:
        monkeypatch.setenv("SSL_CERT_FILE", server.env["SSL_CERT_FILE"])
        assert send_notifications(server.env, CHINESE_POST).status == "sent"
    assert len(server.mails) == 1
    assert len(socks_proxy.destinations) == (0 if exemption else 1)
