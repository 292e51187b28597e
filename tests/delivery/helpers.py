from blog_monitor.core.records import Notification
from blog_monitor.delivery.channel import Letter
from blog_monitor.delivery.channels import load_channels
from blog_monitor.settings.variables import Variables

NOW = 1_800_000_000.0  # 16:00 in Beijing.
ENGLISH_POST = Notification(
    "Tuning SQLite", "https://blog.example/sqlite?a=1&copy=2", "Field Notes", "It is fast.", "model"
)
CHINESE_POST = Notification(
    "用大模型监控博客", "https://blog.example/博客/", "阿尔的代码屋", "本文介绍一个智能体。"
)
MAIL_ENV = {"EMAIL_API_KEY": "re_never_sent", "TARGET_EMAIL": "reader@example.com"}
WECHAT_ENV = {"WECHAT_API_KEY": "SCT1TneverSent"}


def build_channels(env):
    return load_channels(Variables([env.get]))


def build_channel(env, **overrides):
    (only_channel,) = build_channels({**env, **overrides})
    return only_channel


def compose_draft(env, *notifications, language=None, **letter_fields):
    return build_channel(env).compose(Letter(notifications or (ENGLISH_POST,), language, **letter_fields))


def send_notifications(env, *notifications, key="key-1", **overrides):
    env = {**env, **overrides}
    return build_channel(env).send(compose_draft(env, *notifications).payload, key, NOW)
