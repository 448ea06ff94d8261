"""Reads the cells of a CSV, TSV, JSON, Parquet or xlsx file."""

import csv
import glob
import json
import re
import warnings
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import date, datetime, time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

from codemode_tasks.errors import SuiteError, suggestion
from codemode_tasks.tables.layout import filled_rows, lay_out
from codemode_tasks.tables.table import Grid, Record, TableFile, check_size, collect

_SEPARATORS = ",;\t|"
_EXCEL_HINT = re.compile(r"sep=(.)\s*", re.IGNORECASE)
_SAMPLE_LINES = 50
_MAX_CELL_CHARACTERS = 1_000_000

Objects = Iterable[tuple[int, dict[str, Any]]]

_PARQUET = "read_parquet(?, hive_partitioning = false)"
_OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False, "threads": 1}

MAX_UNPACKED_BYTES = 200_000_000

_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+([0-9]+):[A-Z]+([0-9]+))"')
_FORMULA = re.compile(rb"<(?:\w+:)?f[\s/>]")
# A writer that can't calculate leaves one of these marks, for the program that opens the workbook next.
_NEVER_CALCULATED = re.compile(
    rb"""(?:fullCalcOnLoad|forceFullCalc)=["'](?:1|true)|calc(?:Completed|OnSave|Id)=["'](?:0|false)["']"""
)
_ONLY_A_CLOCK = re.compile(r"\[?hh?\]?:mm(?::ss(?:\.0+)?)?(?:;@)?", re.IGNORECASE)
_PLACEHOLDERS = (None, 0, "", "0", time(), timedelta())
"""What is saved for a formula that wasn't calculated. The last two are 0 as a date and as a duration."""
_ZERO_PADDED = re.compile(r"00+(?:\\?-0+)*")


def find_separator(lines: Iterator[str], header_row: int = 1) -> str:
    """The separator that splits the most lines into the same number of cells."""
    sample = list(islice(filter(str.strip, islice(lines, header_row - 1, None)), _SAMPLE_LINES))
    if sample and (hint := _EXCEL_HINT.fullmatch(sample[0])):
        return hint[1]

    def fit(separator: str) -> tuple[bool, int, int]:
        try:
            widths = [len(row) for row in csv.reader(sample, delimiter=separator, skipinitialspace=True)]
        except csv.Error:
            return False, 0, 0
        counts = Counter(width for width in widths if width > 1)
        width, agreeing = counts.most_common(1)[0] if counts else (0, 0)
        return bool(width) and widths[0] > 1, agreeing, width

    best = max(_SEPARATORS, key=fit)
    splits_header, agreeing, _ = fit(best)
    if splits_header or agreeing * 2 >= len(sample):
        return best
    # One column: a stray mark inside a few of its cells separates nothing.
    return next((unused for unused in _SEPARATORS if unused not in "".join(sample)), ",")


def split_lines(name: str, lines: Iterator[str], separator: str) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_CHARACTERS))
    # The strict reader stops at a quote that is never closed, but also at spaces after a closed one.
    mark = re.escape(separator)
    quoted_cell = re.compile(rf'((?:^|{mark}) *"(?:[^"]|"")*+"?)(?: +(?={mark}|$))?')
    number = 1
    tidied = (
        quoted_cell.sub(r"\1", line) if at == number and '" ' in line and separator != " " else line
        for at, line in enumerate(lines, start=1)
    )
    reader = csv.reader(tidied, delimiter=separator, skipinitialspace=separator != " ", strict=True)
    try:
        for cells in reader:
            if number > 1 or not _EXCEL_HINT.fullmatch(separator.join(cells)):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise SuiteError(
            f"{name} line {number} has a stray or unclosed quote, or a huge cell ({error}). "
            'Put the cell in quotes, and write each quote inside it as "".'
        ) from None


