"""Keyword rules: their syntax, the text that they read, and their time limits."""

import random
import string
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blog_monitor.pipeline import filters
from blog_monitor.pipeline.decisions import DecisionStage
from blog_monitor.pipeline.filters import KeywordFilter
from blog_monitor.settings.variables import split_list
from blog_monitor.store import feeds
from blog_monitor.store.database import open_database
from tests.fakes.server import Response

EXPONENTIAL_PATTERN = "/^(a|aa)+$/"
EXPONENTIAL_TEXT = "a" * 80 + "!"


def is_match(keyword, text, title=""):
    is_included = KeywordFilter().find_skip_reason(title, text, [keyword], []) is None
    is_excluded = KeywordFilter().find_skip_reason(title, text, [], [keyword]) is not None
    assert is_included == is_excluded
    return is_included


@pytest.mark.parametrize(
    ("keyword", "matching_texts", "other_texts"),
    [
        ("rust", ["Why RUST wins", "Rust's borrow checker", "rust-analyzer"], ["In code we trust", "rustic"]),
        ("library", ["Two libraries"], ["librarian"]),
        ("libraries", ["One library"], []),
        ("bake", ["Baking bread", "baked"], ["bakery"]),
        ("bear", ["bears"], ["beard"]),
        ("run", ["running"], ["rung"]),
        ("dry", ["It dries"], ["laundry"]),
        ("die", ["dying", "died"], ["dye"]),
        ("tying", ["a tie", "Tying knots"], ["type"]),
        ("AI", ["用AI写作", "ＡＩ绘画", "two AIs"], ["She said so", "aid"]),
        ("ad", ["No ads"], ["add", "adding"]),
        ("go", ["Go 1.30"], ["going", "good"]),
        ("iOS", ["iOS 27"], ["github.io"]),
        ("GPU", ["eight GPUs"], []),
        ("LLMs", ["an LLM"], []),
        ("new", [], ["news"]),
        ("qwen", ["Qwen3 is out"], []),
        ("gpt-4", ["GPT-4o", "GPT 4"], ["GPT-40"]),
        ("GPT-5", ["GPT5"], ["GPT55"]),
        ("Qwen3", ["Qwen 3", "qwen-3"], ["Qwen, 3"]),
        ("kubernetes", ["Kuber\u00adnetes"], ["Kuber netes"]),
        ("java", [], ["JavaScript tips"]),
        ("c++", ["Modern C++ tips", "C++26", "学C++语言"], ["C is fine", "abc++"]),
        (".NET", ["ASP.NET Core", "on .NET"], ["The end. Net profit"]),
        (
            "machine learning",
            ["Machine\nlearning", "machine-learned"],
            ["learning machine", "machine, learning"],
        ),
        ("大模型", ["聊聊大模型微调"], ["大的模型", "大\n模型"]),
        ("AI绘画", ["用 AI 绘画"], ["openai绘画"]),
        ("café", ["CAFÉ", "cafe\u0301", "two cafes"], ["caf"]),
        ("eleve", ["Les élèves"], ["eleven"]),
        ("caf", [], ["café"]),
        ("НОВОСТИ", ["Новости"], []),
        ("🚀", ["Launch🚀"], ["Launch"]),
        ("/r/rust", ["on /r/rust today"], ["rust"]),
        (r"/rc\d+/", ["1.0-RC2"], ["rc", "/rc\\d+/"]),
        (r"/\D{3}：/", ["新版本：一"], ["123："]),
        ("/\bgo\b/", ["Go on"], ["ago"]),
    ],
)
def test_keyword_matches(keyword, matching_texts, other_texts):
    assert [text for text in matching_texts + other_texts if is_match(keyword, text)] == matching_texts


@pytest.mark.parametrize("keyword", ["title:release", "Title： releases", r"title:/^release\b/i"])
def test_title_rule_ignores_text(keyword):
    assert is_match(keyword, "Nothing", title="Release 2")
    assert not is_match(keyword, "Release 2", title="Nothing")


@given(st.lists(st.text("abcesy+-.3大型é", min_size=1, max_size=6), min_size=1, max_size=5), st.data())
def test_every_word_of_a_text_matches_it(words, data):
    assert is_match(data.draw(st.sampled_from(words)), "! ".join(words))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"a, /x{1,2};y/，title:/[/,]、\/,/i,b", ("a", "/x{1,2};y/", r"title:/[/,]、\/,/i", "b")),
        ("/r/rust, /r/python, tcp/ip", ("/r/rust", "/r/python", "tcp/ip")),
        ("/a/,/b/\n'/c,d/'", ("/a/", "/b/", "/c,d/")),
    ],
)
def test_list_splitting_preserves_regexes(text, expected):
    assert split_list(text) == expected


@pytest.mark.parametrize("keyword", ["/(/", "title:", "title:/[a/", "/(a{9999}){9999}/", f"/{'a' * 1001}/"])
def test_invalid_keyword_is_rejected(user, keyword):
    user.subscribe()
    results = [
        user.run_command(command, user.blog.feed_url, "--exclude", keyword) for command in ("add", "set")
    ]
    assert user.run_command("list", "--json").json()[0]["exclude"] == []
    user.set_variables(BLOG_MONITOR_INCLUDE=keyword)
    for result in [*results, user.run_command("check")]:
        assert result.exit_code == 2 and keyword[:20] in result.stderr and result.stderr.count("\n") == 1


