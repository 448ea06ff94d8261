"""Reads one sheet of an xlsx workbook."""

import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

from codemode_tasks.data.files import TableFile
from codemode_tasks.data.grid import Grid, Record
from codemode_tasks.data.layout import filled_rows, lay_out
from codemode_tasks.errors import SuiteError, suggestion

MAX_UNPACKED_BYTES = 200_000_000

_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+([0-9]+):[A-Z]+([0-9]+))"')
_FORMULA = re.compile(rb"<(?:\w+:)?f[\s/>]")
# A writer that can't calculate leaves one of these marks, for the program that opens the workbook next.
_NEVER_CALCULATED = re.compile(
    rb"""(?:fullCalcOnLoad|forceFullCalc)=["'](?:1|true)|calc(?:Completed|OnSave|Id)=["'](?:0|false)["']"""
)
_ONLY_A_CLOCK = re.compile(r"\[?hh?\]?:mm(?::ss(?:\.0+)?)?(?:;@)?", re.IGNORECASE)
_PLACEHOLDERS = (None, 0, "", "0", time(), timedelta())
"""The last two are a 0 in the format of a date and of a duration."""
_ZERO_PADDED = re.compile(r"00+(?:\\?-0+)*")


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
            sheet = _choose(path.name, workbook.worksheets, table, settings.sheet)
            grid = lay_out(f"{path.name}, sheet {sheet.title},", "row", _records(sheet), settings)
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


def _choose(name: str, sheets: list[Any], table: str, wanted: str | None) -> Any:
    by_title = {sheet.title.strip().casefold(): sheet for sheet in sheets}
    if (sheet := by_title.get((wanted or table).strip().casefold())) is not None:
        return sheet
    if wanted is not None:
        raise SuiteError(f"{name} has no sheet {wanted!r}. {suggestion(wanted, [s.title for s in sheets])}")
    used = [s for s in sheets if s.sheet_state == "visible" and next(filled_rows(_records(s)), None)]
    if len(used) > 1:
        titles = ", ".join(sheet.title for sheet in used)
        raise SuiteError(f"{name} has several sheets: {titles}. Set `sheet` for this table to one of them.")
    return (used or sheets)[0]


def _records(sheet: Any) -> Iterator[Record]:
    sheet.reset_dimensions()  # Some programs record a wrong size, which would cut rows off.
    for number, cells in enumerate(sheet.iter_rows(), start=1):
        yield number, [_value(cell) for cell in cells]


def _value(cell: Any) -> Any:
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
    """Beside durations, a time of day is a duration of under a day."""
    if timedelta not in map(type, cells):
        return cells
    return [datetime.combine(date.min, c) - datetime.min if isinstance(c, time) else c for c in cells]


def _check_not_merged(xml: bytes, source: str, rows: range) -> None:
    """All but one of the merged cells read as empty, and only the XML tells them from empty ones."""
    for cells, top, bottom in _MERGED.findall(xml):
        if int(bottom) >= rows.start and int(top) < rows.stop:
            raise SuiteError(
                f"{source} cells {cells.decode()} are merged. Unmerge them and fill in each one, "
                "or set `header_row` or `footer_rows` for this table if they are outside it."
            )


def _check_results(results: Any, formulas: Any, source: str, rows: range, *, calculated: bool) -> None:
    """A writer that can't calculate saves no result for a formula, or the same blank or 0 for each."""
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
