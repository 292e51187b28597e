"""The full-text index, compared with a linear scan."""

import re
from pathlib import Path
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from blog_monitor.store import search, search_index
from blog_monitor.store.database import open_database
from blog_monitor.store.search import PostFilter

WORDS = ["Rust", "trust", "AI", "aim", "C", "C++", "C#", "50", "数据库", "数据", "据", "库", "数"]
phrases = st.lists(st.sampled_from([*(f" {word} " for word in WORDS), "数", "据", "。"]), max_size=4).map(
    "".join
)
STATEMENTS = [
    "INSERT OR IGNORE INTO posts VALUES (:id, 1 + :id % 2, '', '', :text, :id, '', 9, 0)",
    "UPDATE posts SET title = :text WHERE id = :id",
    "UPDATE posts SET is_copy = NOT is_copy WHERE id = :id",
    "INSERT OR REPLACE INTO texts (post_id, text) SELECT id, :text FROM posts WHERE id = :id",
    "UPDATE texts SET text = :text WHERE post_id = :id",
    "DELETE FROM texts WHERE post_id = :id",
    "INSERT OR REPLACE INTO new_posts (post_id, link_key, guid, decision) "
    "SELECT id, '', '', 'skip' FROM posts WHERE id = :id",
    "UPDATE new_posts SET decision = 'send' WHERE post_id = :id",
    "DELETE FROM new_posts WHERE post_id = :id",
    "DELETE FROM posts WHERE id = :id "
    "AND id NOT IN (SELECT post_id FROM texts UNION SELECT post_id FROM new_posts)",
]
filters = st.builds(
    PostFilter,
    feed_ids=st.sampled_from([None, [1], [1, 2]]),
    since=st.sampled_from([None, 2]),
    until=st.sampled_from([None, 4]),
    decision=st.sampled_from([None, "send", "skip"]),
)


def scan_posts(db, terms, post_filter):
    rows = db.execute(
        "SELECT id, feed_id, title || ' ' || coalesce(text, ''), decision FROM posts "
        "LEFT JOIN texts ON texts.post_id = id LEFT JOIN new_posts ON new_posts.post_id = id "
        "WHERE NOT is_copy"
    )
    return [
        post_id
        for post_id, feed_id, text, decision in rows
        if all(term in (re.findall(r"[!-~]+", text) if term.isascii() else text) for term in terms)
        and feed_id in (post_filter.feed_ids or [feed_id])
        and (post_filter.since or 0) <= post_id < (post_filter.until or 9)
        and post_filter.decision in (None, decision)
    ]


@given(
    st.lists(st.tuples(st.sampled_from(STATEMENTS), st.integers(1, 5), phrases, st.booleans()), max_size=25),
    filters,
    st.sampled_from([1, 100]),
)
def test_index_follows_every_change(changes, post_filter, threshold):
    with (
        open_database(Path("absent"), create=False) as db,
        patch.multiple(
            search, MAX_SCORED_MATCHES=threshold, _MAX_ID_SET_SIZE=threshold, _MAX_SORTED_POSTS=threshold
        ),
    ):
        db.execute("INSERT INTO feeds (id, url) VALUES (1, 'https://a.example'), (2, 'https://b.example')")
        db.executemany(STATEMENTS[0], [{"id": post_id, "text": "Rust 数据库"} for post_id in range(1, 5)])
        for statement, post_id, text, should_index in changes:
            if should_index:
                search_index.update_index(db.connection)
            db.execute(statement, {"id": post_id, "text": text})
        search_index.update_index(db.connection)
        db.execute("INSERT INTO search_index (search_index) VALUES ('integrity-check')")
        for terms in [*([word] for word in WORDS), ["库", "Rust"]]:
            expected_ids = scan_posts(db, terms, post_filter)
            post_ids, total = search.search_terms(db, terms, post_filter, 10)
            assert (sorted(post_ids), total) == (expected_ids, len(expected_ids))
            assert search.search_terms(db, terms, post_filter, 2, 1)[0] == post_ids[1:3]
        expected_ids = scan_posts(db, [], post_filter)
        assert search.list_latest_posts(db, post_filter, 10) == (expected_ids[::-1], len(expected_ids))


@given(
    st.text(st.sampled_from("\"'“”*^:(){}+-,. \0\\\ue000\ue001\udc80数据aNOT") | st.characters(), max_size=30)
)
def test_no_query_is_a_syntax_error(query):
    with open_database(Path("absent"), create=False) as db:
        terms = search.split_terms(f"NEAR {query}")
        assert search.search_terms(db, terms, PostFilter(), 10) == ([], 0)
