"""What every mode is told of a suite's tables."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable

from codemode_tasks.data.database import Database
from codemode_tasks.data.table import Cell, Column

LISTED_VALUES = 8
_SHORT_VALUE = 24
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:([ T])\d\d:\d\d:\d\d)?")


def describe_tables(database: Database, hidden: Collection[str] = ()) -> str:
    """Names, types, date formats and small sets of values. No count is given, since it may be an answer."""
    lines = ["Tables:"]
    for name in database.names:
        table = database.table(name)
        columns = [
            f"{column.name}: {_describe(column, (row[at] for row in table.rows))}"
            for at, column in enumerate(table.columns)
            if column.name.casefold() not in hidden
        ]
        lines.append(f"{name}({', '.join(columns)})")
    return "\n".join(lines)


def _describe(column: Column, cells: Iterable[Cell]) -> str:
    if column.type != "text":
        return column.type
    counts: Counter[str] = Counter()
    for cell in cells:
        if cell is not None:
            counts[str(cell)] += 1
            if len(counts) > LISTED_VALUES:
                break
    dates = [_DATE.fullmatch(text) for text in counts]
    if dates and dates[0] and all(dates):
        return f"text YYYY-MM-DD{dates[0][1]}hh:mm:ss" if dates[0][1] else "text YYYY-MM-DD"
    # Values that repeat are categories; ones that don't, such as names, are data.
    is_category = 0 < len(counts) <= LISTED_VALUES and counts.total() >= 3 * len(counts)
    if is_category and max(map(len, counts)) <= _SHORT_VALUE:
        return "|".join(json.dumps(text, ensure_ascii=False) for text in sorted(counts))
    return "text"
