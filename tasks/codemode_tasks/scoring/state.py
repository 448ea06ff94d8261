"""Judge the final state of a task's tools."""

import re
from decimal import Decimal
from typing import Any

from codemode_tasks.scoring.numbers import is_close
from codemode_tasks.scoring.pairing import pair_up
from codemode_tasks.suite import Task


def same_state(actual: Any, expected: Any, task: Task) -> bool:
    """Equal JSON, with the task's rule for the order of lists. Whole numbers, which may be ids, are exact."""

    def same(one: Any, other: Any) -> bool:
        return same_state(one, other, task)

    if isinstance(actual, dict) and isinstance(expected, dict):
        return actual.keys() == expected.keys() and all(same(actual[key], expected[key]) for key in actual)
    if isinstance(actual, list) and isinstance(expected, list):
        return pair_up(actual, expected, same, ordered=task.ordered)
    if type(actual) in (int, float) and isinstance(expected, str) and re.fullmatch(r"-?\d+\.\d+", expected):
        expected = float(expected)  # YAML keeps 19.90 as it was typed.
    if {type(actual), type(expected)} in ({float}, {int, float}):
        return is_close(Decimal(str(actual)), expected, task.tolerance)
    return isinstance(actual, bool) == isinstance(expected, bool) and bool(actual == expected)
