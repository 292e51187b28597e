import sys

import pytest

from blog_monitor.sources import parallel_parsing
from blog_monitor.sources.polling import PollTarget, poll_feeds
from blog_monitor.sources.process_pool import ProcessPool
from tests.fakes.blog import build_rss
from tests.fakes.server import Response


@pytest.mark.parametrize("can_start_workers", [True, False])
def test_worker_processes_give_the_same_results(blog, monkeypatch, can_start_workers):
    for index in range(12):
        blog.publish(f"文章 {index}")
        blog.pages[f"/{index}"] = Response(build_rss(f"Blog {index}", blog.posts))
    blog.pages["/invalid"] = Response("<html>Not a feed</html>")
    targets = [PollTarget(blog.url + path) for path in blog.pages]

    def poll_all():
        return {result.url: (result.document, str(result.error)) for result in poll_feeds(targets, 0)}

    def record_call(*arguments):
        worker_results.append(call_function(*arguments))
        return worker_results[-1]

    expected, worker_results, call_function = poll_all(), [], ProcessPool.call_function
    monkeypatch.setattr(ProcessPool, "call_function", record_call)
    monkeypatch.setattr(parallel_parsing, "MIN_TOTAL_BYTES", 0)
    monkeypatch.setattr(parallel_parsing, "count_cpus", lambda: 2)
    if not can_start_workers:
        monkeypatch.setattr(sys, "executable", "/missing/python")
    assert poll_all() == expected
    assert len(list(filter(None, worker_results))) == (12 if can_start_workers else 0)
