"""Rewrite the docs' lists of flags and suite keys from their declarations: python docs/generate.py

A page holds a list between `<!-- generated: NAME -->` and `<!-- end -->`. A help text or a key's docstring
that ends with "Default: ..." gives the default in those words.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, get_args

import typer
from pydantic import BaseModel

from codemode_harness.cli.commands import COMMANDS, build_app, spelling
from codemode_tasks.flows import FlowsSpec
from codemode_tasks.suites import spec
from codemode_tasks.tables.table import TableFile

DOCS = Path(__file__).parent
_REGION = re.compile(r"^(<!-- generated: ([^\n]+) -->\n).*?^(?=<!-- end -->$)", re.DOTALL | re.MULTILINE)
_KEY_LISTS: dict[type[BaseModel], str] = {
    spec.SuiteSpec: "suite",
    spec.TaskSpec: "task",
    spec.ExampleSpec: "example",
    spec.RequestSpec: "request",
    spec.ToolsSpec: "source",
    spec.ToolsetSpec: "toolset",
    spec.HookSpec: "hook",
    spec.PlantedSpec: "planted",
    FlowsSpec: "flows",
    TableFile: "table",
}
"""The models with a list of their own. Any other is in its parent's, with keys such as `writes.max`."""


class Row(NamedTuple):
    name: str
    meaning: str
    default: str
    """Empty where it is unset, empty or off, which goes without saying."""


def stale_pages(docs: Path = DOCS) -> dict[Path, str]:
    """Each page whose lists are out of date, with the text that it should have."""
    rows = _flag_rows() | {f"{name} keys": list(_key_rows(model)) for model, name in _KEY_LISTS.items()}
    pages = {page: page.read_text(encoding="utf-8") for page in docs.rglob("*.md")}
    marked = {region[2] for text in pages.values() for region in _REGION.finditer(text)}
    if unplaced := rows.keys() - marked:
        raise SystemExit(f"Add <!-- generated: {min(unplaced)} --> and <!-- end --> to a page.")
    if unknown := marked - rows.keys():
        raise SystemExit(f"Nothing is declared for <!-- generated: {min(unknown)} -->. Take it out.")
    fresh = {
        page: _REGION.sub(lambda region: f"{region[1]}\n{_listed(rows[region[2]])}\n\n", text)
        for page, text in pages.items()
    }
    return {page: text for page, text in fresh.items() if text != pages[page]}


def commands() -> Iterator[tuple[str, Any]]:
    """Each command that can be run, by its words, such as "lab calls"."""
    for name in COMMANDS:
        group: Any = typer.main.get_command(build_app(name))
        command = group.commands[name]
        children = getattr(command, "commands", {"": command})
        yield from ((f"{name} {word}".strip(), child) for word, child in children.items())


def _flag_rows() -> dict[str, list[Row]]:
    """Each flag once: under its panel of the help, under its only command, or else among the common ones."""
    takers: defaultdict[tuple[str | None, Row], list[str]] = defaultdict(list)
    for name, command in commands():
        for one in command.params:
            if one.param_type_name == "option":
                takers[one.rich_help_panel, _flag_row(one, typer.Context(command))].append(name)
    lists = defaultdict(list)
    for (panel, row), names in takers.items():
        first, *others = dict.fromkeys(name.split()[0] for name in names)
        if panel:
            lists[f"{panel} flags"].append(row)
        elif others:
            lists["Common flags"].append(_taken_by(row, [first, *others]))
        else:
            lists[f"harness {first}"].append(_taken_by(row, [name.partition(" ")[2] for name in names]))
    return dict(lists)


def _taken_by(row: Row, names: Iterable[str]) -> Row:
    which = ", ".join(f"`{name}`" for name in names if name)
    return row._replace(name=f"{row.name} ({which})") if which else row


def _flag_row(parameter: Any, context: typer.Context) -> Row:
    default = "" if parameter.default is None or parameter.default is False else f"`{parameter.default}`"
    return _row(spelling(parameter, context), parameter.help, default, is_required=parameter.required)


def _key_rows(model: type[BaseModel], prefix: str = "") -> Iterator[Row]:
    for key, field in sorted(model.model_fields.items(), key=lambda item: not item[1].is_required()):
        inner = [one for one in _models_in(field.annotation) if not _has_a_list(one)]
        if field.description or not inner:
            # `system.file` is required only in one form of `system`.
            is_required = field.is_required() and not prefix
            default = "" if field.is_required() else _key_default(field.default)
            yield _row(prefix + key, field.description, default, is_required=is_required)
        for one in inner:
            yield from _key_rows(one, f"{prefix}{key}.")


def _has_a_list(model: type[BaseModel]) -> bool:
    """Whether its keys are all in some list, as a toolset's `flows` are in that of the suite's."""
    return any(issubclass(one, model) for one in _KEY_LISTS)


def _key_default(value: Any) -> str:
    if isinstance(value, BaseModel):
        value = value.model_dump(exclude_defaults=True)
    return f"`{json.dumps(value)}`" if value else ""


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for part in get_args(annotation):
        yield from _models_in(part)


def _row(name: str, description: str | None, default: str, *, is_required: bool) -> Row:
    if not description:
        raise SystemExit(f"Give {name} a help text or a docstring.")
    meaning, _, worded = " ".join(description.split()).partition("Default: ")
    meaning = meaning.strip().replace(" Repeat it for several.", " Repeatable.")
    return Row(f"`{name}`" + " (required)" * is_required, meaning, worded.removesuffix(".") or default)


def _listed(rows: Iterable[Row]) -> str:
    lines = (
        f"- {name}: {meaning}" + f" Default: {default}." * bool(default) for name, meaning, default in rows
    )
    return "\n".join(map(_with_flags_as_code, lines))


def _with_flags_as_code(text: str) -> str:
    return re.sub(r"`[^`]*`|(--[a-z-]+)", lambda found: f"`{found[1]}`" if found[1] else found[0], text)


if __name__ == "__main__":
    for page, text in stale_pages().items():
        page.write_text(text, encoding="utf-8")
        print(f"Rewrote {page}")
