"""Drafts a starter suite's files. Nothing is written here, so a faulty input leaves nothing behind."""

import asyncio
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from codemode_harness.errors import UsageError
from codemode_harness.features.starter.questions import Entry, TableTasks, table_tasks
from codemode_harness.features.starter.sources import Given, data_keys, source_kind, tool_keys
from codemode_harness.features.starter.traced import read_traced, sampled_tasks
from codemode_harness.features.traces.reading import is_trace_file
from codemode_harness.words import counted
from codemode_tasks.errors import SuiteError
from codemode_tasks.redaction import holds_a_key
from codemode_tasks.suites.sources import build_toolset
from codemode_tasks.suites.spec import SuiteSpec
from codemode_tasks.suites.yaml_file import MAX_BYTES
from codemode_tasks.tables.database import Database
from codemode_tasks.tables.files import TableFile
from codemode_tasks.tool import Tool
from codemode_tasks.user_files import validate


class ToolChoices:
    def __init__(self, tools: Sequence[Tool], *, is_a_part: bool = False) -> None:
        """`is_a_part`: the sources have other tools too, which `allow` is to leave out."""
        self._is_a_part = is_a_part
        self._faults = [tool.fault for tool in tools if tool.fault]
        self.usable = [tool for tool in tools if not tool.fault]
        python = [tool for tool in self.usable if tool.origin and tool.origin.kind == "python"]
        self._named_as_reading = [tool.name for tool in python if not tool.is_undeclared]
        self._undeclared = [tool.name for tool in python if tool.is_undeclared]
        self._writing = [tool.name for tool in self.usable if tool.may_write]
        silent = [(one.name, one.origin.kind) for one in self.usable if one.origin and not one.origin.label]
        self._unsure = [name for name, kind in silent if kind == "mcp"]
        self._has_python = bool(python)

    def lines(self) -> Iterator[str]:
        """For the suite file. Only a function with a reading name is drafted as safe to run."""
        if self._has_python:
            yield "# The functions were sorted by their names alone. Check both lists.\n"
            yield f"reads: {json.dumps(self._named_as_reading)}\n"
            yield f"writes:\n  tools: {json.dumps(self._undeclared)}\n"
        if self._unsure:
            yield "# These have no label, so they count as writing. Keep the ones that only read.\n"
            yield f"# reads: {json.dumps([*self._named_as_reading, *self._unsure])}\n"
        if self._faults or self._is_a_part:
            reading = [tool.name for tool in self.usable if tool.name not in self._writing]
            yield f"# A tool that isn't named here is left out.\nallow: {json.dumps(reading)}\n"
        if self._writing and not self._faults:
            yield "# Tools that may write are left out until they are named here.\n"
            yield f"# allow: {json.dumps([tool.name for tool in self.usable])}\n"

    def notes(self) -> Iterator[str]:
        if self._writing:
            yield f"Left out until `allow` names them, since they may write: {', '.join(self._writing)}."
        if self._unsure:
            unsure = ", ".join(self._unsure)
            yield f"No label says whether these write: {unsure}. Name those that don't in `reads`."
        if self._has_python:
            yield "`reads` and `writes` go by the functions' names. Check them, since a read really runs."
        yield from (f"Left out, since it can't be used: {fault}" for fault in self._faults)


_SHOWN = 20
_CLIENTS_PREFIX = re.compile(r"mcp__.+?__")
_ADD_A_SOURCE = "Add a source, such as `tools: {config: .mcp.json}` or `tools: {python: tools.py}`."


class Wiring(NamedTuple):
    lines: list[str]
    """For the suite file."""
    notes: list[str]


def wire(traced: Sequence[str], tools: Sequence[Tool] | None, *, has_tables: bool) -> Wiring:
    """`tools` is None where no source was given."""
    if tools is None:
        return _unwired(traced, has_tables=has_tables)
    matches = {name: _named(name, tools) for name in traced}
    had = [name for name, found in matches.items() if found]
    lacking = [name for name, found in matches.items() if not found]
    wanted = {tool.name for found in matches.values() for tool in found}
    # With no match, the names say nothing of which tools the agent had.
    kept = [tool for tool in tools if tool.name in wanted or not wanted]
    others = [tool.name for tool in tools if wanted and tool.name not in wanted]
    chosen = ToolChoices(kept, is_a_part=bool(others))
    said = {
        "Of the traces' tools, your sources have": had,
        "The traces name these too, and your sources lack them": lacking,
        "Left out, since the traces never name them": others,
    }
    lines = [f"# Still to wire up: {json.dumps(lacking)}\n"] * bool(lacking)
    notes = [f"{what}: {_some(names)}." for what, names in said.items() if names]
    return Wiring([*lines, *chosen.lines()], [*notes, *chosen.notes()])


def _unwired(traced: Sequence[str], *, has_tables: bool) -> Wiring:
    lines = [f"# The tools to wire up: {json.dumps(list(traced))}\n"] * bool(traced)
    notes = [f"The tools to wire up: {_some(traced)}." if traced else "The traces name no tool."]
    if has_tables:
        return Wiring(lines, [*notes, f"Until then, the built-in table tools stand in. {_ADD_A_SOURCE}"])
    return Wiring([*lines, f"# {_ADD_A_SOURCE}\n"], [*notes, f"It can't run without them. {_ADD_A_SOURCE}"])


def _named(traced: str, tools: Sequence[Tool]) -> list[Tool]:
    """A client may put its server's name in front of a tool's, and so may a suite with several sources."""
    bare = _CLIENTS_PREFIX.sub("", traced, count=1)
    exact = [tool for tool in tools if tool.name == traced]
    return exact or [tool for tool in tools if bare == (tool.origin.name if tool.origin else tool.name)]


