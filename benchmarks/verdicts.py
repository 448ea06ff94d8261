"""Can a verdict be trusted? Simulate runs whose truth is known, and judge them with the product's own code.

No model is involved. Prints Markdown tables, and exits 1 if a false claim is more common than 5%.
"""

import argparse
import math
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
from numpy.random import Generator

from codemode_harness.log.format import ArmRecord
from codemode_harness.models.protocol import ModelInfo
from codemode_harness.results import stats
from codemode_harness.results.pairs import Pair, match_arms
from codemode_harness.results.pairwise import PairedComparison, family
from codemode_harness.results.significance import FIXED
from codemode_tasks.loading import load_suite

SAME_ON_A_REPEAT = 0.8
"""How often a repeat has the first try's luck, as it mostly does at temperature 0."""
MARGINS = (0.05, 0.1, 0.2)


@dataclass(frozen=True)
class Shape:
    name: str
    tasks: tuple[int, ...]
    """How many each template has."""
    repeats: int = 1
    phrasings: int = 1
    arms: int = 2
    last_is_perfect: bool = False
    """A true winner, after which Holm's correction is less strict with the other arms."""

    @cached_property
    def sizes(self) -> list[int]:
        return [tasks * self.repeats * self.phrasings for tasks in self.tasks]

    @cached_property
    def matches(self) -> list[tuple[ArmRecord, ArmRecord]]:
        model = ModelInfo(name="simulated")
        return match_arms([ArmRecord(label=str(arm), mode="", model=model) for arm in range(self.arms)])

    @cached_property
    def possible_pairs(self) -> list[Pair]:
        """Every template with every pattern of outcomes. They hold only what a verdict reads."""
        episodes = [
            SimpleNamespace(outcome=one, is_model_labelled=False) for one in ("wrong_answer", "correct")
        ]
        patterns = [
            {str(arm): episodes[bits >> arm & 1] for arm in range(self.arms)} for bits in range(2**self.arms)
        ]
        tasks = [SimpleNamespace(template=template) for template in range(len(self.tasks))]
        return [Pair(task, 0, 0, pattern) for task, pattern in product(tasks, patterns)]


def built_in(tasks: int, more: str = "", **others: int) -> Shape:
    sizes = tuple(Counter(task.template for task in load_suite("shop", tasks=tasks, seed=0).tasks).values())
    return Shape(f"shop, {tasks} tasks in {len(sizes)} templates{more}", sizes, **others)


def shapes() -> list[Shape]:
    return [
        built_in(6),
        built_in(60),
        built_in(120),
        built_in(60, ", 4 arms", arms=4),
        Shape("6 templates of 20", (20,) * 6),
        Shape("8 templates of 1 to 40", (1, 2, 3, 5, 8, 13, 20, 40)),
        Shape("12 templates of 1 to 4, 3 repeats, 3 phrasings", (1, 2, 3, 4) * 3, repeats=3, phrasings=3),
        Shape("12 templates of 8, 3 arms, one truly best", (8,) * 12, arms=3, last_is_perfect=True),
    ]


@dataclass(frozen=True)
class World:
    chances: Callable[[Generator, tuple[int, int, int]], np.ndarray]
    """The chances of a right answer, by run, template and arm."""
    accuracy: float
    """The first arm's true accuracy."""
    gap: float = 0
    """How much better each other arm is."""


def _by_arm(first: object, others: object, size: tuple[int, int, int]) -> np.ndarray:
    return np.broadcast_to(np.where(np.arange(size[2]) == 0, first, others), size)


def template_effects(gap: float = 0) -> World:
    """Most templates are easy or hard, for all arms alike. The gap takes a fixed share of each one's room."""

    def chances(rng: Generator, size: tuple[int, int, int]) -> np.ndarray:
        ease = rng.beta(0.4, 0.4, (*size[:2], 1))
        return _by_arm(ease, ease + 2 * gap * (1 - ease if gap > 0 else ease), size)

    return World(chances, 0.5, gap)


def interactions(gap: float = 0) -> World:
    """Each arm has easy and hard templates of its own."""

    def chances(rng: Generator, size: tuple[int, int, int]) -> np.ndarray:
        mean = _by_arm(0.5, 0.5 + gap, size)
        return rng.beta(0.8 * mean, 0.8 * (1 - mean))

    return World(chances, 0.5, gap)


def rare_collapse(lead: float, gap: float = 0) -> World:
    """The other arms lead on most templates, and fail wholly on a few that the first gets right."""
    share = (lead - gap) / (1 + lead)

    def chances(rng: Generator, size: tuple[int, int, int]) -> np.ndarray:
        collapses = rng.random((*size[:2], 1)) < share
        return _by_arm(np.where(collapses, 1, 1 - lead), ~collapses, size)

    return World(chances, 1 - lead * (1 - share), gap)


