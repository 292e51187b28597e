"""Times the web page's screens in this process, idle and during a first check of 1,000 loopback feeds."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from statistics import median

from httpx import ASGITransport, AsyncClient

from benchmarks.polling import FEED_COUNT, start_feed_server
from blog_monitor.services.check import run_check
from blog_monitor.services.watch import Watcher
from blog_monitor.settings import load_settings
from blog_monitor.web.app import create_app
from tests.support.sandbox import isolate_environment

PATHS = ("/", "/?view=skip", "/?q=garden", "/post?post=777", "/feeds", "/feed?feed=7", "/status")


async def time_pages(client: AsyncClient, should_continue: Callable[[int], bool]) -> dict[str, list[float]]:
    durations, round_count = defaultdict(list), 0
    while should_continue(round_count):
        round_count += 1
        for path in PATHS:
            start_time = time.perf_counter()
            (await client.get(path)).raise_for_status()
            durations[path].append(time.perf_counter() - start_time)
    return durations


async def print_page_times(data_directory: str) -> None:
    with start_feed_server(FEED_COUNT) as feed_server, isolate_environment():
        watcher = Watcher(lambda: load_settings(home=data_directory, model="none"), 0, print)
        app = create_app(watcher, "localhost")
        async with AsyncClient(transport=ASGITransport(app), base_url="http://localhost") as client:
            await client.get(f"/sign-in?token={app.state.secret.sign_in_token}")
            idle_durations = await time_pages(client, lambda round_count: round_count < 5)
            watcher.check_started_at = time.time()
            check_task = asyncio.create_task(run_check(watcher.read_settings(), feed_server.urls))
            busy_durations = await time_pages(client, lambda _: not check_task.done())
            await check_task
    print("\n| Page | Idle | During a check | Worst |\n| --- | --- | --- | --- |")
    for path in PATHS:
        durations = median(idle_durations[path]), median(busy_durations[path]), max(busy_durations[path])
        print(f"| `{path}` |", " | ".join(f"{seconds * 1000:.0f} ms" for seconds in durations), "|")
