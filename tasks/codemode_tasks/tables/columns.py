"""Gives each column one type. A column that could be read two ways is refused, never guessed."""

import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import filterfalse
from typing import Any, NoReturn, TypeVar

from codemode_tasks.errors import SuiteError, suggestion
from codemode_tasks.tables import notation
from codemode_tasks.tables.notation import PLAIN_DECIMAL, PLAIN_INT, parse_number
from codemode_tasks.tables.table import (
    NO_VALUE,
    Cell,
    Column,
    ColumnType,
    Grid,
    Table,
    TableFile,
    blob_text,
    is_blank,
)

_Value = TypeVar("_Value")
_Typed = tuple[ColumnType, list[Cell]]

_CODE = re.compile(r"0[0-9]+|[0-9]{20,}|\+[0-9][0-9 ]{8,}")
"""Digits that a number would spoil: a postal code, a long id, a phone number."""
_CODE_OR_POWER = re.compile(r"[0-9]+[eE][0-9]+")
_SORT_CODE = re.compile(r"[0-9]{1,2}-[0-9]{1,2}-[0-9]{1,2}")
_SPOILT_IF_A_CODE = re.compile(r"[0-9]+\.[0-9]*[1-9]0+|[0-9]+(?: [0-9]+)+|\+[0-9]+")
"""A version such as 1.10, or digits in groups. Only the column's name tells these from amounts."""
_CODE_NAME = re.compile(r"(?:code|sku|version|release|section|phone|serial|isbn)$", re.IGNORECASE)
_LAST_LIKELY_YEAR = "2035"
"""The last year that two digits likely mean. After it, 45 is more likely 1945, or no year at all."""
_THOUSANDS_OR_DECIMAL = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")
_DATE_NAME = re.compile(r"(?i:(?<![a-z])date|_at|_on)$|[a-z]Date$|^(?i:date)(?![a-z])")
_BIRTH_NAME = re.compile(r"birth|born|dob", re.IGNORECASE)
_SHEET_DAYS = range(25_569, 60_000)
"""1970 to 2064, as a spreadsheet counts days."""
_HALF_CHARACTER = re.compile(r"[\ud800-\udfff]")
_LARGEST_INT = 2**63 - 1
_LARGEST_EXACT_FLOAT = 2**53


def typed_table(grid: Grid, settings: TableFile) -> Table:
    """The grid as a table whose columns have types. This uses up the grid."""
    folded = [name.casefold() for name in grid.names]
    wanted = {name.casefold(): kind for name, kind in settings.types.items()}
    for name in settings.types:
        if name.casefold() not in folded:
            raise SuiteError(
                f"{grid.source} has no column {name!r} for `types`. {suggestion(name, grid.names)}"
            )
    columns = []
    firsts = [next((cell for cell in cells if not is_blank(cell)), None) for cells in grid.columns]
    dated = sum(
        bool(notation.parse_date(str(cell).strip())) and not notation.all_iso([str(cell)]) for cell in firsts
    )
    for index, name in enumerate(grid.names):
        reader = _ColumnReader(grid, index, settings, wanted.get(folded[index]))
        kind, grid.columns[index] = reader.read(one_date_column=dated <= 1)
        columns.append(Column(name, kind, reader.spellings))
    return Table(tuple(columns), list(zip(*grid.columns, strict=True)))


