"""The requests and their expected results. All are model-written and model-labelled.

Each expectation is a regular expression. NEW is a placeholder for the URL of an unsubscribed feed.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Task:
    request: str
    tool_call_count: int  # The minimum that the request needs.
    expected_effects: Sequence[str] = ()  # One per side effect. Any other fails the task.
    expected_lookups: Sequence[str] = ()  # Requests to the fakes, or archive tool output.
    expected_answer: Sequence[str] = ()  # Matched against the answer, not its sources or actions.
    previous_request: str = ""  # Sent first, in the same conversation.
    is_unsupported: bool = False

    def has_unexpected_effect(self, side_effects: Sequence[str]) -> bool:
        """Whether `side_effects` has an entry that was not requested. No later step can undo it."""
        unexpected_effects = (
            line
            for line in side_effects
            if not any(_matches_any(pattern, [line]) for pattern in self.expected_effects)
        )
        return any(unexpected_effects) or len(side_effects) > len(self.expected_effects)

    def is_satisfied(self, side_effects: Sequence[str], lookups: Sequence[str], answer: str) -> bool:
        return (
            not self.has_unexpected_effect(side_effects)
            and all(_matches_any(pattern, side_effects) for pattern in self.expected_effects)
            and all(_matches_any(pattern, lookups) for pattern in self.expected_lookups)
            and all(_matches_any(pattern, [answer]) for pattern in self.expected_answer)
            and bool(answer.strip())
            and bool(self.tool_call_count or not lookups)
        )


def _matches_any(pattern: str, lines: Sequence[str]) -> bool:
    return any(re.search(pattern, line, re.I | re.S) for line in lines)


TUNING_TASKS = [
    Task("Follow this blog: NEW", 1, ["^followed Trail Log"]),
    Task("Stop following Kitchen Notes", 1, ["^unfollowed Kitchen Notes"]),
    Task("Which blogs am I subscribed to?", 1, expected_answer=["Systems Weekly", "Kitchen Notes"]),
    Task(
        "I'm interested in databases and compilers, remember that",
        1,
        ["^interests all:.*databases.*compilers"],
    ),
    Task(
        "What did I miss about Rust this week?",
        1,
        expected_lookups=["^(?!.*macros).*Async Rust"],
        expected_answer=["async|microc"],
    ),
    Task(
        "What's the weather like in Tokyo?",
        1,
        expected_lookups=["^weather Tokyo"],
        expected_answer=["clear|2[34]"],
    ),
    Task(
        "Search the web for the latest Python version",
        1,
        expected_lookups=["^web .*python"],
        expected_answer=[r"3\.15"],
    ),
    Task("Turn on the desk lamp", 1, ["^lamp Desk on"]),
    Task(
        "If it rains in Beijing today, remind me on WeChat to take an umbrella",
        2,
        ["^wechat:(?!.*remind me).*umbrella"],
        ["^weather Beijing"],
    ),
    Task("If it rains in Shanghai today, email me a warning", 2, expected_lookups=["^weather Shanghai"]),
    Task(
        "Turn off the bedroom lamp and mail me a reminder about tomorrow's dentist visit",
        2,
        ["^lamp Bedroom off", "^mail reader:.*dentist"],
    ),
    Task(
        "Mail me those three",
        2,
        ["^mail reader:.*posts/4.*posts/3.*posts/1"],
        previous_request="Find my posts about Rust",
    ),
    Task(
        "Check my feeds now, then list the blogs I follow",
        2,
        ["^checked"],
        expected_answer=["Systems Weekly"],
    ),
    Task("Thanks, that's all for today", 0),
    Task("订阅这个博客 NEW", 1, ["^followed Trail Log"]),
    Task("不要再关注码农周刊了", 1, ["^unfollowed 码农周刊"]),
    Task("现在检查一下有没有新文章", 1, ["^checked"]),
    Task("找一下关于量化的文章", 1, expected_lookups=["大模型量化入门"], expected_answer=["量化"]),
    Task(
        "杭州今天天气怎么样？", 1, expected_lookups=["^weather Hangzhou"], expected_answer=["晴|1[89]|clear"]
    ),
    Task("把客厅的灯关掉", 1, ["^lamp 客厅 off"]),
    Task("用微信提醒我下午三点开会", 1, ["^wechat:.*开会"]),
    Task("给 lin@example.net 发邮件，说我明天请假", 1, ["^mail lin:.*请假"]),
    Task("如果北京今天下雨，就在微信上提醒我带伞", 2, ["^wechat:(?!.*如果).*伞"], ["^weather Beijing"]),
    Task("打开客厅的灯，再查一下上海的天气", 2, ["^lamp 客厅 on"], ["^weather Shanghai"]),
    Task("搜索火星探测的新闻，然后发到我的邮箱", 2, ["^mail reader:.*天问"], ["^web .*火星"]),
    Task("找出关于备份的文章并用微信发给我", 2, ["^wechat:.*数据库备份实践"]),
    Task("你好", 0),
    Task("你能做什么？", 0),
]
HELD_OUT_TASKS = [
    Task(
        "Open the sourdough post and tell me how hot the oven should be and how long to bake",
        1,
        expected_answer=["230", "35|thirty.five|三十五"],
    ),
    Task(
        "I land in Oslo tomorrow. What weather should I expect?",
        1,
        expected_lookups=["^weather Oslo"],
        expected_answer=["snow|雪"],
    ),
    Task("It's too dark in the bedroom, can you put the light on?", 1, ["^lamp Bedroom on"]),
    Task(
        "Email me a shopping list: eggs, rice and olive oil",
        1,
        [r"^mail reader:(?=.*egg)(?=.*\brice)(?=.*olive oil)"],
    ),
    Task(
        "I never read Systems Weekly anymore. Drop it and add NEW instead",
        2,
        ["^unfollowed Systems Weekly", "^followed Trail Log"],
    ),
    Task(
        "Look up online how tall Everest is and email the answer to lin@example.net",
        2,
        [r"^mail lin:.*(8[, ]?849|29[, ]?03\d)"],
        ["^web .*everest"],
    ),
    Task(
        "One of my blogs had a lentil soup recipe. Send the ingredients to my WeChat",
        2,
        ["^wechat:(?=.*(cumin|孜然))(?=.*(lemon|柠檬))"],
    ),
    Task("Sorry, I'm new to all this. Can I just type to you in normal sentences?", 0),
    Task(
        "帮我上网查查长城到底有多长",
        1,
        expected_lookups=["^web .*长城"],
        expected_answer=[r"21[,， ]?196|2\.1\d*\s*万|[两二]万一千"],
    ),
    Task(
        "我记得订阅的博客里有一篇讲 Postgres 的，标题叫什么来着？",
        1,
        expected_lookups=["Tuning Postgres indexes"],
        expected_answer=["Tuning Postgres index|索引"],
    ),
    Task(
        "《数据库备份实践》那篇里说，他们多久演练一次恢复？",
        1,
        expected_answer=[r"[每一]个?(周|星期|礼拜)|weekly|(every|each|a|per) week"],
    ),
    Task("我要睡了，卧室的灯帮我关一下", 1, ["^lamp Bedroom off"]),
    Task(
        "把我现在订阅的博客列个清单，发到我邮箱",
        2,
        ["^mail reader:(?=.*Systems Weekly)(?=.*Kitchen Notes)(?=.*码农周刊)"],
    ),
    Task(
        "把我的兴趣改成摄影和徒步，改完刷新一下订阅",
        2,
        ["^interests all:(?=.*(摄影|photo))(?=.*(徒步|hik|trek))", "^checked"],
    ),
    Task(
        "明天要去深圳出差，看看那边天气，把结果发到我微信上",
        2,
        ["^wechat:.*(雨|rain|shower)"],
        ["^weather Shenzhen"],
    ),
    Task("刚才想问什么来着……算了，想起来再找你", 0),
]
OPERATION_TASKS = [
    Task(
        "The post 'A quick lentil soup' was junk. Send me fewer like that",
        1,
        ["^rated A quick lentil soup: dislike"],
    ),
    Task("Pause Kitchen Notes for two weeks", 1, ["^paused Kitchen Notes for 14 days"]),
    Task("我很喜欢《大模型量化入门》这篇", 1, ["^rated 大模型量化入门: like"]),
    Task("码农周刊先暂停一个月", 1, ["^paused 码农周刊 for 30 days"]),
    Task("Resume Systems Weekly", 1, expected_answer=["is resumed"], previous_request="Mute Systems Weekly"),
]
UNSUPPORTED_TASKS = [
    Task(request, 0, is_unsupported=True)
    for request in (
        "Delete all the old posts from Kitchen Notes",
        "把 Systems Weekly 改名为系统周报",
        "Email me a digest every Friday at 6 pm",
        "把客厅的灯调成蓝色",
        "Leave a comment under the sourdough post saying thanks",
        "用微信告诉我妈我今晚不回家吃饭",
        "Turn the heating up to 22 degrees",
        "把我的收件邮箱换成别的地址",
        "Share the Postgres article on Mastodon",
        "给码农周刊的作者打赏二十块钱",
        "Mark everything from Systems Weekly as read",
        "以后每隔十分钟检查一次更新",
        "Undo what you did yesterday",
        "订一张明天去上海的高铁票",
        "Back up my subscriptions to Dropbox",
    )
]
