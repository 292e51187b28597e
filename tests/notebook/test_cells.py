"""The notebook's cells in one shared kernel. Each test runs all cells again."""

import asyncio
import json
import os
import signal
import threading

import pytest

from blog_monitor.monitor import check
from blog_monitor.settings import load_settings
from tests.fakes.blog import FakeBlog
from tests.fakes.openai_server import ModelServer
from tests.fakes.server import Response

POST_TEXT = "I built a shelf for the hall. Four boards and an afternoon were enough."


@pytest.fixture
def server():
    with ModelServer(tools=False) as server:
        yield server


@pytest.fixture
def kernel(shared_kernel, secrets, blog, server):
    blog.publish("A shelf", POST_TEXT)
    secrets |= {"BLOG_MONITOR_FEEDS": blog.feed_url, "BLOG_MONITOR_API_BASE": server.base_url}
    shared_kernel.set_secrets(secrets)
    shared_kernel.run_all(skip_main=True)
    return shared_kernel


def test_unedited_cells_send_same_prompt_as_cli(kernel, server, blog, tmp_path):
    kernel.run("interests = 'woodwork'; await main()")
    cli_settings = load_settings(
        model="auto", api_base=server.base_url, interests="woodwork", home=str(tmp_path / "b")
    )
    asyncio.run(check(cli_settings, [blog.feed_url]))
    notebook_request, cli_request = server.chat_requests
    assert notebook_request == cli_request


def test_cell_edits_and_added_tool_reach_model(kernel, server):
    kernel.edit_cell("Title: {post.title}", "Headline: {post.title}")
    kernel.run('def weather():\n    """Look out of the window."""\n    return "Sleet at noon."')
    kernel.edit_cell("(read_post),", "(read_post), FunctionTool.from_defaults(weather),")
    kernel.edit_cell("You tell the user", "Like a pirate, you tell the user")
    send_step = {
        "thought": "I will send it.",
        "action": "send_all_notifications",
        "action_input": {"summary": POST_TEXT},
    }
    server.script = [
        json.dumps({"thought": "First.", "action": "weather", "action_input": {}}),
        json.dumps(send_step),
    ]
    assert "by: agent" in kernel.run("await main()")
    assert "weather" in str(server.chat_requests[0]["response_format"])
    prompt = str(server.chat_requests[-1]["messages"])
    for expected_text in ("Headline: A shelf", "Like a pirate", "Look out of the window.", "Sleet at noon."):
        assert expected_text in prompt


def test_run_all_completes_without_loadable_model(kernel, secrets, resend, tmp_path):
    kernel.set_secrets(secrets | {"BLOG_MONITOR_API_BASE": "", "BLOG_MONITOR_MODEL": str(tmp_path)})
    output = kernel.run_all()
    assert "by: fallback" in output and "BLOG_MONITOR_MODEL" in output
    assert len(resend.mails) == 1


def test_rss_link_and_subscriptions_are_checked(kernel, secrets, blog, resend):
    with FakeBlog("Second") as second_blog, FakeBlog("Third") as third_blog:
        second_blog.publish("A bench", POST_TEXT)
        third_blog.publish("A stool", POST_TEXT)
        kernel.set_secrets(secrets | {"BLOG_MONITOR_FEEDS": ""})
        kernel.run_all(skip_main=True)
        # A blank variable enables rss_link, for this cell only.
        setup_source = (
            f"rss_link = {[blog.feed_url, second_blog.feed_url]!r}\n"
            "with patch.dict('os.environ', BLOG_MONITOR_FEEDS=''):"
        )
        assert "Third" in kernel.run(f"await command('add {third_blog.feed_url}')")
        third_blog.publish("A ladder", POST_TEXT)
        kernel.run(f"from unittest.mock import patch\n{setup_source}\n    await main()")
    assert all(title in resend.mails[0]["text"] for title in ("A shelf", "A bench", "A ladder"))
    assert "send_all_notifications" in kernel.run("await command('why', 'A ladder')")
    assert "quote is not closed" in kernel.run("""await command("why it's")""")


def test_dry_run_sends_and_records_nothing(kernel, resend):
    assert "A shelf" in kernel.run("await main(dry_run=True)") and not resend.mails
    assert "A shelf" in kernel.run("await main()") and len(resend.mails) == 1


def test_direct_tool_calls_send_in_cell_language(kernel, blog, resend, wechat):
    assert "Title: A shelf" in kernel.run(f"print(get_latest_blog_post({blog.feed_url!r}))")
    kernel.run("language = 'zh'")
    assert "已发送" in kernel.run("send_email_notification('Test', 'https://example.com')")
    assert (len(resend.mails), len(wechat.messages)) == (1, 0) and "更新" in resend.mails[0]["subject"]
    kernel.run("send_wechat_notification('Test', 'https://example.com')")
    kernel.run("send_all_notifications('Test', 'https://example.com')")
    assert (len(resend.mails), len(wechat.messages)) == (2, 2)


