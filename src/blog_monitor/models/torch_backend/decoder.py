"""Grammar-constrained decoding of one sequence, which minimizes forward passes.

Tokens that the grammar forces are appended to the next forward pass. Unconstrained text uses prompt lookup
decoding: draft tokens are copied from the prompt and verified in one forward pass.
"""

from typing import Any

import llguidance.hf
import torch
from llguidance import LLMatcher, LLTokenizer
from tokenizers import normalizers

from blog_monitor.core.errors import ModelError
from blog_monitor.core.i18n import tr
from blog_monitor.models.constraints import (
    TRUNCATION_MARK,
    AllowedSteps,
    get_forced_reply,
)
from blog_monitor.models.grammar import build_grammar
from blog_monitor.models.torch_backend.scheduler import DecodingLoop, LogitsRequest

DRAFT_LENGTHS = {3: 10, 2: 6, 1: 3}  # Matched n-gram length to draft length.
_LOOP_REPETITIONS = 4  # A token sequence repeated this many times is treated as an endless loop.
_UNCONSTRAINED_GRAMMAR = r"start: /(.|\n)*/"


class Decoder:
    def __init__(self, model: Any, tokenizer: Any) -> None:
        eos_tokens = model.generation_config.eos_token_id
        eos_tokens = [tokenizer.eos_token_id, *(eos_tokens if isinstance(eos_tokens, list) else [eos_tokens])]
        self._eos_tokens = [token for token in dict.fromkeys(eos_tokens) if token is not None]
        vocabulary_size = max(model.get_output_embeddings().out_features, len(tokenizer))
        self._vocabulary = _build_vocabulary(tokenizer, vocabulary_size, self._eos_tokens)
        self._quote_tokens = self._vocabulary.greedy_tokenize('"')

    def decode_tokens(self, tokens: list[int]) -> str:
        """Decode `tokens`, omitting an incomplete UTF-8 sequence."""
        return self._vocabulary.decode_bytes(tokens).decode(errors="ignore")

    def generate_tokens(
        self,
        prompt: list[int],
        reply: list[int],
        steps: AllowedSteps,
        max_tokens: int,
        temperature: float = 0,
        single_line: bool = False,
    ) -> DecodingLoop[None]:
        """Append the generated tokens to `reply`, which may be read between forward passes."""
        if forced_text := get_forced_reply(steps):
            reply.extend(self._vocabulary.tokenize_str(forced_text))
            return

        matcher = LLMatcher(
            self._vocabulary, build_grammar(steps) if steps else _UNCONSTRAINED_GRAMMAR, log_level=0
        )
        sampled_tokens: list[int] = []

        def append_tokens(tokens: list[int]) -> None:
            matcher.consume_tokens(tokens)
            reply.extend(token for token in tokens if token not in self._eos_tokens)

        append_tokens(matcher.compute_ff_tokens())
        while not matcher.is_stopped() and not (single_line and "\n" in self.decode_tokens(reply)):
            if should_stop := len(sampled_tokens) >= max_tokens or _has_loop(sampled_tokens):
                if closing_tokens := self._find_closing_tokens(matcher):
                    append_tokens(closing_tokens)
                    append_tokens(matcher.compute_ff_tokens())
                    sampled_tokens.clear()  # The next argument gets a new token budget.
                    continue
                if len(sampled_tokens) >= 2 * max_tokens:
                    raise ModelError(
                        tr(
                            f"The model's reply exceeded {2 * max_tokens} tokens.",
                            f"模型的回复超过了 {2 * max_tokens} 个 token。",
                        )
                    )
            tokens = prompt + reply
            # No drafts once stopping: every draft of a loop may end inside the same multi-token character.
            draft = _find_draft_tokens(tokens) if sampled_tokens and not should_stop else []
            draft = draft[: matcher.validate_tokens(draft)]
            logits = yield LogitsRequest(tokens, draft)
            for index, best_token in enumerate(logits.best_tokens):
                token = self._sample_token(logits.rows[index], best_token, matcher, temperature)
                sampled_tokens.append(token)
                append_tokens([token])
                append_tokens(forced_tokens := matcher.compute_ff_tokens())
                if [token] != draft[index : index + 1] or forced_tokens or matcher.is_stopped():
                    break
                # The reply must not depend on how many draft tokens the batch had room for.
                if len(sampled_tokens) >= max_tokens or _has_loop(sampled_tokens):
                    break
        if matcher.is_error():
            cause = matcher.get_error().partition("\n")[0]
            raise ModelError(tr(f"The reply's grammar failed: {cause}", f"回复的语法约束出错：{cause}"))

    def _sample_token(
        self, logits: torch.Tensor, best_token: int, matcher: LLMatcher, temperature: float
    ) -> int:
        """`logits` stay on their device: only token IDs are copied to the host."""
        if temperature:  # Gumbel-max trick: the argmax is a sample from the softmax.
            logits = logits.float() / temperature
            logits = logits - torch.empty_like(logits).exponential_().log()
            best_token = int(logits.argmax())
        # Much cheaper than the full token mask.
        if best_token not in self._eos_tokens and matcher.validate_tokens([best_token]):
            return best_token
        if self.decode_tokens([best_token])[:1].isspace() and matcher.validate_tokens(self._quote_tokens):
            # Close the string. With the space masked, the model would start a second sentence without one.
            return self._quote_tokens[0]
        token_mask = torch.frombuffer(bytearray(matcher.compute_logit_bias()), dtype=torch.uint8)
        return int(logits.masked_fill(token_mask[: len(logits)].to(logits.device) == 0, -torch.inf).argmax())

    def _find_closing_tokens(self, matcher: LLMatcher) -> list[int]:
        """Return tokens that terminate the current answer, thought or string, or [] if none is valid."""
        mark_tokens = self._vocabulary.tokenize_str(TRUNCATION_MARK)
        line_break = self._vocabulary.greedy_tokenize("\n")
        for terminator in (
            [self._eos_tokens[:1]] if matcher.is_accepting() else [line_break, self._quote_tokens]
        ):
            for closing_tokens in (mark_tokens + terminator, terminator):
                if matcher.validate_tokens(closing_tokens) == len(closing_tokens):
                    return closing_tokens
        return []


