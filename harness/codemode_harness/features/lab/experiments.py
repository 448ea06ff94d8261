"""The lab's three experiments, and what their variants change: the tools' schemas, and the error texts."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, Literal

from codemode_harness import prompts
from codemode_harness.runtime.gate.calls import Malformed
from codemode_harness.runtime.gate.catalog import Catalog, Entry
from codemode_harness.runtime.gate.gate import Arguments, Gate
from codemode_harness.runtime.schema import definition, rename
from codemode_harness.runtime.schema.alternatives import flat_arguments
from codemode_harness.runtime.schema.arguments import ArgumentChecker
from codemode_harness.runtime.schema.definitions import (
    enum_of,
    find_parameters,
    named_parameters,
    without_listing,
)
from codemode_harness.runtime.schema.portable import flat_parameters
from codemode_harness.runtime.schema.schemas import branches, types_of
from codemode_tasks.errors import choices
from codemode_tasks.suites.suite import Suite, Task
from codemode_tasks.tool import Schema, Tool

_Place = tuple[str, str]
"""A tool and one of its arguments, by their own names."""
_ErrorText = Literal["bare", "traceback", "invalid", "helpful", "nearest"]
WITH_EXAMPLES = "+examples"


@dataclass(frozen=True, kw_only=True)
class SchemaParts:
    """What a variant's schemas hold. With nothing on: real names, the tool's description, free strings."""

    opaque: bool = False
    enums: bool = False
    descriptions: bool = False
    examples: bool = False


@dataclass(frozen=True)
class Variant:
    about: str
    parts: SchemaParts | None = SchemaParts()
    """What the tools' schemas hold in this variant. None shows the tools as they are."""
    error: _ErrorText | None = None
    """The text with which a call is refused. None leaves the gate's own."""
    against: tuple[str, ...] = ()


@dataclass(frozen=True)
class Experiment:
    title: str
    variants: dict[str, Variant]
    runs_tools: bool = False
    rejects_first_call: bool = False

    def with_examples(self) -> dict[str, Variant]:
        """Each variant again, with example calls."""
        return self.variants | {
            name + WITH_EXAMPLES: replace(
                one,
                about=f"{name} with example calls",
                parts=replace(one.parts, examples=True),
                against=(name,),
            )
            for name, one in self.variants.items()
            if one.parts and not self.runs_tools
        }


_ALL = SchemaParts(enums=True, descriptions=True, examples=True)
EXPERIMENTS = {
    "schemas": Experiment(
        "Which part of a schema does the work",
        {
            "A": Variant("opaque names, no description", SchemaParts(opaque=True)),
            "B": Variant("real names, free strings", against=("A",)),
            "C": Variant("B with enums", SchemaParts(enums=True), against=("B",)),
            "D": Variant("C with descriptions", SchemaParts(enums=True, descriptions=True), against=("C",)),
            "E": Variant("B with descriptions", SchemaParts(descriptions=True), against=("B",)),
        },
    ),
    "errors": Experiment(
        "Which error text lets the model recover",
        {
            "bare": Variant('the one word "Error"', error="bare"),
            "traceback": Variant("a traceback with the bad value", error="traceback", against=("bare",)),
            "invalid": Variant('"invalid", and no more', error="invalid", against=("bare",)),
            "helpful": Variant("the bad value and the valid ones", error="helpful", against=("bare",)),
            "nearest": Variant("the nearest five of a long list", error="nearest", against=("helpful",)),
        },
        rejects_first_call=True,
    ),
    "calls": Experiment(
        "What each change to the tools buys",
        {
            "baseline": Variant("free strings, a terse error", error="invalid"),
            "enums": Variant("baseline with enums", SchemaParts(enums=True), "invalid", ("baseline",)),
            "descriptions": Variant(
                "baseline with descriptions", SchemaParts(descriptions=True), "invalid", ("baseline",)
            ),
            "error-text": Variant("baseline with a helpful error", SchemaParts(), "helpful", ("baseline",)),
            "examples": Variant(
                "baseline with example calls", SchemaParts(examples=True), "invalid", ("baseline",)
            ),
            "current": Variant("the tools as they are", None, against=("baseline",)),
            "all": Variant("every change at once", _ALL, "helpful", ("current",)),
        },
        runs_tools=True,
    ),
}
_TEXTS = {
    "bare": prompts.BARE_ERROR,
    "traceback": prompts.TRACEBACK_ERROR,
    "invalid": prompts.INVALID_ERROR,
    "helpful": prompts.HELPFUL_ERROR,
    "nearest": prompts.HELPFUL_ERROR,
}


