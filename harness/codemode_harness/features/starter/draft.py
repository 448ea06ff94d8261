"""Drafts a starter suite's files. Nothing is written here, so a faulty input leaves nothing behind."""

import asyncio
import json
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from codemode_harness.errors import UsageError
from codemode_harness.features.starter.logs import as_a_table, check_is_no_log, is_traces
from codemode_harness.features.starter.questions import TableTasks, TaskEntry, table_tasks
from codemode_harness.features.starter.sources import InitInputs, ToolChoices, data_keys, tool_keys, wire
from codemode_harness.features.starter.traffic import draw_sample
from codemode_tasks.errors import SuiteError
from codemode_tasks.redaction import holds_a_key
from codemode_tasks.suites import task_file
from codemode_tasks.suites.sources import build_toolset
from codemode_tasks.suites.spec import SuiteSpec
from codemode_tasks.suites.yaml_file import MAX_BYTES
from codemode_tasks.tables.database import Database
from codemode_tasks.tables.table import TableFile
from codemode_tasks.tool import Tool
from codemode_tasks.user_files import validate

SUITE = "suite.yaml"
_SCHEMA = "suite.schema.json"
_TASK_FILE = "tasks.jsonl"
TRACED_TASKS = 60
_MOST_INLINE = 500_000
"""The characters of tasks that go in the suite file itself. YAML is slow to read."""

_SAMPLE = Path(__file__).parent / "sample"
_ON_TABLES = "These were made from the columns. Replace them with what your users ask."
_ON_OWN_TOOLS = "These were made from the columns. Keep those that your tools can answer, and add your own."
_PLACEHOLDER = "This one only shows that the suite runs. Replace it with real questions and their answers."
_FROM_TRACES = "They are your users' own, and need no answers: a review judges where the modes disagree."
_ON_TURNS = (
    "A recorded follow-up may not fit another agent's reply. So the conversations choose a mode only with "
    "--user-model; sent word for word, they give costs alone."
)
_PERSONAL = "The tasks and the prompt may hold personal data. Read them before you run or share them."
_HOLDS_A_KEY = (
    "The suite holds a key that you typed. Move it to `env` or `headers`, as ${NAME}, before you share it."
)


@dataclass(frozen=True)
class Draft:
    """A starter suite's files, and what to tell the user about them."""

    files: dict[str, str]
    task_count: int
    advice: str
    has_plans: bool
    notes: list[str]
    """What the user must decide about the tools."""
    has_answers: bool = True
    has_turns: bool = False


def draft_suite(given: InitInputs, folder: Path) -> Draft:
    given = replace(given, files=[file for file in given.files if file not in given.tables])
    if traces := [file for file in given.data_files if file not in given.tables and is_traces(file)]:
        others = [file for file in given.files if file not in traces]
        return _draft_from_traces(traces, replace(given, files=others), folder)
    if given.tasks is not None or given.seed is not None or given.prices:
        raise UsageError("--tasks, --seed and --price go with traces. Give a trace file, or drop them.")
    tools = tool_keys(given, folder)
    if not given.data_files and not tools:
        samples = sorted(_SAMPLE.glob("*.csv"))
        copies = {sample.name: sample.read_text(encoding="utf-8") for sample in samples}
        return _draft("sample", data_keys(samples, given.settings, _SAMPLE), _SAMPLE, copies, given)
    data = data_keys(given.data_files, given.settings, folder)
    return _draft(_name([*given.files, *given.tables], folder), data | tools, folder, {}, given)


def _name(files: Sequence[Path], folder: Path) -> str:
    return (files[0].stem.lstrip(".") if len(files) == 1 else folder.resolve().name) or "suite"


def _draft_from_traces(traces: Sequence[Path], given: InitInputs, folder: Path) -> Draft:
    """Draft from the users' turns. The traces' answers are no keys, and their results no tools."""
    keys = data_keys(given.data_files, given.settings, folder)
    keys |= tool_keys(given, folder)
    tools = _list_tools(keys, folder)
    sample = draw_sample(traces, given.tasks or TRACED_TASKS, given.seed or 0, given.prices)
    wiring = wire(sample.tools, tools, has_tables=bool(keys))
    system = {"system": sample.system} if sample.system else {}
    head = {"name": _name(traces, folder)} | keys | system
    files = _sampled_files(head, [*wiring.lines, _dump({"traffic": sample.traffic})], sample.tasks)
    notes = [*sample.notes, *wiring.notes, _PERSONAL, *[_HOLDS_A_KEY] * holds_a_key(given.typed)]
    has_turns = any("turns" in task for task in sample.tasks)
    notes += [_ON_TURNS] * has_turns
    if not sample.tools:
        notes.append(f"{traces[0].name} was read as traces. {as_a_table(traces[0])}")
    return Draft(files, len(sample.tasks), _FROM_TRACES, False, notes, has_answers=False, has_turns=has_turns)


