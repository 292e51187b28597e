from html import escape

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blog_monitor.sources.html_text import extract_plain_text, extract_searchable_text


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("<h1>One</h1><p>Two\n<b>thr</b>ee</p><br><br>Four", "One\nTwo three\nFour"),
        ("<style>p {}</style><script>a<b</script><!-- <p>no</p> -->Yes", "Yes"),
        ("a < b &amp;&amp; c&nbsp;&gt; d ?x&copy=2", "a < b && c > d ?x&copy=2"),
        ("Line one\r\n\r\nLine\x1b \x1b[32mtwo", "Line one\nLine two"),
        (f'<img src="data:{"A" * 100_000}">After a picture', "After a picture"),
        ('<p>One<svg viewBox="0 0 1 1"/> two<script src="a.js"/> three</p>', "One two three"),
        ("<p>One <svg><title>Icon</title></svg><svg-icon>two</svg-icon></p>", "One two"),
        ('<p>One</p><svg width="1"><path/><p>Two</p>', "One\nTwo"),
        ("<p>Both $n<m$ and $k>2$, or n<m and k>2</p>", "Both $n<m$ and $k>2$, or n<m and k>2"),
        ('<p class="[&>a]:underline"><img alt="a > b">Text</p>', "Text"),
        ("&lt;details&gt; pairs with &lt;/details&gt;", "<details> pairs with </details>"),
    ],
    ids=range(11),
)
def test_visible_text_extraction(body, text):
    assert extract_plain_text(body, 100) == text


@given(st.lists(st.text("ab<&> 山", max_size=200)), st.integers(1, 300))
def test_limit_returns_prefix_of_full_text(paragraphs, limit):
    body = "".join(f'<p class="long enough to be cut">{escape(text)}</p>' for text in paragraphs)
    full_text = "\n".join(" ".join(text.split()) for text in paragraphs if text.strip())
    assert extract_plain_text(body, limit) == full_text[:limit].rstrip()


@pytest.mark.parametrize(
    ("body", "expected_words"),
    [
        ("<details><summary>More</summary>Rust</details>", ["More", "Rust"]),
        ("<div>Intro<aside>Rust</aside></div>", ["Intro", "Rust"]),
        ('See<img src="rust.png">Go', ["See", "Go"]),
        ("""<img src="a.png" alt="A comic"><img alt='on Rust'>""", ["A", "comic", "on", "Rust"]),
        ('<a href="/1">Go</a><a href="/2">Rust</a>', ["Go", "Rust"]),
        ("<b>R</b>ust<script>go()</script>", ["Rust"]),
    ],
)
def test_searchable_text_preserves_word_boundaries(body, expected_words):
    assert extract_searchable_text(body).split() == expected_words
