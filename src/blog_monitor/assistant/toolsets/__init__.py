"""The tool set registry. To add one, write a module with a `tool_set` function and list it in FILES."""

from importlib import import_module

from blog_monitor.assistant.tools import ToolSet
from blog_monitor.core.errors import SettingsError
from blog_monitor.core.i18n import tr
from blog_monitor.settings import PREFIX, Settings

FILES = ("subscriptions", "archive", "ratings", "statistics", "search", "weather", "messages", "lamp")


def load_tool_sets(settings: Settings) -> list[ToolSet]:
    enabled_names = [
        name.lower() for name in settings.variables.items(PREFIX + "TOOLS", spaces_separate=True)
    ]
    if unknown_names := [name for name in enabled_names if name not in FILES]:
        raise SettingsError(
            tr(
                f"{PREFIX}TOOLS names {unknown_names[0]!r}. Choose from: {', '.join(FILES)}.",
                f"{PREFIX}TOOLS 中的 {unknown_names[0]!r} 不存在。可选：{', '.join(FILES)}。",
            )
        )
    modules = (import_module(f"{__name__}.{name}") for name in FILES if name in (enabled_names or FILES))
    return [tool_set for module in modules if (tool_set := module.tool_set(settings))]
