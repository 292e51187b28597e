"""The tool that answers a question about the archive by running model-written code."""

from typing import Annotated

from pydantic import Field

from blog_monitor.assistant import intents
from blog_monitor.assistant.tools import Example, Finding, Tool, ToolSet
from blog_monitor.assistant.turn import Turn
from blog_monitor.settings import Settings


async def compute_answer(
    turn: Turn, question: Annotated[str, Field(min_length=1, max_length=500)]
) -> Finding:
    """Count, rank or average the posts of the user's blogs. Give the whole question."""
    from blog_monitor.assistant.code_agent import run_code_agent

    return await run_code_agent(turn, question)


def tool_set(settings: Settings) -> ToolSet:
    questions = (
        *("How many posts came out in May?", "Which blog publishes least?"),
        *("Which of my feeds wrote the most this year?", "What is the average number of posts per week?"),
        *("今年哪个博客更新最少？", "五月一共有多少篇文章？", "平均每周有几篇文章？"),
    )
    examples = [Example(question, {"question": question}) for question in questions]
    tool = Tool(
        compute_answer,
        examples,
        choices=lambda turn: {"question": [turn.step_text[:500]]},
        intent=intents.COMPUTE,
    )
    return ToolSet("statistics", "count posts", [tool])
