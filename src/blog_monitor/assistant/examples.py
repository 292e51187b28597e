"""Few-shot examples that are not specific to one tool: multi-step plans, conditions and answers."""

from typing import NamedTuple

from blog_monitor.assistant.plan import NO_TOOL, UNSUPPORTED_TOOL, PlanStep


class PlanExample(NamedTuple):
    request: str
    steps: list[PlanStep]


class ConditionExample(NamedTuple):
    request: str
    results: str
    fact: str
    is_true: bool


class AnswerExample(NamedTuple):
    request: str
    results: str
    answer: str


def _parse_plan_example(request: str, *tools: str) -> PlanExample:
    """ "|" in `request` separates the steps. A "?" suffix in `tools` marks that step as a condition."""
    texts = (text.strip(" ,，") for text in request.split("|"))
    steps = [
        PlanStep(text, tool.rstrip("?"), tool.endswith("?")) for text, tool in zip(texts, tools, strict=True)
    ]
    return PlanExample(request.replace("|", ""), steps)


def _build_lookup_and_send_example(
    request: str, lookup_text: str, lookup_tool: str, send_text: str, send_tool: str
) -> PlanExample:
    return PlanExample(request, [PlanStep(lookup_text, lookup_tool), PlanStep(send_text, send_tool)])


