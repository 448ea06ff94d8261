"""Matches the tools that traces name with those that the suite's sources have."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from codemode_harness.starter.tool_choices import ToolChoices
from codemode_tasks.tool import Tool

_SHOWN = 20
_CLIENTS_PREFIX = re.compile(r"mcp__.+?__")
_ADD_A_SOURCE = "Add a source, such as `tools: {config: .mcp.json}` or `tools: {python: tools.py}`."


class Wiring(NamedTuple):
    lines: list[str]
    """For the suite file."""
    notes: list[str]


def wire(traced: Sequence[str], tools: Sequence[Tool] | None, *, has_tables: bool) -> Wiring:
    """`tools` is None where no source was given."""
    if tools is None:
        return _unwired(traced, has_tables=has_tables)
    matches = {name: _named(name, tools) for name in traced}
    had = [name for name, found in matches.items() if found]
    lacking = [name for name, found in matches.items() if not found]
    wanted = {tool.name for found in matches.values() for tool in found}
    # With no match, the names say nothing of which tools the agent had.
    kept = [tool for tool in tools if tool.name in wanted or not wanted]
    others = [tool.name for tool in tools if wanted and tool.name not in wanted]
    chosen = ToolChoices(kept, is_a_part=bool(others))
    said = {
        "Of the traces' tools, your sources have": had,
        "The traces name these too, and your sources lack them": lacking,
        "Left out, since the traces never name them": others,
    }
    lines = [f"# Still to wire up: {json.dumps(lacking)}\n"] * bool(lacking)
    notes = [f"{what}: {_some(names)}." for what, names in said.items() if names]
    return Wiring([*lines, *chosen.lines()], [*notes, *chosen.notes()])


def _unwired(traced: Sequence[str], *, has_tables: bool) -> Wiring:
    lines = [f"# The tools to wire up: {json.dumps(list(traced))}\n"] * bool(traced)
    notes = [f"The tools to wire up: {_some(traced)}." if traced else "The traces name no tool."]
    if has_tables:
        return Wiring(lines, [*notes, f"Until then, the built-in table tools stand in. {_ADD_A_SOURCE}"])
    return Wiring([*lines, f"# {_ADD_A_SOURCE}\n"], [*notes, f"It can't run without them. {_ADD_A_SOURCE}"])


def _named(traced: str, tools: Sequence[Tool]) -> list[Tool]:
    """A client may put its server's name in front of a tool's, and so may a suite with several sources."""
    bare = _CLIENTS_PREFIX.sub("", traced, count=1)
    exact = [tool for tool in tools if tool.name == traced]
    return exact or [tool for tool in tools if bare == (tool.origin.name if tool.origin else tool.name)]


def _some(names: Sequence[str]) -> str:
    shown = ", ".join(" ".join(name.split())[:80] for name in names[:_SHOWN])
    return shown + f" and {len(names) - _SHOWN:,} more" * (len(names) > _SHOWN)
