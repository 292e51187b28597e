from pathlib import Path

import pytest

from blog_monitor.core.errors import SettingsError
from blog_monitor.settings import load_settings

ENV_TEXT = """# 我的设置
WECHAT_API_KEY = "SCT1a2B3c$4d"\t
export BLOG_MONITOR_INTERESTS=大模型微调和数据库，不要广告  # a comment
BLOG_MONITOR_EXCLUDE=“广告”；Sponsored , 推广
BLOG_MONITOR_FEEDS=https://a.example/feed?tags=a,b, feed://b.example/rss，https://c.example/
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_env_file_encodings_and_newlines(encoding, newline):
    Path(".env").write_text(ENV_TEXT, encoding=encoding, newline=newline)
    settings = load_settings()
    assert settings.variables.get("WECHAT_API_KEY") == "SCT1a2B3c$4d"
    assert settings.interests == "大模型微调和数据库，不要广告"
    assert settings.exclude == ("广告", "Sponsored", "推广")
    assert settings.feeds == ("https://a.example/feed?tags=a,b", "feed://b.example/rss", "https://c.example/")


@pytest.mark.parametrize("file_name", [".env", ".env.txt"])
@pytest.mark.parametrize("directory", [r"C:\news\today", r'"C:\news\today"', r'"C:\\news\\today"'])
def test_windows_env_file(file_name, directory):
    Path(file_name).write_text(
        f"\ufeffA=1\n\ufeffBLOG_MONITOR_DIRECTORY={directory}\n", encoding="utf-8"
    )  # Two concatenated files.
    assert load_settings().variables.get("BLOG_MONITOR_DIRECTORY") == r"C:\news\today"


def test_source_precedence(data_directory, monkeypatch):
    data_directory.mkdir()
    (data_directory / ".env").write_text("A=home\nB=home\nC=home\n")
    Path(".env").write_text("A=cwd\nB=cwd\nC=\n")
    monkeypatch.setenv("A", " pasted\n")
    settings = load_settings(model="argument")
    assert [settings.variables.get(name) for name in "ABC"] == ["pasted", "cwd", "home"]
    assert settings.model == "argument"


@pytest.mark.parametrize(
    "line",
    [
        "EMAIL_API_KEY: re_secret",
        "EMAIL_API_KEY＝re_secret",
        'A="re_secret',
        '$env:A="re_secret"',
        "\x1b[1mA=re_secret",
    ],
)
def test_syntax_error_reports_only_line_number(line):
    Path(".env").write_text(f"A=1\n\n{line}\n", encoding="utf-8")
    with pytest.raises(SettingsError, match="Line 3") as error_info:
        load_settings()
    assert "re_secret" not in str(error_info.value)


@pytest.mark.parametrize(
    "overrides",
    [{"digest": "8am"}, {"quiet_hours": "22:00"}, {"timezone": "Mars"}, {"language": "fr"}, {"budget": "-1"}],
)
def test_invalid_value_names_variable(overrides):
    with pytest.raises(SettingsError, match=f"BLOG_MONITOR_{next(iter(overrides)).upper()}"):
        load_settings(**overrides)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("value", ["🚀,📢", "推广", "café", "ü", "Привет"])
def test_short_non_ascii_value(encoding, value):
    Path(".env").write_text(f"BLOG_MONITOR_INCLUDE={value}\n", encoding=encoding)
    assert load_settings().include == tuple(value.split(","))


@pytest.mark.parametrize(
    "content",
    ["A=推广\n".encode("gbk"), "A=café\n".encode("cp1252"), b"A=1234\n" + "B=2\r\n".encode("utf-16-le")],
    ids=["gbk", "cp1252", "utf-16 appended to utf-8"],
)
def test_other_encodings_are_rejected(content):
    Path(".env").write_bytes(content)
    with pytest.raises(SettingsError, match="Save it as UTF-8"):
        load_settings()


@pytest.mark.parametrize("separator", [" ", ",", ";", "\t", ", ", "\n", "；"])
@pytest.mark.parametrize("count", [1, 300_000])
def test_feed_separators(separator, count):
    urls = ("https://a.example/feed?tags=a,b", "https://b.example/")
    assert load_settings(feeds=(separator * count).join(urls)).feeds == urls


@pytest.mark.parametrize("character", [" ", ","])
def test_long_delimiter_sequence_inside_path(character):
    path = f"my{character * 300_000}feed.xml"  # Quadratic matching would not finish.
    assert load_settings(feeds=path).feeds == (path,)
