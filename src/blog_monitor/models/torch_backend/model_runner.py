"""Execution of one forward pass over the new tokens of several sequences."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import torch

from blog_monitor.core.errors import ModelError
from blog_monitor.core.i18n import tr
from blog_monitor.models.torch_backend.attention import (
    ATTENTION_IMPLEMENTATION,
    AttentionGroup,
    KVCache,
    PackedBatch,
)

# A decode step is padded to these sizes, so that the GPU's allocator sees few distinct shapes.
MAX_DECODE_QUERIES = 16  # Per sequence.
_TOKEN_COUNTS = (1, 16, 64, 128)
_SEQUENCE_COUNTS = (1, 4, 16, 32)
_KEY_COUNT_MULTIPLE = 256
_QUERY_BLOCK_SIZE = 96
_MAX_PADDED_KEYS = 40_960  # Bounds the copy of one layer's cache that attention reads.


@dataclass(frozen=True)
class Segment:
    """The part of one sequence that a forward pass computes."""

    tokens: list[int]
    slots: list[int]  # For every position, up to the last of `tokens`.
    logit_count: int  # Logits are returned for this many final tokens.

    @property
    def start(self) -> int:
        return len(self.slots) - len(self.tokens)


class ModelRunner:
    def __init__(self, model: Any, cache_dtype: torch.dtype) -> None:
        _check_architecture(model)
        model.config._attn_implementation = ATTENTION_IMPLEMENTATION
        self._model, self._cache_dtype = model, cache_dtype
        self._device = model.device
        self._is_split = any(weight.device != self._device for weight in model.parameters())
        # On a GPU, kernel launches cost more than padding. On a CPU it is the reverse.
        self.pads_decode_steps = self._device.type == "cuda"
        self.reset_cache(0)

    def reset_cache(self, capacity: int) -> None:
        """Release the KV cache. The next forward pass allocates it again."""
        self._kv_cache = KVCache(capacity, self._cache_dtype)

    @torch.inference_mode()  # type: ignore[untyped-decorator]
    def compute_logits(self, segments: Sequence[Segment]) -> torch.Tensor:
        """Return one row for each requested position, on the model's device."""
        tokens = [token for segment in segments for token in segment.tokens]
        positions = [index for segment in segments for index in range(segment.start, len(segment.slots))]
        slots = [slot for segment in segments for slot in segment.slots[segment.start :]]
        ends = accumulate(len(segment.tokens) for segment in segments)
        spans = [range(end - len(segment.tokens), end) for segment, end in zip(segments, ends, strict=True)]
        logit_indices = [
            index
            for segment, span in zip(segments, spans, strict=True)
            for index in span[len(span) - segment.logit_count :]
        ]
        if not (padded_sizes := self.pads_decode_steps and _get_padded_sizes(segments)):
            inputs = [tokens, positions, slots, range(len(tokens)), logit_indices or [0]]
            for segment, span in zip(segments, spans, strict=True):
                # On a CPU, blocks of queries skip most of the keys that the causal mask would hide.
                block_size = _QUERY_BLOCK_SIZE if self._device.type == "cpu" else len(span)
                for offset in range(0, len(span), block_size):
                    end = offset + block_size
                    inputs += [span[offset:end], segment.slots[: segment.start + end]]
            return self._run_model(1, *map(self._create_tensor, inputs))[: len(logit_indices)]

        token_count, sequence_count, key_count = padded_sizes
        query_indices, key_slots = [], []
        output_indices: list[int] = []
        for row in range(sequence_count):
            index = row if row < len(segments) else 0  # Padding rows repeat the first sequence.
            query_indices += _pad(spans[index], MAX_DECODE_QUERIES, spans[index][0])
            key_slots += _pad(segments[index].slots, key_count, segments[index].slots[0])
        for row, span in enumerate(spans):
            output_indices += range(row * MAX_DECODE_QUERIES, row * MAX_DECODE_QUERIES + len(span))
        inputs = [
            _pad(tokens, token_count),
            _pad(positions, token_count),
            _pad(slots, token_count, self._kv_cache.padding_slot),
            _pad(output_indices, token_count),
            _pad(logit_indices, token_count),
            query_indices,
            key_slots,
        ]
        return self._run_model(sequence_count, *map(self._create_tensor, inputs))[: len(logit_indices)]

    def _run_model(self, group_size: int, *inputs: torch.Tensor) -> torch.Tensor:
        """After the first five, `inputs` are the query indices and key slots of each attention group."""
        tokens, positions, slots, output_indices, logit_indices, *group_inputs = inputs
        groups = [
            AttentionGroup(query_indices.view(group_size, -1), key_slots.view(group_size, -1))
            for query_indices, key_slots in zip(group_inputs[::2], group_inputs[1::2], strict=True)
        ]
        output = self._model(
            tokens[None],
            position_ids=positions[None],
            attention_mask=tokens.new_empty(1, 1, 0, 0),  # With a 4D mask, transformers builds none.
            use_cache=False,
            # Indices on the CPU can index the last layer's output on any device.
            logits_to_keep=logit_indices.cpu() if self._is_split else logit_indices,
            packed_batch=PackedBatch(self._kv_cache, positions, slots, groups, output_indices),
        )
        return output.logits[0]

    def _create_tensor(self, values: Sequence[int]) -> torch.Tensor:
        return torch.frombuffer(array("q", values), dtype=torch.int64).to(self._device)


def _check_architecture(model: Any) -> None:
    """Recurrent and convolutional layers would mix the tokens of the packed sequences."""
    layer_types = set(getattr(model.config.get_text_config(), "layer_types", None) or ())
    has_convolution = any(isinstance(module, torch.nn.Conv1d) for module in model.modules())
    has_only_attention = layer_types <= {"full_attention", "sliding_attention"} and not has_convolution
    if not (has_only_attention and model.is_backend_compatible()):
        name, architecture = model.name_or_path, model.config.model_type
        raise ModelError(
            tr(
                f"The architecture of model {name} ({architecture}) cannot run in this process. Set "
                "BLOG_MONITOR_MODEL to another model, or serve this one and set BLOG_MONITOR_API_BASE.",
                f"模型 {name} 的架构（{architecture}）无法在本进程中运行。"
                "请用 BLOG_MONITOR_MODEL 换一个模型，或用模型服务运行它并设置 BLOG_MONITOR_API_BASE。",
            )
        )


def _get_padded_sizes(segments: Sequence[Segment]) -> tuple[int, int, int] | None:
    """Return the token, sequence and key counts of a decode step, or None for a larger forward pass."""
    lengths = [len(segment.tokens) for segment in segments]
    token_count = next((count for count in _TOKEN_COUNTS if count >= sum(lengths)), 0)
    sequence_count = next((count for count in _SEQUENCE_COUNTS if count >= len(segments)), 0)
    key_count = max(len(segment.slots) for segment in segments)
    key_count += -key_count % _KEY_COUNT_MULTIPLE
    is_decode_step = token_count and max(lengths) <= MAX_DECODE_QUERIES
    if is_decode_step and 0 < sequence_count * key_count <= _MAX_PADDED_KEYS:
        return token_count, sequence_count, key_count
    return None


def _pad(values: Sequence[int], length: int, padding: int = 0) -> list[int]:
    return [*values, *[padding] * (length - len(values))]
