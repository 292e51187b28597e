"""Runs one request, from the user's text to a Reply."""

import time
from collections.abc import Callable, Sequence

from llama_index.core.agent.workflow import AgentStream, FunctionAgent
from llama_index.core.llms import LLM, ChatMessage
from llama_index.core.memory import ChatMemoryBuffer
from llama_index.core.workflow import Event, Workflow
from workflows.handler import WorkflowHandler

from blog_monitor.agent.runner import AgentRun, run_agent
from blog_monitor.assistant import memory, prompts
from blog_monitor.assistant.confirmation import ConfirmCallback
from blog_monitor.assistant.executor import ToolExecutor, redact_arguments
from blog_monitor.assistant.grounding import has_invalid_quotes
from blog_monitor.assistant.masking import detect_request_language
from blog_monitor.assistant.plan import MAX_PLAN_STEPS
from blog_monitor.assistant.reply import Action, Reply
from blog_monitor.assistant.tools import ToolSet
from blog_monitor.assistant.toolsets import load_tool_sets
from blog_monitor.assistant.turn import Turn
from blog_monitor.assistant.unsupported import build_unsupported_tool, format_unsupported_message
from blog_monitor.assistant.url_validation import strip_partial_token
from blog_monitor.assistant.workflow import PlannerWorkflow
from blog_monitor.core.errors import SettingsError
from blog_monitor.core.i18n import set_language, tr
from blog_monitor.core.redaction import redact_secrets
from blog_monitor.core.text import replace_surrogates
from blog_monitor.models import ModelUnavailableError, load_model, probe_tool_calling
from blog_monitor.models.generation import GenerationContext
from blog_monitor.settings import Settings

MAX_REQUEST_LENGTH = 2000
MAX_REPLIES = 10  # For an agent without a plan.
# Per step: two handoffs, two attempts and a condition. Then the plan and the answer.
MAX_PLANNED_REPLIES = 5 * MAX_PLAN_STEPS + 4
MAX_COMPLETION_TOKENS = 400
TIMEOUT_MINUTES = 30  # A step may run a full check.


class InvalidRequestError(SettingsError):
    pass


class Assistant:
    """With `use_history`, each request loads the stored exchanges and is appended to them."""

    def __init__(
        self,
        settings: Settings,
        confirm: ConfirmCallback,
        *,
        llm: LLM | None = None,
        use_history: bool = False,
    ) -> None:
        self._settings, self._confirm, self._llm, self._use_history = settings, confirm, llm, use_history

    async def ask(self, text: str, on_text: Callable[[str], None] | None = None) -> Reply:
        """Run the request `text`. `on_text` receives the model's answer in chunks as it is generated."""
        settings, text = self._settings, _validate_request(text)
        if not settings.language:
            set_language(detect_request_language(text))
        tool_sets = load_tool_sets(settings)
        llm = self._llm = self._llm or _load_required_model(settings)
        history = memory.load_history(settings, llm.metadata.context_window) if self._use_history else []
        turn = Turn(text, settings, history, llm)
        executor, start_time = ToolExecutor(turn, self._confirm), time.monotonic()
        generation_context = GenerationContext(
            deadline=start_time + 60 * TIMEOUT_MINUTES, max_tokens=MAX_COMPLETION_TOKENS
        )
        agent: Workflow
        if probe_tool_calling(llm):
            tools = [executor.wrap_tool(tool) for tool_set in tool_sets for tool in tool_set.tools]
            tools.append(executor.wrap_tool(build_unsupported_tool(tool_sets)))
            agent = FunctionAgent(
                tools=list(tools), llm=llm, system_prompt=prompts.build_single_agent_prompt(turn)
            )
        else:
            planner = PlannerWorkflow(turn, tool_sets, executor)
            agent, generation_context.get_allowed_steps = (
                planner.build_workflow(llm),
                planner.get_allowed_steps,
            )
        stream = _AnswerStream(turn, on_text)

        async def handle_event(event: Event, handler: WorkflowHandler) -> None:
            stream.handle_event(event)
            await executor.handle_event(event, handler)

        max_replies = MAX_PLANNED_REPLIES if turn.plan else MAX_REPLIES
        run = await run_agent(
            agent,
            turn.request,
            generation_context,
            max_steps=max_replies,
            listener=handle_event,
            memory=_build_chat_memory(turn),
        )
        reply = build_reply(turn, run, tool_sets, llm.metadata.model_name, time.monotonic() - start_time)
        if self._use_history:
            memory.save_turn(turn, reply)
        return reply


