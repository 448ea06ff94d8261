"""What every mode is told of a suite's tables."""

import json
import re
from collections.abc import Collection

from codemode_tasks.data.database import Database
from codemode_tasks.data.table import Cell, Column

LISTED_VALUES = 8
_SHORT_VALUE = 24
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:([ T])\d\d:\d\d:\d\d)?")


def describe_tables(database: Database, hidden: Collection[str] = ()) -> str:
    """Names, types, date formats and small sets of values. No count is given, since it may be an answer."""
    lines = ["Tables:"]
    for name in database.names:
        columns = [
            f"{column.name}: {_describe(column, _some_values(database, name, column))}"
            for column in database.columns(name)
            if column.name.casefold() not in hidden
        ]
        lines.append(f"{name}({', '.join(columns)})")
    return "\n".join(lines)


def _describe(column: Column, values: list[tuple[Cell, ...]]) -> str:
    texts = [str(text) for text, _ in values]
    if not texts:
        return column.type
    dates = [_DATE.fullmatch(text) for text in texts]
    if dates[0] and all(dates):
        return f"text YYYY-MM-DD{dates[0][1]}hh:mm:ss" if dates[0][1] else "text YYYY-MM-DD"
    # Values that repeat are categories; ones that don't, such as names, are data.
    is_category = len(texts) <= LISTED_VALUES and sum(int(count or 0) for _, count in values) >= 3 * len(
        texts
    )
    if is_category and max(map(len, texts)) <= _SHORT_VALUE:
        return "|".join(json.dumps(text, ensure_ascii=False) for text in texts)
    return "text"


def _some_values(database: Database, table: str, column: Column) -> list[tuple[Cell, ...]]:
    if column.type != "text":
        return []
    name, source = _quoted(column.name), _quoted(table)
    some = f"SELECT DISTINCT {name} FROM {source} WHERE {name} IS NOT NULL LIMIT {LISTED_VALUES + 1}"
    counted = f"SELECT {name}, count(*) FROM {source} WHERE {name} IN ({some}) GROUP BY 1 ORDER BY 1"
    return list(database.query(counted).rows)


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
