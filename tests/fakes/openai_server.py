"""A fake server with the protocol differences of vLLM, llama-server, Ollama and DeepSeek."""

import json
import math
import re

from tests.fakes.server import FakeServer, Response

SERVER_KINDS = ("vllm", "llama-server", "ollama", "deepseek")
SUMMARY = "Four boards were enough for the shelf."
THINKING_TEXT = "Let me see. Action: skip_post might do."
IMMEDIATE_RETRY_HEADERS = {"retry-after-ms": "1"}

_MODEL_NAMES = {
    "vllm": "Qwen/Qwen3-8B",
    "llama-server": "qwen3.gguf",
    "ollama": "qwen3:8b",
    "deepseek": "deepseek-flash",
}
_OWNERS = {"vllm": "vllm", "llama-server": "llamacpp", "ollama": "library", "deepseek": "deepseek"}
_CONTEXT_LENGTH_ERRORS = {
    "vllm": {"message": "This model's maximum context length is exceeded.", "param": "input_tokens"},
    "llama-server": {"message": "request is too large", "type": "exceed_context_size_error"},
    "deepseek": {
        "message": "This model's maximum context length is exceeded.",
        "type": "invalid_request_error",
    },
}


def build_error_reply(status, message, **extra_fields):
    return Response(
        {"error": {"message": message, "code": status, **extra_fields}}, status, IMMEDIATE_RETRY_HEADERS
    )


def build_tool_call(name, **arguments):
    return {
        "id": f"call_{name}",
        "type": "function",
        "function": {"name": name, "arguments": json.dumps(arguments)},
    }


