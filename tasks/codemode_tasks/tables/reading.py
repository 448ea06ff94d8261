"""Reads the files under `tables:`, each by the reader that its extension names."""

from collections.abc import Mapping
from contextlib import closing
from itertools import permutations
from pathlib import Path

from codemode_tasks.errors import SuiteError, suggestion
from codemode_tasks.tables.columns import typed_table
from codemode_tasks.tables.formats import (
    find_separator,
    json_lines,
    json_list,
    object_grid,
    parquet_grid,
    split_lines,
    workbook_grid,
)
from codemode_tasks.tables.layout import check_no_totals, lay_out
from codemode_tasks.tables.sqlite import SqliteFile
from codemode_tasks.tables.table import Grid, Table, TableFile
from codemode_tasks.user_files import check_file, lines_from_start, open_text

MAX_BYTES = 300_000_000
MAX_JSON_BYTES = 100_000_000
"""A lower limit for a JSON file, which is parsed whole."""

FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), "CSV"),
    ".json": "JSON",
    **dict.fromkeys((".jsonl", ".ndjson"), "JSON Lines"),
    ".parquet": "Parquet",
    **dict.fromkeys((".xlsx", ".xlsm"), "xlsx"),
    **dict.fromkeys((".sqlite", ".sqlite3", ".db"), "SQLite"),
}
_APPLIES_TO = {
    "sheet": ("xlsx", "SQLite", "JSON"),
    "encoding": ("CSV", "JSON", "JSON Lines"),
    "separator": ("CSV",),
    "header_row": ("CSV", "xlsx"),
    "footer_rows": ("CSV", "xlsx"),
}
_ENCODING_FIX = "Save it as UTF-8, or set `encoding` for this table, such as cp1252 or utf-16."


def read_tables(files: Mapping[str, TableFile], folder: Path) -> dict[str, Table]:
    tables = {
        name: _read_table(name, folder / Path(file.path).expanduser(), file) for name, file in files.items()
    }
    for coded, counted in permutations(tables, 2):
        _check_keys_agree(tables, coded, counted, files[counted])
    return tables


def _read_table(name: str, path: Path, settings: TableFile) -> Table:
    kind = FORMATS.get(path.suffix.lower())
    if kind is None:
        raise SuiteError(f"{path.name} is of no known format. Save it as one of {', '.join(FORMATS)}.")
    for setting, kinds in _APPLIES_TO.items():
        if kind not in kinds and getattr(settings, setting) != TableFile.model_fields[setting].default:
            raise SuiteError(f"{path.name} is {kind}, where `{setting}` has no meaning. Remove the setting.")
    check_file(path, {"JSON": MAX_JSON_BYTES, "SQLite": None}.get(kind, MAX_BYTES))
    grid = _grid(kind, name, path, settings)
    if kind in _APPLIES_TO["footer_rows"] and settings.footer_rows != 0:
        check_no_totals(grid, settings.footer_rows or 0)
    return typed_table(grid, settings)


def _grid(kind: str, name: str, path: Path, settings: TableFile) -> Grid:
    if kind == "Parquet":
        return parquet_grid(path)
    if kind == "xlsx":
        return workbook_grid(path, name, settings)
    if kind == "SQLite":
        return _sqlite_grid(path, settings.sheet or name)
    with open_text(path, encoding=settings.encoding, fix=_ENCODING_FIX) as file:
        lines = lines_from_start(file)
        if kind == "JSON":
            return object_grid(path.name, "record", json_list(path.name, "".join(lines), settings.sheet))
        if kind == "JSON Lines":
            return object_grid(path.name, "line", json_lines(path.name, lines))
        separator = settings.separator or find_separator(lines, settings.header_row or 1)
        grid = lay_out(path.name, "line", split_lines(path.name, lines_from_start(file), separator), settings)
    grid.decimal_comma_likely = separator == ";"
    return grid


def _sqlite_grid(path: Path, wanted: str) -> Grid:
    with closing(SqliteFile(path)) as file:
        for name in file.names:
            if name.casefold() == wanted.casefold():
                return file.grid(name)
        raise SuiteError(
            f"{path.name} has no table {wanted!r}; name one with `sheet`. {suggestion(wanted, file.names)}"
        )


def _check_keys_agree(tables: Mapping[str, Table], coded: str, counted: str, settings: TableFile) -> None:
    """Refuses a key that is text in one file and numbers in another, which joins in SQL but not in tools."""
    texts = {c.name.casefold(): i for i, c in enumerate(tables[coded].columns) if c.type == "text"}
    settled = {name.casefold() for name in settings.types}
    for index, column in enumerate(tables[counted].columns):
        twin = texts.get(column.name.casefold())
        if column.type != "int" or twin is None or column.name.casefold() in settled:
            continue
        codes = {str(row[twin]).lstrip("0") for row in tables[coded].rows if row[twin] is not None}
        if any(row[index] and str(row[index]) in codes for row in tables[counted].rows):
            raise SuiteError(
                f"{settings.path}: column {column.name!r} reads as numbers here but as text in {coded}, so "
                f"the two wouldn't join.\nSet `types: {{{column.name}: text}}` for this table, and check "
                "that it hasn't lost leading zeros; or `number`, if the columns are unrelated."
            )
