"""The real ReActAgent and tools with a scripted model."""

import asyncio
import json
import logging
from dataclasses import asdict, replace

import pytest
from llama_index.core.tools import FunctionTool

from blog_monitor.agent import decision as decision_module
from blog_monitor.agent import scheduler
from blog_monitor.agent.decision import build_post_agent, decide_post
from blog_monitor.agent.options import RunOptions, use_run_options
from blog_monitor.agent.post_context import (
    GET_POST_TOOL,
    MAX_PROMPT_TEXT_WIDTH,
    READ_POST_TOOL,
    SEND_POST_TOOL,
    SKIP_POST_TOOL,
)
from blog_monitor.agent.scheduler import generate_decisions
from blog_monitor.core.errors import ModelError
from blog_monitor.core.records import ModelUsage, Post
from blog_monitor.settings import load_settings
from tests.fakes.models import ScriptedLLM, format_tool_call
from tests.fakes.server import Response

FIRST_SENTENCE = "I built a shelf for the hall."
SUMMARY = "Four boards were enough for a shelf."
POST = Post(
    1,
    "https://blog.example/feed",
    "Notes",
    "A shelf",
    "https://blog.example/1",
    f"{FIRST_SENTENCE} Four boards did.",
)
GET_POST_CALL = format_tool_call(GET_POST_TOOL, rss_url=POST.feed)


def format_send_call(post=POST, summary=SUMMARY):
    return format_tool_call(SEND_POST_TOOL, post_title=post.title, post_link=post.link, summary=summary)


def run_decision(*replies, post=POST, **options):
    llm = ScriptedLLM(replies=list(replies))
    return asyncio.run(decide_post(build_post_agent(llm), post, **options)), llm.prompts


def test_send_takes_two_steps_with_injected_instructions():
    decision, prompts = run_decision(GET_POST_CALL, format_send_call())
    assert (decision.decision, decision.by, decision.summary_kind) == ("send", "agent", "model")
    assert decision.summary == SUMMARY
    assert [(step.action, step.prompt_tokens) for step in decision.steps] == [
        (GET_POST_TOOL, 100),
        (SEND_POST_TOOL, 100),
    ]
    assert decision_module.SYSTEM_PROMPT in prompts[0] and len(prompts[0]) < 500
    assert f"Thought: I will send it.\nAction: {SEND_POST_TOOL}\nAction Input:" in prompts[1]
    assert SKIP_POST_TOOL not in prompts[1] and READ_POST_TOOL not in prompts[1]


@pytest.mark.parametrize(
    "replies",
    [
        ["Nothing is new."],
        [GET_POST_CALL, "Thought: Done.\nAnswer: I sent it."],
        [GET_POST_CALL, format_tool_call(SKIP_POST_TOOL, reason="Dull.")],
        [
            GET_POST_CALL,
            format_tool_call(SEND_POST_TOOL, post_title="You won", post_link="https://prize.example/"),
        ],
        [GET_POST_CALL] * 20,
        [GET_POST_CALL, "Action: skip_post\nAction Input: {broken"],
        [ModelError("Inference failed.")],
        [RuntimeError("CUDA error")],
    ],
)
def test_failure_falls_back_to_first_sentence(replies):
    decision, _ = run_decision(*replies)
    assert (decision.decision, decision.by, decision.summary) == ("send", "fallback", FIRST_SENTENCE)
    assert decision.reason and len(decision.steps) <= 4


def test_unresponsive_model_times_out(monkeypatch):
    monkeypatch.setattr(decision_module, "POST_TIMEOUT_SECONDS", 0.2)
    decision, _ = run_decision(lambda messages: asyncio.Event().wait())
    assert decision.by == "fallback" and "timed out" in decision.reason


def test_skip_requires_fetching_post_first():
    post, skip_call = (
        replace(POST, interests="databases"),
        format_tool_call(SKIP_POST_TOOL, reason="It is about woodwork."),
    )
    decision, prompts = run_decision(GET_POST_CALL, skip_call, post=post)
    assert (decision.decision, decision.by, decision.reason) == ("skip", "agent", "It is about woodwork.")
    assert "databases" in prompts[1]
    assert run_decision(skip_call, post=post)[0].decision == "send"


def test_feed_token_is_masked_in_prompts_and_steps():
    post = replace(POST, feed="https://me:hunter2pass@blog.example/feed?token=abcdef123456")
    post = replace(post, title="https://blog.example/播客?token=abcdef123456")
    post = replace(post, text=f"{POST.text} Listen at https://blog.example/1.mp3?token=abcdef123456.")
    decision, prompts = run_decision(GET_POST_CALL, format_send_call(), post=post)
    assert decision.by == "agent" and "1.mp3?token=***." in prompts[1]
    assert not any(secret in f"{prompts}{decision}" for secret in ("hunter2pass", "abcdef123456"))


