"""Reads the files under `tables:`."""

import csv
from collections.abc import Mapping
from pathlib import Path

from codemode_tasks.data.columns import typed_table
from codemode_tasks.data.files import TableFile
from codemode_tasks.data.grid import collect
from codemode_tasks.data.table import Table
from codemode_tasks.data.user_file import check_file


def read_tables(files: Mapping[str, TableFile], folder: Path) -> dict[str, Table]:
    tables = {}
    for name, settings in files.items():
        path = folder / settings.path
        check_file(path)
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = csv.reader(file)
            tables[name] = typed_table(collect(path.name, "line", next(rows), enumerate(rows, 2)), settings)
    return tables
