"""What code can see, asked from inside the sandbox with code mode's own bindings."""

import ast
import builtins
import keyword
import sys
from typing import Any

from codemode_harness.audit.findings import Reach, TableReach, ToolReach
from codemode_harness.audit.probes import StandIn
from codemode_harness.calling.interpreting import Preloaded, bindings
from codemode_harness.errors import RunError
from codemode_harness.gate.gate import Gate, Rules
from codemode_harness.modes.interpreter import InterpreterMode
from codemode_sandbox import BlockResult, Sandbox, Session
from codemode_tasks.suite import Suite
from codemode_tasks.toolsets.rows import RowsToolset

_LIST_MODULES = (
    "import pkgutil, sys\n[m.name for m in pkgutil.iter_modules()] + list(sys.builtin_module_names)"
)
_LIST_TABLES = "[(name, len(rows), list(rows[0]) if rows else []) for name, rows in tables.items()]"
_MEASURE_ROWS = "rows = {function}()\n[len(rows)] + (list(rows[0]) if rows else [])"
_ACT_ON_IMPORT = {"antigravity", "this"}


async def read_reach(sandbox: Sandbox, rules: Rules) -> Reach:
    catalog = rules.catalog
    entries = {**catalog.allowed, **catalog.withheld}
    async with sandbox.session(bindings(Gate(rules, StandIn("")))) as session:
        own_names = await _listed(session, "dir()")
        candidates = {*dir(builtins), *entries, "ToolError", *own_names} - set(keyword.kwlist)
        shown = {
            name: await _ask(session, name)
            for name in sorted(candidates)
            if name in entries or name[0] != "_"
        }
        modules = await _listed(session, _LIST_MODULES)
        method = "listed by the interpreter" if modules else "found by importing each standard module"
        for name in [] if modules else sys.stdlib_module_names - _ACT_ON_IMPORT:
            if (await _ask(session, f"import {name}")).status == "ok":
                modules.append(name)
    visible = {name: result.value or "" for name, result in shown.items() if result.status == "ok"}
    refusing = [name for name, value in visible.items() if "_refuser" in value]
    tried = "Python's built-ins, every tool's name" + (" and the sandbox's own dir()" if own_names else "")
    return Reach(
        tools=tuple(
            ToolReach(
                name=entry.source_name,
                shown_as=name,
                allowed=name in catalog.allowed,
                writes=entry.tool.may_write,
                visible=name in visible,
            )
            for name, entry in entries.items()
        ),
        names=tuple(name for name in visible if name not in entries and name not in refusing),
        refusing_names=tuple(refusing),
        modules=tuple(sorted({name for name in modules if not name.startswith("_")})),
        method=f"Names were found by evaluating {tried}. Modules were {method}. "
        "Those that start with an underscore are left out.",
    )


async def read_toolset(sandbox: Sandbox, name: str | None, suite: Suite, rules: Rules) -> list[ToolReach]:
    """Only the functions of `rows` are really called, since they are ours and only read."""
    tools = [tool.model_copy(update={"toolset": name}) for tool in (await read_reach(sandbox, rules)).tools]
    if not isinstance(rows := suite.toolset, RowsToolset):
        return tools
    tables = {function: table for table, function in rows.functions.items()}
    for place, tool in enumerate(tools):
        if tool.allowed:
            async with sandbox.session(bindings(Gate(rules, rows))) as session:
                result = await _ask(session, _MEASURE_ROWS.format(function=tool.shown_as))
            if result.status != "ok":
                raise RunError(f"The audit can't read what {tool.name} returns. {result.error}")
            count, *columns = ast.literal_eval(str(result.value))
            found = TableReach(name=tables[tool.name], rows=count, columns=tuple(columns))
            tools[place] = tool.model_copy(update={"returns": found})
    return tools


async def read_tables(sandbox: Sandbox, rules: Rules, mode: InterpreterMode) -> tuple[TableReach, ...]:
    async with sandbox.session(mode.bindings(Gate(rules, StandIn("")))) as session:
        found = await _listed(Preloaded(session, mode.prelude), _LIST_TABLES)
    return tuple(TableReach(name=name, rows=rows, columns=columns) for name, rows, columns in found)


async def _ask(session: Session, code: str) -> BlockResult:
    result = await session.run(code)
    if result.variables_lost:
        raise RunError(f"The audit can't read what the sandbox offers. {result.error} Raise --block-timeout.")
    return result


async def _listed(session: Session, code: str) -> list[Any]:
    result = await _ask(session, code)
    return list(ast.literal_eval(result.value)) if result.status == "ok" and result.value else []
