"""How often does the interval of an arm's bill for 1,000 tasks hold the truth?

No model is involved. Prints a Markdown table, and exits 1 if the target is missed.
"""

import argparse
import sys

import numpy as np
from bills import LEAST_COVERAGE, Draw, lognormal, loops
from numpy.random import Generator
from verdicts import Shape, built_in, share, show

from codemode_harness.results import stats

WORLDS: dict[str, tuple[Draw, Draw]] = {
    "mild": (lognormal(0.5), lognormal(0.3)),
    "heavy": (lognormal(0.5), lognormal(1)),
    "1 in 10 at 4x": (lognormal(0.5), loops(0.1, 4)),
}
"""A template's size and the arm's own factor, each with a mean of 1."""
RARE: dict[str, tuple[Draw, Draw]] = {
    "long tail": (lognormal(1.8), lognormal(0.4)),
    "1 in 50 at 20x": (lognormal(0.5), loops(0.02, 20)),
}
"""Worlds with no target, since most of their cost lies in tasks that a run may never meet."""


def coverage(shape: Shape, world: tuple[Draw, Draw], runs: int, rng: Generator) -> float:
    size, factor = (draw(rng, (runs, len(shape.sizes))) for draw in world)
    costs = (size * factor * shape.sizes).tolist()
    intervals = (stats.mean_cost(list(zip(shape.sizes, run, strict=True)))[1] for run in costs)
    return share(low <= 1 <= high for low, high in intervals)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000, help="a cell")
    runs, rng = parser.parse_args().runs, np.random.default_rng(0)
    if runs < 2:
        parser.error("--runs must be at least 2")
    shapes = [Shape(f"{count} templates", (1,) * count) for count in (12, 30, 120)]
    shapes.insert(2, built_in(60))
    worlds = WORLDS | RARE
    covered = {one.name: [coverage(one, world, runs, rng) for world in worlds.values()] for one in shapes}
    show("The 95% interval of an arm's bill holds the truth", worlds, covered, runs)
    least = min(min(covered[shape.name][: len(WORLDS)]) for shape in shapes[1:])
    print(f"\nFrom 30 templates on, coverage is at least {least:.1%} (target {LEAST_COVERAGE:.0%}).")
    return int(least < LEAST_COVERAGE)


if __name__ == "__main__":
    sys.exit(main())
