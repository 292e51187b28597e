import re
from html import unescape

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from lxml import etree

from blog_monitor.core.errors import SettingsError
from blog_monitor.core.urls import parse_http_url
from blog_monitor.sources.opml import Outline, read_opml, write_opml

MALFORMED_OPML = """<opml><body>
<outline text="技术 & Tools">
  <outline text="Empty"/>
  <outline title='Nested'>
    <outline text="The "best" blog" description="<a href="https://x.example">x</a><br/>"
             xmlUrl="https://a.example/?a=1&copy=2" />
  </outline>
  <OUTLINE TEXT="周末去爬山的博客" XMLURL=" feed://b.example/rss "></OUTLINE>
</outline>
<!-- <outline xmlUrl="https://commented.example/"/> -->
<outline xmlUrl="https://b.example/rss" category="/Daily"/>
<outline text="A file" xmlUrl="file:///notes.xml"/>
<outline text="A path" xmlUrl="/notes.xml"/>
<outline text="No feed" htmlUrl="https://c.example/"/>
</body></opml>"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_malformed_opml_is_parsed(tmp_path, encoding):
    (path := tmp_path / "list.opml").write_text(MALFORMED_OPML, encoding, newline="\r\n")
    assert read_opml(path) == (
        [
            Outline("https://a.example/?a=1&copy=2", 'The "best" blog', ("技术 & Tools", "Nested")),
            Outline("https://b.example/rss", "周末去爬山的博客", ("技术 & Tools", "Daily")),
        ],
        3,
    )


def test_corpus_lists_keep_all_feeds(corpora):
    for path in (corpora / "opml").iterdir():
        listed_urls = [unescape(value) for value in re.findall(r'xmlUrl="([^"]*)"', path.read_text("utf-8"))]
        outlines, invalid_count = read_opml(path)
        assert {outline.url for outline in outlines} == {parse_http_url(url) for url in listed_urls if url}, (
            path.name
        )
        assert invalid_count == listed_urls.count("")
        if path.name.startswith("awesome-"):
            assert {outline.tags for outline in outlines} == {(path.stem.removeprefix("awesome-"),)}


NAME_STRATEGY = st.text("a山<>&\"'=/;#", min_size=1, max_size=8)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(NAME_STRATEGY, st.sets(NAME_STRATEGY, max_size=2)), max_size=4))
def test_export_is_well_formed_and_round_trips(tmp_path, feeds):
    outlines = [
        Outline(f"https://example.com/?a={index}&b", name, tuple(tags))
        for index, (name, tags) in enumerate(feeds)
    ]
    (path := tmp_path / "list.opml").write_text(write_opml(outlines), "utf-8")
    etree.parse(path)
    imported_feeds = [(outline.title, set(outline.tags)) for outline in sorted(read_opml(path)[0])]
    assert imported_feeds == feeds


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [(None, "cannot be read"), ("<html>", "not an OPML"), ('<outline text="a">' * 200, "too deeply")],
    ids=["missing", "page", "nesting"],
)
def test_invalid_file_is_rejected(tmp_path, text, expected_message):
    if text:
        (tmp_path / "list.opml").write_text(text)
    with pytest.raises(SettingsError, match=expected_message):
        read_opml(tmp_path / "list.opml")
