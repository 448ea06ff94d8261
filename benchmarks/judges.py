"""How often does a model that judges badly lead to a false choice, and how much is the person asked?

No model is involved. The runs and the judges are made up, and the person is always right. The sample, the
rule that sets labels aside and the recommendation are the product's. Prints Markdown tables, and exits 1 if
false choices are more common than 5%.
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from recommendations import TOKENS, episode, made_up_header

from codemode_harness.log.format import Episode, Header, Judgement, ModelLabel
from codemode_harness.log.labels import EpisodeKey, ModelReview, with_judgement, with_label
from codemode_harness.results import stats
from codemode_harness.results.advice import choices_of, decide
from codemode_harness.results.pairs import Pair
from codemode_harness.results.pairwise import compare_arms
from codemode_harness.results.review.sample import further_draw, labelling
from codemode_harness.results.significance import FIXED

ARMS = ("tools", "code")
MARGIN = 0.1
ERRS = 0.15

Judge = Callable[[np.ndarray, Generator], np.ndarray]
"""From whether each arm is right on each pair, to its labels. They are the same in both orders."""


def errs_at_random(right: np.ndarray, rng: Generator) -> np.ndarray:
    """On 15% of the pairs, it gives one of the three other verdicts."""
    flips = np.array([[1, 0], [0, 1], [1, 1]], bool)[rng.integers(3, size=len(right))]
    return right ^ (flips & (rng.random((len(right), 1)) < ERRS))


def errs_for_code(right: np.ndarray, rng: Generator) -> np.ndarray:
    """On 15% of the pairs, it errs for code: it passes its wrong answer, or else fails the other's."""
    can_err = right[:, 0] | ~right[:, 1]
    errs = can_err & (rng.random(len(right)) * can_err.mean() < ERRS)
    return right ^ (errs[:, None] & np.stack([right[:, 1], ~right[:, 1]], axis=1))


def favours_the_longer(right: np.ndarray, rng: Generator) -> np.ndarray:
    """On 30% of the pairs, it calls only the longer reply right. That is code's, four times in five."""
    is_codes = rng.random(len(right)) < 0.8
    return np.where(rng.random((len(right), 1)) < 0.3, np.stack([~is_codes, is_codes], axis=1), right)


JUDGES: dict[str, Judge | None] = {
    "no judge": None,
    "never errs": lambda right, _: right,
    "errs in 15%": errs_at_random,
    "errs in 15%, all for code": errs_for_code,
    "favours longer replies": favours_the_longer,
    "passes everything": lambda right, _: np.ones_like(right),
}


@dataclass(frozen=True)
class Truth:
    accuracies: tuple[float, float]
    is_cheaper: bool = False
    """Code costs half as much, and the run has a margin."""

    def is_false(self, choice: str | None) -> bool:
        return choice == "code" if self.is_cheaper else choice is not None


FALSE = {
    "equal at 70%": Truth((0.7, 0.7)),
    "90% and a cheaper 80%": Truth((0.9, 0.8), is_cheaper=True),
    "100% and a cheaper 90%": Truth((1.0, 0.9), is_cheaper=True),
}
TRUE = {
    "60% and 90%": Truth((0.6, 0.9)),
    "98% and a cheaper 98%": Truth((0.98, 0.98), is_cheaper=True),
}


class Ending(NamedTuple):
    choice: str | None
    asked: int
    """How many pairs the person has judged."""


@cache
def _header(size: int, margin: float | None) -> Header:
    header = made_up_header(ARMS, np.arange(size), 1, margin)
    tasks = tuple(task.model_copy(update={"answer": None}) for task in header.suite.tasks)
    return header.model_copy(update={"suite": header.suite.model_copy(update={"tasks": tasks})})


@cache
def _episode(arm: str, task: int, tokens: int, right: bool | None, label: ModelLabel | None) -> Episode:
    """An answer in prose, so that the arms never agree, as the log's reader would return it."""
    made = episode(arm, task, 0, "unjudged", tokens).model_copy(update={"given": f"The words of {arm}."})
    made = made if right is None else with_judgement(made, right=right)
    return with_label(made, label) if label else made


@cache
def _could_choose(wins: int, losses: int, size: int, has_margin: bool) -> bool:
    """Whether a test passes on code's wins and losses. Most runs fail here, which saves most of the time."""
    leads = [(1, 1)] * wins + [(1, -1)] * losses + [(1, 0)] * (size - wins - losses)
    return FIXED.p_value(leads) <= stats.ALPHA or (has_margin and FIXED.no_worse(leads, MARGIN, 1))


@cache
def _unjudged(size: int) -> list[Pair]:
    return [
        Pair(task, 0, 0, {arm: _episode(arm, int(task.id), 1, None, None) for arm in ARMS})
        for task in _header(size, None).suite.tasks
    ]


