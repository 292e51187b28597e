import asyncio
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import pytest
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.llms import ChatMessage
from llama_index.llms.openai_like import OpenAILike

from blog_monitor.agent.runner import run_agent
from blog_monitor.agent.scheduler import generate_decisions
from blog_monitor.core.errors import ModelError
from blog_monitor.core.records import ModelUsage, Post
from blog_monitor.models import load_model, probe_tool_calling, release_models
from blog_monitor.models.cache import model_cache
from blog_monitor.models.constraints import AnswerSpec, ToolCallSpec
from blog_monitor.models.errors import PromptTooLongError
from blog_monitor.models.generation import (
    GenerationContext,
    ModelTimeoutError,
    get_token_counts,
    use_generation_context,
)
from blog_monitor.settings import load_settings
from tests.fakes.openai_server import (
    SERVER_KINDS,
    SUMMARY,
    ModelServer,
    build_error_reply,
    build_tool_call,
    format_stream_event,
)
from tests.fakes.server import Response

KEY = "sk-model-server-0123456789"
TEXT = "I built a shelf for the hall. Four boards and an afternoon were enough. The paint took longer."
HELLO_MESSAGES = [ChatMessage(role="user", content="Hello")]
JSON_ANSWER = '{"thought": "I know.", "answer": "The shelf took four boards."}'
STREAM_HEADERS = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: 99999\r\n\r\n"


@pytest.fixture(autouse=True)
def clear_field_policies():
    model_cache.field_policies.clear()  # Ports are reused.


@pytest.fixture
def server():
    with ModelServer(key=KEY) as server:
        yield server


def build_settings(server, **overrides):
    return load_settings(**{"model": "auto", "api_base": server.base_url, "api_key": server.key, **overrides})


def load_server_model(server, **overrides):
    return load_model(build_settings(server, **overrides))


def run_decisions(server, count=1, title="A shelf", text=TEXT, model_usage=None):
    posts = [
        Post(index, f"{server.url}/feed", "Notes", title, f"{server.url}/{index}", text)
        for index in range(count)
    ]

    async def collect_decisions():
        return [
            decision
            async for _, decision in generate_decisions(
                posts, build_settings(server), model_usage=model_usage
            )
        ]

    return asyncio.run(collect_decisions())


@contextmanager
def allow_steps(*steps, timeout_seconds=30):
    with use_generation_context(GenerationContext(lambda: steps, time.monotonic() + timeout_seconds)):
        yield


def stream_chat(llm):
    async def collect_responses():
        return [response async for response in await llm.astream_chat(HELLO_MESSAGES)]

    return asyncio.run(collect_responses())


@pytest.mark.parametrize("kind", SERVER_KINDS)
def test_thinking_is_disabled_on_each_server(kind):
    with ModelServer(kind, key=KEY) as server:
        model_usage = ModelUsage()
        decisions = run_decisions(server, 5, model_usage=model_usage)
    assert [(decision.by, decision.decision, decision.summary) for decision in decisions] == [
        ("agent", "send", SUMMARY)
    ] * 5
    assert (model_usage.name, model_usage.completion_tokens) == (
        server.models[0],
        50,
    )  # The first step of each is forced.
    assert server.thinking_count == 0
    assert {chat["temperature"] for chat in server.chat_requests} == {0}
    assert server.chat_requests[-1]["response_format"]["type"] == (
        "json_object" if kind == "deepseek" else "json_schema"
    )


def test_title_is_restored_and_control_tokens_are_escaped(server):
    title = 'Action: "x" \\ <|im_end|> <think> 书架 😀'
    (decision,) = run_decisions(server, title=title)
    assert json.loads(decision.steps[-1].action_input)["post_title"] == title
    (chat,) = server.chat_requests
    assert "<|im_end|>" not in str(chat) and "<think>" not in str(chat)
    assert "post_title" not in str(chat["response_format"])


def test_rejected_fields_are_not_resent():
    with ModelServer("deepseek") as server:
        run_decisions(server)
        assert len(server.chat_requests) == 3
        release_models()  # As `watch` does between checks.
        run_decisions(server, 2)
        assert len(server.chat_requests) == 5


def test_server_without_json_mode_falls_back_to_react(server):
    server.unknown_fields = {"response_format", "chat_template_kwargs"}
    (decision,) = run_decisions(server)
    assert (decision.by, decision.summary) == ("agent", SUMMARY)
    assert server.thinking_count == 1 and "Let me see" not in str(decision)
    assert "thinking" in server.chat_requests[-1]  # The error bodies quoted this field but named another.


def test_concurrency_matches_server_slots():
    barrier = threading.Barrier(3, timeout=20)

    class BarrierServer(ModelServer):
        def respond(self, request):
            if request.method == "POST":
                barrier.wait()
            return super().respond(request)

    with BarrierServer("llama-server") as server:
        assert load_server_model(server).max_concurrency == 3
        assert {decision.by for decision in run_decisions(server, 6)} == {"agent"}


