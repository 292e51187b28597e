"""Times the agent on the posts in a JSON job from stdin, with whichever source tree is on PYTHONPATH."""

import asyncio
import json
import resource
import sys
import time
from importlib.util import find_spec
from typing import Any

from blog_monitor.models import load_model
from blog_monitor.settings import load_settings

T4_MEMORY_BYTES = 14.5 * 2**30

if find_spec("blog_monitor.records"):  # The baseline commit.
    from blog_monitor.agent.reading import read_posts as generate_decisions
    from blog_monitor.records import Post

    from blog_monitor.agent import judging as decision_module

    TOKEN_LIMIT_NAME = "_FREE_TOKENS"
else:
    from blog_monitor.agent import decision as decision_module
    from blog_monitor.agent.scheduler import generate_decisions
    from blog_monitor.core.records import Post

    TOKEN_LIMIT_NAME = "_MAX_REPLY_TOKENS"


async def run_job(job: dict[str, Any]) -> list[dict[str, float]]:
    import torch  # After blog_monitor.models, which configures OpenMP.

    if torch.cuda.is_available():
        gpu_bytes = torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction(min(1, T4_MEMORY_BYTES / gpu_bytes))
    setattr(
        decision_module, TOKEN_LIMIT_NAME, min(job["max_tokens"], getattr(decision_module, TOKEN_LIMIT_NAME))
    )
    settings, forward_passes, results = load_settings(model=job["model"]), [], []
    load_model(settings)._model.register_forward_pre_hook(lambda *_: forward_passes.append(None))
    for batch in job["batches"]:
        posts = [Post(*fields) for fields in batch]
        forward_passes.clear()
        start_time, start_cpu_time = time.perf_counter(), time.process_time()
        decisions = [decision async for _, decision in generate_decisions(posts, settings)]
        if failures := [decision.reason for decision in decisions if decision.by != "agent"]:
            raise RuntimeError(f"The agent failed: {failures[0]}")
        results.append(
            {
                "posts": len(posts),
                "seconds": time.perf_counter() - start_time,
                "cpu_seconds": time.process_time() - start_cpu_time,
                "eager_passes": len(forward_passes),
                "completion_tokens": sum(step.completion_tokens for item in decisions for step in item.steps),
                "kept_summaries": sum(decision.summary_kind == "model" for decision in decisions),
                "peak_gib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
                "peak_gpu_gib": torch.cuda.max_memory_reserved() / 2**30,
            }
        )
    return results


if __name__ == "__main__":
    print(json.dumps(asyncio.run(run_job(json.load(sys.stdin)))))
