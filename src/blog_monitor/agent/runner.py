"""Runs a LlamaIndex agent with a step limit and a deadline, and records its steps."""

import logging
import math
import re
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Any

from llama_index.core.agent.workflow import AgentInput, AgentOutput, ToolCallResult
from llama_index.core.workflow import Event, Workflow
from workflows.handler import WorkflowHandler

from blog_monitor.core.errors import ModelError
from blog_monitor.core.i18n import tr
from blog_monitor.core.records import Step
from blog_monitor.core.text import replace_surrogates, sanitize_text
from blog_monitor.models.constraints import format_json_literal
from blog_monitor.models.errors import summarize_exception
from blog_monitor.models.generation import (
    GenerationContext,
    ModelTimeoutError,
    get_token_counts,
    use_generation_context,
)

logger = logging.getLogger(__name__)

Listener = Callable[[Event, WorkflowHandler], Awaitable[None]]

_REPLY = re.compile(r"\s*(?:Thought:(?P<thought>.*?)(?=Action:|Answer:|$))?(?:Answer:)?(?P<rest>.*)", re.S)


class StepLimitError(ModelError):
    pass


@dataclass
class AgentRun:
    steps: list[Step] = field(default_factory=list)  # Includes the steps before a failure.
    answer: str = ""  # The final answer, or the output of a return_direct tool.
    error: ModelError | None = None


async def run_agent(
    agent: Workflow,
    message: str,
    generation_context: GenerationContext,
    *,
    max_steps: int,
    listener: Listener | None = None,
    **run_arguments: Any,
) -> AgentRun:
    """Run a ReActAgent, FunctionAgent or AgentWorkflow for at most `max_steps` replies, until the deadline.

    Errors are returned in the result, not raised. Cancellation stops the agent and propagates. `listener`
    receives every event and may respond through the handler; its duration, such as waiting for user input,
    extends the deadline. `run_arguments` (memory, chat_history, ctx) are passed to `agent.run`.
    """
    run = AgentRun()
    with use_generation_context(generation_context):
        # LlamaIndex raises at reply number max_iterations, so add 1 for `max_steps` to apply first.
        handler = agent.run(user_msg=message, max_iterations=max_steps + 1, **run_arguments)
    try:
        await _consume_events(handler, run, generation_context, max_steps, listener)
        output: Any = await handler
        run.answer = replace_surrogates(output.response.content or "")
    except ModelError as error:
        logger.debug("The model failed", exc_info=True)
        # Its frames may reference the tensors that exhausted memory.
        run.error = error.with_traceback(None)
    except TimeoutError:
        run.error = ModelTimeoutError()
    except Exception as error:
        logger.debug("The agent failed", exc_info=True)
        run.error = ModelError(
            tr(
                f"The agent failed ({summarize_exception(error)}).",
                f"智能体出错（{summarize_exception(error)}）。",
            )
        )
    finally:
        if not handler.is_done():
            # The backend checks the deadline before cancellation reaches it.
            generation_context.deadline = -math.inf
            await handler.cancel_run()
    return run


def parse_step(reply: str, raw: Any, seconds: float) -> Step:
    """Parse `reply` as a final answer, which is stored in the step's `observation`."""
    match = _REPLY.match(sanitize_text(reply))
    assert match  # Every part of the pattern is optional.
    return Step(
        (match["thought"] or "").strip(), "", "", match["rest"].strip(), *get_token_counts(raw), seconds
    )


async def _consume_events(
    handler: WorkflowHandler,
    run: AgentRun,
    generation_context: GenerationContext,
    max_steps: int,
    listener: Listener | None,
) -> None:
    events = aiter(handler.stream_events())
    step_started_at, reply_count = time.monotonic(), 0
    pending_calls: dict[str, int] = {}  # Tool call ID to index in run.steps.
    while True:
        async with generation_context.enforce_deadline():
            event = await anext(events, None)
        now = time.monotonic()
        if event is None:
            return
        if isinstance(event, AgentInput) and reply_count >= max_steps:
            raise StepLimitError(
                tr(f"The agent did not finish in {max_steps} steps.", f"智能体未能在 {max_steps} 步内完成。")
            )
        if isinstance(event, AgentOutput):
            step = parse_step(event.response.content or "", event.raw, now - step_started_at)
            step_started_at, reply_count = now, reply_count + 1
            if not event.tool_calls:
                run.steps.append(step)
            for call in event.tool_calls:
                pending_calls[call.tool_id] = len(run.steps)
                arguments = sanitize_text(format_json_literal(call.tool_kwargs))
                run.steps.append(
                    replace(
                        step, action=sanitize_text(call.tool_name), action_input=arguments, observation=""
                    )
                )
                # Count a reply's usage once for parallel calls.
                step = Step("", "", "", "", 0, 0, 0.0)
        elif isinstance(event, ToolCallResult) and event.tool_id in pending_calls:
            step_started_at, step_index = now, pending_calls.pop(event.tool_id)
            run.steps[step_index] = replace(
                run.steps[step_index], observation=sanitize_text(event.tool_output.content)
            )
        if listener:
            deadline, generation_context.deadline = generation_context.deadline, math.inf
            try:
                await listener(event, handler)
            finally:
                generation_context.deadline = deadline + time.monotonic() - now
