"""Feeds with several defects at once: each post must still be announced exactly once."""

from collections import Counter
from itertools import combinations
from random import Random

import pytest

from blog_monitor.core.errors import FeedError
from tests.sources.memory import InMemoryMonitor
from tests.sources.simulated import DEFECTS, EVENTS, FEED_TYPES, SimulatedBlog, render_rss


def is_compatible(defects):
    fields = [DEFECTS[defect] for defect in defects if DEFECTS[defect]]
    return len(fields) == len(set(fields))


DEFECT_SETS = [
    defects for size in range(4) for defects in combinations(DEFECTS, size) if is_compatible(defects)
]


class Simulation:
    """Checks a simulated blog, and records each lost or repeated post in `errors`."""

    def __init__(self, blog):
        self.blog, self.monitor = blog, InMemoryMonitor()
        self.errors = []
        self.pending_numbers = []
        for _ in range(3):
            blog.publish_post()
        self.last_xml, _ = blog.fetch_feed()
        assert len(self.monitor.check_feed(self.last_xml)) == 1

    def publish_post(self, backdate_days=0):
        self.pending_numbers.append(self.blog.publish_post(backdate_days).number)

    def check_blog(self, shuffler=None):
        self.last_xml, items = self.blog.fetch_feed(shuffler)
        self.check_document(self.last_xml, [items[number] for number in self.pending_numbers])
        self.pending_numbers = []

    def check_document(self, xml, expected_items=()):
        expected = Counter(
            (item["link"], item["title"], item["pubDate"], item["description"]) for item in expected_items
        )
        actual = Counter(
            (entry.link, entry.title, entry.published, entry.body) for entry in self.monitor.check_feed(xml)
        )
        self.errors += ["lost"] * (expected - actual).total() + ["repeated"] * (actual - expected).total()


def simulate_event(defects, event):
    simulation = Simulation(SimulatedBlog(defects, window_size=4))
    stale_xml = simulation.last_xml
    simulation.blog.apply_event(event, simulation.blog.posts[-1])
    for post_count in (1, 0, 2):
        for _ in range(post_count):
            simulation.publish_post()
        simulation.check_blog()
    simulation.check_document(stale_xml)
    simulation.check_blog()
    return simulation.errors


def simulate_random_history(feed_type, seed, has_edits=True):
    """Publish, edit, reorder, move and fail at random. Return the defects and the errors."""
    random = Random(seed)
    blogs = (SimulatedBlog(random.choice(DEFECT_SETS), feed_type) for _ in range(1000))
    blog = next(blog for blog in blogs if blog.has_distinct_posts())
    simulation, events = Simulation(blog), []
    for action in random.choices(
        ["publish", "edit", "check", "stale", "empty", "truncate"], [8, 3 * has_edits, 6, 1, 1, 1], k=40
    ):
        if action == "publish" and len(simulation.pending_numbers) < min(3, blog.window_size):
            simulation.publish_post(random.choice([0, 0, 10, -9000]))
        elif action == "edit" and blog.is_identifiable_after(*events, event := random.choice(list(EVENTS))):
            events.append(event)
            blog.apply_event(event, random.choice(blog.posts[-3:]))
        elif action == "check":
            simulation.check_blog(random.choice([None, random]))
            events = []
        elif action in ("stale", "empty"):
            simulation.check_document(simulation.last_xml if action == "stale" else render_rss([]))
        elif action == "truncate":
            xml, _ = blog.fetch_feed()
            with pytest.raises(FeedError):
                simulation.monitor.check_feed(xml[: random.randrange(len(xml))])
    return sorted(blog.defects), simulation.errors


@pytest.mark.parametrize("event", EVENTS)
def test_three_defects_with_event_and_stale_copy(event):
    defect_sets = [defects for defects in DEFECT_SETS if SimulatedBlog(defects).is_identifiable_after(event)]
    assert len(defect_sets) > 200
    assert {defects: errors for defects in defect_sets if (errors := simulate_event(defects, event))} == {}


@pytest.mark.parametrize("feed_type", FEED_TYPES)
def test_random_history(feed_type):
    for seed in range(150):
        has_edits = seed % 3 > 0
        defects, errors = simulate_random_history(feed_type, seed, has_edits)
        # With one entry listed, an edit or a build time can be indistinguishable from a new post.
        is_ambiguous = feed_type == "single entry" and (has_edits or "build dates" in defects)
        assert set(errors) <= ({"repeated"} if is_ambiguous else set()), (seed, defects)
