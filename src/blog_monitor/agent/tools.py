"""The agent's tools, and three helpers from which a notebook can define its own.

During a check they operate on the current post, regardless of the model's arguments. Called directly, they
make network requests immediately. A tool's docstring is its description in the prompt.
"""

from contextvars import ContextVar
from dataclasses import replace

from llama_index.core.tools import FunctionTool

from blog_monitor.agent.instructions import InstructionTemplate
from blog_monitor.agent.post_context import (
    GET_POST_TOOL,
    MAX_PROMPT_TEXT_WIDTH,
    READ_POST_TOOL,
    PostContext,
    current_post_context,
    is_excerpt,
)
from blog_monitor.agent.tracing import InvalidCallError
from blog_monitor.core.errors import FeedError, SettingsError
from blog_monitor.core.i18n import tr
from blog_monitor.core.records import Post
from blog_monitor.core.text import truncate_to_width
from blog_monitor.settings import load_settings

_directly_read_post: ContextVar[Post | None] = ContextVar("directly_read_post", default=None)


def post_to_read(rss_url: str) -> Post:
    """Return the current post (in a direct call, the feed's newest), truncated for the prompt."""
    if post_context := current_post_context.get():
        post_context.called_tools.add(GET_POST_TOOL)
        return post_context.prompt_post
    from blog_monitor.sources.discovery import fetch_latest_post

    post: Post = fetch_latest_post(rss_url)
    _directly_read_post.set(post)
    return replace(post, text=truncate_to_width(post.text, MAX_PROMPT_TEXT_WIDTH))


def format_instructions(template: InstructionTemplate | None = None) -> str:
    """Return the instructions for the step after `post_to_read`. `template` lasts for the run."""
    post_context = current_post_context.get()
    if not post_context:
        if not (post := _directly_read_post.get()):
            return ""
        tools = {tool.metadata.get_name(): tool for tool in build_default_tools()}
        post = replace(post, interests=load_settings().interests)
        post_context = PostContext(post, tools, called_tools={GET_POST_TOOL})
    post_context.instruction_template = template or post_context.instruction_template
    return post_context.format_instructions()


def notify(post_title: str, post_link: str, summary: str = "", *, only: str | None = None) -> str:
    """During a check, record a decision to send. In a direct call, send now, on all channels or `only`."""
    if post_context := current_post_context.get():
        _validate_link(post_context, post_link)
        _require_post_fetched(post_context)
        post_context.summary = summary if isinstance(summary, str) else ""
        return "Queued for every channel."
    from blog_monitor.delivery.direct import send_post_directly

    result: str = send_post_directly(post_title, post_link, summary, only=only)
    return result


def get_latest_blog_post(rss_url: str) -> str:
    """Get the blog's new post."""
    post = post_to_read(rss_url)
    return f"Title: {post.title}\nLink: {post.link}\nText: {post.text}\n\n{format_instructions()}".rstrip()


def send_all_notifications(post_title: str, post_link: str, summary: str = "") -> str:
    """Tell the user about the post on every channel."""
    return notify(post_title, post_link, summary)


def skip_post(reason: str) -> str:
    """Skip a post that is outside the user's interests."""
    post_context = _require_post_context("skip_post")
    _require_post_fetched(post_context)
    if not post_context.can_skip:
        raise InvalidCallError(f"This user wants every post.\n{post_context.format_instructions()}")
    post_context.skip_reason = reason if isinstance(reason, str) else ""
    return "Skipped."


def read_post(post_link: str) -> str:
    """Get the post's full text."""
    from blog_monitor.sources.article import fetch_article

    post_context = _require_post_context("read_post")
    _validate_link(post_context, post_link)
    post, should_fetch = (
        post_context.post,
        is_excerpt(post_context.post.text) and not post_context.article_fetch_attempted,
    )
    post_context.called_tools.add(READ_POST_TOOL)
    post_context.article_fetch_attempted = True
    try:
        article = fetch_article(post.link, feed_url=post.feed) if should_fetch else ""
    except FeedError:
        article = ""
    if len(article) <= len(post.text):
        return f"No more text could be had.\n\n{post_context.format_instructions()}"
    post_context.post = replace(post, text=article)
    return f"Text: {post_context.prompt_post.text}\n\n{post_context.format_instructions()}"


def build_default_tools() -> list[FunctionTool]:
    return [
        FunctionTool.from_defaults(get_latest_blog_post),
        FunctionTool.from_defaults(send_all_notifications, return_direct=True),
        FunctionTool.from_defaults(skip_post, return_direct=True),
        FunctionTool.from_defaults(read_post),
    ]


def _require_post_context(tool_name: str) -> PostContext:
    if post_context := current_post_context.get():
        return post_context
    raise SettingsError(
        tr(f"Only the agent can call {tool_name}, during a check.", f"{tool_name} 只能由智能体在检查时调用。")
    )


def _validate_link(post_context: PostContext, post_link: str) -> None:
    if post_link != post_context.prompt_post.link:
        raise InvalidCallError(f"That is not this post's link.\n{post_context.format_instructions()}")


def _require_post_fetched(post_context: PostContext) -> None:
    if post_context.must_get_post:
        raise InvalidCallError(f"Get the post first.\n{post_context.format_instructions()}")
