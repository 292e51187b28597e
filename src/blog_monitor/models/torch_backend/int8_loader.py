"""Loading of a checkpoint as an int8 model, one chunk of rows at a time."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch
from accelerate import init_empty_weights
from safetensors import safe_open
from transformers import AutoModelForCausalLM, GenerationConfig
from transformers.utils import SAFE_WEIGHTS_INDEX_NAME, SAFE_WEIGHTS_NAME, cached_file

from blog_monitor.models.selection import is_x86_cpu
from blog_monitor.models.torch_backend.int8 import Int8Linear

# Their code never reads a linear layer's `weight`, and their checkpoints use the parameters' own names.
_SUPPORTED_MODEL_TYPES = ("llama", "qwen2", "qwen3")
# Layers that are called with the same inputs, by the name of the first one.
_FUSED_LAYER_NAMES = {"q_proj": ("q_proj", "k_proj", "v_proj"), "gate_proj": ("gate_proj", "up_proj")}
_ROWS_PER_MAPPING = 16_384  # Mapped pages count as memory until the mapping is released.
_ELEMENTS_PER_CHUNK = 2**17  # Fits in the CPU's cache.
# Measures typical channel magnitudes, which depend little on the text.
_CALIBRATION_MESSAGES = [
    {
        "role": "user",
        "content": "Title: A shelf\nText: Four boards from an old bed became a shelf. Is it about cars?",
    },
    {
        "role": "assistant",
        "content": 'No. {"summary": "The post describes 2 days of work."} 本文介绍了书架的做法。',
    },
]


class _FusedLinear(torch.nn.Module):
    """Computes several linear layers in one call. Its first inputs calibrate the quantization."""

    def __init__(self, quantize: Callable[[torch.Tensor], Int8Linear], sizes: list[int]) -> None:
        super().__init__()
        self._quantize, self.sizes = quantize, sizes
        self.layer: Int8Linear | None = None
        self._pending_outputs: dict[int, torch.Tensor] = {}

    def forward(self, inputs: torch.Tensor, index: int) -> torch.Tensor:
        if index == 0:
            self.layer = self.layer or self._quantize(inputs)
            self._pending_outputs = dict(enumerate(self.layer(inputs).split(self.sizes, -1)))
        return self._pending_outputs.pop(index)


class _FusedLinearOutput(torch.nn.Module):
    """Replaces one of the layers that `fused_layer` computes."""

    def __init__(self, fused_layer: _FusedLinear, index: int) -> None:
        super().__init__()
        self.fused_layer, self._index, self.out_features = fused_layer, index, fused_layer.sizes[index]

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.fused_layer.forward(inputs, self._index)


def supports_int8(config: Any) -> bool:
    is_quantized = getattr(config, "quantization_config", None)
    has_kernels = is_x86_cpu() and torch.backends.mkldnn.is_available()
    return has_kernels and config.model_type in _SUPPORTED_MODEL_TYPES and not is_quantized


def load_int8_model(source: str, config: Any, tokenizer: Any, load_options: dict[str, Any]) -> Any | None:
    """Return None if the checkpoint is not in safetensors files with the model's parameter names."""
    paths = _find_tensor_paths(source, load_options)
    with init_empty_weights():
        model = AutoModelForCausalLM.from_config(config, dtype=torch.float32).eval()
    stored_names = {name: name for name, _ in model.named_parameters(remove_duplicate=False)}
    if config.tie_word_embeddings:
        stored_names["lm_head.weight"] = "model.embed_tokens.weight"
    if not paths.keys() >= set(stored_names.values()):
        return None
    modules = dict(model.named_modules())

    def map_tensor(name: str) -> torch.Tensor:
        with safe_open(paths[stored_names[name]], "pt") as file:
            return file.get_tensor(stored_names[name])

    def read_rows(layer_names: list[str]) -> Iterator[torch.Tensor]:
        for name in layer_names:
            for start in range(0, modules[name].out_features, _ROWS_PER_MAPPING):
                rows = map_tensor(f"{name}.weight")[start : start + _ROWS_PER_MAPPING]
                yield from rows.split(max(1, _ELEMENTS_PER_CHUNK // rows.shape[1]))

    def read_bias(name: str) -> torch.Tensor:
        has_bias = modules[name].bias is not None
        return map_tensor(f"{name}.bias").float() if has_bias else torch.zeros(modules[name].out_features)

    for name, module in modules.items():
        if isinstance(model.get_submodule(name), torch.nn.Linear):
            prefix, dot, layer_name = name.rpartition(".")
            names = [prefix + dot + suffix for suffix in _FUSED_LAYER_NAMES.get(layer_name, [layer_name])]
            biases = list(map(read_bias, names))
            quantize = partial(Int8Linear, partial(read_rows, names), torch.cat(biases))
            fused_layer = _FusedLinear(quantize, list(map(len, biases)))
            for index, fused_name in enumerate(names):
                model.set_submodule(fused_name, _FusedLinearOutput(fused_layer, index))
        elif isinstance(module, torch.nn.Embedding):  # Stays mapped, so only the rows in use are in memory.
            module.weight = torch.nn.Parameter(map_tensor(f"{name}.weight"))
            module.register_forward_hook(lambda _module, _inputs, output: output.float())
        elif f"{name}.weight" in stored_names and not isinstance(module, torch.nn.Linear):
            module.weight = torch.nn.Parameter(map_tensor(f"{name}.weight").to(torch.float32, copy=True))
    sample_text = tokenizer.apply_chat_template(_CALIBRATION_MESSAGES, tokenize=False)
    with torch.no_grad():
        model(torch.tensor([tokenizer.encode(sample_text, add_special_tokens=False)]), use_cache=False)
    with suppress(OSError):  # The file is optional.
        model.generation_config = GenerationConfig.from_pretrained(source, **load_options)
    return model


def _find_tensor_paths(source: str, load_options: dict[str, Any]) -> dict[str, str]:
    def find_file(name: str) -> str | None:
        path: str | None = cached_file(
            source, name, _raise_exceptions_for_missing_entries=False, **load_options
        )
        return path

    if path := find_file(SAFE_WEIGHTS_NAME):
        with safe_open(path, "pt") as file:
            return dict.fromkeys(file.keys(), path)
    if not (index_path := find_file(SAFE_WEIGHTS_INDEX_NAME)):
        return {}
    file_names = json.loads(Path(index_path).read_bytes())["weight_map"]
    shard_paths = {name: cached_file(source, name, **load_options) for name in set(file_names.values())}
    return {tensor_name: shard_paths[file_name] for tensor_name, file_name in file_names.items()}