NO_DIFFERENCE = {
    "template effects": template_effects(),
    "interactions": interactions(),
    "all or nothing": World(lambda rng, size: 1.0 * (rng.random(size) < 0.5), 0.5),
    "collapse, lead 15": rare_collapse(0.15),
    "collapse, lead 40": rare_collapse(0.4),
}


def simulate(shape: Shape, world: World, runs: int, rng: Generator) -> np.ndarray:
    """Right or wrong, by run, pair and arm. A template's pairs are neighbours."""
    by_task = world.chances(rng, (runs, len(shape.tasks), shape.arms)).repeat(shape.tasks, axis=1)
    chance = by_task[:, :, None, None, :]
    # Each wording favours some arms. Over the wordings that are run, that evens out.
    wording = rng.uniform(-0.5, 0.5, (runs, 1, shape.phrasings, 1, shape.arms))
    chance = chance + (wording - wording.mean(axis=2, keepdims=True)) * np.minimum(chance, 1 - chance)
    luck = rng.random((runs, sum(shape.tasks), shape.phrasings, shape.repeats, shape.arms))
    luck = np.where(rng.random(luck.shape) < SAME_ON_A_REPEAT, luck[:, :, :, :1], luck)
    right = (luck < chance).reshape(runs, -1, shape.arms).astype(int)
    if shape.last_is_perfect:
        right[:, :, -1] = 1
    return right


def verdicts(shape: Shape, right: np.ndarray) -> list[list[str]]:
    """Each run's verdicts, from the code that gives a report its own."""
    templates = np.arange(len(shape.sizes)).repeat(shape.sizes)
    places = templates * 2**shape.arms + right @ 2 ** np.arange(shape.arms)
    runs = (list(map(shape.possible_pairs.__getitem__, run)) for run in places.tolist())
    families = (family(PairedComparison(match, pairs) for match in shape.matches) for pairs in runs)
    return [[one.verdict for one in compared] for compared in families]


def tallies(shape: Shape, values: np.ndarray) -> list[list[stats.Tally]]:
    sums = np.add.reduceat(values, np.cumsum([0, *shape.sizes[:-1]]), axis=1)
    return [list(zip(shape.sizes, run, strict=True)) for run in sums.tolist()]


def share(events: Iterable[bool]) -> float:
    return float(np.mean(list(events)))


def false_winners(shape: Shape, world: World, runs: int, rng: Generator) -> float:
    equals = len(shape.matches) - shape.last_is_perfect
    named = verdicts(shape, simulate(shape, world, runs, rng))
    return share(any(verdict != "inconclusive" for verdict in run[:equals]) for run in named)


def power(shape: Shape, world: World, runs: int, rng: Generator) -> float:
    return share(run[0] == "1" for run in verdicts(shape, simulate(shape, world, runs, rng)))


def no_worse_rate(shape: Shape, world: World, margin: float, runs: int, rng: Generator) -> float:
    right = simulate(shape, world, runs, rng)
    gaps = tallies(shape, right[:, :, 1] - right[:, :, 0])
    return share(FIXED.no_worse(run, margin, 1) for run in gaps)


def coverage(shape: Shape, world: World, runs: int, rng: Generator) -> tuple[float, float]:
    """How often the truth lies in the interval for the second arm's accuracy, and for the difference."""
    right = simulate(shape, world, runs, rng)
    accuracies = map(stats.accuracy_interval, tallies(shape, right[:, :, 1]))
    differences = map(stats.difference_interval, tallies(shape, right[:, :, 1] - right[:, :, 0]))
    return (
        share(low <= world.accuracy + world.gap <= high for low, high in accuracies),
        share(low <= world.gap <= high for low, high in differences),
    )


def ratio_coverage(shape: Shape, runs: int, rng: Generator, *, is_skewed: bool) -> float:
    """How often the typical task's interval holds the truth. Log ratios are skewed where an arm loops."""
    size, truth = (runs, len(shape.sizes)), 0.5
    effects = rng.exponential(0.5, size) - 0.5 if is_skewed else rng.normal(0, 0.5, size)
    logs = effects.repeat(shape.sizes, axis=1) + rng.normal(0, 0.2, (runs, sum(shape.sizes)))
    ends = np.cumsum(shape.sizes).tolist()
    intervals = (
        stats.typical_ratio([run[end - m : end] for m, end in zip(shape.sizes, ends, strict=True)])[1]
        for run in (truth * np.exp(logs)).tolist()
    )
    return share(low <= truth <= high for low, high in intervals)


def exact_rate(templates: int, lead: int, gap: float, claims: Callable[[list[stats.Tally]], bool]) -> float:
    """The chance of a claim in a rare collapse with no noise: 100 tasks a template, and a fixed lead."""
    rare, rate = (lead / 100 - gap) / (1 + lead / 100), 0.0
    for count in range(templates + 1):
        if not claims([(100, -100)] * count + [(100, lead)] * (templates - count)):
            break  # More collapses only weaken the claim.
        rate += math.comb(templates, count) * rare**count * (1 - rare) ** (templates - count)
    return rate


