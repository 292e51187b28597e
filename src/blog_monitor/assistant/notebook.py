"""`await ask("...")` in a notebook."""

from llama_index.core.llms import LLM

from blog_monitor.assistant.confirmation import create_confirm_callback
from blog_monitor.assistant.session import Assistant
from blog_monitor.assistant.views import build_answer_view
from blog_monitor.settings import Settings, load_settings
from blog_monitor.views import show_view


async def ask(
    text: str, *, yes: bool = False, settings: Settings | None = None, llm: LLM | None = None
) -> None:
    """Display the answer to `text`. As in `chat`, the conversation history is loaded and saved."""
    assistant = Assistant(
        settings or load_settings(),
        create_confirm_callback(_read_line, auto_confirm=yes),
        llm=llm,
        use_history=True,
    )
    show_view(build_answer_view(await assistant.ask(text)))


def _read_line(prompt: str) -> str | None:
    try:
        return input(prompt)
    except (NotImplementedError, EOFError):  # IPython raises the former in a non-interactive run.
        return None
