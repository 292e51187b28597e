"""Runs the model on the new posts of one check, within post count, time and failure limits.

The budget goes to uncertain scores, then to the highest. The model first refines all of these scores, so
that the threshold is calibrated on them together. The agent then runs on each post.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine, Mapping, Sequence
from contextlib import aclosing
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from blog_monitor.agent.options import TOOL_ERROR
from blog_monitor.core.errors import ModelError
from blog_monitor.core.i18n import tr
from blog_monitor.core.records import Decision, ModelUsage, Post
from blog_monitor.core.scores import Score
from blog_monitor.models import ModelUnavailableError, load_model
from blog_monitor.models.backend import InferenceBackend
from blog_monitor.models.errors import (
    CONFIGURATION_ERROR,
    ModelConfigurationError,
    get_failure_code,
    summarize_exception,
)
from blog_monitor.ranking.relevance import RelevanceResult, TopicClassifier
from blog_monitor.settings import Settings

if TYPE_CHECKING:
    from llama_index.core.agent.workflow import ReActAgent

    from blog_monitor.ranking.scorer import Scorer

logger = logging.getLogger(__name__)

MAX_MINUTES_PER_CHECK = 20
MAX_CONSECUTIVE_FAILURES = 3
BUDGET_EXCEEDED = "budget_exceeded"  # The `reason_code` of a fallback that no failure caused.


class _TimeLimitError(ModelError):
    pass


async def generate_decisions(
    posts: Sequence[Post],
    settings: Settings,
    build_agent: "Callable[[], ReActAgent] | None" = None,
    *,
    model_usage: ModelUsage | None = None,
    scorers: "Mapping[int, Scorer] | None" = None,
) -> AsyncGenerator[tuple[Post, Decision], None]:
    """Yield each post with its decision, in completion order. Raises only on cancellation and Ctrl-C.

    `scorers` is keyed by post ID, and receives the model's log-odds. The agent alone judges a post without
    one. `build_agent` is called once, and only if a post is within the budget.
    """
    scorers = scorers or {}
    posts = sorted(posts, key=lambda post: _compute_priority(post, scorers))
    pending_posts = dict(enumerate(posts[: settings.post_budget]))
    decided_by: Literal["fallback", "rule"] = "fallback"
    reason, reason_code = None, None
    try:
        if pending_posts:
            agent = build_agent() if build_agent else load_default_agent(settings)
            session = _ModelSession(agent, settings, model_usage or ModelUsage(), scorers)
            async with aclosing(session.decide_posts(dict(pending_posts))) as decisions:
                async for index, decision in decisions:
                    yield pending_posts.pop(index), decision
    except ModelUnavailableError as error:
        decided_by, reason = "rule", str(error)
    except _TimeLimitError as error:
        reason, reason_code = str(error), BUDGET_EXCEEDED
    except Exception as error:
        logger.debug("Using fallback decisions for the remaining posts", exc_info=True)
        reason, reason_code = summarize_exception(error), get_failure_code(error)
    for post in pending_posts.values():
        yield post, Decision("send", decided_by, reason, post.excerpt, reason_code=reason_code)
    if decided_by == "fallback":
        reason_code = BUDGET_EXCEEDED
        reason = tr(
            f"The model reads at most {settings.post_budget} posts per check. "
            "Raise BLOG_MONITOR_BUDGET for more.",
            f"模型每次检查最多阅读 {settings.post_budget} 篇文章，可用 BLOG_MONITOR_BUDGET 调高这个上限。",
        )
    for post in posts[settings.post_budget :]:
        yield post, Decision("send", decided_by, reason, post.excerpt, reason_code=reason_code)


def _compute_score(post: Post, scorers: "Mapping[int, Scorer]") -> Score | None:
    return scorers[post.id].compute_score(post.id) if post.id in scorers else None


def _compute_priority(post: Post, scorers: "Mapping[int, Scorer]") -> tuple[int, float]:
    """Lower sorts first. The model can resolve uncertainty only if the post has interests."""
    score = _compute_score(post, scorers)
    value = score.value if score else 0.5
    if post.interests and (not score or score.is_uncertain):
        return 0, abs(value - 0.5)
    return 1, -value


def load_default_agent(settings: Settings) -> "ReActAgent":
    llm = load_model(settings)
    from blog_monitor.agent.decision import build_post_agent

    return build_post_agent(llm)


class _ModelSession:
    """The use of one loaded model during one check."""

    def __init__(
        self, agent: "ReActAgent", settings: Settings, usage: ModelUsage, scorers: "Mapping[int, Scorer]"
    ) -> None:
        self._agent, self._settings, self._usage, self._scorers = agent, settings, usage, scorers
        self._classifier: TopicClassifier | None = None
        self._failures: list[Decision] = []
        usage.name = agent.llm.metadata.model_name

    async def decide_posts(self, posts: dict[int, Post]) -> AsyncGenerator[tuple[int, Decision], None]:
        """Yield each key of `posts` with its decision. Raises ModelError at a limit."""
        scorable_posts = {i: post for i, post in posts.items() if post.interests and post.id in self._scorers}
        if scorable_posts and isinstance(self._agent.llm, InferenceBackend):
            classifier = TopicClassifier(self._agent.llm)
            if await classifier.prepare_topics([*{post.interests for post in scorable_posts.values()}]):
                self._classifier = classifier
        if self._classifier:
            try:
                async with aclosing(self._run_tasks(scorable_posts, self._refine_score)) as failures:
                    async for index, decision in failures:
                        del posts[index]
                        yield index, decision
            finally:
                for scorer in {self._scorers[post.id] for post in scorable_posts.values()}:
                    scorer.fit_log_odds(self._usage.name)
        values = {
            i: s.value if (s := _compute_score(post, self._scorers)) else 0.5 for i, post in posts.items()
        }
        if self._classifier:  # If time runs out, the best posts have their summaries.
            posts = dict(sorted(posts.items(), key=lambda item: -values[item[0]]))
        async with aclosing(self._run_tasks(posts, self._decide_post)) as decisions:
            async for result in decisions:
                yield result

    async def _refine_score(self, post: Post) -> None:
        if self._classifier and (log_odds := await self._classifier.compute_log_odds(post)):
            self._scorers[post.id].log_odds[post.id] = log_odds

    async def _decide_post(self, post: Post) -> Decision:
        from blog_monitor.agent.decision import decide_post

        return await decide_post(
            self._agent,
            post,
            language=self._settings.translate,
            assess_relevance=partial(self._assess_relevance, post.text),
        )

    async def _assess_relevance(self, feed_text: str, post: Post) -> RelevanceResult | None:
        """Return None to leave the choice to the agent: the score has no log-odds and no clear ratings."""
        if not post.interests or post.id not in self._scorers:
            return None
        if post.text != feed_text:  # read_post fetched the article.
            await self._refine_score(post)
        score = _compute_score(post, self._scorers)
        if score and (score.model_name or (self._scorers[post.id].has_ratings and not score.is_uncertain)):
            excluded_topic = score.reference if score.basis == "excluded_topic" else ""
            return RelevanceResult(not score.is_relevant, excluded_topic)
        return None

    async def _run_tasks(
        self, posts: Mapping[int, Post], run: Callable[[Post], Coroutine[Any, Any, Decision | None]]
    ) -> AsyncGenerator[tuple[int, Decision], None]:
        """Yield the decisions that `run` returns, and a fallback for each exception that it raises."""
        max_concurrency: int = getattr(self._agent.llm, "max_concurrency", 1)
        queue = deque(posts)
        running_tasks: dict[asyncio.Task[Decision | None], int] = {}
        try:
            while queue or running_tasks:
                limit_error = self._get_limit_error()
                if limit_error and not running_tasks:
                    raise limit_error
                while queue and len(running_tasks) < max_concurrency and not limit_error:
                    index = queue.popleft()
                    running_tasks[asyncio.create_task(run(posts[index]))] = index
                started_at = time.monotonic()
                await asyncio.wait(running_tasks, return_when=asyncio.FIRST_COMPLETED)
                self._usage.seconds += time.monotonic() - started_at
                for task in [task for task in running_tasks if task.done()]:
                    index = running_tasks.pop(task)
                    if decision := self._collect_result(posts[index], task):
                        yield index, decision
        finally:
            for task in running_tasks:
                task.cancel()
            await asyncio.gather(*running_tasks, return_exceptions=True)

    def _collect_result(self, post: Post, task: "asyncio.Task[Decision | None]") -> Decision | None:
        decision: Decision | None
        if error := task.exception():
            logger.debug("Running the model on post %s failed", post.id, exc_info=error)
            decision = Decision(
                "send",
                "fallback",
                summarize_exception(error),
                post.excerpt,
                reason_code=get_failure_code(error),
            )
        else:
            decision = task.result()
        if decision and decision.by == "fallback" and decision.reason_code != TOOL_ERROR:
            self._failures.append(decision)
        else:
            self._failures.clear()
        for step in decision.steps if decision else ():
            self._usage.steps += 1
            self._usage.prompt_tokens += step.prompt_tokens
            self._usage.completion_tokens += step.completion_tokens
        return decision

    def _get_limit_error(self) -> ModelError | None:
        if len(self._failures) >= MAX_CONSECUTIVE_FAILURES:
            failure = self._failures[-1]
            error_type = ModelConfigurationError if failure.reason_code == CONFIGURATION_ERROR else ModelError
            return error_type(
                tr(
                    f"The model was disabled for this check after {MAX_CONSECUTIVE_FAILURES} consecutive "
                    f"failures. {failure.reason}",
                    f"模型连续失败 {MAX_CONSECUTIVE_FAILURES} 次，本次检查不再调用。{failure.reason}",
                )
            )
        if self._usage.seconds >= 60 * MAX_MINUTES_PER_CHECK:
            return _TimeLimitError(
                tr(
                    f"The model reached its limit of {MAX_MINUTES_PER_CHECK} minutes per check. "
                    "Use a faster model.",
                    f"模型已用完每次检查 {MAX_MINUTES_PER_CHECK} 分钟的时间上限，"
                    "换用更快的模型可以多读几篇。",
                )
            )
        return None
