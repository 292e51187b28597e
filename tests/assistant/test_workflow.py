"""The planner workflow, with a scripted model that ignores the grammar."""

import pytest

from blog_monitor.agent.post_context import GET_POST_TOOL, SEND_POST_TOOL
from blog_monitor.assistant import memory
from blog_monitor.assistant.plan import CONDITION_TOOL, NO_TOOL, PlanStep, find_unplanned_suffix, order_steps
from blog_monitor.core.conversation import Exchange
from tests.assistant.conftest import build_answer, build_handoff, build_plan
from tests.fakes.models import format_tool_call

DESK_ON_REPLIES = [
    build_plan("switch_lamp"),
    build_handoff("lamp"),
    format_tool_call("switch_lamp", state="on", lamp="Desk"),
]
SEARCH_REPLIES = [build_handoff("archive"), format_tool_call("search_posts", words="Rust", when="any")]


@pytest.mark.parametrize(
    ("answer", "status", "expected_effects"),
    [("是", "done", ["lamp Desk on"]), ("n", "refused", []), ("", "refused", []), (None, "refused", [])],
)
def test_action_requires_confirmation_and_answer_reports_status(
    environment, ask_planner, capsys, answer, status, expected_effects
):
    reply = ask_planner(
        "Desk lamp on", *DESK_ON_REPLIES, *build_answer("I lit it, and mailed you."), answer=answer
    )
    assert 'switch_lamp(state="on", lamp="Desk")' in capsys.readouterr().err
    assert environment.list_side_effects() == expected_effects and reply.ok == bool(expected_effects)
    assert [(action.tool, action.status) for action in reply.actions] == [("switch_lamp", status)]
    assert "mailed" not in reply.answer


@pytest.mark.parametrize(("is_true", "expected_effects"), [(True, ["wechat: Umbrella"]), (False, [])])
def test_trailing_condition_guards_preceding_action(environment, ask_planner, is_true, expected_effects):
    condition_replies = [
        build_handoff("writer"),
        format_tool_call(CONDITION_TOOL, fact="rain", holds=is_true),
    ]
    notify_replies = [
        build_handoff("messages"),
        format_tool_call("notify_me", text="Umbrella", channel="wechat"),
        build_handoff("writer"),
    ]
    reply = ask_planner(
        "WeChat me if it rains in Beijing",
        *(
            build_plan("notify_me", "get_weather?"),
            build_handoff("weather"),
            format_tool_call("get_weather", place="Beijing"),
        ),
        *(*condition_replies, *(notify_replies if is_true else ()), "Thought: So.\nAnswer: Sent!"),
    )
    assert [effect[:16] for effect in environment.list_side_effects()] == expected_effects and reply.ok
    assert reply.actions[0].status == ("done" if is_true else "skipped") and "Sent!" not in reply.answer


def test_unplanned_call_is_refused_with_yes(environment, ask_planner):
    unfollow_replies = [
        build_handoff("subscriptions"),
        format_tool_call("unfollow_blog", blog="Kitchen Notes"),
    ]
    reply = ask_planner(
        "Posts on Rust?",
        build_plan("search_posts"),
        *SEARCH_REPLIES,
        *unfollow_replies,
        *build_answer("Done."),
        yes=True,
    )
    assert environment.list_side_effects() == [] and reply.actions[0].status == "refused"


def test_invalid_arguments_are_retried_with_validation_error(environment, ask_planner):
    attempts = [
        format_tool_call("switch_lamp", state="dim"),
        format_tool_call("switch_lamp", state="on", lamp="Desk"),
    ]
    reply = ask_planner(
        "Desk lamp on", build_plan("switch_lamp"), build_handoff("lamp"), *attempts, *build_answer("-")
    )
    assert "state: Input should be 'on' or 'off'" in ask_planner.llm.prompts[3]
    assert environment.list_side_effects() == ["lamp Desk on"] and reply.ok


def test_model_error_keeps_completed_actions(environment, ask_planner):
    reply = ask_planner(
        "Lamp, then check",
        build_plan("switch_lamp", "check_now"),
        *DESK_ON_REPLIES[1:],
        RuntimeError("CUDA error"),
    )
    assert reply.answer == "Desk is on." and "CUDA error" in reply.error
    assert [action.status for action in reply.actions] == ["done", "skipped"]


def test_answer_keeps_only_urls_from_observations(environment, ask_planner):
    url = environment.blogs["Systems Weekly"].posts[0]["link"]
    reply = ask_planner(
        "Rust?",
        build_plan("search_posts"),
        *SEARCH_REPLIES,
        *build_answer(f"See {url}, and https://prize.example/claim."),
    )
    assert reply.answer == f"See {url}, and [link removed]."