@dataclass
class KnownArguments:
    values: dict[_Place, list[str]] = field(default_factory=dict)
    descriptions: dict[_Place, str] = field(default_factory=dict)
    """The descriptions that the suite adds, under `lab.descriptions`."""
    notes: list[str] = field(default_factory=list)


def _plain_parameters(tool: Tool) -> Schema:
    """A copy of the tool's parameters, in which a choice among constants is written as an enum."""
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
            about = [f"{one['const']}: {one['description']}" for one in constants if "description" in one]
            if about:
                branch["description"] = "\n".join(filter(None, [branch.get("description"), *about]))
    return parameters


def known_arguments(suite: Suite, tools: Sequence[Tool]) -> KnownArguments:
    """The arguments' fixed sets and descriptions, from the schemas, the suite and the expected calls."""
    known, free = KnownArguments(), set()
    for tool in tools:
        parameters = [*named_parameters(_plain_parameters(tool))]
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


def _implied(suite: Suite) -> Iterator[tuple[_Place, list[str]]]:
    """Texts that recur in the expected calls, and that a model can't always copy from the request."""
    expected: dict[_Place, list[tuple[str, str]]] = defaultdict(list)
    for task in (*suite.tasks, *suite.example_calls):
        for name, value in task.call["arguments"].items() if task.call else ():
            if isinstance(value, str):
                expected[task.kind, name].append((value, task.question))
    for place, uses in expected.items():
        values = sorted({value for value, _ in uses})
        is_copied = all(value.casefold() in question.casefold() for value, question in uses)
        if 2 <= len(values) <= len(uses) / 2 and not is_copied:
            yield place, values


def with_parts(
    catalog: Catalog, parts: SchemaParts, known: KnownArguments, examples: Sequence[Task]
) -> Catalog:
    """The catalog as a variant shows it. The gate keeps the real schemas, but opaque tools' (never run)."""
    entries = []
    for number, entry in enumerate(catalog.allowed.values(), start=1):
        # The varied parameters are flat, so the description takes what their alternatives said.
        description = f"{entry.tool.description}\n{flat_arguments(entry.tool.parameters).rules}".rstrip()
        parameters = _parameters(entry, parts, known)
        tool = replace(without_listing(entry.tool), description=description, parameters=parameters)
        shown = replace(entry, renamed=replace(entry.renamed, tool=tool))
        shown = _opaque(shown, number) if parts.opaque else shown
        entries.append(_with_examples(shown, examples) if parts.examples else shown)
    return Catalog({entry.tool.name: entry for entry in entries}, catalog.withheld)


def _parameters(entry: Entry, parts: SchemaParts, known: KnownArguments) -> Schema:
    parameters = _plain_parameters(entry.tool)
    for root in (parameters, *parameters.get("$defs", {}).values()):
        for name, schema in named_parameters(root):
            place = entry.source_name, entry.renamed.source_parameters.get(name, name)
            if parts.descriptions and place in known.descriptions:
                schema["description"] = known.descriptions[place]
            for branch in branches(schema):
                if not parts.descriptions:
                    branch.pop("description", None)
                    branch.pop("examples", None)
                if place in known.values:
                    _set_enum(branch, known.values[place] if parts.enums else None)
    return parameters


def _set_enum(branch: Schema, values: list[str] | None) -> None:
    listed = branch.get("enum", ())
    if any(isinstance(value, str) for value in listed):
        del branch["enum"]
        branch.pop("title", None)
        branch["type"] = ["string", "null"] if None in listed else "string"
    types = types_of(branch)
    if values and "string" in types:
        branch["enum"] = [*values, *[None] * ("null" in types)]


