"""Tools that manage subscriptions and interests, and run a check."""

import re
import time
from functools import partial
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from blog_monitor import monitor
from blog_monitor.agent.decision import build_post_agent
from blog_monitor.assistant import intents
from blog_monitor.assistant.grounding import (
    Intent,
    contains_tokens,
    find_durations,
    has_common_term,
    tokenize_text,
)
from blog_monitor.assistant.reply import Source
from blog_monitor.assistant.tools import (
    Example,
    Finding,
    InvalidArgumentsError,
    Proposal,
    Tool,
    ToolSet,
    UnsupportedRequestError,
)
from blog_monitor.assistant.turn import Turn
from blog_monitor.core.errors import UsageError
from blog_monitor.core.i18n import format_count, tr
from blog_monitor.core.redaction import mask_url_secrets
from blog_monitor.core.text import truncate_to_width
from blog_monitor.services import pauses, subscriptions
from blog_monitor.services.dates import parse_time
from blog_monitor.services.selection import FeedSelector
from blog_monitor.settings import Settings
from blog_monitor.views.blocks import format_timestamp
from blog_monitor.views.check import build_delivery_lines

if TYPE_CHECKING:
    from blog_monitor.store.feeds import Feed

MAX_LISTED_ITEMS = 20
_TAGLINE_PATTERN = re.compile(r"(?<=\S)(?: [-–—·]|:| ?[|｜：])\s*\S.*")
_STOP_WORDS = {"the", "blog", "feed", "博客"}
INDEFINITE_DURATION = "until resumed"
_DURATION_PATTERN = (
    f"^({INDEFINITE_DURATION}|[0-9]{{1,3}} (hour|day|week|month|year)s?|[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}})$"
)
_END_TIME_INTENT = Intent(
    r"\b(until|till|through|for|during|while|this|next|today|tomorrow)\b|到|之前|期间|[天周月年]|小时|星期"
)
BlogName = Annotated[str, Field(max_length=200)]


def follow_blog(turn: Turn, address: str) -> Proposal:
    """Subscribe to a blog, given its web address."""
    user_url, source_url = turn.masker.user_urls.get(address), turn.masker.source_urls.get(address, "")
    if not _list_url_choices(turn):
        raise UnsupportedRequestError(
            tr(
                "I can follow a blog only by its URL. Add it to the request.",
                "只能通过网址订阅博客，请在请求中给出网址。",
            )
        )
    if not (user_url or source_url):
        allowed_urls = ", ".join(_list_url_choices(turn)) or tr("none so far", "暂无")
        raise InvalidArgumentsError(
            tr(
                f"The blog's address must be one that was given ({allowed_urls}).",
                f"博客地址必须是已给出的网址（{allowed_urls}）。",
            )
        )

    def perform() -> Finding:
        # Only a URL from the user may target a private network.
        subscribe = subscriptions.add_subscription if user_url else subscriptions.add_untrusted_subscription
        result = subscribe(turn.settings, user_url or source_url)
        name = _quote_name(result.feed)
        if result.was_subscribed:
            return Finding(tr(f"Already following {name}.", f"早已订阅{name}。"))
        return Finding(tr(f"Now following {name}.", f"已订阅{name}。"))

    return Proposal({"address": address}, perform)


def unfollow_blog(turn: Turn, blog: BlogName) -> Proposal:
    """Unsubscribe from a blog, given its name or address."""
    feed = _find_subscription(turn, blog)

    def perform() -> Finding:
        subscriptions.remove_subscription(turn.settings, feed.url)
        return Finding(tr(f"No longer following {_quote_name(feed)}.", f"已取消订阅{_quote_name(feed)}。"))

    return Proposal(
        {"blog": str(_build_source(feed))}, perform, guessed=not _is_named_by_user(turn, blog, feed)
    )


def pause_blog(
    turn: Turn,
    blog: BlogName,
    duration: Annotated[str, Field(pattern=_DURATION_PATTERN)] = INDEFINITE_DURATION,
) -> Proposal:
    """Pause or mute a blog for a while. duration: "3 days", "2 weeks", "2025-06-15" or "until resumed"."""
    feed = _find_subscription(turn, blog)
    now, timezone = time.time(), turn.settings.timezone

    def parse_end_time(text: str) -> float | None:
        return None if text == INDEFINITE_DURATION else parse_time(text, timezone, now, future=True)

    end_time = parse_end_time(duration)
    end_text = format_timestamp(end_time, timezone) if end_time else ""

    def perform() -> Finding:
        pauses.pause_feeds(turn.settings, FeedSelector((feed.url,)), until=end_time)
        name = _quote_name(feed)
        if end_time:
            return Finding(tr(f"{name} is paused until {end_text}.", f"{name}已暂停，到 {end_text} 为止。"))
        return Finding(tr(f"{name} is paused until you resume it.", f"{name}已暂停，直到你恢复它。"))

    is_grounded = _is_named_by_user(turn, blog, feed) and end_time in map(
        parse_end_time, _list_duration_choices(turn)
    )
    return Proposal(
        {"blog": str(_build_source(feed)), "duration": duration}, perform, guessed=not is_grounded
    )


