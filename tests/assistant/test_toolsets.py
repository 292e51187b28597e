"""Each tool against its service's fake, or the real store."""

import os
from datetime import UTC, datetime

import pytest
from ddgs.exceptions import RatelimitException, TimeoutException

from blog_monitor.assistant.toolsets.archive import parse_time_range
from tests.fakes.server import Response


@pytest.fixture
def call_tool(environment, ask_native):
    """Call one tool and return its observation."""
    return lambda tool, **arguments: ask_native("Do it", [(tool, arguments)], "Done.").steps[0].observation


@pytest.mark.parametrize(
    ("arguments", "expected_titles"),
    [
        ({"words": "rust"}, ["Rust on microcontrollers", "Async Rust", "Rust macros"]),
        ({"words": "Rust", "when": "week"}, ["Rust on microcontrollers", "Async Rust"]),
        ({"words": "显存"}, ["大模型量化入门"]),
        ({"words": "recipes with cumin"}, ["lentil soup"]),
        ({"words": "index"}, ["Postgres indexes"]),
        ({"words": "locks"}, ["Async Rust"]),
        ({"words": "ware"}, []),
        ({"words": "%"}, []),
        ({"words": "'; DROP TABLE posts; --", "when": "2001"}, []),
    ],
)
def test_search_posts_filters_by_keywords_and_dates(call_tool, arguments, expected_titles):
    lines = call_tool("search_posts", **arguments).splitlines()[1:]
    assert len(lines) == len(expected_titles) and all(
        title in line for title, line in zip(expected_titles, lines, strict=True)
    )


def test_read_post_returns_text(call_tool):
    assert "bake at 230 degrees" in call_tool("read_post", title="sourdough")


@pytest.mark.parametrize(
    ("when", "start_date", "end_date"),
    [("2024-02", (2024, 2, 1), (2024, 3, 1)), ("2025-06-01 to 2025-06-15", (2025, 6, 1), (2025, 6, 16))],
)
def test_time_range_includes_last_day(when, start_date, end_date):
    expected_range = tuple(datetime(*day, tzinfo=UTC).timestamp() for day in (start_date, end_date))
    assert parse_time_range(when, datetime(2026, 1, 31, 9, tzinfo=UTC)) == expected_range


def test_subscription_tools_update_list_and_check(call_tool, environment):
    environment.blogs["Systems Weekly"].publish("Fresh news")
    assert "1 new post" in call_tool("check_now") and environment.mail.mails
    call_tool("set_interests", interests="soup", blog="kitchen")
    call_tool("unfollow_blog", blog="码农")
    assert {"interests Kitchen Notes: soup", "unfollowed 码农周刊"} <= set(environment.list_side_effects())
    assert "You follow 2 blogs" in call_tool("list_blogs")
    os.environ["BLOG_MONITOR_FEEDS"] = environment.new_feed_url  # Equivalent to the notebook's rss_link.
    call_tool("check_now")
    assert "Trail Log" in call_tool("list_blogs")


def test_weather_reports_resolved_location(call_tool, environment):
    assert "Paris, Île-de-France, France. Today: overcast" in call_tool("get_weather", place="Paris")
    assert "Texas, United States. Tomorrow: clear" in call_tool(
        "get_weather", place="Paris, Texas", day="tomorrow"
    )
    assert "No place called" in call_tool("get_weather", place="Atlantis")
    environment.weather.script = [Response({"error": True, "reason": "Daily limit exceeded"}, 429)]
    assert "Daily limit exceeded" in call_tool("get_weather", place="Oslo")


def test_web_search_retries_timeout_and_reports_rate_limit(call_tool, environment):
    environment.search.script = [TimeoutException()]
    assert "8849 metres" in call_tool("search_web", query="Everest")
    environment.search.script = [RatelimitException()]
    assert "DDGS_PROXY" in call_tool("search_web", query="Everest")
    assert "found nothing" in call_tool("search_web", query="zzz")


def test_rejected_message_stays_in_outbox(call_tool, environment):
    environment.wechat.script = ["bad_key"]
    assert call_tool("notify_me", text="Call Anna", channel="wechat").startswith("Queued: Not yet sent")
    call_tool("check_now")
    assert [message["title"] for message in environment.wechat.messages] == ["Call Anna"]


def test_unreachable_lamp_is_reported_as_failed(call_tool, environment):
    environment.hue.unreachable_lamps = {"Desk"}
    observation = call_tool("switch_lamp", state="off")
    assert observation.startswith("Failed: Desk: It does not answer") and "Bedroom is off" in observation
    assert "Desk, Bedroom, 客厅" in call_tool("switch_lamp", state="on", lamp="Garage")


@pytest.mark.parametrize(("name", "value"), [("HUE_FINGERPRINT", "0" * 64), ("HUE_KEY", "notTheRightKey")])
def test_bridge_certificate_or_key_mismatch_fails(call_tool, environment, name, value):
    os.environ[name] = value
    assert name in call_tool("switch_lamp", state="on") and environment.hue.state_changes == []
    assert bool(environment.hue.requests) == (name == "HUE_KEY")
