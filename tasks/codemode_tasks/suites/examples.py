"""Worked examples: a suite's own, or the built-in ones."""

from collections.abc import Collection
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

from codemode_tasks.errors import SuiteError, at
from codemode_tasks.suites.plan import PLAN_ERRORS, Plan, advance, evaluate, parse_plan
from codemode_tasks.suites.spec import ExampleSpec, SuiteSpec
from codemode_tasks.suites.suite import Example
from codemode_tasks.suites.yaml_file import read_yaml

Section = Literal["tables", "rows", "other"]
"""The table tools, a function for each table, or made-up tools."""


def examples_of(spec: SuiteSpec, section: Section) -> tuple[Example, ...]:
    if spec.examples is None:
        return builtin_examples(section)
    examples = []
    for number, one in enumerate(spec.examples, start=1):
        with at(f"example {number}"):
            examples.append(_example(one, None, needs_its_tools=False))
    return tuple(examples)


@cache
def builtin_examples(section: Section) -> tuple[Example, ...]:
    given = read_yaml(Path(__file__).with_suffix(".yaml"))[section]
    return tuple(
        replace(
            _example(ExampleSpec(**one), ("novels", "loans"), needs_its_tools=section == "tables"),
            is_built_in=True,
        )
        for one in given
    )


def _example(spec: ExampleSpec, tables: Collection[str] | None, *, needs_its_tools: bool) -> Example:
    plan = parse_plan(spec.plan)
    try:
        returned, answer = _replay(plan, spec.results)
    except PLAN_ERRORS as error:
        raise SuiteError(f"`results` doesn't hold what the plan needs: {error}") from None
    return Example(
        facts=spec.facts.strip(),
        question=spec.question,
        plan=plan,
        plain_plan=None if spec.plain_plan is None else parse_plan(spec.plain_plan, tables=tables),
        returned=tuple(returned),
        answer=answer,
        needs=frozenset(plan.tools if needs_its_tools else ()),
    )


def _replay(plan: Plan, results: dict[str, Any]) -> tuple[list[Any], Any]:
    repeated = {step.name for step in plan.steps if step.expression.startswith("[")}
    returned: list[Any] = []
    while (progress := advance(plan, returned)).calls:
        returned += [
            results[c.step][c.number] if c.step in repeated else results[c.step] for c in progress.calls
        ]
    return returned, evaluate(plan.answer, progress.known)
