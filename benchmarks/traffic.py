"""Does the range of production's bill hold where a tenth of the conversations make most of the cost?

No model is involved. Prints Markdown tables, and exits 1 if a target is missed.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from verdicts import share, show

from codemode_harness.results import stats
from codemode_harness.results.traffic.sample import traffic_interval

LEAST_COVERAGE = 0.9
CONVERSATIONS = 100_000
SIZES = (60, 120, 200, 500)
LOOKS = range(60, 201, 20)
NOISE = 0.4
"""The sigma of the factor by which each playing of a conversation differs: production's, and each arm's."""


@dataclass(frozen=True)
class World:
    spread: float
    """The sigma of the conversations' log-normal sizes."""
    times: float
    """How much larger a kind of conversation is, which `heavy` of them are. At 1, the largest are heavy."""
    of_heavy: float
    of_light: float
    """The second arm's cost over the first's, on a heavy conversation and on a light one."""
    heavy: float = 0.1


_TRAFFIC = {"two kinds": (0.6, 20), "long tail": (1.8, 1), "both": (1.5, 15)}
_SAVINGS = {"even": (0.6, 0.6), "heavy save": (0.3, 1.2), "light save": (1.3, 0.5)}
WORLDS = {
    f"{traffic}, {saving}": World(*sizes, *ratios)
    for traffic, sizes in _TRAFFIC.items()
    for saving, ratios in _SAVINGS.items()
}
RARE = {"1 in 50, light save": World(0.6, 100, 1.3, 0.5, heavy=0.02)}
"""It has no target, since a run may draw no heavy conversation."""


class Run(NamedTuple):
    totals: list[stats.Totals]
    recorded: list[float]
    usual: float
    """The traffic's mean recorded size."""
    truth: float

    def interval(self, alpha: float = stats.ALPHA, *, is_sequential: bool = False) -> stats.Interval:
        weight = sum(self.recorded) / len(self.recorded) / self.usual
        return traffic_interval(self.totals, self.recorded, weight, alpha, is_sequential=is_sequential)

    def holds(self, interval: stats.Interval | None) -> bool:
        return interval is not None and interval[0] <= self.truth <= interval[1]

    def first(self, count: int) -> "Run":
        return self._replace(totals=self.totals[:count], recorded=self.recorded[:count])

    def with_equal_bills(self) -> "Run":
        return self._replace(totals=[(a, b / self.truth) for a, b in self.totals], truth=1)

    def shows_a_saving(self, *, is_sequential: bool = False) -> bool:
        """The rule's test: the saving must show in the run itself, and for the traffic."""
        return (
            stats.shows_a_saving(self.totals, is_sequential=is_sequential)
            and self.interval(stats.SAVING_ALPHA, is_sequential=is_sequential)[1] < 1
        )


def conversations(world: World, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each conversation's size, and the second arm's true ratio on it."""
    size = rng.lognormal(0, world.spread, CONVERSATIONS)
    is_heavy = rng.random(CONVERSATIONS) < world.heavy
    if world.times == 1:
        is_heavy = size > np.quantile(size, 1 - world.heavy)
    return size * np.where(is_heavy, world.times, 1), np.where(is_heavy, world.of_heavy, world.of_light)


def runs_of(world: World, count: int, runs: int, rng: Generator, *, is_all: bool = False) -> Iterator[Run]:
    """Runs on `count` conversations, which are a sample of the traffic or, with `is_all`, all of it."""
    size, ratio = conversations(world, rng)
    usual, truth = size.mean(), np.average(ratio, weights=size)
    for drawn in rng.integers(CONVERSATIONS, size=(runs, count)):
        recorded, first, second = size[drawn] * rng.lognormal(-(NOISE**2) / 2, NOISE, (3, count))
        if is_all:
            usual, truth = recorded.mean(), np.average(ratio[drawn], weights=size[drawn])
        totals = list(zip(first.tolist(), (second * ratio[drawn]).tolist(), strict=True))
        yield Run(totals, recorded.tolist(), float(usual), float(truth))


def dearest_share(world: World, rng: Generator) -> float:
    size = np.sort(conversations(world, rng)[0])
    return size[-CONVERSATIONS // 10 :].sum() / size.sum()


def measure(world: World, runs: int, rng: Generator) -> dict[str, dict[str, float]]:
    """Each table's cells for one world, by their column."""
    held, width, false = {}, {}, {}
    for name, count, is_all in [*((str(count), count, False) for count in SIZES), ("60 of 60", 60, True)]:
        made = list(runs_of(world, count, runs, rng, is_all=is_all))
        intervals = [run.interval() for run in made]
        held[name] = share(map(Run.holds, made, intervals))
        width[name] = median(high - low for low, high in intervals)
        false[name] = share(run.with_equal_bills().shows_a_saving() for run in made)
        if count == SIZES[0] and not is_all:
            plain = {
                "held": share(run.holds(stats.ratio_of_totals(run.totals)[1]) for run in made),
                "false": share(stats.shows_a_saving(run.with_equal_bills().totals) for run in made),
            }
    looks = [[run.first(seen) for seen in LOOKS] for run in runs_of(world, LOOKS[-1], runs, rng)]
    held["every look"] = share(
        all(one.holds(one.interval(is_sequential=True)) for one in run) for run in looks
    )
    false["any look"] = share(
        any(one.with_equal_bills().shows_a_saving(is_sequential=True) for one in run) for run in looks
    )
    return {"held": held, "width": width, "false": false, "plain": plain}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="a cell")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if given.runs < 2 or given.seed < 0:
        parser.error("--runs must be at least 2, and --seed at least 0")
    rng, worlds = np.random.default_rng(given.seed), WORLDS | RARE
    found = {name: measure(world, given.runs, rng) for name, world in worlds.items()}
    any_world = next(iter(found.values()))

    def table(title: str, key: str) -> None:
        rows = {name: [*cells[key].values(), cells["plain"][key]] for name, cells in found.items()}
        show(title, [*any_world[key], "60, sizes unused"], rows, given.runs)

    table("The range holds the truth", "held")
    print("\n### The range's width (points of today's bill, median)\n")
    columns = ["the dearest tenth's share", "true bill", *any_world["width"]]
    print(f"|  | {' | '.join(columns)} |\n|{' --- |' * (len(columns) + 1)}")
    for name, world in worlds.items():
        size, ratio = conversations(world, rng)
        cells = [dearest_share(world, rng), np.average(ratio, weights=size), *found[name]["width"].values()]
        print(f"| {name} | {' | '.join(f'{100 * cell:.0f}' for cell in cells)} |")
    table("A saving is shown where the traffic's bills are equal", "false")

    least = min(min(found[name]["held"].values()) for name in WORLDS)
    most = max(max(found[name]["false"].values()) for name in WORLDS)
    print(
        f"\nWhere a tenth are heavy, coverage is at least {least:.1%} (target {LEAST_COVERAGE:.0%}), "
        f"and at most {most:.1%} save falsely (limit {stats.ALPHA:.0%})."
    )
    return int(least < LEAST_COVERAGE or most > stats.ALPHA)


if __name__ == "__main__":
    sys.exit(main())
