"""Runs each directory under cases/ through complete checks. cases/README.md defines the format."""

import asyncio
import json
from pathlib import Path

import pytest

from blog_monitor.monitor import check
from blog_monitor.settings import load_settings
from tests.fakes.server import Response

CASE_DIRECTORIES = sorted(path.parent for path in Path(__file__).parent.glob("cases/*/case.json"))
EXPECTED_POST_KEYS = {"title", "link", "summary_contains", "summary_lacks"}


def test_all_cases_are_collected():
    assert len(CASE_DIRECTORIES) >= 62


@pytest.mark.parametrize("case_directory", CASE_DIRECTORIES, ids=lambda directory: directory.name)
def test_case(case_directory, blog):
    steps = json.loads((case_directory / "case.json").read_bytes())["steps"]
    for step_number, step in enumerate(steps, 1):
        body = (case_directory / step["file"]).read_bytes() if "file" in step else b""
        headers = step.get("headers", {"Content-Type": "application/xml"})
        blog.pages["/feed"] = Response(body, step.get("status", 200), headers)

        report = asyncio.run(check(load_settings(), [blog.feed_url]))

        assert [feed.ok for feed in report.feeds] == [not step.get("fails")], f"step {step_number}"
        assert_announced(report.posts, step["announce"], blog.url, f"step {step_number}")


def assert_announced(posts, expected_posts, base_url, step_label):
    compare_titles = all("title" in post for post in expected_posts)
    expected_keys = [
        (post.get("link", "").replace("{base}", base_url), compare_titles and post["title"])
        for post in expected_posts
    ]
    actual_keys = [(post.link, compare_titles and post.title) for post in posts]
    assert sorted(actual_keys) == sorted(expected_keys), step_label
    for key, expected_post in zip(expected_keys, expected_posts, strict=True):
        assert expected_post.keys() <= EXPECTED_POST_KEYS
        summary = posts[actual_keys.index(key)].decision.summary
        assert expected_post.get("summary_contains", "") in summary, step_label
        if "summary_lacks" in expected_post:
            assert expected_post["summary_lacks"] not in summary, step_label
