"""Work out the answer of each task whose key is its plan, by running that plan on the real tools."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from codemode_harness import prompts
from codemode_harness.episode.suite_tools import run_hook, suite_catalog
from codemode_harness.runtime.calling.session_log import SessionLog, users_log, witness_for
from codemode_harness.runtime.gate.catalog import Catalog
from codemode_harness.runtime.gate.gate import Gate, Rules
from codemode_harness.runtime.gate.limits import EpisodeLimits, WriteRules
from codemode_tasks.errors import SuiteError, at, suggestion
from codemode_tasks.redaction import Redactor
from codemode_tasks.suites.plan import PLAN_ERRORS, Plan, advance, evaluate
from codemode_tasks.suites.suite import Suite, Task
from codemode_tasks.suites.templates import result_as_answer

MOST_CALLS = 10_000


async def with_plan_keys(
    suite: Suite, catalog: Catalog, writes: WriteRules, redactor: Redactor, call_seconds: float
) -> Suite:
    """The suite's tools must be running."""
    if not any(task.awaits_its_plan for task in suite.tasks):
        return suite
    # An answer must not change with --allow. A Python function that the suite leaves out may do anything.
    own = [tool.name for tool in suite.toolset.tools] if suite.spec.allow is None else suite.spec.allow
    trusted = {*own, *(entry.source_name for entry in catalog.allowed.values())}
    usable = [
        entry.source_name
        for entry in suite_catalog(suite.toolset.tools, suite.spec, ()).withheld.values()
        if not (entry.tool.may_write or entry.tool.fault)
        and (entry.source_name in trusted or entry.tool.surely_reads)
    ]
    if writes.policy == "allow" and (suite.spec.reset or not suite.toolset.outside_state):
        usable += [entry.source_name for entry in catalog.allowed.values() if entry.tool.writes]
    rules = Rules(
        catalog=suite_catalog(suite.toolset.tools, suite.spec, usable),
        writes=writes.model_copy(update={"idempotent": False}),
        limits=EpisodeLimits(calls=MOST_CALLS, call_seconds=call_seconds),
        redactor=redactor,
    )
    may_write = suite.toolset.outside_state and any(tool.writes for tool in rules.catalog.tools)
    # A run has no log of its own yet, and `check` never has one.
    with SessionLog(users_log("plans")) if may_write else nullcontext() as log:
        tasks = [
            await _keyed(task, suite, rules, log) if task.awaits_its_plan else task for task in suite.tasks
        ]
    return replace(suite, tasks=tuple(tasks))


async def _keyed(task: Task, suite: Suite, rules: Rules, log: SessionLog | None) -> Task:
    assert task.plan
    if log:
        rules = replace(rules, witness=witness_for(f"{suite.name}:{task.id}", log.append))
    with at(f"The plan of {task.id} gives no answer"):
        for tool in task.plan.tools:
            if tool in rules.catalog.withheld:
                raise SuiteError(
                    f"{tool} may write. If it only reads, list it under `reads`. A plan that stands for the "
                    "answer may write only with an allowed tool, the write policy `allow` and a `reset` hook."
                )
            if tool not in rules.catalog.allowed:
                raise SuiteError(f"there is no tool {tool!r}. {suggestion(tool, rules.catalog.allowed)}")
        async with suite.toolset.session(f"key:{task.id}") as session:
            await run_hook(suite, session, suite.spec.reset, task.id)
            result = await _result(task.plan, Gate(rules, session))
        answer, columns = result_as_answer(result)
        if prompts.HIDDEN in str(answer):
            raise SuiteError("its result holds a secret, which no model can see. Ask for another value.")
    return replace(task, answer=answer, columns=columns)


async def _result(plan: Plan, gate: Gate) -> Any:
    returned: list[Any] = []
    while True:
        try:
            progress = advance(plan, returned)
            if not progress.calls:
                return evaluate(plan.answer, progress.known)
        except PLAN_ERRORS as error:
            raise SuiteError(f"it fails with {error!r}. Mend it to fit what the tools return.") from None
        for call in progress.calls:
            result = await gate.call(call.tool, call.arguments)
            if result.decision != "ok":
                raise SuiteError(f"its call of {call.tool} failed. {result.error}")
            returned.append(result.value)