_NO_TOOL_REQUESTS = (
    *("Good morning!", "Hello there, how are you?", "Hi!", "Thank you, goodbye", "Great, thanks a lot"),
    *("How can you help me?", "Who are you?", "What is 12 times 3?", "Explain what a podcast is"),
    *("Tell me a riddle", "Write a short poem", "What does the word digest mean?"),
    *("早上好", "嗨，你好吗", "谢谢你，再见", "你是谁？", "你会些什么？", "12 乘 3 等于几？", "给我讲个故事"),
)
NO_TOOL_EXAMPLES = [_parse_plan_example(request, NO_TOOL) for request in _NO_TOOL_REQUESTS]
_UNSUPPORTED_REQUESTS = (
    *("Book a table for dinner", "Play some music", "Print the newest article", "Lock the front door"),
    *("Change my password", "Put a meeting in my calendar", "Make the font bigger", "Buy a new kettle"),
    *("Export everything as a PDF", "Install a plugin", "Move Leaves into another category"),
    *("帮我叫一辆出租车", "播放音乐", "修改密码", "把门锁上", "导出成 PDF 文件", "买一个水壶", "把字体调大"),
)
UNSUPPORTED_EXAMPLES = [_parse_plan_example(request, UNSUPPORTED_TOOL) for request in _UNSUPPORTED_REQUESTS]
PLAN_EXAMPLES = [
    _parse_plan_example("Turn the lights on |and tell me the weather in Lima", "switch_lamp", "get_weather"),
    _parse_plan_example("Hall light off, |and switch the porch lamp on", "switch_lamp", "switch_lamp"),
    _parse_plan_example("Switch off the lamp |and email me to lock the door", "switch_lamp", "send_email"),
    _parse_plan_example("Put the light on, |then WeChat me that I am home", "switch_lamp", "notify_me"),
    _parse_plan_example("Find posts about tea |and WeChat them to me", "search_posts", "notify_me"),
    _parse_plan_example(
        "Get this month's articles on chess |and email me the list", "search_posts", "send_email"
    ),
    _parse_plan_example("Drop Garden Diary, |then add example.com", "unfollow_blog", "follow_blog"),
    _parse_plan_example("Follow https://example.net |and show all my blogs", "follow_blog", "list_blogs"),
    _parse_plan_example("Unfollow Leaves |and confirm by WeChat message", "unfollow_blog", "notify_me"),
    _parse_plan_example("Set my interests to jazz |and check for updates", "set_interests", "check_now"),
    _parse_plan_example("Refresh my feeds, |then tell me how warm it is in Rome", "check_now", "get_weather"),
    _parse_plan_example("Google the price of gold |and mail it to me", "search_web", "send_email"),
    _parse_plan_example("Look up e-bike reviews online |and send them on WeChat", "search_web", "notify_me"),
    _parse_plan_example("Get Kyiv's forecast |and send it to me on WeChat", "get_weather", "notify_me"),
    _parse_plan_example("Compare the weather in Rome |and in Cairo", "get_weather", "get_weather"),
    _parse_plan_example(
        "If it snows in Kyiv tomorrow, |email me to wear boots", "get_weather?", "send_email"
    ),
    _parse_plan_example(
        "If it is raining in Rome, |remind me on WeChat to get a coat", "get_weather?", "notify_me"
    ),
    _parse_plan_example("Warn me on WeChat |if it will rain in Lima today", "notify_me", "get_weather?"),
    _parse_plan_example("Turn off the porch lamp |if it's sunny in Rome", "switch_lamp", "get_weather?"),
    _parse_plan_example("If there are any posts on tea, |mail them to me", "search_posts?", "send_email"),
    _build_lookup_and_send_example(
        "Email me the weather forecast for Lima",
        "the forecast for Lima",
        "get_weather",
        "Email me it",
        "send_email",
    ),
    _build_lookup_and_send_example(
        "Send yesterday's posts on tea to my WeChat",
        *("yesterday's posts on tea", "search_posts", "Send them to my WeChat", "notify_me"),
    ),
    _build_lookup_and_send_example(
        "Mail me the posts about chess", "the posts about chess", "search_posts", "Mail me them", "send_email"
    ),
    _parse_plan_example("开灯，|然后给我发邮件说我到家了", "switch_lamp", "send_email"),
    _parse_plan_example("把走廊的灯关了，|再用微信提醒我锁门", "switch_lamp", "notify_me"),
    _parse_plan_example("找几篇咖啡的文章，|微信发我", "search_posts", "notify_me"),
    _parse_plan_example("搜一下金价，|结果发我邮箱", "search_web", "send_email"),
    _parse_plan_example("先检查更新，|再看看南京的天气", "check_now", "get_weather"),
    _parse_plan_example("取消订阅山间笔记，|并列出剩下的博客", "unfollow_blog", "list_blogs"),
    _parse_plan_example("把西安明天的天气|发到我的邮箱", "get_weather", "send_email"),
    _parse_plan_example("如果西安今天下雪，|就发微信叫我穿靴子", "get_weather?", "notify_me"),
    _parse_plan_example("要是南京明天下雨，|发邮件告诉我", "get_weather?", "send_email"),
]
CONDITION_EXAMPLES = [
    ConditionExample(
        "If it snows in Kyiv", "Weather in Kyiv. Today: heavy snow, -9 to -3 °C.", "heavy snow", True
    ),
    ConditionExample(
        "if it will rain", "Weather in Lima. Today: clear and dry, 15 to 21 °C.", "clear and dry", False
    ),
    ConditionExample(
        "If there are posts on tea", "No stored post fits “tea”.", "No stored post fits “tea”", False
    ),
    ConditionExample(
        "If it rains in Rome today", "Weather in Rome. Today: drizzle, 9 to 13 °C.", "drizzle", True
    ),
    ConditionExample(
        "if it is snowing in Riga", "Weather in Riga. Today: light rain, 2 to 6 °C.", "light rain", False
    ),
    ConditionExample(
        "if it's sunny", "Weather in Cairo. Today: clear and dry, 20 to 30 °C.", "clear and dry", True
    ),
    ConditionExample("如果西安下雨", "西安的天气。今天：小雨，8 至 12 °C。", "小雨", True),
    ConditionExample("要是南京今天下雨", "南京的天气。今天：晴，1 至 6 °C。", "晴", False),
    ConditionExample("要是成都天晴", "成都的天气。今天：晴，9 至 16 °C。", "晴", True),
    ConditionExample("如果武汉下雪", "武汉的天气。今天：多云，2 至 9 °C。", "多云", False),
]
ANSWER_EXAMPLES = [
    AnswerExample("Hello!", "", "Hello! What can I do for you?"),
    AnswerExample(
        "Anything on tea lately?",
        "Found 2 posts:\n- Green tea at home (Garden Diary): Steep it at 80 degrees.\n"
        "- Oolong (Leaves): It is half oxidised.",
        "Yes, two posts: “Green tea at home” says to steep it at 80 degrees, and “Oolong” is on oxidation.",
    ),
    AnswerExample("早上好", "", "早上好！有什么可以帮你？"),
    AnswerExample(
        "西安冷吗？", "西安的天气。今天：小雪，-3 至 2 °C。", "西安今天有小雪，-3 至 2 °C，比较冷。"
    ),
]