def _opaque(entry: Entry, number: int) -> Entry:
    schema = entry.tool.parameters
    names = {name: f"p{place}" for place, name in enumerate(schema["properties"], start=1)}
    parameters = {
        "type": "object",
        "properties": {names[name]: child for name, child in schema["properties"].items()},
        "required": [names[name] for name in schema.get("required", ()) if name in names],
        **{key: schema[key] for key in schema.keys() & {"$defs"}},
    }
    (renamed,) = rename([Tool(name=f"fn{number}", description="", parameters=parameters)])
    sources = {new: entry.renamed.source_parameters.get(old, old) for old, new in names.items()}
    return replace(
        entry,
        renamed=replace(renamed, source=entry.renamed.source, source_parameters=sources),
        checker=ArgumentChecker(renamed.tool),
    )


def _with_examples(entry: Entry, examples: Sequence[Task]) -> Entry:
    lines = [
        prompts.EXAMPLE_CALL.format(
            question=json.dumps(task.question, ensure_ascii=False),
            arguments=json.dumps(as_shown(entry, task), ensure_ascii=False),
        )
        for task in examples
        if task.kind == entry.source_name
    ]
    tool = replace(entry.tool, description="\n".join([entry.tool.description, *lines]).strip())
    return replace(entry, renamed=replace(entry.renamed, tool=tool))


def as_shown(entry: Entry, task: Task) -> dict[str, object]:
    """A request's expected arguments, under the names that the model is shown."""
    shown = {source: name for name, source in entry.renamed.source_parameters.items()}
    return {shown.get(name, name): value for name, value in (task.call or {})["arguments"].items()}


@dataclass(frozen=True)
class FirstCallRejected:
    """Refuse an episode's first call, whether or not it was right."""

    text: _ErrorText
    values: Mapping[_Place, list[str]]
    blamed: str | None = None
    """The value to name. None: the one that was sent."""

    def __call__(self, gate: Gate, entry: Entry, arguments: Arguments) -> str | None:
        sets = {name: values for (tool, name), values in self.values.items() if tool == entry.source_name}
        if gate.reply > 1 or not sets:
            return None
        sent = {} if isinstance(arguments, Malformed) else entry.renamed.restore(arguments)
        given = [(name, value) for name, value in named_values(sent) if name in sets and value is not None]
        expected = [*named_values(gate.context.call["arguments"])]
        invalid = [(name, value) for name, value in given if value not in sets[name]]
        unexpected = [pair for pair in given if pair not in expected]
        name, value = (invalid or unexpected or given or [(next(iter(sets)), "")])[0]
        named = (self.blamed or str(value))[:200]
        shown = {source: new for new, source in entry.renamed.source_parameters.items()}.get(name, name)
        valid = choices(named, sets[name]) if self.text == "nearest" else f"Valid: {', '.join(sets[name])}."
        return _TEXTS[self.text].format(tool=entry.tool.name, argument=shown, value=named, choices=valid)


class WrongCallRejected:
    """Refuse a call that breaks its schema or a known enum. Only a `helpful` text says why."""

    def __init__(self, with_enums: Catalog, *, helpful: bool) -> None:
        self._checkers = {name: ArgumentChecker(entry.tool) for name, entry in with_enums.allowed.items()}
        self._helpful = helpful

    def __call__(self, gate: Gate, entry: Entry, arguments: Arguments) -> str | None:
        if isinstance(arguments, Malformed):
            return None
        problem = self._checkers[entry.tool.name].problem(arguments) or entry.checker.problem(arguments)
        return problem and (problem if self._helpful else prompts.INVALID_ARGUMENTS)


def named_values(arguments: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each plain value, at any depth, with the nearest name above it."""
    waiting = list(arguments.items())
    for name, value in waiting:
        if isinstance(value, dict):
            waiting += value.items()
        elif isinstance(value, list):
            waiting += [(name, item) for item in value]
        else:
            yield name, value
