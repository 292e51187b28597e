"""Headless Chromium, shared by the browser tests. Import the `browser` fixture into a test module."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

PHONE_VIEWPORT = {"width": 390, "height": 844}


def find_chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@contextmanager
def launch_browser():
    """Playwright runs an event loop on this thread, so `asyncio.run` fails inside the block."""
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=find_chromium(), args=["--disable-gpu", "--disable-quic", "--disable-sync"]
        )


@pytest.fixture
def browser():
    if not find_chromium():
        (pytest.fail if os.environ.get("REQUIRE_CHROMIUM") else pytest.skip)("chromium is not on PATH")
    with launch_browser() as chromium:
        yield chromium
