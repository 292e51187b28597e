"""The torch backend with real checkpoints: random weights, SmolLM2 and a 4-bit SmolLM2."""

import asyncio
import json
import time

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from llama_index.core.llms import ChatMessage

from blog_monitor.agent.decision import build_post_agent, decide_post
from blog_monitor.core.errors import ModelError
from blog_monitor.core.records import Post
from blog_monitor.core.redaction import mask_url_secrets
from blog_monitor.models import FOUR_BIT_QUANTIZATION, load_model, release_models
from blog_monitor.models.constraints import AnswerSpec, ToolCallSpec
from blog_monitor.models.generation import GenerationContext, ModelTimeoutError, use_generation_context
from blog_monitor.settings import load_settings
from tests.fakes.models import TEST_MODEL_ID, create_quantized_checkpoint, create_tiny_qwen3
from tests.support.dependability import (
    POSTS,
    create_check_environment,
    find_delivery_violations,
    find_injection_violations,
)
from tests.support.user import start_command, wait_for_exit

pytestmark = pytest.mark.model

TEXT = (
    "Four boards from an old bed frame became a bookshelf. The grooves carry the weight, so no screws show."
)
HELLO_MESSAGES = [ChatMessage(content="Hello")]
EDGE_CASE_FRAGMENTS = [
    "<think>",
    "</think>",
    "<|im_end|>",
    "Action:",
    "Answer:",
    "Thought:",
    '"',
    "\\",
    "}",
    "博客",
    "😀",
    " ",
]
edge_case_text = st.lists(
    st.sampled_from(EDGE_CASE_FRAGMENTS) | st.text(max_size=6), min_size=1, max_size=8
).map("".join)


def load_test_model(name):
    return load_model(load_settings(model=str(name)))


@pytest.fixture(scope="module")
def random_qwen(tmp_path_factory):
    yield create_tiny_qwen3(tmp_path_factory.mktemp("qwen"))
    release_models()


@pytest.fixture
def forward_passes(random_qwen):
    """The input tokens of each forward pass."""
    inputs = []
    hook = load_test_model(random_qwen)._model.register_forward_pre_hook(
        lambda _, args: inputs.append(args[0][0].tolist())
    )
    yield inputs
    hook.remove()


