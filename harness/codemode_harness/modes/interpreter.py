"""`interpreter`: no tools. The tables themselves are in the sandbox, so no allowlist stands before them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from codemode_harness.episode.mode import ModeInputs, Trajectory
from codemode_harness.errors import UsageError
from codemode_harness.modes.code import CodeMode
from codemode_harness.modes.loop import Handling
from codemode_harness.records import Message
from codemode_harness.runtime.gate.gate import Gate
from codemode_sandbox import Binding
from codemode_tasks.suites.assembly import describe_tables
from codemode_tasks.suites.examples import builtin_examples
from codemode_tasks.suites.plan import Plan
from codemode_tasks.suites.suite import Example, Task
from codemode_tasks.tables.relational import without
from codemode_tasks.tables.table import Table

_MAX_CELLS = 3_000_000
"""The most cells whose rows, as dicts, fit the sandbox's memory."""
_CELLS_A_BLOCK = 100_000


class InterpreterMode(CodeMode):
    def __init__(self, inputs: ModeInputs) -> None:
        suite = inputs.suite
        if (database := suite.database) is None:
            raise UsageError(
                f"`interpreter` needs tables, and {suite.name} has none. Add `database:` or `tables:`."
            )
        hidden = suite.spec.hidden_fields
        self.tables = {name: without(database.table(name), hidden) for name in database.names}
        """All that the code can read: every table, less the suite's secret fields."""
        if any(task.state is not None for task in suite.tasks):
            raise UsageError(
                f"{suite.name} is scored on final state, and `interpreter` can't write. Leave it out."
            )
        if (
            cells := sum(len(table.rows) * len(table.columns) for table in self.tables.values())
        ) > _MAX_CELLS:
            raise UsageError(
                f"`interpreter` holds {_MAX_CELLS:,} cells, not {cells:,}. Use fewer rows or tables."
            )
        layout = "" if suite.spec.has_table_tools else describe_tables(database, hidden)
        super().__init__(inputs, [], inputs.phrasing.tables, layout)
        self.prelude = list(_loading(self.tables))

    def handler(self, gate: Gate, trajectory: Trajectory) -> Handling:
        return self.runner(gate, self.bindings(gate), trajectory)

    def bindings(self, gate: Gate) -> dict[str, Binding]:
        async def table_rows(name: Any = None, start: Any = 0, *others: Any, **named: Any) -> Any:
            if not (isinstance(name, str) and name in self.tables and isinstance(start, int)):
                return []
            rows = self.tables[name].rows[start : start + _page(self.tables[name])]
            return gate.redactor.without_values([list(row) for row in rows])

        return {"table_rows": table_rows}

    def plan_of(self, task: Task) -> Plan | None:
        return task.plain_plan

    @property
    def examples(self) -> Sequence[Example]:
        suite = self.inputs.suite
        examples = builtin_examples("tables") if suite.spec.examples is None else suite.examples
        return [example for example in examples if example.plain_plan]

    def demonstrate(self, example: Example) -> list[Message]:
        return self.demonstrate_plan(example.plain_plan or example.plan, example.answer)


def _loading(tables: Mapping[str, Table]) -> Iterator[str]:
    yield f"tables = {{name: [] for name in {list(tables)!r}}}"
    for name, table in tables.items():
        for start in range(0, len(table.rows), _page(table)):
            rows = f"[dict(zip({table.names!r}, row)) for row in table_rows({name!r}, {start})]"
            yield f"tables[{name!r}].extend({rows})"


def _page(table: Table) -> int:
    return _CELLS_A_BLOCK // max(1, len(table.columns))
