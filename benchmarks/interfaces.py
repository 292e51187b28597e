"""What a user waits for, with a model: the notebook in a real kernel, and the command as a whole process."""

import argparse
import subprocess
import time
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.one_post import MODEL, TEXTS
from blog_monitor.store import conversation
from blog_monitor.store.database import open_database
from tests.conftest import ROOT
from tests.fakes.blog import FakeBlog
from tests.notebook.kernel import build_environment, start_kernel
from tests.support.user import COMMAND

SHORT_POSTS = list(TEXTS.items())
LONG_POST = "A long read", " ".join(islice(cycle(" ".join(TEXTS.values()).split()), 5000))


def time_operation(label: str, operation: Callable[[], str], expected_output: str) -> None:
    start_time = time.perf_counter()
    output = operation()
    assert expected_output in output, output
    print(f"| {label} | {time.perf_counter() - start_time:.2f} s |", flush=True)


def time_notebook(blog: FakeBlog, model: str, data_directory: Path) -> None:
    with start_kernel(ROOT / "blog_monitor_agent.ipynb", data_directory, blog.feed_url) as kernel:
        kernel.set_secrets({"BLOG_MONITOR_HOME": str(data_directory), "BLOG_MONITOR_MODEL": model})
        setup_cells, remaining_cells = kernel.sources[:2], kernel.sources[2:-1]
        time_operation(
            "Notebook: set-up, nothing to install", lambda: "".join(map(kernel.run, setup_cells)), ""
        )
        time_operation("Notebook: steps 2 to 7", lambda: "".join(map(kernel.run, remaining_cells)), "Feeds")
        time_operation(
            "Notebook: loading the model", lambda: kernel.run("type(load_llm(load_settings()))"), "LLM"
        )
        for label, post in [
            ("a first post", SHORT_POSTS[0]),
            ("another", SHORT_POSTS[1]),
            ("5,000 words", LONG_POST),
        ]:
            blog.publish(*post)
            time_operation(f"Notebook: `main()`, {label}", lambda: kernel.run("await main()"), "by: agent")
        time_operation("Notebook: `main()`, nothing new", lambda: kernel.run("await main()"), "Nothing new")
        ask_source = "await ask('Which blogs do I follow?')"
        time_operation("Notebook: `ask`, a new chat", lambda: kernel.run(ask_source), "action")
        with open_database(data_directory / "state.sqlite3", create=False) as db, db.transaction():
            for title, text in islice(cycle(SHORT_POSTS), conversation.MAX_EXCHANGES):
                conversation.insert_exchange(db, conversation.Exchange(f"What does {title} say?", text))
        for label in ("after 200 exchanges", "the turn after that"):
            time_operation(f"Notebook: `ask`, {label}", lambda: kernel.run(ask_source), "action")


def time_commands(blog: FakeBlog, model: str, data_directory: Path) -> None:
    def run_command(*arguments: str) -> str:
        variables = build_environment(blog.feed_url) | {
            "BLOG_MONITOR_HOME": str(data_directory),
            "BLOG_MONITOR_MODEL": model,
        }
        return subprocess.check_output(
            [COMMAND, *arguments], cwd=data_directory, env=variables, encoding="utf-8"
        )

    blog.publish(*SHORT_POSTS[2])
    time_operation("`check`, one post, loading included", lambda: run_command("check"), "by: agent")
    time_operation("`check`, nothing new", lambda: run_command("check"), "Nothing new")
    time_operation(
        "`ask`, loading included", lambda: run_command("ask", "Which blogs do I follow?"), "action"
    )


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL)
    model = parser.parse_args(argv).model
    print("| Work | Time |\n| --- | --- |")
    for time_interface in (time_notebook, time_commands):
        with FakeBlog() as blog, TemporaryDirectory() as data_directory:
            time_interface(
                blog, str(Path(model).resolve()) if Path(model).is_dir() else model, Path(data_directory)
            )
