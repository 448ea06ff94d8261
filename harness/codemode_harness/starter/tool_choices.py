"""What a starter suite leaves for its user to decide: which tools only read, and which to allow."""

import json
from collections.abc import Iterator, Sequence

from codemode_tasks.tool import Tool


class ToolChoices:
    def __init__(self, tools: Sequence[Tool], *, is_a_part: bool = False) -> None:
        """`is_a_part`: the sources have other tools too, which `allow` is to leave out."""
        self._is_a_part = is_a_part
        self._faults = [tool.fault for tool in tools if tool.fault]
        self.usable = [tool for tool in tools if not tool.fault]
        python = [tool for tool in self.usable if tool.origin and tool.origin.kind == "python"]
        self._named_as_reading = [tool.name for tool in python if not tool.is_undeclared]
        self._undeclared = [tool.name for tool in python if tool.is_undeclared]
        self._writing = [tool.name for tool in self.usable if tool.may_write]
        silent = [(one.name, one.origin.kind) for one in self.usable if one.origin and not one.origin.label]
        self._unsure = [name for name, kind in silent if kind == "mcp"]
        self._has_python = bool(python)

    def lines(self) -> Iterator[str]:
        """For the suite file. Only a function with a reading name is drafted as safe to run."""
        if self._has_python:
            yield "# The functions were sorted by their names alone. Check both lists.\n"
            yield f"reads: {json.dumps(self._named_as_reading)}\n"
            yield f"writes:\n  tools: {json.dumps(self._undeclared)}\n"
        if self._unsure:
            yield "# These have no label, so they count as writing. Keep the ones that only read.\n"
            yield f"# reads: {json.dumps([*self._named_as_reading, *self._unsure])}\n"
        if self._faults or self._is_a_part:
            reading = [tool.name for tool in self.usable if tool.name not in self._writing]
            yield f"# A tool that isn't named here is left out.\nallow: {json.dumps(reading)}\n"
        if self._writing and not self._faults:
            yield "# Tools that may write are left out until they are named here.\n"
            yield f"# allow: {json.dumps([tool.name for tool in self.usable])}\n"

    def notes(self) -> Iterator[str]:
        if self._writing:
            yield f"Left out until `allow` names them, since they may write: {', '.join(self._writing)}."
        if self._unsure:
            unsure = ", ".join(self._unsure)
            yield f"No label says whether these write: {unsure}. Name those that don't in `reads`."
        if self._has_python:
            yield "`reads` and `writes` go by the functions' names. Check them, since a read really runs."
        yield from (f"Left out, since it can't be used: {fault}" for fault in self._faults)
