"""Is a choice still safe if one keeps adding questions? And how many pairs does a review take?

No model is involved. The runs are made up, and then judged and stopped by the code that real runs use.
Prints Markdown tables, and exits 1 if a target is missed.
"""

import argparse
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import permutations
from statistics import fmean, stdev

import numpy as np
from numpy.random import Generator
from recommendations import TOKENS, episode, is_any_choice, is_switch, made_up_header, recommendation
from verdicts import share, show

from codemode_harness.log.format import Episode, Header
from codemode_harness.results import stats
from codemode_harness.results.advice import Decision
from codemode_harness.results.billing import known_tokens
from codemode_harness.results.pairs import Pair
from codemode_harness.results.review.queue import review_queue
from codemode_harness.results.significance import FIXED, first_design, significance_test
from codemode_harness.run.order import InterimAnalysis

MARGIN = 0.1
STEP = 10
MOST = 200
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


def staked(header: Header) -> Header:
    return header.model_copy(update={"stakes": first_design(header.suite.tasks)})


def looks_worth_taking(truth: Truth, header: Header, pairs: list[Pair], first: int) -> Iterator[int]:
    """The sizes at which one of the rule's tests passes. At the others no arm can be chosen.

    Leaving those out changes no figure, and saves most of the time.
    """
    size, rivals, sequential = truth.tasks_a_template, header.arms[1:], significance_test(staked(header))
    templates = pairs[::size]  # A template's tasks all go alike.
    evidence = []
    for rival in rivals:
        for arm, other in permutations((LABELS[0], rival.label)):
            leads = [(size, size * (pair.correct(arm) - pair.correct(other))) for pair in templates]
            savings = [
                (known_tokens(pair.episodes[other]), known_tokens(pair.episodes[arm])) for pair in templates
            ]
            evidence.append((leads, savings))
    for seen in range(first, len(templates) + 1, STEP):
        test = FIXED if seen == first else sequential
        if any(
            test.p_value(leads[:seen]) <= stats.ALPHA
            or (
                truth.margin
                and test.no_worse(leads[:seen], truth.margin, len(rivals))
                and stats.shows_a_saving(savings[:seen], is_sequential=test.is_sequential)
            )
            for leads, savings in evidence
        ):
            yield seen


def first_choice(
    truth: Truth, header: Header, pairs: list[Pair], first: int, looks: Iterable[int]
) -> Decision | None:
    """The first choice at any look. The first is by the fixed test, as in a run extended only afterwards."""
    for size in looks:
        found = recommendation(
            header if size == first else staked(header), pairs[: size * truth.tasks_a_template]
        )
        if is_any_choice(found):
            return found
    return None


def by_extending(truth: Truth, first: int, most: int, rng: Generator) -> Decision | None:
    """Ten more questions at a time, until a choice appears."""
    run = truth, *made_up(truth, most, rng), first
    return first_choice(*run, looks_worth_taking(*run))


def until_decided(truth: Truth, most: int, rng: Generator) -> tuple[Decision, int]:
    header, pairs = made_up(truth, most, rng)
    looks, begun = InterimAnalysis(header := staked(header), (), least_pairs=1), []
    for keys in looks.rounds():
        for task, _, _ in keys:
            begun.append(pairs[int(task)])
            for one in begun[-1].episodes.values():
                looks.record(one)
    return recommendation(header, begun), len(begun)


def false_choices(runs: int, rng: Generator) -> dict[str, list[float]]:
    rows = {}
    for size, first in ((1, 30), (1, 60), (1, 100), (3, 30)):
        cases = [
            (is_any_choice, Truth((0.6, 0.6), tasks_a_template=size)),
            (is_any_choice, Truth((0.9, 0.9), MARGIN, tasks_a_template=size)),
            *((is_switch, Truth((best, best - MARGIN), MARGIN, True, size)) for best in (0.7, 0.95, 1.0)),
        ]
        rows[f"2 arms, from {first}" + ", 3 tasks a template" * (size > 1)] = [
            sum(map(is_false, filter(None, (by_extending(truth, first, MOST, rng) for _ in range(runs)))))
            / runs
            for is_false, truth in cases
        ]
    return rows


def share_to_review(questions: int, rng: Generator) -> float:
    """The share of pairs to review, for two arms at 95% whose errors are independent and never alike."""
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
    if given.runs < 10 or given.seed < 0:
        parser.error("--runs must be at least 10, and --seed at least 0")
    rng, runs = np.random.default_rng(given.seed), given.runs
    rows = false_choices(runs, rng)
    columns = ["equal at 60%", "equal at 90%, margin 10", "70% and 60%", "95% and 85%", "100% and 90%"]
    show(f"A false choice, adding {STEP} questions at a time up to {MOST}", columns, rows, runs)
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
        error = stdev(count for _, count in ends) / len(ends) ** 0.5
        switches = share(is_switch(found) for found, _ in ends)
        print(f"| {name} | {used[name]:.1f} ±{error:.1f} | {switches:.1%} |", flush=True)

    reviewed = {size: fmean(share_to_review(size, rng) for _ in range(runs)) for size in (30, 60, 100, 200)}
    print(
        "\nPairs to review, for two arms at 95%:", ", ".join(f"{v:.1%} of {n}" for n, v in reviewed.items())
    )
    print(f"The highest rate of false choices is {worst:.1%}; the limit is {stats.ALPHA:.0%}.")
    # Five spot checks are a sixth of 30 questions, so the goal starts at the 60 that `init` drafts.
    most_reviewed = max(part for size, part in reviewed.items() if size >= 60)
    return int(worst > stats.ALPHA or next(iter(used.values())) > 50 or most_reviewed > 0.2)


if __name__ == "__main__":
    sys.exit(main())
