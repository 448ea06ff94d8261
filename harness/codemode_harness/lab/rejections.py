"""The lab's error texts, with which the gate refuses a call in place of its own."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from codemode_harness import prompts
from codemode_harness.gate.calls import Malformed
from codemode_harness.gate.catalog import Catalog, Entry
from codemode_harness.gate.gate import Arguments, Gate
from codemode_harness.lab.experiments import ErrorText
from codemode_harness.lab.sets import Place
from codemode_harness.schema.arguments import ArgumentChecker
from codemode_tasks.errors import choices

_TEXTS = {
    "bare": prompts.BARE_ERROR,
    "traceback": prompts.TRACEBACK_ERROR,
    "invalid": prompts.INVALID_ERROR,
    "helpful": prompts.HELPFUL_ERROR,
    "nearest": prompts.HELPFUL_ERROR,
}


@dataclass(frozen=True)
class FirstCallRejected:
    """Refuse an episode's first call, whether or not it was right."""

    text: ErrorText
    values: Mapping[Place, list[str]]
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
