import calendar
import json
import re
from html import escape, unescape
from io import BytesIO

import feedparser
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from blog_monitor.core.dates import parse_date
from blog_monitor.core.errors import FeedError
from blog_monitor.sources import limits
from blog_monitor.sources.entry_builder import build_excerpt, get_searchable_text
from blog_monitor.sources.feed.parser import parse_feed
from blog_monitor.sources.html_text import extract_plain_text

FEED_URL = "https://ann:secret@example.com/blog/feed?token=secret"
ATOM_TEMPLATE = '<feed xmlns="http://www.w3.org/2005/Atom"><entry>{}</entry></feed>'


def build_rss(item):
    return f"<rss><channel><title>Blog</title><item>{item}</item></channel></rss>"


def parse_single_entry(content):
    [entry] = parse_feed(content.encode() if isinstance(content, str) else content, FEED_URL).entries
    return entry


def test_corpus_xml_feeds_match_feedparser(corpora):
    paths = [path for path in (corpora / "feeds").iterdir() if path.suffix != ".json"]
    assert len(paths) >= 25
    for path in paths:
        entries = parse_feed(path.read_bytes(), "https://example.com/feed").entries
        reference_feed = feedparser.parse(
            BytesIO(path.read_bytes()), sanitize_html=False, resolve_relative_uris=False
        )
        assert len(entries) == len(reference_feed.entries) > 0, path.name
        for entry, item in zip(entries, reference_feed.entries, strict=True):
            if item.get("title"):
                title = re.sub("</?span[^>]*>|\ufeff", "", unescape(item.title))  # feedparser keeps markup.
                assert entry.title == " ".join(title.split()), path.name
            # feedparser resolves an empty link to the feed itself, whereas parse_feed uses the guid.
            if item.get("link", "").startswith("http") and item.link != item.get("title_detail", {}).get(
                "base"
            ):
                assert entry.link == item.link, path.name
            if item.get("published_parsed") and "/" not in item.published:  # feedparser misreads it.
                assert int(entry.published) == calendar.timegm(item.published_parsed), path.name
            if extract_plain_text(item.get("summary", ""), 100):
                assert extract_plain_text(entry.body, 100), path.name


def test_corpus_json_feeds_keep_all_items_and_links(corpora):
    paths = list((corpora / "feeds").glob("*.json"))
    assert len(paths) >= 8
    for path in paths:
        if "partial" in path.name:
            with pytest.raises(FeedError, match="cut off"):
                parse_feed(path.read_bytes(), FEED_URL)
            continue
        data = json.loads(path.read_bytes())
        items = data["rss"]["channel"]["item"] if "rss" in data else data["items"]
        entries = parse_feed(path.read_bytes(), FEED_URL).entries
        assert len(entries) == len(items) > 0, path.name
        for entry, item in zip(entries, items, strict=True):
            item_id = str(item.get("id", item.get("guid", "")))
            expected_link = item.get("url") or item.get("link") or (item_id if item_id[:4] == "http" else "")
            if not expected_link and item.get("attachments"):
                expected_link = item["attachments"][0]["url"]
            assert entry.link == expected_link, path.name


