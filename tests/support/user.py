"""Drives the product as a user does, with a clock that the test moves."""

import asyncio
import json
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

COMMAND = str(Path(sys.executable).with_name("blog-monitor"))
HOUR = 3600
DAY = 24 * HOUR


class CommandResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str

    def json(self):
        return json.loads(self.stdout)


def start_command(*arguments, **options):
    return subprocess.Popen(
        [COMMAND, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def wait_for_exit(process):
    stdout, stderr = process.communicate(timeout=120)
    return CommandResult(process.returncode, stdout, stderr)


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline, "the condition was not met within 90 seconds"
        time.sleep(0.02)


def _remove_skipped(body):
    return re.split(r"\n(?:==|####) (?:Skipped|已跳过)", body)[0]


class User:
    def __init__(self, blog, resend, wechat, monkeypatch, capsys):
        self.blog, self.resend, self.wechat = blog, resend, wechat
        self._monkeypatch, self._capsys = monkeypatch, capsys
        self.now = time.time()
        self.advance_clock(0)

    def set_variables(self, **variables):
        for name, value in variables.items():
            self._monkeypatch.setenv(name, value)

    def unset_variables(self, *names):
        for name in names:
            self._monkeypatch.delenv(name)

    def advance_clock(self, seconds):
        self.now += seconds
        self.resend.now = self.wechat.now = self.now

    def run_check(self, *urls, **options):
        from blog_monitor import monitor, settings

        return asyncio.run(monitor.check(settings.load_settings(), urls, clock=lambda: self.now, **options))

    def run_command(self, *arguments):
        from blog_monitor import cli

        self._capsys.readouterr()
        exit_code = asyncio.run(cli.run_command(arguments))
        return CommandResult(exit_code, *self._capsys.readouterr())

    def subscribe(self, *options):
        """Subscribe to the blog and run its first check, discarding the notification."""
        self.blog.publish("Welcome")
        assert self.run_command("add", self.blog.feed_url, *options).exit_code == 0
        self.run_check()
        self.resend.mails.clear()
        self.wechat.messages.clear()

    def count_deliveries(self, text):
        """Count the e-mails and WeChat messages that contain `text` outside the list of skipped posts."""
        return (
            sum(text in mail["subject"] + _remove_skipped(mail["text"]) for mail in self.resend.mails),
            sum(
                text in message["title"] + _remove_skipped(message["desp"])
                for message in self.wechat.messages
            ),
        )