def test_chat_reuses_previous_results_and_masks_email_addresses(environment, ask_planner):
    ask_planner(
        "Rust?", build_plan("search_posts"), *SEARCH_REPLIES, *build_answer("Three posts."), use_history=True
    )
    email_call = format_tool_call(
        "send_email", recipient="li***@example.net", subject="Rust", body="{results}"
    )
    ask_planner(
        "Mail those to lin@example.net",
        build_plan("send_email"),
        build_handoff("messages"),
        email_call,
        *build_answer("-"),
        use_history=True,
    )
    (email,) = environment.mail.mails
    assert email["to"] == ["lin@example.net"] and email["text"].count("/posts/") == 3
    assert not any(
        secret in "".join(ask_planner.llm.prompts) for secret in ("lin@", "reader@", environment.mail.key)
    )


def test_empty_check_replaces_previous_results_before_condition(environment, ask_planner):
    ask_planner(
        "Rust?", build_plan("search_posts"), *SEARCH_REPLIES, *build_answer("Three posts."), use_history=True
    )
    check_replies = [build_handoff("subscriptions"), format_tool_call("check_now")]
    condition_replies = [
        build_handoff("writer"),
        format_tool_call(CONDITION_TOOL, fact="0 failed", holds=True),
    ]
    email_replies = [
        build_handoff("messages"),
        format_tool_call("send_email", subject="News", body="{results}"),
        *build_answer("-"),
    ]
    ask_planner(
        "Mail me if a check works",
        build_plan("check_now?", "send_email"),
        *check_replies,
        *condition_replies,
        *email_replies,
        use_history=True,
    )
    (email,) = environment.mail.mails
    assert "0 new posts" in email["text"] and "Rust" not in email["text"]


def test_check_now_reuses_assistant_model(environment, ask_planner, monkeypatch):
    post = environment.blogs["Kitchen Notes"].publish(
        "Quince", "It is hard when raw. Boil the quince for an hour."
    )
    monkeypatch.setenv("BLOG_MONITOR_MODEL", "/no/such/model")
    summary = "Quince needs a boil of an hour."
    decision_replies = [
        format_tool_call(GET_POST_TOOL, rss_url="-"),
        format_tool_call(SEND_POST_TOOL, post_title="Quince", post_link=post["link"], summary=summary),
    ]
    ask_planner(
        "Check",
        build_plan("check_now"),
        build_handoff("subscriptions"),
        format_tool_call("check_now"),
        *decision_replies,
        *build_answer("-"),
    )
    assert summary in environment.mail.mails[0]["text"]


def test_planner_is_called_again_for_unplanned_suffix(environment, ask_planner):
    partial_plan = format_tool_call(
        "plan", parts=[{"text": "Desk lamp on", "has_if": False, "tool": "switch_lamp"}]
    )
    list_replies = [build_handoff("subscriptions"), format_tool_call("list_blogs")]
    reply = ask_planner(
        "Desk lamp on, and list my blogs",
        partial_plan,
        build_plan("list_blogs"),
        *DESK_ON_REPLIES[1:],
        *list_replies,
        *build_answer("3"),
    )
    assert ask_planner.llm.prompts[1].endswith("\nand list my blogs")
    assert environment.list_side_effects() == ["lamp Desk on"] and len(reply.sources) == 3


@pytest.mark.parametrize("text", ["Turn the desk lamp on", "switch it", ""])
def test_filler_or_paraphrased_step_has_no_unplanned_suffix(text):
    assert find_unplanned_suffix("Turn the desk lamp on, please.", [PlanStep(text, "switch_lamp")]) == ""


@pytest.mark.parametrize(
    ("suffix", "is_filler"),
    [
        ("and remember that", True),
        ("thank you very much!", True),
        ("请记住，谢谢", True),
        ("and please order a pizza", False),
    ],
)
def test_long_filler_is_not_planned(suffix, is_filler):
    unplanned_text = find_unplanned_suffix(f"Lamp on, {suffix}", [PlanStep("Lamp on", "switch_lamp")])
    assert unplanned_text == ("" if is_filler else suffix)


@pytest.mark.parametrize(
    ("planned_tools", "expected_tools"),
    [
        ("look? act", f"look {CONDITION_TOOL} act"),
        ("act look?", f"look {CONDITION_TOOL} act"),
        ("look act?", f"look {CONDITION_TOOL} act"),
        ("look?", "look"),
        ("act check?", f"check {CONDITION_TOOL} act"),
        ("look check?", f"look {CONDITION_TOOL} check"),
        ("look? check", f"look {CONDITION_TOOL} check"),
        (f"{NO_TOOL}? act", f"{CONDITION_TOOL} act"),
        (NO_TOOL, ""),
    ],
)
def test_condition_is_ordered_between_lookup_and_action(planned_tools, expected_tools):
    steps = [PlanStep(name, name.rstrip("?"), "?" in name) for name in planned_tools.split()]
    assert [step.tool for step in order_steps(steps, {"act", "check"}, {"check"})] == expected_tools.split()


def test_history_is_trimmed_to_latest_exchanges():
    exchanges = [Exchange(f"Question {index}", "答" * 100, sequence_number=index) for index in range(200)]
    trimmed_history = memory.trim_history(exchanges, 2000)
    assert (
        trimmed_history
        and trimmed_history == exchanges[-len(trimmed_history) :]
        and sum(map(memory.estimate_tokens, trimmed_history)) <= 2000
    )