def _sampled_files(keys: dict[str, Any], lines: Sequence[str], tasks: Sequence[Any]) -> dict[str, str]:
    """The suite with its tasks in it or, if they are too many to read through, in a file beside it."""
    rows = "".join(json.dumps(task, ensure_ascii=False) + "\n" for task in tasks)
    if len(rows.encode()) > task_file.MAX_BYTES:
        raise UsageError(
            f"The tasks would pass {task_file.MAX_BYTES // 10**6} MB. Ask for fewer, with --tasks."
        )
    if len(rows) <= _MOST_INLINE:
        files = _files(keys, lines, _FROM_TRACES, tasks)
        if len(files[SUITE].encode()) <= MAX_BYTES:
            return files
    files = _files(keys, lines, _FROM_TRACES, _TASK_FILE) | {_TASK_FILE: rows}
    if len(files[SUITE].encode()) > MAX_BYTES:
        raise UsageError(
            f"The traces' system prompt and tool names would take the suite past {MAX_BYTES // 10**6} MB. "
            "Shorten the prompt in the traces."
        )
    return files


def _draft(name: str, keys: dict[str, Any], folder: Path, copies: dict[str, str], given: InitInputs) -> Draft:
    tasks, shortfall = _tasks_from_data(keys, folder, given.tables)
    tools = _list_tools(keys, folder)
    advice, chosen = _ON_TABLES, ToolChoices(tools or ())
    if tools is not None:
        advice = _ON_OWN_TOOLS if tasks else _PLACEHOLDER
        # The plans call the built-in table tools, which this suite doesn't have.
        tasks = [{k: v for k, v in task.items() if k != "plan"} for task in tasks]
        tasks = tasks or [_placeholder(chosen.usable)]
    files = _files({"name": name} | keys, chosen.lines(), advice, tasks) | copies
    notes = [*shortfall, *chosen.notes(), *[_HOLDS_A_KEY] * holds_a_key(given.typed)]
    return Draft(files, len(tasks), advice, tools is None, notes)


def _files(
    keys: dict[str, Any], on_tools: Iterable[str], advice: str, tasks: Sequence[Any] | str
) -> dict[str, str]:
    parts = [f"# yaml-language-server: $schema={_SCHEMA}\n", _dump(keys), *on_tools]
    parts += [f"# {advice}\n", _dump({"tasks": tasks})]
    return {SUITE: "".join(parts), _SCHEMA: json.dumps(SuiteSpec.model_json_schema(), indent=2) + "\n"}


def _tasks_from_data(keys: dict[str, Any], folder: Path, known_tables: Sequence[Path]) -> TableTasks:
    entries = keys.get("tables", {})
    files = {name: validate(TableFile, entry, f"--set {name}") for name, entry in entries.items()}
    try:
        if "database" in keys:
            database = Database.open(folder / keys["database"])
        elif files:
            database = Database.from_files(files, folder)
        else:
            return TableTasks([], [])
        with closing(database):
            for name in database.names:
                file = Path(
                    os.path.relpath(folder.resolve() / (files[name].path if files else keys["database"]))
                )
                if not any(map(file.samefile, known_tables)):
                    place = file.name if files else f"Table {name!r} of {file.name}"
                    check_is_no_log(database.table(name), place, file)
            return table_tasks(database)
    except SuiteError as error:
        if "`" not in str(error):
            raise
        raise SuiteError(f"{error} With init, add --set 'TABLE.setting: value'.") from None


def _list_tools(keys: dict[str, Any], folder: Path) -> tuple[Tool, ...] | None:
    async def listed() -> tuple[Tool, ...]:
        spec = validate(SuiteSpec, {"tools": keys["tools"]}, "init")
        async with build_toolset(spec, folder, None) as toolset:
            return toolset.tools

    return asyncio.run(listed()) if "tools" in keys else None


def _placeholder(tools: Sequence[Tool]) -> TaskEntry:
    """A task that only shows the suite runs. Calling a tool for a real answer could change something."""
    if not tools:
        raise UsageError("There are no tools. Give a file or a server that has some.")
    tool = min(tools, key=lambda t: (t.may_write, not t.name.isidentifier(), not t.description))
    summary = tool.description.strip().partition("\n")[0] or tool.name.replace("_", " ")
    question = f'What is the name of the tool that does this: "{summary}"?'
    return {"id": "placeholder", "kind": "placeholder", "question": question, "answer": tool.name}


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    # YAML takes these three for line breaks, unless they are escaped.
    style = '"' if re.search("[\x85\u2028\u2029]", text) else "|" if "\n" in text else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", str(text), style=style)


_Dumper.add_representer(str, _text)
_Dumper.add_multi_representer(str, _text)


def _dump(keys: dict[str, Any]) -> str:
    return yaml.dump(keys, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10_000)