def test_invalid_stored_keyword_skips_nothing(user, data_directory):
    user.subscribe()
    with open_database(data_directory / "state.sqlite3", create=False) as db:
        db.execute("""UPDATE feeds SET options = '{"include": ["/(/"]}'""")
        assert feeds.get_feed(db, 1).options.include == ("/(/",)
    user.blog.publish("Post")
    assert "/(/" in user.run_command("check").stderr
    assert user.count_deliveries("Post") == (1, 1)


def test_regex_option_filters_posts(user):
    user.subscribe("--exclude", r"title:/rc\d{1,2}/,sponsored")
    user.blog.publish("Version 2 rc1")
    user.blog.publish("Version 2 final", "It follows rc1.")
    assert [post.decision.decision for post in user.run_check().posts] == ["skip", "send"]


@pytest.mark.parametrize("variable", ["BLOG_MONITOR_INCLUDE", "BLOG_MONITOR_EXCLUDE"])
def test_regex_timeout_sends_the_post(user, monkeypatch, variable):
    monkeypatch.setattr(filters, "SEARCH_TIMEOUT_SECONDS", 0.01)
    user.subscribe()
    user.set_variables(**{variable: EXPONENTIAL_PATTERN})
    for index in range(5):
        user.blog.publish(f"Slow {index}", EXPONENTIAL_TEXT)
    assert user.run_command("check").stderr.count("timed out") == 1
    assert [user.count_deliveries(f"Slow {index}") for index in range(5)] == [(1, 1)] * 5


def test_exhausted_regex_budget_does_not_affect_plain_keywords(monkeypatch):
    monkeypatch.setattr(filters, "TOTAL_TIMEOUT_SECONDS", 0.01)
    keyword_filter = KeywordFilter()
    assert keyword_filter.find_skip_reason("Ad", EXPONENTIAL_TEXT, [], [EXPONENTIAL_PATTERN, "/ad/"]) is None
    assert keyword_filter.find_skip_reason("Ad", "", [], ["ad"])


def test_prefilter_accepts_every_word_with_a_matching_stem():
    roots = ["".join(letters) for size in (1, 2, 3) for letters in product("adeilsy", repeat=size)]
    suffixes = ["", "s", "ies", "ied", "ed", "ing", "ying", "ly", "ily", "ness", "ational"]
    words = [root + suffix for root in roots for suffix in suffixes] + ["skies", "gently", "ugly", "singly"]
    assert [word for word in words if not is_match(word, word)] == []


def test_only_candidate_words_are_stemmed():
    generator = random.Random(0)
    words = ["".join(generator.choices(string.ascii_lowercase, k=8)) for _ in range(10_500)]
    filters._stem_word.cache_clear()
    assert KeywordFilter().find_skip_reason("", " ".join(words[500:]), words[:500], [])
    assert filters._stem_word.cache_info().misses < 1500


@pytest.mark.parametrize("is_interrupted", [False, True])
@pytest.mark.parametrize(
    "fields",
    [
        f"<description>{'Filler text. ' * 3000} Kubernetes</description>",
        "<description>Kubernetes</description><content:encoded>Other text.</content:encoded>",
        "<description><![CDATA[<p>Intro.</p><svg/><p>Kubernetes</p>]]></description>",
        "<description>Other text.</description><category>Kubernetes</category>",
        "<description>Other text.</description><description>Kubernetes</description>",
        "<description>Other text.</description><media:title>Kubernetes</media:title>",
        "<media:content><media:description>Other text.</media:description></media:content>"
        "<media:content><media:description>Kubernetes</media:description></media:content>",
    ],
    ids=["long text", "description", "svg", "category", "repeated field", "media title", "second media"],
)
def test_keywords_read_every_text_field(user, data_directory, monkeypatch, fields, is_interrupted):
    user.subscribe("--include", "kubernetes")
    user.blog.pages["/feed"] = Response(
        '<rss version="2.0" xmlns:content="http://purl.org/rss/1.0/modules/content/"'
        ' xmlns:media="http://search.yahoo.com/mrss/"><channel>'
        f"<item><title>Matching</title><link>https://example.com/1</link>{fields}</item>"
        "<item><title>Unrelated</title><link>https://example.com/2</link></item></channel></rss>"
    )
    if is_interrupted:
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(DecisionStage, "apply_rules", lambda self: 1 / 0)
            user.run_check()
    user.run_check()
    assert (user.count_deliveries("Matching"), user.count_deliveries("Unrelated")) == ((1, 1), (0, 0))
    with open_database(data_directory / "state.sqlite3", create=False) as db:
        assert db.fetch_value("SELECT count(*) FROM searchable_texts") == 0


def test_keywords_read_truncated_part_of_title(user):
    user.subscribe("--include", "kubernetes")
    user.blog.publish(f"Matching {'word ' * 70}Kubernetes")
    user.run_check()
    assert user.count_deliveries("Matching") == (1, 1)
