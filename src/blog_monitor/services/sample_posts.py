"""The invented posts on which `doctor` runs the agent. None is an excerpt, so no link is fetched."""

from blog_monitor.core.records import Post
from blog_monitor.services.experiments import SAMPLE_FEED_URL

SAMPLE_INTERESTS = "databases, machine learning"

# Title, text and expected decision.
_SAMPLES = [
    (
        "Why our Postgres query got slow",
        "A report that took two seconds began to take a minute. The planner had stopped using an index on "
        "the orders table. Fresh statistics and a partial index made the SQL query fast again.",
        "send",
    ),
    (
        "Fine-tuning a small language model",
        "We trained a LoRA adapter on 4,000 support tickets. After three epochs on one GPU, the neural "
        "network sorted tickets more accurately than a model ten times its size.",
        "send",
    ),
    (
        "MySQL 索引为什么没有生效",
        "订单表的查询突然变慢，原因是条件里的类型转换让索引失效。改正字段类型之后，数据库查询恢复到了毫秒级。",
        "send",
    ),
    (
        "A softer sourdough loaf",
        "My bread was always too dense. A wetter dough and a night in the fridge gave it an open crumb. "
        "Bake it in a covered pot, and let it cool before slicing.",
        "skip",
    ),
    (
        "A late goal wins the derby",
        "The home side trailed for most of the football match. Their captain headed in a corner in the last "
        "minute, and the fans sang long after the whistle.",
        "skip",
    ),
    (
        "周末去杭州看桂花",
        "秋天的西湖边满是桂花香。我们沿着山路走到茶园，傍晚在湖边的小馆子吃了醋鱼。",
        "skip",
    ),
]


def build_sample_posts() -> list[tuple[Post, str]]:
    """Return each post with its expected decision."""
    return [
        (
            Post(index, SAMPLE_FEED_URL, "", title, f"https://blog.example/{index}", text, SAMPLE_INTERESTS),
            expected,
        )
        for index, (title, text, expected) in enumerate(_SAMPLES, 1)
    ]
