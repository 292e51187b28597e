"""Continuous batching: concurrent requests share forward passes, which run on a waiting caller's thread."""

import asyncio
import math
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from blog_monitor.core.errors import ModelError
from blog_monitor.core.i18n import tr
from blog_monitor.models.errors import PromptTooLongError, is_out_of_memory
from blog_monitor.models.generation import GenerationContext, ModelTimeoutError
from blog_monitor.models.torch_backend.limits import MIN_BATCH_TOKENS, BatchLimits
from blog_monitor.models.torch_backend.model_runner import ModelRunner, Segment
from blog_monitor.models.torch_backend.prefix_cache import PrefixCache

# Event loop iterations before each forward pass, in which other runs join, store results or cancel.
_LOOP_ITERATIONS_PER_STEP = 32


@dataclass(frozen=True)
class LogitsRequest:
    """Asks for the logits after `tokens`, and after as many `draft` tokens as the batch has room for."""

    tokens: list[int]
    draft: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Logits:
    rows: torch.Tensor  # On the model's device, and valid only until the next forward pass.
    best_tokens: list[int]  # The argmax of each row.


type DecodingLoop[T] = Generator[LogitsRequest, Logits, T]


class SequenceState[T]:
    """One request's decoding loop, advanced by whichever caller runs the forward pass."""

    def __init__(self, loop: DecodingLoop[T], context: GenerationContext) -> None:
        self._loop, self.context = loop, context
        self.request = LogitsRequest([])
        self.is_finished = False
        self._result: T
        self._error: Exception | None = None

    def advance(self, logits: Logits | None) -> None:
        try:
            self.request = next(self._loop) if logits is None else self._loop.send(logits)
        except StopIteration as stop:
            self._result, self.is_finished = stop.value, True
        except Exception as error:
            self.fail(error)

    def fail(self, error: Exception) -> None:
        self._error, self.is_finished = error, True

    def get_result(self) -> T:
        if self._error:
            raise self._error
        return self._result


