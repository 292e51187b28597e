"""Discovery of a server's model name, context window and concurrency."""

import asyncio
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from blog_monitor.core.errors import ModelError
from blog_monitor.core.i18n import tr
from blog_monitor.core.text import truncate_to_width
from blog_monitor.models.errors import ModelConfigurationError
from blog_monitor.models.openai_backend.client import MAX_RETRIES, Endpoint, EndpointNotFoundError

QUERY_TIMEOUT_SECONDS = 15
_VLLM_MAX_CONCURRENCY = 16  # vLLM batches concurrent requests.
_OLLAMA_CONTEXT_WINDOW = 4096


@dataclass(frozen=True)
class ServerCapabilities:
    endpoint: Endpoint
    model_name: str
    context_window: int = 8192
    max_concurrency: int = 4
    truncates_silently: bool = False  # Ollama drops the start of a long prompt without an error.
    has_plain_completions: bool = False  # Ollama applies the chat template to them as well.
    supports_tool_calls: bool | None = None  # None if unknown until probed.


async def fetch_capabilities(endpoint: Endpoint, model_name: str) -> ServerCapabilities:
    """Query the server. Only `model_name` "auto" requires /models, which some gateways lack."""
    is_auto = model_name.lower() == "auto"
    try:
        endpoint, models_by_id = await _list_models(endpoint, MAX_RETRIES if is_auto else 0)
    except ModelError:
        if is_auto:
            raise
        return ServerCapabilities(endpoint, model_name)
    capabilities = ServerCapabilities(
        endpoint, _get_single_model(endpoint, list(models_by_id)) if is_auto else model_name
    )
    # llama-server accepts any model name.
    entry: dict[str, Any] = models_by_id.get(capabilities.model_name) or next(iter(models_by_id.values()), {})
    try:
        return await _fetch_server_details(capabilities, entry)
    except (ModelError, KeyError, TypeError, ValueError):
        return capabilities


async def _list_models(endpoint: Endpoint, retries: int) -> tuple[Endpoint, dict[str, Any]]:
    try:
        response = await _get_json(endpoint, "/models", retries)
        return endpoint, {str(entry["id"]): entry for entry in response["data"] or ()}
    except (EndpointNotFoundError, KeyError, TypeError):
        if urlsplit(endpoint.base_url).path:
            raise endpoint.build_invalid_response_error() from None
    return await _list_models(replace(endpoint, base_url=f"{endpoint.base_url}/v1"), retries)


def _get_single_model(endpoint: Endpoint, model_names: list[str]) -> str:
    if len(model_names) == 1:
        return model_names[0]
    if not model_names:
        raise ModelConfigurationError(
            tr(
                f"The model server at {endpoint} has no model. Load one there.",
                f"模型服务 {endpoint} 上没有模型，请先加载一个。",
            )
        )
    name_list = truncate_to_width(", ".join(model_names), 300)
    raise ModelConfigurationError(
        tr(
            f"The model server at {endpoint} has several models. "
            f"Set BLOG_MONITOR_MODEL to one of: {name_list}",
            f"模型服务 {endpoint} 上有多个模型，请把 BLOG_MONITOR_MODEL 设为其中之一：{name_list}",
        )
    )


async def _fetch_server_details(
    capabilities: ServerCapabilities, entry: dict[str, Any]
) -> ServerCapabilities:
    root_url = capabilities.endpoint.base_url.removesuffix("/v1")
    if entry["owned_by"] == "vllm":
        return replace(
            capabilities,
            context_window=int(entry["max_model_len"]),
            max_concurrency=_VLLM_MAX_CONCURRENCY,
            has_plain_completions=True,
        )
    if entry["owned_by"] == "llamacpp":
        properties = await _get_json(capabilities.endpoint, f"{root_url}/props")
        return replace(
            capabilities,
            context_window=int(properties["default_generation_settings"]["n_ctx"])
            or capabilities.context_window,
            max_concurrency=max(1, int(properties["total_slots"])),
            has_plain_completions=True,
            supports_tool_calls=properties.get("chat_template_caps", {}).get("supports_tool_calls"),
        )
    # Ollama model names end in a tag. It reports context_length only for a loaded model.
    if ":" in entry["id"]:
        loaded_models = (await _get_json(capabilities.endpoint, f"{root_url}/api/ps"))["models"] or ()
        context_windows = {
            model["name"].removesuffix(":latest"): model.get("context_length") for model in loaded_models
        }
        context_window = (
            context_windows.get(capabilities.model_name.removesuffix(":latest")) or _OLLAMA_CONTEXT_WINDOW
        )
        # Ollama serves one request at a time by default, and queueing counts against a post's timeout.
        return replace(
            capabilities, context_window=int(context_window), max_concurrency=2, truncates_silently=True
        )
    return capabilities


async def _get_json(endpoint: Endpoint, path: str, retries: int = 0) -> Any:
    try:
        async with asyncio.timeout(QUERY_TIMEOUT_SECONDS), endpoint.open_client(retries) as client:
            return await client.get(path, cast_to=object)
    except TimeoutError:
        raise endpoint.build_connection_error() from None
    except ValueError:
        raise endpoint.build_invalid_response_error() from None