def worst_exact_rates(counts: Sequence[int]) -> list[float]:
    """The highest rates of a false winner, and of a false "no worse" for each margin."""

    def wins(gaps: list[stats.Tally]) -> bool:
        return sum(y for _, y in gaps) > 0 and stats.difference_p(gaps) <= stats.ALPHA

    def worst_at(margin: float) -> float:
        return max(
            exact_rate(count, lead, -margin, lambda gaps: FIXED.no_worse(gaps, margin, 1))
            for count, lead in product(counts, (0, 5, 10, 20, 40))
        )

    winner = max(exact_rate(count, lead, 0, wins) for count, lead in product(counts, range(3, 100, 3)))
    return [winner, *map(worst_at, MARGINS)]


def show(title: str, columns: Iterable[str], rows: dict[str, list[float]], runs: int | None) -> float:
    """Print percentages, each with one Monte Carlo standard error, and return the highest."""

    def cell(rate: float) -> str:
        return f"{100 * rate:.1f}" + (f" ±{100 * math.sqrt(rate * (1 - rate) / runs):.1f}" if runs else "")

    heads = ["", *columns]
    print(f"\n### {title} (%, {f'{runs:,} runs a cell' if runs else 'exact'})\n")
    for cells in (heads, ["---"] * len(heads), *([name, *map(cell, rates)] for name, rates in rows.items())):
        print(f"| {' | '.join(cells)} |", flush=True)
    return max(map(max, rows.values()))


def show_false_claims(every: Sequence[Shape], runs: int, rng: Generator) -> float:
    rows = {s.name: [false_winners(s, world, runs, rng) for world in NO_DIFFERENCE.values()] for s in every}
    worst = show("A winner is named falsely", NO_DIFFERENCE, rows, runs)

    def at_the_edge(shape: Shape, margin: float) -> float:
        worlds = template_effects(-margin), interactions(-margin), rare_collapse(0, -margin)
        return max(no_worse_rate(shape, world, margin, runs, rng) for world in worlds)

    margins = [f"margin {100 * margin:g}" for margin in MARGINS]
    rows = {s.name: [at_the_edge(s, margin) for margin in MARGINS] for s in every if s.arms == 2}
    worst = max(worst, show('"No worse" is said at the margin\'s edge, worst world', margins, rows, runs))

    counts = [*range(6, 31), *range(32, 121, 4)]
    built = worst_exact_rates(counts)
    with patch.object(stats, "PADDING", 1):
        rows = {"as built": built, "with one made-up template at each extreme": worst_exact_rates(counts)}
    show("The worst noise-free collapse, 6 to 120 templates", ["false winner", *margins], rows, None)
    return max(worst, *built)


def show_coverage(two_arms: Sequence[Shape], runs: int, rng: Generator) -> None:
    worlds = [template_effects(), template_effects(0.4), interactions(0.2), rare_collapse(0.15)]
    rows = {
        shape.name: [
            *np.min([coverage(shape, world, runs, rng) for world in worlds], axis=0),
            *(ratio_coverage(shape, runs, rng, is_skewed=is_skewed) for is_skewed in (False, True)),
        ]
        for shape in [*two_arms, Shape("3 templates of 20", (20,) * 3)]
    }
    columns = ["accuracy, worst world", "difference, worst world", "ratio, normal", "ratio, skewed"]
    show("A 95% interval holds the truth", columns, rows, runs)


def show_power(two_arms: Sequence[Shape], runs: int, rng: Generator) -> None:
    worlds = {f"even gain of {points}": template_effects(points / 100) for points in (10, 20, 40)}
    worlds |= {f"interactions, {points}": interactions(points / 100) for points in (20, 40)}
    rows = {s.name: [power(s, world, runs, rng) for world in worlds.values()] for s in two_arms}
    show("The better arm is named", worlds, rows, runs)
    rows = {
        s.name: [no_worse_rate(s, template_effects(), m, runs, rng) for m in MARGINS] for s in two_arms[:3]
    }
    show('"No worse" is said of an equal arm', [f"margin {100 * m:g}" for m in MARGINS], rows, runs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000, help="a cell; half as many for coverage and power")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if given.runs < 2 or given.seed < 0:
        parser.error("--runs must be at least 2, and --seed at least 0")
    rng, every = np.random.default_rng(given.seed), shapes()
    two_arms = [shape for shape in every if shape.arms == 2]
    worst = show_false_claims(every, given.runs, rng)
    show_coverage(two_arms, given.runs // 2, rng)
    show_power(two_arms, given.runs // 2, rng)
    print(f"\nThe highest rate of a false claim is {worst:.1%}; the limit is {stats.ALPHA:.0%}.")
    return int(worst > stats.ALPHA)


if __name__ == "__main__":
    sys.exit(main())
