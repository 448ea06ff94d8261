"""Makes tasks and their expected answers from a suite's entries, and picks a balanced sample of them."""

import hashlib
import math
import random
import re
from collections import defaultdict, deque
from collections.abc import Callable, ItemsView, Iterable, Iterator, KeysView, Mapping, Sequence, ValuesView
from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar

from codemode_tasks.errors import SuiteError, at
from codemode_tasks.scoring.values import Answer
from codemode_tasks.suites.plan import parse_plan
from codemode_tasks.suites.spec import TaskSpec
from codemode_tasks.suites.suite import Task
from codemode_tasks.suites.yaml_file import Unquoted
from codemode_tasks.tables.database import Database
from codemode_tasks.tables.notation import parse_number
from codemode_tasks.tables.relational import records, tidy
from codemode_tasks.tables.table import Cell, Table

Expected = tuple[Answer, tuple[str, ...]]
"""An answer and, if it is a table, its columns' names. A column with no name has an empty one."""

_PLAIN_NUMBER = re.compile(r"-?\d*\.?\d+([eE][-+]?\d+)?")
# Any other expression could give the answer away, as a column's name is shown to the model.
_NAME = re.compile(r"[^\W\d][\w ]*|\w+\((?i:distinct )?(?:\*|[^\W\d][\w.]*)\)")
_COLLECTIONS = (list, tuple, set, range, KeysView, ValuesView, ItemsView)

MAX_TASKS = 50_000
MAX_CHARACTERS = 100_000_000
_TURN_CHARACTERS = 50
"""What a turn counts for besides its text, since even a short one takes memory."""

Item = TypeVar("Item")
_ASKS_FOR_A_FORMAT = re.compile(r"\b(?:dd?|mm?m?|yy|yyyy)[-/. ](?:dd?|mm?m?)\b", re.IGNORECASE)
_RESPELLED = "the answer is spelled as in the data's file. The value that the tools give for it is expected."


def expand(spec: TaskSpec, default_id: str, database: Database | None, seed: int) -> Iterator[Task]:
    """The tasks of one suite entry: a single task or, with `params`, one for each row in a seeded order."""
    name = spec.id or default_id
    for task_id, params in _instances(spec, name, database, seed):
        yield _task(spec, task_id, name, params, database)[0]


def expand_all(
    entries: Sequence[tuple[str, TaskSpec]], database: Database | None, seed: int, *, on_tables: bool
) -> tuple[list[Task], list[str]]:
    """The tasks of a suite's entries, each given with its place, and warnings about their answers."""
    instances, count, characters = [], 0, 0
    for number, (place, spec) in enumerate(entries, start=1):
        name = spec.id or f"task-{number}"
        with at(place):
            made = _instances(spec, name, database, seed)
            count += len(made)
            texts = (*spec.said, spec.user, spec.plan, spec.plain_plan)
            size = sum(len(text or "") for text in texts) + _TURN_CHARACTERS * len(spec.turns or ())
            characters += len(made) * size
            _check_size(count, characters)
        instances += [(place, spec, name, task_id, params) for task_id, params in made]
    tasks: dict[str, Task] = {}
    warned: dict[str, list[str]] = defaultdict(list)
    for place, spec, name, task_id, params in instances:
        with at(place):
            if task_id in tasks:
                raise SuiteError(f"the id {task_id!r} is used twice; give each task its own")
            task, notes = _task(spec, task_id, name, params, database)
        if on_tables and database and spec.sql is None and not any(map(_ASKS_FOR_A_FORMAT.search, task.said)):
            held = _as_held(task.answer, database)
            notes += [_RESPELLED] * (held != task.answer)
            task = replace(task, answer=held)
        tasks[task_id] = task
        for note in dict.fromkeys(notes):
            warned[note].append(task_id)
    return list(tasks.values()), [f"In {_some(ids)}, {note}" for note, ids in warned.items()]


def sample(tasks: list[Task], count: int | None, seed: int) -> list[Task]:
    """Up to `count` of the tasks, balanced over their kinds and templates unless they stand for traffic."""
    if count is None or count >= len(tasks):
        return tasks
    if any(task.recorded for task in tasks):
        # Balance would weigh a rare kind as much as a common one, and the bill would be nobody's.
        # Each task has a lot of its own, so a draw from those that are left goes on with the same sample.
        return sorted(tasks, key=lambda task: hashlib.sha256(f"{seed}:{task.id}".encode()).digest())[:count]
    streams: dict[tuple[str, str], list[Task]] = defaultdict(list)
    for task in tasks:
        streams[task.kind, task.template].append(task)
    return balanced(streams, count, seed)


