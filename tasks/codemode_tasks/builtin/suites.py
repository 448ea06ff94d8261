"""Load the built-in suites."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from codemode_tasks.assembly import assemble
from codemode_tasks.builtin import DEFAULT_TASKS, FOLDER, data
from codemode_tasks.data.database import Database
from codemode_tasks.examples import builtin_examples
from codemode_tasks.spec import SuiteSpec, TaskSpec
from codemode_tasks.suite import Suite, Task
from codemode_tasks.templates import balanced, expand
from codemode_tasks.toolsets.shop_endpoints import LARGEST_PAGE, endpoint_toolset
from codemode_tasks.toolsets.shop_questions import question_toolset
from codemode_tasks.yaml_file import read_yaml


def load_builtin(
    name: str, *, tasks: int | None, seed: int, toolset: str, each_template: bool = False
) -> Suite:
    spec, entries = read_builtin(name, toolset)
    database = Database.from_tables({"shop": data.shop, "refunds": data.refunds}[name](seed), generated=True)
    streams = {
        (str(entry.kind), str(entry.id)): filter(_is_fair, expand(entry, "", database, seed))
        for entry in entries
    }
    if each_template and tasks is None:
        firsts = {key: islice(stream, 1) for key, stream in streams.items()}
        return shaped(spec, entries, balanced(firsts, len(firsts), seed), database, toolset)
    suite = shaped(spec, entries, balanced(streams, tasks or DEFAULT_TASKS, seed), database, toolset)
    return replace(suite, is_first_look=tasks is None)


def read_builtin(name: str, toolset: str) -> tuple[SuiteSpec, list[TaskSpec]]:
    spec = SuiteSpec(**read_yaml(FOLDER / f"{name}.yaml"))
    entries = [entry for entry in spec.tasks if isinstance(entry, TaskSpec)]
    if toolset == "handles":
        return spec, entries
    plans = read_yaml(FOLDER / f"{name}-{toolset}.yaml")
    return spec, [entry.model_copy(update={"plan": plans[entry.id]}) for entry in entries]


def shaped(
    spec: SuiteSpec, entries: Sequence[TaskSpec], tasks: Sequence[Task], database: Database, toolset: str
) -> Suite:
    suite = assemble(spec, entries, tasks, database, FOLDER)
    if toolset == "handles":
        return suite
    pages = sum(len(database.table(name).rows) // LARGEST_PAGE + 1 for name in database.names)
    return replace(
        suite,
        toolset=endpoint_toolset(database) if toolset == "endpoints" else question_toolset(database),
        examples=builtin_examples(on_tables=False),
        most_calls=max(suite.most_calls, pages) if toolset == "endpoints" else suite.most_calls,
    )


def _is_fair(task: Task) -> bool:
    """Whether a task has one answer, which can't be had by guessing or by repeating the question."""
    if not isinstance(task.answer, str | int | float):
        return False
    if re.search(rf"\b{re.escape(str(task.answer))}\b", task.question):
        return False
    return isinstance(task.answer, str) or (task.answer > 10 and task.answer % 10 != 0)