class Scheduler:
    def __init__(self, model: Any, runner: ModelRunner, limits: BatchLimits) -> None:
        self._model_name, self._dtype = model.name_or_path, model.dtype
        self._runner, self._initial_limits = runner, limits
        self._sequences: dict[SequenceState[Any], None] = {}  # In arrival order.
        self._pending_steps: dict[asyncio.AbstractEventLoop, asyncio.Event] = {}
        self._lock = threading.RLock()  # A server may run a check and the assistant on two threads.
        self.set_limits(limits)

    def set_limits(self, limits: BatchLimits) -> None:
        """Apply `limits`, which empties the KV cache."""
        self.limits, self._prefix_cache = limits, PrefixCache(limits.cache_tokens)
        self._runner.reset_cache(limits.cache_tokens)

    @contextmanager
    def submit(self, sequences: Sequence[SequenceState[Any]]) -> Iterator[None]:
        """Include `sequences` in forward passes until they finish or the block exits."""
        try:
            for sequence in sequences:
                sequence.context.check_deadline()
                with self._lock:
                    sequence.advance(None)
                self._sequences[sequence] = None
            yield
        finally:
            for sequence in sequences:
                self._sequences.pop(sequence, None)

    async def run_sequences[T](self, sequences: Sequence[SequenceState[T]]) -> list[T]:
        results = []
        with self.submit(sequences):
            for sequence in sequences:
                while not sequence.is_finished:
                    await self.wait_for_step()
                results.append(sequence.get_result())
        return results

    async def wait_for_step(self) -> None:
        """Wait for the next forward pass. The first caller runs it, so there is no background task."""
        event_loop = asyncio.get_running_loop()
        if step_finished := self._pending_steps.get(event_loop):
            await step_finished.wait()
            return
        self._pending_steps[event_loop] = asyncio.Event()
        try:
            for _ in range(_LOOP_ITERATIONS_PER_STEP):
                await asyncio.sleep(0)
            self.run_step()
        finally:
            self._pending_steps.pop(event_loop).set()

    def run_step(self) -> None:
        """Run one forward pass, and advance each sequence whose logits it computes."""
        with self._lock:
            started_at = time.monotonic()
            for sequence in list(self._sequences):
                if not sequence.is_finished and sequence.context.get_remaining_seconds() <= 0:
                    sequence.fail(ModelTimeoutError())
            if not (sequences := [state for state in list(self._sequences) if not state.is_finished]):
                return
            batch: dict[SequenceState[Any], Segment] = {}
            try:
                batch = self._schedule_batch(sequences)
                self._run_batch(batch)
            except BaseException as error:
                # Slots were allocated but not filled.
                self._prefix_cache = PrefixCache(self.limits.cache_tokens)
                if not isinstance(error, Exception):
                    for sequence in batch:  # Ctrl-C may have ended a decoding loop.
                        sequence.fail(ModelTimeoutError())
                    raise
                self._handle_error(error, list(batch) or sequences)
            _extend_deadlines(sequences, batch, time.monotonic() - started_at)

    def _schedule_batch(self, sequences: Sequence[SequenceState[Any]]) -> dict[SequenceState[Any], Segment]:
        """Fill a forward pass in arrival order, so that decode steps precede a newer sequence's prefill."""
        if (first_length := len(sequences[0].request.tokens)) > self.limits.cache_tokens:
            self.set_limits(replace(self.limits, cache_tokens=2 ** math.ceil(math.log2(first_length))))
        sequences = sequences[: self.limits.sequences]
        draft_length = max(0, self.limits.decode_tokens // len(sequences) - 1)
        token_budget, slot_budget = self.limits.batch_tokens, self.limits.cache_tokens
        batch = {}
        for sequence in sequences:
            slot_budget -= len(sequence.request.tokens)
            if token_budget <= 0 or slot_budget < 0:
                break
            draft = sequence.request.draft[: min(draft_length, slot_budget)]
            tokens, slot_budget = sequence.request.tokens + draft, slot_budget - len(draft)
            slots, cached_length = self._prefix_cache.allocate_slots(tokens, token_budget)
            last_index = len(sequence.request.tokens) - 1  # Computed even if cached, for its logits.
            new_tokens = tokens[min(cached_length, last_index) : len(slots)]
            batch[sequence] = Segment(new_tokens, slots, max(0, len(slots) - last_index))
            token_budget -= len(new_tokens)
        return batch

    def _run_batch(self, batch: dict[SequenceState[Any], Segment]) -> None:
        rows = self._runner.compute_logits(list(batch.values()))
        best_logits, best_tokens = (tensor.tolist() for tensor in rows.max(-1))
        end = 0
        for sequence, segment in batch.items():
            start, end = end, end + segment.logit_count
            if not all(map(math.isfinite, best_logits[start:end])):
                sequence.fail(self._build_overflow_error())
            elif segment.logit_count:
                sequence.advance(Logits(rows[start:end], best_tokens[start:end]))

    def _handle_error(self, error: Exception, sequences: Sequence[SequenceState[Any]]) -> None:
        """After running out of memory, the next step retries with half the batch."""
        if not is_out_of_memory(error):
            for sequence in sequences:
                sequence.fail(error)
        elif self.limits.batch_tokens > MIN_BATCH_TOKENS or self.limits.sequences > 1:
            self.set_limits(self.limits.halve())
        else:
            sequences[0].fail(
                PromptTooLongError(
                    tr(
                        "The model ran out of memory. Set BLOG_MONITOR_MODEL to a smaller model.",
                        "模型运行时内存不足，请用 BLOG_MONITOR_MODEL 换一个更小的模型。",
                    )
                )
            )
            self.set_limits(self._initial_limits)  # The batch size was not the cause.

    def _build_overflow_error(self) -> ModelError:
        return ModelError(
            tr(
                f"Model {self._model_name} returned NaN logits with dtype {self._dtype}. "
                "Set BLOG_MONITOR_MODEL to another model.",
                f"模型 {self._model_name} 在 {self._dtype} 下输出了 NaN logits。"
                "请用 BLOG_MONITOR_MODEL 换一个模型。",
            )
        )


def _extend_deadlines(
    sequences: Sequence[SequenceState[Any]], batch: dict[SequenceState[Any], Segment], seconds: float
) -> None:
    """Give each run back the share of `seconds` that was spent on the tokens of other runs."""
    token_count = sum(len(segment.tokens) for segment in batch.values())
    for context in {id(sequence.context): sequence.context for sequence in sequences}.values():
        other_count = sum(len(batch[state].tokens) for state in batch if state.context is not context)
        context.deadline += seconds * other_count / max(token_count, 1)
