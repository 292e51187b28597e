"""A tool set and a channel, written as the manual of commit 6d96094 describes, still work."""

import re
import sys
from types import ModuleType

import pytest

from blog_monitor.assistant import toolsets
from blog_monitor.delivery import channels
from tests.conftest import ROOT
from tests.fakes.openai_server import ModelServer, build_tool_call

RELEASED_TOOL_SET = '''
import shutil

from blog_monitor.assistant.reply import Source
from blog_monitor.assistant.tools import Example, Finding, Tool, ToolSet
from blog_monitor.assistant.turn import Turn
from blog_monitor.settings import Settings


def free_space(turn: Turn) -> Finding:
    """Tell how much disk space is left."""
    text = f"{shutil.disk_usage('.').free // 2**30} GiB is free."
    return Finding(text, [Source(title=text)])


def tool_set(settings: Settings) -> ToolSet | None:
    examples = [Example("Is the disk full?", {}), Example("硬盘还剩多少？", {})]
    return ToolSet("disk", "check the disk", [Tool(free_space, examples)])
'''
CURRENT_TOOL_SET = re.search(r"```python\n(.*?)```", (ROOT / "docs/assistant.md").read_text("utf-8"), re.S)[1]


def load_module(name, source):
    module = ModuleType(name)
    exec(source, vars(module))
    return module


@pytest.mark.parametrize("source", [RELEASED_TOOL_SET, CURRENT_TOOL_SET], ids=["released", "current"])
def test_tool_set_recipe(user, monkeypatch, source):
    module = load_module(f"{toolsets.__name__}.disk", source)
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setattr(toolsets, "FILES", (*toolsets.FILES, "disk"))
    tool_name = re.search(r"Tool\((\w+)", source)[1]
    with ModelServer("llama-server") as server:
        user.set_variables(
            BLOG_MONITOR_API_BASE=server.base_url, BLOG_MONITOR_MODEL="auto", BLOG_MONITOR_TOOLS="disk"
        )
        server.script = [{"tool_calls": [build_tool_call(tool_name)]}, "No."]
        reply = user.run_command("ask", "--json", "Is the disk full?").json()
    assert re.fullmatch(r"\d+ GiB is free\.", reply["sources"][0]["title"])


def test_channel_recipe(user, monkeypatch, tmp_path):
    source = (ROOT / "tests/released/channel_recipe.txt").read_text("utf-8")
    monkeypatch.setattr(channels, "KINDS", (*channels.KINDS, load_module("log_file", source)))
    user.set_variables(LOG_FILE=str(tmp_path / "log.txt"))
    user.blog.publish("A shelf")
    assert user.run_check(user.blog.feed_url).ok and user.run_check(user.blog.feed_url).ok
    assert (tmp_path / "log.txt").read_text("utf-8").count(user.blog.posts[0]["link"]) == 1
