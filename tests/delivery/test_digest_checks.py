"""Digests, through complete checks."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from blog_monitor.core.errors import SettingsError
from blog_monitor.delivery.schedule import get_release_time
from blog_monitor.settings import load_settings
from tests.delivery.test_apprise import Webhook
from tests.fakes.blog import FakeBlog
from tests.fakes.openai_server import ModelServer
from tests.fakes.smtp import FakeSmtp
from tests.support.user import DAY

ANIMALS = ["otters", "herons", "badgers", "foxes", "owls", "beavers", "storks", "lynxes"]


def parse_time(text):
    return datetime.fromisoformat(text).replace(tzinfo=ZoneInfo("Europe/Berlin")).timestamp()


@pytest.mark.parametrize(
    ("digest", "expected"),
    [
        ("Mon 08:00", "2027-03-29 08:00"),  # After the change to daylight-saving time.
        ("每周一 8：00", "2027-03-29 08:00"),
        ("星期天20:00", "2027-03-28 20:00"),
        ("Monday, Thurs 7", "2027-03-25 07:00"),
        ("周四、六 07:30", "2027-03-25 07:30"),
        ("Fri-Sun 08:00", "2027-03-26 08:00"),
        ("周二至周五 08:00", "2027-03-23 08:00"),
        ("Mon 08:00, 18:00", "2027-03-22 18:00"),
        ("Sat 10:00, daily 06:00", "2027-03-23 06:00"),
    ],
)
def test_weekly_release_time(digest, expected):
    settings, now = load_settings(digest=digest, timezone="Europe/Berlin"), parse_time("2027-03-22 09:00")
    assert get_release_time(settings, now, digest_after=now, urgent=False) == parse_time(expected)


@pytest.mark.parametrize("digest", ["Mon", "08:00 Mon", "Moon 08:00", "周八 08:00", "25:00", "8:5", "0800"])
def test_invalid_digest_time_is_refused(digest):
    with pytest.raises(SettingsError, match="BLOG_MONITOR_DIGEST cannot be"):
        load_settings(digest=digest)


def test_story_from_two_feeds_is_one_item_with_both_links(user):
    with FakeBlog() as other_blog:
        user.subscribe("--tag", "Nature")
        other_blog.publish("Welcome to the other blog")
        user.run_command("add", other_blog.feed_url)
        user.run_check()
        for animal in ANIMALS:
            user.blog.publish(f"Counting {animal}")
        other_blog.publish("Filler", "Something else.")
        posts = [
            user.blog.publish("Kestrel 4.0 released", "The search server has a new query engine."),
            other_blog.publish("Kestrel 4.0 is out", "A new query engine speeds up the search server."),
        ]
        assert user.run_check().ok
    text = user.resend.mails[-1]["text"]
    assert text.count("Also:") == 1 and "Nature\u00a09" in text and "== Nature ==" in text
    assert [user.count_deliveries(post["link"] + "\n")[0] for post in posts] == [1, 1]


def test_skipped_posts_are_listed_except_excluded_ones(user):
    user.subscribe()
    user.set_variables(BLOG_MONITOR_INCLUDE="shelf", BLOG_MONITOR_EXCLUDE="spoiler")
    for title in ("A shelf", "A table", "A spoiler"):
        user.blog.publish(title)
    user.run_check()
    text = user.resend.mails[-1]["text"]
    assert "== Skipped ==\n- A table" in text and "1 more skipped." in text and "spoiler" not in text


def test_skipped_post_is_not_listed_on_channel_outside_its_route(user):
    user.subscribe()
    with FakeBlog() as private_blog:
        private_blog.publish("Welcome to the other blog")
        user.run_command("add", private_blog.feed_url, "--channel", "email", "--include", "shelf")
        user.run_check()
        private_blog.publish("Private notes")
        user.blog.publish("A table")
        user.run_check()
    assert "Private notes" in user.resend.mails[-1]["text"]
    assert "2 posts skipped" in user.wechat.messages[-1]["desp"]
    assert "Private notes" not in user.wechat.messages[-1]["desp"]


class OverviewServer(ModelServer):
    overview = ""

    def respond(self, request):
        if request.method == "POST" and "today's new posts" in str(request.json()):
            self.script = [f"Thought: I will give an overview.\nAnswer: {self.overview}"]
        return super().respond(request)


@pytest.mark.parametrize("second_count", [16, 17, 99], ids=["true", "from-another-post", "invented"])
def test_overview_is_validated_and_sent_by_check_without_model(user, second_count):
    user.subscribe()
    with OverviewServer() as server:
        server.overview = (
            f"Volunteers counted 17 lynxes. The survey found {second_count} storks along the river."
        )
        user.set_variables(
            BLOG_MONITOR_API_BASE=server.base_url, BLOG_MONITOR_MODEL="auto", BLOG_MONITOR_DIGEST="08:00"
        )
        for count, animal in enumerate(ANIMALS, 10):
            user.blog.publish(
                f"On {animal}", f"A survey by volunteers counted {count} {animal} along the river."
            )
        user.run_check()
        request_count = len(server.requests)
        assert not user.resend.mails
        user.advance_clock(DAY)
        user.run_check()
        assert len(server.requests) == request_count
    assert user.count_deliveries(server.overview) == ((1, 1) if second_count == 16 else (0, 0))
    assert user.count_deliveries("On otters") == (1, 1)


def test_dry_run_writes_html_of_real_message(user, tmp_path):
    user.subscribe()
    path = tmp_path / "message.html"
    assert "no message to send" in user.run_command("check", "--dry-run", "--html", str(path)).stderr
    for animal in ANIMALS:
        user.blog.publish(f"Counting {animal}")
    assert user.run_command("check", "--html", str(path)).exit_code == 2
    assert "Cannot write" in user.run_command("check", "--dry-run", "--html", str(path / "missing")).stderr
    assert user.run_command("check", "--dry-run", "--html", str(path)).exit_code == 0
    assert not user.resend.mails
    user.run_check()
    assert path.read_text("utf-8") == user.resend.mails[0]["html"]


def test_2000_posts_arrive_once_on_every_channel(user, tmp_path):
    with FakeSmtp(tmp_path) as smtp, Webhook() as webhook:
        user.set_variables(**smtp.env, **webhook.build_env())
        user.subscribe()
        expected_links = [user.blog.publish(f"Post {index}")["link"] for index in range(2000)]
        for _ in range(2):  # ServerChan gets at most four messages per check.
            user.run_check()
    for texts in (
        [mail["html"] for mail in user.resend.mails],
        [message["desp"] for message in user.wechat.messages],
        [mail.get_body(["plain"]).get_content() for mail in smtp.mails[1:]],
        [request.json()["message"] for request in webhook.requests[1:]],
    ):
        assert sorted(re.findall(r"http://[\d.:]+/posts/\d+", " ".join(texts))) == sorted(expected_links)