def _some(names: Sequence[str]) -> str:
    shown = ", ".join(" ".join(name.split())[:80] for name in names[:_SHOWN])
    return shown + f" and {len(names) - _SHOWN:,} more" * (len(names) > _SHOWN)


SUITE = "suite.yaml"
SCHEMA = "suite.schema.json"
TRACED_TASKS = 60

_SAMPLE = Path(__file__).parent / "sample"
_ON_TABLES = "These were made from the columns. Replace them with what your users ask."
_ON_OWN_TOOLS = "These were made from the columns. Keep those that your tools can answer, and add your own."
_PLACEHOLDER = "This one only shows that the suite runs. Replace it with real questions and their answers."
_FROM_TRACES = "They are your users' questions, and need no answers: you judge where the modes disagree."
_PERSONAL = "The questions and the prompt may hold personal data. Read them before you run or share them."
_HOLDS_A_KEY = (
    "The suite holds a key that you typed. Move it to `env` or `headers`, as ${NAME}, before you share it."
)


@dataclass(frozen=True)
class Draft:
    files: dict[str, str]
    task_count: int
    advice: str
    has_plans: bool
    notes: list[str]
    """What the user must decide about the tools."""
    has_answers: bool = True


def draft_suite(given: Given, folder: Path) -> Draft:
    if traces := [file for file in given.files if is_trace_file(file)]:
        others = [file for file in given.files if file not in traces]
        return _draft_from_traces(traces, replace(given, files=others), folder)
    if given.tasks is not None or given.seed is not None:
        raise UsageError("--tasks and --seed choose questions from traces. Give a trace file, or drop them.")
    tools = tool_keys(given, folder)
    if not given.files and not tools:
        samples = sorted(_SAMPLE.glob("*.csv"))
        copies = {sample.name: sample.read_text(encoding="utf-8") for sample in samples}
        return _draft("sample", data_keys(samples, given.settings, _SAMPLE), _SAMPLE, copies)
    data = data_keys([file for file in given.files if not source_kind(file)], given.settings, folder)
    name = given.files[0].stem.lstrip(".") if len(given.files) == 1 else folder.resolve().name
    return _draft(name or "suite", data | tools, folder, {}, given.typed)


def _draft_from_traces(traces: Sequence[Path], given: Given, folder: Path) -> Draft:
    """Recorded answers are no keys, and recorded results no tools: another mode makes other calls."""
    keys = data_keys([file for file in given.files if not source_kind(file)], given.settings, folder)
    keys |= tool_keys(given, folder)
    tools = asyncio.run(_list_tools(keys["tools"], folder)) if "tools" in keys else None
    traced = read_traced(traces)
    tasks = sampled_tasks(traced.forms, given.tasks or TRACED_TASKS, given.seed or 0)
    wiring = wire(traced.tools, tools, has_tables=bool(keys))
    name = traces[0].stem.lstrip(".") if len(traces) == 1 else folder.resolve().name
    system = {"system": traced.system} if traced.system else {}
    files = _files({"name": name or "suite"} | keys | system, wiring.lines, _FROM_TRACES, tasks)
    if len(files[SUITE].encode()) > MAX_BYTES:
        raise UsageError(
            f"The suite would pass {MAX_BYTES // 10**6} MB. Ask for fewer questions, with --tasks."
        )
    templates = counted(len({task["template"] for task in tasks}), "template")
    notes = [f"They are of {templates}, drawn from {counted(len(traced.forms), 'distinct question')}."]
    notes += [*traced.notes, *wiring.notes, _PERSONAL, *[_HOLDS_A_KEY] * holds_a_key(given.typed)]
    return Draft(files, len(tasks), _FROM_TRACES, False, notes, has_answers=False)


def _draft(
    name: str, keys: dict[str, Any], folder: Path, copies: dict[str, str], typed: Sequence[str] = ()
) -> Draft:
    tasks, shortfall = _tasks_from_data(keys, folder)
    tools = asyncio.run(_list_tools(keys["tools"], folder)) if "tools" in keys else None
    advice, chosen = _ON_TABLES, ToolChoices(tools or ())
    if tools is not None:
        advice = _ON_OWN_TOOLS if tasks else _PLACEHOLDER
        # The plans call the built-in table tools, which this suite doesn't have.
        tasks = [{k: v for k, v in task.items() if k != "plan"} for task in tasks]
        tasks = tasks or [_placeholder(chosen.usable)]
    files = _files({"name": name} | keys, chosen.lines(), advice, tasks) | copies
    notes = [*shortfall, *chosen.notes(), *[_HOLDS_A_KEY] * holds_a_key(typed)]
    return Draft(files, len(tasks), advice, tools is None, notes)


def _files(
    keys: dict[str, Any], on_tools: Iterable[str], advice: str, tasks: Sequence[Any]
) -> dict[str, str]:
    parts = [f"# yaml-language-server: $schema={SCHEMA}\n", _dump(keys), *on_tools]
    parts += [f"# {advice}\n", _dump({"tasks": tasks})]
    return {SUITE: "".join(parts), SCHEMA: json.dumps(SuiteSpec.model_json_schema(), indent=2) + "\n"}


def _tasks_from_data(keys: dict[str, Any], folder: Path) -> TableTasks:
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
            return table_tasks(database)
    except SuiteError as error:
        if "`" not in str(error):
            raise
        raise SuiteError(f"{error} With init, add --set 'TABLE.setting: value'.") from None


async def _list_tools(sources: Any, folder: Path) -> tuple[Tool, ...]:
    async with build_toolset(validate(SuiteSpec, {"tools": sources}, "init"), folder, None) as toolset:
        return toolset.tools


def _placeholder(tools: Sequence[Tool]) -> Entry:
    """A real task needs a known answer, and calling a user's tool to get one could change something."""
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
