"""The page in headless Chromium, at a phone's width, against a real `serve` process."""

from lxml.html import fromstring
from playwright.sync_api import expect

from tests.support.browser import PHONE_VIEWPORT, browser  # noqa: F401


def test_sign_in_add_check_rate_and_search(user, web_server, browser):  # noqa: F811
    user.blog.publish("Oak shelf " + "x" * 120, "Four boards and an afternoon were enough.")
    page = browser.new_page(viewport=PHONE_VIEWPORT)
    console_errors = []
    assert page.goto(web_server.url).status == 401
    page.on("console", lambda message: message.type == "error" and console_errors.append(message.text))
    expect(page.locator("[name=token]")).to_be_focused()  # Autofocus may follow the load event.
    page.keyboard.type(web_server.sign_in_url.partition("=")[2] + "\n")

    page.get_by_role("link", name="Feeds").click()
    page.get_by_label("Add a blog").fill(user.blog.feed_url)
    page.keyboard.press("Enter")
    expect(page.get_by_role("listitem")).to_contain_text("Oak shelf")
    page.get_by_role("button", name="Subscribe").click()
    expect(page.get_by_role("status")).to_contain_text(user.blog.name)

    page.get_by_role("link", name="Status").click()
    page.get_by_role("button", name="Check now").click()
    expect(page.get_by_text("1 new post")).to_be_visible(timeout=60_000)
    assert user.count_deliveries("Oak shelf") == (1, 1)

    (like_url,) = fromstring(user.resend.mails[0]["html"]).xpath("//a[contains(@href, '=like')]/@href")
    signed_out_page = browser.new_page(viewport=PHONE_VIEWPORT)
    signed_out_page.goto(like_url)
    signed_out_page.get_by_role("button", name="Like this post").click()
    expect(signed_out_page.get_by_role("status")).to_contain_text("Saved")

    page.get_by_role("link", name="Posts").click()
    for query, expected_count in (("pine", 0), ("afternoon oak", 1)):
        page.get_by_role("searchbox").fill(query)
        page.keyboard.press("Enter")
        expect(page.get_by_text(f"{expected_count} post")).to_be_visible()
        expect(page.get_by_role("article")).to_have_count(expected_count)
    expect(page.get_by_role("button", pressed=True)).to_have_text("Like")
    page.get_by_role("button", name="Dislike").click()
    expect(page.get_by_role("button", pressed=True)).to_have_text("Dislike")
    page.wait_for_load_state()  # The stylesheet may load after the elements appear.
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_VIEWPORT["width"]
    assert console_errors == []