@pytest.mark.parametrize(
    ("encoding", "declared_encoding", "title"),
    [
        *((name, "UTF-8", "周末去爬山") for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32")),
        ("gbk", "UTF-8", "周末去爬山，山顶风很大"),
        ("utf-8", "gb2312", "周末去爬山"),
        ("big5", "Big5", "週末去爬山"),
        ("shift_jis", "Shift_JIS", "週末の山登り"),
        ("cp1251", "windows-1251", "Поход в горы"),
        ("cp1252", "ISO-8859-1", "Café “crème”"),
        ("cp1252", "UTF-8", "Café crème"),
        ("gbk", "gb2312", "朱镕基传"),
        ("cp932", "Shift_JIS", "①山"),
        ("big5", "UTF-8", "週末去爬山，山頂風很大"),
        ("utf-8", "ISO-8859-1", "Café 🚀"),
        ("cp1252", "ISO-8859-1", "Ça coûte 5 € – déjà vu"),
        ("gbk", "no-such-encoding", "周末去爬山，山顶风很大"),
    ],
)
def test_encodings(encoding, declared_encoding, title):
    text = f'<?xml version="1.0" encoding="{declared_encoding}"?>\r\n{build_rss(f"<title>{title}</title>")}'
    assert parse_single_entry(text.encode(encoding)).title == title


@pytest.mark.parametrize(
    "title", ["Über die Äpfel, schön", "It’s a “quoted” title", "Поход в горы", "周末去爬山"]
)
def test_truncated_utf8_character_preserves_other_text(title):
    content = build_rss(f"<title>{title}</title><description>{title}@</description>").encode()
    assert parse_single_entry(content.replace(b"@", "山".encode()[:2])).title == title


@pytest.mark.parametrize(
    ("markup", "title"),
    [
        ("Smile &#xD83D;&#xDE00; &#55357;&#56832;", "Smile 😀 😀"),
        ("Half &#xD83D; a &#27;[31mpair&#0;", "Half \ufffd a [31mpair\ufffd"),
        ("a < b & c&nbsp;d &notes;", "a < b & c d &notes;"),
        (
            "Why vector&lt;int&gt; beats &lt;b&gt;&lt;i&gt;lists&lt;/i&gt;&lt;/b&gt;",
            "Why vector<int> beats lists",
        ),
        ("A <em>raw</em> tag", "A raw tag"),
        ("txt.\u202eexe\u0085", "txt.exe"),
        ("word " * 1000, "word " * 59 + "word…"),
    ],
    ids=range(7),
)
def test_title_is_single_line_plain_text(markup, title):
    assert parse_single_entry(build_rss(f"<title>{markup}</title>")).title == title


@pytest.mark.parametrize(
    ("markup", "link"),
    [
        ("<link>post</link>", "https://example.com/blog/post"),
        ("<link>#top</link>", "https://example.com/blog/feed#top"),
        ("<link>\n //example.org/a b\n</link>", "https://example.org/a%20b"),
        ("<link>https://bank.example@example.org/</link>", "https://example.org/"),
        ("<link>javascript:alert(1)</link>", ""),
        ("<link>file:///notes.txt</link>", ""),
        ("<link>http://[broken</link>", ""),
        ("<guid>1234</guid>", ""),
        ("<guid>https://example.com/1</guid>", "https://example.com/1"),
        ('<guid isPermaLink="false">https://example.com/1</guid>', ""),
        ('<enclosure url="https://example.com/1.mp3"/>', "https://example.com/1.mp3"),
    ],
)
def test_link_is_absolute_http_url_without_credentials(markup, link):
    assert parse_single_entry(build_rss(f"<title>T</title>{markup}")).link == link


@pytest.mark.parametrize(
    "malformed_markup",
    [
        "<description>Some<br> text</description>",
        "<description><p>Some text</description>",
        "<x:y>undeclared</x:y><description>Some text</description>",
    ],
)
def test_tag_soup_entry_equals_well_formed_entry(malformed_markup):
    common_fields = (
        "<title>Q&amp;A 问答</title><link>/a?b=1&amp;copy=2</link><guid>7</guid><pubDate>2025/10/9</pubDate>"
    )
    expected = parse_single_entry(build_rss(f"{common_fields}<description>Some text</description>"))
    assert parse_single_entry(build_rss(common_fields + malformed_markup))._replace(
        body=""
    ) == expected._replace(body="")


@pytest.mark.parametrize(
    "document",
    [
        ATOM_TEMPLATE.format(
            '<content type="xhtml"><div xmlns="http://www.w3.org/1999/xhtml">a &lt;b&gt; c</div></content>'
        ),
        ATOM_TEMPLATE.format("<summary>a &lt;b&gt; c</summary>"),
        ATOM_TEMPLATE.format(
            '<group xmlns="http://search.yahoo.com/mrss/"><description>a &lt;b> c</description></group>'
        ),
        '<a:feed xmlns:a="http://purl.org/atom/ns#">'
        "<a:entry><a:summary>a &lt;b> c</a:summary></a:entry></a:feed>",
        '<!DOCTYPE rss [<!ENTITY a "a">]>' + build_rss("<description>&a; &amp;lt;b> c</description>"),
        "<!-- <feed > -->" + build_rss("<description>a &amp;lt;b> c</description>") + "<script>junk",
        '\ufeff{"version": "jsonfeed.org/version/1", "items": [1, {"id": 7, "content_text": "a <b> c"}]}',
    ],
    ids=range(7),
)
def test_missing_title_defaults_to_text(document):
    entry = parse_single_entry(document)
    assert entry.title == extract_plain_text(entry.body, 100) == "a <b> c"


@pytest.mark.parametrize(
    "text",
    [
        *("Thu, 09 Oct 2025 08:00:00 +0800", "Wed, 08 Oct 2025 20:00:00 EDT", "2025-10-09T08:00:00+08:00"),
        *("2025/10/9", "2025.10.09", "2025年10月9日", "October 9, 2025", "1759968000", "1759968000000"),
        *("周四, 09 10月 2025 08:00:00 +0800", "Thu Oct 09 2025 08:00:00 GMT+0800 (中国标准时间)"),
        *("Thu, 09 Oct 2025 08:00:00 +08:00", "2025-10-09 08:00:00 +0800", "9 Oct 2025 12:00 AM"),
    ],
)
def test_parse_date_formats(text):
    assert parse_date(text) == 1_759_968_000


@pytest.mark.parametrize("text", ["", "Invalid Date", "3 days ago", "0001-01-01T00:00:00Z", "9" * 50])
def test_invalid_date_returns_none(text):
    assert parse_date(text) is None


NESTED_ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))


