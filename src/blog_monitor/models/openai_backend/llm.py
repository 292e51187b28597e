"""The server backend: an InferenceBackend, and its adapter to LlamaIndex. Does not import torch."""

import asyncio
import json
import re
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from functools import partial
from typing import Any, cast

from llama_index.core.async_utils import asyncio_run
from llama_index.core.base.llms.types import (
    ChatMessage,
    ChatResponse,
    ChatResponseAsyncGen,
    ChatResponseGen,
    TextBlock,
)
from llama_index.core.bridge.pydantic import PrivateAttr
from llama_index.llms.openai.utils import from_openai_message, to_openai_message_dicts
from llama_index.llms.openai_like import OpenAILike

from blog_monitor.core.errors import ModelError
from blog_monitor.core.i18n import tr
from blog_monitor.core.redaction import redact_secrets
from blog_monitor.models.backend import (
    GenerationRequest,
    GenerationResult,
    ScoringPrompt,
    prepare_chat_request,
)
from blog_monitor.models.cache import model_cache
from blog_monitor.models.constraints import TRUNCATION_MARK, get_forced_reply
from blog_monitor.models.generation import (
    GenerationContext,
    build_usage,
    get_token_counts,
    use_generation_context,
)
from blog_monitor.models.openai_backend.capabilities import ServerCapabilities, fetch_capabilities
from blog_monitor.models.openai_backend.client import (
    PLACEHOLDER_API_KEY,
    Endpoint,
    RequestRejectedError,
    build_prompt_length_error,
)
from blog_monitor.models.openai_backend.completions import request_completion, request_json_completion
from blog_monitor.models.openai_backend.json_format import JsonStepFormat, strip_think_block
from blog_monitor.models.openai_backend.request_fields import LOGPROBS_FIELD, RequestFieldPolicy
from blog_monitor.models.openai_backend.scoring import build_scoring_fields, parse_log_odds
from blog_monitor.settings import Settings

_PROBE_TIMEOUT_SECONDS = 90  # Ollama may have to load the model first.
_EMPTY_SCHEMA = {"type": "object", "properties": {}}
_JSON_OVERHEAD_TOKENS = 64  # Braces, keys and the fixed thought.
_BYTES_PER_TOKEN = 3  # Accurate for Chinese, conservative for English.
_CONTROL_TOKEN = re.compile(r"<(?=[|｜]|/?(?:think|tool_call|tool_response)>)")


def load_server_model(settings: Settings) -> "OpenAICompatibleLLM":
    endpoint = Endpoint.parse_settings(settings.api_base, settings.api_key)
    return OpenAICompatibleLLM(asyncio_run(fetch_capabilities(endpoint, settings.model)))


