"""What is known of the tools' arguments, from the schemas and from the suite: fixed sets and descriptions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import product

from codemode_harness.schema import definition
from codemode_harness.schema.parameters import enum_of, find_parameters, named_parameters
from codemode_harness.schema.portable import flat_parameters
from codemode_harness.schema.walk import branches
from codemode_tasks.suite import Suite
from codemode_tasks.tool import Schema, Tool

Place = tuple[str, str]
"""A tool and one of its arguments, by their own names."""


@dataclass
class Knowledge:
    values: dict[Place, list[str]] = field(default_factory=dict)
    descriptions: dict[Place, str] = field(default_factory=dict)
    """The descriptions that the suite adds, under `lab.descriptions`."""
    notes: list[str] = field(default_factory=list)


def parameters_of(tool: Tool) -> Schema:
    """A copy, in which a choice among constants is written as an enum."""
    parameters = deepcopy(flat_parameters(tool.parameters))
    for _, schema in named_parameters(parameters):
        for branch, key in product([*branches(schema)], ("anyOf", "oneOf")):
            given = branch.get(key, ())
            constants = [one for one in given if isinstance(one, dict) and isinstance(one.get("const"), str)]
            if len(constants) < 2:
                continue
            enum = {"type": "string", "enum": [one["const"] for one in constants]}
            others = [one for one in branch.pop(key) if one not in constants]
            branch.update({key: [enum, *others]} if others else enum)
            if about := [
                f"{one['const']}: {one['description']}" for one in constants if "description" in one
            ]:
                branch["description"] = "\n".join(filter(None, [branch.get("description"), *about]))
    return parameters


def gather(suite: Suite, tools: Sequence[Tool]) -> Knowledge:
    known, free = Knowledge(), set()
    for tool in tools:
        parameters = [*named_parameters(parameters_of(tool))]
        for name, schema in parameters:
            values = enum_of(schema)
            if any(other == name and enum_of(namesake) != values for other, namesake in parameters):
                note = f"{tool.name} has several arguments named {name}, so every variant keeps their enums."
                known.notes += [note] * (note not in known.notes)
            elif values:
                if all(isinstance(value, str) for value in values):
                    known.values[tool.name, name] = values
            elif not any(branch.keys() & {"format", "pattern"} for branch in branches(schema)):
                free.add((tool.name, name))
    guessed = {place: values for place, values in _implied(suite) if place in free}
    # A key for `tool.argument` replaces one for `argument`.
    for key in sorted(suite.spec.lab.values, key=len):
        for tool, name, _ in find_parameters("`lab.values`", key, suite.toolset.tools):
            guessed.pop((tool.name, name), None)
            known.values[tool.name, name] = suite.spec.lab.values[key]
    for key in sorted(suite.spec.lab.descriptions, key=len):
        for tool, name, _ in find_parameters("`lab.descriptions`", key, suite.toolset.tools):
            known.descriptions[tool.name, name] = suite.spec.lab.descriptions[key]
    known.values = {place: values for place, values in (known.values | guessed).items() if values}
    known.notes += [
        f"The values of {tool}.{name} are taken from the expected calls: {', '.join(values)}. "
        "If there are others, this flatters an enum; list them all under `lab: {values: ...}`."
        for (tool, name), values in guessed.items()
    ]
    known.notes += [
        f"The description of {tool.name} names every value of {name}, so no variant hides them."
        for tool in tools
        for (owner, name), values in known.values.items()
        if owner == tool.name and len(values) > 1 and all(v in definition(tool).description for v in values)
    ]
    return known


def _implied(suite: Suite) -> Iterator[tuple[Place, list[str]]]:
    """Texts that recur in the expected calls, and that a model can't always copy from the request."""
    expected: dict[Place, list[tuple[str, str]]] = defaultdict(list)
    for task in (*suite.tasks, *suite.example_calls):
        for name, value in task.call["arguments"].items() if task.call else ():
            if isinstance(value, str):
                expected[task.kind, name].append((value, task.question))
    for place, uses in expected.items():
        values = sorted({value for value, _ in uses})
        is_copied = all(value.casefold() in question.casefold() for value, question in uses)
        if 2 <= len(values) <= len(uses) / 2 and not is_copied:
            yield place, values
