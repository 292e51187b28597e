"""Models with the architecture and vocabulary of Qwen3 and random weights."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from tokenizers import Regex, decoders, pre_tokenizers
from transformers import AutoModelForCausalLM, BitsAndBytesConfig, PreTrainedTokenizerFast, Qwen3Config
from transformers.convert_slow_tokenizer import TikTokenConverter

from blog_monitor.models import FOUR_BIT_QUANTIZATION
from tests.fakes.models import QWEN3_CHAT_TEMPLATE

_QWEN3_SPLIT_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# Large embeddings make each token depend mostly on the previous one. Otherwise random weights soon repeat a
# token, and the reply ends as a loop.
_EMBEDDING_STANDARD_DEVIATION = 30


def build_qwen3_8b_config(**overrides: Any) -> Qwen3Config:
    sizes = {"vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 12288, "num_hidden_layers": 36}
    sizes |= {"num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128}
    return Qwen3Config(**sizes | overrides)


def create_qwen3_tokenizer(corpora: Path) -> Any:
    converter = TikTokenConverter(str(corpora / "qwen3" / "qwen.tiktoken"), _QWEN3_SPLIT_PATTERN)
    backend = converter.tokenizer()
    backend.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(_QWEN3_SPLIT_PATTERN), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    backend.add_tokens(["<think>", "</think>"])
    return PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<|im_end|>", chat_template=QWEN3_CHAT_TEMPLATE
    )


def create_qwen3_8b_checkpoint(directory: Path, corpora: Path) -> Path:
    """Save an NF4 checkpoint that requests bfloat16 compute, like unsloth's. Needs a GPU with 20 GB."""
    tokenizer = create_qwen3_tokenizer(corpora)
    config = build_qwen3_8b_config(eos_token_id=tokenizer.eos_token_id)
    quantization_config = BitsAndBytesConfig(
        **{**FOUR_BIT_QUANTIZATION, "bnb_4bit_compute_dtype": "bfloat16"}
    )
    torch.manual_seed(0)
    with torch.device("cuda"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    torch.nn.init.normal_(model.get_input_embeddings().weight, std=_EMBEDDING_STANDARD_DEVIATION)
    with TemporaryDirectory() as unquantized_directory:
        model.save_pretrained(unquantized_directory)
        del model
        model = AutoModelForCausalLM.from_pretrained(
            unquantized_directory, quantization_config=quantization_config, device_map={"": 0}
        )
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    del model
    torch.cuda.empty_cache()
    return directory
