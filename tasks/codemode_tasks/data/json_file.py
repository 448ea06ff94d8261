"""Reads JSON and JSON Lines."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from codemode_tasks.data.grid import Grid, check_size, collect
from codemode_tasks.errors import SuiteError, suggestion

Objects = Iterable[tuple[int, dict[str, Any]]]


def json_lines(name: str, lines: Iterable[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(lines, start=1):
        if line.strip():
            value = _parse(name, line, number)
            if not isinstance(value, dict):
                raise SuiteError(f'{name} line {number} is no object. Write one {{"key": value}} a line.')
            yield number, value


def json_list(name: str, text: str, key: str | None) -> Objects:
    """The objects of a top-level list, or of the one list that a top-level object wraps."""
    value = _parse(name, text, None)
    if isinstance(value, dict):
        lists = [k for k, v in value.items() if isinstance(v, list) and v and isinstance(v[0], dict)]
        if key is not None and key not in value:
            raise SuiteError(f"{name} has no key {key!r} for `sheet`. {suggestion(key, lists)}")
        if key is None and len(lists) > 1:
            raise SuiteError(f"{name} holds several lists: {', '.join(lists)}. Name one with `sheet`.")
        if key is not None or lists:
            value = value[lists[0] if key is None else key]
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise SuiteError(f'{name} is no list of objects. Write one object a row: [{{"id": 1}}, {{"id": 2}}].')
    return enumerate(value, start=1)


def object_grid(source: str, unit: str, objects: Objects) -> Grid:
    """A key that an object lacks is null there, and {"a": {"b": 1}} makes the column a_b."""
    grid = collect(source, unit, [], [])
    positions: dict[str, int] = {}
    for count, (number, item) in enumerate(objects):
        grid.numbers.append(number)
        for name, cell in _flattened(item, ""):
            position = positions.setdefault(name.casefold(), len(positions))
            if position == len(grid.columns):
                grid.names.append(name)
                grid.columns.append([None] * count)
            if len(grid.columns[position]) > count:
                raise SuiteError(f"{grid.place(count)}: two keys make the column {name!r}. Rename one.")
            grid.columns[position].append(None if cell != cell else cell)  # NaN is how Python writes a gap.
        for column in grid.columns:
            if len(column) == count:
                column.append(None)
        check_size(source, rows=count + 1, columns=len(positions))
    if not grid.names:
        raise SuiteError(f"{source} has no rows, so its columns are unknown. Add one.")
    return grid


def _flattened(item: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in item.items():
        name = prefix + (" ".join(key.split()) or "unnamed")
        if isinstance(value, dict):
            yield from _flattened(value, f"{name}_")
        else:
            yield name, value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    item = dict(pairs)
    if len(item) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key {next(k for k in keys if keys.count(k) > 1)!r} is in one object twice")
    return item


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


def _parse(name: str, text: str, line: int | None) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        fix = "Check its quotes and commas; JSON has no comments."
        if line is not None:
            fix = "Each line must be one whole JSON object."
        elif error.msg == "Extra data":
            fix = "If it has one object a line, name it .jsonl."
        raise SuiteError(
            f"{name} line {line or error.lineno} isn't valid JSON: {error.msg} (column {error.colno}). {fix}"
        ) from None
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise SuiteError(f"{name}{f' line {line}' if line else ''}: {cause}. Mend the file.") from None
