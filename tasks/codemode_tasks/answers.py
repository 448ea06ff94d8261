"""Make a task's expected answer from what its suite typed, or from what its SQL or its plan returned."""

import math
import re
from collections.abc import Callable, ItemsView, KeysView, ValuesView
from typing import Any

from codemode_tasks.data.numbers import parse_number
from codemode_tasks.data.table import Table
from codemode_tasks.errors import SuiteError
from codemode_tasks.suite import Answer
from codemode_tasks.toolsets.arithmetic import tidy
from codemode_tasks.yaml_file import Unquoted

Key = tuple[Answer, tuple[str, ...]]
"""An answer and, if it is a table, its columns' names. A column with no name has an empty one."""

_PLAIN_NUMBER = re.compile(r"-?\d*\.?\d+([eE][-+]?\d+)?")
# Any other expression could give the answer away, as a column's name is shown to the model.
_NAME = re.compile(r"[^\W\d][\w ]*|\w+\((?i:distinct )?(?:\*|[^\W\d][\w.]*)\)")
_COLLECTIONS = (list, tuple, set, range, KeysView, ValuesView, ItemsView)


def typed_answer(answer: Any, tolerance: float | None) -> Key:
    def value(typed: Any) -> Any:
        if not isinstance(typed, str):
            return _value(typed)
        if isinstance(typed, Unquoted) and parse_number(typed) and not _PLAIN_NUMBER.fullmatch(typed):
            raise SuiteError(
                f"the answer {typed} could be a number or a text. Write a number plainly, such as 1234.5, "
                "a list as [1, 2], or a text in quotes."
            )
        # A tolerance says that 19.90 is an amount, and not a version.
        is_amount = tolerance is not None and _PLAIN_NUMBER.fullmatch(typed)
        return float(typed) if is_amount else str(typed)

    return _shaped(answer, value)


def sql_answer(table: Table) -> Key:
    if not table.rows:
        raise SuiteError("the SQL returns no rows; mend it, or write `answer: []` if that is the answer")
    rows = [[_computed(cell) for cell in row] for row in table.rows]
    values = [cell for row in rows for cell in row]
    is_table = len(table.names) > 1
    if (all if is_table else any)(value is None for value in values):
        raise SuiteError("the SQL returns NULL; check its filter's values, or wrap it in coalesce(..., 0)")
    if is_table:
        return rows, tuple(name if _NAME.fullmatch(name) else "" for name in table.names)
    return values[0] if len(values) == 1 else values, ()


def result_as_answer(result: Any) -> Key:
    """A dict is a table of its keys and values."""
    if result is None or (isinstance(result, str) and not result.strip()):
        raise SuiteError(f"its result is {result!r}. End it with the answer's expression.")
    if isinstance(result, dict):
        answer, columns = result_as_answer(result.items())
        return answer, ("key", "value") if columns else ()
    if isinstance(result, _COLLECTIONS):
        items = sorted(result, key=repr) if isinstance(result, set) else result
        result = [list(item) if isinstance(item, tuple) else item for item in items]
    return _shaped(result, _computed)


def _shaped(answer: Any, value: Callable[[Any], Any]) -> Key:
    def cell(given: Any) -> Any:
        return {"any_of": list(map(value, given["any_of"]))} if _is_a_choice(given) else value(given)

    if _is_a_choice(answer):
        keys = [_shaped(option, value) for option in answer["any_of"]]
        return {"any_of": [option for option, _ in keys]}, keys[0][1]
    if not isinstance(answer, list):
        return value(answer), ()
    columns: tuple[str, ...] = ()
    if answer and all(isinstance(row, dict) and not _is_a_choice(row) for row in answer):
        if any(row.keys() != answer[0].keys() for row in answer):
            raise SuiteError("the answer's rows have different keys; give each the same, with null for none")
        columns, answer = tuple(map(str, answer[0])), [[row[key] for key in answer[0]] for row in answer]
    if answer and all(isinstance(row, list) for row in answer):
        widths = {len(row) for row in answer}
        if len(widths) > 1 or widths == {0}:
            raise SuiteError("the answer's rows must all have the same number of cells, and not none")
        if widths != {1}:
            return [list(map(cell, row)) for row in answer], columns or ("",) * widths.pop()
        answer = [only for (only,) in answer]
    if None in answer:
        raise SuiteError("the answer is a list with a null in it; leave that out")
    return list(map(cell, answer)), ()


def _is_a_choice(answer: Any) -> bool:
    if not isinstance(answer, dict) or answer.keys() != {"any_of"}:
        return False
    if not isinstance(answer["any_of"], list) or not answer["any_of"] or None in answer["any_of"]:
        raise SuiteError("`any_of` needs a list of answers, such as {any_of: [NYC, New York]}")
    return True


def _computed(value: Any) -> Any:
    return tidy(value) if isinstance(_value(value), float) else _value(value)


def _value(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and not math.isfinite(value):
        raise SuiteError(f"the answer {value} is no finite number")
    if value is not None and not isinstance(value, str | int | float):
        raise SuiteError(
            f"{str(value)[:60]} is no number or text. An answer is one of those, a list of them, "
            "a list of rows, or {any_of: [...]}."
        )
    return value
