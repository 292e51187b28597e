"""Builds listing pages in several layouts, with the navigation and sidebars that real pages have."""

from datetime import date, timedelta
from html import escape
from typing import NamedTuple

URL = "https://blog.example/news/"
TOPICS = ("bookshelf", "sourdough", "compiler", "keyboard", "greenhouse", "telescope", "bicycle")
SUMMARY = "Four boards and one afternoon were enough, and the result has held up well so far."


class PagePost(NamedTuple):
    title: str
    path: str
    day: date
    is_pinned: bool = False


def build_post(number, **changes):
    title = f"Notes on the {TOPICS[number % len(TOPICS)]}, attempt {number}"
    return PagePost(title, f"/posts/{number}", date(2024, 1, 1) + timedelta(3 * number))._replace(**changes)


def build_posts(newest_number, oldest_number):
    return [build_post(number) for number in range(newest_number, oldest_number - 1, -1)]


# The list's template, and the template of one row.
LAYOUTS = {
    "articles": (
        '<div class="posts">{rows}</div>',
        '<article class="post {parity}">{pin}<h2><a href="{path}">{title}</a></h2>'
        '<time>{day:%B %d, %Y}</time><a href="/tags/diy/">diy</a><p>{summary}</p>'
        '<footer><a href="{path}#more">Read more</a></footer></article>',
    ),
    "board": ('<ul class="list">{rows}</ul>', '<li>{pin}<a href="{path}">{title}</a><span>{day}</span></li>'),
    "board with categories": (
        "<ul>{rows}</ul>",
        '<li>{pin}<a href="/list?type={parity}">[教务]</a><a href="{path}">{title}</a>'
        "<span>{day:%Y年%m月%d日}</span></li>",
    ),
    "table": (
        "<table><tr><th>Unit</th><th>Title</th><th>Date</th></tr>{rows}</table>",
        '<tr class="row-{parity}"><td>{pin}<a href="/units/{day:%j}">Office</a></td>'
        '<td><a href="{path}">{title}</a></td><td>{day:%Y/%m/%d}</td></tr>',
    ),
    "one table a row": (
        "<div>{rows}</div>",
        '<table><tr><td>{pin}<a href="{path}">{title}</a></td><td>[{day}]</td></tr></table>',
    ),
    "cards": (
        '<div class="grid">{rows}</div>',
        '<a class="card" href="{path}">{pin}<div><span>Research</span><span>{day:%d %b %Y}</span></div>'
        "<div>{title}</div><div>{summary}</div></a>",
    ),
    "overlay links": (
        "<div>{rows}</div>",
        '<div class="tile">{pin}<h3>{title}</h3><p>{summary}</p><i>{day}</i><a href="{path}"></a></div>',
    ),
    "download buttons": (
        "<ul>{rows}</ul>",
        '<li>{pin}<span>{title}</span><span>{day}</span><a href="{path}">立即下载</a></li>',
    ),
    "flat headings": (
        "<div>{rows}</div>",
        '<h2><a href="{path}">{title}</a></h2><p>{pin}{day}</p><p>{summary}</p>',
    ),
    "flat lines": ("<div>{rows}</div>", '{day} - <a href="{path}">{title}</a><br>'),
    "truncated titles": (
        "<ul>{rows}</ul>",
        '<li>{pin}<a href="{path}" title="{title}"><span>{day}</span>{title:.8}...</a></li>',
    ),
    "calendar badges": (
        "<ul>{rows}</ul>",
        '<li>{pin}<a href="{path}"><div><b>{day:%d}</b><i>{day:%Y-%m}</i></div>'
        "<div><p>{title}</p></div></a></li>",
    ),
    "undated": ('<ul class="list">{rows}</ul>', '<li>{pin}<a href="{path}">{title}</a></li>'),
}


def render_list(posts, layout):
    list_template, row_template = LAYOUTS[layout]
    rows = (
        row_template.format(
            title=escape(post.title),
            path=post.path,
            day=post.day,
            summary=SUMMARY,
            parity=("odd", "even")[index % 2],
            pin="<em>置顶</em>" * post.is_pinned,
        )
        for index, post in enumerate(posts)
    )
    return list_template.format(rows="".join(rows))


def render_page(content, popular_posts=(), head=""):
    menu = "".join(
        f'<li><a href="/{name}">{name}</a></li>' for name in ("Home", "About", "Projects", "Contact")
    )
    return (
        f"<!DOCTYPE html><html><head><title>Workshop notes</title>{head}</head><body>"
        f'<div class="top"><ul>{menu}</ul></div>'
        f'<div class="content">{content}<a href="?page=2">Older</a></div>'
        f'<div class="right"><h3>Popular posts</h3>{render_list(popular_posts, "board")}</div>'
        '<footer><a href="/legal">Terms of use and privacy policy</a></footer></body></html>'
    )


def render_listing(posts, layout="board", popular_posts=()):
    return render_page(render_list(posts, layout), popular_posts)