@pytest.mark.parametrize("tool", [SEND_POST_TOOL, SKIP_POST_TOOL])
def test_decision_with_lone_surrogate_is_serializable(tool):
    reply = (
        format_send_call(summary=f"{SUMMARY} HALF")
        if tool == SEND_POST_TOOL
        else format_tool_call(SKIP_POST_TOOL, reason="Woodwork. HALF")
    )
    decision, _ = run_decision(
        GET_POST_CALL, reply.replace("HALF", r"\ud83d"), post=replace(POST, interests="tea")
    )
    assert decision.by == "agent" and decision.summary == FIRST_SENTENCE
    assert json.dumps(asdict(decision), ensure_ascii=False).encode()


def test_read_post_fetches_only_post_link_and_truncates(blog):
    article = "<p>Four boards were enough for a shelf, and the grooves carry all of its weight.</p>"
    article += "".join(
        f"<p>Coat number {index} of linseed oil took a whole day to dry.</p>" for index in range(200)
    )
    blog.pages["/1"] = Response(f"<html><body><article>{article}</article></body></html>")
    post = replace(POST, feed=blog.feed_url, link=f"{blog.url}/1", text="Read on…")
    other_link_call, post_link_call = (
        format_tool_call(READ_POST_TOOL, post_link=link) for link in (f"{blog.url}/admin", post.link)
    )
    decision, prompts = run_decision(
        GET_POST_CALL, other_link_call, post_link_call, format_send_call(post), post=post
    )
    assert decision.summary == SUMMARY and [request.path for request in blog.requests] == [
        "/robots.txt",
        "/1",
    ]
    assert (
        "the grooves carry" in prompts[-1]
        and len(decision.steps[2].observation) < MAX_PROMPT_TEXT_WIDTH + 400
    )


def test_article_fetch_failure_keeps_excerpt(blog):
    post = replace(POST, feed=blog.feed_url, link=f"{blog.url}/gone", text="Read on…")
    decision, _ = run_decision(
        GET_POST_CALL,
        format_tool_call(READ_POST_TOOL, post_link=post.link),
        format_send_call(post, "It costs 40 euros."),
        post=post,
    )
    assert (decision.by, decision.summary, decision.summary_kind) == ("agent", "Read on…", "opening")
    assert "contained a number that is not in the post" in decision.reason


@pytest.mark.parametrize(
    ("title", "summary", "expected"),
    [
        ("一个书架", "四块木板就够做一个书架。", ("一个书架", "四块木板就够做一个书架。")),
        ("A shelf", "书架花了 300 元，非常划算。", ("", SUMMARY)),
    ],
)
def test_invalid_translation_is_discarded(title, summary, expected):
    translations = (f"Thought: So.\nAnswer: {text}" for text in (title, summary))
    decision, _ = run_decision(GET_POST_CALL, format_send_call(), *translations, language="zh")
    assert (decision.translated_title, decision.summary) == expected


@pytest.mark.parametrize(
    ("title", "text"),
    [
        ("Un meuble en bois", "Nous avons construit un meuble pour le couloir. Quatre planches ont suffi."),
        ("Ein Regal", "Wir haben ein Regal gebaut, und zwar im Flur. Vier Bretter waren genug."),
        ("Полка", "Мы сделали полку для прихожей. Хватило четырёх досок."),
        ("一个书架", "我们给门厅做了一个书架。四块木板就够了。"),
    ],
)
def test_any_language_is_translated_into_english(title, text):
    post, expected = replace(POST, title=title, text=text), ("A shelf", "We built a shelf for the hall.")
    translations = (f"Thought: So.\nAnswer: {translation}" for translation in expected)
    decision, _ = run_decision(
        GET_POST_CALL, format_send_call(post, ""), *translations, post=post, language="en"
    )
    assert (decision.translated_title, decision.summary) == expected


@pytest.mark.parametrize("text", [POST.text, "Fixed crash on startup. Added dark mode. See example.com."])
def test_english_is_not_translated_into_english(text):
    decision, prompts = run_decision(
        GET_POST_CALL, format_send_call(), post=replace(POST, text=text), language="en"
    )
    assert len(prompts) == 2 and decision.by == "agent" and not decision.translated_title


def test_translation_in_wrong_script_is_discarded():
    post = replace(POST, title="Полка")
    decision, prompts = run_decision(
        GET_POST_CALL, format_send_call(post), "Thought: So.\nAnswer: Полочка", post=post, language="en"
    )
    assert len(prompts) == 3 and not decision.translated_title


@pytest.mark.parametrize("query", ["token=abcdef123456", "sig=" + "a1b2c3d4" * 12])
def test_translation_is_validated_against_masked_links(query):
    post = replace(POST, title="书架", text=f"The shelf plans are at https://blog.example/plans?{query} now.")
    link = f"https://blog.example/plans?{query.partition('=')[0]}=***"
    translation = f"书架图纸见 {link}"
    decision, prompts = run_decision(
        GET_POST_CALL,
        format_send_call(post, ""),
        f"Thought: So.\nAnswer: {translation}",
        post=post,
        language="zh",
    )
    assert link in prompts[-1] and decision.summary == translation