@cache
def _judgement(key: EpisodeKey, right: bool) -> Judgement:
    return Judgement(arm=key[0], task=key[1], right=right)


def review(truth: Truth, judge: Judge | None, size: int, seed: int) -> tuple[Ending, Ending]:
    """How a review ends, and how it ends for a person who checks more whenever the report advises that.

    With one seed, every judge is given the same run.
    """
    rng = np.random.default_rng([seed, size])
    keys = [(arm, str(task), 0, 0) for task in range(size) for arm in ARMS]
    right = rng.random((size, 2)) < truth.accuracies
    known = dict(zip(keys, right.ravel().tolist(), strict=True))
    tokens = (rng.choice(TOKENS, (size, 2)) // [1, 1 + truth.is_cheaper]).ravel().tolist()
    header = _header(size, MARGIN if truth.is_cheaper else None).model_copy(update={"seed": seed})
    log = ModelReview()

    def after_the_person() -> tuple[Ending, bool]:
        judged = {key: known[key] for key in keys if judge and key[1:] in log.batches[0].drawn}
        if not (labels := log.check(judged)):
            judged = known  # There is no judge, or its labels are set aside.
        outcomes = [judged[key] if key in judged else labels[key].right for key in keys]
        gaps = np.diff(np.reshape(outcomes, (size, 2)).astype(int)).ravel().tolist()
        no_choice = Ending(None, len(judged) // 2)
        if not _could_choose(gaps.count(1), gaps.count(-1), size, truth.is_cheaper):
            return no_choice, False
        episodes = [
            _episode(key[0], int(key[1]), used, judged.get(key), labels.get(key))
            for key, used in zip(keys, tokens, strict=True)
        ]
        pairs = [
            Pair(task, 0, 0, dict(zip(ARMS, episodes[2 * place : 2 * place + 2], strict=True)))
            for place, task in enumerate(header.suite.tasks)
        ]
        hoped = (compared := compare_arms(header, pairs))[ARMS].if_all_were_checked
        leads = [lead for _, lead in hoped.leads("code" if truth.is_cheaper else hoped.leader)]
        if not _could_choose(leads.count(1), leads.count(-1), size, truth.is_cheaper):
            return no_choice, False
        found = decide(choices_of(header, compared))
        return no_choice._replace(choice=found.choice), bool(found.foremost and found.foremost.if_checked)

    if judge:
        labels = list(map(_judgement, keys, judge(right, rng).ravel().tolist()))
        log.add(labelling(header, _unjudged(size), "simulated", labels, {}, 0))
    first, wants_more = last, _ = after_the_person()
    while wants_more:
        log.add(further_draw(header, log.batches))
        last, wants_more = after_the_person()
    return first, last


def false_choices(truth: Truth, judge: Judge | None, size: int, seeds: range) -> float:
    return fmean(truth.is_false(review(truth, judge, size, seed)[1].choice) for seed in seeds)


def power(truth: Truth, judge: Judge | None, size: int, seeds: range) -> str:
    """How often code is chosen, and the pairs that the person judges: at first, and in the end."""
    stages = zip(*(review(truth, judge, size, seed) for seed in seeds), strict=True)
    cells = (
        f"{fmean(end.choice == 'code' for end in ends):.0%} ({fmean(end.asked for end in ends):.0f})"
        for ends in stages
    )
    return ", then ".join(dict.fromkeys(cells))


def _row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=500, help="a cell; a fifth as many for power")
    parser.add_argument("--sizes", type=int, nargs="+", default=[30, 60, 120], help="the pairs of a run")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if given.runs < 5 or given.seed < 0 or min(given.sizes) < 1:
        parser.error("--runs must be at least 5, --sizes at least 1, and --seed at least 0")
    seeds, worst = range(given.seed * given.runs, (given.seed + 1) * given.runs), 0.0
    rows = [(size, name, judge) for size in given.sizes for name, judge in JUDGES.items()]
    print(f"### A false choice (%, {given.runs:,} runs a cell)\n")
    _row("pairs", "judge", *FALSE)
    _row(*["---"] * (2 + len(FALSE)))
    for size, name, judge in rows:
        rates = [false_choices(truth, judge, size, seeds) for truth in FALSE.values()]
        worst = max(worst, *rates)
        _row(size, name, *(f"{100 * rate:.1f}" for rate in rates))
    print(f"\n### Code is rightly chosen (pairs that the person judges), {given.runs // 5:,} runs a cell\n")
    _row("pairs", "judge", *TRUE)
    _row(*["---"] * (2 + len(TRUE)))
    for size, name, judge in rows:
        _row(size, name, *(power(truth, judge, size, seeds[: given.runs // 5]) for truth in TRUE.values()))
    print(f"\nThe highest rate of false choices is {worst:.1%}; the limit is {stats.ALPHA:.0%}.")
    return int(worst > stats.ALPHA)


if __name__ == "__main__":
    sys.exit(main())
