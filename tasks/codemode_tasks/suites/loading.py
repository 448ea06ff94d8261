"""Reads a suite file into a suite. Every fault in it is found here, before any model is loaded."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from codemode_tasks.errors import SuiteError, at, suggestion
from codemode_tasks.suites.assembly import assemble
from codemode_tasks.suites.sources import Builtins
from codemode_tasks.suites.spec import RequestSpec, SuiteSpec, TaskSpec
from codemode_tasks.suites.suite import Suite, Task
from codemode_tasks.suites.task_file import key_fault, read_tasks
from codemode_tasks.suites.templates import expand_all, sample
from codemode_tasks.suites.yaml_file import Unquoted, read_yaml
from codemode_tasks.tables.database import Database
from codemode_tasks.tool import Toolset
from codemode_tasks.user_files import validate

Entry = TypeVar("Entry", TaskSpec, RequestSpec)


def read_spec(path: Path) -> SuiteSpec:
    if (keys := read_yaml(path)) is None:
        raise SuiteError(f"{path} is empty. Write its `tools` and `tasks`, or draft it with `harness init`.")
    return validate(SuiteSpec, keys, str(path))


def suite_of_tasks(path: Path, count: int | None, seed: int, builtins: Builtins, need_tasks: bool) -> Suite:
    """The suite in a file, with a sample of `count` of its tasks."""
    spec = read_spec(path)
    entries = _entries(spec.tasks, TaskSpec, "task", path)
    if need_tasks and not entries:
        lab = " Its `requests` are for `harness lab`." if spec.requests else ""
        raise SuiteError(
            f"{path}: there are no tasks. Add one with a `question` and, if you know it, its `answer`.{lab}"
        )
    for place, entry in entries:
        for name in entry.plans.keys() - {"rows", *spec.toolsets}:
            hint = suggestion(name, ["rows", *spec.toolsets])
            raise SuiteError(f"{place}: `plans` names the unknown toolset {name!r}. {hint}")
    database = _database(spec, path.parent)
    tasks, notes = expand_all(entries, database, seed, on_tables=spec.has_table_tools)
    templates, tasks = len({task.template for task in tasks}), sample(tasks, count, seed)
    notes += _warnings(entries)
    rows = read_tasks(path.parent / spec.tasks) if isinstance(spec.tasks, str) else []
    found = (key_fault(*row, entry.said) for row, (_, entry) in zip(rows, entries, strict=False))
    faults = tuple(filter(None, found))
    with at(str(path)):
        suite = assemble(spec, [entry for _, entry in entries], tasks, database, path.parent, builtins)
    return replace(suite, name=spec.name or path.stem, templates=templates, notes=tuple(notes), faults=faults)


def suite_of_requests(
    spec: SuiteSpec, path: Path, count: int | None, seed: int, builtins: Builtins, toolset: Toolset | None
) -> Suite:
    """The lab's suite, whose tasks are its `requests`. A `toolset` stands in for the spec's own tools."""
    entries = _entries(spec.requests, RequestSpec, "request", path)
    requests = _as_tasks(entries)
    examples = [task for task in requests if task.call and task.call["example"]]
    scored = [task for task in requests if task not in examples]
    if not scored:
        raise SuiteError(
            f"{path}: there are no `requests` to score. Add one with a `question`, "
            "and the `tool` and `arguments` that it calls for."
        )
    database, tasks = _database(spec, path.parent), sample(scored, count, seed)
    with at(str(path)):
        suite = assemble(spec, [one for _, one in entries], tasks, database, path.parent, builtins, toolset)
    # A worked example would coach every variant, and its tools would compete with those under test.
    return replace(suite, name=spec.name or path.stem, examples=(), example_calls=tuple(examples))


def _entries(given: list[Entry] | str, kind: type[Entry], noun: str, path: Path) -> list[tuple[str, Entry]]:
    """The entries, inline or in a file of their own, each with the place where it stands."""
    if isinstance(given, str):
        return [(place, validate(kind, row, place)) for place, row in read_tasks(path.parent / given)]
    return [(f"{path}, {noun} {entry.id or number}", entry) for number, entry in enumerate(given, 1)]


def _database(spec: SuiteSpec, folder: Path) -> Database | None:
    if spec.database is not None:
        return Database.open(folder / Path(spec.database).expanduser())
    return Database.from_files(spec.tables, folder) if spec.tables else None


def _as_tasks(entries: Sequence[tuple[str, RequestSpec]]) -> list[Task]:
    tasks: dict[str, Task] = {}
    for number, (place, request) in enumerate(entries, start=1):
        name = request.id or f"request-{number}"
        if name in tasks:
            raise SuiteError(f"{place}: the id {name!r} is used twice; give each request its own")
        given = ", ".join(
            f"{key}={json.dumps(value, ensure_ascii=False)}"
            for key, value in sorted(request.arguments.items())
        )
        tasks[name] = Task(
            id=name,
            kind=request.tool,
            template=request.template or name,
            question=request.question.strip(),
            answer=f"{request.tool}({given})",
            ordered=request.ordered,
            call=request.model_dump(mode="json", include={"tool", "arguments", "ignore", "example"}),
        )
    return list(tasks.values())


def _warnings(entries: Sequence[tuple[str, TaskSpec]]) -> Iterator[str]:
    amounts = dict.fromkeys(
        item
        for _, task in entries
        for item in _values(task.answer)
        if isinstance(item, Unquoted) and task.tolerance is None and re.fullmatch(r"-?\d+\.\d*0", item)
    )
    if amounts:
        first = next(iter(amounts))
        yield (
            f"Answers typed with a final zero ({', '.join(list(amounts)[:5])}) are compared as text, so "
            f"{float(first)} is wrong for {first}. For an amount, drop the zero or set `tolerance`; "
            "for a text, quote it."
        )
    forms: dict[str, list[str]] = defaultdict(list)
    for place, task in entries:
        if task.template is None and task.recorded is None:
            words = "\n".join([*task.said, task.user or ""])
            forms[re.sub(r"\d+", "N", words.strip().casefold())].append(place)
    if alike := max(forms.values(), key=len, default=[])[1:]:
        yield (
            f"{len(alike) + 1} questions differ at most in their numbers (such as {alike[0]}), yet each "
            "counts as its own piece of evidence, which narrows the intervals. Give them one `template`."
        )


def _values(answer: object) -> Iterator[object]:
    if not isinstance(answer, list | dict):
        yield answer
        return
    for item in answer.values() if isinstance(answer, dict) else answer:
        yield from _values(item)
