"""Can the ranking of several rivals be trusted? Simulate runs of 2 to 6 arms whose truth is known.

No model is involved. The runs are judged by the code that gives a report its choices. Prints Markdown tables,
and exits 1 if some claim is false in more than 5% of runs.
"""

import argparse
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import permutations

import numpy as np
from bills import WORLDS as BILLS
from numpy.random import Generator
from recommendations import episode, made_up_header
from verdicts import share, show

from codemode_harness.log.format import Header, SequentialDesign
from codemode_harness.results import stats
from codemode_harness.results.advice import Choices, choices_of
from codemode_harness.results.pairs import Pair
from codemode_harness.results.pairwise import compare_arms
from codemode_harness.results.significance import FIXED, SequentialTest, SignificanceTest

ARMS = (2, 3, 4, 5, 6)
MARGIN = 0.1
FIXED_SIZE = 60
LOOKS = range(10, 201, 10)
SEQUENTIAL = SequentialTest(largest=1)
Look = tuple[SignificanceTest, int]
"""A test, and the number of questions at which it is made."""
Arm = tuple[float, float]
"""A true accuracy, and a true mean cost."""


@dataclass(frozen=True)
class World:
    first: Arm
    rivals: Arm
    last: Arm | None = None
    """The last rival, where it differs from the others."""
    margin: float | None = None
    alike: float = 0
    """How often a rival has the luck that the rivals share on a question, and not its own."""
    bills: str = "mild"

    def truth(self, arms: int) -> list[Arm]:
        return [self.first, *[self.rivals] * (arms - 2), self.last or self.rivals]


NULLS = {
    "all equal": World((0.7, 1), (0.7, 1), margin=MARGIN),
    "all equal, rivals correlated": World((0.7, 1), (0.7, 1), margin=MARGIN, alike=0.7),
    "equal rivals, all better": World((0.4, 1), (0.75, 1), margin=MARGIN),
    "the same, but one is like the first": World((0.4, 1), (0.75, 1), (0.4, 1), MARGIN),
    "all cheaper, at the margin's edge": World((0.95, 1), (0.85, 0.5), margin=MARGIN),
    "all better, one cheaper at the edge": World((0.5, 1), (0.95, 1), (0.85, 0.5), MARGIN),
    "equal bills, all heavy": World((0.98, 1), (0.98, 1), margin=2 * MARGIN, bills="both heavy"),
    "equal bills, the rivals' heavy": World((0.98, 1), (0.98, 1), margin=2 * MARGIN, bills="one heavy"),
    "all better, with equal, heavy bills": World((0.5, 1), (0.98, 1), margin=2 * MARGIN, bills="one heavy"),
    "equal bills, 1 in 10 at 4x": World((0.98, 1), (0.98, 1), margin=2 * MARGIN, bills="1 in 10 at 4x"),
}
GAINS = {
    "20 points better": World((0.7, 1), (0.7, 1), (0.9, 1)),
    "as accurate, at half the cost": World((0.95, 1), (0.95, 1), (0.95, 0.5), MARGIN),
    "the best, by 20 points": World((0.4, 1), (0.75, 1), (0.95, 1)),
    "the best, at half the cost": World((0.6, 1), (0.95, 1), (0.95, 0.5), MARGIN),
}


class Race:
    """One made-up run, in which each question is its own template. Arm 0 is the first."""

    def __init__(self, world: World, arms: int, rng: Generator, questions: int = LOOKS[-1]) -> None:
        self.truth, self.margin, self.arms = world.truth(arms), world.margin, arms
        accuracy, cost = np.array(self.truth).T
        luck = rng.random((questions, arms))
        luck[:, 1:] = np.where(rng.random((questions, arms - 1)) < world.alike, luck[:, 1:2], luck[:, 1:])
        self.right = luck < accuracy
        size, of_first, of_rivals = BILLS[world.bills]
        factors = np.hstack([of_first(rng, (questions, 1)), of_rivals(rng, (questions, arms - 1))])
        # Round figures let runs share their episodes.
        self.tokens = 100 * np.ceil(50 * size(rng, (questions, 1)) * factors * cost).astype(int)

    def is_false(self, arm: int, over: int) -> bool:
        """Whether it is wrong to choose one arm over another."""
        (accuracy, cost), (others, other_cost) = self.truth[arm], self.truth[over]
        is_no_worse = self.margin is not None and accuracy > others - self.margin + 1e-9
        return not (accuracy > others or (is_no_worse and cost < other_cost))

    @cached_property
    def _pairs(self) -> list[Pair]:
        tasks = _header(self.arms, self.margin, is_sequential=False).suite.tasks

        def episodes(right: Sequence[bool], tokens: Sequence[int]) -> dict[str, object]:
            outcomes = ("correct" if one else "wrong_answer" for one in right)
            return {
                str(arm): episode(str(arm), 0, 0, outcome, tokens[arm])
                for arm, outcome in enumerate(outcomes)
            }

        rows = zip(tasks, self.right.tolist(), self.tokens.tolist(), strict=False)
        return [Pair(task, 0, 0, episodes(right, tokens)) for task, right, tokens in rows]

    def choices(self, look: Look) -> Choices:
        header = _header(self.arms, self.margin, is_sequential=look[0].is_sequential)
        return choices_of(header, compare_arms(header, self._pairs[: look[1]]))

    def errs(self, look: Look) -> bool:
        """Whether the report would wrongly choose any arm over any other."""
        return any(self.is_false(*claim) for claim in claims(self.choices(look)))

    def may_err(self, look: Look) -> bool:
        """Whether a false claim passes one of the rule's tests. If none does, the rule needn't be run."""
        (test, size), rivals = look, self.arms - 1
        only = self._only_right[size - 1].tolist()
        of_rivals = stats.holm([_p(test, only[0][arm], only[arm][0]) for arm in range(1, self.arms)])
        for arm, over in self._false_claims:
            wins, losses = only[arm][over], only[over][arm]
            shared = math.comb(self.arms, 2) if arm and over else rivals
            p_value = shared * _p(test, wins, losses) if arm and over else of_rivals[arm + over - 1]
            if wins > losses and p_value <= stats.ALPHA:
                return True
            if (
                self.margin
                and self._spends_less[size - 1, arm, over]
                and _no_worse(test, wins, losses, size, self.margin, shared)
                and stats.shows_a_saving(
                    self.tokens[:size, [over, arm]].tolist(), shared, is_sequential=test.is_sequential
                )
            ):
                return True
        return False

    @cached_property
    def _false_claims(self) -> list[tuple[int, int]]:
        return [claim for claim in permutations(range(self.arms), 2) if self.is_false(*claim)]

    @cached_property
    def _only_right(self) -> np.ndarray:
        """By size and two arms: how many questions only the former got right."""
        return (self.right[:, :, None] & ~self.right[:, None, :]).cumsum(axis=0)

    @cached_property
    def _spends_less(self) -> np.ndarray:
        """By size and two arms: whether the former spent less by two standard errors. A saving takes more."""
        tokens = self.tokens.astype(float)
        totals = tokens.cumsum(axis=0)
        products = (tokens[:, :, None] * tokens[:, None, :]).cumsum(axis=0)
        products /= totals[:, :, None] * totals[:, None, :]
        squares = products.diagonal(axis1=1, axis2=2)
        variance = np.maximum(0, squares[:, :, None] + squares[:, None, :] - 2 * products)
        return np.log(totals[:, :, None] / totals[:, None, :]) < -2 * np.sqrt(variance)


