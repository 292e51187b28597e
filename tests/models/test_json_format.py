import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from llama_index.core.agent.react.output_parser import ReActOutputParser

from blog_monitor.models.constraints import (
    AnswerSpec,
    ToolCallSpec,
    build_sentence_schema,
    format_step_instructions,
)
from blog_monitor.models.openai_backend.json_format import JsonStepFormat, strip_think_block

SEND_SPEC = ToolCallSpec(
    "send", {"link": {"const": "L"}, "summary": build_sentence_schema("the gist", 300)}, "Now."
)


def parse_arguments(step_format, **generated_arguments):
    reply = {"thought": "Now.", "action": "send", "action_input": generated_arguments}
    return (
        ReActOutputParser().parse(step_format.parse_reply(f"```json\n{json.dumps(reply)}\n```")).action_input
    )


def test_constants_are_restored_and_summary_is_one_sentence():
    generated_arguments = {
        "link": "elsewhere",
        "summary": "Dr. Wu built a shelf of four boards. Then she went on and",
        "x": 1,
    }
    assert parse_arguments(JsonStepFormat([SEND_SPEC]), **generated_arguments) == {
        "link": "L",
        "summary": "Dr. Wu built a shelf of four boards.",
    }


def test_json_instructions_replace_react_instructions():
    prompt = JsonStepFormat([SEND_SPEC]).rewrite_prompt(
        f"Text: Four boards.\n\n{format_step_instructions([SEND_SPEC])}\nIf in doubt, send."
    )
    assert prompt.startswith("Text: Four boards.\n\nReply with one JSON object:\n{")
    assert prompt.endswith("}\nIf in doubt, send.") and "Action:" not in prompt


def test_specs_of_same_tool_keep_their_constants():
    step_format = JsonStepFormat([ToolCallSpec("send", {"link": {"const": link}}) for link in "AB"])
    assert '"link": "B"' in step_format.rewrite_prompt("")
    assert parse_arguments(step_format, link="A") == {"link": "A"}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("<think>\nHm.\n</think>\n\nYes.", "Yes."),
        ("Hm.\n</think>\n\nYes.", "Yes."),
        ("<think>Hm, and", ""),
        ("The post is about <think> and </think> tags.", "The post is about <think> and </think> tags."),
    ],
)
def test_only_leading_think_block_is_removed(content, expected):
    assert strip_think_block(content) == expected


@given(st.text(max_size=30), st.booleans())
def test_partial_reply_is_prefix_of_full_reply(answer, escaped):
    step_format, content = (
        JsonStepFormat([AnswerSpec()]),
        json.dumps({"thought": "So.", "answer": answer}, ensure_ascii=escaped),
    )
    full_reply = step_format.parse_reply(content)
    assert full_reply == f"Thought: So.\nAnswer: {answer.strip()}"
    assert all(
        full_reply.startswith(step_format.parse_partial_reply(content[:end])) for end in range(len(content))
    )
