"""Random weights with Qwen3's real vocabulary, whose tokens merge quotes, newlines and CJK differently."""

import pytest

from blog_monitor.agent import decision
from blog_monitor.models import load_model, release_models
from blog_monitor.settings import load_settings
from tests.fakes.models import create_tiny_qwen3
from tests.support.dependability import POSTS, create_check_environment, find_delivery_violations

pytestmark = pytest.mark.model

# In ID order, from 151643.
ADDED_TOKENS = [
    *("<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|object_ref_start|>", "<|object_ref_end|>"),
    *("<|box_start|>", "<|box_end|>", "<|quad_start|>", "<|quad_end|>", "<|vision_start|>", "<|vision_end|>"),
    *("<|vision_pad|>", "<|image_pad|>", "<|video_pad|>", "<tool_call>", "</tool_call>", "<|fim_prefix|>"),
    *("<|fim_middle|>", "<|fim_suffix|>", "<|fim_pad|>", "<|repo_name|>", "<|file_sep|>", "<tool_response>"),
    *("</tool_response>", "<think>", "</think>"),
]
SPECIAL_TOKEN_COUNT = 14
OUTPUT_ROW_COUNT = 151_936


@pytest.fixture
def llm(corpora, tmp_path, monkeypatch):
    from transformers import Qwen2Tokenizer
    from transformers.convert_slow_tokenizer import TikTokenConverter

    if not (path := corpora / "qwen3" / "qwen.tiktoken").is_file():
        pytest.skip(f"{path} is absent")
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", "")
    vocabulary, merges = TikTokenConverter().extract_vocab_merges_from_model(str(path))
    tokenizer = Qwen2Tokenizer(vocab=vocabulary, merges=merges)
    tokenizer.add_tokens(ADDED_TOKENS[:SPECIAL_TOKEN_COUNT], special_tokens=True)
    tokenizer.add_tokens(ADDED_TOKENS[SPECIAL_TOKEN_COUNT:])
    tokenizer.eos_token = "<|im_end|>"
    assert tokenizer.convert_tokens_to_ids(["<|im_end|>", "</think>"]) == [151_645, 151_668]
    directory = create_tiny_qwen3(tmp_path / "qwen3", tokenizer=tokenizer, vocabulary_size=OUTPUT_ROW_COUNT)
    yield load_model(load_settings(model=str(directory)))
    release_models()


def test_edge_case_posts_are_delivered(llm, monkeypatch):
    monkeypatch.setattr(decision, "_MAX_REPLY_TOKENS", 25)  # Random weights always reach the limit.
    with create_check_environment(llm) as environment:
        violations = {
            title: find_delivery_violations(environment, title, text) for title, text in POSTS["varied"]
        }
    assert {title: names for title, names in violations.items() if names} == {}