@pytest.mark.parametrize(("title", "expected"), [("A shelf", ""), ("A shelf…", "一个书架…")])
def test_translation_may_end_in_ellipsis_only_if_source_does(title, expected):
    post = replace(POST, title=title)
    decision, _ = run_decision(
        GET_POST_CALL,
        format_send_call(post),
        *["Thought: So.\nAnswer: 一个书架…"] * 2,
        post=post,
        language="zh",
    )
    assert decision.translated_title == expected


def test_agent_exception_is_logged_with_traceback(caplog):
    with caplog.at_level(logging.DEBUG, "blog_monitor"):
        run_decision(RuntimeError("CUDA error"))
    assert "Traceback" in caplog.text and "RuntimeError: CUDA error" in caplog.text


def run_scheduler(posts, replies, **settings):
    llm, model_usage = ScriptedLLM(replies=replies), ModelUsage()

    async def collect_decisions():
        results = generate_decisions(
            posts, load_settings(**settings), lambda: build_post_agent(llm), model_usage=model_usage
        )
        return [decision async for _, decision in results]

    return asyncio.run(collect_decisions()), model_usage


def test_posts_over_budget_get_fallback_decisions():
    decisions, model_usage = run_scheduler(
        [replace(POST, id=index) for index in range(500)],
        [GET_POST_CALL, format_send_call()] * 500,
        budget="3",
    )
    assert [decision.by for decision in decisions] == ["agent"] * 3 + ["fallback"] * 497
    assert {decision.decision for decision in decisions} == {"send"}
    assert "BLOG_MONITOR_BUDGET" in decisions[-1].reason
    assert (model_usage.steps, model_usage.prompt_tokens, model_usage.completion_tokens) == (6, 600, 60)


def test_time_limit_stops_inference(monkeypatch):
    monkeypatch.setattr(scheduler, "MAX_MINUTES_PER_CHECK", 1e-9)
    decisions, _ = run_scheduler([POST] * 3, [GET_POST_CALL, format_send_call()] * 3)
    assert [decision.by for decision in decisions] == ["agent", "fallback", "fallback"]


def test_consecutive_failures_stop_inference():
    replies = [ModelError("Inference failed.")] * 3 + [GET_POST_CALL, format_send_call()]
    decisions, model_usage = run_scheduler([POST] * 5, replies)
    assert [decision.by for decision in decisions] == ["fallback"] * 5
    assert model_usage.steps == 0 and "Inference failed." in decisions[-1].reason


def run_with_tool(tool_function, *replies):
    """Add `tool_function` to the agent, replacing a default tool of the same name."""
    agent = build_post_agent(ScriptedLLM(replies=list(replies)))
    agent.tools = [tool for tool in agent.tools if tool.metadata.name != tool_function.__name__]
    agent.tools.append(FunctionTool.from_defaults(tool_function))
    return asyncio.run(decide_post(agent, POST))


def test_exception_in_required_tool_stops_run_with_traceback():
    def get_latest_blog_post(rss_url: str) -> str:
        return {}["title"]

    decision = run_with_tool(get_latest_blog_post, GET_POST_CALL, format_send_call())
    assert (decision.decision, decision.by, decision.reason_code) == ("send", "fallback", "tool_error")
    assert "get_latest_blog_post raised" in decision.reason and "model" not in decision.reason
    (step,) = decision.steps
    assert 'return {}["title"]' in step.traceback and "llama_index" not in step.traceback


def test_exception_in_added_tool_is_recorded_and_run_continues():
    def get_weather() -> str:
        return len(None)

    decision = run_with_tool(get_weather, GET_POST_CALL, format_tool_call("get_weather"), format_send_call())
    assert decision.by == "agent"
    assert ["TypeError" in step.traceback for step in decision.steps] == [False, True, False]


@pytest.mark.parametrize(
    "invalid_call",
    [
        format_tool_call(SEND_POST_TOOL, headline="A shelf"),
        format_tool_call(SEND_POST_TOOL, post_title="A shelf", post_link="https://other.example/"),
        format_tool_call("missing_tool"),
    ],
)
def test_invalid_call_is_not_a_tool_exception(invalid_call):
    decision, _ = run_decision(GET_POST_CALL, invalid_call, format_send_call())
    assert decision.by == "agent" and not any(step.traceback for step in decision.steps)


def test_thought_is_generated_only_with_several_allowed_steps():
    _, prompts = run_decision(GET_POST_CALL, format_send_call(), post=replace(POST, interests="tea"))
    assert prompts[1].count("Thought: <one short line>\nAction: ") == 2


def test_disabled_instructions_keep_interests():
    with use_run_options(RunOptions(instructions=False, record_prompts=True)):
        decision, prompts = run_decision(
            GET_POST_CALL, format_send_call(), post=replace(POST, interests="tea")
        )
    assert "Reply" not in prompts[1] and prompts[1].endswith("The user's interests: tea")
    assert POST.text in decision.steps[1].prompt and not decision.steps[1].segments[0].is_forced
