"""Splitting a reply into forced and generated text, and the instruction templates."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blog_monitor.agent.instructions import InstructionTemplate
from blog_monitor.agent.tracing import split_reply
from blog_monitor.models.constraints import (
    ToolCallSpec,
    build_sentence_schema,
    convert_json_reply,
    format_json_literal,
    format_step_instructions,
)

SKIP_SPEC = ToolCallSpec("skip", {"reason": {"const": "Dull."}})


def build_send_spec(title, thought=None):
    arguments = {"title": {"const": title}, "summary": build_sentence_schema("a summary", 99, "The post ")}
    return ToolCallSpec("send", arguments, thought)


def list_generated_text(reply, steps):
    segments = split_reply(reply, steps)
    assert "".join(segment.text for segment in segments) == reply
    return [segment.text for segment in segments if not segment.is_forced]


@given(st.text(), st.text(min_size=1))
def test_only_free_arguments_are_generated(title, text):
    arguments = {"title": title, "summary": f"The post {text}"}
    reply = convert_json_reply({"thought": "So.", "action": "send", "action_input": arguments})
    literal = format_json_literal(text)[1:-1]
    assert list_generated_text(reply, [build_send_spec(title, "So.")]) == [literal]
    assert list_generated_text(reply, [build_send_spec(title), SKIP_SPEC]) == ["So.", "send", literal]
    assert list_generated_text(reply, []) == [reply]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ('Thought: So.\nAction: skip\nAction Input: {"reason": "Dull."}', []),
        ('Thought: No.\nAction: skip\nAction Input: {"reason": "Long."}', ["No.", '"Long."']),
        ('Thought: So.\nAction: skip\nAction Input: {"reason": broken}', ['"reason": broken']),
        ("Nothing to do.", ["Nothing to do."]),
    ],
)
def test_text_that_violates_the_spec_is_generated(reply, expected):
    assert list_generated_text(reply, [ToolCallSpec("skip", SKIP_SPEC.arguments, "So.")]) == expected


@pytest.mark.parametrize(
    "steps", [[build_send_spec("{tool}", "So.")], [build_send_spec("{steps}"), SKIP_SPEC]]
)
def test_default_template_equals_text_that_server_backend_rewrites(steps):
    assert InstructionTemplate().render_steps(steps) == format_step_instructions(steps)


def test_template_may_contain_literal_braces():
    template = InstructionTemplate(one_step='Like {"a": 1} or {unknown}: {steps}', step="{tool}")
    assert template.render_steps([SKIP_SPEC]) == 'Like {"a": 1} or {unknown}: skip'
