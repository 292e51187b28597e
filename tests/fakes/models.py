"""Test models: a scripted LLM, a tiny random Qwen3 and a pre-quantized checkpoint."""

import asyncio
import json

from llama_index.core.base.llms.types import ChatMessage, ChatResponse, LLMMetadata
from llama_index.core.llms import CustomLLM

from blog_monitor.models.generation import build_usage

TEST_MODEL_ID = "HuggingFaceTB/SmolLM2-135M-Instruct"

QWEN3_CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n"
    "{% if enable_thinking is defined and enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}"
    "{% endif %}"
)


def format_tool_call(tool, **arguments):
    """Return a ReAct reply that calls `tool`."""
    return f"Thought: Next.\nAction: {tool}\nAction Input: {json.dumps(arguments, ensure_ascii=False)}"


class ScriptedLLM(CustomLLM):
    """Ignores the GenerationContext, as a server may, and raises when `replies` is exhausted.

    A reply is text, an exception to raise, or an async function of the messages that returns text.
    """

    replies: list
    prompts: list = []  # noqa: RUF012 (pydantic copies it)
    max_concurrency: int = 1

    @property
    def metadata(self):
        return LLMMetadata(model_name="scripted", is_chat_model=True, context_window=8192)

    async def achat(self, messages, **kwargs):
        self.prompts.append("\n".join(message.content for message in messages))
        reply = self.replies.pop(0)
        await asyncio.sleep(0)
        if isinstance(reply, BaseException):
            raise reply
        text = await reply(messages) if callable(reply) else reply
        return ChatResponse(message=ChatMessage(role="assistant", content=text), raw=build_usage(100, 10))

    async def astream_chat(self, messages, **kwargs):
        async def stream_response():
            response = await self.achat(messages)
            response.delta = response.message.content
            yield response

        return stream_response()

    def complete(self, prompt, formatted=False, **kwargs):
        raise NotImplementedError

    stream_complete = complete


def create_tiny_qwen3(directory, seed=0, tokenizer=None, vocabulary_size=None):
    """Save random weights with Qwen3's architecture, tokenizer class, padded vocabulary and sampling."""
    import torch
    from transformers import Qwen2Tokenizer, Qwen3Config, Qwen3ForCausalLM

    if tokenizer is None:
        tokenizer = Qwen2Tokenizer.from_pretrained(TEST_MODEL_ID)
        tokenizer.add_tokens(["<think>", "</think>"])
    tokenizer.chat_template = QWEN3_CHAT_TEMPLATE
    config = Qwen3Config(
        vocab_size=vocabulary_size or len(tokenizer) + 62,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=8,
        initializer_range=0.5,
        eos_token_id=tokenizer.eos_token_id,
    )
    torch.manual_seed(seed)
    model = Qwen3ForCausalLM(config)
    model.generation_config.update(do_sample=True, temperature=0.6, top_p=0.95, top_k=20)
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory


def create_quantized_checkpoint(directory, source=TEST_MODEL_ID):
    """Save a 4-bit bitsandbytes checkpoint with bfloat16 compute dtype, like unsloth's."""
    from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig

    config = BitsAndBytesConfig(
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
        bnb_4bit_compute_dtype="bfloat16",
    )
    model = AutoModelForCausalLM.from_pretrained(source, quantization_config=config, device_map="cpu")
    model.save_pretrained(directory)
    AutoTokenizer.from_pretrained(source).save_pretrained(directory)
    return directory
