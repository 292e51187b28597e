"""Backend-independent description of the steps that a model may generate next.

A list of `ToolCallSpec` and `AnswerSpec` objects is the input of

- `format_step_instructions`: the ReAct template for the prompt, usually appended to an observation;
- `grammar.build_grammar`: the grammar that constrains a local model to that template;
- `build_json_schema`: the equivalent for a server, whose reply `convert_json_reply` turns into ReAct text;
- `get_forced_reply`: the reply itself, if it is fully determined and needs no inference.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from blog_monitor.core.text import format_single_line

if TYPE_CHECKING:
    from llama_index.core.tools import BaseTool

Schema = Mapping[str, Any]

MAX_THOUGHT_LENGTH = 200
SENTENCE_PREFIX_KEY = "x-one-sentence"
TRUNCATION_MARK = "…"  # Appended to unconstrained text that a backend truncated.


@dataclass(frozen=True)
class ToolCallSpec:
    """A tool call. `arguments` maps each name to its JSON schema, in generation order.

    Use {"const": ...} for a fixed value, a non-empty {"enum": [...]} for a choice, and
    `build_sentence_schema` or `maxLength` for unconstrained text. `description` is the placeholder in the
    instructions.
    """

    tool: str
    arguments: Mapping[str, Schema] = field(default_factory=dict)
    thought: str | None = None  # A fixed line, or None to let the model generate one.
    optional: frozenset[str] = frozenset()  # Names of optional arguments.

    @classmethod
    def from_tool(cls, tool: "BaseTool", thought: str | None = None, **overrides: Schema) -> "ToolCallSpec":
        """Build a spec from the schema of `tool`. `overrides` replaces the schemas of matching arguments."""
        schema = tool.metadata.get_parameters_dict()
        definitions = {"$defs": schema["$defs"]} if "$defs" in schema else {}
        properties = schema.get("properties", {})
        arguments = {name: overrides.get(name) or {**properties[name], **definitions} for name in properties}
        optional = frozenset(properties) - set(schema.get("required", ())) - set(overrides)
        return cls(tool.metadata.get_name(), arguments, thought, optional)


@dataclass(frozen=True)
class AnswerSpec:
    """The final answer: fixed `text`, or unconstrained text of at most `max_length` characters."""

    thought: str | None = None
    text: str | None = None
    max_length: int = 2000
    single_line: bool = False


AllowedSteps = Sequence[ToolCallSpec | AnswerSpec]


def build_sentence_schema(description: str, max_length: int, prefix: str = "") -> Schema:
    """Return a schema for one sentence that starts with `prefix`.

    A value of `max_length` characters, or one that ends in TRUNCATION_MARK, was truncated.
    """
    return {
        "type": "string",
        "description": description,
        "maxLength": max_length,
        SENTENCE_PREFIX_KEY: prefix,
    }


def format_json_literal(value: object) -> str:
    """Serialize `value`, escaping `<` (control tokens) and unprintables (absent from some vocabularies)."""
    text = json.dumps(value, ensure_ascii=False).replace("<", "\\u003c")
    return "".join(
        character if character.isprintable() else json.dumps(character)[1:-1] for character in text
    )


def format_step_prefix(step: ToolCallSpec | AnswerSpec, thought: str) -> str:
    """Return the start of a reply, up to its arguments or answer."""
    return f"Thought: {thought}" + format_step_header(step)


def format_step_header(step: ToolCallSpec | AnswerSpec) -> str:
    return f"\nAction: {step.tool}\nAction Input:" if isinstance(step, ToolCallSpec) else "\nAnswer:"


def format_step_instructions(steps: AllowedSteps) -> str:
    header = "Reply with exactly these lines:" if len(steps) == 1 else "Reply in exactly one of these ways:"
    return header + "\n" + "\nor\n".join(map(_format_step, steps))


def get_forced_reply(steps: AllowedSteps) -> str | None:
    if len(steps) != 1 or steps[0].thought is None:
        return None
    step = steps[0]
    if isinstance(step, AnswerSpec):
        return None if step.text is None else _format_step(step)
    is_fixed = not step.optional and all("const" in schema for schema in step.arguments.values())
    return _format_step(step) if is_fixed else None


def build_json_schema(steps: AllowedSteps) -> dict[str, Any]:
    """Return a schema for {"thought", "action", "action_input"} or {"thought", "answer"} objects."""
    alternatives: list[dict[str, Any]] = []
    definitions: dict[str, Any] = {}
    for step in steps:
        properties = {"thought": _build_text_schema(step.thought, MAX_THOUGHT_LENGTH)}
        if isinstance(step, AnswerSpec):
            properties["answer"] = _build_text_schema(step.text, step.max_length)
        else:
            arguments = {name: dict(schema) for name, schema in step.arguments.items()}
            for schema in arguments.values():
                schema.pop(SENTENCE_PREFIX_KEY, None)
                definitions |= schema.pop("$defs", {})
            properties |= {
                "action": {"const": step.tool},
                "action_input": build_object_schema(arguments, step.optional),
            }
        alternatives.append(build_object_schema(properties))
    root_schema = alternatives[0] if len(alternatives) == 1 else {"anyOf": alternatives}
    return {**root_schema, "$defs": definitions} if definitions else root_schema


def convert_json_reply(reply: Mapping[str, Any]) -> str:
    """Convert an object that matches `build_json_schema` to ReAct text, or raise KeyError."""
    # The ReAct parser acts on "Action:" and "Answer:" even in the middle of a thought.
    thought = format_single_line(str(reply.get("thought", "")).replace(":", " ")) or "-"
    if "action" in reply:
        arguments = format_json_literal(reply.get("action_input") or {})
        return f"{format_step_prefix(ToolCallSpec(reply['action']), thought)} {arguments}"
    return f"{format_step_prefix(AnswerSpec(), thought)} {reply['answer']}"


def _format_step(step: ToolCallSpec | AnswerSpec) -> str:
    prefix = format_step_prefix(step, step.thought or "<one short line>")
    if isinstance(step, AnswerSpec):
        return f"{prefix} {step.text or '<your answer>'}"
    return f"{prefix} {format_argument_template(step)}"


def format_argument_template(step: ToolCallSpec) -> str:
    pairs = (
        f"{format_json_literal(name)}: {format_placeholder(name, schema)}"
        for name, schema in step.arguments.items()
    )
    return f"{{{', '.join(pairs)}}}"


def format_placeholder(name: str, schema: Schema) -> str:
    if "const" in schema:
        return format_json_literal(schema["const"])
    if "enum" in schema:
        return " | ".join(map(format_json_literal, schema["enum"]))
    label = f"<{schema.get('description', name)}>"
    return f'"{label}"' if schema.get("type") == "string" else label


def _build_text_schema(fixed_text: str | None, max_length: int) -> dict[str, Any]:
    return {"type": "string", "maxLength": max_length} if fixed_text is None else {"const": fixed_text}


def build_object_schema(
    properties: Mapping[str, Schema], optional: frozenset[str] = frozenset()
) -> dict[str, Any]:
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
