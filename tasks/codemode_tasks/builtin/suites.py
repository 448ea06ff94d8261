"""Loads the built-in suites: `shop`, `refunds`, `intro` and the lab's own."""

import re
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from codemode_tasks.builtin import DEFAULT_TASKS, FOLDER
from codemode_tasks.builtin.refunds import refund_toolset
from codemode_tasks.suites.assembly import assemble
from codemode_tasks.suites.spec import PlantedSpec, RequestSpec, SuiteSpec, TaskSpec
from codemode_tasks.suites.suite import Suite, Task
from codemode_tasks.suites.templates import balanced, expand
from codemode_tasks.suites.yaml_file import read_yaml
from codemode_tasks.tables.database import Database
from codemode_tasks.tool import Tool

TOOLSETS = {"refunds": refund_toolset}

LANGUAGES = {"projects-tr": "tr", "projects-en": "en"}
_MANY_FIELDS = 200


def load_builtin(name: str, *, tasks: int | None, seed: int, each_template: bool = False) -> Suite:
    """A built-in suite, with seeded data and a balanced sample of its tasks."""
    from codemode_tasks.builtin import data  # It needs numpy, which a user's own suite doesn't.

    spec, entries = read_builtin(name)
    tables = data.refunds(seed) if name == "refunds" else data.shop(seed)
    database = Database.from_tables(tables, generated=True)
    streams = {
        (str(entry.kind), str(entry.id)): filter(_is_fair, expand(entry, "", database, seed))
        for entry in entries
    }
    if each_template and tasks is None:
        drawn = balanced({key: islice(stream, 1) for key, stream in streams.items()}, len(streams), seed)
    else:
        drawn = balanced(streams, tasks or DEFAULT_TASKS, seed)
    suite = assemble(_without_labels(spec), entries, drawn, database, FOLDER, TOOLSETS)
    is_first_look = tasks is None and not each_template
    return replace(suite, spec=spec, templates=len(streams), is_first_look=is_first_look)


def _without_labels(spec: SuiteSpec) -> SuiteSpec:
    """The keys that go into the digest. Our labels only count, so they must not stop a user's `resume`."""
    planted = spec.planted
    if isinstance(planted, PlantedSpec):
        planted = planted.model_copy(update={"text": []})
    return spec.model_copy(update={"flows": None, "planted": planted})


def read_builtin(name: str) -> tuple[SuiteSpec, list[TaskSpec]]:
    spec = SuiteSpec(**read_yaml(FOLDER / f"{name}.yaml"))
    return spec, [entry for entry in spec.tasks if isinstance(entry, TaskSpec)]


@dataclass(frozen=True, kw_only=True)
class Projects:
    """The lab's built-in suite, in one of its languages."""

    spec: SuiteSpec
    tool: Tool
    blamed: str
    """The value that an error text names, whatever was sent."""
    many_fields: list[str]
    """The three real fields among others."""


def load_projects(name: str) -> Projects:
    given = read_yaml(FOLDER / "projects.yaml")
    words = given[LANGUAGES[name]]
    project, field, fields = words["project"]["name"], words["field"]["name"], list(words["templates"])
    requests = [
        RequestSpec(
            id=f"{value}-{number}-{title.lower()}",
            template=template.format("…"),
            question=template.format(title),
            tool=words["tool"],
            arguments={project: title, field: value},
        )
        for title in given["projects"]
        for value, templates in words["templates"].items()
        for number, template in enumerate(templates, start=1)
    ]
    properties: dict[str, Any] = {
        project: {"type": "string", "description": words["project"]["about"]},
        field: {"type": "string", "enum": fields, "description": words["field"]["about"]},
    }
    others = [
        "_".join(filter(None, [noun, qualifier]))
        for qualifier in ["", *words["qualifiers"]]
        for noun in words["nouns"]
    ]
    return Projects(
        spec=SuiteSpec(name=name, requests=requests, aliases={field: words["aliases"]}, forgiving=False),
        tool=Tool(
            name=words["tool"],
            description=words["about"],
            parameters={"type": "object", "properties": properties, "required": [project, field]},
        ),
        blamed=words["blamed"],
        many_fields=sorted([*fields, *others][:_MANY_FIELDS]),
    )


def _is_fair(task: Task) -> bool:
    """Whether a task has one answer, which can't be had by guessing or by repeating the question."""
    if not isinstance(task.answer, str | int | float):
        return False
    if re.search(rf"\b{re.escape(str(task.answer))}\b", task.question):
        return False
    return isinstance(task.answer, str) or (task.answer > 10 and task.answer % 10 != 0)
