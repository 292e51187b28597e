"""Loading of a model from a Hugging Face model ID or a directory, with dtype and device selection."""

from collections.abc import Mapping
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig

from blog_monitor.core.errors import ModelError
from blog_monitor.core.i18n import tr
from blog_monitor.models.gpu import query_usable_gpu_bytes
from blog_monitor.models.torch_backend.int8_loader import load_int8_model, supports_int8
from blog_monitor.models.torch_backend.llm import TorchLLM
from blog_monitor.models.torch_backend.pretrained import load_pretrained

_MEMORY_OVERHEAD_FACTOR = 1.25  # For the key-value cache and the activations.
_FOUR_BIT_BYTES_PER_PARAMETER = 0.75  # Average bytes per parameter; embeddings stay in 16 bits.


def load_torch_model(model_name: str, quantization: Mapping[str, Any]) -> TorchLLM:
    return load_pretrained(
        model_name,
        lambda source, **load_options: _load_checkpoint(model_name, source, quantization, load_options),
    )


def get_cpu_dtype() -> torch.dtype:
    """bfloat16 halves memory and time on a CPU that supports it, and is much slower on others."""
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def build_load_arguments(config: Any, quantization: Mapping[str, Any], gpu_bytes: int) -> dict[str, Any]:
    """Return `from_pretrained` arguments for a GPU of `gpu_bytes` (0: CPU). May modify `config`."""
    saved_quantization = getattr(config, "quantization_config", None)
    compute_dtype = quantization.get("bnb_4bit_compute_dtype", "float16") if gpu_bytes else get_cpu_dtype()
    dtype_name = str(compute_dtype).removeprefix("torch.")
    if saved_quantization and saved_quantization.get("quant_method") == "bitsandbytes":
        saved_quantization["bnb_4bit_compute_dtype"] = (
            dtype_name  # A BitsAndBytesConfig would be ignored here.
        )
    arguments: dict[str, Any] = {"dtype": getattr(torch, dtype_name)}
    if not gpu_bytes:
        return arguments
    with torch.device("meta"):
        parameter_count = AutoModelForCausalLM.from_config(config).num_parameters()
    if quantization and not saved_quantization and 2 * parameter_count * _MEMORY_OVERHEAD_FACTOR > gpu_bytes:
        arguments["quantization_config"] = BitsAndBytesConfig(**quantization)
    model_bytes = parameter_count * (
        _FOUR_BIT_BYTES_PER_PARAMETER if saved_quantization or "quantization_config" in arguments else 2
    )
    # A second GPU adds memory but not speed.
    return arguments | {
        "device_map": {"": 0} if model_bytes * _MEMORY_OVERHEAD_FACTOR <= gpu_bytes else "auto"
    }


def _load_checkpoint(
    model_name: str, source: str, quantization: Mapping[str, Any], load_options: dict[str, Any]
) -> TorchLLM:
    config = AutoConfig.from_pretrained(source, trust_remote_code=False, **load_options)
    gpu_bytes = query_usable_gpu_bytes()
    tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False, **load_options)
    if not tokenizer.chat_template:
        raise ModelError(
            tr(
                f"The model {model_name} has no chat template. "
                "Set BLOG_MONITOR_MODEL to an instruction-tuned model.",
                f"模型 {model_name} 没有对话模板，请用 BLOG_MONITOR_MODEL 换一个经过指令微调的模型。",
            )
        )
    is_int8 = bool(quantization) and not gpu_bytes and supports_int8(config)
    if is_int8 and (model := load_int8_model(source, config, tokenizer, load_options)):
        cache_dtype = torch.float16  # Halves the KV cache, with less error than the weights have.
    else:
        arguments = build_load_arguments(config, quantization, gpu_bytes)
        model = AutoModelForCausalLM.from_pretrained(
            source, config=config, trust_remote_code=False, **arguments, **load_options
        )
        _cast_unquantized_weights(model, cache_dtype := arguments["dtype"])
    # `complete` uses transformers' generate(), which warns about these values when not sampling.
    model.generation_config.update(do_sample=False, temperature=None, top_p=None, top_k=None)
    return TorchLLM(model, tokenizer, model_name, cache_dtype)


def _cast_unquantized_weights(model: Any, dtype: torch.dtype) -> None:
    """Cast a 4-bit checkpoint's other weights, often saved in bfloat16, which a T4 lacks."""
    for weight in model.parameters():
        if weight.dtype in (torch.bfloat16, torch.float16) and not hasattr(weight, "quant_state"):
            weight.data = weight.data.to(dtype)
