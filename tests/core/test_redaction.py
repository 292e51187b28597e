import json

import pytest

from blog_monitor.cli.options import print_json
from blog_monitor.core import redaction
from blog_monitor.core.redaction import mask_url_secrets, redact_secrets, register_secret


@pytest.fixture(autouse=True)
def empty_secret_registry(monkeypatch):
    monkeypatch.setattr(redaction, "_secrets", ())


@pytest.mark.parametrize("secret", ["123456", 'pass"word', "back\\slash", "false", "title", "密码\t12345"])
def test_json_output_redacts_values_before_encoding(secret, capsys):
    register_secret(secret)
    print_json({"title": f"a {secret} b", "at": 1712345678.5, "ok": False, "steps": ({"input": [secret]},)})
    expected = {"title": "a *** b", "at": 1712345678.5, "ok": False, "steps": [{"input": ["***"]}]}
    assert json.loads(capsys.readouterr().out) == expected


@pytest.mark.parametrize("ensure_ascii", [True, False])
def test_json_escaped_secret_in_text_is_redacted(ensure_ascii):
    register_secret(secret := '密码"12345')
    assert redact_secrets(json.dumps({"key": secret}, ensure_ascii=ensure_ascii)) == '{"key": "***"}'


@pytest.mark.parametrize(
    ("url", "expected_url"),
    [
        ("https://ann:p@ss@example.com/feed", "https://***@example.com/feed"),
        (
            "https://example.com/rss?user=ann&access_token=abc",
            "https://example.com/rss?user=ann&access_token=***",
        ),
        ("https://example.com/rss/4f9a1c77e02b4d58a6c3.xml", "https://example.com/rss/***.xml"),
        ("https://example.com/private/sesame/feed", "https://example.com/private/***/feed"),
        ("https://example.com/2026/notes-on-rain-barrels/feed?author=ann&page=2", None),
        ("https://example.com/%E6%96%87%E7%AB%A0%E6%97%A7%E9%94%AE/atom.xml", None),
    ],
)
def test_url_tokens_are_masked(url, expected_url):
    assert mask_url_secrets(url) == (expected_url or url)