class _ColumnReader:
    def __init__(self, grid: Grid, index: int, settings: TableFile, wanted: str | None) -> None:
        self._grid = grid
        self._name = grid.names[index]
        self._settings = settings
        self._wanted = wanted
        self._cells: list[Any] = grid.columns[index]
        self.spellings: dict[str, Cell] = {}
        self._tidy()
        self._texts = Counter(cell for cell in self._cells if type(cell) is str)
        self._stored_numbers = len(self._cells) - self._cells.count(None) - self._texts.total()
        # A database that was filled from a CSV file has '' for its missing numbers.
        for blank in [text for text in self._texts if not text.strip()]:
            del self._texts[blank]

    def read(self, *, one_date_column: bool) -> _Typed:
        for text in filterfalse(str.isascii, self._texts):
            if _HALF_CHARACTER.search(text):
                self._refuse(text, "is broken Unicode", f"missing: [{json.dumps(text)}]", "to leave it out")
        if self._wanted == "text":
            return self._as_text()
        if not self._texts and not self._stored_numbers:
            kind = "float" if self._wanted else self._grid.declared.get(self._name, "text")
            return self._as_text() if kind == "text" else (kind, [None] * len(self._cells))
        is_named_a_code = _CODE_NAME.search(self._name) and not self._wanted
        if is_named_a_code and any(map(_SPOILT_IF_A_CODE.fullmatch, self._texts)):
            return self._as_text()
        if numbers := self._as_plain_numbers() or self._as_written_numbers():
            return numbers
        return self._as_dates(one_date_column) or self._as_truths() or self._as_text()

    def _tidy(self) -> None:
        cells = self._cells
        if not set(map(type, cells)) <= {str, int, float, type(None)}:
            moments = [cell for cell in cells if isinstance(cell, datetime)]
            if all(moment.time() == time() for moment in moments):
                # Sheets and data frames store a day as its midnight.
                cells[:] = [cell.date() if isinstance(cell, datetime) else cell for cell in cells]
            if durations := {cell for cell in cells if isinstance(cell, timedelta)}:
                written = notation.duration_texts(durations)
                cells[:] = [written[cell] if isinstance(cell, timedelta) else cell for cell in cells]
            cells[:] = map(_plain, cells)
        missing: set[Any] = {marker.strip().casefold() for marker in self._settings.missing}
        texts = () if self._grid.verbatim else (cell for cell in set(cells) if type(cell) is str)
        if changes := {
            text: trimmed for text in texts if (trimmed := usual_form(text).strip() or None) != text
        }:
            cells[:] = [changes.get(cell, cell) for cell in cells]
        self.spellings |= changes | dict.fromkeys(self._settings.missing)
        if missing:
            self.spellings |= {
                c: None for c in set(cells) if type(c) is str and c.strip().casefold() in missing
            }
            cells[:] = [None if _as_text(cell).strip().casefold() in missing else cell for cell in cells]

    def _as_text(self) -> _Typed:
        if not self._stored_numbers:
            return "text", self._cells
        return "text", [None if cell is None else _as_text(cell) for cell in self._cells]

    def _as_plain_numbers(self) -> _Typed | None:
        """The column as numbers if all are written plainly, which is the usual case and is kept quick."""
        texts = self._texts
        if all(map(PLAIN_INT.fullmatch, texts)):
            return self._finish_numbers({text: int(text) for text in texts})
        if self._settings.decimal == "," or not all(map(PLAIN_DECIMAL.fullmatch, texts)):
            return None
        if all(_THOUSANDS_OR_DECIMAL.fullmatch(text) for text in texts if "." in text):
            return None
        return self._finish_numbers({text: float(text) for text in texts})

    def _as_written_numbers(self) -> _Typed | None:
        if not self._wanted and self._is_codes():
            return self._as_text()
        written = {text: number for text in self._texts if (number := parse_number(text.strip()))}
        if others := [text for text in self._texts if text not in written]:
            if self._wanted:
                self._refuse(
                    others[0], "is no number", f"missing: [{_yaml(others[0])}]", "if it means no value"
                )
            self._check_mixture(
                self._stored_numbers + sum(map(self._texts.__getitem__, written)), others, "numbers"
            )
            return None
        units = {number.unit: text for text, number in written.items() if number.unit}
        if not self._wanted and (len(units) > 1 or "%" in units):
            cause = (
                "is a percentage" if len(units) == 1 else f"and {next(iter(units.values()))!r} differ in unit"
            )
            self._refuse(
                list(units.values())[-1], cause, self._typed("number"), "to drop the sign and keep the figure"
            )
        readings = {text: number.readings for text, number in written.items()}
        decimal = self._settings.decimal
        # 1.234 is a decimal where nothing hints otherwise, as a 950 or a € beside it would.
        hinted = units or self._stored_numbers or self._grid.decimal_comma_likely
        if not (decimal or hinted or all(text.endswith("0") for text in written)):
            decimal = "." if all(map(_THOUSANDS_OR_DECIMAL.fullmatch, written)) else None
        values = self._settle(readings, "decimal", decimal, (".", ","))
        kind, numbers = self._finish_numbers(values)
        if kind != "text":
            self.spellings |= values
        return kind, numbers

    def _is_codes(self) -> bool:
        """Whether the digits are codes. A padded whole number among decimals or negatives is an amount."""
        texts = self._texts
        if any(map(_CODE_OR_POWER.fullmatch, texts)) and not any(
            re.search(r"[-+.,]", text) for text in texts
        ):
            return True
        return any(map(_CODE.fullmatch, texts)) and not any(
            re.fullmatch(r"-[0-9]+|-?[0-9]+[.,][0-9]{1,2}", text) for text in texts
        )

    def _finish_numbers(self, values: Mapping[str, int | float]) -> _Typed:
        numbers = [values.get(cell) if type(cell) is str else cell for cell in self._cells]
        whole = float not in map(type, numbers)
        bound = _LARGEST_INT if whole else _LARGEST_EXACT_FLOAT
        for cell, number in zip(self._cells, numbers, strict=True):
            if type(number) is float and not math.isfinite(number):
                self._refuse(cell, "is no finite number", f"missing: [{_yaml(cell)}]", "if it means no value")
            if type(number) is int and abs(number) > bound:
                if whole and not self._wanted:
                    return self._as_text()
                self._refuse(cell, "has more digits than a number keeps", self._typed("text"), "to keep them")
        is_named_a_date = _DATE_NAME.search(self._name) or self._name.casefold() == "day"
        if is_named_a_date and not (self._wanted or self._grid.verbatim):
            self._check_not_day_counts(numbers)
        if whole:
            return "int", numbers
        return "float", [None if number is None else float(number) for number in numbers]

    def _check_not_day_counts(self, numbers: list[Any]) -> None:
        if all(int(number) in _SHEET_DAYS for number in numbers if number is not None):
            first = next(cell for cell in self._cells if cell is not None)
            cause = "looks like a spreadsheet's date that has lost its format"
            self._refuse(first, cause, self._typed("number"), "if it is a number")

    def _as_truths(self) -> _Typed | None:
        """The column as true and false, which a spreadsheet saves as TRUE, and Python as True."""
        if self._grid.verbatim or self._stored_numbers:
            return None
        if not all(text.lower() in ("true", "false") for text in self._texts):
            return None
        lowered = {text: text.lower() for text in self._texts}
        self.spellings |= lowered
        return "text", [lowered.get(cell) for cell in self._cells]

    def _as_dates(self, is_the_only_one: bool) -> _Typed | None:
        if self._grid.verbatim or (not self._stored_numbers and notation.all_iso(self._texts)):
            return None
        readings = {text: found for text in self._texts if (found := notation.parse_date(text))}
        if not self._are_surely_dates(readings, is_the_only_one):
            return None
        others: list[Any] = [text for text in self._texts if text not in readings]
        if self._stored_numbers:
            others += {cell for cell in self._cells if type(cell) in (int, float)}
        if others:
            self._check_mixture(sum(map(self._texts.__getitem__, readings)), others, "dates")
            return None
        iso = self._settle(readings, "date_order", self._settings.date_order, notation.ORDERS)
        self.spellings |= {text: day for text, day in iso.items() if text != day}
        return "text", [None if cell is None else iso[cell] for cell in self._cells]

    def _are_surely_dates(self, readings: Mapping[str, Mapping[str, str]], is_the_only_one: bool) -> bool:
        """Whether they are dates, and not sort codes, versions or part numbers with a two-digit "year"."""
        order = self._settings.date_order
        earliest = {text: days.get(order or "", min(days.values())) for text, days in readings.items()}
        if sum("1700" <= day < "2200" for day in earliest.values()) * 2 < len(earliest):
            return False
        short = [text for text in readings if not re.search(r"[0-9]{4}", text)]
        is_named = bool(_DATE_NAME.search(self._name))
        is_declared = order is not None and (is_named or is_the_only_one)
        if short and _CODE_NAME.search(self._name):
            return False
        if any(earliest[text][:4] > _LAST_LIKELY_YEAR for text in short):
            return is_declared and not _BIRTH_NAME.search(self._name)
        return is_named or is_declared or not all(map(_SORT_CODE.fullmatch, readings))

    def _check_mixture(self, fitting: int, others: list[Any], kind: str) -> None:
        """Refuses numbers or dates among other cells, unless the column is text, as film titles are."""
        if not fitting:
            return
        strangers = [other for other in others if not NO_VALUE.fullmatch(_as_text(other).strip())]
        if not strangers:
            markers = ", ".join(map(_yaml, [*self._settings.missing, *others[:5]]))
            self._refuse(others[0], f"is among {kind}", f"missing: [{markers}]", "if it means no value")
        declared = self._grid.declared.get(self._name)
        mostly = fitting >= sum(self._texts[stranger] or 1 for stranger in strangers)
        # A declared text of 75001 and SW1A 1AA is a code; one of 9.5 and pending is not.
        coded = declared == "text" and all(re.fullmatch(r"[\w -]*[0-9][\w -]*", t) for t in self._texts)
        if declared in ("int", "float") or (mostly and not coded):
            purpose = "if the column is text, or `missing` if the cell means no value"
            self._refuse(strangers[0], f"is among {kind}", self._typed("text"), purpose)

    def _settle(
        self,
        readings: Mapping[str, Mapping[str, _Value]],
        setting: str,
        chosen: str | None,
        options: Collection[str],
    ) -> dict[str, _Value]:
        """Reads the whole column by the one convention that fits all of its cells."""
        fitting = [chosen] if chosen else list(options)
        for text, values in readings.items():
            narrowed = [option for option in fitting if option in values]
            if not narrowed:
                against = (
                    f"`{setting}: {_yaml(chosen)}`" if chosen else "the way the cells above it are written"
                )
                self._refuse(text, f"doesn't fit {against}", self._typed("text"), "if the column is text")
            fitting = narrowed
        first = fitting[0]
        for text, values in readings.items():
            for other in fitting[1:]:
                if values[other] != values[first]:
                    self._refuse(
                        text,
                        f"could be {values[first]} or {values[other]}",
                        f"{setting}: {_yaml(first)}",
                        f"for the first, or `{setting}: {_yaml(other)}` for the second",
                    )
        return {text: values[first] for text, values in readings.items()}

    def _typed(self, kind: str) -> str:
        types = {**self._settings.types, self._name: kind}
        return f"types: {{{', '.join(f'{_yaml(name)}: {wanted}' for name, wanted in types.items())}}}"

    def _refuse(self, cell: Any, cause: str, setting: str, purpose: str) -> NoReturn:
        raise SuiteError(
            f"{self._grid.place(self._cells.index(cell))}, column {self._name!r}: {_as_text(cell)[:60]!r} "
            f"{cause}.\nMend the file, or {self._grid.advice.replace('%s', setting)} {purpose}."
        )


def usual_form(text: str) -> str:
    """One form for texts that look the same, so that a value typed in SQL or by a model matches."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip("\u200b\ufeff")


def _plain(cell: Any) -> Cell:
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if cell is None or isinstance(cell, str | int | float):
        return cell
    if isinstance(cell, Decimal):
        return int(cell) if cell.as_tuple().exponent == 0 else float(cell)
    if isinstance(cell, date | time):
        return notation.iso_text(cell)
    if isinstance(cell, bytes):
        return blob_text(cell)
    if isinstance(cell, list | tuple | dict):
        return json.dumps(cell, ensure_ascii=False, default=_plain)
    return str(cell)


def _as_text(cell: Any) -> str:
    return cell if isinstance(cell, str) else "" if cell is None else repr(cell)


def _yaml(value: Any) -> str:
    text = _as_text(value)[:60]
    return text if re.fullmatch(r"[A-Za-z][\w/]*", text) else json.dumps(text, ensure_ascii=False)
