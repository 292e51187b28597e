"""Conversion of the allowed steps to a JSON request format, and of the JSON reply to ReAct text.

A server generates every token, including constant ones. Constant arguments, such as a post's title and link,
are therefore omitted from the schema and restored in the reply.
"""

import json
import re
from dataclasses import replace
from typing import Any

from pydantic_core import from_json

from blog_monitor.core.text import find_sentence_ends, get_first_sentence
from blog_monitor.models.constraints import (
    SENTENCE_PREFIX_KEY,
    AllowedSteps,
    AnswerSpec,
    Schema,
    ToolCallSpec,
    build_json_schema,
    convert_json_reply,
    format_json_literal,
    format_placeholder,
    format_step_instructions,
)

_MAX_SCHEMA_STRING_LENGTH = 1000  # llama-server cannot build the grammar for a maxLength of 2,000.
_THINK_BLOCK = re.compile(
    r"\A\s*<think>.*?(?:</think>|\Z)\s*|\A(?:(?!<think>).)*?^</think>\s*$\s*", re.S | re.M
)
_JSON_START = re.compile(r"\s*(?:```(?:json)?\s*)?(?=\{)")


def strip_think_block(content: str) -> str:
    """Remove a leading <think> block. If the chat template opens it, only the closing tag is present."""
    return "" if "<think>".startswith(content.strip()) else _THINK_BLOCK.sub("", content, count=1).lstrip()


class JsonStepFormat:
    def __init__(self, steps: AllowedSteps) -> None:
        self.steps = steps
        calls = [step for step in steps if isinstance(step, ToolCallSpec)]
        tool_names = [call.tool for call in calls]
        # If two specs share a tool, their constant arguments distinguish them and must stay in the schema.
        self._specs_by_tool = {call.tool: call for call in calls if tool_names.count(call.tool) == 1}
        self._request_steps = [self._omit_constants(step) for step in steps]

    def build_schema(self) -> dict[str, Any]:
        schema: dict[str, Any] = json.loads(
            json.dumps(build_json_schema(self._request_steps)), object_hook=_remove_large_max_length
        )
        return schema

    def rewrite_prompt(self, prompt: str) -> str:
        """Replace the ReAct instructions in `prompt` with JSON ones; the model never sees the schema."""
        json_instructions = "Reply with one JSON object:\n" + "\nor\n".join(
            map(_format_json_template, self._request_steps)
        )
        head, separator, tail = prompt.rpartition(format_step_instructions(self.steps))
        return head + json_instructions + tail if separator else f"{prompt}\n\n{json_instructions}"

    def parse_reply(self, content: str) -> str:
        """Return ReAct text, or "" if `content` is invalid. Non-JSON text is left to the ReAct parser."""
        if not self.steps or not (json_start := _JSON_START.match(content)):
            return content.partition("\nObservation:")[0].strip() if self.steps else content.strip()
        try:
            reply, _ = json.JSONDecoder(strict=False).raw_decode(content, json_start.end())
            return convert_json_reply(self._restore_constants(reply))
        except (ValueError, KeyError, TypeError, AttributeError):
            return ""

    def parse_partial_reply(self, content: str) -> str:
        """Return the displayable part of an incomplete reply: plain text or an answer, never a tool call."""
        if not self.steps:
            return content.rstrip()
        if not (json_start := _JSON_START.match(content)):
            return self.parse_reply(content) if "\nAnswer:" in content else ""
        try:
            reply = from_json(content[json_start.end() :], allow_partial="trailing-strings")
            return (
                convert_json_reply(self._restore_constants(reply))
                if "answer" in reply and "action" not in reply
                else ""
            )
        except (ValueError, TypeError):
            return ""

    def _omit_constants(self, step: ToolCallSpec | AnswerSpec) -> ToolCallSpec | AnswerSpec:
        if isinstance(step, AnswerSpec) or step.tool not in self._specs_by_tool:
            return step
        arguments = {
            name: _forbid_placeholder(schema)
            for name, schema in step.arguments.items()
            if "const" not in schema
        }
        return replace(step, arguments=arguments)

    def _restore_constants(self, reply: dict[str, Any]) -> dict[str, Any]:
        if not reply.get("action"):
            answer = reply["answer"]
            if not isinstance(answer, str):
                raise TypeError
            return {"thought": reply.get("thought", ""), "answer": answer.strip()}
        if not (call := self._specs_by_tool.get(reply["action"])):
            return reply
        generated_arguments = reply.get("action_input") or {}
        schemas = {
            name: schema
            for name, schema in call.arguments.items()
            if "const" in schema or name in generated_arguments
        }
        return {
            **reply,
            "action_input": {
                name: _resolve_argument(schema, generated_arguments.get(name))
                for name, schema in schemas.items()
            },
        }


def _forbid_placeholder(schema: Schema) -> Schema:
    """Forbid a leading "<": a small model otherwise copies the "<one sentence>" placeholder."""
    if SENTENCE_PREFIX_KEY not in schema:
        return schema
    prefix = schema[SENTENCE_PREFIX_KEY]
    pattern = rf'^{prefix}[^<."\\\n][^"\\\n]{{0,{schema["maxLength"] - len(prefix) - 1}}}$'
    return {"type": "string", "description": schema["description"], "pattern": pattern}


def _resolve_argument(schema: Schema, value: object) -> object:
    if "const" in schema:
        return schema["const"]
    if not (SENTENCE_PREFIX_KEY in schema and isinstance(value, str)):
        return value
    # A JSON schema cannot limit a string to one sentence.
    line = " ".join(value.split())
    sentence = get_first_sentence(line)
    return sentence if len(sentence) in find_sentence_ends(line) else line


def _remove_large_max_length(schema: dict[str, Any]) -> dict[str, Any]:
    if isinstance(schema.get("maxLength"), int) and schema["maxLength"] > _MAX_SCHEMA_STRING_LENGTH:
        del schema["maxLength"]
    return schema


def _format_json_template(step: ToolCallSpec | AnswerSpec) -> str:
    thought = '"thought": ' + (
        format_json_literal(step.thought) if step.thought else _quote_placeholder("one short line")
    )
    if isinstance(step, AnswerSpec):
        answer = format_json_literal(step.text) if step.text else _quote_placeholder("your answer")
        return f'{{{thought}, "answer": {answer}}}'
    arguments = ", ".join(
        f"{format_json_literal(name)}: {format_placeholder(name, schema)}"
        for name, schema in step.arguments.items()
    )
    return f'{{{thought}, "action": {format_json_literal(step.tool)}, "action_input": {{{arguments}}}}}'


def _quote_placeholder(description: str) -> str:
    return f'"<{description}>"'
