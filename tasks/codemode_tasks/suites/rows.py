"""`rows`: a typed function for each table, which returns all of its rows. A model reads the descriptions."""

import asyncio
import json
import re
from collections.abc import Collection, Mapping
from typing import Any

from codemode_tasks.errors import SuiteError
from codemode_tasks.suites.plan import Plan, parse_plan
from codemode_tasks.tables.database import Database
from codemode_tasks.tables.relational import records, without
from codemode_tasks.tables.table import Table
from codemode_tasks.tool import NothingToStart, Schema, Tool

MAX_CELLS = 1_000_000
MAX_BYTES = 20_000_000
"""The size of one table as JSON. It must cross into the sandbox as one message."""
_TYPES = {"int": "integer", "float": "number", "text": "string"}


class RowsToolset(NothingToStart):
    outside_state = False

    def __init__(self, database: Database, hidden: Collection[str] = ()) -> None:
        self.functions: dict[str, str] = {}
        """Each table's function."""
        self._tables: dict[str, Table] = {}
        for name in database.names:
            function = "get_" + re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")[:50]
            while function in self._tables:
                function += "_"
            self.functions[name] = function
            self._tables[function] = _small_enough(name, without(database.table(name), hidden))
        self.tools = tuple(_tool(one, name, self._tables[one]) for name, one in self.functions.items())

    async def call(self, name: str, arguments: Mapping[str, Any]) -> Any:
        # A large table would otherwise stall every other episode's clock.
        return await asyncio.to_thread(records, self._tables[name])

    def plan_from(self, plain: Plan) -> Plan:
        """The plan that first fetches each table that a plain plan reads."""
        fetching = [f"{table} = {self.functions[table]}()" for table in plain.tables]
        return parse_plan("\n".join([*fetching, *(step.source for step in plain.steps), plain.answer]))


def _small_enough(name: str, table: Table) -> Table:
    if len(table.rows) * len(table.columns) > MAX_CELLS or len(json.dumps(records(table))) > MAX_BYTES:
        raise SuiteError(
            f"`rows` returns a table whole, up to {MAX_CELLS:,} cells or {MAX_BYTES // 10**6} MB, and {name} "
            "is larger. Use fewer rows, or write tools that filter and name them under `toolsets`."
        )
    return table


def _tool(function: str, name: str, table: Table) -> Tool:
    row = {
        "type": "object",
        "properties": {column.name: _cell(table, place) for place, column in enumerate(table.columns)},
        "required": table.names,
    }
    title = function.removeprefix("get_").title().replace("_", "") + "Row"
    return Tool(
        name=function,
        description=f"Return every row of the table {name}.",
        parameters={"type": "object", "properties": {}, "additionalProperties": False},
        returns={"type": "array", "items": {"$ref": f"#/$defs/{title}"}, "$defs": {title: row}},
    )


def _cell(table: Table, place: int) -> Schema:
    schema = {"type": _TYPES[table.columns[place].type]}
    return {"anyOf": [schema, {"type": "null"}]} if any(row[place] is None for row in table.rows) else schema
