"""The table tools. They pass results by name, so rows need not cross the model's context.

A model reads these docstrings. The work is plain Python, so that it is independent of the answers' SQL.
"""

import asyncio
import random
import string
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field
from typing_extensions import TypedDict

from codemode_tasks.errors import ToolError, choices
from codemode_tasks.tables import relational
from codemode_tasks.tables.database import Database
from codemode_tasks.tables.relational import Calculator
from codemode_tasks.tables.table import Table
from codemode_tasks.tool import EpisodeTools, NothingToStart
from codemode_tasks.tools.python.typed_functions import describe

MAX_EPISODE_BYTES = 800_000_000
TABLE_READERS = (
    "filter_rows", "count_rows", "sum_column", "join_tables", "group_rows", "sort_rows", "read_rows",
)  # fmt: skip


class BuiltinToolset(NothingToStart):
    outside_state = False

    def __init__(self, methods: Sequence[Callable[..., Any]], start: Callable[[str], object]) -> None:
        self.tools = tuple(map(describe, methods))
        self._start = start

    @asynccontextmanager
    async def session(self, seed: str) -> AsyncIterator[EpisodeTools]:
        yield _Session(self._start(seed))


def table_toolset(database: Database, hidden: Collection[str] = ()) -> BuiltinToolset:
    methods = [getattr(TableTools, name) for name in (*TABLE_READERS, "calculate")]
    return BuiltinToolset(methods, lambda seed: TableTools(database, hidden, seed))


class NewTable(TypedDict):
    table: str
    row_count: int


class Page(TypedDict):
    rows: list[dict[str, str | float | None]]
    rows_left: int


class TableTools(Calculator):
    def __init__(self, database: Database, hidden: Collection[str], seed: str) -> None:
        self._database = database
        self._hidden = hidden
        self._random = random.Random(seed)
        self._results: dict[str, Table] = {}
        self._handles: dict[tuple[object, ...], str] = {}
        self._bytes = 0

    def filter_rows(
        self,
        table: str,
        column: str,
        op: Literal["=", "!=", "<", "<=", ">", ">=", "contains", "starts_with"],
        value: str | float | None,
    ) -> NewTable:
        """Keep the rows that meet one condition, as a new table. A null value matches missing cells.

        Not for reading rows.
        """
        kept = relational.filtered(self._table(table), column, op, value)
        return self._keep(kept, ("filter", table, column, op, value))

    def count_rows(self, table: str, distinct: str | None = None) -> int:
        """Count a table's rows, or the different values in the column `distinct`. Not for sums."""
        source = self._table(table)
        return len(source.rows if distinct is None else set(relational.values(source, distinct)))

    def sum_column(self, table: str, column: str) -> float:
        """Add up a number column. Not for counting."""
        return relational.total(self._table(table), column)

    def join_tables(
        self,
        left: str,
        right: str,
        on: str,
        right_on: str | None = None,
        keep: Literal["matched", "unmatched"] = "matched",
    ) -> NewTable:
        """Pair rows whose column `on` is equal (`right_on`, if the right table names it otherwise).

        A repeated column name gets the prefix right_. "unmatched" keeps the left rows that have no pair.
        Not for appending rows.
        """
        tables, call = (self._table(left), self._table(right)), ("join", left, right, on, right_on, keep)
        if keep == "unmatched":
            return self._keep(relational.unmatched(*tables, on, right_on or on), call)
        return self._keep(relational.joined(*tables, on, right_on or on), call, new_rows=True)

    def group_rows(
        self,
        table: str,
        by: str,
        aggregate: Literal["count", "sum", "avg", "min", "max"],
        column: str | None = None,
    ) -> NewTable:
        """Make one row per value of `by`, with the aggregate of `column` in a column named "value".

        Not for a grand total.
        """
        groups = relational.grouped(self._table(table), by, aggregate, column)
        return self._keep(groups, ("group", table, by, aggregate, column), new_rows=True)

    def sort_rows(self, table: str, by: str, descending: bool = False) -> NewTable:
        """Sort the rows by a column, as a new table. Not for filtering."""
        ordered = relational.ordered(self._table(table), by, descending=descending)
        return self._keep(ordered, ("sort", table, by, descending))

    def read_rows(
        self,
        table: str,
        columns: list[str] | None = None,
        limit: Annotated[int, Field(ge=1)] = 20,
        offset: Annotated[int, Field(ge=0)] = 0,
    ) -> Page:
        """Read a page of a table's rows. Not for counting."""
        source = self._table(table)
        places = {name: relational.place(source, name) for name in columns or source.names}
        start, end = int(offset), int(offset + limit)
        if len(source.rows[start:end]) * len(places) > relational.MAX_PAGE_CELLS:
            raise ToolError(f"A page holds up to {relational.MAX_PAGE_CELLS} cells. Lower the limit.")
        rows = [{name: row[place] for name, place in places.items()} for row in source.rows[start:end]]
        return Page(rows=rows, rows_left=max(0, len(source.rows) - end))

    def _table(self, name: str) -> Table:
        if name in self._results:
            return self._results[name]
        stored = next((known for known in self._database.names if known.casefold() == name.casefold()), None)
        if stored is None:
            raise ToolError(f"No table {name!r}. {choices(name, [*self._database.names, *self._results])}")
        # A hidden column must not be filtered on or renamed by a join either: both would reveal it.
        return relational.without(self._database.table(stored), self._hidden)

    def _keep(self, table: Table, call: tuple[object, ...], *, new_rows: bool = False) -> NewTable:
        # With a new handle each time, a model that only repeats itself would seem to get new results.
        if (known := self._handles.get(call)) and self._results[known] == table:
            return NewTable(table=known, row_count=len(table.rows))
        size = len(table.rows) * (64 + 8 * len(table.columns) if new_rows else 8)
        if self._bytes + size > MAX_EPISODE_BYTES:
            raise ToolError("The tables made so far fill the memory. Use them, or filter before you join.")
        self._bytes += size
        while (name := self._new_name()) in self._results or name in self._database.names:
            pass
        self._results[name], self._handles[call] = table, name
        return NewTable(table=name, row_count=len(table.rows))

    def _new_name(self) -> str:
        return "t_" + "".join(self._random.choices(string.ascii_lowercase, k=4))


@dataclass(frozen=True)
class _Session:
    instance: object
    restarts: int = 0

    async def call(self, name: str, arguments: Mapping[str, Any]) -> Any:
        # A large join would otherwise stall every other episode's clock.
        return await asyncio.to_thread(getattr(self.instance, name), **arguments)
