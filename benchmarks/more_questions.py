"""Is a choice still safe if one keeps adding questions? And how many pairs does a review take?

No model is involved. The runs are made up, and then judged and stopped by the code that real runs use.
Prints Markdown tables, and exits 1 if a target is missed.
"""

import argparse
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.random import Generator
from recommendations import TOKENS, episode, is_any_choice, is_switch, made_up_header
from verdicts import share, show

from codemode_harness.log.format import Episode, Header
from codemode_harness.results import stats
from codemode_harness.results.advice import advise, recommend
from codemode_harness.results.pairs import Pair
from codemode_harness.results.review_queue import review_queue
from codemode_harness.results.summary import Recommendation
from codemode_harness.results.yardsticks import first_stakes
from codemode_harness.run.looks import Looks

MARGIN = 0.1
STEP = 10
LABELS = ("tools", "code", "search")


@dataclass(frozen=True)
class Truth:
    accuracies: tuple[float, ...]
    """Each arm errs on a template by its own luck, and so on all of that template's tasks."""
    margin: float | None = None
    is_cheaper: bool = False
    """The other arms cost half as much as the first, on average."""
    tasks_a_template: int = 1


def made_up(truth: Truth, templates: int, rng: Generator) -> tuple[Header, list[Pair]]:
    labels, of_task = LABELS[: len(truth.accuracies)], np.arange(templates).repeat(truth.tasks_a_template)
    right = (rng.random((templates, len(labels))) < truth.accuracies)[of_task].tolist()
    tokens = rng.choice(TOKENS, (templates, len(labels)))[of_task]
    tokens[:, 1:] //= 2 if truth.is_cheaper else 1
    header = made_up_header(labels, of_task, 1, truth.margin)

    def episodes(task: int) -> Iterator[tuple[str, Episode]]:
        for label, is_right, used in zip(labels, right[task], tokens[task].tolist(), strict=True):
            yield label, episode(label, task, 0, "correct" if is_right else "wrong_answer", used)

    return header, [Pair(task, 0, 0, dict(episodes(n))) for n, task in enumerate(header.suite.tasks)]


def advice(header: Header, pairs: list[Pair]) -> Recommendation:
    return recommend(header.arms, advise(header, pairs))


def staked(header: Header) -> Header:
    return header.model_copy(update={"stakes": first_stakes(header.suite.tasks)})


def by_extending(truth: Truth, first: int, most: int, rng: Generator) -> Recommendation:
    """A first look by the fixed test, and then ten more questions at a time until a choice appears."""
    header, pairs = made_up(truth, most, rng)
    for size in range(first, most + 1, STEP):
        found = advice(header if size == first else staked(header), pairs[: size * truth.tasks_a_template])
        if is_any_choice(found):
            break
    return found


def until_decided(truth: Truth, most: int, rng: Generator) -> tuple[Recommendation, int]:
    header, pairs = made_up(truth, most, rng)
    looks, begun = Looks(header := staked(header), (), least_pairs=1), []
    for keys in looks.rounds():
        for task, _, _ in keys:
            begun.append(pairs[int(task)])
            for one in begun[-1].episodes.values():
                looks.record(one)
    return advice(header, begun), len(begun)


def false_choices(first: int, most: int, runs: int, rng: Generator) -> dict[str, list[float]]:
    rows = {}
    for arms, size in ((2, 1), (3, 1), (2, 3)):
        cases = [
            (is_any_choice, Truth((0.6,) * arms, tasks_a_template=size)),
            (is_any_choice, Truth((0.9,) * arms, MARGIN, tasks_a_template=size)),
            *(
                (is_switch, Truth((best, *[best - MARGIN] * (arms - 1)), MARGIN, True, size))
                for best in (0.7, 0.95, 1.0)
            ),
        ]
        rows[f"{arms} arms" + ", 3 tasks a template" * (size > 1)] = [
            share(is_false(by_extending(truth, first, most, rng)) for _ in range(runs))
            for is_false, truth in cases
        ]
    return rows


def share_to_review(questions: int, rng: Generator) -> float:
    """Two arms at 95%, whose errors are independent and never alike."""
    header, pairs = made_up(Truth((0.95, 0.95)), questions, rng)

    def hidden(one: Episode) -> Episode:
        said = "right" if one.outcome == "correct" else one.arm
        return one.model_copy(update={"outcome": "unjudged", "given": f"ANSWER: {said}"})

    blind = [
        Pair(
            pair.task.model_copy(update={"answer": None}),
            0,
            0,
            {a: hidden(e) for a, e in pair.episodes.items()},
        )
        for pair in pairs
    ]
    return len(review_queue(header, blind).pending) / questions


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="a cell; a fifth as many for --until-decided")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if given.runs < 5 or given.seed < 0:
        parser.error("--runs must be at least 5, and --seed at least 0")
    rng, runs = np.random.default_rng(given.seed), given.runs
    rows = false_choices(30, 200, runs, rng)
    columns = ["equal at 60%", "equal at 90%, margin 10", "70% and 60%", "95% and 85%", "100% and 90%"]
    show("A false choice, from 30 questions up to 200", columns, rows, runs)
    worst = max(map(max, rows.values()))

    print(f"\n### --until-decided on 100 questions, margin 10 ({runs // 5} runs a row)\n")
    print("|  | questions run, mean | a switch is advised |\n| --- | --- | --- |")
    used = {}
    for name, truth in {
        "85% and 97%, half the cost": Truth((0.85, 0.97), MARGIN, True),
        "95% and 95%, half the cost": Truth((0.95, 0.95), MARGIN, True),
        "95% and 95%, the same cost": Truth((0.95, 0.95), MARGIN),
        "95% and 85%, half the cost": Truth((0.95, 0.85), MARGIN, True),
    }.items():
        ends = [until_decided(truth, 100, rng) for _ in range(runs // 5)]
        used[name] = fmean(count for _, count in ends)
        print(f"| {name} | {used[name]:.0f} | {share(is_switch(found) for found, _ in ends):.1%} |")

    reviewed = {size: fmean(share_to_review(size, rng) for _ in range(runs)) for size in (60, 100, 200)}
    print(
        "\nPairs to review, for two arms at 95%:", ", ".join(f"{v:.0%} of {n}" for n, v in reviewed.items())
    )
    print(f"The highest rate of false choices is {worst:.1%}; the limit is {stats.ALPHA:.0%}.")
    return int(worst > stats.ALPHA or next(iter(used.values())) > 50 or max(reviewed.values()) > 0.2)


if __name__ == "__main__":
    sys.exit(main())
