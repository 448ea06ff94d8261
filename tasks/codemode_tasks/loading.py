"""Load a suite, built in or from a file. Every fault in it is found here, before any model is loaded."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from codemode_tasks.data.database import Database
from codemode_tasks.errors import SuiteError, suggestion
from codemode_tasks.facts import describe_tables
from codemode_tasks.plan import evaluate, parse_plan
from codemode_tasks.spec import ExampleSpec, SuiteSpec, TaskSpec
from codemode_tasks.suite import Example, Suite, Task
from codemode_tasks.task_file import read_tasks
from codemode_tasks.templates import balanced, expand, query_rows
from codemode_tasks.tool import Toolset
from codemode_tasks.validation import validate
from codemode_tasks.yaml_file import Unquoted, read_yaml

BUILTIN_SUITES = ("shop", "refunds")
BUILTIN_TASKS = 6
"""How many tasks a built-in suite runs by default: about five minutes on the embedded model."""
_BUILTIN_FOLDER = Path(__file__).parent / "builtin"

Entries = list[tuple[str, TaskSpec]]
"""Each task entry, with the place where it stands."""


def load_suite(source: str | Path = "shop", *, tasks: int | None = None, seed: int = 0) -> Suite:
    """`source` is a built-in suite's name, a YAML file, or a folder that holds suite.yaml."""
    builtin = str(source) if source in BUILTIN_SUITES else None
    path = _BUILTIN_FOLDER / f"{builtin}.yaml" if builtin else _find(Path(source))
    spec = validate(SuiteSpec, read_yaml(path), str(path))
    entries = _entries(spec, path)
    database = _builtin_data(builtin, seed) if builtin else _users_data(spec, path)
    if builtin:
        chosen = _sample_builtin(entries, database, tasks or BUILTIN_TASKS, seed)
    else:
        chosen = _sample_users(entries, database, tasks, seed)
    hidden = {field.casefold() for field in spec.secrets.fields}
    with _at(str(path)):
        if spec.state is None and any(task.state is not None for task in chosen):
            raise SuiteError("a task expects a final state: name the tool that returns it, as `state: NAME`")
        toolset = _toolset(spec, path.parent, database, hidden)
        planted = spec.planted and (spec.planted.arguments or query_rows(database, spec.planted.sql or ""))
        tables = describe_tables(database, hidden) if database and spec.tools.builtin == "tables" else ""
        return Suite(
            name=spec.name or path.stem,
            spec=spec,
            tasks=tuple(chosen),
            toolset=toolset,
            facts="\n".join(filter(None, [tables, spec.facts.strip()])),
            examples=_examples(spec),
            columns=_columns(database),
            planted=tuple(planted or ()),
            digest=_digest(spec, entries, path.parent, database),
            notes=tuple(_notes(entries, chosen, tasks)),
        )


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except SuiteError as error:
        raise SuiteError(f"{place}: {error}") from None


def _find(path: Path) -> Path:
    found = path / "suite.yaml" if path.is_dir() else path
    if not found.exists():
        nearby = [str(other) for other in found.parent.glob("*.y*ml")]
        raise SuiteError(f"No suite file {str(found)!r}. {suggestion(str(path), [*BUILTIN_SUITES, *nearby])}")
    return found


def _entries(spec: SuiteSpec, path: Path) -> Entries:
    if isinstance(spec.tasks, str):
        entries = [(at, validate(TaskSpec, row, at)) for at, row in read_tasks(path.parent / spec.tasks)]
    else:
        entries = [(f"{path}, task {task.id or number}", task) for number, task in enumerate(spec.tasks, 1)]
    if not entries:
        raise SuiteError(f"{path}: there are no tasks. Add one with a `question` and its `sql` or `answer`.")
    return entries


def _builtin_data(name: str, seed: int) -> Database:
    from codemode_tasks.builtin import data

    return Database.from_tables({"shop": data.shop, "refunds": data.refunds}[name](seed))


def _users_data(spec: SuiteSpec, path: Path) -> Database | None:
    if spec.database is not None:
        return Database.open(path.parent / Path(spec.database).expanduser())
    return Database.from_files(spec.tables, path.parent) if spec.tables else None


def _sample_builtin(entries: Entries, database: Database | None, count: int, seed: int) -> list[Task]:
    streams = {
        (str(spec.kind), str(spec.id)): filter(_is_fair, expand(spec, "", database, seed))
        for _, spec in entries
    }
    return balanced(streams, count, seed)


