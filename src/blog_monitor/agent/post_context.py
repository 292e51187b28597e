"""The state of one agent run on one post, and the steps that it allows next."""

import re
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

from llama_index.core.tools import BaseTool

from blog_monitor.agent.instructions import InstructionTemplate
from blog_monitor.agent.options import RunOptions, current_run_options
from blog_monitor.core.i18n import detect_language, tr
from blog_monitor.core.records import Post
from blog_monitor.core.redaction import mask_links, mask_url_secrets, redact_secrets
from blog_monitor.core.text import (
    find_sentence_ends,
    format_single_line,
    get_display_width,
    is_english,
    truncate_to_width,
)
from blog_monitor.models.constraints import (
    AllowedSteps,
    AnswerSpec,
    Schema,
    ToolCallSpec,
    build_sentence_schema,
)
from blog_monitor.ranking.relevance import RelevanceResult

GET_POST_TOOL, READ_POST_TOOL, SEND_POST_TOOL, SKIP_POST_TOOL = (
    "get_latest_blog_post",
    "read_post",
    "send_all_notifications",
    "skip_post",
)

MAX_PROMPT_TEXT_WIDTH = 1200  # In characters, counting a CJK character as 2.
MAX_SUMMARY_LENGTH = {"en": 300, "zh": 120}
_MAX_LITERAL_WIDTH = 200  # Titles and links in the prompt. Notifications use the stored values.
_TRUNCATION_SUFFIX = re.compile(
    r"(…|\.\.\.|read more|continue reading|阅读全文|阅读更多|继续阅读|查看全文).{0,5}$", re.I
)


def is_excerpt(text: str) -> bool:
    """Return whether `text` is at most one sentence, or a short text with a truncation marker."""
    line = format_single_line(text)
    if get_display_width(line) < 300 and not any(end < len(line) for end in find_sentence_ends(line)):
        return True
    return get_display_width(line) < MAX_PROMPT_TEXT_WIDTH and bool(_TRUNCATION_SUFFIX.search(line))


def _build_summary_schema(text: str, is_retry: bool) -> Schema:
    """The schema has a fixed prefix, without which a small model copies the post's first sentence.

    A retry changes only the prefix, so that its prompt is still cached.
    """
    if detect_language(text) == "zh":
        return build_sentence_schema(
            "用一句中文概括文章内容", MAX_SUMMARY_LENGTH["zh"], "作者" if is_retry else "本文"
        )
    if is_english(text):
        description = "The post ... (its main point, in one short sentence)"
        return build_sentence_schema(
            description, MAX_SUMMARY_LENGTH["en"], "The author " if is_retry else "The post "
        )
    return build_sentence_schema(
        "the main point, in one short sentence in the post's language", MAX_SUMMARY_LENGTH["en"]
    )