@pytest.mark.parametrize(
    "document",
    [
        f'<!DOCTYPE rss [<!ENTITY e0 "ha">{NESTED_ENTITIES}]>' + build_rss("<title>&e9;</title>"),
        f'<!DOCTYPE rss [<!ENTITY e "{"a" * 50_000}">]>' + build_rss(f"<title>{'&e;' * 50_000}</title>"),
        build_rss("<a>" * 5000 + "</a>" * 5000),
        build_rss("<a/>" * (limits.MAX_NODES + 1)),
        build_rss("</item><item>" * limits.MAX_ENTRIES),
        build_rss("&" * limits.MAX_REPAIRS),
        '{"items": ' + "[" * 100_000,
        '{"items": [' + "{}," * limits.MAX_NODES,
    ],
    ids=[
        "entity bomb",
        "large entity",
        "nesting",
        "elements",
        "entries",
        "repairs",
        "JSON nesting",
        "JSON values",
    ],
)
def test_feed_exceeding_limit_is_rejected(document):
    with pytest.raises(FeedError, match="too deeply"):
        parse_feed(document.encode(), FEED_URL)


@pytest.mark.parametrize("malformed_markup", ["", "<br>"])
def test_external_entities_are_not_loaded(tmp_path, blog, malformed_markup):
    (private_file := tmp_path / "private.txt").write_text("confidential")
    entities = f'<!ENTITY f SYSTEM "{private_file.as_uri()}"><!ENTITY w SYSTEM "{blog.feed_url}">'
    entry = parse_single_entry(
        f'<!DOCTYPE rss SYSTEM "{blog.feed_url}" [{entities}]>'
        + build_rss(f"<title>&f;&w;</title>{malformed_markup}")
    )
    assert "confidential" not in entry.title
    assert blog.requests == []


@pytest.mark.parametrize(
    "content", ["<html><pre><rss><channel/></rss>", '{"items": []}', "[]", "<rss>no</rss>"]
)
def test_non_feed_content_is_rejected(content):
    with pytest.raises(FeedError, match="not a feed"):
        parse_feed(content.encode(), FEED_URL)


MARKUP_FRAGMENTS = [
    "<",
    ">",
    "&",
    "&#",
    "]]>",
    "<![CDATA[",
    "<!--",
    "</item>",
    "<item>",
    "<title>",
    "</title>",
    "\0",
    "\x1b",
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(MARKUP_FRAGMENTS) | st.text(max_size=4)).map("".join), st.binary(max_size=2))
def test_corrupt_input_yields_valid_entries_or_feed_error(text, random_bytes):
    content = build_rss(f"<title>{text}@</title><link>{text}</link><pubDate>{text}</pubDate>").encode()
    try:
        entries = parse_feed(content.replace(b"@", random_bytes), FEED_URL).entries
    except FeedError:
        return
    for entry in entries:
        assert entry.title.splitlines() == [entry.title] and "\x1b" not in entry.title
        assert entry.link == "" or entry.link.startswith("https://")
        (entry.title + entry.link + entry.guid).encode()


