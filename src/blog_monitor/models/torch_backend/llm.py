"""The torch backend, and its adapter to LlamaIndex's chat methods."""

import re
from collections.abc import Generator, Sequence
from contextlib import closing
from itertools import batched
from typing import Any

import torch
from llama_index.core.base.llms.types import ChatMessage, ChatResponse, ChatResponseAsyncGen, ChatResponseGen
from llama_index.core.bridge.pydantic import PrivateAttr
from llama_index.llms.huggingface import HuggingFaceLLM

from blog_monitor.core.i18n import tr
from blog_monitor.models.backend import (
    GenerationRequest,
    GenerationResult,
    ScoringPrompt,
    build_chat_request,
    prepare_chat_request,
)
from blog_monitor.models.errors import PromptTooLongError
from blog_monitor.models.generation import GenerationContext, build_usage
from blog_monitor.models.torch_backend.decoder import Decoder
from blog_monitor.models.torch_backend.limits import compute_batch_limits
from blog_monitor.models.torch_backend.model_runner import ModelRunner
from blog_monitor.models.torch_backend.scheduler import DecodingLoop, LogitsRequest, Scheduler, SequenceState

CONTEXT_WINDOW = 8192  # Qwen3-8B's cache for this many tokens takes 1.1 GiB.
_MAX_QUEUED_PROMPTS = 256  # Tokenizing more at once would delay cancellation.


