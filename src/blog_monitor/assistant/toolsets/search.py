"""The web search tool, which uses ddgs."""

from typing import Annotated

from pydantic import Field
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt

from blog_monitor.assistant.reply import Source
from blog_monitor.assistant.tools import Example, Finding, Tool, ToolSet
from blog_monitor.assistant.turn import Turn
from blog_monitor.core.errors import MonitorError
from blog_monitor.core.i18n import detect_language, tr
from blog_monitor.core.text import sanitize_link, truncate_to_width
from blog_monitor.settings import Settings

MAX_RESULTS = 4
MAX_ATTEMPTS = 2
TIMEOUT_SECONDS = 8


def search_web(turn: Turn, query: Annotated[str, Field(min_length=1, max_length=200)]) -> Finding:
    """Search the internet for news and facts."""
    sources, lines = [], []
    for result in _fetch_results(query)[:MAX_RESULTS]:
        source = Source(
            title=truncate_to_width(result.get("title", ""), 160), link=sanitize_link(result.get("href", ""))
        )
        sources.append(source)
        lines.append(f"- {source.title}: {truncate_to_width(result.get('body', ''), 300)} {source.link}")
    return Finding("\n".join(lines), sources, foreign=True)


def _fetch_results(query: str) -> list[dict[str, str]]:
    from ddgs import DDGS
    from ddgs.exceptions import DDGSException, TimeoutException

    region = "cn-zh" if detect_language(query) == "zh" else "us-en"
    retry_on_timeout = Retrying(
        retry=retry_if_exception_type(TimeoutException), stop=stop_after_attempt(MAX_ATTEMPTS), reraise=True
    )
    try:
        return retry_on_timeout(
            DDGS(timeout=TIMEOUT_SECONDS).text, query, max_results=MAX_RESULTS, region=region
        )
    except DDGSException as error:
        if "No results" in str(error):
            message = tr(
                "The search found nothing, or was blocked. Try other words, or later.",
                "没有搜到结果，也可能是搜索被拦截。请换个说法或稍后再试。",
            )
        else:
            message = tr(
                "Web search is not available just now. Try later, or set DDGS_PROXY.",
                "暂时无法搜索网页。请稍后再试，或设置 DDGS_PROXY。",
            )
        raise MonitorError(message) from None


def tool_set(settings: Settings) -> ToolSet:
    examples = [
        Example("Look up who won the Tour de France", {"query": "Tour de France winner"}),
        Example("Find reviews of e-bikes online", {"query": "e-bike reviews"}),
        Example("Search the web for cheap flights", {"query": "cheap flights"}),
        Example("Google how deep Lake Baikal is", {"query": "Lake Baikal depth"}),
        Example("What is in the news about the election?", {"query": "election news"}),
        Example("上网搜一下高铁票价", {"query": "高铁票价"}),
        Example("在网上查查黄河有多长", {"query": "黄河长度"}),
        Example("搜索世界杯的最新新闻", {"query": "世界杯 新闻"}),
    ]
    return ToolSet("search", "search the web", [Tool(search_web, examples)])
