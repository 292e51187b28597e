"""One new post: our agent, summary included, beside a stock ReActAgent on its shortest correct trace."""

import argparse
import asyncio
import json
import statistics
import time
from collections.abc import Sequence
from typing import Any

import torch
from llama_index.core.agent.workflow import ReActAgent
from llama_index.llms.huggingface import HuggingFaceLLM
from transformers import AutoModelForCausalLM, AutoTokenizer, LogitsProcessor

from benchmarks.rows import HEADER, Row
from blog_monitor.agent.decision import build_post_agent, decide_post
from blog_monitor.core.records import Post
from blog_monitor.models import FOUR_BIT_QUANTIZATION
from blog_monitor.models.torch_backend.llm import TorchLLM
from blog_monitor.models.torch_backend.loader import get_cpu_dtype, load_torch_model

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
FEED = "https://blog.example/atom.xml"
TEXTS = {
    "A first look at the new garden": (
        "The beds went in during March, and most of the seedlings survived the frost. The tomatoes are "
        "slow, but the beans have reached the top of their poles. Next year the whole plot gets a drip line."
    ),
    "Moving our queue to Postgres": (
        "We moved our job queue from Redis to Postgres last month. SKIP LOCKED made the workers simple, and "
        "throughput stayed at 4,000 jobs a second. Jobs now commit together with the data they refer to."
    ),
    "Why the build got slower": (
        "Our build took twice as long after a compiler upgrade. A profile showed that one header was parsed "
        "by every file in the project. Splitting it in three brought the time back to six minutes."
    ),
    "Notes on a week without a phone": (
        "I left my phone in a drawer for seven days. The first two were uncomfortable, and I got lost on the "
        "way to the dentist. By the weekend I had finished two novels and was sleeping an hour longer."
    ),
}
# The first post is a warm-up and is not timed.
POSTS = [
    Post(index, FEED, "A blog", title, f"https://blog.example/posts/{index}", text)
    for index, (title, text) in enumerate(TEXTS.items())
]


class ForcedTokensProcessor(LogitsProcessor):
    """Forces `generate` to emit `tokens`. Each costs its forward pass, as if the model had chosen it."""

    def __init__(self) -> None:
        self.tokens: list[int] = []

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        scores[:, self.tokens.pop(0)] = torch.inf
        return scores


async def time_stock_agent(model: Any, tokenizer: Any, post: Post) -> float:
    sent_links: list[str] = []

    def get_latest_blog_post(rss_url: str) -> str:
        """Get the blog's new post."""
        return f"Title: {post.title}\nLink: {post.link}"

    def send_all_notifications(post_title: str, post_link: str) -> str:
        """Tell the user about the post on every channel."""
        sent_links.append(post_link)
        return "Sent."

    arguments = json.dumps({"post_title": post.title, "post_link": post.link})
    processor = ForcedTokensProcessor()
    for reply in (
        f'Thought: I need the post.\nAction: get_latest_blog_post\nAction Input: {{"rss_url": "{FEED}"}}',
        f"Thought: I will send it.\nAction: send_all_notifications\nAction Input: {arguments}",
        "Thought: I am done.\nAnswer: Sent.",
    ):
        processor.tokens += [*tokenizer.encode(reply, add_special_tokens=False), tokenizer.eos_token_id]
    llm = HuggingFaceLLM(
        model=model,
        tokenizer=tokenizer,
        generate_kwargs={"do_sample": False, "logits_processor": [processor]},
    )
    agent = ReActAgent(llm=llm, tools=[get_latest_blog_post, send_all_notifications])
    start_time = time.perf_counter()
    await agent.run(f"Check {FEED}")
    seconds = time.perf_counter() - start_time
    if sent_links != [post.link] or processor.tokens:
        raise RuntimeError("The baseline did not follow the forced trace.")
    return seconds


async def time_post_agent(llm: TorchLLM, post: Post) -> float:
    llm._scheduler.set_limits(llm._scheduler.limits)  # Empties the KV cache, as before a check's first post.
    agent = build_post_agent(llm)
    start_time = time.perf_counter()
    decision = await decide_post(agent, post)
    seconds = time.perf_counter() - start_time
    if decision.by != "agent" or not json.loads(decision.steps[-1].action_input)["summary"]:
        raise RuntimeError(f"The agent wrote no summary: {decision.reason}")
    return seconds


def measure_speed(model_name: str = MODEL) -> list[Row]:
    tokenizer = AutoTokenizer.from_pretrained(model_name)
    dtype = torch.float16 if torch.cuda.is_available() else get_cpu_dtype()
    stock_model = AutoModelForCausalLM.from_pretrained(model_name, dtype=dtype, device_map="auto")
    llm = load_torch_model(model_name, FOUR_BIT_QUANTIZATION)

    async def time_both_agents() -> list[tuple[float, float]]:
        return [
            (await time_stock_agent(stock_model, tokenizer, post), await time_post_agent(llm, post))
            for post in POSTS
        ]

    mean_seconds = map(statistics.mean, zip(*asyncio.run(time_both_agents())[1:], strict=True))
    return [
        Row(f"One new post, {model_name.rpartition('/')[2]}", "Stock ReActAgent, no summary", *mean_seconds)
    ]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL)
    print(HEADER, *measure_speed(parser.parse_args(argv).model), sep="\n")
