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
        self._writing = [tool.name for tool in self.usable if tool.writes]
        silent = [(one.name, one.origin.kind) for one in self.usable if one.origin and not one.origin.label]
        self._unsure = [name for name, kind in silent if kind == "mcp"]
        self._has_python = any(kind == "python" for _, kind in silent)

    def lines(self) -> Iterator[str]:
        """For the suite file. Only a comment guesses: a tool's name doesn't show that it is safe to run."""
        if self._unsure:
            yield "# These have no label, so they count as writing. Keep the ones that only read.\n"
            yield f"# reads: {json.dumps(self._unsure)}\n"
        if self._faults or self._is_a_part:
            reading = [tool.name for tool in self.usable if not tool.writes]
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
            yield "Python tools count as reading, and really run. Name those that write in `writes.tools`."
        yield from (f"Left out, since it can't be used: {fault}" for fault in self._faults)
