"""A table in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Cell = str | int | float | None
ColumnType = Literal["int", "float", "text"]


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType


@dataclass(frozen=True)
class Table:
    columns: tuple[Column, ...]
    rows: Sequence[tuple[Cell, ...]]
    """Each cell is of its column's type, or None. Dates are ISO text."""

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]