NAMESPACES = (
    'xmlns:content="http://purl.org/rss/1.0/modules/content/" xmlns:media="http://search.yahoo.com/mrss/" '
    'xmlns:feedburner="http://rssnamespace.org/feedburner/ext/1.0" '
    'xmlns:dc="http://purl.org/dc/elements/1.1/" '
    'xmlns:itunes="http://www.itunes.com/dtds/podcast-1.0.dtd"'
)
XML_FORMATS = ["rss", "atom", "rss-tag-soup", "atom-tag-soup"]


def parse_xml_item(feed_format, markup):
    prefix = "<br>" if feed_format.endswith("tag-soup") else ""
    if feed_format.startswith("rss"):
        return parse_single_entry(f"<rss {NAMESPACES}><channel>{prefix}<item>{markup}</item></channel></rss>")
    root_tag = f'<feed xmlns="http://www.w3.org/2005/Atom" {NAMESPACES}>'
    return parse_single_entry(f"{root_tag}{prefix}<entry>{markup}</entry></feed>")


def parse_json_item(version="https://jsonfeed.org/version/1.1", **fields):
    return parse_single_entry(json.dumps({"version": version, "items": [fields]}))


@pytest.fixture(params=[*XML_FORMATS, "json"])
def parse_fields(request):
    """Return a function that serializes the fields in one feed format and parses the result."""

    def parse_item(title="Title", link="https://example.com/1", content="", summary="", category=""):
        if request.param == "json":
            return parse_json_item(
                title=title, url=link, content_html=content, summary=summary, tags=[category]
            )
        template = (
            "<title>{}</title><link>{}</link><description>{}</description>"
            "<content:encoded>{}</content:encoded><category>{}</category>"
            if request.param.startswith("rss")
            else '<title>{}</title><link href="{}"/><summary>{}</summary>'
            '<content type="html">{}</content><category term="{}"/>'
        )
        values = map(escape, (title, link, summary, content, category))
        return parse_xml_item(request.param, template.format(*values))

    return parse_item


@pytest.mark.parametrize(
    "link",
    [
        "https://example.com/s?a=1&amp;b=2",
        "https://example.com/s?a=1&amp;amp;b=2",
        "https://example.com/s?a=1&#038;b=2",
        "https%3A%2F%2Fexample.com%2Fs%3Fa%3D1%26b%3D2",
        "https%3a//example.com/s%3Fa%3D1%26b%3D2",
        "https%253A%252F%252Fexample.com%252Fs%253Fa%253D1%2526b%253D2",
        "<![CDATA[https://example.com/s?a=1&b=2]]>",
    ],
)
def test_double_escaped_link_is_unescaped(parse_fields, link):
    assert parse_fields(link=link).link == "https://example.com/s?a=1&b=2"


def test_percent_encoded_query_parameter_is_preserved(parse_fields):
    link = "https://example.com/go?to=https%3A%2F%2Fexample.org%2F&copy=2"
    assert parse_fields(link=link).link == link


@pytest.mark.parametrize("title", ["It&#8217;s Q&amp;A", "<![CDATA[It’s Q&A]]>"])
def test_double_escaped_title_is_unescaped(parse_fields, title):
    assert parse_fields(title=title).title == "It’s Q&A"


@pytest.mark.parametrize("field", ["content", "summary"])
@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<![CDATA[今年秋粮价格上涨。]]>", "今年秋粮价格上涨。"),
        ("&lt;p&gt;Tea &amp;amp; cake.&lt;/p&gt;", "Tea & cake."),
        ("See &lt;a href=&quot;/lab&quot;&gt;the lab&lt;/a&gt;.", "See the lab."),
        ("Both $n<m$ and $k>2$ hold.", "Both $n<m$ and $k>2$ hold."),
        ("Use vector<int> if a<b and c>d.", "Use vector<int> if a<b and c>d."),
        ("It&#8217;s done.", "It’s done."),
    ],
)
def test_text_field_escaping(parse_fields, field, markup, expected):
    assert build_excerpt(parse_fields(**{field: markup})) == expected