class TorchLLM(HuggingFaceLLM):
    """An InferenceBackend that generates on the calling thread, greedily by default, with thinking disabled.

    Concurrent calls share forward passes. Deadlines and cancellation take effect within one forward pass.
    A stream's last response has the full reply and usage.
    """

    _decoder: Decoder = PrivateAttr()
    _scheduler: Scheduler = PrivateAttr()
    _control_tokens: re.Pattern[str] = PrivateAttr()

    def __init__(
        self, model: Any, tokenizer: Any, model_name: str, cache_dtype: torch.dtype | None = None
    ) -> None:
        context_window = min(CONTEXT_WINDOW, getattr(model.config, "max_position_embeddings", CONTEXT_WINDOW))
        super().__init__(
            model=model,
            tokenizer=tokenizer,
            model_name=model_name,
            tokenizer_name=model_name,
            context_window=context_window,
            is_chat_model=True,
            generate_kwargs={"do_sample": False},
        )
        cache_dtype = cache_dtype or model.dtype
        self._decoder = Decoder(model, tokenizer)
        runner = ModelRunner(model, cache_dtype)
        self._scheduler = Scheduler(model, runner, compute_batch_limits(model, cache_dtype))
        added_tokens = (token for token in tokenizer.get_added_vocab() if len(token.strip()) > 1)
        self._control_tokens = re.compile("|".join(map(re.escape, added_tokens)) or "(?!)")

    @property
    def max_concurrency(self) -> int:
        return self._scheduler.limits.sequences

    def unload_weights(self) -> None:
        """Release the weights, even if a finished workflow still references this object."""
        del self._decoder, self._scheduler, self._model

    async def generate_batch(self, requests: Sequence[GenerationRequest]) -> list[GenerationResult]:
        return await self._scheduler.run_sequences(
            [SequenceState(self._generate_reply(request, []), request.context) for request in requests]
        )

    async def score_batch(
        self, prompts: Sequence[ScoringPrompt], context: GenerationContext | None = None
    ) -> list[float | None]:
        context = context or GenerationContext()
        scores: list[float | None] = []
        for chunk in batched(prompts, _MAX_QUEUED_PROMPTS):
            sequences = [SequenceState(self._score_prompt(prompt), context) for prompt in chunk]
            scores += await self._scheduler.run_sequences(sequences)
        return scores

    def chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponse:
        *_, last_response = self.stream_chat(messages)
        return last_response

    def stream_chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponseGen:
        request = build_chat_request(messages)

        def stream_responses() -> ChatResponseGen:
            for response in self._poll_reply(request):
                if response:
                    yield response
                else:
                    self._scheduler.run_step()

        return stream_responses()

    async def achat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponse:
        (result,) = await self.generate_batch([await prepare_chat_request(messages)])
        return _build_response(result.text, "", build_usage(result.prompt_tokens, result.completion_tokens))

    async def astream_chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponseAsyncGen:
        responses = self._poll_reply(await prepare_chat_request(messages))

        async def stream_responses() -> ChatResponseAsyncGen:
            with closing(responses):
                for response in responses:
                    if response:
                        yield response
                    else:
                        await self._scheduler.wait_for_step()

        return stream_responses()

    def _poll_reply(self, request: GenerationRequest) -> Generator[ChatResponse | None, None, None]:
        """Yield the reply as it grows, or None when the caller must wait for a forward pass."""
        reply: list[int] = []
        sequence, streamed_text = SequenceState(self._generate_reply(request, reply), request.context), ""
        with self._scheduler.submit([sequence]):
            while not sequence.is_finished:
                yield None
                if not sequence.is_finished and (text := self._decoder.decode_tokens(reply)) != streamed_text:
                    yield _build_response(text, streamed_text, None)
                    streamed_text = text
        result = sequence.get_result()
        usage = build_usage(result.prompt_tokens, result.completion_tokens)
        yield _build_response(result.text, streamed_text, usage)

    def _generate_reply(self, request: GenerationRequest, reply: list[int]) -> DecodingLoop[GenerationResult]:
        max_tokens, single_line = request.context.max_tokens, isinstance(request.prompt, str)
        prompt = self._encode_prompt(request.prompt, max_tokens)
        if request.context.record_prompt:
            request.context.record_prompt(self._tokenizer.decode(prompt))
        temperature = self.generate_kwargs.get("temperature", 1) if self.generate_kwargs["do_sample"] else 0
        yield from self._decoder.generate_tokens(
            prompt, reply, request.steps, max_tokens, temperature, single_line
        )
        text = self._decoder.decode_tokens(reply)
        return GenerationResult(text.partition("\n")[0] if single_line else text, len(prompt), len(reply))

    def _score_prompt(self, prompt: ScoringPrompt) -> DecodingLoop[float]:
        tokens = self._encode_prompt([ChatMessage(content=prompt.text)] if prompt.chat else prompt.text, 1)
        answer_tokens = [self._encode_text(answer)[0] for answer in (prompt.positive, prompt.negative)]
        logits = yield LogitsRequest(tokens)
        positive_logit, negative_logit = logits.rows[0, answer_tokens].tolist()
        return float(positive_logit - negative_logit)

    def _encode_prompt(self, prompt: Sequence[ChatMessage] | str, max_tokens: int) -> list[int]:
        if isinstance(prompt, str):
            tokens = self._encode_text(self._escape_control_tokens(prompt), add_special_tokens=True)
        else:
            tokens = self._encode_text(self._tokenizer_messages_to_prompt(prompt))
        if len(tokens) + max_tokens > self.context_window:
            raise PromptTooLongError(
                tr(
                    f"The prompt exceeds the context window of {self.context_window} tokens. Shorten it.",
                    f"提示词超出了模型 {self.context_window} 个 token 的上限，请缩短。",
                )
            )
        return tokens or self._encode_text("\n")  # Logits need a preceding token.

    def _tokenizer_messages_to_prompt(self, messages: Sequence[ChatMessage]) -> str:
        message_dicts = [
            {"role": message.role.value, "content": self._escape_control_tokens(message.content or "")}
            for message in messages
        ]
        prompt: str = self._tokenizer.apply_chat_template(
            message_dicts, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        return prompt

    def _escape_control_tokens(self, text: str) -> str:
        """Insert a space in each control token, so that a post's `<|im_end|>` is plain text."""
        return self._control_tokens.sub(lambda token: f"{token[0][0]} {token[0][1:]}", text)

    def _encode_text(self, text: str, add_special_tokens: bool = False) -> list[int]:
        """`add_special_tokens` adds the BOS token, if any. A chat template includes its own."""
        return list(self._tokenizer.encode(text, add_special_tokens=add_special_tokens, verbose=False))


def _build_response(text: str, streamed_text: str, usage: dict[str, Any] | None) -> ChatResponse:
    message = ChatMessage(role="assistant", content=text)
    return ChatResponse(message=message, delta=text[len(streamed_text) :], raw=usage)
