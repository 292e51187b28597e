"""Continuous batching and the static KV cache, on small random models in float32."""

import asyncio
import copy
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from llama_index.core.llms import ChatMessage

from blog_monitor.agent.decision import build_post_agent, decide_post
from blog_monitor.core.errors import ModelError
from blog_monitor.core.records import Post
from blog_monitor.models.backend import GenerationRequest, InferenceBackend, ScoringPrompt
from blog_monitor.models.constraints import AnswerSpec, ToolCallSpec
from blog_monitor.models.errors import PromptTooLongError
from blog_monitor.models.generation import GenerationContext, ModelTimeoutError
from tests.fakes.models import create_tiny_qwen3

pytestmark = pytest.mark.model

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from blog_monitor.models.torch_backend.limits import CPU_LIMITS, BatchLimits  # noqa: E402
from blog_monitor.models.torch_backend.llm import TorchLLM  # noqa: E402
from blog_monitor.models.torch_backend.model_runner import ModelRunner  # noqa: E402
from blog_monitor.models.torch_backend.scheduler import LogitsRequest, Scheduler, SequenceState  # noqa: E402

TEXT = "Four boards from an old bed frame became a bookshelf. The grooves carry the weight. " * 3
VOCABULARY_SIZE = 6  # Small, so that prompts share prefixes and draft tokens are often accepted.
ARCHITECTURES = {
    "qwen3": {},
    "llama": {"num_key_value_heads": 4},
    "mistral": {"sliding_window": 5},
    "gemma3_text": {"sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]},
}


def create_random_model(architecture, **overrides):
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "head_dim": 8}
    sizes |= {"num_attention_heads": 4, "num_key_value_heads": 2, "vocab_size": VOCABULARY_SIZE}
    config = transformers.AutoConfig.for_model(architecture, **sizes | overrides, initializer_range=0.5)
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32).eval()


def decode_without_cache(model, prompt, token_count):
    tokens = list(prompt)
    with torch.inference_mode():
        for _ in range(token_count):
            tokens.append(int(model(torch.tensor([tokens]), use_cache=False).logits[0, -1].argmax()))
    return tokens


def decode_with_drafts(prompt, token_count):
    tokens = list(prompt)
    while len(tokens) < len(prompt) + token_count:
        draft = tokens[-3:]
        logits = yield LogitsRequest(list(tokens), draft)
        for token, draft_token in zip(logits.best_tokens, [*draft, None], strict=False):
            tokens.append(token)
            if token != draft_token:
                break
    return tokens[: len(prompt) + token_count]


