from email.utils import formatdate, parsedate_to_datetime

import pytest

from blog_monitor.core.entries import CacheValidators
from tests.fakes.blog import FIRST_POST_TIME, FakeBlog, build_rss
from tests.fakes.server import Response
from tests.sources.memory import NOW
from tests.sources.wire import poll_feed

YEAR_1980 = 315_532_801


class ConditionalBlog(FakeBlog):
    """Honors If-Modified-Since. Last-Modified is `fixed_timestamp`, or else the newest post's date."""

    fixed_timestamp = None
    last_status = None

    def publish(self, title):
        super().publish(title)["published"] = NOW - 86_400 + 3600 * len(self.posts)

    def respond(self, request):
        modified_at = self.posts[-1]["published"] if self.fixed_timestamp is None else self.fixed_timestamp
        since = request.headers["If-Modified-Since"]
        self.last_status = 304 if since and modified_at <= parsedate_to_datetime(since).timestamp() else 200
        body = build_rss(self.name, self.posts) if self.last_status == 200 else ""
        return Response(body, self.last_status, {"Last-Modified": formatdate(modified_at, usegmt=True)})

    def publish_and_poll(self, title, validators):
        self.publish(title)
        result = poll_feed(self.feed_url, validators)
        assert result.document.entries[0].title == title
        return result.validators


@pytest.fixture
def blog():
    with ConditionalBlog() as blog:
        yield blog


@pytest.fixture
def verified_validators(blog):
    return blog.publish_and_poll("Second", blog.publish_and_poll("First", CacheValidators()))


@pytest.mark.parametrize("timestamp", [0, YEAR_1980, FIRST_POST_TIME, NOW - 60, NOW + 10**8])
def test_constant_last_modified_hides_no_post(blog, timestamp):
    blog.fixed_timestamp, validators = timestamp, CacheValidators()
    for title in ("First", "Second", "Third"):
        validators = poll_feed(blog.feed_url, blog.publish_and_poll(title, validators)).validators


@pytest.mark.parametrize("timestamp", [0, YEAR_1980, NOW + 10**8])
def test_last_modified_stored_by_version_1_hides_no_post(blog, timestamp):
    blog.fixed_timestamp = timestamp
    blog.publish_and_poll("First", CacheValidators("", formatdate(timestamp, usegmt=True), "0" * 32))


def test_advancing_last_modified_gets_304(blog, verified_validators):
    assert poll_feed(blog.feed_url, verified_validators).validators == verified_validators
    assert blog.last_status == 304
    poll_feed(blog.feed_url, blog.publish_and_poll("Third", verified_validators))
    assert blog.last_status == 304


def test_unconditional_request_keeps_verification(blog, verified_validators):
    result = poll_feed(blog.feed_url, verified_validators, unconditional=True)
    assert (blog.last_status, result.document, result.validators) == (200, None, verified_validators)


def test_last_modified_older_than_posts_is_not_sent(blog):
    validators = CacheValidators()
    for index, offset in enumerate([0, 60, 60]):
        blog.fixed_timestamp = YEAR_1980 + offset
        validators = blog.publish_and_poll(f"Post {index}", validators)


def test_last_modified_reset_hides_no_post(blog, verified_validators):
    blog.fixed_timestamp = YEAR_1980
    blog.publish_and_poll("Fourth", blog.publish_and_poll("Third", verified_validators))


def test_stalled_last_modified_loses_verification(blog, verified_validators):
    blog.fixed_timestamp = blog.posts[-1]["published"]
    blog.publish("Third")
    result = poll_feed(blog.feed_url, verified_validators, unconditional=True)
    assert result.document.entries[0].title == "Third"
    blog.publish_and_poll("Fourth", result.validators)


def test_check_announces_post_despite_constant_last_modified(user, blog):
    blog.fixed_timestamp = YEAR_1980
    for title in ("A shelf from scrap wood", "Bread without a timer"):
        blog.publish(title)
        user.run_command("check", blog.feed_url)
        assert user.count_deliveries(title) == (1, 1)