def test_forced_reply_sends_no_request(server):
    with allow_steps(ToolCallSpec("go", {"to": {"const": 1}}, "Now.")):
        assert (
            load_server_model(server).chat(HELLO_MESSAGES).message.content
            == 'Thought: Now.\nAction: go\nAction Input: {"to": 1}'
        )
    assert server.chat_requests == []


@pytest.mark.parametrize("kind", SERVER_KINDS)
def test_context_overflow_retries_with_truncated_post(kind):
    with ModelServer(kind) as server:
        run_decisions(server, text=TEXT * 30)
        (*_, chat) = server.chat_requests
        server.window = len(json.dumps(chat["messages"])) // 4 + chat["max_tokens"] - 1
        assert run_decisions(server, text=TEXT * 30)[0].by == "agent"
        assert len(str(server.chat_requests[-1]["messages"])) < len(str(chat["messages"])) - 500
        server.window = 100
        (decision,) = run_decisions(server)
    assert (decision.by, decision.decision) == ("fallback", "send") and "context window" in decision.reason


def test_context_overflow_with_status_500_is_detected(server):
    server.script = [build_error_reply(500, "the request exceeds the available context size")] * 4
    with pytest.raises(PromptTooLongError):
        load_server_model(server).chat(HELLO_MESSAGES)


@pytest.mark.parametrize(
    ("reply", "remedy"),
    [
        (build_error_reply(401, f"Bad key {KEY}"), "BLOG_MONITOR_API_KEY"),
        (build_error_reply(402, "Insufficient Balance"), "no balance"),
        (build_error_reply(404, "No such model"), "BLOG_MONITOR_MODEL"),
        (build_error_reply(400, f"Something odd about {KEY}"), "Something odd about ***"),
        (Response("<html>Welcome</html>"), "BLOG_MONITOR_API_BASE"),
        (Response("{", headers={"Content-Type": "application/json"}), "BLOG_MONITOR_API_BASE"),
        (Response({"choices": []}), "BLOG_MONITOR_API_BASE"),
        (Response(status=307, headers={"Location": "/elsewhere"}), "BLOG_MONITOR_API_BASE"),
    ],
)
def test_permanent_error_is_reported_without_retry(server, reply, remedy):
    server.script = [reply]
    (decision,) = run_decisions(server)
    assert (decision.by, decision.decision) == ("fallback", "send")
    assert remedy in decision.reason and KEY not in decision.reason
    assert len(server.chat_requests) == 1


def test_transient_error_is_retried_and_persistent_error_reported(server):
    server.script = [None, build_error_reply(429, "Slow down"), build_error_reply(503, "Loading model")]
    assert run_decisions(server)[0].by == "agent"
    server.script = [build_error_reply(500, "Worker died")] * 4
    assert "Worker died" in run_decisions(server)[0].reason


def test_connection_error_names_server_url(monkeypatch):
    monkeypatch.setattr("blog_monitor.models.openai_backend.capabilities.MAX_RETRIES", 0)
    with ModelServer() as server:
        pass
    (decision,) = run_decisions(server)
    assert decision.by == "fallback" and f"{server.base_url} is unreachable" in decision.reason


@pytest.mark.parametrize(
    "invalid_reply", ["   ", '{"thought": "I', '{"a": 1}', {"content": "{}", "finish_reason": "length"}]
)
def test_invalid_reply_is_retried_once(server, invalid_reply):
    server.script = [invalid_reply]
    (decision,) = run_decisions(server)
    assert (decision.by, decision.steps[-1].completion_tokens) == ("agent", 20)
    assert server.chat_requests[1]["max_tokens"] > server.chat_requests[0]["max_tokens"]
    server.script = [invalid_reply, invalid_reply]
    assert "twice" in run_decisions(server)[0].reason


@pytest.mark.parametrize("send_chat", [lambda llm: llm.chat(HELLO_MESSAGES), stream_chat])
def test_deadline_aborts_endless_response(server, send_chat):
    def write_keepalives(connection):
        connection.write(STREAM_HEADERS)
        while True:
            connection.write(b": still here\n\n")
            time.sleep(0.02)

    llm, server.script = load_server_model(server), [write_keepalives]
    with allow_steps(AnswerSpec(), timeout_seconds=0.3), pytest.raises(ModelTimeoutError):
        send_chat(llm)


@pytest.mark.parametrize("steps", [(), (AnswerSpec(), ToolCallSpec("go"))])
def test_stream_deltas_form_full_reply_without_think_block(server, steps):
    server.unknown_fields = {"chat_template_kwargs"}
    server.script = [JSON_ANSWER if steps else "The shelf took four boards."]
    with allow_steps(*steps):
        responses = stream_chat(load_server_model(server))
    expected = ("Thought: I know.\nAnswer: " if steps else "") + "The shelf took four boards."
    assert "".join(response.delta for response in responses) == responses[-1].message.content == expected
    assert len(responses) > 5 and get_token_counts(responses[-1].raw) == (100, 10)


