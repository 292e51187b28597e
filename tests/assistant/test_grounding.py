"""Unsupported requests, calls that the request does not support, and rating and pausing."""

import pytest

from benchmarks.assistant import _TOOLS_BY_SIDE_EFFECT
from benchmarks.assistant_tasks import HELD_OUT_TASKS, OPERATION_TASKS, TUNING_TASKS, UNSUPPORTED_TASKS
from blog_monitor.assistant.examples import PLAN_EXAMPLES
from blog_monitor.assistant.grounding import find_durations
from blog_monitor.assistant.reply import serialize_reply
from blog_monitor.assistant.toolsets import load_tool_sets
from blog_monitor.assistant.turn import Turn
from blog_monitor.services import conversation
from tests.assistant.conftest import build_answer, build_handoff, build_plan
from tests.fakes.models import format_tool_call

JUNK_REQUEST = "The post 'A quick lentil soup' was junk. Send me fewer like that"
PAUSE_REQUEST = "Pause Kitchen Notes for two weeks"


def build_text_plan(*steps):
    return format_tool_call(
        "plan", parts=[{"text": text, "has_if": False, "tool": tool} for text, tool in steps]
    )


def build_call(agent, tool, **arguments):
    return [build_handoff(agent), format_tool_call(tool, **arguments)]


def load_tools(environment):
    return {tool.name: tool for tool_set in load_tool_sets(environment.settings) for tool in tool_set.tools}


def test_intents_accept_supported_requests_and_reject_unsupported_ones(environment):
    tools = load_tools(environment)
    cases = [(example.request, {name}) for name, tool in tools.items() for example in tool.examples]
    cases += [(plan.request, {step.tool}) for plan in PLAN_EXAMPLES for step in plan.steps]
    cases += [
        ("Send me today's weather", {"notify_me"}),
        ("Remind me to talk to my boss", {"notify_me"}),
        ("提醒我给妈妈打电话", {"notify_me"}),
        ("Email me that the fax arrived", {"send_email"}),
        ("Email me the post 'Every day carry'", {"send_email"}),
        ("Don't send me posts like 'Oolong'", {"rate_post"}),
        ("Unfollow Leaves, I haven't read it for two months", {"unfollow_blog"}),
    ]
    for task in TUNING_TASKS + HELD_OUT_TASKS + OPERATION_TASKS:
        cases += [
            (task.request.replace("NEW", environment.new_feed_url), names)
            for effect, names in _TOOLS_BY_SIDE_EFFECT.items()
            if any(pattern.startswith(f"^{effect}") for pattern in task.expected_effects)
        ]
    assert [
        text for text, names in cases if not any(tools[name].intent.matches(text) for name in names)
    ] == []
    # follow_blog also requires a URL, which none of these requests has.
    actions = [tool for tool in tools.values() if tool.has_side_effects and tool.name != "follow_blog"]
    assert [
        (task.request, tool.name)
        for task in UNSUPPORTED_TASKS
        for tool in actions
        if tool.intent.matches(task.request)
    ] == []


@pytest.mark.parametrize("tool", ["unsupported", "notify_me", "switch_lamp"])
def test_unsupported_step_is_reported_and_later_steps_are_skipped(environment, ask_planner, tool):
    reply = ask_planner(
        "Water the plants, then check my feeds",
        build_plan(tool, "check_now"),
        *build_answer("Done!"),
        yes=True,
    )
    assert serialize_reply(reply)["unsupported"] and not reply.ok and reply.answer.startswith("I cannot do")
    assert [action.status for action in reply.actions] == ["skipped"] and not environment.list_side_effects()


def test_native_unsupported_call_replaces_answer_and_blocks_later_actions(environment, ask_native):
    reply = ask_native(
        "Water the plants, then check", [("unsupported", {})], [("check_now", {})], "Done!", yes=True
    )
    assert (
        reply.unsupported and reply.answer.startswith("I cannot do") and not environment.list_side_effects()
    )


@pytest.mark.parametrize(
    "steps",
    [
        [(JUNK_REQUEST, "rate_post")],
        [(JUNK_REQUEST, "notify_me")],
        [("The post 'A quick lentil soup' was junk", "rate_post"), ("Send me fewer like that", "notify_me")],
    ],
)
def test_complaint_rates_post_and_sends_nothing(environment, ask_planner, steps):
    call = format_tool_call("rate_post", post="A quick lentil soup", rating="dislike")
    reply = ask_planner(
        JUNK_REQUEST, build_text_plan(*steps), build_handoff("ratings"), call, *build_answer("-"), yes=True
    )
    assert reply.ok and environment.list_side_effects() == ["rated A quick lentil soup: dislike"]


@pytest.mark.parametrize("tool", ["pause_blog", "follow_blog", "unfollow_blog"])
def test_pause_request_pauses_blog(environment, ask_planner, tool):
    call = format_tool_call("pause_blog", blog="Kitchen Notes", duration="2 weeks")
    plan = build_text_plan((PAUSE_REQUEST, tool))
    reply = ask_planner(
        PAUSE_REQUEST, plan, build_handoff("subscriptions"), call, *build_answer("-"), yes=True
    )
    assert reply.ok and environment.list_side_effects() == ["paused Kitchen Notes for 14 days"]


