"""Selection of optional request fields, excluding those that the server has rejected."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from blog_monitor.models.openai_backend.json_format import JsonStepFormat

DISABLE_THINKING_FIELDS = {
    "chat_template_kwargs": {"enable_thinking": False},  # vLLM and llama-server
    "reasoning_effort": "none",  # Ollama
    "thinking": {"type": "disabled"},  # DeepSeek
}
_OPTIONAL_FIELDS = (*DISABLE_THINKING_FIELDS, "stream_options", "parallel_tool_calls", "tool_choice", "stop")
LOGPROBS_FIELD = "logprobs"
_FORMAT_ERROR_PATTERN = r"response_format|json.?schema|json_object|grammar"


@dataclass
class RequestFieldPolicy:
    rejected_fields: set[str] = field(default_factory=set)  # Field names and response_format types.
    supports_tool_calls: bool | None = None

    def build_fields(self, step_format: JsonStepFormat, overrides: Mapping[str, Any]) -> dict[str, Any]:
        default_fields: dict[str, Any] = dict(DISABLE_THINKING_FIELDS)
        if step_format.steps and "json_schema" not in self.rejected_fields:
            schema = {"name": "step", "schema": step_format.build_schema()}
            default_fields["response_format"] = {"type": "json_schema", "json_schema": schema}
        elif step_format.steps and "json_object" not in self.rejected_fields:
            default_fields["response_format"] = {"type": "json_object"}
        elif step_format.steps:
            default_fields["stop"] = ["\nObservation:"]
        fields = {**default_fields, **overrides}
        return {
            name: value
            for name, value in fields.items()
            if value is not None and name not in self.rejected_fields
        }

    def disable_rejected_field(self, sent_fields: Mapping[str, Any], response_text: str) -> bool:
        """Disable the first field that `response_text` names; the rest of it may quote the whole request.

        Only `sent_fields` are candidates, so concurrent rejections disable one field. Return whether a field
        was named.
        """
        patterns = {name: rf"\b{name}\b" for name in _OPTIONAL_FIELDS if name in sent_fields}
        if LOGPROBS_FIELD in sent_fields:
            patterns[LOGPROBS_FIELD] = "logprobs"  # Also matches top_logprobs.
        if "response_format" in sent_fields:
            patterns[sent_fields["response_format"]["type"]] = _FORMAT_ERROR_PATTERN
        matches = {name: re.search(pattern, response_text, re.I) for name, pattern in patterns.items()}
        match_positions = sorted((match.start(), name) for name, match in matches.items() if match)
        self.rejected_fields.update(name for _, name in match_positions[:1])
        return bool(match_positions)
