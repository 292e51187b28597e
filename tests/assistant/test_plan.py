from blog_monitor.assistant.plan import UNSUPPORTED_TOOL, Plan, PlanStep


def list_pending_tools(*tools):
    plan = Plan("")
    plan.add_steps([PlanStep(tool, tool) for tool in tools], {"notify_me"}, ())
    assert plan.unsupported_step
    return [step.tool for step in plan.pending_steps]


def test_unsupported_step_blocks_only_actions_that_depend_on_it():
    assert list_pending_tools(UNSUPPORTED_TOOL, "notify_me") == []
    assert list_pending_tools(UNSUPPORTED_TOOL, "get_weather", "notify_me") == ["get_weather", "notify_me"]
