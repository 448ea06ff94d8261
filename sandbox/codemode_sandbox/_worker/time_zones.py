"""Named time zones for a worker that can open no file."""

import io
import sys
import zoneinfo
from pathlib import Path

import tzdata


def zone_files() -> dict[str, bytes]:
    """The `tzdata` package's zones by their keys, so that no machine needs a database of its own."""
    package = Path(tzdata.__file__).parent
    return {key: (package / "zoneinfo" / key).read_bytes() for key in (package / "zones").read_text().split()}


def load_time_zones() -> None:
    """Read the zones into memory, and have `zoneinfo` look there and nowhere else."""
    zones = zone_files()

    def open_zone(key: str) -> io.BytesIO:
        if key not in zones:
            raise zoneinfo.ZoneInfoNotFoundError(f"No time zone found with key {key}")
        return io.BytesIO(zones[key])

    zoneinfo.reset_tzpath(())
    vars(sys.modules["zoneinfo._common"])["load_tzdata"] = open_zone
    zoneinfo.available_timezones = lambda: set(zones)
