"""The code cells of the notebook at commit 6d96094 work with today's package, in a real kernel."""

import base64
import lzma
import runpy
from pathlib import Path

import jupytext
import nbformat

from tests.conftest import ROOT
from tests.fakes.openai_server import SUMMARY, ModelServer
from tests.notebook.kernel import start_kernel

CELLS_PATH = Path(__file__).with_name("notebook_cells.txt")


def test_released_cells_work_with_current_package(user, tmp_path, data_directory):
    notebook = jupytext.reads(CELLS_PATH.read_text(encoding="utf-8"), fmt="py:percent")
    wheel = lzma.decompress(runpy.run_path(str(ROOT / "notebook" / "build.py"))["build_wheel"]())
    notebook.cells[0].source = f'WHEEL = "{base64.b64encode(wheel).decode()}"'
    nbformat.write(notebook, notebook_path := tmp_path / "released.ipynb")
    user.blog.publish("A shelf", "I built a shelf for the hall. Four boards and an afternoon were enough.")
    with (
        ModelServer(tools=False) as server,
        start_kernel(notebook_path, tmp_path, user.blog.feed_url) as kernel,
    ):
        variables = {"BLOG_MONITOR_HOME": str(data_directory), "BLOG_MONITOR_API_BASE": server.base_url}
        kernel.set_secrets(user.resend.env | user.wechat.env | variables)
        kernel.run_all(skip_main=True)
        assert "by: agent" in kernel.run("await main(dry_run=True)") and not user.resend.mails
        assert "by: agent" in kernel.run_all() and user.count_deliveries(SUMMARY) == (1, 1)
        assert "Nothing new" in kernel.run("await main()")
        assert "send_all_notifications" in kernel.run("await command('why', 'A shelf')")
        assert "Title: A shelf" in kernel.run(f"print(get_latest_blog_post({user.blog.feed_url!r}))")
        kernel.run("send_email_notification('By call', ''); send_wechat_notification('By call', '')")
        assert user.count_deliveries("By call") == (1, 1)
        server.script = ['{"thought": "I can answer.", "answer": "Good morning to you."}'] * 4
        assert "Good morning to you." in kernel.run("await ask('Good morning!')")