def _build_vocabulary(tokenizer: Any, vocabulary_size: int, eos_tokens: list[int]) -> LLTokenizer:
    """Disable Unicode normalization (Qwen uses NFC), so that a title's tokens match the grammar."""
    backend = tokenizer.backend_tokenizer
    original_normalizer = backend.normalizer
    if isinstance(original_normalizer, normalizers.NFC | normalizers.NFKC):
        backend.normalizer = None
    try:
        return llguidance.hf.from_tokenizer(tokenizer, vocabulary_size, eos_tokens, slices=[])
    finally:
        backend.normalizer = original_normalizer


def _find_draft_tokens(tokens: list[int]) -> list[int]:
    """Return the tokens after the longest earlier match of the last n-gram."""
    best_length, start = 0, 0
    for end in range(len(DRAFT_LENGTHS), len(tokens)):
        if tokens[end - 1] == tokens[-1]:
            length = _get_common_prefix_length(tokens[end - 3 : end][::-1], tokens[:-4:-1])
            if length >= best_length:
                best_length, start = length, end
    return tokens[start : start + DRAFT_LENGTHS[best_length]] if best_length else []


def _has_loop(tokens: list[int]) -> bool:
    periods = range(3, len(tokens) // _LOOP_REPETITIONS + 1)
    return any(
        tokens[-period * _LOOP_REPETITIONS :] == tokens[-period:] * _LOOP_REPETITIONS for period in periods
    )


def _get_common_prefix_length(first: list[int], second: list[int]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (left, right) in pairs if left != right), min(len(first), len(second)))
