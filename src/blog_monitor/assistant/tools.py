"""The types that define a tool set. A tool is a typed function whose first parameter is the Turn.

A read-only tool returns a Finding. A tool with side effects returns a Proposal, and executes nothing itself.
"""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, get_type_hints

from pydantic import BaseModel, ConfigDict, create_model

from blog_monitor.assistant.grounding import Intent
from blog_monitor.assistant.reply import Source, Status
from blog_monitor.core.errors import MonitorError


class InvalidArgumentsError(MonitorError):
    """The model may retry the call. The message should state the valid arguments."""


class UnsupportedRequestError(MonitorError):
    """No tool can fulfill the request. The message should state what is missing."""


@dataclass(frozen=True)
class Finding:
    """The result of a tool call. `text` goes to both the model and the user."""

    text: str
    sources: Sequence[Source] = ()
    foreign: bool = False  # `text` contains untrusted input, such as a post or a search result.
    status: Status = "done"
    code: Sequence[str] = ()  # The code that computed `text`.
    is_unsupported: bool = False
    is_empty: bool = False  # A search without results, which a small model would fill with invented ones.


@dataclass(frozen=True)
class Proposal:
    arguments: Mapping[str, Any]  # The exact values that `perform` uses, shown for confirmation.
    perform: Callable[[], Finding | Awaitable[Finding]]
    guessed: bool = False  # The user's text does not name the target, so --yes does not apply.


@dataclass(frozen=True)
class Example:
    """A few-shot example for the planner and for the tool's specialist agent."""

    request: str
    arguments: Mapping[str, Any]
    results: str = ""  # The output of an earlier lookup.


@dataclass(frozen=True)
class Tool:
    function: Callable[..., Finding | Proposal | Awaitable[Finding]]  # Its docstring is its description.
    examples: Sequence[Example] = ()
    # Maps the Turn to the allowed values of some parameters. `function` must still validate them.
    choices: Callable[..., Mapping[str, Sequence[str]]] = lambda turn: {}
    sensitive: bool = False  # Refused once the turn has read untrusted input.
    reports: bool = False  # It has side effects, and later steps can also use its output as results.
    intent: Intent = field(default_factory=Intent)  # The planner requires a request that matches.

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def description(self) -> str:
        return " ".join((self.function.__doc__ or "").split())

    @property
    def has_side_effects(self) -> bool:
        return get_type_hints(self.function)["return"] is Proposal

    @property
    def returns_results(self) -> bool:
        return self.reports or not self.has_side_effects

    @cached_property
    def schema(self) -> type[BaseModel]:
        _, *parameters = inspect.signature(self.function).parameters.values()
        fields: dict[str, Any] = {
            parameter.name: (
                parameter.annotation,
                ... if parameter.default is parameter.empty else parameter.default,
            )
            for parameter in parameters
        }
        config = ConfigDict(extra="forbid", str_strip_whitespace=True, coerce_numbers_to_str=True)
        return create_model(self.name, __config__=config, **fields)


@dataclass(frozen=True)
class ToolSet:
    """The tools of one specialist agent."""

    name: str
    purpose: str  # Completes "You can ...".
    tools: Sequence[Tool]