def resume_blog(turn: Turn, blog: BlogName) -> Proposal:
    """Resume a paused blog."""
    feed = _find_subscription(turn, blog)

    def perform() -> Finding:
        name = _quote_name(feed)
        if pauses.resume_feeds(turn.settings, FeedSelector((feed.url,))):
            return Finding(tr(f"{name} is resumed.", f"{name}已恢复。"))
        return Finding(tr(f"{name} is not paused.", f"{name}没有暂停。"))

    return Proposal(
        {"blog": str(_build_source(feed))}, perform, guessed=not _is_named_by_user(turn, blog, feed)
    )


def list_blogs(turn: Turn) -> Finding:
    """Show which blogs the user follows."""
    active_feeds = subscriptions.list_active_feeds(turn.settings)
    sources = [_build_source(feed) for feed in active_feeds[:MAX_LISTED_ITEMS]]
    lines = [
        tr(f"You follow {format_count(len(active_feeds), 'blog')}.", f"你订阅了 {len(active_feeds)} 个博客。")
    ]
    lines += [f"- {source.title}" for source in sources]
    if len(active_feeds) > MAX_LISTED_ITEMS:
        lines.append(tr("See the rest with: blog-monitor list", "其余请用 blog-monitor list 查看。"))
    return Finding("\n".join(lines), sources)


def check_now(turn: Turn) -> Proposal:
    """Refresh all feeds now, to fetch new posts."""

    async def perform() -> Finding:
        # Reuse the loaded model: loading it with other options would evict this instance.
        report = await monitor.check(turn.settings, build_agent=partial(build_post_agent, turn.llm))
        feed_count, new_post_count = len(report.feeds), len(report.posts)
        failure_count = sum(not feed.ok for feed in report.feeds)
        headline = tr(
            f"Checked {format_count(feed_count, 'feed')} ({failure_count} failed): "
            f"{format_count(new_post_count, 'new post')}.",
            f"检查了 {feed_count} 个订阅源（{failure_count} 个失败），有 {new_post_count} 篇新文章。",
        )
        sources = [
            Source(title=truncate_to_width(post.title, 160), link=post.link)
            for post in report.posts[:MAX_LISTED_ITEMS]
        ]
        delivery_summaries = (
            line.text for line in build_delivery_lines(report.deliveries, turn.settings.timezone)
        )
        text = "\n".join([headline, *(f"- {source}" for source in sources), *delivery_summaries])
        return Finding(text, sources, foreign=bool(sources), status="done" if report.ok else "failed")

    return Proposal({}, perform)


def set_interests(
    turn: Turn, interests: Annotated[str, Field(max_length=500)], blog: BlogName = "all"
) -> Proposal:
    """Save the topics that the user cares about, for "all" blogs or for one."""
    feed = None if blog.lower() in ("", "all") else _find_subscription(turn, blog)

    def perform() -> Finding:
        if feed:
            subscriptions.set_feed_options(turn.settings, feed.url, interests=interests)
        elif not subscriptions.set_interests(turn.settings, interests):
            text = tr(
                "Saved, but not in force: BLOG_MONITOR_INTERESTS is set and wins. Remove it.",
                "已保存但未生效：BLOG_MONITOR_INTERESTS 的设置优先，请删除它。",
            )
            return Finding(text, status="failed")
        return Finding(tr("The interests are saved.", "兴趣已保存。"))

    arguments = {"interests": interests, "blog": str(_build_source(feed)) if feed else "all"}
    # Without a plan, the prompt includes tool output, and a blog title is untrusted input too.
    is_tainted = (
        not turn.plan
        and (turn.tool_calls or turn.history)
        and not contains_tokens(turn.user_text, tokenize_text(interests))
    )
    is_grounded = has_common_term(interests, turn.user_text)
    return Proposal(
        arguments,
        perform,
        guessed=bool(is_tainted or not is_grounded or (feed and not _is_named_by_user(turn, blog, feed))),
    )


def _list_duration_choices(turn: Turn) -> list[str]:
    """Return no choice if the request has an end time that only the model can interpret."""
    return find_durations(turn.request) or (
        [] if _END_TIME_INTENT.matches(turn.request) else [INDEFINITE_DURATION]
    )


def _get_pause_choices(turn: Turn) -> dict[str, list[str]]:
    durations = _list_duration_choices(turn)
    return {"duration": durations} if durations else {}


def _list_url_choices(turn: Turn) -> list[str]:
    """Return the URLs in the request or, if it has none, the latest ones in the conversation."""
    request_urls = [url for url in turn.masker.user_urls if url in turn.request]
    return request_urls or [*turn.masker.user_urls, *turn.masker.source_urls][-MAX_LISTED_ITEMS:]


def _find_subscription(turn: Turn, blog: str) -> "Feed":
    try:
        return subscriptions.find_subscription(turn.settings, turn.masker.user_urls.get(blog, blog))
    except UsageError:
        subscribed_feeds = subscriptions.list_subscriptions(turn.settings)[:MAX_LISTED_ITEMS]
    feed_names = ", ".join(map(_quote_name, subscribed_feeds)) or tr("none", "无")
    raise InvalidArgumentsError(
        tr(
            f"“{blog}” is not the name of one followed blog. Those followed: {feed_names}.",
            f"“{blog}”不能确定是哪个已订阅的博客。已订阅：{feed_names}。",
        )
    )


