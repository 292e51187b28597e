"""One completion request, bounded by the run's deadline."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Mapping
from typing import Any

from openai.lib.streaming.chat import ChatCompletionStreamState

from blog_monitor.models.generation import GenerationContext, ModelTimeoutError
from blog_monitor.models.openai_backend.client import Endpoint

MAX_REQUEST_SECONDS = 600  # Applies to a run without a deadline.


async def request_completion(
    endpoint: Endpoint,
    model_name: str,
    messages: Any,
    fields: Mapping[str, Any],
    generation_context: GenerationContext,
) -> AsyncGenerator[Any, None]:
    """Yield a snapshot of the completion for each chunk, or one if not streaming. Each has a message."""
    request_deadline = time.monotonic() + MAX_REQUEST_SECONDS

    async def await_with_deadline(awaitable: Awaitable[Any]) -> Any:
        """The client's timeout is per read, so it never fires on a slow, continuous response."""
        try:
            return await asyncio.wait_for(
                awaitable,
                min(generation_context.get_remaining_seconds(), request_deadline - time.monotonic()),
            )
        except TimeoutError:
            raise ModelTimeoutError from None

    stream = bool(fields.get("stream"))
    async with endpoint.open_client() as client:
        try:
            response = await await_with_deadline(
                client.chat.completions.create(
                    model=model_name, messages=messages, stream=stream, extra_body=fields
                )
            )
            if not stream:
                if not isinstance(response.choices[0].message.content, str | None):
                    raise endpoint.build_invalid_response_error()
                yield response
                return
            state, finished = ChatCompletionStreamState[Any](), False
            while chunk := await await_with_deadline(anext(response, None)):
                if chunk.choices or finished:  # Token usage arrives after the last choice.
                    chunk.choices = chunk.choices or []
                    state.handle_chunk(chunk)
                    finished = bool(state.current_completion_snapshot.choices[0].finish_reason)
                    yield state.current_completion_snapshot
            if not finished:
                raise endpoint.build_connection_error()
        # openai does not validate responses.
        except (AttributeError, LookupError, TypeError, ValueError):
            raise endpoint.build_invalid_response_error() from None


async def request_json_completion(
    endpoint: Endpoint, path: str, body: Mapping[str, Any], generation_context: GenerationContext
) -> dict[str, Any]:
    """Return the unparsed response of a chat or plain completion. Its first choice is a dict."""
    timeout_seconds = min(generation_context.get_remaining_seconds(), MAX_REQUEST_SECONDS)
    try:
        async with asyncio.timeout(timeout_seconds), endpoint.open_client() as client:
            response: Any = await client.post(path, body=body, cast_to=object)
        if isinstance(response["choices"][0], dict):
            return dict(response)
    except TimeoutError:
        raise ModelTimeoutError from None
    except (LookupError, TypeError, ValueError):
        pass
    raise endpoint.build_invalid_response_error()
