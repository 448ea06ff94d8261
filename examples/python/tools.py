"""An invented spare-parts store. Each public, typed function is a tool."""

import datetime
import enum
from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, Field


class Category(enum.StrEnum):
    BRAKES = "brakes"
    DRIVE = "drive"
    WHEELS = "wheels"


@dataclass
class Part:
    sku: str
    name: str
    category: Category
    price: float
    supplier_id: str


@dataclass
class Supplier:
    name: str
    lead_days: int


@dataclass
class Stock:
    depot: str
    units: int


class Period(BaseModel):
    start: datetime.date
    end: datetime.date = Field(description="Included.")


_PARTS = [
    Part("B-10", "brake pads", Category.BRAKES, 14.5, "S1"),
    Part("B-22", "disc rotor", Category.BRAKES, 31.25, "S2"),
    Part("D-07", "chain", Category.DRIVE, 22.75, "S1"),
    Part("D-31", "cassette", Category.DRIVE, 58.4, "S3"),
    Part("W-04", "inner tube", Category.WHEELS, 6.2, "S2"),
    Part("W-18", "rim", Category.WHEELS, 47.9, "S2"),
]
_SUPPLIERS = {"S1": Supplier("Northgear", 4), "S2": Supplier("Rollwerk", 9), "S3": Supplier("Cogline", 17)}
_UNITS = {
    "B-10": (42, 17),
    "B-22": (8, 15),
    "D-07": (26, 11),
    "D-31": (3, 9),
    "W-04": (95, 68),
    "W-18": (12, 2),
}
_SALES = [
    ("D-07", datetime.date(2025, 2, 27), 5),
    ("D-07", datetime.date(2025, 3, 4), 12),
    ("B-10", datetime.date(2025, 3, 11), 31),
    ("D-07", datetime.date(2025, 3, 31), 7),
    ("W-04", datetime.date(2025, 4, 2), 44),
]


def find_parts(
    category: Category | None = None, name: str | None = None, limit: int = 20, offset: int = 0
) -> list[Part]:
    """List the parts in the catalogue, with prices in euros. For stock, use get_stock.

    Args:
        category: Only this category.
        name: Only parts whose name contains this.
        offset: Skip this many. A full page may have another after it.
    """
    found = [
        part for part in _PARTS if category in (None, part.category) and (name or "").lower() in part.name
    ]
    return found[offset : offset + limit]


def get_stock(sku: str) -> Annotated[list[Stock], Field(max_length=2)]:
    """Get a part's units at each of the two depots. For past sales, use units_sold."""
    east, west = _UNITS[_known(sku)]
    return [Stock("east", east), Stock("west", west)]


async def get_supplier(supplier_id: str) -> Supplier:
    """Get a supplier's name, and the days that its deliveries take. Not for a part's sku."""
    if supplier_id not in _SUPPLIERS:
        raise ValueError(f"no supplier {supplier_id!r}; use a part's supplier_id")
    return _SUPPLIERS[supplier_id]


def units_sold(sku: str, period: Period) -> int:
    """Count the units of a part that were sold in a period. For units on hand, use get_stock."""
    _known(sku)
    return sum(units for sold, day, units in _SALES if sold == sku and period.start <= day <= period.end)


def _known(sku: str) -> str:
    # The model reads an exception's message, so it says what would work.
    if sku not in _UNITS:
        raise ValueError(f"no part {sku!r}; find_parts gives each part's sku")
    return sku
