"""Put a suite together from its keys, its tasks and its data."""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from codemode_tasks.checks import Checks
from codemode_tasks.data.database import Database
from codemode_tasks.errors import SuiteError
from codemode_tasks.examples import builtin_examples, own_examples
from codemode_tasks.facts import describe_tables
from codemode_tasks.local_imports import with_local_imports
from codemode_tasks.plan import PLAN_ERRORS, Plan, advance
from codemode_tasks.spec import Spec, SuiteSpec
from codemode_tasks.suite import Suite, Task
from codemode_tasks.templates import query_rows
from codemode_tasks.tool import Toolset


def assemble(
    spec: SuiteSpec,
    entries: Sequence[Spec],
    tasks: Sequence[Task],
    database: Database | None,
    folder: Path,
    toolset: Toolset | None = None,
) -> Suite:
    if spec.state is None and any(task.state is not None for task in tasks):
        raise SuiteError("a task expects a final state: name the tool that returns it, as `state: NAME`")
    on_tables = spec.tools.builtin == "tables" and toolset is None
    toolset = toolset or _toolset(spec, folder, database)
    planted = spec.planted and (spec.planted.arguments or query_rows(database, spec.planted.sql or ""))
    tables = describe_tables(database, spec.hidden_fields) if database and on_tables else ""
    checks = Checks(filter(None, (task.check for task in tasks)), folder)
    return Suite(
        name=spec.name or "suite",
        spec=spec,
        tasks=tuple(tasks),
        toolset=toolset,
        database=database,
        facts="\n".join(filter(None, [tables, spec.facts.strip()])),
        examples=builtin_examples(on_tables=on_tables)
        if spec.examples is None
        else own_examples(spec.examples),
        planted=tuple(planted or ()),
        most_calls=max((_calls(task.plan) for task in tasks if task.plan), default=0),
        digest=_digest(spec, entries, folder, database, checks),
        checks=checks,
    )


def _calls(plan: Plan) -> int:
    """A step that makes a call for each row of a result counts as one, since that number isn't known yet."""
    try:
        return len(plan.steps) + len(advance(plan, []).calls)
    except PLAN_ERRORS as error:
        raise SuiteError(f"a plan fails before its first call ({error!r}): {plan.steps[0].source}") from None


def _toolset(spec: SuiteSpec, folder: Path, database: Database | None) -> Toolset:
    if spec.tools.python is not None:
        from codemode_tasks.toolsets.python import PythonToolset

        return PythonToolset(folder / spec.tools.python)
    if (mcp := spec.tools.mcp) is not None:
        from codemode_tasks.toolsets.mcp import McpToolset

        env, headers = _from_environment(mcp.env), _from_environment(mcp.headers)
        return McpToolset(command=mcp.command, url=mcp.url, cwd=folder, env=env, headers=headers)
    if database is None:
        raise SuiteError("the built-in tools need data: add `database:` or `tables:`, or your own `tools:`")
    from codemode_tasks.toolsets.refunds import refund_toolset
    from codemode_tasks.toolsets.tables import table_toolset

    if spec.tools.builtin == "refunds":
        return refund_toolset(database)
    return table_toolset(database, spec.hidden_fields)


def _from_environment(settings: Mapping[str, str]) -> dict[str, str]:
    def value(slot: re.Match[str]) -> str:
        if slot[1] not in os.environ:
            raise SuiteError(f"{slot[0]} isn't set. Run: export {slot[1]}=...")
        return os.environ[slot[1]]

    return {key: re.sub(r"\$\{(\w+)\}", value, text) for key, text in settings.items()}


def _digest(
    spec: SuiteSpec, entries: Sequence[Spec], folder: Path, database: Database | None, checks: Checks
) -> str:
    # Without the defaults, a key that a later version adds leaves the hash as it is.
    parts = [part.model_dump_json(exclude_defaults=True) for part in (spec, *entries)]
    digest = hashlib.sha256("\n".join([*parts, database.digest if database else ""]).encode())
    command = spec.tools.mcp.command if spec.tools.mcp else None
    for name in filter(None, [spec.tools.python, *(command or [])[1:], *map(str, checks.paths)]):
        if os.path.isfile(folder / name):  # noqa: PTH113 (unlike Path's, it accepts an over-long argument)
            for file in with_local_imports(folder / name):
                digest.update(file.read_bytes())
    return digest.hexdigest()