def format_stream_event(delta=None, finish_reason=None, **extra_fields):
    choices = [] if delta is None else [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
    chunk = {"id": "c1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": choices}
    return f"data: {json.dumps(chunk | extra_fields)}\n\n"


class ModelServer(FakeServer):
    """`script` queues replies: text, a message dict (with `finish_reason` if not "stop"), or any return value
    of `respond`. When it is empty, the server fills in the first reply template in the prompt.
    """

    def __init__(self, kind="vllm", *, key="", window=8192, tools=True):
        super().__init__()
        self.kind, self.key, self.window, self.tools = kind, key, window, tools
        self.prefix = "" if kind == "deepseek" else "/v1"
        self.base_url = self.url + self.prefix
        self.models = [_MODEL_NAMES[kind]]
        self.unknown_fields = {"reasoning_effort"} if kind == "deepseek" else set()
        self.script = []
        self.log_odds = lambda prompt: 2.0  # Of "Yes" over "No", by prompt text.
        self.logprobs_mode = "supported"  # Or "rejected" or "omitted".
        self.thinking_count = 0  # Replies generated with thinking enabled.

    @property
    def chat_requests(self):
        return [body for body in self._get_post_bodies() if "logprobs" not in body]

    @property
    def scoring_requests(self):
        return [body for body in self._get_post_bodies() if "logprobs" in body]

    def _get_post_bodies(self):
        return [request.json() for request in self.requests if request.method == "POST"]

    def respond(self, request):
        authorization = request.headers.get("Authorization", "")
        if self.key and authorization != f"Bearer {self.key}":
            return build_error_reply(401, f"Authentication fails, your key: {authorization} is invalid")
        if request.path == f"{self.prefix}/completions" and self.kind in ("vllm", "llama-server"):
            return self._validate_request(request.json()) or self._build_plain_completion(request.json())
        if request.path == f"{self.prefix}/chat/completions":
            return self._validate_request(request.json()) or self._build_completion(request.json())
        return (
            Response(self._build_get_responses()[request.path])
            if request.path in self._build_get_responses()
            else build_error_reply(404, "Not Found")
        )

    def _build_get_responses(self):
        window_fields = {"max_model_len": self.window} if self.kind == "vllm" else {}
        model_entries = [
            {"id": name, "owned_by": _OWNERS[self.kind], **window_fields} for name in self.models
        ]
        responses = {f"{self.prefix}/models": {"object": "list", "data": model_entries}}
        if self.kind == "llama-server":
            responses["/props"] = {
                "total_slots": 3,
                "default_generation_settings": {"n_ctx": self.window},
                "chat_template_caps": {"supports_tool_calls": self.tools},
            }
        if self.kind == "ollama":
            responses["/api/ps"] = {
                "models": [{"name": name, "context_length": self.window} for name in self.models]
            }
        return responses

    def _validate_request(self, body):
        prompt, format_type = (
            json.dumps(body.get("messages") or body["prompt"]),
            body.get("response_format", {}).get("type"),
        )
        if "logprobs" in body and self.logprobs_mode == "rejected":
            return build_error_reply(400, "logprobs is not supported for this model")
        if body.get("top_logprobs", 0) > 20:
            return build_error_reply(400, "top_logprobs must be between 0 and 20")
        if body["model"] not in self.models and self.kind != "llama-server":
            return build_error_reply(404, f"The model `{body['model']}` does not exist.")
        if rejected_fields := sorted(self.unknown_fields & set(body)):
            return build_error_reply(422, f"Unknown field {rejected_fields[0]} in {json.dumps(body)}")
        if self.kind == "deepseek" and format_type == "json_schema":
            return build_error_reply(400, "This response_format type is unavailable now")
        if self.kind == "deepseek" and format_type and "json" not in prompt.lower():
            return build_error_reply(400, "Prompt must contain the word 'json' to use 'response_format'")
        if body.get("tools") and not self.tools and self.kind in ("vllm", "ollama"):
            return build_error_reply(400, "This model does not support tools")
        if len(prompt) / 4 + body["max_tokens"] > self.window and self.kind != "ollama":
            return build_error_reply(400, **_CONTEXT_LENGTH_ERRORS[self.kind])
        return None

    def _is_thinking_enabled(self, body):
        disabled_by_template = body.get("chat_template_kwargs") == {"enable_thinking": False}
        disabled_by_effort = body.get("reasoning_effort") == "none"
        disabled_by_thinking = body.get("thinking") == {"type": "disabled"}
        return not {
            "vllm": disabled_by_template,
            "llama-server": disabled_by_template or disabled_by_effort,
            "ollama": disabled_by_effort,
            "deepseek": disabled_by_thinking,
        }[self.kind]

    def _build_logprobs(self, body):
        """llama-server uses the chat format for plain completions too."""
        is_chat = "messages" in body
        log_odds = self.log_odds(body["messages"][-1]["content"] if is_chat else body["prompt"])
        space, negative_logprob = "" if is_chat else " ", -math.log1p(math.exp(log_odds)) - 0.1
        logprobs = {f"{space}Yes": negative_logprob + log_odds, f"{space}No": negative_logprob}
        if is_chat and self._is_thinking_enabled(body):
            logprobs = {"<think>": 0.0}
        logprobs |= {f"token{index}": -20.0 - index for index in range(20)}
        top_pairs = sorted(logprobs.items(), key=lambda pair: -pair[1])[
            : body.get("top_logprobs", body["logprobs"])
        ]
        if self.logprobs_mode == "omitted":
            return None
        if self.kind == "vllm" and not is_chat:
            return {"tokens": [top_pairs[0][0]], "top_logprobs": [dict(top_pairs)]}
        entries = [{"token": token, "logprob": logprob} for token, logprob in top_pairs]
        return {"content": [entries[0] | {"top_logprobs": entries}]}

    def _build_plain_completion(self, body):
        if "logprobs" in body:
            return Response(
                {
                    "choices": [
                        {"text": " Yes", "finish_reason": "length", "logprobs": self._build_logprobs(body)}
                    ]
                }
            )
        text = self.script.pop(0).partition("\n")[0] if self.script else ""
        usage = {"prompt_tokens": 100, "completion_tokens": 10}
        return Response({"choices": [{"text": text, "finish_reason": "stop"}], "usage": usage})

    def _build_completion(self, body):
        if "logprobs" in body:
            message = {"role": "assistant", "content": "Yes"}
            return Response(
                {
                    "choices": [
                        {
                            "message": message,
                            "finish_reason": "length",
                            "logprobs": self._build_logprobs(body),
                        }
                    ]
                }
            )
        reply = self.script.pop(0) if self.script else self._fill_template(body)
        if not isinstance(reply, str | dict):
            return reply
        message = {"role": "assistant", **(reply if isinstance(reply, dict) else {"content": reply})}
        finish_reason = message.pop("finish_reason", "tool_calls" if "tool_calls" in message else "stop")
        if self._is_thinking_enabled(body):
            self.thinking_count += 1
            if self.kind == "vllm":
                message["content"] = f"<think>\n{THINKING_TEXT}\n</think>\n\n{message.get('content') or ''}"
            else:
                message["reasoning" if self.kind == "ollama" else "reasoning_content"] = THINKING_TEXT
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        if not body.get("stream"):
            choice = {"index": 0, "finish_reason": finish_reason, "message": message}
            return Response(
                {"id": "c1", "object": "chat.completion", "created": 1, "choices": [choice], "usage": usage}
            )
        content, calls = message.pop("content", None) or "", message.pop("tool_calls", [])
        deltas = [
            message,
            *({"content": content[offset : offset + 3]} for offset in range(0, len(content), 3)),
        ]
        if calls:  # All in one chunk, as Ollama sends them.
            deltas.append({"tool_calls": [{"index": index, **call} for index, call in enumerate(calls)]})
        events = [*map(format_stream_event, deltas), format_stream_event({}, finish_reason)]
        events += [format_stream_event(usage=usage)] if body.get("stream_options") else []
        return Response("".join(events) + "data: [DONE]\n\n", headers={"Content-Type": "text/event-stream"})

    def _fill_template(self, body):
        if body.get("tools") and self.tools:
            return {"content": None, "tool_calls": [build_tool_call(body["tools"][0]["function"]["name"])]}
        pattern = (
            r'^\{"thought".*' if "response_format" in body else r"^Thought: .*\nAction: .*\nAction Input: .*"
        )
        template_match = re.search(pattern, body["messages"][-1]["content"], re.M)
        return re.sub(r'"<[^"]*>"', json.dumps(SUMMARY), template_match[0]) if template_match else "Hello."
