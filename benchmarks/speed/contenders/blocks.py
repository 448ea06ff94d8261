"""What the contenders that only run code share."""

import sys
import time
from statistics import median

import shop

ROWS = shop.orders()
# The code, what it must come to, and how often it is timed.
CODE, EXPECTED, TIMES = {
    "context": ("6 * 7", 42, 150),
    "rows": (
        'total = 0\nfor row in list_orders():\n    total += row["cents"]\ntotal',
        sum(row["cents"] for row in ROWS),
        15,
    ),
}[sys.argv[1]]


def list_orders() -> list:
    """List every order."""
    return ROWS


async def hand_in_time(run):
    """Print the median milliseconds of `run`, which takes a fresh context, runs CODE in it, and ends it."""
    times = []
    for _ in range(3 + TIMES):
        started = time.perf_counter()
        value = await run()
        times.append(time.perf_counter() - started)
        if int(value) != EXPECTED:
            raise SystemExit(f"The code came to {value}, not {EXPECTED}.")
    print(1000 * median(times[3:]))