def balanced(streams: Mapping[tuple[str, str], Iterable[Task]], count: int, seed: int) -> list[Task]:
    """`count` tasks, from each kind in turn, and within it from each template. Keys are (kind, template)."""
    by_kind: dict[str, list[Iterable[Task]]] = defaultdict(list)
    for (kind, _), stream in streams.items():
        by_kind[kind].append(stream)
    for kind, templates in by_kind.items():
        random.Random(f"{seed}:{kind}").shuffle(templates)
    return list(islice(in_turn(map(in_turn, by_kind.values())), count))


def in_turn(streams: Iterable[Iterable[Item]]) -> Iterator[Item]:
    """One item of each stream in turn, until all have ended."""
    live = deque(map(iter, streams))
    while live:
        stream = live.popleft()
        for item in islice(stream, 1):
            yield item
            live.append(stream)


def query_rows(
    database: Database | None, sql: str, params: Mapping[str, Cell] | None = None
) -> list[dict[str, Cell]]:
    return _records(_needed(database).query(sql, params or {}))


def result_as_answer(result: Any) -> Expected:
    """A plan's result as an expected answer. A dict is a table of its keys and values."""
    if result is None or (isinstance(result, str) and not result.strip()):
        raise SuiteError(f"its result is {result!r}. End it with the answer's expression.")
    if isinstance(result, dict):
        answer, columns = result_as_answer(result.items())
        return answer, ("key", "value") if columns else ()
    if isinstance(result, _COLLECTIONS):
        items = sorted(result, key=repr) if isinstance(result, set) else result
        result = [list(item) if isinstance(item, tuple) else item for item in items]
    return _shaped(result, _computed)


def _instances(
    spec: TaskSpec, name: str, database: Database | None, seed: int
) -> list[tuple[str, dict[str, Cell]]]:
    """The id and the parameters of each task that the entry makes."""
    if spec.params is None:
        return [(name, {})]
    table = _needed(database).query(spec.params)
    if not table.rows:
        raise SuiteError("`params` returns no rows, so there is no task")
    _check_size(len(table.rows), 0)
    rows = [(f"{name}-{number}", row) for number, row in enumerate(_records(table), start=1)]
    random.Random(f"{seed}:{name}").shuffle(rows)
    return rows


def _task(
    spec: TaskSpec, name: str, form: str, params: Mapping[str, Cell], database: Database | None
) -> tuple[Task, list[str]]:
    notes: list[str] = []

    def result(sql: str) -> Table:
        table = _needed(database).answer(sql, params, ordered=spec.ordered)
        notes.extend(table.notes)
        return table

    answer, columns = (
        _sql_answer(result(spec.sql)) if spec.sql is not None else _typed_answer(spec.answer, spec.tolerance)
    )
    tables = database.names if database else ()
    said = tuple(_filled(text, params) for text in spec.said)
    if not all(map(str.strip, said)) and spec.turns:
        raise SuiteError(f"`params` leaves a turn of {name} blank. Leave that row out")
    task = Task(
        id=name,
        kind=spec.kind or "other",
        template=spec.template or form,
        question=said[0],
        turns=said if spec.turns else (),
        user=spec.user and _filled(spec.user, params),
        recorded=spec.recorded.model_dump() if spec.recorded else None,
        answer=answer,
        columns=columns,
        check=spec.check,
        tolerance=spec.tolerance,
        ordered=spec.ordered,
        plan=None if spec.plan is None else parse_plan(spec.plan, params),
        plain_plan=None if spec.plain_plan is None else parse_plan(spec.plain_plan, params, tables),
        plans=spec.plans,
        params=params,
        state=spec.state if spec.state_sql is None else _records(result(spec.state_sql)),
    )
    return task, notes


def _filled(text: str, params: Mapping[str, Cell]) -> str:
    return re.sub(r"\{(\w+)\}", lambda slot: str(params.get(slot[1], slot[0])), text.strip())


