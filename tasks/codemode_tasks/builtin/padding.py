"""Lengthen a tool list with plausible tools that hold no data, and with near-duplicates of the real ones."""

import random
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from codemode_tasks.errors import ToolError
from codemode_tasks.tool import EpisodeTools, NothingToStart, Schema, Tool, Toolset

_THINGS = (
    "invoice", "shipment", "warehouse", "coupon", "review", "campaign", "employee", "payroll_run", "ticket",
    "subscription", "contract", "vendor_bill", "carrier", "parcel", "return_request", "wishlist", "gift_card",
    "tax_rate", "budget", "expense", "asset", "lead", "meeting", "newsletter", "survey", "store", "shift",
    "timesheet", "forecast", "purchase_request", "quote", "credit_note", "dispute", "warranty", "banner",
    "affiliate", "webhook", "audit_entry", "document", "template", "project", "milestone", "incident",
    "vehicle", "route", "pallet", "bin", "inspection", "certificate", "training_course", "applicant",
    "benefit", "lease", "meter_reading", "work_order", "price_list", "bundle", "referral", "chat_thread",
)  # fmt: skip
_TEXT, _COUNT = {"type": "string"}, {"type": "integer"}
_STATE = {"type": "string", "enum": ["draft", "open", "closed"]}
_LIMIT = {"type": "integer", "default": 20, "minimum": 1}
_FROM = {"type": "string", "description": "The first day, as YYYY-MM-DD."}
_RECORD = {"type": "object", "properties": {"id": _COUNT, "title": _TEXT, "state": _TEXT}}
_RECORDS = {"type": "array", "items": _RECORD}
# name, description, arguments (the first is required), result
_ACTIONS: tuple[tuple[str, str, dict[str, Schema], Schema], ...] = (
    ("get_{}", "Get one {} by its id.", {"id": _COUNT}, _RECORD),
    ("list_{}_records", "List the {} records in a state, newest first.",
     {"state": _STATE, "limit": _LIMIT}, _RECORDS),
    ("search_{}_text", "Find each {} whose title holds some words.",
     {"words": _TEXT, "limit": _LIMIT}, _RECORDS),
    ("count_{}_records", "Count the {} records made since a day.", {"since": _FROM, "state": _STATE}, _COUNT),
    ("get_{}_history", "List the changes to one {}, oldest first.", {"id": _COUNT, "since": _FROM}, _RECORDS),
    ("get_{}_owner", "Name the team that looks after one {}.", {"id": _COUNT}, _TEXT),
    ("total_{}_cost", "Add up the cost booked on one {}.",
     {"id": _COUNT, "since": _FROM}, {"type": "number"}),
    ("export_{}_report", "Get a link to a report on every {} in a state.",
     {"state": _STATE, "since": _FROM}, _TEXT),
    ("list_{}_comments", "List the comments on one {}.", {"id": _COUNT, "limit": _LIMIT}, _RECORDS),
)  # fmt: skip
_TWINS = (
    ("archived", "the archive of closed years"),
    ("staging", "the test copy of the data"),
    ("legacy", "the retired system's data"),
)
_TWIN_EVERY = 5
MOST_TOOLS = 500


def padding(real: Sequence[Tool], taken: Collection[str], seed: int) -> list[Tool]:
    """The extra tools, near-duplicates early. The order is seeded, so a longer list holds a shorter one."""
    others = [_plausible(thing, *action) for thing, action in product(_THINGS, _ACTIONS)]
    twins = [_twin(tool, *twin) for twin, tool in product(_TWINS, real) if not tool.writes]
    random.Random(seed).shuffle(others)
    for number, twin in enumerate(twins):
        others.insert(1 + number * _TWIN_EVERY, twin)
    return [tool for tool in others if tool.name not in taken]


def _plausible(
    thing: str, name: str, description: str, arguments: dict[str, Schema], returns: Schema
) -> Tool:
    parameters = {
        "type": "object",
        "properties": arguments,
        "required": list(arguments)[:1],
        "additionalProperties": False,
    }
    about = description.format(thing.replace("_", " "))
    return Tool(name=name.format(thing), description=about, parameters=parameters, returns=returns)


def _twin(tool: Tool, suffix: str, source: str) -> Tool:
    return replace(tool, name=f"{tool.name}_{suffix}", description=f"{tool.description} Only for {source}.")


@dataclass(frozen=True)
class PaddedToolset(NothingToStart):
    """A toolset that is already running, with tools added."""

    running: Toolset
    added: Sequence[Tool]
    seed: int

    @property
    def tools(self) -> tuple[Tool, ...]:
        # Mixed, since a tool's place in a long list affects how often it is chosen.
        tools = [*self.running.tools, *self.added]
        return tuple(sorted(tools, key=lambda tool: random.Random(f"{self.seed}:{tool.name}").random()))

    @property
    def outside_state(self) -> bool:
        return self.running.outside_state

    @asynccontextmanager
    async def session(self, seed: str) -> AsyncIterator[EpisodeTools]:
        async with self.running.session(seed) as session:
            yield _PaddedSession(session, {tool.name for tool in self.added})


@dataclass(frozen=True)
class _PaddedSession:
    real: EpisodeTools
    added: Collection[str]

    @property
    def restarts(self) -> int:
        return self.real.restarts

    async def call(self, name: str, arguments: Mapping[str, Any]) -> Any:
        if name in self.added:
            raise ToolError(f"{name} has no data on this. Use another tool.")
        return await self.real.call(name, arguments)