def _is_named_by_user(turn: Turn, blog: str, feed: "Feed") -> bool:
    """Whether the user gave the URL or full name of `feed`. A partial name may match another blog."""
    name = _TAGLINE_PATTERN.sub("", feed.name)
    return blog in turn.masker.user_urls or contains_tokens(turn.user_text, tokenize_text(name) - _STOP_WORDS)


def _quote_name(feed: "Feed") -> str:
    return f"“{truncate_to_width(feed.name, 60)}”"


def _build_source(feed: "Feed") -> Source:
    return Source(title=truncate_to_width(feed.name, 60), link=mask_url_secrets(feed.url))


def _build_examples(*requests: str) -> list[Example]:
    return [Example(request, {}) for request in requests]


def tool_set(settings: Settings) -> ToolSet:
    follow_examples = [
        Example("Subscribe to https://example.org/feed", {"address": "https://example.org/feed"}),
        Example("Keep an eye on example.net for me", {"address": "example.net"}),
        Example("Follow the blog at https://example.org/", {"address": "https://example.org/"}),
        Example("Add example.com/rss to my subscriptions", {"address": "example.com/rss"}),
        Example("订阅博客 https://example.org/feed", {"address": "https://example.org/feed"}),
        Example("帮我关注 example.net", {"address": "example.net"}),
    ]
    unfollow_examples = [
        Example("I'm tired of Garden Diary, drop it", {"blog": "Garden Diary"}),
        Example("Remove the chess blog from my feeds", {"blog": "chess"}),
        Example("Unsubscribe from Leaves", {"blog": "Leaves"}),
        Example("Unfollow Night Sky, stop sending it", {"blog": "Night Sky"}),
        Example("删掉茶话这个博客，不再看了", {"blog": "茶话"}),
        Example("取消订阅山间笔记", {"blog": "山间笔记"}),
    ]
    interest_examples = [
        Example(
            "From now on I only care about chess and jazz", {"interests": "chess and jazz", "blog": "all"}
        ),
        Example(
            "From Garden Diary I only want posts on roses", {"interests": "roses", "blog": "Garden Diary"}
        ),
        Example("Only notify me of posts about sailing", {"interests": "sailing", "blog": "all"}),
        Example("Set my interests to hiking", {"interests": "hiking", "blog": "all"}),
        Example("I'm interested in opera, but no reviews", {"interests": "opera, no reviews", "blog": "all"}),
        Example("今后只给我推送历史方面的文章", {"interests": "历史", "blog": "all"}),
        Example("我的兴趣是摄影和旅行", {"interests": "摄影和旅行", "blog": "all"}),
        Example("山间笔记我只想看茶叶的内容", {"interests": "茶叶", "blog": "山间笔记"}),
    ]
    pause_examples = [
        Example("Pause Garden Diary for three days", {"blog": "Garden Diary", "duration": "3 days"}),
        Example("Mute Leaves", {"blog": "Leaves", "duration": INDEFINITE_DURATION}),
        Example("Snooze Night Sky for a month", {"blog": "Night Sky", "duration": "1 month"}),
        Example("暂停山间笔记三天", {"blog": "山间笔记", "duration": "3 days"}),
        Example("把茶话先暂停一下", {"blog": "茶话", "duration": INDEFINITE_DURATION}),
    ]
    resume_examples = [
        Example("Resume Garden Diary", {"blog": "Garden Diary"}),
        Example("Unpause Leaves, I am back", {"blog": "Leaves"}),
        Example("恢复山间笔记", {"blog": "山间笔记"}),
        Example("继续推送茶话", {"blog": "茶话"}),
    ]
    list_examples = _build_examples(
        "List my subscriptions", "Which blogs do I follow?", "我关注了哪些博客？", "列出我的订阅"
    )
    check_examples = _build_examples(
        "Check for updates right now",
        "Refresh my feeds",
        "马上检查有没有更新",
        "刷新一下订阅源",
        "检查博客，看有没有发新文章",
    )
    tools = [
        Tool(
            follow_blog,
            follow_examples,
            choices=lambda turn: {"address": _list_url_choices(turn)},
            intent=intents.FOLLOW,
        ),
        Tool(unfollow_blog, unfollow_examples, sensitive=True, intent=intents.UNFOLLOW),
        Tool(pause_blog, pause_examples, choices=_get_pause_choices, sensitive=True, intent=intents.PAUSE),
        Tool(resume_blog, resume_examples, sensitive=True, intent=intents.RESUME),
        Tool(list_blogs, list_examples),
        Tool(check_now, check_examples, reports=True, intent=intents.CHECK),
        Tool(set_interests, interest_examples, sensitive=True, intent=intents.SET_INTERESTS),
    ]
    return ToolSet("subscriptions", "follow, unfollow, pause, list and check blogs, and set interests", tools)
