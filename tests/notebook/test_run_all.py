"""Run All, with the notebook as the only file."""

import json
import shutil
import subprocess
import sys

import nbformat
import pytest

from tests.conftest import ROOT
from tests.fakes.models import TEST_MODEL_ID
from tests.fakes.openai_server import SUMMARY, ModelServer
from tests.notebook.kernel import HIDE_PACKAGE_SOURCE, build_environment, start_kernel

POST_TEXT = "I built a shelf for the hall. Four boards and an afternoon were enough."
# The Stop button sends SIGINT. A torch hook raises it at a deterministic point.
INTERRUPT_TEMPLATE = """
import signal, torch
def raise_interrupt(*_):
    hook.remove()
    signal.raise_signal(signal.SIGINT)
hook = torch.nn.modules.module.{}(raise_interrupt)
await main()
"""
LOADING_INTERRUPT_SOURCE = INTERRUPT_TEMPLATE.format("register_module_parameter_registration_hook")
GENERATION_INTERRUPT_SOURCE = INTERRUPT_TEMPLATE.format("register_module_forward_pre_hook")


@pytest.mark.model
def test_each_post_is_sent_once_across_interrupts_and_restart(
    built_notebook, tmp_path, blog, resend, wechat, secrets
):
    def list_delivered_titles():
        assert len(resend.mails) == len(wechat.messages)
        return [
            [post["title"] for post in blog.posts if post["link"] in mail["text"]] for mail in resend.mails
        ]

    (directory := tmp_path / "empty").mkdir()
    secrets["BLOG_MONITOR_MODEL"] = TEST_MODEL_ID
    blog.publish("An old post", POST_TEXT)
    blog.publish("A shelf", POST_TEXT)
    with start_kernel(built_notebook, directory, blog.feed_url) as kernel:
        kernel.set_secrets(secrets)
        assert "ModuleNotFoundError" in kernel.run("import blog_monitor", expect_error=True)
        output = kernel.run_all()
        assert "by: agent" in output and "Action: send_all_notifications" in output
        assert "Installing" not in output and "Warning" not in output
        assert list_delivered_titles() == [["A shelf"]]
        assert "Nothing new" in kernel.run("await main()")

        blog.publish("A bench", POST_TEXT)
        kernel.run("first_llm = load_llm(load_settings())")
        assert "by: agent" in kernel.run_all()
        assert kernel.run("load_llm(load_settings()) is first_llm") == "True"
        assert list_delivered_titles() == [["A shelf"], ["A bench"]]

        blog.publish("A stool", POST_TEXT)
        kernel.run("from blog_monitor.models import release_models; release_models()")
        for source in (LOADING_INTERRUPT_SOURCE, GENERATION_INTERRUPT_SOURCE):
            assert kernel.run(source, expect_error=True).endswith("Stopped. Nothing is lost: run it again.")
        assert len(list_delivered_titles()) == 2
        assert "by: agent" in kernel.run("await main()")
        notebook_json = kernel.serialize_notebook()

    with start_kernel(built_notebook, directory, blog.feed_url) as kernel:
        kernel.set_secrets(secrets)
        assert "Nothing new" in kernel.run_all()
        assert kernel.run("'torch' in sys.modules") == "False"
    assert list_delivered_titles() == [["A shelf"], ["A bench"], ["A stool"]]
    assert "<details" in notebook_json and not list(directory.iterdir())
    assert not any(
        secrets[name] in notebook_json for name in ("EMAIL_API_KEY", "TARGET_EMAIL", "WECHAT_API_KEY")
    )


def test_cells_run_as_script_in_checkout(built_notebook, tmp_path, blog, resend, secrets):
    cells = [cell.source for cell in nbformat.read(built_notebook, 4).cells if cell.cell_type == "code"]
    cells.remove("await main()")
    main_source = "import asyncio, blog_monitor; asyncio.run(main()); print(blog_monitor.__file__)"
    shutil.copytree(ROOT / "src", tmp_path / "src")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    blog.publish("A shelf", POST_TEXT)
    with ModelServer() as server:
        process = subprocess.run(
            [sys.executable, "-"],
            input="\n".join([HIDE_PACKAGE_SOURCE, *cells, main_source]),
            env=build_environment(blog.feed_url) | secrets | {"BLOG_MONITOR_API_BASE": server.base_url},
            capture_output=True,
            encoding="utf-8",
        )
    assert (process.returncode, process.stderr) == (0, "")
    assert str(tmp_path / "src") in process.stdout and SUMMARY in json.dumps(resend.mails)