def json_lines(name: str, lines: Iterable[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(lines, start=1):
        if line.strip():
            value = _parse_json(name, line, number)
            if not isinstance(value, dict):
                raise SuiteError(f'{name} line {number} is no object. Write one {{"key": value}} a line.')
            yield number, value


def json_list(name: str, text: str, key: str | None) -> Objects:
    """The objects of a top-level list, or of the one list that a top-level object wraps."""
    value = _parse_json(name, text, None)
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
    """A row for each object. A key that one lacks is null there, and {"a": {"b": 1}} makes the column a_b."""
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


def _parse_json(name: str, text: str, line: int | None) -> Any:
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


def parquet_grid(path: Path) -> Grid:
    import duckdb

    # DuckDB takes any path for a pattern.
    source = [glob.escape(str(path.resolve()))]
    try:
        with duckdb.connect(config=dict(_OFFLINE)) as connection:
            connection.execute("SET TimeZone = 'UTC'")
            schema = connection.execute(f"DESCRIBE SELECT * FROM {_PARQUET}", source).fetchall()
            [(count,)] = connection.execute(f"SELECT count(*) FROM {_PARQUET}", source).fetchall()
            check_size(path.name, rows=count, columns=len(schema))
            selected = ", ".join(_selected(index, row[1]) for index, row in enumerate(schema, start=1))
            connection.execute(f"SELECT {selected} FROM {_PARQUET}", source)
            names = [" ".join(row[0].split()) for row in schema]
            return collect(path.name, "row", names, enumerate(_fetched_rows(connection), start=1))
    except duckdb.Error as error:
        cause = str(error).splitlines()[0][:200]
        raise SuiteError(f"{path.name} can't be read as Parquet: {cause}. Export it again.") from None


def _fetched_rows(connection: Any) -> Iterator[tuple[Any, ...]]:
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


def workbook_grid(path: Path, table: str, settings: TableFile) -> Grid:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise SuiteError(
                    f"{path.name} unpacks to over {MAX_UNPACKED_BYTES / 1e6:.0f} MB. Save the sheet as CSV."
                )
            books = [name for name in archive.namelist() if re.search(r"workbook\d*\.xml$", name)]
            calculated = not any(_NEVER_CALCULATED.search(archive.read(name)) for name in books)
        # The library warns of styles and extensions that have no bearing on values.
        with (
            warnings.catch_warnings(action="ignore"),
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook,
        ):
            sheet = _choose_sheet(path.name, workbook.worksheets, table, settings.sheet)
            grid = lay_out(f"{path.name}, sheet {sheet.title},", "row", _sheet_rows(sheet), settings)
            first = settings.header_row or 1
            rows = range(first, (grid.numbers[-1] if grid.numbers else first) + 1)
            with sheet._get_source() as source:
                xml = source.read()
            _check_not_merged(xml, grid.source, rows)
            if _FORMULA.search(xml):
                with closing(openpyxl.load_workbook(path, read_only=True)) as formulas:
                    _check_results(sheet, formulas[sheet.title], grid.source, rows, calculated=calculated)
            grid.columns = list(map(_with_durations, grid.columns))
            return grid
    except SuiteError:
        raise
    except Exception as error:  # A damaged workbook fails in the zip, XML or style reader, each its own way.
        cause = " ".join(str(error).split())[:120]
        raise SuiteError(
            f"{path.name} can't be read as a workbook: {cause}. Save it again as .xlsx, with no password."
        ) from None


def _choose_sheet(name: str, sheets: list[Any], table: str, wanted: str | None) -> Any:
    by_title = {sheet.title.strip().casefold(): sheet for sheet in sheets}
    if (sheet := by_title.get((wanted or table).strip().casefold())) is not None:
        return sheet
    if wanted is not None:
        raise SuiteError(f"{name} has no sheet {wanted!r}. {suggestion(wanted, [s.title for s in sheets])}")
    used = [s for s in sheets if s.sheet_state == "visible" and next(filled_rows(_sheet_rows(s)), None)]
    if len(used) > 1:
        titles = ", ".join(sheet.title for sheet in used)
        raise SuiteError(f"{name} has several sheets: {titles}. Set `sheet` for this table to one of them.")
    return (used or sheets)[0]


def _sheet_rows(sheet: Any) -> Iterator[Record]:
    sheet.reset_dimensions()  # Some programs record a wrong size, which would cut rows off.
    for number, cells in enumerate(sheet.iter_rows(), start=1):
        yield number, [_shown_value(cell) for cell in cells]


def _shown_value(cell: Any) -> Any:
    value = cell.value
    if type(value) is int and value >= 0 and _ZERO_PADDED.fullmatch(pattern := cell.number_format or ""):
        # The sheet stores 2134 and shows 02134.
        digits = str(value).zfill(pattern.count("0"))
        fits = len(digits) == pattern.count("0")
        return pattern.replace("\\", "").replace("0", "{}").format(*digits) if fits else digits
    if isinstance(value, datetime) and value.year == 1900 and _ONLY_A_CLOCK.fullmatch(cell.number_format):
        # A clock's format hides the whole days of a duration, which then reads as a time in 1900.
        return value - datetime(1899, 12, 31)
    return value


def _with_durations(cells: list[Any]) -> list[Any]:
    """The cells, with each time of day as a duration of under a day if there are durations among them."""
    if timedelta not in map(type, cells):
        return cells
    return [datetime.combine(date.min, c) - datetime.min if isinstance(c, time) else c for c in cells]


def _check_not_merged(xml: bytes, source: str, rows: range) -> None:
    """Refuses merged cells. All but one read as empty, and only the XML tells them from empty ones."""
    for cells, top, bottom in _MERGED.findall(xml):
        if int(bottom) >= rows.start and int(top) < rows.stop:
            raise SuiteError(
                f"{source} cells {cells.decode()} are merged. Unmerge them and fill in each one, "
                "or set `header_row` or `footer_rows` for this table if they are outside it."
            )


def _check_results(results: Any, formulas: Any, source: str, rows: range, *, calculated: bool) -> None:
    """Refuses formulas with no saved result, or the same blank or 0 for each: nothing calculated them."""
    formulas.reset_dimensions()
    by_column: dict[int, list[tuple[str, Any]]] = defaultdict(list)
    unsaved = []
    for saved, written in zip(
        *(s.iter_rows(rows.start, rows.stop - 1) for s in (results, formulas)), strict=True
    ):
        for result, cell in zip(saved, written, strict=True):
            if cell.data_type == "f":
                by_column[cell.column].append((cell.coordinate, result.value))
                if result.value is None and result.data_type != "str":
                    unsaved.append(cell.coordinate)
    if not calculated:
        unsaved += [cells[0][0] for cells in by_column.values() if all(v in _PLACEHOLDERS for _, v in cells)]
    if unsaved:
        raise SuiteError(
            f"{source} cell {unsaved[0]} has a formula with no saved result. "
            "Open the workbook in a spreadsheet program, recalculate it and save it."
        )