@dataclass
class PostContext:
    """Records the effects of tool calls. Nothing is stored or sent until the run ends."""

    post: Post  # read_post replaces its text with the full article.
    tools: Mapping[str, BaseTool]
    text_budget: int = MAX_PROMPT_TEXT_WIDTH
    called_tools: set[str] = field(default_factory=set)
    article_fetch_attempted: bool = False
    # None if the model gives no log-odds. The agent then chooses.
    relevance: RelevanceResult | None = None
    summary: str | None = None  # Set by a decision to send.
    skip_reason: str | None = None  # Set by a decision to skip.
    is_summary_retry: bool = False
    instruction_template: InstructionTemplate = field(default_factory=InstructionTemplate)
    options: RunOptions = field(default_factory=current_run_options.get)

    @property
    def is_decided(self) -> bool:
        return self.summary is not None or self.skip_reason is not None

    @property
    def can_skip(self) -> bool:
        return bool(self.post.interests.strip()) and SKIP_POST_TOOL in self.tools

    @property
    def must_read_article(self) -> bool:
        is_available = READ_POST_TOOL in self.tools and READ_POST_TOOL not in self.called_tools
        return is_available and bool(self.post.link) and is_excerpt(self.post.text)

    @property
    def is_ready_to_decide(self) -> bool:
        return not self.is_decided and not self.must_get_post and not self.must_read_article

    @property
    def prompt_post(self) -> Post:
        """The post for the prompt: single-line fields, truncated and redacted."""
        post = self.post
        return replace(
            post,
            feed=truncate_to_width(redact_secrets(mask_url_secrets(post.feed)), _MAX_LITERAL_WIDTH),
            title=mask_links(truncate_to_width(redact_secrets(post.title), _MAX_LITERAL_WIDTH)),
            link=truncate_to_width(redact_secrets(mask_url_secrets(post.link)), _MAX_LITERAL_WIDTH),
            text=mask_links(truncate_to_width(post.text, self.text_budget)),
        )

    def get_hidden_tools(self) -> frozenset[str]:
        return frozenset(
            name
            for name, is_visible in {
                SKIP_POST_TOOL: self.can_skip,
                READ_POST_TOOL: self.must_read_article,
            }.items()
            if not is_visible
        )

    def get_allowed_steps(self) -> AllowedSteps:
        if self.is_decided:  # Reached only if the deciding tool lacks return_direct.
            return [AnswerSpec("I have decided.", "Done.")]
        if self.must_get_post:
            return [self._build_call_spec(GET_POST_TOOL, "I need the post.")]
        if self.must_read_article:
            return [self._build_call_spec(READ_POST_TOOL, "The feed has only a teaser.")]
        decision_specs = (
            self._build_decision_specs()
            if self.can_skip
            else [self._build_call_spec(SEND_POST_TOOL, "I will send it.")]
        )
        extra_tools = (
            name
            for name in self.tools
            if name not in {GET_POST_TOOL, READ_POST_TOOL, SEND_POST_TOOL, SKIP_POST_TOOL, *self.called_tools}
        )
        specs = [*decision_specs, *(self._build_call_spec(name, "") for name in extra_tools)]
        # A fixed Thought needs no forward pass, so the model writes one only where it has a choice.
        has_choice = len(specs) > 1
        return [replace(spec, thought=None) if has_choice or not spec.thought else spec for spec in specs]

    def get_enforced_steps(self) -> AllowedSteps:
        """The first step is always enforced, because the post and its instructions are its observation."""
        return self.get_allowed_steps() if self.options.grammar or self.must_get_post else ()

    def format_instructions(self) -> str:
        has_interests = self.can_skip and self.is_ready_to_decide
        interests = truncate_to_width(self.post.interests, 600) if has_interests else ""
        if not self.options.instructions:
            return f"The user's interests: {interests}" if interests else ""
        return self.instruction_template.render_steps(self.get_allowed_steps(), interests)

    @property
    def must_get_post(self) -> bool:
        return GET_POST_TOOL in self.tools and GET_POST_TOOL not in self.called_tools

    def _build_decision_specs(self) -> list[ToolCallSpec]:
        """A relevance result, which includes the model's log-odds, leaves one choice."""
        send_spec = self._build_call_spec(SEND_POST_TOOL, "The post matches the interests.")
        if self.relevance and not self.relevance.skip:
            return [send_spec]
        reason = (
            {"const": self._format_skip_reason()}
            if self.relevance
            else build_sentence_schema("why not, in one short sentence", 150)
        )
        skip_spec = self._build_call_spec(
            SKIP_POST_TOOL, "The post does not match the interests.", reason=reason
        )
        return [skip_spec] if self.relevance else [send_spec, skip_spec]

    def _format_skip_reason(self) -> str:
        """The reason is a constant argument of skip_post, so it is also prompt text."""
        if self.relevance and (topic := self.relevance.excluded_topic):
            return tr(f"It is about {topic}, which you do not want.", f"文章涉及你不想看的“{topic}”。")
        interests = truncate_to_width(redact_secrets(self.post.interests), 100)
        return tr(f"It is outside your interests ({interests}).", f"不在你关注的范围内（{interests}）。")

    def _build_call_spec(self, name: str, thought: str, **overrides: Schema) -> ToolCallSpec:
        """Build a spec whose feed, title and link arguments are constants taken from this post."""
        post = self.prompt_post
        return ToolCallSpec.from_tool(
            self.tools[name],
            thought,
            rss_url={"const": post.feed},
            post_title={"const": post.title},
            post_link={"const": post.link},
            summary=_build_summary_schema(post.text, self.is_summary_retry) if post.text else {"const": ""},
            **overrides,
        )


current_post_context: ContextVar[PostContext | None] = ContextVar("post_context", default=None)
