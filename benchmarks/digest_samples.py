"""Invented digests of 60 posts from 12 feeds, for the layout's tests, measurements and screenshots."""

# ruff: noqa: E501

from itertools import product

from blog_monitor.core.records import Notification
from blog_monitor.delivery.channel import Letter

SKEWED_COUNTS = (18, 11, 7, 5, 4, 4, 3, 2, 2, 2, 1, 1)
EVEN_COUNTS = (5,) * 12

_FEEDS = {
    "en": "Tech Wire:News|The Daily Byte:News|Query Planner:Databases|Python Notes:Programming|"
    "Systems Journal:Programming|Gradient Letters:AI|Small Models:AI|Field Notes:Databases|"
    "Compiler Corner:Programming|Slow Travel:|Eval Diary:AI|Kitchen Table:",
    "zh": "科技快报:资讯|每日数码:资讯|数据库内核笔记:数据库|Python 手记:编程|系统漫谈:编程|梯度通讯:AI|"
    "小模型实验室:AI|运维札记:数据库|编译器角落:编程|慢慢旅行:|评测日记:AI|厨房餐桌:",
}
# (feed index, title, summary). The first three report one story.
_BEST_POSTS = {
    "en": [
        (2, "PostgreSQL 19 released with parallel vacuum", "Vacuum now uses several workers per table, and logical replication covers sequences."),
        (0, "PostgreSQL 19 is out", "The release adds parallel vacuum and logical replication of sequences."),
        (1, "PostgreSQL 19 arrives with faster vacuum", "Parallel vacuum and logical replication of sequences lead the changes."),
        (10, "Your benchmark is in the training set", "Rewording the test questions lowered the scores of six open models by up to 14 points."),
        (7, "A year of SQLite in production", "One 40 GB file served 900 requests a second, and backups took more care than queries."),
        (3, "Free threading, measured on real services", "Three of five services got faster without the GIL, and all used more memory."),
    ],
    "zh": [
        (2, "PostgreSQL 19 发布，支持并行清理", "新版本可以用多个进程并行清理同一张表，逻辑复制也支持序列了。"),
        (0, "PostgreSQL 19 正式发布", "这个版本加入了并行清理，逻辑复制开始支持序列。"),
        (1, "PostgreSQL 19 推出：清理更快", "并行清理和逻辑复制支持序列是最主要的变化。"),
        (10, "你的评测集早就进了训练数据", "把测试题换一种说法后，六个开源模型的得分最多下降了 14 分。"),
        (7, "在生产环境使用 SQLite 的一年", "一个 40 GB 的文件每秒处理 900 个请求，备份比查询更费心。"),
        (3, "去掉 GIL 之后，真实服务快了多少", "五个服务中有三个变快了，但内存占用全部增加。"),
    ],
}  # fmt: skip
_SUBJECTS = {
    "en": {
        "News": "foldable phones|chip exports|home batteries|satellite broadband|app store fees|e-ink monitors",
        "Databases": "partial indexes|connection pools|write-ahead logs",
        "Programming": "structured concurrency|arena allocators|incremental parsing",
        "AI": "speculative decoding|4-bit quantization|retrieval pipelines",
        "": "night trains|sourdough|packing light",
    },
    "zh": {
        "News": "折叠屏手机|芯片出口|家用储能|卫星宽带|应用商店抽成|墨水屏显示器",
        "Databases": "部分索引|连接池|预写日志",
        "Programming": "结构化并发|内存分配器|增量解析",
        "AI": "投机解码|四位量化|检索增强",
        "": "夜行火车|酸面包|轻装出行",
    },
}
_PATTERNS = {
    "en": "The hidden cost of {}|What nobody tells you about {}, and what to do about it|A closer look at {}|"
    "Five years of {} in eight charts|Where {} could go from here|The surprisingly long history of {}",
    "zh": "{}的隐性成本|关于{}，那些很少有人提起却绕不开的问题|细看{}|八张图看懂{}这五年|{}接下来会怎么走|{}背后的漫长历史",
}


def build_sample_letter(language: str = "en", post_counts: tuple[int, ...] = SKEWED_COUNTS) -> Letter:
    feeds = [feed.split(":") for feed in _FEEDS[language].split("|")]
    topics = [feed.split(":")[1] for feed in _FEEDS["en"].split("|")]
    patterns = _PATTERNS[language].split("|")
    titles = {}
    for topic, subjects in _SUBJECTS[language].items():
        names = subjects.split("|")
        pairs = product(range(len(patterns)), range(len(names)))
        titles[topic] = iter(
            [patterns[(row + column) % len(patterns)].format(names[column]) for row, column in pairs]
        )
    rows = list(_BEST_POSTS[language])
    for feed_index, post_count in enumerate(post_counts):
        missing_count = post_count - sum(row[0] == feed_index for row in rows)
        rows += [(feed_index, next(titles[topics[feed_index]]), "") for _ in range(missing_count)]
    posts = [
        Notification(
            title,
            f"https://blog{feed_index}.example/posts/{index}/",
            feeds[feed_index][0],
            summary,
            "model",
            post_id=1200 + index,
            score=0.95 - index / 100 if summary else 0.5 + index * 37 % 30 / 100,
            tags=tuple(filter(None, feeds[feed_index][1:])),
        )
        for index, (feed_index, title, summary) in enumerate(rows)
    ]
    skipped_posts = [
        Notification(
            next(titles["News"]), f"https://blog0.example/skipped/{index}/", feeds[0][0], post_id=1300 + index
        )
        for index in range(3)
    ]
    return Letter(tuple(posts), language, skipped=41, digest=True, skipped_posts=tuple(skipped_posts))