def _is_fair(task: Task) -> bool:
    """No tie (the SQL then returns several rows), and nothing that a guess or an echo would hit."""
    if isinstance(task.answer, list) or re.search(rf"\b{re.escape(str(task.answer))}\b", task.question):
        return False
    return isinstance(task.answer, str) or (task.answer > 10 and task.answer % 10 != 0)


def _sample_users(entries: Entries, database: Database | None, count: int | None, seed: int) -> list[Task]:
    tasks: dict[str, Task] = {}
    templates: dict[str, str] = {}
    for number, (place, spec) in enumerate(entries, start=1):
        with _at(place):
            for task in expand(spec, f"task-{number}", database, seed):
                if tasks.setdefault(task.id, task) is not task:
                    raise SuiteError(f"the id {task.id!r} is used twice; give each task its own")
                # Two copies of a question would count as two pieces of evidence.
                if templates.setdefault(task.question, task.template) != task.template:
                    raise SuiteError("an earlier task asks this too; remove one, or give both one `template`")
    if count is None or count >= len(tasks):
        return list(tasks.values())
    streams: dict[tuple[str, str], list[Task]] = defaultdict(list)
    for task in tasks.values():
        streams[task.kind, task.template].append(task)
    return balanced(streams, count, seed)


def _toolset(spec: SuiteSpec, folder: Path, database: Database | None, hidden: set[str]) -> Toolset:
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

    return refund_toolset(database) if spec.tools.builtin == "refunds" else table_toolset(database, hidden)


def _from_environment(settings: Mapping[str, str]) -> dict[str, str]:
    def value(slot: re.Match[str]) -> str:
        if slot[1] not in os.environ:
            raise SuiteError(f"{slot[0]} isn't set. Run: export {slot[1]}=...")
        return os.environ[slot[1]]

    return {key: re.sub(r"\$\{(\w+)\}", value, text) for key, text in settings.items()}


def _examples(spec: SuiteSpec) -> tuple[Example, ...]:
    if spec.examples is not None:
        return tuple(_example(example, number) for number, example in enumerate(spec.examples, start=1))
    builtin = read_yaml(_BUILTIN_FOLDER / "examples.yaml")
    on_tables = spec.tools.builtin == "tables"
    given = builtin["tables" if on_tables else "other"]
    return tuple(_example(ExampleSpec(**example), 0, uses_suites_tools=on_tables) for example in given)


def _example(spec: ExampleSpec, number: int, *, uses_suites_tools: bool = False) -> Example:
    with _at(f"example {number}"):
        plan = parse_plan(spec.plan)
        if missing := [step.name for step in plan.steps if step.name not in spec.results]:
            raise SuiteError(f"`results` lacks the step {missing[0]!r}")
        for expression in chain(*(step.arguments.values() for step in plan.steps), [plan.answer]):
            try:
                evaluate(expression, spec.results)
            except (LookupError, TypeError):
                raise SuiteError(f"`results` has no {expression}") from None
    needs = frozenset(step.tool for step in plan.steps if uses_suites_tools)
    return Example(
        facts=spec.facts.strip(), question=spec.question, plan=plan, results=spec.results, needs=needs
    )


def _columns(database: Database | None) -> dict[str, dict[str, str]]:
    if database is None:
        return {}
    return {name: {column.name: column.type for column in database.columns(name)} for name in database.names}


def _digest(spec: SuiteSpec, entries: Entries, folder: Path, database: Database | None) -> str:
    parts = [spec.model_dump_json(), *(task.model_dump_json() for _, task in entries)]
    digest = hashlib.sha256("\n".join([*parts, database.digest if database else ""]).encode())
    command = spec.tools.mcp.command if spec.tools.mcp else None
    for name in filter(None, [spec.tools.python, *(command or [])[1:]]):
        if os.path.isfile(folder / name):  # noqa: PTH113 (unlike Path's, it accepts an over-long argument)
            digest.update((folder / name).read_bytes())
    return digest.hexdigest()


def _notes(entries: Entries, chosen: list[Task], asked: int | None) -> Iterable[str]:
    if asked is not None and len(chosen) < asked:
        yield f"{asked} tasks were asked for, and the suite has only {len(chosen)}."
    doubtful = dict.fromkeys(
        item
        for _, task in entries
        for item in (task.answer if isinstance(task.answer, list) else [task.answer])
        if isinstance(item, Unquoted) and task.tolerance is None and re.fullmatch(r"-?\d+\.\d*0", item)
    )
    if doubtful:
        first = next(iter(doubtful))
        yield (
            f"Answers typed with a final zero ({', '.join(list(doubtful)[:5])}) are compared as text, so "
            f"{float(first)} is wrong for {first}. For an amount, drop the zero or set `tolerance`; "
            "for a text, quote it."
        )
