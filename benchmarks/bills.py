"""Can the ratio of two bills be trusted where costs have a long tail? And how wide is its interval?

No model is involved. Prints Markdown tables, and exits 1 if a target is missed.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from statistics import median

import numpy as np
from numpy.random import Generator
from verdicts import Shape, built_in, share, show

from codemode_harness.results import stats

Draw = Callable[[Generator, tuple[int, int]], np.ndarray]
"""Factors of cost, by run and template. Those for an arm have a mean of 1."""
World = tuple[Draw, Draw, Draw]
"""A template's size, which the arms share, and each arm's own factor."""
LEAST_COVERAGE = 0.9


def lognormal(sigma: float) -> Draw:
    return lambda rng, size: rng.lognormal(-(sigma**2) / 2, sigma, size)


def pareto(rng: Generator, size: tuple[int, int]) -> np.ndarray:
    return 1 + rng.pareto(1.5, size)


def loops(chance: float, times: float) -> Draw:
    return lambda rng, size: np.where(rng.random(size) < chance, times, 1) / (1 + chance * (times - 1))


WORLDS: dict[str, World] = {
    "mild": (lognormal(0.5), lognormal(0.3), lognormal(0.3)),
    "Pareto sizes": (pareto, lognormal(0.4), lognormal(0.4)),
    "both heavy": (lognormal(0.5), lognormal(1), lognormal(1)),
    "one heavy": (lognormal(0.5), lognormal(0.3), lognormal(1.2)),
    "1 in 10 at 4x": (lognormal(0.5), lognormal(0.2), loops(0.1, 4)),
}
RARE_LOOPS: dict[str, World] = {
    "1 in 20 at 10x": (lognormal(0.5), lognormal(0.2), loops(0.05, 10)),
    "1 in 50 at 20x": (lognormal(0.5), lognormal(0.2), loops(0.02, 20)),
}
"""Worlds that are shown and have no target, since a run may meet no loop, and no interval can then know."""


def bills(
    shape: Shape, world: World, ratio: float, runs: int, rng: Generator
) -> Iterator[list[stats.Totals]]:
    """Each run's totals by template. A template's tasks all go alike, which is the hardest case."""
    size, first, second = (draw(rng, (runs, len(shape.sizes))) for draw in world)
    size = size * shape.sizes
    for run in zip((size * first).tolist(), (ratio * size * second).tolist(), strict=True):
        yield list(zip(*run, strict=True))


def saves_at_some_look(totals: list[stats.Totals]) -> bool:
    looks = range(10, len(totals) + 1, 10)
    return any(stats.shows_a_saving(totals[:seen], is_sequential=True) for seen in looks)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000, help="a cell")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if given.runs < 2 or given.seed < 0:
        parser.error("--runs must be at least 2, and --seed at least 0")
    rng, runs, worlds = np.random.default_rng(given.seed), given.runs, WORLDS | RARE_LOOPS
    shapes = [Shape(f"{count} templates", (1,) * count) for count in (12, 30, 60, 120)]
    shapes.insert(2, built_in(60))
    equal = {s.name: [list(bills(s, world, 1, runs, rng)) for world in worlds.values()] for s in shapes}
    intervals = {
        name: [[stats.ratio_of_totals(run)[1] for run in cell] for cell in row] for name, row in equal.items()
    }
    covered = {
        name: [share(low <= 1 <= high for low, high in cell) for cell in row]
        for name, row in intervals.items()
    }
    show("The bill's 95% interval holds the truth", worlds, covered, runs)
    print("\n### How far the interval reaches above the ratio (%, median)\n")
    print(f"|  | {' | '.join(worlds)} |\n|{' --- |' * (len(worlds) + 1)}")
    for name, row in intervals.items():
        reaches = (median((high / low) ** 0.5 - 1 for low, high in cell) for cell in row)
        print(f"| {name} | {' | '.join(f'{100 * reach:.0f}' for reach in reaches)} |")

    false = {name: [share(map(stats.shows_a_saving, cell)) for cell in row] for name, row in equal.items()}
    long_run = Shape("a look after every 10 templates, up to 200", (1,) * 200)
    false[long_run.name] = [
        share(map(saves_at_some_look, bills(long_run, world, 1, runs, rng))) for world in worlds.values()
    ]
    show("A saving is shown where the bills are equal", worlds, false, runs)

    cases = {
        f"{name}, {1 - ratio:.0%} less": (WORLDS[name], ratio)
        for name in ("mild", "both heavy")
        for ratio in (0.8, 0.5)
    }
    found = {
        s.name: [share(map(stats.shows_a_saving, bills(s, *case, runs, rng))) for case in cases.values()]
        for s in shapes
    }
    show("A true saving is shown", cases, found, runs)

    enough = [shape.name for shape in shapes[1:]]
    least = min(min(covered[name][: len(WORLDS)]) for name in enough)
    most = max(max(false[name][: len(WORLDS)]) for name in (*enough, long_run.name))
    print(
        f"\nFrom 30 templates on, and without rare loops: coverage is at least {least:.1%} "
        f"(target {LEAST_COVERAGE:.0%}), and at most {most:.1%} save falsely (limit {stats.ALPHA:.0%})."
    )
    return int(least < LEAST_COVERAGE or most > stats.ALPHA)


if __name__ == "__main__":
    sys.exit(main())
