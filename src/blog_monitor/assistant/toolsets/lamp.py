"""The tool that switches lamps through a Philips Hue bridge."""

from contextlib import suppress
from typing import Literal

from blog_monitor.assistant import intents
from blog_monitor.assistant.grounding import contains_tokens, tokenize_text
from blog_monitor.assistant.hue import HueBridge, load_bridge
from blog_monitor.assistant.tools import Example, Finding, InvalidArgumentsError, Proposal, Tool, ToolSet
from blog_monitor.assistant.turn import Turn
from blog_monitor.core.errors import MonitorError
from blog_monitor.core.i18n import tr
from blog_monitor.settings import Settings

ALL_LAMPS = "all"
UNKNOWN_LAMP = "unknown"  # Without it, the grammar would force an unknown lamp name to an existing one.


def tool_set(settings: Settings) -> ToolSet | None:
    bridge = load_bridge(settings.variables)
    if not bridge:
        return None

    def switch_lamp(turn: Turn, state: Literal["on", "off"], lamp: str = ALL_LAMPS) -> Proposal:
        """Turn a lamp or light on or off: the one named, or "all"."""
        lamps, query = bridge.lamps, lamp.casefold()
        matched_lamps = {
            lamp_id: name for lamp_id, name in lamps.items() if query in (name.casefold(), ALL_LAMPS)
        } or {lamp_id: name for lamp_id, name in lamps.items() if name.casefold() in query}
        if not matched_lamps:
            lamp_names = ", ".join(lamps.values()) or tr("none", "无")
            message = tr(
                f"There is no such lamp. The bridge has: {lamp_names}.",
                f"没有这盏灯。网桥上有：{lamp_names}。",
            )
            raise (MonitorError if lamp == UNKNOWN_LAMP else InvalidArgumentsError)(message)
        return Proposal(
            {"state": state, "lamp": ", ".join(matched_lamps.values())},
            lambda: _switch_lamps(bridge, matched_lamps, state),
            guessed=query != ALL_LAMPS and not contains_tokens(turn.user_text, tokenize_text(lamp)),
        )

    def list_lamp_choices(turn: Turn) -> dict[str, list[str]]:
        with suppress(MonitorError):  # switch_lamp reports the error.
            return {"lamp": [*bridge.lamps.values(), ALL_LAMPS, UNKNOWN_LAMP]}
        return {"lamp": [ALL_LAMPS]}

    examples = [
        Example("Switch the hall light off", {"state": "off", "lamp": "Hall"}),
        Example("It's dark, put the lamp on", {"state": "on", "lamp": ALL_LAMPS}),
        Example("Turn on the porch lamp", {"state": "on", "lamp": "Porch"}),
        Example("Turn off all the lights", {"state": "off", "lamp": ALL_LAMPS}),
        Example("关灯", {"state": "off", "lamp": ALL_LAMPS}),
        Example("把书房的灯关了", {"state": "off", "lamp": "书房"}),
        Example("打开走廊的灯", {"state": "on", "lamp": "走廊"}),
    ]
    return ToolSet(
        "lamp",
        "switch lamps on and off",
        [Tool(switch_lamp, examples, choices=list_lamp_choices, intent=intents.SWITCH_LAMP)],
    )


def _switch_lamps(bridge: HueBridge, lamps: dict[str, str], state: str) -> Finding:
    lines, has_failure = [], False
    for lamp_id, name in lamps.items():
        try:
            bridge.set_lamp_state(lamp_id, on=state == "on")
            lines.append(tr(f"{name} is {state}.", f"{name}已{'打开' if state == 'on' else '关闭'}。"))
        except MonitorError as error:
            lines.append(f"{name}: {error}")
            has_failure = True
    return Finding(" ".join(lines), status="failed" if has_failure else "done")