class OpenAICompatibleLLM(OpenAILike):
    """Greedy decoding with thinking disabled. A stream's last response has the full reply and usage."""

    max_concurrency: int = 1
    _capabilities: ServerCapabilities = PrivateAttr()
    _field_policy: RequestFieldPolicy = PrivateAttr()

    def __init__(self, capabilities: ServerCapabilities) -> None:
        super().__init__(
            model=capabilities.model_name,
            api_base=str(capabilities.endpoint),
            # LlamaIndex includes fields in traces, so only the endpoint holds the real key.
            api_key=PLACEHOLDER_API_KEY,
            context_window=capabilities.context_window,
            is_chat_model=True,
            temperature=0,
            max_concurrency=capabilities.max_concurrency,
        )
        self._capabilities = capabilities
        policy_key = (capabilities.endpoint.base_url, capabilities.model_name)
        self._field_policy = model_cache.field_policies.setdefault(policy_key, RequestFieldPolicy())
        if capabilities.supports_tool_calls is not None:
            self._field_policy.supports_tool_calls = capabilities.supports_tool_calls
        self.is_function_calling_model = bool(self._field_policy.supports_tool_calls)

    def probe_tool_calling(self) -> None:
        """Set `is_function_calling_model`, sending a test request if support is still unknown."""
        if self._field_policy.supports_tool_calls is None:
            self._field_policy.supports_tool_calls = self._send_tool_probe()
        self.is_function_calling_model = bool(self._field_policy.supports_tool_calls)

    @property
    def model_name(self) -> str:
        return self._capabilities.model_name

    async def generate_batch(self, requests: Sequence[GenerationRequest]) -> list[GenerationResult]:
        return await self._map_concurrently(self._generate_result, requests)

    async def score_batch(
        self, prompts: Sequence[ScoringPrompt], context: GenerationContext | None = None
    ) -> list[float | None]:
        score_prompt = partial(self._score_prompt, generation_context=context or GenerationContext())
        return await self._map_concurrently(score_prompt, prompts)

    async def _achat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponse:
        request = await prepare_chat_request(messages)
        return [response async for response in self._generate_reply(request, kwargs)][-1]

    async def _astream_chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponseAsyncGen:
        stream_fields = {"stream": True, "stream_options": {"include_usage": True}}
        return self._generate_reply(await prepare_chat_request(messages), stream_fields | kwargs)

    def _chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponse:
        response: ChatResponse = asyncio_run(self._achat(messages, **kwargs))
        return response

    def _stream_chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponseGen:
        yield self._chat(messages, **kwargs)

    async def _map_concurrently[T, R](
        self, function: Callable[[T], Awaitable[R]], items: Sequence[T]
    ) -> list[R]:
        """The first error cancels the other calls."""
        semaphore = asyncio.Semaphore(self.max_concurrency)

        async def call_function(item: T) -> R:
            async with semaphore:
                return await function(item)

        try:
            async with asyncio.TaskGroup() as task_group:
                tasks = [task_group.create_task(call_function(item)) for item in items]
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        return [task.result() for task in tasks]

    async def _score_prompt(
        self, prompt: ScoringPrompt, generation_context: GenerationContext
    ) -> float | None:
        if not prompt.chat and not self._capabilities.has_plain_completions:
            return None
        while LOGPROBS_FIELD not in self._field_policy.rejected_fields:  # Each retry disables one field.
            fields = build_scoring_fields(prompt)
            if prompt.chat:
                fields = self._field_policy.build_fields(JsonStepFormat(()), fields)
            try:
                response = await self._complete_text(prompt.text, prompt.chat, fields, generation_context)
                return parse_log_odds(response["choices"][0], prompt)
            except RequestRejectedError as error:
                if not self._field_policy.disable_rejected_field(fields, error.response_text):
                    break
        return None

    async def _generate_result(self, request: GenerationRequest) -> GenerationResult:
        if isinstance(request.prompt, str) and self._capabilities.has_plain_completions:
            fields = {"max_tokens": request.context.max_tokens, "temperature": 0, "stop": ["\n"]}
            response = await self._complete_text(request.prompt, False, fields, request.context)
            choice = response["choices"][0]
            suffix = TRUNCATION_MARK if choice.get("finish_reason") == "length" else ""
            return GenerationResult(f"{choice.get('text') or ''}{suffix}", *get_token_counts(response))
        reply = [response async for response in self._generate_reply(request, {})][-1]
        text = reply.message.content or ""
        if isinstance(request.prompt, str):
            text = text.strip().partition("\n")[0]
        return GenerationResult(text, *get_token_counts(reply.raw))

    async def _complete_text(
        self, text: str, chat: bool, fields: dict[str, Any], generation_context: GenerationContext
    ) -> dict[str, Any]:
        generation_context.check_deadline()
        messages = _serialize_messages([ChatMessage(content=text)], None)
        path, prompt_field = (
            ("/chat/completions", {"messages": messages})
            if chat
            else ("/completions", {"prompt": messages[0]["content"]})
        )
        body = {"model": self.model, **prompt_field, **fields}
        return await request_json_completion(self._capabilities.endpoint, path, body, generation_context)

    async def _generate_reply(
        self, request: GenerationRequest, overrides: dict[str, Any]
    ) -> ChatResponseAsyncGen:
        messages, generation_context = request.prompt, request.context
        if isinstance(messages, str):
            messages = [
                ChatMessage(
                    content=f"Complete the last line. Reply with only the missing text.\n\n{messages}"
                )
            ]
        generation_context.check_deadline()
        step_format = JsonStepFormat(() if overrides.get("tools") else request.steps)
        if forced_text := get_forced_reply(step_format.steps):
            yield _build_response(ChatMessage(role="assistant"), forced_text, "", build_usage(0, 0))
            return
        streamed_text, prompt_tokens, completion_tokens = "", 0, 0
        # The retry doubles max_tokens, since a greedy reply would be truncated at the same point.
        for limit_factor in (1, 2):
            limits = {
                "temperature": self.temperature,
                "max_tokens": limit_factor * generation_context.max_tokens + _JSON_OVERHEAD_TOKENS,
            }
            attempt = self._send_request(messages, step_format, limits | overrides, generation_context)
            async with aclosing(attempt) as completions:
                async for completion in completions:
                    choice = completion.choices[0]
                    content = strip_think_block(choice.message.content or "")
                    text = step_format.parse_partial_reply(content) if overrides.get("stream") else ""
                    if _is_extension(text, streamed_text):
                        yield _build_response(ChatMessage(role="assistant"), text, streamed_text, None)
                        streamed_text = text
            attempt_counts = get_token_counts({"usage": completion.usage and completion.usage.model_dump()})
            prompt_tokens += attempt_counts[0]
            completion_tokens += attempt_counts[1]
            is_complete = choice.finish_reason != "length"
            text = step_format.parse_reply(content) if is_complete else ""
            if streamed_text or text or (is_complete and choice.message.tool_calls):
                choice.message.role = "assistant"
                choice.message.tool_calls = choice.message.tool_calls if is_complete else None
                message = from_openai_message(choice.message, ["text"])
                text = text or (
                    streamed_text and streamed_text + TRUNCATION_MARK
                )  # Streamed text cannot be retracted.
                yield _build_response(
                    message, text, streamed_text, build_usage(prompt_tokens, completion_tokens)
                )
                return
        raise ModelError(
            tr(
                f"The model {self.model} returned an empty, invalid or truncated reply twice. "
                "Set BLOG_MONITOR_MODEL to another model.",
                f"模型 {self.model} 连续两次返回空白、无效或被截断的回复。"
                "请用 BLOG_MONITOR_MODEL 换一个模型。",
            )
        )

    async def _send_request(
        self,
        messages: Sequence[ChatMessage],
        step_format: JsonStepFormat,
        overrides: dict[str, Any],
        generation_context: GenerationContext,
    ) -> AsyncGenerator[Any, None]:
        while True:  # Each retry disables one optional field.
            fields = self._field_policy.build_fields(step_format, overrides)
            message_dicts = _serialize_messages(
                messages, step_format if step_format.steps and "response_format" in fields else None
            )
            if generation_context.record_prompt:
                generation_context.record_prompt(
                    "\n\n".join(f"[{message['role']}]\n{message['content']}" for message in message_dicts)
                )
            estimated_tokens = (
                len(json.dumps([message_dicts, fields.get("tools")], ensure_ascii=False).encode())
                / _BYTES_PER_TOKEN
            )
            if (
                self._capabilities.truncates_silently
                and estimated_tokens + fields["max_tokens"] > self.context_window
            ):
                raise build_prompt_length_error()
            try:
                async with aclosing(
                    request_completion(
                        self._capabilities.endpoint, self.model, message_dicts, fields, generation_context
                    )
                ) as completions:
                    async for completion in completions:
                        yield completion
                return
            except RequestRejectedError as error:
                if not self._field_policy.disable_rejected_field(fields, error.response_text):
                    raise

    def _send_tool_probe(self) -> bool | None:
        """Return whether the model calls a test tool, or None if the server failed."""
        probe_tool = {"name": "get_time", "description": "Get the time.", "parameters": _EMPTY_SCHEMA}
        messages = [ChatMessage(role="user", content="Call get_time now.")]
        try:
            with use_generation_context(
                GenerationContext(deadline=time.monotonic() + _PROBE_TIMEOUT_SECONDS, max_tokens=32)
            ):
                response = self._chat(messages, tools=[{"type": "function", "function": probe_tool}])
        except RequestRejectedError:
            return False
        except ModelError:
            return None
        return bool(self.get_tool_calls_from_response(response, error_on_no_tool_call=False))


def _serialize_messages(
    messages: Sequence[ChatMessage], step_format: JsonStepFormat | None
) -> list[dict[str, Any]]:
    """Convert and redact `messages`. A space is inserted in control tokens so that they stay plain text."""
    message_dicts = cast(list[dict[str, Any]], to_openai_message_dicts(messages))
    if step_format:
        message_dicts[-1]["content"] = step_format.rewrite_prompt(message_dicts[-1]["content"] or "")
    for message_dict in message_dicts:
        message_dict["content"] = _CONTROL_TOKEN.sub("< ", redact_secrets(message_dict["content"] or ""))
    return message_dicts


def _is_extension(text: str, streamed_text: str) -> bool:
    return len(text) > len(streamed_text) and text.startswith(streamed_text)


def _build_response(message: ChatMessage, text: str, streamed_text: str, raw: Any) -> ChatResponse:
    message.blocks = [
        TextBlock(text=text),
        *(block for block in message.blocks if block.block_type == "tool_call"),
    ]
    return ChatResponse(message=message, delta=text[len(streamed_text) :], raw=raw)
