"""A table: its entry under `tables:`, the grid of cells that its file gave, and its typed rows."""

import hashlib
import re
from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, GetJsonSchemaHandler, field_validator, model_validator

from codemode_tasks.errors import SuiteError, suggestion

Cell = str | int | float | None
ColumnType = Literal["int", "float", "text"]

MAX_ROWS = 2_000_000
MAX_COLUMNS = 1_000
MAX_CELLS = 20_000_000

Record = tuple[int, Sequence[Any]]
"""A row's number in its file, and its cells."""

NO_VALUE = re.compile(
    r"n\.?/?a\.?|nan|null|none|nil|\\n|tbd|unknown|missing|\(blank\)|-?inf(inity)?"
    r"|[-\u2013\u2014?.]+|#.*[!?#]|#n/a",
    re.IGNORECASE,
)
"""What people and programs write for a missing value."""

_BATCH = 2_000
_SHARED_TEXTS = 50_000
_WHOLE_BLOB = 32


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType
    spellings: Mapping[str, Cell] = field(default_factory=dict, compare=False, repr=False)
    """Each text of the file that was converted, such as 13/01/2024, and the value that it became."""


@dataclass(frozen=True)
class Table:
    columns: tuple[Column, ...]
    rows: Sequence[tuple[Cell, ...]]
    """The rows, in which each cell is of its column's type, or None. Dates are ISO text."""
    notes: tuple[str, ...] = ()
    """What the author of the query that gave this table should be warned of."""
    _texts: dict[int, dict[str, None]] = field(default_factory=dict, init=False, compare=False, repr=False)

    def texts(self, index: int) -> Mapping[str, None]:
        """The different texts of a column, in the order of the rows."""
        if index not in self._texts:
            cells = (row[index] for row in self.rows) if self.columns[index].type == "text" else ()
            self._texts[index] = dict.fromkeys(cell for cell in cells if isinstance(cell, str))
        return self._texts[index]

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]


@dataclass
class Grid:
    source: str
    unit: str
    """What the file's rows are called: line, row or record."""
    names: list[str]
    columns: list[list[Any]]
    numbers: "array[int]"
    declared: dict[str, ColumnType] = field(default_factory=dict)
    verbatim: bool = False
    """Whether texts are kept as a database stores them: not trimmed, and not rewritten as dates."""
    decimal_comma_likely: bool = False
    """Whether semicolons separate its cells, as where commas mark decimals and 1.234 means 1234."""
    advice: str = "set `%s` for this table"
    """How an error tells the user to add a setting."""

    def place(self, row: int) -> str:
        return f"{self.source} {self.unit} {self.numbers[row]}"


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def collect(source: str, unit: str, names: list[str], records: Iterable[Record]) -> Grid:
    """The grid of these records, each of which has a cell for each name."""
    grid = Grid(source, unit, names, [[] for _ in names], array("q"))
    check_size(source, rows=0, columns=len(names))
    # Equal texts share one object, which halves the memory of a typical large file.
    shared: list[dict[str, str]] = [{} for _ in names]
    remaining = iter(records)
    while batch := list(islice(remaining, _BATCH)):
        numbers, rows = zip(*batch, strict=True)
        grid.numbers.extend(numbers)
        check_size(source, rows=len(grid.numbers), columns=len(names))
        for column, seen, cells in zip(grid.columns, shared, zip(*rows, strict=True), strict=True):
            if len(seen) > _SHARED_TEXTS:
                column.extend(cells)
            else:
                column.extend([seen.setdefault(c, c) if type(c) is str else c for c in cells])
    return grid


def check_size(source: str, *, rows: int, columns: int) -> None:
    if rows > MAX_ROWS or columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise SuiteError(
            f"{source} is past the limit of {MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns or {MAX_CELLS:,} "
            "cells. Use a part of it."
        )


def blob_text(blob: bytes) -> str:
    """A short text for bytes. It is equal for equal bytes only, so that binary keys still join."""
    if len(blob) <= _WHOLE_BLOB:
        return f"0x{blob.hex()}"
    return f"<{len(blob)} bytes, sha256 {hashlib.sha256(blob).hexdigest()[:16]}>"


class TableFile(BaseModel):
    """A table's file. Only `path` is needed: where a file is ambiguous, the error names the setting."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    path: str = Field(
        min_length=1,
        description="A CSV, TSV, JSON, JSON Lines, Parquet, xlsx or SQLite file, relative to the suite.",
    )
    sheet: str | None = Field(
        default=None,
        description="Which part to read: a workbook's sheet, a SQLite file's table, or a JSON object's key.",
    )
    encoding: str = Field(default="utf-8", description="A text file's encoding, such as cp1252 or utf-16.")
    separator: str | None = Field(
        default=None,
        pattern=r'^[^"\r\n]$',
        description="The character between cells. Default: whichever of , ; | and tab fits the file.",
    )
    header_row: int | None = Field(
        default=None, ge=1, description="The line or sheet row, from 1, that names the columns."
    )
    footer_rows: int | None = Field(
        default=None, ge=0, description="How many rows at the end, such as totals, aren't data."
    )
    decimal: Literal[".", ","] | None = Field(
        default=None, description="The decimal mark: '.' for 1,234.5 and ',' for 1.234,5."
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        default=None, description="How to read 01/02/2024: dmy is 1 February, mdy is 2 January."
    )
    missing: tuple[str, ...] = Field(
        default=(), description="Cell texts that mean no value, such as n/a. An empty cell always does."
    )
    types: dict[str, Literal["text", "number"]] = Field(
        default={}, description="Columns to read as text, exactly as written, or as numbers."
    )

    @model_validator(mode="before")
    @classmethod
    def _from_bare_path(cls, value: Any) -> Any:
        for key in value if isinstance(value, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggestion(str(key), cls.model_fields)}")
        return {"path": value} if isinstance(value, str) else value

    @field_validator("missing", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        markers = value if isinstance(value, list | tuple) else [value]
        # YAML has turned an unquoted `null` into None.
        return ["null" if marker is None else marker for marker in markers]

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str) -> str:
        try:
            "a".encode(value)
        except (LookupError, ValueError):
            raise ValueError(f"{value!r} is no known encoding; try utf-8, cp1252 or utf-16") from None
        return value

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        rendered = handler(schema)
        # `properties` and `required` bind mappings only, so a bare path passes too.
        handler.resolve_ref_schema(rendered)["type"] = ["object", "string"]
        return rendered