def claims(choices: Choices) -> Iterator[tuple[int, int]]:
    """Each arm that a report chooses, with the arm over which it does."""
    for arm, one in choices.rivals.items():
        if one.choice:
            yield (int(arm), 0) if one.choice == arm else (0, int(arm))
        yield from ((int(arm), int(other)) for other in choices.beaten_by(arm))


@cache
def _header(arms: int, margin: float | None, *, is_sequential: bool) -> Header:
    header = made_up_header(tuple(map(str, range(arms))), np.arange(LOOKS[-1]), 1, margin)
    return header.model_copy(update={"stakes": SequentialDesign(most_tasks=1) if is_sequential else None})


@cache
def _p(test: SignificanceTest, wins: int, losses: int) -> float:
    return test.p_value([(1, 1)] * wins + [(1, -1)] * losses) if wins != losses else 1.0


@cache
def _no_worse(test: SignificanceTest, wins: int, losses: int, size: int, margin: float, shared: int) -> bool:
    leads = [(1, 1)] * wins + [(1, -1)] * losses + [(1, 0)] * (size - wins - losses)
    return test.no_worse(leads, margin, shared)


def false_claims(world: World, arms: int, runs: int, rng: Generator) -> list[float]:
    """How often some claim is false: at a fixed size, at any sequential look, and in an extended run."""
    found = []
    for _ in range(runs):
        race = Race(world, arms, rng)

        def errs(test: SignificanceTest, sizes: Sequence[int], race: Race = race) -> bool:
            return any(race.may_err((test, size)) and race.errs((test, size)) for size in sizes)

        fixed = errs(FIXED, [FIXED_SIZE])
        late = errs(SEQUENTIAL, [size for size in LOOKS if size > FIXED_SIZE])
        sequential = late or errs(SEQUENTIAL, [size for size in LOOKS if size <= FIXED_SIZE])
        found.append((fixed, sequential, fixed or late))
    return np.mean(found, axis=0).tolist()


def power(name: str, arms: int, look: Look, runs: int, rng: Generator) -> float:
    """How often the last arm is recommended or, where all the rivals are better, is the one choice."""
    last = str(arms - 1)
    is_found: Callable[[Choices], bool] = lambda made: last in made.recommended  # noqa: E731
    if name.startswith("the best"):
        is_found = lambda made: made.best == last or made.recommended == [last]  # noqa: E731
    return share(is_found(Race(GAINS[name], arms, rng, look[1]).choices(look)) for _ in range(runs))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="a cell; a tenth as many for power")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if given.runs < 10 or given.seed < 0:
        parser.error("--runs must be at least 10, and --seed at least 0")
    rng, runs = np.random.default_rng(given.seed), given.runs
    cells = {name: [false_claims(world, arms, runs, rng) for arms in ARMS] for name, world in NULLS.items()}
    designs = (
        f"in a run of {FIXED_SIZE} questions",
        f"at any look, from {LOOKS[0]} to {LOOKS[-1]} questions",
        f"in a run of {FIXED_SIZE} questions or as it is extended to {LOOKS[-1]}",
    )
    worst = 0.0
    for place, design in enumerate(designs):
        rows = {name: [cell[place] for cell in row] for name, row in cells.items()}
        worst = max(worst, show(f"Some claim is false, {design}", (f"{n} arms" for n in ARMS), rows, runs))
    cases = [(arms, (test, 120)) for test in (FIXED, SEQUENTIAL) for arms in (2, 3, 6)]
    columns = [f"{arms} arms{', sequential' * test.is_sequential}" for arms, (test, _) in cases]
    rows = {name: [power(name, *case, runs // 10, rng) for case in cases] for name in GAINS}
    show("The better rival is found, in 120 questions", columns, rows, runs // 10)
    print(f"\nThe highest rate of a false claim is {worst:.1%}; the limit is {stats.ALPHA:.0%}.")
    return int(worst > stats.ALPHA)


if __name__ == "__main__":
    sys.exit(main())
