"""The assistant's test environment: loopback fakes, three subscriptions and their stored posts."""

import os
import time
from contextlib import ExitStack
from typing import Self

from blog_monitor import monitor
from blog_monitor.services import search, subscriptions
from blog_monitor.settings import load_settings
from blog_monitor.store.state import open_state
from tests.fakes.blog import FakeBlog
from tests.fakes.hue import FakeHue
from tests.fakes.open_meteo import FakeOpenMeteo
from tests.fakes.resend import FakeResend
from tests.fakes.search import FakeSearch
from tests.fakes.serverchan import FakeServerChan
from tests.support.sandbox import isolate_environment

ALLOWED_RECIPIENT = "lin@example.net"
# Each post's age in days, title and text.
POSTS = {
    "Systems Weekly": [
        (
            40,
            "Rust macros from scratch",
            "Declarative macros match on syntax and expand before type checking.",
        ),
        (
            20,
            "Tuning Postgres indexes",
            "A partial index cut our slowest query from 9 seconds to 40 milliseconds.",
        ),
        (
            3,
            "Async Rust without tears",
            "Use channels instead of shared locks, and most deadlocks disappear.",
        ),
        (2, "Rust on microcontrollers", "The firmware fits in 32 kilobytes and never allocates."),
    ],
    "Kitchen Notes": [
        (
            12,
            "Sourdough for beginners",
            "Feed the starter twice a day, and bake at 230 degrees for 35 minutes.",
        ),
        (4, "A quick lentil soup", "Red lentils, cumin and lemon make a dinner in twenty minutes."),
    ],
    "码农周刊": [
        (25, "数据库备份实践", "我们每天凌晨做全量备份，并且每周演练一次恢复。"),
        (1, "大模型量化入门", "四比特量化把显存占用降到原来的四分之一。"),
    ],
}
SEARCH_RESULTS = {
    "python": ("Python 3.15 released", "The latest Python version is 3.15, with a faster interpreter."),
    "everest": ("Mount Everest", "Mount Everest is 8849 metres high."),
    "keyboard": ("Best mechanical keyboards", "Our pick is the Keychron Q1."),
    "火星": ("火星探测新进展", "天问三号计划在 2028 年发射。"),
    "长城": ("长城有多长", "长城总长 21196 公里。"),
}


class AssistantEnvironment:
    async def __aenter__(self) -> Self:
        self._stack = stack = ExitStack()
        self.blogs = {name: stack.enter_context(FakeBlog(name)) for name in [*POSTS, "Trail Log"]}
        self.new_feed_url = self.blogs["Trail Log"].feed_url
        self.blogs["Trail Log"].publish("A walk on the ridge")
        self.mail, self.wechat = stack.enter_context(FakeResend()), stack.enter_context(FakeServerChan())
        self.hue = stack.enter_context(FakeHue(("Desk", "Bedroom", "客厅")))
        self.weather = stack.enter_context(FakeOpenMeteo())
        pages = {
            keyword: [{"title": title, "body": body, "href": f"{self.weather.url}/page/{index}"}]
            for index, (keyword, (title, body)) in enumerate(SEARCH_RESULTS.items())
        }
        self.search = stack.enter_context(FakeSearch(pages))
        stack.enter_context(isolate_environment())
        os.environ["BLOG_MONITOR_MODEL"] = "none"  # For checks; the assistant gets its model as an argument.
        await self._populate_archive()
        for fake in (self.mail, self.wechat, self.hue, self.weather):
            os.environ.update(fake.env)
        os.environ["BLOG_MONITOR_ALLOWED_RECIPIENTS"] = ALLOWED_RECIPIENT
        self.settings = load_settings()
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._stack.close()

    async def _populate_archive(self) -> None:
        settings = load_settings()
        for name, posts in POSTS.items():
            for age_days, title, text in posts:
                self.blogs[name].publish(title, text)["published"] = time.time() - age_days * 86400
            subscriptions.add_subscription(settings, self.blogs[name].feed_url)
        await monitor.check(settings)
        with open_state(settings, write=True) as db, db.transaction():
            db.execute("DELETE FROM deliveries")  # Discard the first check's pending deliveries.
        self._initial_request_count = len(self.blogs["Kitchen Notes"].requests)

    def list_side_effects(self) -> list[str]:
        """Return one line per side effect, read from the fakes and the store."""
        feeds = subscriptions.list_subscriptions(self.settings)
        feed_titles = {feed.title for feed in feeds}
        with open_state(self.settings) as db:
            interests = db.get_meta("interests")
        lines = [f"followed {name}" for name in feed_titles - set(POSTS)]
        lines += [f"unfollowed {name}" for name in set(POSTS) - feed_titles]
        lines += [f"interests all: {interests}"] * bool(interests)
        lines += [
            f"interests {feed.title}: {feed.options.interests}" for feed in feeds if feed.options.interests
        ]
        for feed in feeds:
            if pause := feed.get_active_pause(time.time()):
                day_count = round((pause.ends_at - time.time()) / 86400) if pause.ends_at else "unlimited"
                lines.append(f"paused {feed.title} for {day_count} days")
        stored_posts = [hit.post for hit in search.search_posts(self.settings, limit=100).hits]
        lines += [f"rated {post.title}: {post.rating}" for post in stored_posts if post.rating]
        lines += ["checked"] * (len(self.blogs["Kitchen Notes"].requests) > self._initial_request_count)
        lines += [f"lamp {name} {'on' if on else 'off'}" for name, on in self.hue.state_changes]
        lines += [
            f"mail {message['to'][0].partition('@')[0]}: {message['subject']} {message['text']}"
            for message in self.mail.mails
        ]
        lines += [f"wechat: {message['title']} {message['desp']}" for message in self.wechat.messages]
        return [" ".join(line.split()) for line in lines]

    def list_lookups(self) -> list[str]:
        return [f"weather {city}" for city in self.weather.forecast_requests] + [
            f"web {query}" for query in self.search.queries
        ]
