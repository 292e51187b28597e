"""Attention over a static KV cache, for a forward pass whose one row packs the tokens of many sequences.

It is registered with transformers, whose model code is otherwise unchanged.
"""

from dataclasses import dataclass, field
from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface

ATTENTION_IMPLEMENTATION = "packed_sequences"


class KVCache:
    """`capacity` slots per layer, and one more that padding tokens write to and nothing reads."""

    def __init__(self, capacity: int, dtype: torch.dtype) -> None:
        self.padding_slot, self._dtype = capacity, dtype
        self.layers: dict[torch.nn.Module, torch.Tensor] = {}

    def store(self, layer: torch.nn.Module, slots: torch.Tensor, states: torch.Tensor) -> torch.Tensor:
        """Write `states` to `slots` and return the layer's cache, allocated on the layer's own device."""
        if layer not in self.layers:
            self.layers[layer] = states.new_empty(self.padding_slot + 1, *states.shape[1:], dtype=self._dtype)
        return self.layers[layer].index_copy_(0, slots.to(states.device), states.to(self._dtype))


@dataclass
class AttentionGroup:
    """Sequences that share one attention call."""

    query_indices: torch.Tensor  # [sequence, query]: indices into the packed tokens.
    key_slots: torch.Tensor  # [sequence, position]. The causal mask hides padding at the end.
    masks: dict[tuple[torch.device, int | None], torch.Tensor] = field(default_factory=dict)


@dataclass
class PackedBatch:
    kv_cache: KVCache
    positions: torch.Tensor  # [token]
    slots: torch.Tensor  # [token]: where each token's key and value are stored.
    groups: list[AttentionGroup]
    output_indices: torch.Tensor  # [token]: indices into the concatenated queries of `groups`.


def compute_attention(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    packed_batch: PackedBatch | None = None,
    **options: Any,
) -> Any:
    """`query`, `key` and `value` are [1, head, token, dimension]. Returns [1, token, head, dimension]."""
    if packed_batch is None:  # A call from transformers' generate().
        return AttentionInterface()["sdpa"](module, query, key, value, attention_mask, **options)
    # All tokens are stored first, so that a sequence can read a prefix that this same pass computes.
    cache = packed_batch.kv_cache.store(
        module, packed_batch.slots, torch.cat([key[0], value[0]], -1).transpose(0, 1)
    )
    kv_head_count, dimensions = key.shape[1], [key.shape[-1], value.shape[-1]]
    queries = query[0].transpose(0, 1).unflatten(1, (kv_head_count, -1))
    heads_per_key, window, outputs = queries.shape[2], options.get("sliding_window"), []
    for group in packed_batch.groups:
        mask_key = (query.device, window)
        if mask_key not in group.masks:
            mask = _build_mask(packed_batch.positions[group.query_indices], group.key_slots.shape[1], window)
            group.masks[mask_key] = mask.to(query).repeat_interleave(heads_per_key, 1)[:, None]
        keys, values = (
            _gather_rows(cache, group.key_slots).to(query.dtype).transpose(1, 2).split(dimensions, -1)
        )
        # Query heads that share a key head become extra query rows, which avoids repeating the keys.
        group_queries = _gather_rows(queries, group.query_indices).transpose(1, 2).flatten(2, 3)
        output = torch.nn.functional.scaled_dot_product_attention(
            group_queries, keys, values, group.masks[mask_key], scale=options.get("scaling")
        )
        outputs.append(output.unflatten(2, (-1, heads_per_key)).transpose(1, 2).flatten(0, 1))
    output = outputs[0] if len(outputs) == 1 else torch.cat(outputs)
    return _gather_rows(output, packed_batch.output_indices[None]).flatten(2, 3), None


def _gather_rows(rows: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    return rows.index_select(0, indices.flatten().to(rows.device)).unflatten(0, indices.shape)


def _build_mask(query_positions: torch.Tensor, key_count: int, window: int | None) -> torch.Tensor:
    distances = query_positions[..., None] - torch.arange(key_count, device=query_positions.device)
    return torch.where((distances >= 0) & (distances < (window or key_count)), 0.0, -torch.inf)


AttentionInterface.register(ATTENTION_IMPLEMENTATION, compute_attention)
AttentionMaskInterface.register(ATTENTION_IMPLEMENTATION, AttentionMaskInterface()["sdpa"])
