"""The weather forecast tool, which uses Open-Meteo."""

import re
from typing import Annotated, Any, Literal

import requests
from pydantic import Field

from blog_monitor.assistant.reply import Source
from blog_monitor.assistant.tools import Example, Finding, InvalidArgumentsError, Tool, ToolSet
from blog_monitor.assistant.turn import Turn
from blog_monitor.core.errors import MonitorError
from blog_monitor.core.i18n import detect_language, tr
from blog_monitor.net.api_client import create_retry_session
from blog_monitor.settings import Settings
from blog_monitor.settings.variables import get_api_origin

_DAILY_FIELDS = ("weather_code", "temperature_2m_min", "temperature_2m_max", "precipitation_probability_max")
# Keyed by the highest WMO code of each category.
_WEATHER_DESCRIPTIONS = {
    1: ("clear and dry", "晴"),
    2: ("partly cloudy and dry", "多云"),
    3: ("overcast and dry", "阴"),
    48: ("fog", "雾"),
    55: ("drizzle", "毛毛雨"),
    57: ("freezing drizzle", "冻毛毛雨"),
    61: ("light rain", "小雨"),
    63: ("rain", "中雨"),
    65: ("heavy rain", "大雨"),
    67: ("freezing rain", "冻雨"),
    71: ("light snow", "小雪"),
    73: ("snow", "中雪"),
    75: ("heavy snow", "大雪"),
    77: ("snow grains", "米雪"),
    82: ("rain showers", "阵雨"),
    86: ("snow showers", "阵雪"),
    95: ("thunderstorm", "雷雨"),
    99: ("thunderstorm with hail", "雷雨伴有冰雹"),
}


def get_weather(
    turn: Turn,
    place: Annotated[str, Field(min_length=1, max_length=80)],
    day: Literal["today", "tomorrow", "week"] = "today",
) -> Finding:
    """Get a city's weather forecast: rain, snow, temperature."""
    if turn.plan and not _is_place_named(turn, place):
        raise InvalidArgumentsError(tr("Name a city from the request.", "请使用请求中提到的城市。"))
    location = _geocode_place(turn.settings, place)
    name_parts = (location.get(field) for field in ("name", "admin1", "country"))
    name = ", ".join(dict.fromkeys(filter(None, name_parts)))
    forecast = _fetch_json(
        (get_api_origin(turn.settings.variables, "OPEN_METEO_API_URL") or "https://api.open-meteo.com")
        + "/v1/forecast",
        latitude=location["latitude"],
        longitude=location["longitude"],
        timezone="auto",
        current="temperature_2m",
        daily=",".join(_DAILY_FIELDS),
    )
    daily = forecast["daily"]
    labels = [tr("Today", "今天"), tr("Tomorrow", "明天"), *daily["time"][2:]]
    days = [
        _format_day(*values)
        for values in zip(labels, *(daily[field] for field in _DAILY_FIELDS), strict=False)
    ]
    if (current_temperature := forecast.get("current", {}).get("temperature_2m")) is not None:
        days[0] += tr(f" Now {current_temperature:.0f} °C.", f"现在 {current_temperature:.0f} °C。")
    selected_days = {"today": days[:1], "tomorrow": days[1:2], "week": days}[day]
    attribution = tr(
        f"Weather for {name}, by Open-Meteo (CC BY 4.0)", f"{name} 的天气，来自 Open-Meteo（CC BY 4.0）"
    )
    text = tr(" ", "").join([tr(f"Weather in {name}.", f"{name}的天气。"), *selected_days])
    return Finding(text, [Source(title=attribution, link="https://open-meteo.com/")])


def _split_place(place: str) -> list[str]:
    return [field.strip().casefold() for field in re.split("[,，]", place)]


def _is_place_named(turn: Turn, place: str) -> bool:
    """A small model invents a city. A name in another language may be a translation, so it is accepted."""
    name, *_ = _split_place(place)
    is_translation = detect_language(name) != detect_language(turn.request)
    return is_translation or name in f"{turn.user_text}\n{turn.results}".casefold()


def _geocode_place(settings: Settings, place: str) -> dict[str, Any]:
    """The API matches "Paris" but not "Paris, Texas", so the text after a comma ranks its results."""
    name, *qualifiers = _split_place(place)
    base_url = (
        get_api_origin(settings.variables, "OPEN_METEO_GEOCODING_URL")
        or "https://geocoding-api.open-meteo.com"
    )
    results: list[dict[str, Any]] = _fetch_json(
        f"{base_url}/v1/search", name=name, count=10, language=detect_language(name)
    ).get("results", [])
    if not results:
        raise InvalidArgumentsError(
            tr(
                f"No place called “{place}” is known. Try the city's name alone, or in English.",
                f"找不到“{place}”这个地方。请只写城市名，或改用英文名。",
            )
        )
    region_fields = ("admin1", "country", "country_code")
    return max(
        results,
        key=lambda location: sum(location.get(field, "").casefold() in qualifiers for field in region_fields),
    )


def _format_day(
    label: str,
    code: int | None,
    min_temperature: float | None,
    max_temperature: float | None,
    precipitation_probability: int | None,
) -> str:
    parts = [
        tr(*description)
        for max_code, description in _WEATHER_DESCRIPTIONS.items()
        if code is not None and code <= max_code
    ][:1]
    if min_temperature is not None and max_temperature is not None:
        parts.append(
            tr(
                f"{min_temperature:.0f} to {max_temperature:.0f} °C",
                f"{min_temperature:.0f} 至 {max_temperature:.0f} °C",
            )
        )
    if precipitation_probability:
        parts.append(
            tr(
                f"{precipitation_probability}% chance of precipitation",
                f"降水概率 {precipitation_probability}%",
            )
        )
    return tr(
        f"{label}: {', '.join(parts) or 'no forecast'}.", f"{label}：{'，'.join(parts) or '暂无预报'}。"
    )


def _fetch_json(url: str, **parameters: Any) -> dict[str, Any]:
    try:
        with create_retry_session(retry_statuses=(500, 502, 503, 504)) as session:
            response = session.get(url, params=parameters, timeout=10)
        body: dict[str, Any] = response.json()
        if response.ok:
            return body
        reason = str(body.get("reason", response.status_code))[:200]
    except requests.RequestException as error:
        reason = type(error).__name__
    raise MonitorError(
        tr(
            f"Open-Meteo gave no forecast ({reason}). Try later.",
            f"Open-Meteo 没有返回天气（{reason}）。请稍后再试。",
        )
    )


def tool_set(settings: Settings) -> ToolSet:
    examples = [
        Example("How cold is it in Madrid?", {"place": "Madrid", "day": "today"}),
        Example(
            "Do I need a coat or an umbrella in Cape Town tomorrow?",
            {"place": "Cape Town", "day": "tomorrow"},
        ),
        Example("What's the weather in Lima today?", {"place": "Lima", "day": "today"}),
        Example("Is it going to rain or snow in Riga this week?", {"place": "Riga", "day": "week"}),
        Example("Give me tomorrow's forecast for Cairo", {"place": "Cairo", "day": "tomorrow"}),
        Example("南京今天多少度，冷不冷？", {"place": "南京", "day": "today"}),
        Example("成都明天会下雨吗？", {"place": "成都", "day": "tomorrow"}),
        Example("查一下武汉的天气", {"place": "武汉", "day": "today"}),
    ]
    return ToolSet("weather", "get the weather", [Tool(get_weather, examples)])
