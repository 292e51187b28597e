"""The Kaggle configuration on a real GPU: random Qwen3-8B weights within the memory of one T4."""

import asyncio

import pytest
from llama_index.core.llms import ChatMessage

from blog_monitor.models import load_model, release_models, selection
from blog_monitor.models.backend import GenerationRequest, ScoringPrompt
from blog_monitor.models.generation import GenerationContext, use_generation_context
from blog_monitor.settings import load_settings
from tests.support.dependability import POSTS, create_check_environment, find_delivery_violations

pytestmark = [
    pytest.mark.model,
    pytest.mark.skipif(
        selection.get_gpu_memory_bytes() < 20 * selection.GIB, reason="needs a CUDA GPU with 20 GB"
    ),
]

T4_MEMORY_BYTES = int(14.5 * selection.GIB)


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory, corpora):
    """A Kaggle input directory with a 4-bit checkpoint."""
    import torch

    from tests.support.random_models import create_qwen3_8b_checkpoint

    input_directory = tmp_path_factory.mktemp("input")
    create_qwen3_8b_checkpoint(input_directory / "qwen3" / "transformers" / "default" / "1", corpora)
    release_models()
    torch.cuda.set_per_process_memory_fraction(T4_MEMORY_BYTES / selection.get_gpu_memory_bytes())
    yield input_directory
    release_models()
    torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.fixture
def llm(input_directory, monkeypatch):
    monkeypatch.setattr(selection, "KAGGLE_INPUT_DIRECTORY", input_directory)
    return load_model(load_settings(model="auto"))


def test_auto_loads_attached_checkpoint_with_fp16_compute(llm, input_directory):
    import torch
    from bitsandbytes.nn import Linear4bit

    layers = [module for module in llm._model.modules() if isinstance(module, Linear4bit)]
    assert llm.model_name.startswith(str(input_directory))
    assert {(layer.compute_dtype, layer.weight.device.type) for layer in layers} == {(torch.float16, "cuda")}
    assert torch.bfloat16 not in {parameter.dtype for parameter in llm._model.parameters()}


def test_edge_case_posts_are_delivered(llm):
    with create_check_environment(llm) as environment:
        assert [find_delivery_violations(environment, *post) for post in POSTS["varied"][:10]] == [[]] * 10


def test_max_length_prompt_fits_gpu_memory(llm):
    with use_generation_context(GenerationContext(max_tokens=8)):
        response = llm.chat([ChatMessage(content="word " * (llm.context_window - 100))])
    assert response.raw["usage"]["prompt_tokens"] > 8000


def generate_replies(llm, count, word_count=20):
    requests = [
        GenerationRequest(
            [ChatMessage(content=f"{index} " + "word " * (word_count + index))],
            (),
            GenerationContext(max_tokens=12),
        )
        for index in range(count)
    ]
    return asyncio.run(llm.generate_batch(requests))


@pytest.fixture
def runner(llm):
    """The model runner, without cached tokens from other tests."""
    initial_limits = llm._scheduler.limits
    llm._scheduler.set_limits(initial_limits)
    yield llm._scheduler._runner
    llm._scheduler.set_limits(initial_limits)


def test_cached_scores_match_stock_forward_pass(llm, runner):
    import torch

    prompts = [
        ScoringPrompt(f"The shelf is made of {text} and", chat=False) for text in ("oak", "old pine", "steel")
    ]
    for _ in range(3):  # The last call reads the prompts from the KV cache.
        scores = asyncio.run(llm.score_batch(prompts))
    yes_token, no_token = (llm._tokenizer.encode(answer)[0] for answer in ("Yes", "No"))
    with torch.inference_mode():
        inputs = [torch.tensor([llm._tokenizer.encode(prompt.text)], device="cuda") for prompt in prompts]
        rows = [llm._model(tokens).logits[0, -1].float() for tokens in inputs]
    expected = [float(row[yes_token] - row[no_token]) for row in rows]
    assert scores == pytest.approx(expected, abs=0.02)
    assert max(expected) - min(expected) > 0.1


def test_out_of_memory_halves_batch(llm, runner):
    import torch

    torch.cuda.empty_cache()
    reserved_tensor = torch.empty(
        T4_MEMORY_BYTES - torch.cuda.memory_reserved() - 2**30, dtype=torch.uint8, device="cuda"
    )
    assert all(result.completion_tokens for result in generate_replies(llm, 32, 400))
    assert llm.max_concurrency < 32
    del reserved_tensor