def test_pause_and_resume_are_confirmed_and_logged(environment, ask_native):
    for request, tool, answer, expected_count in [
        ("Mute 码农周刊", "pause_blog", "n", 0),
        ("Mute 码农周刊", "pause_blog", "y", 1),
        ("恢复码农周刊", "resume_blog", "y", 0),
    ]:
        ask_native(request, [(tool, {"blog": "码农周刊"})], "-", answer=answer)
        assert (
            sum(effect.startswith("paused") for effect in environment.list_side_effects()) == expected_count
        )
    statuses = [action.status for action in conversation.list_actions(environment.settings, 9)]
    assert sorted(statuses) == ["done", "done", "refused"]


def test_yes_does_not_cover_ungrounded_calls(environment, ask_native):
    for request, call in [
        (JUNK_REQUEST, ("notify_me", {"text": "A quick lentil soup"})),
        (JUNK_REQUEST, ("rate_post", {"post": "Sourdough", "rating": "dislike"})),
        (JUNK_REQUEST, ("rate_post", {"post": "A quick lentil soup", "rating": "like"})),
        (PAUSE_REQUEST, ("follow_blog", {"address": ""})),
        (PAUSE_REQUEST, ("unfollow_blog", {"blog": "Kitchen Notes"})),
        (PAUSE_REQUEST, ("pause_blog", {"blog": "Kitchen Notes"})),
        (PAUSE_REQUEST, ("pause_blog", {"blog": "", "duration": "2 weeks"})),
        (PAUSE_REQUEST, ("pause_blog", {"blog": "Systems Weekly", "duration": "2 weeks"})),
        ("Set my interests", ("set_interests", {"interests": ""})),
        ("WeChat me", ("notify_me", {"text": "Dinner is ready."})),
    ]:
        reply = ask_native(request, [call], "Done.", yes=True)
        assert not reply.ok and not environment.list_side_effects(), call


@pytest.mark.parametrize(
    ("text", "expected_durations"),
    [
        ("Pause Systems Weekly for a month", ["1 months"]),
        ("mute it for 10 days", ["10 days"]),
        ("暂停码农周刊两周", ["2 weeks"]),
        ("停十二天", ["12 days"]),
        ("until 2027-03-01", ["2027-03-01"]),
        ("停二十天, for twenty-one days or 1.5 weeks", []),
    ],
)
def test_durations_are_extracted(text, expected_durations):
    assert find_durations(text) == expected_durations


@pytest.mark.parametrize(
    ("request_text", "place", "is_accepted"),
    [
        ("Is it cold in Oslo?", "Oslo, Norway", True),
        ("北京冷吗？", "Beijing", True),
        ("Is it cold there?", "Oslo", False),
        ("微信上说那边冷吗？", "上海", False),
    ],
)
def test_weather_place_must_come_from_request(environment, ask_planner, request_text, place, is_accepted):
    call = build_call("weather", "get_weather", place=place)
    retry = [] if is_accepted else call[1:]
    reply = ask_planner(request_text, build_plan("get_weather"), *call, *retry, *build_answer("Cold."))
    assert (reply.answer == "Cold.", bool(environment.list_lookups())) == (is_accepted, is_accepted)


@pytest.mark.parametrize(
    ("words", "answer", "is_kept"),
    [
        ("Rust", "See “Rust on microcontrollers,” the newest.", True),
        ("Rust", "See “Rust for gardeners”.", False),
        ("Rust", "See “Async Rust” and “Async Rust”.", False),
        ("kayaks", "One post is about kayaks.", False),
    ],
)
def test_invented_answer_is_replaced_by_tool_output(environment, ask_planner, words, answer, is_kept):
    call = build_call("archive", "search_posts", words=words, when="any")
    reply = ask_planner(f"Posts on {words}?", build_plan("search_posts"), *call, *build_answer(answer))
    assert reply.answer == answer if is_kept else reply.answer.startswith(("Found", "No stored post"))


def test_message_with_first_line_of_results_gets_all_of_them(environment, ask_planner):
    ask_planner(
        "List my blogs and email me",
        build_plan("list_blogs", "send_email"),
        *build_call("subscriptions", "list_blogs"),
        *build_call("messages", "send_email", recipient="me", subject="Blogs", body="You follow 3 blogs."),
        *build_answer("-"),
    )
    assert "Kitchen Notes" in environment.list_side_effects()[0]


def test_yes_does_not_confirm_lamp_that_request_does_not_name(environment, ask_planner):
    call = build_call("lamp", "switch_lamp", state="off", lamp="Desk")
    reply = ask_planner(
        "Turn off the attic light", build_plan("switch_lamp"), *call, *build_answer("-"), answer="n", yes=True
    )
    assert (reply.actions[0].status, environment.list_side_effects()) == ("refused", [])


@pytest.mark.parametrize(
    ("text", "is_unsupported"),
    [("How can you help me?", False), ("你都会些什么？", False), ("Can you book a table?", True)],
)
def test_question_about_assistant_is_answered(environment, ask_planner, text, is_unsupported):
    reply = ask_planner(text, build_text_plan((text, "switch_lamp")), *build_answer("I watch blogs."))
    assert reply.unsupported == is_unsupported


@pytest.mark.parametrize(
    ("text", "expected_choices"),
    [
        ("Which post was about tea?", {"when": ["any"]}),
        ("哪篇文章讲茶？", {"when": ["any"]}),
        ("Posts on tea since March", {}),
        ("上个月讲茶的文章", {}),
    ],
)
def test_search_has_time_range_only_if_request_has_one(environment, text, expected_choices):
    turn = Turn(text, environment.settings, [], None)
    assert load_tools(environment)["search_posts"].choices(turn) == expected_choices
