"""Reads one sheet of an xlsx workbook."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from codemode_tasks.data.files import TableFile
from codemode_tasks.data.grid import Grid, Record
from codemode_tasks.data.layout import filled_rows, lay_out
from codemode_tasks.errors import SuiteError, suggestion

MAX_UNPACKED_BYTES = 200_000_000

_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+([0-9]+):[A-Z]+([0-9]+))"')
_UNCALCULATED = re.compile(
    rb'<c r="([A-Z]+([0-9]+))"(?![^>]*t="str")[^>]*><f\b[^<]*(?:</f>)?(?:<v ?/>|<v></v>)?</c>'
)
_ZERO_PADDED = re.compile(r"00+(?:\\?-0+)*")


def workbook_grid(path: Path, table: str, settings: TableFile) -> Grid:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise SuiteError(
                    f"{path.name} unpacks to over {MAX_UNPACKED_BYTES / 1e6:.0f} MB. Save the sheet as CSV."
                )
        # The library warns of styles and extensions that have no bearing on values.
        with (
            warnings.catch_warnings(action="ignore"),
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as workbook,
        ):
            sheet = _choose(path.name, workbook.worksheets, table, settings.sheet)
            grid = lay_out(f"{path.name}, sheet {sheet.title},", "row", _records(sheet), settings)
            _check_hidden_gaps(sheet, grid, settings.header_row or 1)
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
    return value


def _check_hidden_gaps(sheet: Any, grid: Grid, header_row: int) -> None:
    """Merged cells and formulas never calculated both read as empty, and only the XML tells them apart."""
    last_row = grid.numbers[-1] if grid.numbers else header_row
    with sheet._get_source() as source:
        xml = source.read()
    for cells, top, bottom in _MERGED.findall(xml):
        if int(bottom) >= header_row and int(top) <= last_row:
            raise SuiteError(
                f"{grid.source} cells {cells.decode()} are merged. Unmerge them and fill in each one, "
                "or set `header_row` or `footer_rows` for this table if they are outside it."
            )
    for cell, row in _UNCALCULATED.findall(xml):
        if header_row <= int(row) <= last_row:
            raise SuiteError(
                f"{grid.source} cell {cell.decode()} has a formula with no saved result. "
                "Open the workbook in a spreadsheet program and save it."
            )
