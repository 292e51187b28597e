import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blog_monitor.core.entries import Entry
from blog_monitor.core.text import MAX_SENTENCE_WIDTH, get_display_width, normalize_text
from blog_monitor.sources.entry_builder import build_excerpt
from blog_monitor.sources.feed.parser import parse_feed

ENGLISH = "We cut our build time in half last month by caching every dependency."
CHINESE = "上个月我们给所有依赖加上了缓存，把整个项目的构建时间缩短了一半。"


def get_excerpt(body, title="Faster builds", description=""):
    return build_excerpt(Entry("", "", title, None, body, "", description))


@pytest.mark.parametrize(
    "template",
    [
        "<figure><img src='1.jpg'><figcaption>A server rack at night.</figcaption></figure><p>{}</p>",
        '<div class="wp-caption"><div><img src="1.jpg"></div><p>A server rack at night.</p></div>{}',
        "<p><em>Photo by A. Person on PhotoSite.</em></p><p>{}</p>",
        "<p>图片来源：某图库，已获授权。</p><p>作者 | 某某</p><p>{}</p>",
        "<p>Dear readers,</p><p>{}</p>",
        "Hi everyone! {}",
        "大家好，我是某某。{}",
        "<h1>Faster Builds!</h1><h2>Introduction</h2><p>{}</p>",
        "Faster builds: {}",
        "<p>March 3, 2026</p><p>5 min read</p><p>{}</p>",
        "<nav><ul><li>Why?</li></ul></nav><pre>make all.</pre><p>{}</p>",
        "arXiv:2601.00001v1 Announce Type: new\nAbstract: {}",
        '<p>{}<sup id="fnref:1"><a href="#fn:1">1</a></sup></p>',
        "{}[1][2]",
    ],
)
@pytest.mark.parametrize("sentence", [ENGLISH, CHINESE], ids=["english", "chinese"])
def test_non_prose_is_skipped(template, sentence):
    assert get_excerpt(template.format(sentence)) == sentence


@pytest.mark.parametrize(
    "boilerplate",
    [
        "<p>Article URL: https://example.com/1</p><p>Points: 12</p><p># Comments: 3</p>",
        '<a href="https://example.com/1">Comments</a>',
        "submitted by <a>/u/someone</a> to <a>r/builds</a><br/><a>[link]</a> <a>[comments]</a>",
        "<p>The post <a>Faster builds</a> appeared first on <a>Example</a>.</p>",
        "<p><a>Faster builds</a>最先出现在<a>示例博客</a>。</p>",
        "<p><a>Continue reading on Medium »</a></p>",
        "<p>2 posts - 2 participants</p><p><a>Read full topic</a></p>",
        "<a>阅读全文 »</a>",
    ],
)
def test_boilerplate_is_removed(boilerplate):
    assert get_excerpt(boilerplate) == ""
    assert get_excerpt(f"It works. {boilerplate}") == "It works."


@pytest.mark.parametrize(
    "text",
    [
        "Faster builds are worth a week of work.",
        "Images from the telescope show a new galaxy.",
        "Figure 1 shows why we left C#",
        "Published on Monday, the report blames argv[1].",
        "Hey Siri, set a timer.",
        "You can read more books by commuting.",
        "这个词最先出现在唐代。",
        "大家好奇的是，为什么要阅读全文才能评论。",
    ],
)
def test_prose_resembling_boilerplate_is_preserved(text):
    assert get_excerpt(text) == text


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("<h2>Fixes</h2><ul><li>Faster start</li><li>Less RAM</li></ul>", "Faster start · Less RAM"),
        (
            "<p>本周更新：</p><ol><li><p>修复登录</p></li><li>新增导出</li></ol>",
            "本周更新：修复登录 · 新增导出",
        ),
        ("<p>It works.</p><h2>Details</h2><p>More text.</p>", "It works."),
        ("<p>A reviewer writes:</p><blockquote>It works.</blockquote>", "A reviewer writes: It works."),
        ("A sentence that is\nhard-wrapped.", "A sentence that is hard-wrapped."),
    ],
)
def test_blocks_are_separated(body, expected):
    assert get_excerpt(body) == expected


def test_author_description_is_preferred():
    assert (
        get_excerpt(ENGLISH, description="How caching saved us an hour.") == "How caching saved us an hour."
    )


def test_generated_description_is_ignored():
    body = f"<figure><figcaption>A server rack</figcaption></figure><h2>Background</h2><p>{ENGLISH}</p>"
    assert get_excerpt(body, description="A server rack Background We cut our build […]") == ENGLISH


@pytest.mark.parametrize(
    ("title", "body", "expected"),
    [
        ("Faster builds", "FASTER BUILDS.", ""),
        ("Faster builds", "The build team: Faster builds", "The build team"),
        ("周末去爬山", "周末去爬山 山顶风很大。", "山顶风很大。"),
        ("Rust", "Rust 是一门系统编程语言。", "Rust 是一门系统编程语言。"),
        ("A long note without a…", "A long note without a title of its own.", "…title of its own."),
    ],
)
def test_title_is_not_repeated(title, body, expected):
    assert get_excerpt(body, title) == expected


def test_corpus_excerpts_differ_from_titles(corpora):
    paths = [path for path in (corpora / "feeds").iterdir() if "partial" not in path.name]
    entries = [entry for path in paths for entry in parse_feed(path.read_bytes(), "").entries]
    excerpts = list(map(build_excerpt, entries))
    assert sum(map(bool, excerpts)) > 0.9 * len(entries)
    for entry, excerpt in zip(entries, excerpts, strict=True):
        assert normalize_text(excerpt) != normalize_text(entry.title)


FRAGMENTS = [
    "<p>",
    "</p>",
    "<li>",
    "<h2>",
    "<nav>",
    "</nav>",
    "<sup>",
    "[1]",
    "…",
    ". ",
    "。",
    ":",
    " ",
    "\n",
]
FRAGMENT_TEXT = st.lists(st.sampled_from([*FRAGMENTS, "Hi", "山", "(", ENGLISH]) | st.text(max_size=3)).map(
    "".join
)


@settings(max_examples=300, derandomize=True)
@given(FRAGMENT_TEXT.filter(str.strip), FRAGMENT_TEXT, FRAGMENT_TEXT)
def test_excerpt_is_one_bounded_line(title, body, description):
    excerpt = get_excerpt(body, title, description)
    assert get_display_width(excerpt) <= MAX_SENTENCE_WIDTH
    assert excerpt == " ".join(excerpt.split())
