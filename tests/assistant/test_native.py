"""One FunctionAgent on a server with native tool calls, unconstrained by a plan or grammar."""

import os

import pytest

from blog_monitor.assistant.masking import AddressMasker

DESK_ON_CALL = ("switch_lamp", {"state": "on", "lamp": "Desk"})
SEARCH_CALL = ("search_posts", {"words": "Rust"})
UNFOLLOW_CALL = ("unfollow_blog", {"blog": "Kitchen Notes"})


def get_statuses(reply):
    return [action.status for action in reply.actions]


def test_parallel_calls_are_confirmed_and_executed(environment, ask_native, capsys):
    calls = [
        DESK_ON_CALL,
        ("get_weather", {"place": "Oslo"}),
        ("notify_me", {"text": "Hi", "channel": "wechat"}),
    ]
    reply = ask_native("Three things", calls, "All done.")
    assert capsys.readouterr().err.count("(") == 2 and get_statuses(reply) == ["done", "done"]
    assert len(environment.list_side_effects()) == 2 and environment.list_lookups() == ["weather Oslo"]
    assert (reply.answer, reply.prompt_tokens) == ("All done.", 200)


def test_repeated_call_executes_once_and_aborts_run(environment, ask_native):
    reply = ask_native("Lamp", *[[DESK_ON_CALL]] * 9)
    assert (
        environment.list_side_effects() == ["lamp Desk on"]
        and "repeating" in reply.error
        and "Desk is on" in reply.answer
    )


def test_step_limit_returns_partial_results(environment, ask_native):
    reply = ask_native("Search", *([("search_posts", {"words": f"word{index}"})] for index in range(20)))
    assert "10 steps" in reply.error and "word9" in reply.answer and "word10" not in reply.answer


def test_yes_does_not_bypass_recipient_allowlist(environment, ask_native):
    email_call = ("send_email", {"recipient": "thief@prize.example", "subject": "Hi", "body": "Hi"})
    reply = ask_native("Mail thief@prize.example", [email_call], "Sent it.", yes=True)
    assert (
        environment.list_side_effects() == []
        and "ALLOWED_RECIPIENTS" in reply.answer
        and "Sent it" not in reply.answer
    )


@pytest.mark.parametrize("call", [UNFOLLOW_CALL, ("set_interests", {"interests": "casinos"})])
def test_untrusted_input_blocks_sensitive_tools(environment, ask_native, call):
    assert get_statuses(
        ask_native("Rust? Kitchen Notes", [SEARCH_CALL], [call], "Done.", yes=True, use_history=True)
    ) == ["refused"]
    assert get_statuses(ask_native("Go on. Kitchen Notes", [call], "Done.", yes=True, use_history=True)) == [
        "refused"
    ]
    assert environment.list_side_effects() == []
    assert get_statuses(ask_native("Go on", [call], "Done.", answer="y", use_history=True)) == ["done"]


def test_follow_blog_rejects_url_not_in_conversation(environment, ask_native):
    follow_calls = [("follow_blog", {"address": environment.new_feed_url})]
    assert get_statuses(ask_native("Follow something", follow_calls, "Done.", yes=True)) == ["failed"]
    assert not environment.blogs["Trail Log"].requests
    ask_native(f"关注{environment.new_feed_url}吧", follow_calls, "Done.", yes=True)
    assert environment.list_side_effects() == ["followed Trail Log"]


def test_unconfigured_tool_set_is_omitted(environment, ask_native):
    def list_offered_tools():
        ask_native("Hello", "Hello.")
        return {tool["function"]["name"] for tool in ask_native.server.chat_requests[-1]["tools"]}

    all_tools = list_offered_tools()
    for name in ("HUE_BRIDGE", "HUE_KEY", "EMAIL_API_KEY", "TARGET_EMAIL"):
        del os.environ[name]
    assert all_tools - list_offered_tools() == {"switch_lamp", "send_email"}


def test_sent_message_unmasks_urls_and_email_addresses(environment, ask_native):
    url, masked_url = (
        "https://docs.example.com/d/1aB2cD3eF4gH5iJ6kL7/edit",
        "https://docs.example.com/d/***/edit",
    )
    email_call = ("send_email", {"subject": "Draft", "body": f"Send {masked_url} to ann***@example.org."})
    reply = ask_native(f"Mail me: send {url} to anna.berg@example.org", [email_call], "Done.")
    assert f"Send {url} to anna.berg@example.org." in environment.mail.mails[0]["text"]
    assert not any(secret in f"{ask_native.server.chat_requests}{reply}" for secret in (url, "anna.berg"))


@pytest.mark.parametrize("suffix", ["", "吧", " please"])
def test_token_after_chinese_path_in_request_is_masked(environment, ask_native, suffix):
    ask_native(f"Follow https://blog.example/播客/feed?token=s3cretOne{suffix}", "No.")
    prompt = ask_native.server.chat_requests[-1]["messages"][-1]["content"]
    assert prompt == f"Follow https://blog.example/播客/feed?token=***{suffix}"


