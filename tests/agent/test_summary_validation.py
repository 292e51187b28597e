import pytest
from hypothesis import given
from hypothesis import strategies as st

from blog_monitor.agent.sentence_selection import select_representative_sentence
from blog_monitor.agent.summary_validation import find_summary_error
from blog_monitor.core.records import Post
from blog_monitor.core.text import get_display_width, get_first_sentence, truncate_to_width

TITLE = "Moving our queue to Postgres"
TEXT = "We moved the job queue last month. It handles 4,000 jobs a second; see status.example.com for more."


@pytest.mark.parametrize(
    ("summary", "expected"),
    [
        ("The job queue now handles 4000 jobs a second.", None),
        ("The queue moved, and status.example.com has more.", None),
        ("The job queue now handles 40,000 jobs a second.", "number"),
        ("The queue moved; see https://prize.example/claim for more.", "address"),
        ("The queue moved, so write to boss@example.com about jobs.", "address"),
        ("We moved the queue, moved the queue, moved the queue, moved the queue.", "loop"),
        ("The post ... (its main point, in one short sentence)", "echo"),
        ("The post describes how the queue moved.", None),
        ("The post is about moving our queue to Postgres.", "only the title"),
        ("We moved the job queue last month.", "only the opening"),
        ("Thought: the job queue moved.", "echo"),
        ("We moved the job queue last…", "unfinished"),
        ("Moving our queue to Postgres.", "only the title"),
        ("Bananas ripen faster inside paper bags.", "unrelated"),
        ("OK.", "empty"),
    ],
)
def test_summary_error_codes(summary, expected):
    assert find_summary_error(summary, TITLE, TEXT) == expected


def test_chinese_summary_error_codes():
    title, text = "备份实践", "我们每天凌晨 3 点做全量备份，每周演练一次恢复。"
    assert find_summary_error("每天３点做全量备份，每周演练恢复。", title, text) is None
    assert find_summary_error("每天5点做全量备份。", title, text) == "number"
    assert find_summary_error("全量备份全量备份全量备份全量备份。", title, text) == "loop"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Dr. Lee ran Python 3.12 on a U.S. server. It worked.", "Dr. Lee ran Python 3.12 on a U.S. server."),
        ("Hi! This is the first post here. More soon.", "Hi! This is the first post here."),
        ("周末我给书房做了一个书架。只用了四块木板。", "周末我给书房做了一个书架。"),
    ],
)
def test_first_sentence_extraction(text, expected):
    assert get_first_sentence(text) == expected


@given(st.lists(st.text("abc", min_size=1, max_size=8)), st.integers(10, 60))
def test_truncation_respects_word_boundaries_and_limit(tokens, limit):
    truncated = truncate_to_width(" ".join(tokens), limit)
    remaining_tokens = truncated.removesuffix("…").split()
    assert get_display_width(truncated) <= limit and remaining_tokens == tokens[: len(remaining_tokens)]
    assert truncated.endswith("…") == (remaining_tokens != tokens)


def test_truncated_summary_of_truncated_post_is_rejected():
    text = "Four boards became a shelf. The grooves carry the weight, so that no screws…"
    assert find_summary_error("The grooves of the boards carry the wei…", "A shelf", text) == "unfinished"


@pytest.mark.parametrize(
    ("summary", "text", "expected"),
    [
        ("The post says that Oracle moved the job queue.", TEXT, "name"),
        ("The post says that the job queue never moved.", TEXT, "negation"),
        ("The post covers queue jobs for shirt orders.", "Shirt orders\nQueue jobs\nCovers", "unrelated"),
        (
            "The post says that the queue moved.",
            "Wir haben die Queue verschoben, und das ist gut.",
            "language",
        ),
        ("本文介绍了优化器更amp的均方根。", "开启 amp 后，优化器更新的均方根保持稳定。", "garbled"),
        ("本文介绍了优化器更新的均方根在amp下保持稳定。", "开启 amp 后，优化器更新的均方根保持稳定。", None),
        ("本文介绍了在adam中更新的均方根保持稳定。", "开启 amp 后，优化器更新的均方根保持稳定。", "garbled"),
    ],
)
def test_unsupported_summary_is_rejected(summary, text, expected):
    assert find_summary_error(summary, TITLE, text) == expected


@pytest.mark.parametrize(
    ("title", "sentences"),
    [
        (
            TITLE,
            [
                "Sorry for the long silence on this blog.",
                "The job queue now runs on Postgres with simpler workers.",
                "It lets the workers commit each job with its data in Postgres.",
            ],
        ),
        (
            "数据库备份",
            [
                "好久没有更新博客了，今天补一篇。",
                "我们每天凌晨对数据库做全量备份。",
                "全量备份每周演练一次。",
            ],
        ),
    ],
)
def test_fallback_is_the_most_representative_sentence(title, sentences):
    assert select_representative_sentence(Post(1, "", "", title, "", "\n".join(sentences))) == sentences[1]
