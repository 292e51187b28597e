"""Tools that search and read stored posts."""

import math
from datetime import datetime, timedelta
from typing import Annotated

from dateutil.relativedelta import relativedelta
from pydantic import Field

from blog_monitor.assistant import intents
from blog_monitor.assistant.reply import Source
from blog_monitor.assistant.tools import Example, Finding, InvalidArgumentsError, Tool, ToolSet
from blog_monitor.assistant.turn import Turn
from blog_monitor.core.i18n import format_count, tr
from blog_monitor.core.text import get_first_sentence, truncate_to_width
from blog_monitor.services import archive
from blog_monitor.services.archive import ArchivedPost
from blog_monitor.settings import Settings
from blog_monitor.views.blocks import format_timestamp

MAX_POSTS = 8
MAX_TEXT_LENGTH = 2400

_DAYS_PER_PERIOD = {"week": 7, "month": 31, "year": 366}
_DATE_PATTERN = "[0-9]{4}(-[0-9]{2}){0,2}"
_WHEN_PATTERN = (
    f"^(any|today|yesterday|week|month|year|[0-9]{{1,4}} days|{_DATE_PATTERN}( to {_DATE_PATTERN})?)$"
)


def search_posts(
    turn: Turn,
    words: Annotated[str, Field(max_length=80)] = "",
    when: Annotated[str, Field(pattern=_WHEN_PATTERN)] = "any",
) -> Finding:
    """Find posts from the user's blogs, by topic or date. No words finds all. when: any, today, yesterday,
    week, month, year, "3 days", "2025-06" or "2025-06-01 to 2025-06-15"."""
    since, until = parse_time_range(when, datetime.now(turn.settings.timezone))
    posts, has_more = archive.search_posts(turn.settings, words, limit=MAX_POSTS, since=since, until=until)
    if not posts:
        message = tr(f"No stored post fits “{words}” ({when}).", f"没有符合“{words}”（{when}）的文章。")
        return Finding(message, is_empty=True)
    lines = [tr(f"Found {format_count(len(posts), 'post')}:", f"找到 {len(posts)} 篇文章：")]
    if has_more:
        lines = [tr(f"The latest {MAX_POSTS} of more posts:", f"文章较多，以下是最新的 {MAX_POSTS} 篇：")]
    for post in posts:
        summary = post.summary or get_first_sentence(post.text)
        lines.append(f"- {_format_heading(turn, post)}: {summary} {post.link}")
    return Finding("\n".join(lines), list(map(_build_source, posts)), foreign=True)


def read_post(turn: Turn, title: Annotated[str, Field(max_length=300)]) -> Finding:
    """Read or summarise one named post. Give words of its title, or its link."""
    url = turn.masker.unmask_message(title, turn.request)
    post = archive.find_post(turn.settings, title, url)
    if not post:
        posts, _ = archive.search_posts(turn.settings, title, limit=MAX_POSTS)
        post = next(iter(posts), None)
    if not post:
        raise InvalidArgumentsError(
            tr(f"No stored post fits “{title}”. Try fewer words.", f"没有符合“{title}”的文章，请少用几个词。")
        )
    text = truncate_to_width(post.text, MAX_TEXT_LENGTH) or tr("Its text is not stored.", "没有保存正文。")
    return Finding(f"{_format_heading(turn, post)}: {text} {post.link}", [_build_source(post)], foreign=True)


def parse_time_range(when: str, now: datetime) -> tuple[float, float]:
    """Return the start and end timestamps of `when`. "week", "month" and "year" end at `now`."""
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
    if when == "any":
        return 0, math.inf
    if when == "yesterday":
        return (midnight - timedelta(1)).timestamp(), midnight.timestamp()
    if when == "today":
        return midnight.timestamp(), math.inf
    if when in _DAYS_PER_PERIOD or when.endswith("days"):
        day_count = _DAYS_PER_PERIOD.get(when) or int(when.split()[0])
        return now.timestamp() - timedelta(days=day_count).total_seconds(), math.inf
    dates = [[int(component) for component in date.split("-")] for date in when.split(" to ")]
    try:
        padded_dates = ([*date, 1, 1] for date in (dates[0], dates[-1]))
        start, last_start = (midnight.replace(year, month, day) for year, month, day, *_ in padded_dates)
        duration = (relativedelta(years=1), relativedelta(months=1), relativedelta(days=1))[
            len(dates[-1]) - 1
        ]
        return start.timestamp(), (last_start + duration).timestamp()
    except (ValueError, OverflowError, OSError):
        raise InvalidArgumentsError(tr(f"{when} is not a date.", f"{when} 不是有效的日期。")) from None


def _get_search_choices(turn: Turn) -> dict[str, list[str]]:
    """An invented time range would hide posts, so a request without one searches all."""
    return {} if intents.TIME_RANGE.matches(turn.user_text) else {"when": ["any"]}


def _format_heading(turn: Turn, post: ArchivedPost) -> str:
    day = format_timestamp(post.timestamp, turn.settings.timezone)[:10]
    return f"{truncate_to_width(post.title, 160)} ({truncate_to_width(post.blog, 60)}, {day})"


def _build_source(post: ArchivedPost) -> Source:
    return Source(title=truncate_to_width(post.title, 160), link=post.link)


def tool_set(settings: Settings) -> ToolSet:
    search_examples = [
        Example("What came out yesterday?", {"words": "", "when": "yesterday"}),
        Example("Have my blogs written about solar panels?", {"words": "solar panels", "when": "any"}),
        Example("Anything on Docker in the past month?", {"words": "Docker", "when": "month"}),
        Example("Find the posts about tea", {"words": "tea", "when": "any"}),
        Example("Have I missed anything on chess this week?", {"words": "chess", "when": "week"}),
        Example("Show me today's articles", {"words": "", "when": "today"}),
        Example("Search my archive for kayaks", {"words": "kayaks", "when": "any"}),
        Example("昨天有什么文章？", {"words": "", "when": "yesterday"}),
        Example("这周有哪些关于相机的文章？", {"words": "相机", "when": "week"}),
        Example("有没有写露营的博文", {"words": "露营", "when": "any"}),
        Example("找几篇咖啡的文章", {"words": "咖啡", "when": "any"}),
        Example("这个月我错过了什么？", {"words": "", "when": "month"}),
    ]
    read_examples = [
        Example("Summarise the post Pruning roses", {"title": "Pruning roses"}),
        Example("What does the article on kayaks recommend?", {"title": "kayaks"}),
        Example("Read the Green tea at home post to me", {"title": "Green tea at home"}),
        Example("What does the post Oolong say about steeping?", {"title": "Oolong"}),
        Example("Give me a summary of Chess clocks", {"title": "Chess clocks"}),
        Example("总结一下那篇讲手冲咖啡的文章", {"title": "手冲咖啡"}),
        Example("《秋天的茶》这篇讲了什么？", {"title": "秋天的茶"}),
    ]
    tools = [Tool(search_posts, search_examples, choices=_get_search_choices), Tool(read_post, read_examples)]
    return ToolSet("archive", "search and read the posts of followed blogs", tools)
