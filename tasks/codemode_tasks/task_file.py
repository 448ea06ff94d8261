"""Reads tasks, or the lab's requests, from a CSV, TSV or JSON Lines file."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from codemode_tasks.data.delimited import find_separator, split_lines, text_lines
from codemode_tasks.data.grid import is_blank
from codemode_tasks.data.json_file import json_lines, json_list
from codemode_tasks.data.layout import filled_rows
from codemode_tasks.data.numbers import parse_number
from codemode_tasks.data.user_file import check_file
from codemode_tasks.errors import SuiteError
from codemode_tasks.yaml_file import as_typed

MAX_BYTES = 20_000_000

Entry = tuple[str, dict[str, Any]]
"""A task's place in its file, and its keys."""

_FIX = "Save it as UTF-8."
_BARE_NUMBER = re.compile(r"[-+]?[0-9]*\.?[0-9]*(?:[eE][-+]?[0-9]+)?")


def read_tasks(path: Path) -> list[Entry]:
    check_file(path, MAX_BYTES)
    name, lines = path.name, text_lines(path, "utf-8", _FIX)
    match path.suffix.lower():
        case ".csv" | ".tsv" | ".txt":
            tasks = list(_from_rows(path))
        case ".jsonl" | ".ndjson":
            tasks = [_entry(f"{name} line {n}", task.items()) for n, task in json_lines(name, lines)]
        case ".json":
            objects = json_list(name, "".join(lines), None)
            tasks = [_entry(f"{name} record {n}", task.items()) for n, task in objects]
        case _:
            raise SuiteError(f"{name} is no task file. Save the tasks as .csv, .tsv, .jsonl or .json.")
    if not tasks:
        raise SuiteError(f"{name} has no tasks. Add one, with a question and what is expected.")
    return tasks


def _entry(place: str, pairs: Iterable[tuple[str, Any]]) -> Entry:
    task: dict[str, Any] = {}
    for name, value in pairs:
        key = "_".join(name.lower().split())
        if key in task:
            raise SuiteError(f"{place}: {key!r} is given twice. Remove one.")
        task[key] = value.strip() if isinstance(value, str) else value
    return place, {key: value for key, value in task.items() if not is_blank(value)}


def _from_rows(path: Path) -> Iterator[Entry]:
    separator = find_separator(text_lines(path, "utf-8", _FIX))
    rows = filled_rows(split_lines(path.name, text_lines(path, "utf-8", _FIX), separator))
    number, header = next(rows, (1, ["question"]))
    if "question" not in (name.strip().lower() for name in header):
        raise SuiteError(
            f"{path.name} line {number} has no column `question`: {header[0][:60]!r}. "
            "The first line must name the columns, such as question."
        )
    body = [(number, cells) for number, cells in rows if cells != header]
    usual = max(len(header), min((len(cells) for _, cells in body), default=0))
    for number, cells in body:
        place = f"{path.name} line {number}"
        names = [*header, *[""] * (len(cells) - len(header))]
        pairs = list(zip(names, cells, strict=False))
        if stray := [cell for name, cell in pairs if is_blank(name) and not is_blank(cell)]:
            raise SuiteError(
                f"{place}: {stray[0][:40]!r} is under no column name. "
                f"Put quotes around each cell that holds {separator!r}."
            )
        if len(cells) > usual:
            raise SuiteError(
                f"{place} has more cells than the others. Quote each cell that holds {separator!r}."
            )
        _, task = _entry(place, [(name, cell) for name, cell in pairs if not is_blank(name)])
        for key in task.keys() & {"answer", "tolerance", "state"}:
            task[key] = _value(f"{place}, {key}", task[key], separator)
        if "ordered" in task:
            task["ordered"] = as_typed(task["ordered"].lower())
        yield place, task


def _value(place: str, cell: str, separator: str) -> Any:
    if cell.startswith(("[", "{")) or re.fullmatch(r'"[^"]*"', cell):
        try:
            return json.loads(cell, parse_float=as_typed)
        except (ValueError, RecursionError):
            raise SuiteError(
                f'{place}: {cell[:60]!r} isn\'t valid JSON. Write a list as ["a", "b"], and a text that '
                "starts with a bracket inside double quotes."
            ) from None
    written = parse_number(cell)
    if written is None:
        return as_typed(cell)
    values = dict.fromkeys(written.readings.values())
    if not _BARE_NUMBER.fullmatch(cell):
        raise SuiteError(
            f"{place}: {cell!r} could be a number or a text. Write a number plainly "
            f'({" or ".join(map(str, values))}), a list as [1, 2], or a text inside double quotes: "{cell}".'
        )
    if len(values) > 1 and separator == ";":
        raise SuiteError(
            f"{place}: in a file with semicolons, {cell} may mean {cell.replace('.', '')}. "
            "Remove the dot, or save the file with commas between its cells."
        )
    return as_typed(cell)