@pytest.mark.parametrize("content", ["<div> </div>", '<img src="1.png">', "<p>&nbsp;</p><style>p {}</style>"])
def test_content_without_text_falls_back_to_summary(parse_fields, content):
    assert (
        extract_plain_text(parse_fields(content=content, summary="A short comic.").body) == "A short comic."
    )


def test_searchable_text_includes_every_field(parse_fields):
    content = f"<p>{'word ' * 10_000}</p><svg/><p>omega</p>"
    entry = parse_fields(title="alpha", content=content, summary="beta", category="gamma")
    assert set(get_searchable_text(entry).split()) == {"alpha", "beta", "gamma", "word", "omega"}
    assert entry in {entry}


@pytest.mark.parametrize("feed_format", XML_FORMATS)
@pytest.mark.parametrize(
    "markup",
    [
        "<media:group><media:description>keyword</media:description></media:group>",
        '<media:content url="1.mp4"><media:description>keyword</media:description></media:content>',
        "<itunes:summary>keyword</itunes:summary>",
        "<itunes:keywords>keyword</itunes:keywords>",
        "<dc:subject>keyword</dc:subject>",
    ],
)
def test_extension_text_is_searchable_but_not_the_excerpt(feed_format, markup):
    entry = parse_xml_item(feed_format, f"<title>T</title><summary>The main text.</summary>{markup}")
    assert "keyword" in get_searchable_text(entry)
    assert build_excerpt(entry) == "The main text."


@pytest.mark.parametrize("feed_format", XML_FORMATS)
@pytest.mark.parametrize(
    "markup",
    [
        '<link rel="http://www.iana.org/assignments/relation/alternate" href="{}"/>',
        '<link rel="self" href="/self"/><link rel="Alternate" href="{}"/>',
        "<link>https://proxy.example/~r/1</link><feedburner:origLink>{}</feedburner:origLink>",
        '<link rel="enclosure" type="audio/mpeg" href="{}"/>',
        '<enclosure url="{}"/>',
        '<media:content url="{}"/>',
    ],
)
def test_link_sources(feed_format, markup):
    link = "https://example.org/1"
    assert parse_xml_item(feed_format, "<title>T</title>" + markup.format(link)).link == link


@pytest.mark.parametrize("feed_format", XML_FORMATS)
@pytest.mark.parametrize(
    "markup",
    [
        "<media:title>Clip</media:title>",
        "<title/><media:group><media:title>Clip</media:title></media:group>",
        "<media:title>Thumbnail</media:title><title>Clip</title>",
        "<itunes:title>Clip</itunes:title>",
    ],
)
def test_title_falls_back_to_extension_title(feed_format, markup):
    assert parse_xml_item(feed_format, markup).title == "Clip"


@pytest.mark.parametrize("version", ["1.1", "1", 1.1, 1, "v1.0", "1.0.0"])
def test_json_feed_with_bare_version(version):
    entry = parse_json_item(version, title="Episode", attachments=[{"url": "https://example.org/1.mp3"}])
    assert (entry.title, entry.link) == ("Episode", "https://example.org/1.mp3")


@pytest.mark.parametrize("version", [None, "2"])
def test_json_feed_is_recognized_by_item_keys(version):
    assert parse_json_item(version, title="Episode", content_text="Notes").title == "Episode"


def test_utf8_after_long_ascii_prefix():
    feed = {"version": "1.1", "description": "a" * 500_000, "items": [{"title": "周末去爬山"}]}
    assert parse_single_entry(json.dumps(feed, ensure_ascii=False)).title == "周末去爬山"


@pytest.mark.parametrize(
    "document",
    [
        "<rss><x:channel><x:item><x:title>T</x:title><x:link>/1</x:link></x:item></x:channel></rss>",
        '<a:feed><a:entry><a:title>T</a:title><a:link href="/1"/></a:entry></a:feed>',
    ],
    ids=["rss", "atom"],
)
def test_undeclared_element_prefix_is_ignored(document):
    entry = parse_single_entry(document)
    assert (entry.title, entry.link) == ("T", "https://example.com/1")


@pytest.mark.parametrize("feed_format", XML_FORMATS)
def test_podcast_subtitle_is_preferred_to_show_notes(feed_format):
    markup = "<title>T</title><summary>Show notes.</summary><itunes:subtitle>On bread.</itunes:subtitle>"
    assert build_excerpt(parse_xml_item(feed_format, markup)) == "On bread."