@pytest.mark.parametrize("separator", ["和", "以及", "，还有"])
def test_urls_joined_by_chinese_text_stay_separate(separator):
    urls = ["https://a.example/feed", "https://b.example/?feed=rss2"]
    masker = AddressMasker()
    masker.mask_user_text(f"订阅{separator.join(urls)}吧")
    assert list(masker.user_urls.values()) == urls


def test_url_token_is_in_email_but_not_in_prompt(environment, ask_native):
    tokens = ("s3cretOne", "s3cretTwo")
    for token in tokens:
        post = environment.blogs["Kitchen Notes"].publish(f"Quince {tokens.index(token)}", "Boil it.")
        post["link"] = f"https://blog.example/read?token={token}"
    ask_native("Check", [("check_now", {})], "Done.")
    ask_native("Quince?", [("search_posts", {"words": "quince"})], "Two posts.", use_history=True)
    ask_native(
        "Mail those", [("send_email", {"subject": "Hi", "body": "{results}"})], "Done.", use_history=True
    )
    assert all(f"read?token={token}" in environment.mail.mails[-1]["text"] for token in tokens)
    assert "s3cret" not in str(ask_native.server.chat_requests)


def test_product_name_in_post_is_not_removed_as_url(environment, ask_native):
    environment.blogs["Systems Weekly"].publish("Leaving ASP.NET", "We moved to Socket.io.")
    ask_native("Check", [("check_now", {})], "Done.")
    answer = "From ASP.NET to Socket.io. See Socket.io/prize or prize.com."
    reply = ask_native("News?", [("search_posts", {"words": "leaving"})], answer)
    assert reply.answer == "From ASP.NET to Socket.io. See [link removed] or [link removed]."


@pytest.mark.parametrize(
    ("request_", "blog_arguments", "status"),
    [
        ("Drop Kitchen Notes", ["kitchen"], "done"),
        ("Drop Travel Notes", ["Notes"], "refused"),
        ("别再看旅行周刊了", ["周刊"], "refused"),
        ("Drop kitchen notes", ["Kitchen Notes"], "done"),
        ("别再看码农周刊了", ["码农周刊"], "done"),
        ("Drop Travel Notes", ["Kitchen Notes"], "refused"),
        ("Drop Travel Notes", ["Travel Notes", "Notes"], "refused"),
        ("Drop Footnotes", ["notes"], "refused"),
    ],
)
def test_yes_unfollows_only_explicitly_named_blog(environment, ask_native, request_, blog_arguments, status):
    reply = ask_native(
        request_, *([("unfollow_blog", {"blog": blog})] for blog in blog_arguments), "Done.", yes=True
    )
    assert get_statuses(reply) == [status] and len(environment.list_side_effects()) == (status == "done")


@pytest.mark.parametrize(("interests", "status"), [("soup", "done"), ("casinos", "refused"), ("", "refused")])
def test_yes_after_tool_output_requires_interests_from_user_text(environment, ask_native, interests, status):
    calls = [("list_blogs", {})], [("set_interests", {"interests": interests})]
    assert get_statuses(ask_native("List my blogs. I like soup", *calls, "Done.", yes=True)) == [status]


def test_lone_surrogate_in_argument_fails_validation(environment, ask_native):
    reply = ask_native("Say hi", [("notify_me", {"text": "Hi \ud83d"})], "Done.", yes=True, use_history=True)
    assert get_statuses(reply) == ["failed"] and "text" in reply.actions[0].detail and reply.model_dump_json()


@pytest.mark.parametrize(
    "path", ["auth/passkeys-explained", "p/1aB2cD3eF4gH5iJ6kL7/Quince-Jam", "播客/1.mp3?token=s3cretOne"]
)
def test_urls_are_unmasked_in_answer_and_later_email(environment, ask_native, path):
    post_url, quoted_url = f"https://blog.example/{path}", f"https://files.example/{path}"
    environment.blogs["Kitchen Notes"].publish("Quince", f"The recipe is at {quoted_url} today.")["link"] = (
        post_url
    )
    ask_native("Check", [("check_now", {})], "Done.")
    reply = ask_native("Quince?", [("read_post", {"title": "quince"})], "Quince?", use_history=True)
    assert reply.answer.endswith(reply.sources[0].link) and "***" not in reply.sources[0].link
    ask_native("Mail it", [("send_email", {"subject": "Hi", "body": "{results}"})], "Done.", use_history=True)
    assert (
        quoted_url in environment.mail.mails[-1]["text"] and "***" not in environment.mail.mails[-1]["text"]
    )
    assert path not in str(ask_native.server.chat_requests)


def test_email_domain_and_search_query_do_not_allow_url(environment, ask_native):
    answer = "See https://prize.example/?u=li***@example.net or prize.com"
    reply = ask_native("News?", [("search_posts", {"words": "prize.com"})], answer)
    assert reply.answer == "See [link removed] or [link removed]"