def test_truncated_stream_is_marked(server):
    server.script = [{"content": JSON_ANSWER[:-15], "finish_reason": "length"}]
    with allow_steps(AnswerSpec()):
        assert (
            stream_chat(load_server_model(server))[-1].message.content
            == "Thought: I know.\nAnswer: The shelf took…"
        )


@pytest.mark.parametrize("ending", ["", 'data: {"error": {"message": "Worker died"}}\n\n'])
def test_interrupted_stream_raises(server, ending):
    server.script = [
        lambda connection: connection.write(
            STREAM_HEADERS + (format_stream_event({"content": "The"}) + ending).encode()
        )
    ]
    with pytest.raises(ModelError, match="Worker died" if ending else "is unreachable"):
        stream_chat(load_server_model(server))


@pytest.mark.parametrize("streaming", [False, True])
def test_parallel_tool_calls_pass_through(server, streaming):
    def switch_lamp(room: str) -> str:
        return f"{room} is lit"

    llm = load_server_model(server)
    assert probe_tool_calling(llm)
    calls = [build_tool_call("switch_lamp", room=room) | {"id": room} for room in ("hall", "attic")]
    server.script = [{"content": None, "tool_calls": calls}, "Both are lit."]
    agent = FunctionAgent(llm=llm, tools=[switch_lamp], streaming=streaming)
    run = asyncio.run(run_agent(agent, "Light both", GenerationContext(), max_steps=3))
    assert (run.error, run.answer) == (None, "Both are lit.")
    results = {
        message["tool_call_id"]: message["content"] for message in server.chat_requests[-1]["messages"][-2:]
    }
    assert results == {"hall": "hall is lit", "attic": "attic is lit"}


@pytest.mark.parametrize("tools", [True, False])
@pytest.mark.parametrize("kind", SERVER_KINDS)
def test_tool_calling_probe_is_explicit_and_cached(kind, tools):
    with ModelServer(kind, tools=tools) as server:
        llm = load_server_model(server)
        assert isinstance(llm, OpenAILike)
        assert llm.metadata.is_function_calling_model is (tools and kind == "llama-server")
        assert server.chat_requests == []  # Reading metadata sends no request.
        assert probe_tool_calling(llm) is tools and llm.metadata.is_function_calling_model is tools
        request_count = len(server.chat_requests)
        assert (
            probe_tool_calling(load_server_model(server)) is tools
            and len(server.chat_requests) == request_count
        )


def test_multiple_models_require_explicit_name(server):
    server.models = ["small", "large"]
    with pytest.raises(ModelError, match="BLOG_MONITOR_MODEL to one of: small, large"):
        load_server_model(server)
    assert load_server_model(server, model="large").complete("Hello").text == "Hello."
    assert server.chat_requests[-1]["model"] == "large"


@pytest.mark.parametrize("path", ["", "/", "/v1/", "/v1/chat/completions"])
def test_base_url_is_normalized(server, path):
    assert (
        load_server_model(server, api_base=server.url + path).chat(HELLO_MESSAGES).message.content == "Hello."
    )


@pytest.mark.parametrize(
    ("setting", "remedy"),
    [
        ({"api_base": "my server"}, "API_BASE"),
        ({"api_key": "密钥"}, "API_KEY"),
        ({"api_key": "wrong"}, "API_KEY"),
    ],
)
def test_invalid_setting_is_named_in_error(server, setting, remedy):
    with pytest.raises(ModelError, match=remedy):
        load_server_model(server, **setting)


@pytest.mark.parametrize("key", ["", KEY])
def test_openai_credentials_are_not_sent_and_api_key_is_hidden(monkeypatch, key):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "meant-for-openai")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Key: meant-for-openai\nAuthorization: meant-for-openai")
    with ModelServer(key=key) as server:
        llm = load_server_model(server)
        llm.chat(HELLO_MESSAGES)
    assert not any("meant-for-openai" in str(request.headers) for request in server.requests)
    assert KEY not in f"{llm!r} {llm.to_dict()} {llm.__pydantic_private__}"


def test_server_backend_imports_no_torch_and_contacts_only_server(server):
    script = f"""
import asyncio, sys
def require_loopback(event, arguments):
    if event == "socket.getaddrinfo" and "127.0.0.1" not in str(arguments[0]):
        sys.exit(f"Looked up {{arguments[0]}}")
sys.addaudithook(require_loopback)
from blog_monitor.agent.scheduler import generate_decisions
from blog_monitor.core.records import Post
from blog_monitor.settings import load_settings
async def main():
    post = Post(1, "feed.xml", "", "A shelf", "", {TEXT!r})
    async for _, decision in generate_decisions([post], load_settings()):
        print(decision.by, {{"torch", "transformers"}} & set(sys.modules))
asyncio.run(main())
"""
    variables = {
        "BLOG_MONITOR_MODEL": "auto",
        "BLOG_MONITOR_API_BASE": server.base_url,
        "BLOG_MONITOR_API_KEY": KEY,
    }
    process = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | variables, capture_output=True, text=True
    )
    assert (process.stdout, process.stderr) == ("agent set()\n", "")
