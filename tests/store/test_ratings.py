"""Ratings across diverged copies of the state."""

from blog_monitor.services.posts import find_posts
from blog_monitor.services.ratings import rate_posts
from blog_monitor.settings import load_settings
from blog_monitor.store.merge import merge_state
from blog_monitor.store.state import open_state


def test_latest_rating_or_clearing_survives_merge_in_both_directions(user, tmp_path):
    titles = ["Apples", "Boats", "Clocks", "Doors", "Newest"]
    for title in titles:
        user.blog.publish(title)
    copies = []
    for name in ("first", "second"):
        user.set_variables(BLOG_MONITOR_HOME=str(tmp_path / name))
        user.run_check(user.blog.feed_url)
        user.advance_clock(60)
        copies.append(load_settings())
    first, second = copies
    rate_posts(first, ["Apples", "Boats", "Clocks"], "like")
    rate_posts(second, ["Boats", "Doors"], "dislike")
    rate_posts(second, ["Clocks"], None)
    for local, remote in ((first, second), (second, first)):
        with open_state(local) as local_db, open_state(remote) as remote_db:
            merge_state(local_db, remote_db)
        ratings = [[post.rating for post in find_posts(local, title)] for title in titles]
        assert ratings == [["like"], ["dislike"], [None], ["dislike"], [None]]