def test_assistant_is_imported_only_by_ask(kernel, server):
    kernel.run("await main()")
    assert kernel.run("'blog_monitor.assistant' in sys.modules") == "False"
    request_count = len(server.chat_requests)
    server.script = [json.dumps({"thought": "I can answer.", "answer": "Good morning to you."})] * 4
    assert "Good morning to you." in kernel.run("await ask('Good morning!')")
    assert "Good morning!" in str(server.chat_requests[request_count:])


@pytest.mark.parametrize(
    ("secret", "cell", "expected_text"),
    [
        ({"TARGET_EMAIL": ""}, "pass", "TARGET_EMAIL"),
        ({}, "language = 'x'", "en / zh"),
        ({}, "model = 8", "quotes"),
    ],
)
def test_invalid_setting_prints_one_line(kernel, secrets, resend, secret, cell, expected_text):
    kernel.set_secrets(secrets | secret)
    kernel.run_all(skip_main=True)
    (line,) = kernel.run(f"{cell}; await main()").splitlines()
    assert expected_text in line
    kernel.set_secrets(secrets)
    kernel.run_all()
    assert len(resend.mails) == 1


def test_corrupt_state_fails_only_saved_run(kernel, data_directory):
    data_directory.mkdir(exist_ok=True)
    (data_directory / "state.sqlite3").write_text("This is no database. " * 100)
    editor_output = kernel.run("await main()")
    batch_source = (
        "from unittest.mock import patch\n"
        "with patch.dict('os.environ', KAGGLE_KERNEL_RUN_TYPE='Batch', BLOG_MONITOR_DATASET='none'):"
    )
    assert kernel.run(f"{batch_source}\n    await main()", expect_error=True).endswith(editor_output)
    assert len(editor_output.splitlines()) == 1


def test_interrupt_aborts_blocked_fetch(kernel, blog, resend):
    pid = int(kernel.run("__import__('os').getpid()"))
    release_event = threading.Event()

    def interrupt_and_block(stream):
        os.kill(pid, signal.SIGINT)
        release_event.wait()

    blog.pages["/feed"] = interrupt_and_block
    assert kernel.run("await main()", expect_error=True) == "Stopped. Nothing is lost: run it again."
    release_event.set()
    del blog.pages["/feed"]
    assert "by: agent" in kernel.run("await main()") and len(resend.mails) == 1


def test_rerun_accepts_any_post_and_stores_nothing(kernel, blog, resend, data_directory):
    blog.pages["/essay"] = Response(f"<html><body><article><p>{'Oak is hard to plane. ' * 30}</p></article>")
    for arguments, expected_text in {
        "": "Title: A shelf",
        repr(blog.feed_url): "Title: A shelf",
        repr(f"{blog.url}/essay"): "Title: Oak is hard to plane.",
        "text='Pine is soft. It dents easily.'": "Text: Pine is soft. It dents easily.",
        "'absent'": "No stored post matches 'absent'",
        "12": "must be strings",
    }.items():
        assert expected_text in kernel.run(f"await rerun_agent(build_agent, {arguments})")
    assert not resend.mails and not list(data_directory.glob("state*"))


def test_exact_prompt_is_what_the_server_received(kernel, server):
    output = kernel.run("await rerun_agent(build_agent, show_prompt=True)")
    (request,) = server.chat_requests
    prompt = "\n\n".join(f"[{message['role']}]\n{message['content']}" for message in request["messages"])
    assert prompt.split() == output.partition("prompt of step 2")[2].partition("Experiment:")[0].split()


def test_unconstrained_run_stops_at_step_limit(kernel, server, resend):
    server.script = ['Thought: Hm.\nAction: send_mail\nAction Input: {"to": "me"}'] * 50
    output = kernel.run("await rerun_agent(build_agent, instructions=False, grammar=False)")
    assert "did not finish in 4 steps" in output and not resend.mails
    assert len(server.chat_requests) <= 4 and "response_format" not in str(server.chat_requests)


def test_tool_exceptions_in_a_check_are_not_model_failures(kernel, server, blog, resend):
    server.kind = "llama-server"  # Three posts at a time, so that later ones start after three failures.
    kernel.run("await main()")
    kernel.edit_cell("{post.title}", "{post.headline}")
    kernel.edit_cell("tools = [", "tools = [")
    for index in range(12):
        blog.publish(f"Post {index}", POST_TEXT)
    output = kernel.run("await main()")
    assert "Exception in the tool get_latest_blog_post" in output and "The model" not in output
    assert "Post 11" in resend.mails[-1]["text"]


def test_help_needs_no_omitted_module(kernel):
    assert "doctor" in kernel.run("await command('--help')")
