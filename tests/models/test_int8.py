"""Int8 inference on the CPU, against float32."""

import asyncio

import pytest

from blog_monitor.models import load_model, release_models
from blog_monitor.models.backend import ScoringPrompt
from blog_monitor.models.selection import is_x86_cpu
from blog_monitor.settings import load_settings
from tests.fakes.models import TEST_MODEL_ID, create_tiny_qwen3

pytestmark = [pytest.mark.model, pytest.mark.skipif(not is_x86_cpu(), reason="needs an x86 CPU")]

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from blog_monitor.models.torch_backend.int8 import Int8Linear  # noqa: E402


@pytest.fixture(autouse=True)
def unload_model():
    yield
    release_models()


def count_int8_layers(llm):
    return sum(isinstance(module, Int8Linear) for module in llm._model.modules())


@pytest.mark.parametrize("in_features", [7, 24, 960, 2048])
@pytest.mark.parametrize("outlier", [0, 50, 5000])
def test_layer_error_is_small_with_outlier_channels(in_features, outlier):
    torch.manual_seed(0)
    weight, bias, inputs = torch.randn(300, in_features), torch.randn(300), torch.randn(1, 40, in_features)
    inputs[0, :20, 0] += outlier
    expected = torch.nn.functional.linear(inputs, weight, bias)
    errors = Int8Linear(lambda: weight.split(128), bias, inputs[:, ::2])(inputs) - expected
    assert (errors.norm(dim=-1) / expected.norm(dim=-1)).max() < 0.04


def test_real_model_keeps_token_distribution():
    llm = load_model(load_settings(model=TEST_MODEL_ID))
    reference_model = transformers.AutoModelForCausalLM.from_pretrained(TEST_MODEL_ID, dtype=torch.float32)
    text = "We moved our job queue from Redis to Postgres, and throughput stayed at 4,000 jobs a second."
    tokens = llm._tokenizer(text, return_tensors="pt").input_ids
    with torch.inference_mode():
        actual, expected = (
            model(tokens).logits[0].log_softmax(-1) for model in (llm._model, reference_model)
        )
    assert torch.nn.functional.kl_div(actual, expected, reduction="batchmean", log_target=True) < 0.03
    assert count_int8_layers(llm) == 4 * reference_model.config.num_hidden_layers + 1
    assert llm.complete("Hello").text


@pytest.mark.parametrize(
    ("config_fields", "shard_size"),
    [({"tie_word_embeddings": True}, "1GB"), ({"attention_bias": True}, "1MB")],
)
def test_checkpoint_layouts_load_as_int8(tmp_path, config_fields, shard_size):
    source = create_tiny_qwen3(tmp_path / "source")
    config = transformers.AutoConfig.from_pretrained(source, initializer_range=0.1, **config_fields)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(parameter)
    model.save_pretrained(tmp_path / "model", max_shard_size=shard_size)
    transformers.AutoTokenizer.from_pretrained(source).save_pretrained(tmp_path / "model")
    settings, prompts = (
        load_settings(model=str(tmp_path / "model")),
        [ScoringPrompt("A shelf"), ScoringPrompt("Tea")],
    )
    llm = load_model(settings, quantization={})
    expected = asyncio.run(llm.score_batch(prompts))
    assert count_int8_layers(llm) == 0
    llm = load_model(settings)
    assert count_int8_layers(llm) == 9
    assert asyncio.run(llm.score_batch(prompts)) == pytest.approx(expected, abs=0.08)
