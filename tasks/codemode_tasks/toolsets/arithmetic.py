"""The arithmetic tool, which the built-in toolsets share. A model reads its docstring."""

import math
import operator
from typing import Literal

from codemode_tasks.errors import ToolError

_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def tidy(number: float) -> float:
    """Drop a float's noise, so that 0.1 + 0.2 reads 0.3."""
    return number if isinstance(number, int) else float(f"{number:.15g}")


class Calculator:
    def calculate(self, a: float, op: Literal["+", "-", "*", "/"], b: float) -> float:
        """Do arithmetic on two numbers. Not for lists."""
        try:
            result = _OPERATORS[op](a, b)
            if math.isfinite(result):
                return tidy(result)
        except ZeroDivisionError:
            raise ToolError("Can't divide by 0. Check where b came from.") from None
        except OverflowError:
            pass
        raise ToolError("The result is too large. Use smaller numbers.")
