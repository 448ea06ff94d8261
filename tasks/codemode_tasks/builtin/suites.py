"""Load the built-in suites."""

import re
from dataclasses import replace
from itertools import islice

from codemode_tasks.assembly import assemble
from codemode_tasks.builtin import DEFAULT_TASKS, FOLDER, data
from codemode_tasks.data.database import Database
from codemode_tasks.spec import SuiteSpec, TaskSpec
from codemode_tasks.suite import Suite, Task
from codemode_tasks.templates import balanced, expand
from codemode_tasks.yaml_file import read_yaml


def load_builtin(name: str, *, tasks: int | None, seed: int, each_template: bool = False) -> Suite:
    spec, entries = read_builtin(name)
    database = Database.from_tables({"shop": data.shop, "refunds": data.refunds}[name](seed), generated=True)
    streams = {
        (str(entry.kind), str(entry.id)): filter(_is_fair, expand(entry, "", database, seed))
        for entry in entries
    }
    if each_template and tasks is None:
        drawn = balanced({key: islice(stream, 1) for key, stream in streams.items()}, len(streams), seed)
    else:
        drawn = balanced(streams, tasks or DEFAULT_TASKS, seed)
    suite = assemble(spec, entries, drawn, database, FOLDER)
    return replace(suite, templates=len(streams), is_first_look=tasks is None and not each_template)


def read_builtin(name: str) -> tuple[SuiteSpec, list[TaskSpec]]:
    spec = SuiteSpec(**read_yaml(FOLDER / f"{name}.yaml"))
    return spec, [entry for entry in spec.tasks if isinstance(entry, TaskSpec)]


def _is_fair(task: Task) -> bool:
    """Whether a task has one answer, which can't be had by guessing or by repeating the question."""
    if not isinstance(task.answer, str | int | float):
        return False
    if re.search(rf"\b{re.escape(str(task.answer))}\b", task.question):
        return False
    return isinstance(task.answer, str) or (task.answer > 10 and task.answer % 10 != 0)
