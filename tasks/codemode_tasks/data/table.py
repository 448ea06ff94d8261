"""A table in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Cell = str | int | float | None
ColumnType = Literal["int", "float", "text"]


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
    """Each cell is of its column's type, or None. Dates are ISO text."""
    notes: tuple[str, ...] = ()
    """Of a query's result: what its author should be warned of."""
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