token_lists = st.lists(st.integers(0, VOCABULARY_SIZE - 1), min_size=1, max_size=20)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@settings(max_examples=20, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(
    prefix=token_lists,
    jobs=st.lists(st.tuples(token_lists, st.integers(1, 8), st.integers(0, 200)), min_size=2, max_size=7),
    limits=st.builds(
        BatchLimits, st.integers(1, 8), st.integers(3, 99), st.integers(0, 40), st.integers(9, 300)
    ),
    pads_decode_steps=st.booleans(),
)
def test_batched_tokens_equal_plain_greedy_decoding(architecture, prefix, jobs, limits, pads_decode_steps):
    reference_model = create_random_model(architecture, **ARCHITECTURES[architecture])
    model = copy.deepcopy(reference_model)
    runner = ModelRunner(model, torch.float32)
    runner.pads_decode_steps = pads_decode_steps
    scheduler = Scheduler(model, runner, limits)

    async def join_batch(suffix, token_count, delay):
        for _ in range(delay):
            await asyncio.sleep(0)
        sequence = SequenceState(decode_with_drafts(prefix + suffix, token_count), GenerationContext())
        return (await scheduler.run_sequences([sequence]))[0]

    expected = [decode_without_cache(reference_model, prefix + suffix, count) for suffix, count, _ in jobs]
    assert run_concurrently(*(join_batch(*job) for job in jobs)) == expected


def test_recurrent_architecture_is_rejected():
    model = create_random_model("lfm2", layer_types=["conv", "full_attention"])
    with pytest.raises(ModelError, match="BLOG_MONITOR_API_BASE"):
        ModelRunner(model, torch.float32)


def run_concurrently(*coroutines):
    async def gather_results():
        return await asyncio.gather(*coroutines, return_exceptions=True)

    return asyncio.run(gather_results())


@pytest.fixture(scope="module")
def module_llm(tmp_path_factory):
    directory = create_tiny_qwen3(tmp_path_factory.mktemp("qwen"))
    model = transformers.AutoModelForCausalLM.from_pretrained(directory, dtype=torch.float32)
    return TorchLLM(model, transformers.AutoTokenizer.from_pretrained(directory), "tiny")


@pytest.fixture
def llm(module_llm):
    module_llm._scheduler.set_limits(CPU_LIMITS)
    return module_llm


@pytest.fixture
def add_forward_hook(llm):
    """Registers a function that receives the token count of each forward pass."""
    handles = []
    yield lambda hook: handles.append(
        llm._model.register_forward_pre_hook(lambda _, arguments: hook(arguments[0].shape[1]))
    )
    for handle in handles:
        handle.remove()


@pytest.fixture
def token_counts(add_forward_hook):
    token_counts = []
    add_forward_hook(token_counts.append)
    return token_counts


def build_requests(count, **context_fields):
    steps = [[AnswerSpec("Hm.")], [ToolCallSpec("lamp", {"state": {"enum": ["on", "off"]}})], []]
    return [
        GenerationRequest(
            [ChatMessage(role="system", content=TEXT), ChatMessage(content=f"Question {index}")],
            steps[index % len(steps)],
            GenerationContext(**{"max_tokens": 8} | context_fields),
        )
        for index in range(count)
    ]


def generate_sequentially(llm, requests):
    return [asyncio.run(llm.generate_batch([request]))[0] for request in requests]


def test_batch_shares_prefill_and_keeps_each_grammar(llm, token_counts):
    results = asyncio.run(llm.generate_batch(build_requests(6)))
    pass_count = len(token_counts)
    assert token_counts[0] < 3 * results[0].prompt_tokens
    assert results == generate_sequentially(llm, build_requests(6))
    assert len(token_counts) - pass_count > 3 * pass_count
    assert results[0].text.startswith("Thought: Hm.\nAnswer: ") and "\nAction: lamp\n" in results[1].text
    assert isinstance(llm, InferenceBackend)


def test_concurrent_agent_runs_share_forward_passes(llm, token_counts):
    agent = build_post_agent(llm)
    posts = [Post(index, "https://a.example/", "Notes", f"Shelf {index}", "", TEXT) for index in range(5)]
    decisions = run_concurrently(*(decide_post(agent, post) for post in posts))
    pass_count = len(token_counts)
    expected = [asyncio.run(decide_post(agent, post)).steps[-1].action_input for post in posts]
    assert [decision.steps[-1].action_input for decision in decisions] == expected
    assert len(token_counts) - pass_count > 2 * pass_count


@pytest.mark.parametrize("chat", [False, True])
def test_topics_of_one_post_are_scored_in_one_pass(llm, token_counts, chat):
    prompts = [
        ScoringPrompt(f"{TEXT} About {topic}?", chat=chat) for topic in ("cars", "wood", "cars", "tea")
    ]
    scores = asyncio.run(llm.score_batch(prompts))
    (token_count,) = token_counts
    yes_token, no_token = (llm._tokenizer.encode(answer)[0] for answer in ("Yes", "No"))
    for prompt, score in zip(prompts, scores, strict=True):
        tokens = llm._encode_prompt([ChatMessage(content=prompt.text)] if chat else prompt.text, 1)
        logits = llm._model(torch.tensor([tokens])).logits[0, -1].tolist()
        assert score == pytest.approx(logits[yes_token] - logits[no_token], abs=1e-3)
        assert token_count < 2 * len(tokens)


def test_model_split_by_device_map_generates_same_tokens(llm, tmp_path):
    device_map = dict.fromkeys(
        ["model.embed_tokens", "model.rotary_emb", "model.layers.0", "model.norm", "lm_head"], "cpu"
    )
    model = transformers.AutoModelForCausalLM.from_pretrained(
        llm._model.name_or_path,
        dtype=torch.float32,
        device_map=device_map | {"model.layers.1": "disk"},
        offload_folder=tmp_path,
    )
    split_llm = TorchLLM(model, llm._tokenizer, "split")
    assert asyncio.run(split_llm.generate_batch(build_requests(3))) == generate_sequentially(
        llm, build_requests(3)
    )


def test_threads_share_one_scheduler(llm):
    expected = generate_sequentially(llm, build_requests(3))
    with ThreadPoolExecutor(3) as executor:
        assert list(executor.map(generate_sequentially, [llm] * 3, [build_requests(3)] * 3)) == [expected] * 3


def test_out_of_memory_halves_batch(llm, add_forward_hook):
    def limit_memory(token_count):
        if token_count > 100:
            raise torch.OutOfMemoryError("CUDA out of memory")

    expected = generate_sequentially(llm, build_requests(6))
    llm._scheduler.set_limits(CPU_LIMITS)
    add_forward_hook(limit_memory)
    assert asyncio.run(llm.generate_batch(build_requests(6))) == expected
    assert llm.max_concurrency == CPU_LIMITS.sequences // 4


@pytest.mark.parametrize(
    ("error", "expected_type"),
    [(MemoryError, PromptTooLongError), (ValueError, ValueError), (KeyboardInterrupt, KeyboardInterrupt)],
)
def test_failed_forward_pass_leaves_backend_usable(llm, add_forward_hook, error, expected_type):
    def raise_error(_):
        if errors:
            raise errors[0]

    errors, expected = [error], generate_sequentially(llm, build_requests(2))
    llm._scheduler.set_limits(CPU_LIMITS)
    add_forward_hook(raise_error)
    with pytest.raises(expected_type):
        asyncio.run(llm.generate_batch(build_requests(2)))
    errors.clear()
    assert asyncio.run(llm.generate_batch(build_requests(2))) == expected
    assert llm.max_concurrency > 1


def test_deadline_excludes_time_spent_on_other_runs(llm, add_forward_hook, monkeypatch):
    clock_offsets, read_clock = [], time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: read_clock() + sum(clock_offsets))
    add_forward_hook(lambda token_count: clock_offsets.append(100 * token_count))
    llm._scheduler.set_limits(replace(CPU_LIMITS, sequences=3))
    requests = build_requests(30, deadline=time.monotonic() + 100 * 200)
    requests[0].context.deadline = time.monotonic() + 100 * 20

    async def generate_reply(request):
        async with request.context.enforce_deadline():
            return (await llm.generate_batch([request]))[0]

    first_result, *results = run_concurrently(*map(generate_reply, requests))
    assert sum(clock_offsets) > 3 * 100 * 200
    assert isinstance(first_result, ModelTimeoutError | TimeoutError)
    assert all(result.completion_tokens for result in results)


def test_cancelling_one_request_leaves_others_running(llm, token_counts):
    async def cancel_first_request():
        tasks = [asyncio.create_task(llm.generate_batch([request])) for request in build_requests(3)]
        while len(token_counts) < 2:
            await asyncio.sleep(0)
        tasks[0].cancel()
        await asyncio.wait(tasks[:1])
        assert len(token_counts) == 2
        return [(await task)[0] for task in tasks[1:]]

    assert asyncio.run(cancel_first_request()) == generate_sequentially(llm, build_requests(3)[1:])
