"""The settings of one run, validated before any state is written. Channels read theirs from `variables`."""

import os
import re
from dataclasses import dataclass
from datetime import time, tzinfo
from pathlib import Path

from blog_monitor.core.errors import SettingsError
from blog_monitor.core.i18n import Language, get_locale_language, set_language, tr
from blog_monitor.core.keywords import validate_keywords
from blog_monitor.core.logs import LOG_LEVELS, configure_logging
from blog_monitor.settings import kaggle
from blog_monitor.settings.digest_times import DigestTime, parse_digest_times
from blog_monitor.settings.variables import Variables, VariableSource, load_env_file

PREFIX = "BLOG_MONITOR_"
DEFAULT_BUDGET = 50

_notebook_sources: list[VariableSource] = [lambda name: None] * 2


@dataclass(frozen=True)
class Settings:
    variables: Variables
    data_directory: Path
    feeds: tuple[str, ...]
    model: str  # "auto", "none", a Hugging Face model ID, a directory, or a model name on the server.
    api_base: str
    post_budget: int  # The maximum number of posts that the model processes per check.
    interests: str
    include: tuple[str, ...]
    exclude: tuple[str, ...]
    language: Language | None  # None: messages follow the locale, and notifications their posts.
    translate: Language | None
    digest_times: tuple[DigestTime, ...]
    quiet_hours: tuple[time, time] | None
    timezone: tzinfo | None  # None: the system time zone.
    public_url: str = ""  # Of the web page, without a trailing slash.

    @property
    def api_key(self) -> str:
        return self.variables.secret(PREFIX + "API_KEY")


def set_notebook_sources(*, overrides: VariableSource, defaults: VariableSource) -> None:
    """Register a notebook's settings cell: `overrides` has the highest precedence, `defaults` the lowest."""
    _notebook_sources[:] = overrides, defaults


def load_settings(**overrides: str | None) -> Settings:
    """Load the settings. A keyword argument such as model="none" overrides BLOG_MONITOR_MODEL."""
    set_language(get_locale_language(os.environ))
    argument_values = {PREFIX + name.upper(): value for name, value in overrides.items()}
    overrides_source, defaults_source = _notebook_sources
    sources: list[VariableSource] = [
        argument_values.get,
        overrides_source,
        secret_source := kaggle.create_secret_source(),
        os.environ.get,
        load_env_file(Path()).get,
    ]
    configured_directory = Variables(sources).get(PREFIX + "HOME")
    data_directory = Path(configured_directory or _get_default_data_directory()).expanduser().absolute()
    sources += [load_env_file(data_directory).get, defaults_source]
    variables = Variables(sources)
    # Kaggle limits the rate of secret reads, so settings for debugging or for a server do not cost one.
    local_variables = Variables([source for source in sources if source is not secret_source])
    configure_logging(_parse_log_level(local_variables))

    language = _parse_language(variables, "LANGUAGE")
    if language:
        set_language(language)
    return Settings(
        variables=variables,
        data_directory=data_directory,
        feeds=variables.addresses(PREFIX + "FEEDS"),
        model=variables.get(PREFIX + "MODEL") or "auto",
        api_base=variables.get(PREFIX + "API_BASE"),
        post_budget=_parse_budget(variables),
        interests=variables.get(PREFIX + "INTERESTS"),
        include=validate_keywords(variables.items(PREFIX + "INCLUDE")),
        exclude=validate_keywords(variables.items(PREFIX + "EXCLUDE")),
        language=language,
        translate=_parse_language(variables, "TRANSLATE"),
        digest_times=_parse_digest_times(variables),
        quiet_hours=_parse_quiet_hours(variables),
        timezone=_parse_timezone(variables),
        public_url=_parse_public_url(local_variables),
    )


def _get_default_data_directory() -> Path:
    if kaggle_directory := kaggle.get_default_data_directory():
        return kaggle_directory
    from platformdirs import user_data_path

    return user_data_path("blog-monitor", appauthor=False)


def _build_value_error(name: str, value: str, example: str) -> SettingsError:
    return SettingsError(
        tr(
            f"{PREFIX}{name} cannot be {value!r}. Write it like this: {example}",
            f"{PREFIX}{name} 不能是 {value!r}。请这样填写：{example}",
        )
    )


def _parse_language(variables: Variables, name: str) -> Language | None:
    value = variables.get(PREFIX + name)
    code = re.split(r"[-_.]", value.lower())[0]
    if code in ("zh", "cn", "chinese", "中文", "简体中文"):
        return "zh"
    if code in ("en", "english", "英文", "英语"):
        return "en"
    if value:
        raise _build_value_error(name, value, "en / zh")
    return None


def _parse_log_level(variables: Variables) -> str:
    value = variables.get(PREFIX + "LOG_LEVEL") or "WARNING"
    if value.upper() not in LOG_LEVELS:
        raise _build_value_error("LOG_LEVEL", value, " / ".join(LOG_LEVELS))
    return value.upper()


def _parse_public_url(variables: Variables) -> str:
    value = variables.get(PREFIX + "PUBLIC_URL")
    if value and not re.fullmatch(r"https?://[\w.:\[\]-]+(?:/[\w.~/-]*)?", value, re.ASCII):
        raise _build_value_error("PUBLIC_URL", value, "https://blogs.example.com")
    return value.rstrip("/")


def _parse_budget(variables: Variables) -> int:
    value = variables.get(PREFIX + "BUDGET") or str(DEFAULT_BUDGET)
    if not re.fullmatch(r"\d{1,9}", value):
        raise _build_value_error("BUDGET", value, str(DEFAULT_BUDGET))
    return int(value)


def _parse_digest_times(variables: Variables) -> tuple[DigestTime, ...]:
    value = " ".join(variables.items(PREFIX + "DIGEST"))
    try:
        return parse_digest_times(value)
    except ValueError:
        raise _build_value_error(
            "DIGEST", value, tr("08:00,18:30 or Mon 08:00", "08:00,18:30 或 周一 08:00")
        ) from None


def _parse_time_of_day(value: str) -> time:
    match = re.fullmatch(r"([01]?\d|2[0-4])(?:[:：]([0-5]\d))?", value.strip())
    if not match:
        raise _build_value_error("QUIET_HOURS", value, "22:00-07:00")
    return time(int(match[1]) % 24, int(match[2] or 0))


def _parse_quiet_hours(variables: Variables) -> tuple[time, time] | None:
    value = variables.get(PREFIX + "QUIET_HOURS")
    if not value:
        return None
    bounds = [_parse_time_of_day(bound) for bound in re.split(r"[-–—~～至到]", value)]
    if len(bounds) != 2 or bounds[0] == bounds[1]:
        raise _build_value_error("QUIET_HOURS", value, "22:00-07:00")
    return bounds[0], bounds[1]


def _parse_timezone(variables: Variables) -> tzinfo | None:
    value = variables.get(PREFIX + "TIMEZONE")
    if not value:
        return None
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(value)
    except (KeyError, ValueError, OSError):
        raise _build_value_error("TIMEZONE", value, "Asia/Shanghai") from None
