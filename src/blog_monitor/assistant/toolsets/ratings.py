"""The tool that rates a stored post."""

from typing import Annotated, Literal

from pydantic import Field

from blog_monitor.assistant import intents
from blog_monitor.assistant.grounding import QUOTED_TEXT_PATTERN, contains_tokens, tokenize_text
from blog_monitor.assistant.tools import Example, Finding, InvalidArgumentsError, Proposal, Tool, ToolSet
from blog_monitor.assistant.turn import Turn
from blog_monitor.core.errors import ConflictError, NotFoundError
from blog_monitor.core.i18n import tr
from blog_monitor.core.text import truncate_to_width
from blog_monitor.services import ratings
from blog_monitor.settings import Settings


def rate_post(
    turn: Turn, post: Annotated[str, Field(min_length=1, max_length=300)], rating: Literal["like", "dislike"]
) -> Proposal:
    """Like or dislike a post, to get more or fewer like it. Give words of its title, or its link."""
    try:
        stored_post = ratings.find_post(turn.settings, turn.masker.unmask_message(post, turn.request))
    except (NotFoundError, ConflictError) as error:
        raise InvalidArgumentsError(str(error)) from None

    def perform() -> Finding:
        ratings.rate_posts(turn.settings, [f"#{stored_post.id}"], rating)
        if rating == "like":
            return Finding(
                tr("Liked. Similar posts will score higher.", "已标为喜欢，类似文章的得分会提高。")
            )
        return Finding(
            tr("Disliked. Similar posts will score lower.", "已标为不喜欢，类似文章的得分会降低。")
        )

    is_grounded = contains_tokens(turn.user_text, tokenize_text(post)) and rating in _list_rating_choices(
        turn
    )
    arguments = {"post": truncate_to_width(stored_post.title, 160), "rating": rating}
    return Proposal(arguments, perform, guessed=not is_grounded)


def _list_rating_choices(turn: Turn) -> list[str]:
    """A negated "like" matches both intents, so "dislike" takes precedence within a step."""
    text = turn.step_text
    if intents.DISLIKE.matches(text) and (turn.plan or not intents.LIKE.matches(text)):
        return ["dislike"]
    return (
        ["like"] if intents.LIKE.matches(text) and not intents.DISLIKE.matches(text) else ["like", "dislike"]
    )


def _get_choices(turn: Turn) -> dict[str, list[str]]:
    titles = QUOTED_TEXT_PATTERN.findall(turn.step_text) or QUOTED_TEXT_PATTERN.findall(turn.request)
    return {"rating": _list_rating_choices(turn)} | ({"post": titles} if titles else {})


def tool_set(settings: Settings) -> ToolSet:
    examples = [
        Example(
            "I loved the post Pruning roses, more like it please", {"post": "Pruning roses", "rating": "like"}
        ),
        Example("Like the article on kayaks", {"post": "kayaks", "rating": "like"}),
        Example("The post 'Oolong' was boring. I want less of that", {"post": "Oolong", "rating": "dislike"}),
        Example("Dislike Chess clocks, show fewer like it", {"post": "Chess clocks", "rating": "dislike"}),
        Example("《秋天的茶》这篇很好，多来点这样的", {"post": "秋天的茶", "rating": "like"}),
        Example("我不喜欢手冲咖啡那篇文章，少推这类", {"post": "手冲咖啡", "rating": "dislike"}),
        Example("给露营那篇点个赞", {"post": "露营", "rating": "like"}),
    ]
    tool = Tool(rate_post, examples, choices=_get_choices, sensitive=True, intent=intents.RATE)
    return ToolSet("ratings", "rate posts", [tool])
