"""The batch interface of the server backend, against each kind of fake server."""

import asyncio

import pytest
from llama_index.core.llms import ChatMessage

from blog_monitor.core.errors import ModelError
from blog_monitor.models import load_model
from blog_monitor.models.backend import GenerationRequest, InferenceBackend, ScoringPrompt
from blog_monitor.models.generation import GenerationContext, ModelTimeoutError
from blog_monitor.models.openai_backend.scoring import parse_log_odds
from blog_monitor.settings import load_settings
from tests.fakes.openai_server import SERVER_KINDS, ModelServer

CHAT_PROMPT, PLAIN_PROMPT = ScoringPrompt("1.5"), ScoringPrompt("-3", " Yes", " No", chat=False)


@pytest.fixture(params=SERVER_KINDS)
def server(request):
    with ModelServer(request.param) as server:
        server.log_odds = float
        yield server


@pytest.fixture
def llm(server):
    return load_model(load_settings(model="auto", api_base=server.base_url))


def test_scores_are_log_odds_in_input_order(server, llm):
    prompts = [ScoringPrompt(str(value)) for value in range(-4, 5)]
    plain_score = -3 if server.kind in ("vllm", "llama-server") else None
    assert isinstance(llm, InferenceBackend)
    assert asyncio.run(llm.score_batch([*prompts, PLAIN_PROMPT])) == pytest.approx(
        [*range(-4, 5), plain_score]
    )


@pytest.mark.parametrize("mode", ["rejected", "omitted"])
def test_missing_logprobs_yield_none(server, llm, mode):
    server.logprobs_mode = mode
    assert asyncio.run(llm.score_batch([CHAT_PROMPT, PLAIN_PROMPT])) == [None, None]
    request_count = len(server.scoring_requests)
    assert asyncio.run(llm.score_batch([CHAT_PROMPT])) == [None]
    assert len(server.scoring_requests) == request_count + (mode == "omitted")
    assert llm.chat([ChatMessage(content="Hi")]).message.content == "Hello."


def test_scoring_errors_are_model_errors(server, llm):
    with pytest.raises(ModelTimeoutError):
        asyncio.run(llm.score_batch([CHAT_PROMPT] * 9, GenerationContext(deadline=0)))
    server.key = "another key"
    with pytest.raises(ModelError, match="BLOG_MONITOR_API_KEY"):
        asyncio.run(llm.score_batch([CHAT_PROMPT] * 9))


@pytest.mark.parametrize(
    ("logprobs", "expected"),
    [
        ({"Yes": -1, "A": -2, "B": -9}, 8),
        ({"No": -1, "B": -9}, -8),
        ({"A": -1, "B": -2}, None),
        ({"Yes": 0}, None),
    ],
)
def test_unlisted_answer_gets_upper_bound(logprobs, expected):
    assert parse_log_odds({"logprobs": {"top_logprobs": [logprobs]}}, CHAT_PROMPT) == expected


def test_generate_batch_accepts_messages_and_plain_text(server, llm):
    results = asyncio.run(llm.generate_batch([GenerationRequest([ChatMessage(content="Hi")])] * 5))
    assert [(result.text, result.prompt_tokens) for result in results] == [("Hello.", 100)] * 5
    server.script = ["food\nTopic: more"]
    assert asyncio.run(llm.generate_batch([GenerationRequest("In English:")]))[0].text == "food"
