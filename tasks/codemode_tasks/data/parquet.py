"""Reads a Parquet file."""

import glob
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from codemode_tasks.data.grid import Grid, check_size, collect
from codemode_tasks.errors import SuiteError

_SOURCE = "read_parquet(?, hive_partitioning = false)"
_OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": 1}


def parquet_grid(path: Path) -> Grid:
    import duckdb

    # DuckDB takes any path for a pattern.
    source = [glob.escape(str(path.resolve()))]
    try:
        with duckdb.connect(config=dict(_OFFLINE)) as connection:
            connection.execute("SET TimeZone = 'UTC'")
            schema = connection.execute(f"DESCRIBE SELECT * FROM {_SOURCE}", source).fetchall()
            [(count,)] = connection.execute(f"SELECT count(*) FROM {_SOURCE}", source).fetchall()
            check_size(path.name, rows=count, columns=len(schema))
            selected = ", ".join(_selected(index, row[1]) for index, row in enumerate(schema, start=1))
            connection.execute(f"SELECT {selected} FROM {_SOURCE}", source)
            names = [" ".join(row[0].split()) for row in schema]
            return collect(path.name, "row", names, enumerate(_rows(connection), start=1))
    except duckdb.Error as error:
        cause = str(error).splitlines()[0][:200]
        raise SuiteError(f"{path.name} can't be read as Parquet: {cause}. Export it again.") from None


def _rows(connection: Any) -> Iterator[tuple[Any, ...]]:
    while batch := connection.fetchmany(2_000):
        yield from batch


def _selected(position: int, kind: str) -> str:
    column = f"#{position}"
    if kind in ("FLOAT", "DOUBLE"):
        # Through text, a 32-bit 0.1 stays 0.1. NaN is how data frames write a gap.
        double = column if kind == "DOUBLE" else f"{column}::VARCHAR::DOUBLE"
        return f"CASE WHEN NOT isnan({column}) THEN {double} END"
    if kind.endswith("]") or kind.startswith(("STRUCT", "MAP")):
        return f"to_json({column})::VARCHAR"
    if kind == "TIMESTAMP WITH TIME ZONE":
        return f"{column}::TIMESTAMP"
    return column
