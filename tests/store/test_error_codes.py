"""Feed and delivery errors are stored with a language-independent code."""

import pytest

from tests.fakes.server import Response
from tests.support.user import DAY


@pytest.mark.parametrize(
    ("response", "expected_code"),
    [(Response(status=404), "http_404"), (Response(status=429), "http_429"), (Response("text"), "other")],
)
def test_feed_failure_has_a_code(user, response, expected_code):
    user.subscribe()
    user.blog.pages["/feed"] = response
    user.run_check()
    (feed,) = user.run_command("list", "--json").json()
    assert feed["trouble"]["error_code"] == expected_code


def test_delivery_error_code_is_cleared_by_a_success(user):
    def get_error_codes():
        (post,) = user.run_command("why", "Pending", "--json").json()
        return {delivery["channel"]: delivery["error_code"] for delivery in post["deliveries"]}

    user.subscribe()
    user.blog.publish("Pending")
    user.resend.script = ["bad_key"]
    user.run_check()
    assert get_error_codes() == {"email": "bad_key", "wechat": None}
    user.advance_clock(DAY)
    user.run_check()
    assert get_error_codes() == {"email": None, "wechat": None}