def _typed_answer(answer: Any, tolerance: float | None) -> Expected:
    def value(typed: Any) -> Any:
        if not isinstance(typed, str):
            return _value(typed)
        if isinstance(typed, Unquoted) and parse_number(typed) and not _PLAIN_NUMBER.fullmatch(typed):
            raise SuiteError(
                f"the answer {typed} could be a number or a text. Write a number plainly, such as 1234.5, "
                "a list as [1, 2], or a text in quotes."
            )
        # A tolerance says that 19.90 is an amount, and not a version.
        is_amount = tolerance is not None and _PLAIN_NUMBER.fullmatch(typed)
        return float(typed) if is_amount else str(typed)

    return _shaped(answer, value)


def _sql_answer(table: Table) -> Expected:
    if not table.rows:
        raise SuiteError("the SQL returns no rows; mend it, or write `answer: []` if that is the answer")
    rows = [[_computed(cell) for cell in row] for row in table.rows]
    values = [cell for row in rows for cell in row]
    is_table = len(table.names) > 1
    if (all if is_table else any)(value is None for value in values):
        raise SuiteError("the SQL returns NULL; check its filter's values, or wrap it in coalesce(..., 0)")
    if is_table:
        return rows, tuple(name if _NAME.fullmatch(name) else "" for name in table.names)
    return values[0] if len(values) == 1 else values, ()


def _shaped(answer: Any, value: Callable[[Any], Any]) -> Expected:
    def cell(given: Any) -> Any:
        return {"any_of": list(map(value, given["any_of"]))} if _is_a_choice(given) else value(given)

    if _is_a_choice(answer):
        keys = [_shaped(option, value) for option in answer["any_of"]]
        return {"any_of": [option for option, _ in keys]}, keys[0][1]
    if not isinstance(answer, list):
        return value(answer), ()
    columns: tuple[str, ...] = ()
    if answer and all(isinstance(row, dict) and not _is_a_choice(row) for row in answer):
        if any(row.keys() != answer[0].keys() for row in answer):
            raise SuiteError("the answer's rows have different keys; give each the same, with null for none")
        columns, answer = tuple(map(str, answer[0])), [[row[key] for key in answer[0]] for row in answer]
    if answer and all(isinstance(row, list) for row in answer):
        widths = {len(row) for row in answer}
        if len(widths) > 1 or widths == {0}:
            raise SuiteError("the answer's rows must all have the same number of cells, and not none")
        if widths != {1}:
            return [list(map(cell, row)) for row in answer], columns or ("",) * widths.pop()
        answer = [only for (only,) in answer]
    if None in answer:
        raise SuiteError("the answer is a list with a null in it; leave that out")
    return list(map(cell, answer)), ()


def _is_a_choice(answer: Any) -> bool:
    if not isinstance(answer, dict) or answer.keys() != {"any_of"}:
        return False
    if not isinstance(answer["any_of"], list) or not answer["any_of"] or None in answer["any_of"]:
        raise SuiteError("`any_of` needs a list of answers, such as {any_of: [NYC, New York]}")
    return True


def _computed(value: Any) -> Any:
    return tidy(value) if isinstance(_value(value), float) else _value(value)


def _value(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and not math.isfinite(value):
        raise SuiteError(f"the answer {value} is no finite number")
    if value is not None and not isinstance(value, str | int | float):
        raise SuiteError(
            f"{str(value)[:60]} is no number or text. An answer is one of those, a list of them, "
            "a list of rows, or {any_of: [...]}."
        )
    return value


def _check_size(tasks: int, characters: int) -> None:
    if tasks > MAX_TASKS or characters > MAX_CHARACTERS:
        raise SuiteError(
            f"with {tasks:,} tasks, the suite is past the limit of {MAX_TASKS:,} tasks or {MAX_CHARACTERS:,} "
            "characters of questions, turns and plans. Use fewer, such as with a LIMIT in `params`."
        )


def _as_held(answer: Any, database: Database) -> Any:
    if isinstance(answer, dict):
        return {"any_of": _as_held(answer["any_of"], database)}
    if isinstance(answer, list):
        return [_as_held(item, database) for item in answer]
    return database.as_held(answer) if isinstance(answer, str) else answer


def _some(ids: Sequence[str]) -> str:
    return ", ".join(ids[:5]) + (f" and {len(ids) - 5:,} more" if len(ids) > 5 else "")


def _needed(database: Database | None) -> Database:
    if database is None:
        raise SuiteError("SQL needs data: add `database:` or `tables:`, or give the value itself")
    return database


def _records(table: Table) -> list[dict[str, Cell]]:
    if len(set(table.names)) < len(table.names):
        raise SuiteError("the query returns two columns of one name; select each once")
    return records(table)
