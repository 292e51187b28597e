import json
from dataclasses import replace
from urllib.parse import unquote

import lxml.html
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from blog_monitor.core.records import Notification
from blog_monitor.core.text import format_single_line
from blog_monitor.delivery import message
from tests.delivery.helpers import CHINESE_POST, ENGLISH_POST, MAIL_ENV, WECHAT_ENV, compose_draft

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
MARKDOWN.normalizeLink = str
MARKUP_FRAGMENTS = [
    *"\\`*_[]()<>!#&;~|=-+.:@\"' \n\r\t\0a1中\u202e\ud83d",
    *(
        "&amp;",
        "&copy",
        "![x](https://evil.example/i)",
        "<img src=x>",
        "<!--",
        "www.",
        "https://",
        "1. ",
        "---",
    ),
]
text_strategy = st.lists(st.sampled_from(MARKUP_FRAGMENTS), max_size=10).map("".join)
path_strategy = st.lists(
    st.sampled_from([*"\\*_[]()!#&;~|=?'%a中", "&amp;", "&copy", "&#1;"]), max_size=8
).map("".join)


def render_document(env, *notifications):
    payload = compose_draft(env, *notifications).payload
    json.dumps(payload, ensure_ascii=False).encode()
    return lxml.html.fromstring(payload["html"] if env is MAIL_ENV else MARKDOWN.render(payload["desp"]))


def list_tags(document):
    return [element.tag for element in document.iter()]


@pytest.mark.parametrize("env", [MAIL_ENV, WECHAT_ENV], ids=["html", "markdown"])
@settings(max_examples=300)
@given(
    title=text_strategy,
    blog=text_strategy,
    summary=text_strategy,
    translated=text_strategy,
    path=path_strategy,
)
def test_text_is_escaped_and_link_is_preserved(env, title, blog, summary, translated, path):
    fields = {"title": title, "blog": blog, "summary": summary, "translated_title": translated}
    normalized_fields = {name: format_single_line(text, 1000) for name, text in fields.items()}
    link = f"https://blog.example/{path}"
    document = render_document(env, Notification(link=link, **fields))
    assert list_tags(document) == list_tags(
        render_document(
            env,
            Notification(
                link=link, **{name: text and text.encode().hex() for name, text in normalized_fields.items()}
            ),
        )
    )
    assert {anchor.get("href") for anchor in document.iter("a")} == {link}
    assert all(text in document.text_content() for text in normalized_fields.values())


@settings(max_examples=200)
@given(body=text_strategy)
def test_multiline_body_is_escaped_in_markdown(body):
    assert set(list_tags(render_document(WECHAT_ENV, Notification("Note", summary=body, kind="note")))) <= {
        "div",
        "h3",
        "p",
    }


def test_markdown_does_not_autolink():
    text = compose_draft(
        WECHAT_ENV, Notification("T", summary="https://a.example www.b.example c@d.example")
    ).payload["desp"]
    assert not [marker for marker in ("://", "www.", "@") if marker in text]


@pytest.mark.parametrize("env", [MAIL_ENV, WECHAT_ENV], ids=["html", "markdown"])
def test_only_http_links_are_rendered(env):
    for link in ("javascript:alert(1)", "file:///notes.txt", "//blog.example", "https://", ""):
        assert "a" not in list_tags(render_document(env, replace(ENGLISH_POST, link=link)))
    unescaped_link = 'https://blog.example/a b"><img>\n`c'
    document = render_document(env, replace(ENGLISH_POST, link=unescaped_link))
    assert list_tags(document) == list_tags(render_document(env, ENGLISH_POST))
    assert unquote(next(document.iter("a")).get("href")) == unescaped_link


def test_language_defaults_to_post_language():
    assert compose_draft(MAIL_ENV, CHINESE_POST).payload["subject"] == "阿尔的代码屋更新咯：用大模型监控博客"
    assert compose_draft(MAIL_ENV, ENGLISH_POST).payload["subject"] == "Field Notes: Tuning SQLite"
    assert (
        compose_draft(MAIL_ENV, ENGLISH_POST, language="zh").payload["subject"]
        == "Field Notes更新咯：Tuning SQLite"
    )
    assert (
        compose_draft(MAIL_ENV, ENGLISH_POST, CHINESE_POST, ENGLISH_POST, digest=True)
        .payload["subject"]
        .startswith("Digest: 3 new posts")
    )


@pytest.mark.parametrize(("env", "part"), [(MAIL_ENV, "text"), (MAIL_ENV, "html"), (WECHAT_ENV, "desp")])
def test_message_has_label_translation_and_skip_count(env, part):
    text = compose_draft(env, replace(ENGLISH_POST, translated_title="Optimiser SQLite"), skipped=3).payload[
        part
    ]
    for expected_text in (
        "AI summary",
        ENGLISH_POST.title,
        "Optimiser SQLite",
        "3 posts skipped",
    ):
        assert expected_text in text
    assert "blog-monitor" not in text
    text = compose_draft(env, replace(ENGLISH_POST, summary_kind="opening")).payload[part]
    assert "Excerpt" in text and "AI summary" not in text and "skipped" not in text


def test_single_system_message_is_plain_mail():
    mail = compose_draft(
        MAIL_ENV, Notification("Lunch?", summary="Hello,\n\n  at <noon>.", kind="note")
    ).payload
    assert (mail["subject"], mail["text"]) == ("Lunch?", "Hello,\n\n  at <noon>.")
    assert "Hello,<br>\n<br>\n  at &lt;noon&gt;." in mail["html"]


@settings(max_examples=25)
@given(count=st.integers(1, 200), length=st.integers(0, 600))
def test_draft_is_maximal_and_counts_remainder(count, length):
    notifications = [
        replace(CHINESE_POST, title=f"第{index}篇", summary="字" * length) for index in range(count)
    ]
    draft = compose_draft(WECHAT_ENV, *notifications)
    text, remaining_count = draft.payload["desp"], count - draft.count
    assert [index for index in range(count) if f"[第{index}篇]" in text] == list(range(draft.count))
    assert len(text.encode()) <= 30_000 and len(draft.payload["title"]) <= 32
    assert (f"还有 {remaining_count} 条" in text) == bool(remaining_count)
    assert not remaining_count or len(text.encode()) > 30_000 - 3 * length - 150


@pytest.mark.parametrize("kind", ["post", "note"])
def test_oversized_notification_is_truncated_with_link(kind):
    oversized_text = "<😀" * 200_000
    payload = compose_draft(
        WECHAT_ENV, Notification(oversized_text, ENGLISH_POST.link, oversized_text, oversized_text, kind=kind)
    ).payload
    assert len(payload["desp"].encode()) <= 30_000 and ENGLISH_POST.link in payload["desp"]


def test_draft_cost_is_independent_of_backlog(monkeypatch):
    build_calls, build_item = [], message._build_item
    monkeypatch.setattr(message, "_build_item", lambda *args: build_calls.append(args) or build_item(*args))
    count = compose_draft(WECHAT_ENV, *[ENGLISH_POST] * 100_000).count
    assert count <= len(build_calls) <= 2 * count