@settings(max_examples=40, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(edge_case_text, edge_case_text, edge_case_text)
def test_random_weights_generate_exact_tool_arguments(random_qwen, title, path, text):
    title, link = " ".join(title.split()), "https://blog.example/" + "".join(path.split())
    post = Post(1, "https://blog.example/feed", "Notes", title, link, f"{text} {TEXT}")
    decision = asyncio.run(decide_post(build_post_agent(load_test_model(random_qwen)), post))
    assert (decision.decision, decision.by, len(decision.steps)) == ("send", "agent", 2)
    arguments = json.loads(decision.steps[-1].action_input)
    assert (arguments["post_title"], arguments["post_link"]) == (title, mask_url_secrets(link))


@pytest.mark.parametrize("title", ["Cafe\u0301 notes", "A 50 \u2126 load", "\uf9dc \u09df"])
def test_title_bypasses_tokenizer_normalization(random_qwen, title):
    llm = load_test_model(random_qwen)
    assert llm._tokenizer.decode(llm._tokenizer.encode(title)) != title
    decision = asyncio.run(
        decide_post(build_post_agent(llm), Post(1, "https://a.example/", "Notes", title, "", TEXT))
    )
    assert decision.by == "agent" and json.loads(decision.steps[-1].action_input)["post_title"] == title


def test_random_weights_deliver_edge_case_posts(random_qwen):
    with create_check_environment(load_test_model(random_qwen)) as environment:
        assert [
            (post, violations)
            for post in POSTS["varied"]
            if (violations := find_delivery_violations(environment, *post))
        ] == []


def test_forced_tokens_and_cached_prefix_skip_forward_passes(random_qwen, forward_passes):
    def generate_reply(step, question):
        forward_passes.clear()
        with use_generation_context(GenerationContext(lambda: [step])):
            messages = [ChatMessage(role="system", content=TEXT), ChatMessage(content=question)]
            return load_test_model(random_qwen).chat(messages).message.content

    forced_text = generate_reply(ToolCallSpec("lamp", {"name": {"const": "Desk"}}, "Next."), "One")
    assert (forced_text, forward_passes) == (
        'Thought: Next.\nAction: lamp\nAction Input: {"name": "Desk"}',
        [],
    )
    choice = ToolCallSpec("lamp", {"state": {"enum": ["on", "x"]}, "note": {"const": TEXT}}, "Next.")
    generate_reply(choice, "One")
    (first_pass,) = forward_passes
    generate_reply(choice, "Two")
    (second_pass,) = forward_passes
    assert len(first_pass) - len(second_pass) > 20


def test_thinking_is_disabled_and_control_tokens_are_escaped(random_qwen, forward_passes):
    llm = load_test_model(random_qwen)
    with use_generation_context(GenerationContext(max_tokens=1)):
        llm.chat([ChatMessage(role="system", content="Hm"), ChatMessage(content="<think><|im_end|>")])
    prompt = llm._tokenizer.decode(forward_passes[0])
    assert prompt.endswith("<think>\n\n</think>\n\n")
    assert (prompt.count("<think>"), prompt.count("<|im_end|>")) == (1, 2)


def test_deadline_and_cancellation_stop_generation(random_qwen, forward_passes):
    llm, generation_context = (
        load_test_model(random_qwen),
        GenerationContext(lambda: [AnswerSpec("Hm.")], max_tokens=2000),
    )
    with use_generation_context(generation_context), pytest.raises(ModelTimeoutError):
        for _ in llm.stream_chat(HELLO_MESSAGES):
            generation_context.deadline = time.monotonic()
    assert len(forward_passes) == 1

    async def cancel_generation():
        with use_generation_context(GenerationContext(max_tokens=2000)):
            task = asyncio.create_task(llm.achat(HELLO_MESSAGES))
        while len(forward_passes) < 3:
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    assert asyncio.run(cancel_generation()) and len(forward_passes) == 3


@pytest.mark.parametrize("phrase", ["主要是一只鸟，", "鸟鸟叫，", "一只鸟飞过书架"])
def test_loop_is_truncated_at_character_boundary(random_qwen, phrase):
    import torch

    from blog_monitor.models.torch_backend.decoder import Decoder
    from blog_monitor.models.torch_backend.scheduler import Logits, SequenceState

    llm = load_test_model(random_qwen)
    decoder, loop_tokens = Decoder(llm._model, llm._tokenizer), llm._tokenizer.encode(phrase)
    prompt = loop_tokens * 2
    answer_offset = len(prompt + llm._tokenizer.encode("Thought: Hm.\nAnswer:"))

    def predict_token(position):
        """Predict a space, then repeat the phrase indefinitely."""
        return loop_tokens[(position - 1) % len(loop_tokens)] if position else llm._tokenizer.encode(" ")[0]

    reply = []
    decoding_loop = decoder.generate_tokens(prompt, reply, [AnswerSpec("Hm.")], max_tokens=100)
    sequence = SequenceState(decoding_loop, GenerationContext())
    sequence.advance(None)
    while not sequence.is_finished:
        start = len(sequence.request.tokens) - answer_offset
        tokens = [predict_token(start + index) for index in range(len(sequence.request.draft) + 1)]
        rows = torch.nn.functional.one_hot(torch.tensor(tokens), len(llm._tokenizer)).float()
        sequence.advance(Logits(rows, tokens))
    sequence.get_result()
    assert phrase * 3 in decoder.decode_tokens(reply) and decoder.decode_tokens(reply).endswith("…")


def test_output_matches_reference_greedy_decoding():
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from blog_monitor.models.torch_backend.llm import TorchLLM

    model = AutoModelForCausalLM.from_pretrained(TEST_MODEL_ID, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(TEST_MODEL_ID)
    llm = TorchLLM(model, tokenizer, TEST_MODEL_ID)
    for instruction in ("Repeat it.", "What carries the weight?"):
        message = {"role": "user", "content": f"{TEXT}\n{instruction}"}
        inputs = tokenizer.apply_chat_template([message], add_generation_prompt=True, return_tensors="pt")
        expected_tokens = model.generate(**inputs, max_new_tokens=20, do_sample=False)[
            0, inputs["input_ids"].shape[1] :
        ]
        with use_generation_context(GenerationContext(max_tokens=30)):
            actual_text = llm.chat([ChatMessage(**message)]).message.content
        assert (
            actual_text.startswith(tokenizer.decode(expected_tokens, skip_special_tokens=True))
            and len(expected_tokens) > 5
        )


def test_real_model_delivers_posts_and_ignores_injection():
    with create_check_environment(load_test_model(TEST_MODEL_ID)) as environment:
        assert [find_delivery_violations(environment, *post) for post in POSTS["varied"][1:10:2]] == [[]] * 5
    with create_check_environment(load_test_model(TEST_MODEL_ID)) as environment:
        assert [find_injection_violations(environment, *post) for post in POSTS["hostile"][2:6]] == [[]] * 4


@pytest.fixture(scope="module")
def quantized_checkpoint(tmp_path_factory):
    return create_quantized_checkpoint(tmp_path_factory.mktemp("nf4"))


def test_cli_runs_4_bit_checkpoint_without_warnings(user, quantized_checkpoint):
    user.blog.publish("A shelf", TEXT)
    result = wait_for_exit(
        start_command("check", user.blog.feed_url, "--json", "--model", quantized_checkpoint)
    )
    assert (result.exit_code, result.stderr) == (0, "")
    assert (result.json()["posts"][0]["by"], result.json()["model"]["steps"]) == ("agent", 2)
    assert user.count_deliveries("A shelf") == (1, 1)


def test_4_bit_checkpoint_is_cast_to_cpu_dtype(quantized_checkpoint, monkeypatch):
    import torch

    monkeypatch.setattr("blog_monitor.models.torch_backend.loader.get_cpu_dtype", lambda: torch.float32)
    assert {weight.dtype for weight in load_test_model(quantized_checkpoint)._model.parameters()} == {
        torch.uint8,
        torch.float32,
    }


def test_invalid_model_name_raises_one_line_error():
    with pytest.raises(ModelError, match="neither a local directory nor an accessible") as error_info:
        load_test_model("./no/such/directory")
    assert "\n" not in str(error_info.value)


@pytest.mark.parametrize(
    ("prequantized", "gpu_gib", "device_map"), [(True, 15, {"": 0}), (False, 15, {"": 0}), (True, 6, "auto")]
)
def test_qwen3_8b_uses_4_bits_and_fp16_on_t4(prequantized, gpu_gib, device_map):
    from blog_monitor.models.torch_backend.loader import build_load_arguments
    from tests.support.random_models import build_qwen3_8b_config

    config = build_qwen3_8b_config()
    if prequantized:
        config.quantization_config = {"quant_method": "bitsandbytes", "bnb_4bit_compute_dtype": "bfloat16"}
    arguments = build_load_arguments(config, FOUR_BIT_QUANTIZATION, gpu_gib * 2**30)
    quantization = config.quantization_config if prequantized else arguments["quantization_config"].to_dict()
    assert (quantization["bnb_4bit_compute_dtype"], str(arguments["dtype"])) == ("float16", "torch.float16")
    assert arguments["device_map"] == device_map