def build_reply(
    turn: Turn, run: AgentRun, tool_sets: Sequence[ToolSet], model_name: str, seconds: float
) -> Reply:
    """If any step did not succeed, the answer is the tool output instead of the model's text."""
    tool_calls = turn.final_tool_calls
    actions = [
        Action(
            tool=record.tool.name,
            arguments=redact_arguments(record.arguments),
            status=record.finding.status,
            detail=turn.masker.unmask_source_urls(record.finding.text),
        )
        for record in tool_calls
        if record.tool.has_side_effects
    ]
    action_tools = {tool.name for tool_set in tool_sets for tool in tool_set.tools if tool.has_side_effects}
    skip_reason = tr(
        "A condition did not hold, or an earlier step failed.", "条件不成立，或前面的步骤失败了。"
    )
    actions += [
        Action(tool=tool_name, arguments={}, status="skipped", detail=skip_reason)
        for tool_name in turn.unexecuted_tools
        if tool_name in action_tools
    ]
    answer = ""
    if turn.allows_model_answer and not run.error:
        answer = turn.url_validator.remove_unknown_urls(redact_secrets(run.answer))
    tool_output = "\n".join(record.finding.text for record in tool_calls)
    # A small model may echo the request, or misquote a title.
    is_echo = answer.strip(" .。") == turn.request.strip(" .。")
    is_misquoted = turn.plan and has_invalid_quotes(answer, f"{turn.user_text}\n{tool_output}")
    if not answer.strip() or is_echo or is_misquoted:
        answer = tool_output or answer
    lookup_errors = [
        record.finding.text
        for record in tool_calls
        if not record.tool.has_side_effects and record.finding.status != "done"
    ]
    unsupported_step = turn.plan.unsupported_step if turn.plan else None
    if turn.plan and unsupported_step:
        is_partial = len(turn.plan.steps) > 1 and unsupported_step.text in turn.request
        lookup_errors.append(
            format_unsupported_message(tool_sets, unsupported_step.text if is_partial else "")
        )
        answer = f"{answer}\n{lookup_errors[-1]}".strip()
    steps = [*run.steps[:-1], *turn.nested_steps, *run.steps[-1:]]
    return Reply(
        answer=turn.masker.unmask_source_urls(answer),
        actions=actions,
        sources=list(dict.fromkeys(source for record in tool_calls for source in record.finding.sources)),
        error=str(run.error) if run.error else next(iter(lookup_errors), None),
        unsupported=bool(unsupported_step) or any(record.finding.is_unsupported for record in tool_calls),
        code=[code for record in tool_calls for code in record.finding.code],
        model=model_name,
        steps=steps,
        prompt_tokens=sum(step.prompt_tokens for step in steps),
        completion_tokens=sum(step.completion_tokens for step in steps),
        seconds=seconds,
    )


class _AnswerStream:
    """Streams the answer in whole words, so that a URL is validated before any of it is emitted."""

    def __init__(self, turn: Turn, on_text: Callable[[str], None] | None) -> None:
        self._turn, self._on_text, self._emitted_text = turn, on_text, ""

    def handle_event(self, event: Event) -> None:
        if not (self._on_text and isinstance(event, AgentStream) and self._turn.allows_model_answer):
            return
        text = event.response
        if self._turn.plan:
            text = "" if self._turn.plan.unplanned_text else text.partition("\nAnswer:")[2]
        text = self._turn.url_validator.remove_unknown_urls(redact_secrets(strip_partial_token(text)))
        text = self._turn.masker.unmask_source_urls(text).strip()
        if text and not text.startswith(self._emitted_text):  # An earlier reply had text before a tool call.
            self._on_text("\n")
            self._emitted_text = ""
        if len(text) > len(self._emitted_text):
            self._on_text(text[len(self._emitted_text) :])
            self._emitted_text = text


def _validate_request(text: str) -> str:
    text = replace_surrogates(text).strip()
    if not 0 < len(text) <= MAX_REQUEST_LENGTH:
        raise InvalidRequestError(
            tr(
                f"The request must have 1 to {MAX_REQUEST_LENGTH:,} characters, but has {len(text):,}.",
                f"请求须为 1 至 {MAX_REQUEST_LENGTH} 个字，当前为 {len(text)} 个。",
            )
        )
    return text


def _load_required_model(settings: Settings) -> LLM:
    try:
        return load_model(settings)
    except ModelUnavailableError as error:
        raise SettingsError(tr(f"The assistant needs a model. {error}", f"助手需要模型。{error}")) from None


def _build_chat_memory(turn: Turn) -> ChatMemoryBuffer:
    """The history is already trimmed, so a no-op tokenizer avoids loading LlamaIndex's default."""
    messages = [
        ChatMessage(role=role, content=text)
        for exchange in turn.history
        for role, text in (("user", exchange.request), ("assistant", exchange.answer))
    ]
    return ChatMemoryBuffer.from_defaults(messages, token_limit=1, tokenizer_fn=lambda text: [])
