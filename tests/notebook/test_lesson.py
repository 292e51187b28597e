"""The lesson's experiments and doctor, with a real model in one kernel that has only the notebook."""

import re

import pytest
from lxml.html import fromstring

from tests.fakes.blog import FakeBlog
from tests.fakes.models import TEST_MODEL_ID
from tests.fakes.resend import FakeResend
from tests.notebook.kernel import start_kernel

pytestmark = pytest.mark.model

TITLE = "A <shelf> for $5"
POST_TEXT = (
    "Four boards from an old bed frame became a bookshelf. The grooves carry the weight, so no screws show."
)


class Session:
    """A kernel after Run All."""

    def __init__(self, kernel, blog, resend, data_directory):
        self.kernel, self.blog, self.resend, self.data_directory = kernel, blog, resend, data_directory
        self.run_all_output = kernel.run_all()
        (self.result_html,) = (html for html in kernel.list_html_outputs() if "<details" in html)

    def read_state(self):
        return {path.name: path.read_bytes() for path in self.data_directory.glob("state.sqlite3*")}


@pytest.fixture(scope="module")
def session(built_notebook, tmp_path_factory, kernel_options):
    data_directory = tmp_path_factory.mktemp("home")
    with (
        FakeBlog() as blog,
        FakeResend() as resend,
        start_kernel(
            built_notebook, tmp_path_factory.mktemp("empty"), blog.feed_url, **kernel_options
        ) as kernel,
    ):
        blog.publish("An older post", "The beds went in last week. Most of the seedlings survived the frost.")
        blog.publish(TITLE, POST_TEXT)
        kernel.set_secrets(
            resend.env | {"BLOG_MONITOR_HOME": str(data_directory), "BLOG_MONITOR_MODEL": TEST_MODEL_ID}
        )
        kernel.run("import requests, chardet")  # The setup cell may have to upgrade loaded modules.
        yield Session(kernel, blog, resend, data_directory)


@pytest.fixture
def kernel(session):
    """Also asserts that the test sent and stored nothing."""
    session.kernel.run_all(skip_main=True)
    state = session.read_state()
    yield session.kernel
    assert len(session.resend.mails) == 1 and session.read_state() == state


def list_generated_text(element):
    return [mark.text_content() for mark in element.xpath(".//pre/mark")]


def test_setup_needs_no_restart(session):
    assert "restart" not in session.run_all_output and "Cannot install" not in session.run_all_output
    source = "import requests, chardet; from importlib.metadata import version\n"
    source += "all(module.__version__ == version(module.__name__) for module in (requests, chardet))"
    assert session.kernel.run(source) == "True"


def test_run_all_is_one_check_with_compact_result(session):
    assert session.run_all_output.count("by: agent") == 1 and "Experiment" not in session.run_all_output
    assert "Warning" not in session.run_all_output
    result = fromstring(session.result_html)
    (item,) = result.xpath("//li")
    assert [(link.text_content(), link.get("href")) for link in item.xpath(".//a")] == [
        (TITLE, session.blog.posts[-1]["link"])
    ]
    (trace,) = item.xpath(".//details")
    assert trace.get("open") is None and not result.xpath("//table")
    (summary_text,) = list_generated_text(trace)
    assert f'"summary": "The post {summary_text}"' in trace.text_content()
    assert f"send_all_notifications(post_title={TITLE!r}" in trace.text_content()


def test_rerun_shows_edits_in_exact_prompt(kernel):
    kernel.edit_cell("You tell the user", "Like a pirate, you tell the user")
    kernel.edit_cell("Reply with exactly these lines:", "Copy {these} lines:")
    output = kernel.edit_cell("# await rerun_agent(build_agent, show", " await rerun_agent(build_agent, show")
    prompt = output.partition("The exact prompt of step 2")[2]
    assert "by: agent" in output and "prompt of step 1" not in output
    assert re.search(r"<\|im_start\|>system\s+Like a pirate, you tell", prompt)
    assert "Copy {these} lines:" in prompt and POST_TEXT in prompt


def test_model_writes_thought_where_it_has_a_choice(kernel):
    kernel.run("await rerun_agent(build_agent, 'older', interests='gardening', scoring=False)")
    result = fromstring(kernel.list_html_outputs()[-1])
    thought, tool_name, _ = list_generated_text(result)
    assert "seedlings" in result.text_content() and tool_name in ("send_all_notifications", "skip_post")
    assert f"Thought: {thought}\nAction: {tool_name}" in result.text_content()


def test_direct_call_shows_edited_instructions(kernel, session):
    kernel.edit_cell("Reply with exactly these lines:", "Copy these lines:")
    output = kernel.run(f"print(get_latest_blog_post({session.blog.feed_url!r}))")
    assert "Copy these lines:\nThought: I will send it.\nAction: send_all_notifications" in output


def test_comparison_shows_four_traces_side_by_side(kernel):
    kernel.edit_cell("# await compare_techniques", "await compare_techniques")
    traces = fromstring(kernel.list_html_outputs()[-1]).xpath(
        "//div[contains(@style, 'grid')]/details[@open]"
    )
    assert [
        "Reply with exactly" in trace.xpath("string(.//span[starts-with(., '\nObs')])") for trace in traces
    ] == [
        True,
        True,
        False,
        False,
    ]
    # With the grammar, the model writes only the summary. Without it, a whole reply follows the heading.
    writes_whole_reply = [
        bool(trace.xpath(".//pre/mark[preceding-sibling::node()[1][self::b]]")) for trace in traces
    ]
    assert writes_whole_reply == [False, True, False, True]


def test_tool_exception_shows_traceback(kernel):
    kernel.edit_cell("{post.title}", "{post.headline}")
    kernel.edit_cell("tools = [", "tools = [")
    output = kernel.run("await rerun_agent(build_agent)")
    assert "The tool get_latest_blog_post raised" in output and "The model" not in output
    assert "Traceback" in output and "{post.headline}" in output and "llama_index" not in output


def test_doctor_reports_session_without_private_values(kernel, session):
    output = kernel.edit_cell("# await run_doctor(build_agent)", "await run_doctor(build_agent, runs=2)")
    assert "[error]" not in output and "of 6 posts identical" in output
    for expected_text in ("transformers 5.", "GPU", "EMAIL_API_KEY", "state.sqlite3", TEST_MODEL_ID, "of 12"):
        assert expected_text in output
    assert not any(value in output for value in [*session.resend.env.values(), session.blog.url])
