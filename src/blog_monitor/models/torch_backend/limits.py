"""Batch and KV cache sizes, chosen from the free memory."""

from dataclasses import dataclass, replace
from typing import Any

import torch

from blog_monitor.models.selection import get_free_memory_bytes

MIN_BATCH_TOKENS = 32
_MIN_CACHE_TOKENS = 1024
_TOKENS_PER_SEQUENCE = 512  # A typical post with its prompt and reply.
_CACHE_MEMORY_FRACTION = 0.5  # Of the free memory. Activations use the rest.


@dataclass(frozen=True)
class BatchLimits:
    sequences: int  # Per forward pass.
    batch_tokens: int  # Per forward pass. Bounds the latency of timeouts and cancellation.
    decode_tokens: int  # Draft tokens fill a decode step up to this size, below which they cost little.
    cache_tokens: int  # Grows for a longer prompt.

    def halve(self) -> "BatchLimits":
        return replace(
            self,
            sequences=max(1, self.sequences // 2),
            batch_tokens=max(MIN_BATCH_TOKENS, self.batch_tokens // 2),
            cache_tokens=max(_MIN_CACHE_TOKENS, self.cache_tokens // 2),
        )


CPU_LIMITS = BatchLimits(sequences=12, batch_tokens=384, decode_tokens=12, cache_tokens=6144)
GPU_LIMITS = BatchLimits(sequences=32, batch_tokens=2048, decode_tokens=64, cache_tokens=24_576)


def compute_batch_limits(model: Any, cache_dtype: torch.dtype) -> BatchLimits:
    if model.device.type == "cuda":
        torch.cuda.empty_cache()
        limits, free_bytes = GPU_LIMITS, torch.cuda.mem_get_info(model.device)[0]
    else:
        limits, free_bytes = CPU_LIMITS, get_free_memory_bytes()
    config = model.config.get_text_config()
    head_count = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
    head_size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    bytes_per_token = 2 * config.num_hidden_layers * head_count * head_size * cache_dtype.itemsize
    cache_tokens = int(free_bytes * _CACHE_MEMORY_FRACTION / bytes_per_token)
    cache_tokens = max(_MIN_CACHE_TOKENS, min(limits.cache_tokens, cache_tokens))
    sequences = min(limits.sequences, cache_tokens // _TOKENS_PER_SEQUENCE)
    return replace(limits, sequences=sequences, cache_tokens=cache_tokens)
