import re

import pytest
import requests
from lxml.html import fromstring

from blog_monitor.settings.web_access import load_web_secret
from blog_monitor.web import feeds, posts, status

TITLE = "<script>alert(1)</script> & vector<int>"


@pytest.fixture
def session(user, web_server):
    user.blog.publish("Other")
    user.blog.publish(TITLE, f"It leaks {user.resend.key}.", link="javascript:alert(1)")
    user.run_command("add", f"{user.blog.feed_url}?token=sesame")
    user.run_check()
    with requests.Session() as session:
        page = session.get(web_server.sign_in_url)
        session.csrf_token = re.search(r'name="csrf_token" value="(\w+)"', page.text)[1]
        yield session


def read_state(user):
    return [user.run_command(*line.split(), "--json").json() for line in ("status", "why #1", "why #2")]


def test_unauthorized_requests_change_and_show_nothing(user, web_server, session):
    state = read_state(user)
    form = {
        "post": 2,
        "rating": "like",
        "feed": 1,
        "action": "remove",
        "interests": "x",
        "url": user.blog.url,
    }
    signed_form = form | {"csrf_token": session.csrf_token}
    for route in (*posts.ROUTES, *feeds.ROUTES, *status.ROUTES):
        method, url = min(route.methods), f"{web_server.url}{route.path}?post=2&feed=1"
        responses = [
            requests.request(method, url, data=signed_form),
            requests.request(method, url, data=signed_form, cookies={"blog_monitor_session": "e30=.a.b"}),
            session.request(method, url, data=signed_form, headers={"Origin": "http://evil.example"}),
            session.request(method, url, data=signed_form, headers={"Origin": "null"}),
            requests.request(method, url, cookies=dict(session.cookies), headers={"Host": "evil.example"}),
        ]
        if method == "POST":
            responses += [session.post(url, data=form), session.post(url, data=form | {"csrf_token": "é"})]
        for response in responses:
            assert response.status_code in (400, 401, 403), (route, response.request.headers)
            assert "vector" not in response.text and user.blog.name not in response.text
    assert requests.get(f"{web_server.url}/sign-in?token=错误").status_code == 401
    assert read_state(user) == state


def test_rating_link_rates_one_post_and_only_on_post(user, web_server, session, data_directory):
    state = read_state(user)
    url = load_web_secret(data_directory).build_rating_url(web_server.url, 2, state[2][0]["link"], "like")
    assert requests.get(url).ok and requests.head(url).ok
    for forged_url in (
        url.replace("post=2", "post=1"),
        url.replace("=like", "=dislike"),
        url.replace("post=2", "post=999"),
        url[:-1],
        url[:-32],
    ):
        response = requests.post(forged_url)
        assert response.status_code == 403 and "vector" not in response.text and "Other" not in response.text
    assert read_state(user) == state
    response = requests.post(url)
    assert response.ok and not response.cookies
    assert [matches[0]["rating"] for matches in read_state(user)[1:]] == [None, "like"]


def test_rating_link_is_refused_when_restore_reassigns_post_id(user, web_server):
    user.subscribe()
    user.run_command("backup", "state.backup")
    user.blog.publish("Original")
    user.run_check()
    (url,) = fromstring(user.resend.mails[-1]["html"]).xpath("//a[contains(@href, '=like')]/@href")
    assert "Original" in requests.get(url).text

    assert user.run_command("restore", "state.backup", "--force").exit_code == 0
    user.blog.publish("Unrelated")
    user.blog.posts[:] = [post for post in user.blog.posts if post["title"] != "Original"]
    user.run_check()
    assert f"post={user.run_command('why', 'Unrelated', '--json').json()[0]['id']}&" in url
    assert requests.post(url).status_code == 403


def test_feed_text_stays_text_and_secrets_are_masked(user, web_server, session):
    paths = ("", "?q=vector", '?q="><script>', "post?post=2", "feeds", "feed?feed=1", "status")
    responses = [session.get(f"{web_server.url}/{path}") for path in paths]
    assert all(response.ok for response in responses)
    assert all("default-src 'none'" in response.headers["Content-Security-Policy"] for response in responses)
    html = "".join(response.text for response in responses)
    assert "&lt;script&gt;alert(1)" in html
    assert [text for text in ("<script", "javascript:", user.resend.key, "sesame") if text in html] == []


def test_import_options_pause_and_invalid_input(user, web_server, session, tmp_path):
    def post_form(path, files=None, **fields):
        data = fields | {"csrf_token": session.csrf_token}
        return session.post(f"{web_server.url}/{path}", data=data, files=files)

    opml = f'<opml><body><outline text="导入" xmlUrl="{user.blog.url}/second"/></body></opml>'
    assert "Imported 1 feed" in post_form("import", {"file": ("list.opml", opml)}).text
    assert "notes.txt is not" in post_form("import", {"file": ("notes.txt", "Notes")}).text
    assert post_form("import", {"file": ("big.opml", "x" * 5_100_000)}).status_code == 413
    (tmp_path / "local.xml").write_text("<rss><channel><title>Local</title></channel></rss>")
    assert post_form("preview", url=str(tmp_path / "local.xml")).status_code == 400
    assert post_form("feed", feed=2, action="save", exclude="/(/").status_code == 400
    assert post_form("feed", feed=2, action="save", title="Mine", exclude=r"/a{1,2}/, ads").ok
    assert "Paused until" in post_form("feed", feed=2, action="pause", until="2099-01-01").text
    feed = user.run_command("list", "--json").json()[1]
    assert (feed["title"], feed["exclude"], feed["paused"]) == ("Mine", ["/a{1,2}/", "ads"], True)
    feed_lists = [session.get(f"{web_server.url}/feeds?{query}").text for query in ("", "q=MINE", "q=absent")]
    assert ["feed?feed=2" in text for text in feed_lists] == [True, True, False]
    assert (
        post_form("feed", feed=2, action="remove").ok and len(user.run_command("list", "--json").json()) == 1
    )
    assert "订阅" in session.get(f"{web_server.url}/feeds", headers={"Accept-Language": "zh-CN,zh"}).text
