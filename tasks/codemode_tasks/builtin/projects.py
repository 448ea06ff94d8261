"""The lab's built-in suite, in each of its languages."""

from dataclasses import dataclass
from typing import Any

from codemode_tasks.builtin import FOLDER
from codemode_tasks.spec import RequestSpec, SuiteSpec
from codemode_tasks.tool import Tool
from codemode_tasks.yaml_file import read_yaml

LANGUAGES = {"projects-tr": "tr", "projects-en": "en"}
MANY = 200


@dataclass(frozen=True, kw_only=True)
class Projects:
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
        many_fields=sorted([*fields, *others][:MANY]),
    )
