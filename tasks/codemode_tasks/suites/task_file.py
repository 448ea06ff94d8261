"""Reads tasks or the lab's requests from a CSV, TSV or JSON file, and finds keys spoilt by a spreadsheet."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from codemode_tasks.errors import SuiteError
from codemode_tasks.scoring.moments import as_moment
from codemode_tasks.suites.yaml_file import Unquoted, as_typed
from codemode_tasks.tables.formats import find_separator, json_lines, json_list, split_lines
from codemode_tasks.tables.layout import filled_rows
from codemode_tasks.tables.notation import parse_date, parse_number
from codemode_tasks.tables.table import is_blank
from codemode_tasks.user_files import check_file, lines_from_start, open_text

MAX_BYTES = 20_000_000

Entry = tuple[str, dict[str, Any]]
"""A task's place in its file, and its keys."""

_BARE_NUMBER = re.compile(r"[-+]?[0-9]*\.?[0-9]*(?:[eE][-+]?[0-9]+)?")

_DAY_ZERO = datetime(1899, 12, 30)
_SERIALS = (10_000, 80_000)
"""The days of 1927 to 2119. A smaller number may be a year."""
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)"
_REWRITTEN = {
    rf"\d\d?-{_MONTH}|{_MONTH}-\d\d": "is part of a date, as a spreadsheet shows it. Write the whole value",
    r"#(?:N/A|NV|[A-Z/0]+[!?]|#{2,})|Err:\d{3}|NaN|nan|-?inf": "is a formula's error. Write the value",
    r'=(?:[A-Z.]+\(|").*': "is a spreadsheet's formula. Write its value",
    "WAHR|FALSCH|VRAI|FAUX|VERDADERO|FALSO|ONWAAR|WAAR": "is a spreadsheet's word. Write true or false",
}
# The date must be the very thing asked for, which it isn't in "Which order has the latest date?"
_ASKS_FOR_A_DATE = re.compile(
    r"""(?:^|[.,:;?]\s+)(?:(?:by|since|until)\ )?when(?:'s|\ (?:is|are|was|were|did|does|do|will|has|must))\b
    |(?:^|\b(?:what(?:'s|\ is|\ was)?|which|give(?:\ me)?|tell\ me|state|find|return)\ )(?:the\ )?
    (?:(?!(?:the|a|an|of|on|by|in|to|at|for|per|with|has|had|is|was|that|this|each)\ )[\w'#-]+\ ){0,4}
    (?:date|day|deadline|birthday|timestamp)
    (?=\s*(?:[.,?]|$)|\ (?:of|for|on|and|is|was|were|did|does|do|will|has|had|with|when|that)\b)""",
    re.IGNORECASE | re.VERBOSE,
)
_SHORTENED = re.compile(r"-?\d(?:\.\d+)?E[-+]\d\d")
_ASKS_FOR_A_TIME = re.compile(r"(?i)\bwhat time\b")
_ASKS_FOR_AN_AMOUNT = re.compile(r"(?i)\bhow (?:many|much|long)\b")


def read_tasks(path: Path) -> list[Entry]:
    check_file(path, MAX_BYTES)
    name, suffix = path.name, path.suffix.lower()
    if suffix not in (".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".json"):
        raise SuiteError(f"{name} is no task file. Save the tasks as .csv, .tsv, .jsonl or .json.")
    with open_text(path, encoding="utf-8") as file:
        lines = lines_from_start(file)
        if suffix in (".jsonl", ".ndjson"):
            tasks = [_entry(f"{name} line {n}", task.items()) for n, task in json_lines(name, lines)]
        elif suffix == ".json":
            objects = json_list(name, "".join(lines), None)
            tasks = [_entry(f"{name} record {n}", task.items()) for n, task in objects]
        else:
            separator = find_separator(lines)
            tasks = list(_from_rows(name, lines_from_start(file), separator))
    if not tasks:
        raise SuiteError(f"{name} has no tasks. Add one, with a question and what is expected.")
    return tasks


def key_fault(place: str, task: Mapping[str, Any], said: Iterable[str]) -> str | None:
    """What a spreadsheet has done to the task's key, if anything. A text in quotes is taken as it stands."""
    answer, turns = task.get("answer"), [" ".join(turn.split()) for turn in said]
    if "recorded" not in task and re.fullmatch(r"(?i)(?:grand )?total:?", " ".join(turns)):
        return f"{place} is a row of totals, and no task. Delete it."
    if not isinstance(answer, Unquoted | int | float):
        return None
    # Any turn may be the one that asks for the key.
    fault = next(
        filter(None, (_fault(str(answer), turn, is_amount="tolerance" in task) for turn in turns)), None
    )
    return fault and (
        f"{place}, answer: {str(answer)[:60]} {fault}. If you mean this very text, put it inside double "
        "quotes. A spreadsheet leaves a column alone once it is formatted as text."
    )


def _entry(place: str, pairs: Iterable[tuple[str, Any]]) -> Entry:
    task: dict[str, Any] = {}
    for name, value in pairs:
        key = "_".join(name.lower().split())
        if key in task:
            raise SuiteError(f"{place}: {key!r} is given twice. Remove one.")
        task[key] = value.strip() if isinstance(value, str) else value
    return place, {key: value for key, value in task.items() if not is_blank(value)}


def _from_rows(source: str, lines: Iterator[str], separator: str) -> Iterator[Entry]:
    rows = filled_rows(split_lines(source, lines, separator))
    number, header = next(rows, (1, ["question"]))
    if not {"question", "turns"} & {name.strip().lower() for name in header}:
        raise SuiteError(
            f"{source} line {number} has no column `question`: {header[0][:60]!r}. The first line must name "
            "the columns, such as question. A conversation goes in one cell under `turns`, as a JSON list."
        )
    body = [(number, cells) for number, cells in rows if cells != header]
    usual = max(len(header), min((len(cells) for _, cells in body), default=0))
    for number, cells in body:
        place = f"{source} line {number}"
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


def _fault(key: str, question: str, *, is_amount: bool) -> str | None:
    if _SHORTENED.fullmatch(key) and not is_amount:
        return "may have lost digits, as a spreadsheet shortens a number. Write them all"
    if re.search("[\uff10-\uff19]", key) and parse_number(plain := unicodedata.normalize("NFKC", key)):
        return f"has full-width digits. Write {plain}"
    wants_a_date = _ASKS_FOR_A_DATE.search(question) and not _ASKS_FOR_AN_AMOUNT.search(question)
    if re.fullmatch(r"\d{1,5}(?:\.\d+)?", key):
        moment = _DAY_ZERO + timedelta(seconds=round(float(key) * 86_400))
        if wants_a_date and _SERIALS[0] <= float(key) < _SERIALS[1]:
            day = str(moment).removesuffix(" 00:00:00")
            return f"looks like a spreadsheet's number for a date. Write the date, probably {day}"
        if 0 < float(key) < 1 and _ASKS_FOR_A_TIME.search(question):
            return f"looks like a spreadsheet's number for a time. Write the time, probably {moment.time()}"
    may_be_a_code = re.fullmatch(r"\d\d?([-.])\d\d?\1\d\d", key) and not wants_a_date
    if (readings := parse_date(key)) and not as_moment(key) and not may_be_a_code:
        days = " or ".join(dict.fromkeys(readings.values()))
        return f"is a date that can be read in more than one way. Write it as {days}"
    return next((fault for form, fault in _REWRITTEN.items() if re.fullmatch(form, key)), None)
