"""Compilation of the allowed steps to an llguidance grammar, in its Lark dialect."""

import json

from blog_monitor.models.constraints import (
    MAX_THOUGHT_LENGTH,
    SENTENCE_PREFIX_KEY,
    TRUNCATION_MARK,
    AllowedSteps,
    AnswerSpec,
    Schema,
    ToolCallSpec,
    format_json_literal,
    format_step_header,
)

# A period after a short capitalized word may end an abbreviation, so it does not end the sentence.
_SECOND_SENTENCE = r".*(( [a-z]{3,}|[A-Za-z]{5}|[0-9)])[.!?] |[。！？].).*"
# A length bound here would exceed the lexer's limits, so the decoder's token limit bounds a sentence.
_SENTENCE = rf'/[^"\\\x00-\x20<.]([^"\\\x00-\x1f]|\\")*[.!?。！？{TRUNCATION_MARK}]/ & ~/{_SECOND_SENTENCE}/'
# No colons: the ReAct parser matches "Action:" and "Answer:" at any position.
_THOUGHT = rf"/[^\s:][^\n:]{{0,{MAX_THOUGHT_LENGTH - 1}}}/"
_JSON_OPTIONS = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


def build_grammar(steps: AllowedSteps) -> str:
    rules = [f"THOUGHT: {_THOUGHT}"]

    def add_terminal(pattern: str) -> str:
        rules.append(f"TEXT{len(rules)}: {pattern}")
        return rules[-1].partition(":")[0]

    def build_value_rule(schema: Schema) -> str:
        if "const" in schema or "enum" in schema:
            values = [schema["const"]] if "const" in schema else schema["enum"]
            return _join_alternatives(
                [_quote_terminal(" " + format_json_literal(option)) for option in values]
            )
        if SENTENCE_PREFIX_KEY in schema:
            prefix = _quote_terminal(' "' + schema[SENTENCE_PREFIX_KEY])
            return add_terminal(rf'{prefix} ({_SENTENCE}) "\""')
        rules.append(f"value{len(rules)}: %json {json.dumps({**schema, 'x-guidance': _JSON_OPTIONS})}")
        return '" " ' + rules[-1].partition(":")[0]

    def build_body_rule(step: ToolCallSpec | AnswerSpec) -> str:
        if isinstance(step, ToolCallSpec):
            pairs = {
                name: f"{_quote_terminal(format_json_literal(name) + ':')} {build_value_rule(schema)}"
                for name, schema in step.arguments.items()
            }
            return f'" {{" {_build_members_rule(pairs, step.optional)} "}}"'
        if step.text is not None:
            return _quote_terminal(" " + step.text)
        character = r"[^\n]" if step.single_line else r"(.|\n)"
        return add_terminal(rf"/ [^\s]{character}{{0,{step.max_length - 1}}}/")

    alternatives = [f"{_build_prefix_rule(step)} {build_body_rule(step)}" for step in steps]
    return "\n".join([f"start: {_join_alternatives(alternatives)}", *rules])


def _build_prefix_rule(step: ToolCallSpec | AnswerSpec) -> str:
    thought = "THOUGHT" if step.thought is None else _quote_terminal(step.thought)
    return f'"Thought: " {thought} {_quote_terminal(format_step_header(step))}'


def _build_members_rule(pairs: dict[str, str], optional: frozenset[str]) -> str:
    """Return a rule for the comma-separated `pairs`, in order, where those in `optional` may be absent."""
    names, alternatives = list(pairs), []
    for index, first_name in enumerate(names):
        remaining_rules = (f'(", " {pairs[name]}){"?" * (name in optional)}' for name in names[index + 1 :])
        alternatives.append(" ".join([pairs[first_name], *remaining_rules]))
        if first_name not in optional:
            return _join_alternatives(alternatives)
    return _join_alternatives(alternatives) + "?" if alternatives else ""


def _quote_terminal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _join_alternatives(alternatives: list[str]) -> str:
    return f"({' | '.join(alternatives)})"
