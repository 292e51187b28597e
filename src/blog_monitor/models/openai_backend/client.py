"""HTTP client for one OpenAI-compatible server, and the mapping of its errors to ModelError."""

import re
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import openai
from requests.utils import DEFAULT_CA_BUNDLE_PATH

from blog_monitor.core.errors import ModelError
from blog_monitor.core.i18n import tr
from blog_monitor.core.redaction import mask_url_secrets, redact_secrets
from blog_monitor.core.text import truncate_to_width
from blog_monitor.models.errors import ModelConfigurationError, PromptTooLongError

PLACEHOLDER_API_KEY = "none"  # Without an explicit key, the libraries would send OPENAI_API_KEY.
MAX_RETRIES = 3

_TIMEOUT = openai.Timeout(120, connect=10)
_LOOPBACK_HOST = re.compile(r"localhost|127(\.\d+){3}|0\.0\.0\.0|::1")
_ALLOWED_HEADERS = {"host", "accept", "accept-encoding", "content-type", "content-length", "user-agent"}
_CONTEXT_LENGTH_ERROR = re.compile(r"context[ _](length|size|window)", re.I)


class RequestRejectedError(ModelError):
    """The server rejected the request body (HTTP 400 or 422)."""

    response_text = ""  # The redacted response body.


class EndpointNotFoundError(ModelConfigurationError):
    pass


@dataclass(frozen=True)
class Endpoint:
    base_url: str = field(repr=False)
    api_key: str = field(repr=False)

    @classmethod
    def parse_settings(cls, url: str, api_key: str) -> "Endpoint":
        if not re.fullmatch(r"https?://[^\s/?#]+(/\S*)?", url, re.I):
            value = truncate_to_width(redact_secrets(mask_url_secrets(url)), 80)
            raise ModelConfigurationError(
                tr(
                    f"BLOG_MONITOR_API_BASE ({value}) is not an HTTP URL. Example: http://localhost:8000/v1",
                    f"BLOG_MONITOR_API_BASE（{value}）不是有效的 HTTP URL。示例：http://localhost:8000/v1",
                )
            )
        if not re.fullmatch(r"[ -~]*", api_key):
            raise ModelConfigurationError(
                tr(
                    "BLOG_MONITOR_API_KEY contains a non-ASCII or control character. Copy it again.",
                    "BLOG_MONITOR_API_KEY 含有非 ASCII 字符或控制字符，请重新复制。",
                )
            )
        return cls(url.rstrip("/").removesuffix("/chat/completions"), api_key)

    def __str__(self) -> str:
        return mask_url_secrets(self.base_url)

    @asynccontextmanager
    async def open_client(self, retries: int = MAX_RETRIES) -> AsyncIterator[openai.AsyncOpenAI]:
        """Yield a client for one request, since connections are bound to an event loop.

        Client exceptions are converted to ModelError.
        """
        api_key = self.api_key or PLACEHOLDER_API_KEY
        http_client = openai.DefaultAsyncHttpxClient(
            verify=_create_ssl_context(),
            trust_env=not _LOOPBACK_HOST.fullmatch(urlsplit(self.base_url).hostname or ""),
            follow_redirects=False,
            event_hooks={"request": [_remove_extra_headers]},
        )
        try:
            async with openai.AsyncOpenAI(
                base_url=self.base_url,
                api_key=api_key,
                default_headers={"Authorization": f"Bearer {api_key}"},
                http_client=http_client,
                timeout=_TIMEOUT,
                max_retries=retries,
            ) as client:
                yield client
        except openai.APIStatusError as error:
            raise self._build_status_error(error.status_code, error.response.text, error.body) from None
        except openai.APIConnectionError:
            raise self.build_connection_error() from None
        except openai.APIError as error:  # An error event in a response stream.
            raise self._build_status_error(500, error.message, error.body) from None

    def build_connection_error(self) -> ModelError:
        return ModelError(
            tr(
                f"The model server at {self} is unreachable. Start it, or correct BLOG_MONITOR_API_BASE.",
                f"模型服务 {self} 无法连接。请启动它，或更正 BLOG_MONITOR_API_BASE。",
            )
        )

    def build_invalid_response_error(self) -> EndpointNotFoundError:
        return EndpointNotFoundError(
            tr(
                f"{self} is not an OpenAI-compatible API. Check BLOG_MONITOR_API_BASE; most end in /v1.",
                f"{self} 不是兼容 OpenAI 的接口。请检查 BLOG_MONITOR_API_BASE（通常以 /v1 结尾）。",
            )
        )

    def _build_status_error(self, status: int, text: str, body: object) -> ModelError:
        detail = truncate_to_width(
            redact_secrets(str(body.get("message", text) if isinstance(body, dict) else text)), 160
        )
        if status in (401, 403):
            return ModelConfigurationError(
                tr(
                    f"The model server at {self} rejected the API key. Check BLOG_MONITOR_API_KEY.",
                    f"模型服务 {self} 拒绝了密钥。请检查 BLOG_MONITOR_API_KEY。",
                )
            )
        if status == 402:
            return ModelConfigurationError(
                tr(f"The account at {self} has no balance. Top it up.", f"{self} 的账户余额不足，请充值。")
            )
        if status in (404, 405) or status < 400:
            return EndpointNotFoundError(
                tr(
                    f"The model server at {self} has no such model or path (HTTP {status}). "
                    "Check BLOG_MONITOR_MODEL and BLOG_MONITOR_API_BASE.",
                    f"模型服务 {self} 上没有这个模型或路径（HTTP {status}）。"
                    "请检查 BLOG_MONITOR_MODEL 和 BLOG_MONITOR_API_BASE。",
                )
            )
        if status == 413 or _CONTEXT_LENGTH_ERROR.search(text):
            return build_prompt_length_error()
        if status in (400, 422):
            error = RequestRejectedError(
                tr(
                    f"The model server at {self} rejected the request ({detail}). Check BLOG_MONITOR_MODEL.",
                    f"模型服务 {self} 拒绝了请求（{detail}）。请检查 BLOG_MONITOR_MODEL。",
                )
            )
            error.response_text = redact_secrets(text)
            return error
        return ModelError(
            tr(
                f"The model server at {self} is busy or failing (HTTP {status}: {detail}). Try again later.",
                f"模型服务 {self} 繁忙或出错（HTTP {status}：{detail}）。请稍后再试。",
            )
        )


def build_prompt_length_error() -> PromptTooLongError:
    return PromptTooLongError(
        tr(
            "The prompt does not fit the model server's context window. Start the server with a larger one.",
            "提示词超出了模型服务的上下文长度。请用更大的上下文长度启动服务。",
        )
    )


@cache  # Loading the CA bundle takes longer than many requests.
def _create_ssl_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.load_verify_locations(DEFAULT_CA_BUNDLE_PATH)
    return context


async def _remove_extra_headers(request: Any) -> None:
    """Remove the organization, project and custom headers that openai reads from OPENAI_* variables."""
    for name in set(request.headers) - _ALLOWED_HEADERS - {"authorization"}:
        del request.headers[name]
