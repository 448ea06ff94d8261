"""Can a recommendation be trusted? Simulate logs whose truth is known, and advise as a report does.

No model is involved. Prints Markdown tables, and exits 1 if false advice is more common than 5%.
"""

import argparse
import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.random import Generator
from verdicts import (
    Shape,
    World,
    built_in,
    interactions,
    rare_collapse,
    share,
    show,
    simulate,
    template_effects,
)

from codemode_harness.log.format import ArmRecord, Episode, Header, RequestRecord, SuiteRecord, TaskRecord
from codemode_harness.log.interventions import with_interventions
from codemode_harness.log.storage import Run
from codemode_harness.models.protocol import ModelInfo
from codemode_harness.records import Usage
from codemode_harness.results import stats
from codemode_harness.results.advice import Decision, choices_of, decide
from codemode_harness.results.pairs import Pair, planned_pairs
from codemode_harness.results.pairwise import compare_arms
from codemode_harness.runtime.gate.calls import Call

MARGIN = 0.1
TOKENS = (1000, 1400, 2000, 2800, 4000)
"""An arm's tokens on a template are drawn from these, and halved if it is the cheaper."""


@dataclass(frozen=True)
class Trouble:
    name: str
    rivals: tuple[str, ...] = ("code",)
    has_control: bool = False
    phrasings: int = 1
    lost_failures: float = 0
    """The share of the rivals' failures that an outage hides, as when a server drops the longest episodes."""
    lost_at_random: float = 0
    hides_losses: bool = False
    """Both arms' episodes of a lost pair are logged as outages, so that the rule leaves the pair out."""
    finished: float = 1
    stopped: float = 0
    """The share of the first arm's episodes that a default limit ends, however they would have gone."""


TROUBLES = (
    Trouble("nothing amiss"),
    Trouble("with `none`", has_control=True),
    Trouble("3 phrasings", phrasings=3),
    Trouble("2 rivals", rivals=("code", "search")),
    Trouble("the rival loses 3% of its episodes", lost_at_random=0.03),
    Trouble("the rival loses half of its failures", lost_failures=0.5),
    Trouble("stopped at 95%", finished=0.95),
    Trouble("a default limit ends 3% of the first arm's episodes", stopped=0.03),
    Trouble("a default limit ends 30% of them", stopped=0.3),
)
UNGUARDED = Trouble("half of its failures lost, if they were left out", lost_failures=0.5, hides_losses=True)


def mostly_right(make: Callable[[float], World], gap: float) -> World:
    """Every arm gets half of the templates right. Otherwise the rule would often refuse to choose at all."""
    hard = make(2 * gap)

    def chances(rng: Generator, size: tuple[int, int, int]) -> np.ndarray:
        return np.where(rng.random((*size[:2], 1)) < 0.5, 1, hard.chances(rng, size))

    return World(chances, (1 + hard.accuracy) / 2, gap)


@cache
def episode(arm: str, task: int, phrasing: int, outcome: str, tokens: int) -> Episode:
    usage = Usage(input_tokens=tokens, cached_tokens=tokens // 2, output_tokens=tokens // 20)
    done = {
        "requests": (RequestRecord(usage=usage),),
        "calls": (Call(reply=1, tool="", arguments={}, decision="ok"),),
    }
    made = Episode(arm=arm, task=str(task), phrasing=phrasing, outcome=outcome, **done)
    return with_interventions(made, sandbox=None, window=None)


def advice(
    sizes: tuple[int, ...],
    trouble: Trouble,
    world: World,
    *,
    margin: float | None,
    is_cheaper: bool,
    runs: int,
    seed: int,
) -> Iterator[Decision]:
    """Each run's recommendation, with `tools` as the first arm.

    Rows with one seed and the same rivals and phrasings share their draws.
    """
    rng, labels = np.random.default_rng(seed), ("tools", *trouble.rivals)
    shape = Shape("", sizes, phrasings=trouble.phrasings, arms=len(labels))
    templates = np.arange(len(sizes)).repeat(sizes)
    right = simulate(shape, world, runs, rng).reshape(runs, len(templates), trouble.phrasings, len(labels))
    tokens = rng.choice(TOKENS, (runs, len(sizes), len(labels)))[:, templates]
    tokens[:, :, 1:] //= 2 if is_cheaper else 1
    is_lost = rng.random(right.shape) < np.where(right, 0, trouble.lost_failures) + trouble.lost_at_random
    is_lost[..., 0] = is_lost[..., 1] & trouble.hides_losses
    outcomes = np.where(is_lost, "outage", np.where(right, "correct", "wrong_answer"))
    if trouble.stopped:
        outcomes[..., 0] = np.where(
            rng.random(right.shape[:-1]) < trouble.stopped, "step_limit", outcomes[..., 0]
        )
    header = made_up_header((*labels, *["none"] * trouble.has_control), templates, trouble.phrasings, margin)
    guesses = [episode("none", task, 0, "wrong_answer", 100) for task in range(len(templates))]
    for run_outcomes, run_tokens in zip(outcomes.tolist(), tokens.tolist(), strict=True):
        episodes = [
            episode(label, task, phrasing, by_arm[place], run_tokens[task][place])
            for task in rng.permutation(len(templates))[: round(trouble.finished * len(templates))].tolist()
            for phrasing, by_arm in enumerate(run_outcomes[task])
            for place, label in enumerate(labels)
        ]
        run = Run(Path(), header, (*episodes, *guesses * trouble.has_control))
        yield recommendation(header, planned_pairs(run))


def recommendation(header: Header, planned: list[Pair]) -> Decision:
    return decide(choices_of(header, compare_arms(header, planned)))


def made_up_header(
    labels: tuple[str, ...], templates: np.ndarray, phrasings: int, margin: float | None
) -> Header:
    tasks = tuple(
        TaskRecord(id=str(number), kind="", template=str(template), question="", answer=0)
        for number, template in enumerate(templates)
    )
    return Header(
        started="",
        suite=SuiteRecord(name="simulated", sha256="", tasks=tasks),
        arms=tuple(ArmRecord(label=label, mode=label, model=ModelInfo(name="simulated")) for label in labels),
        phrasings=phrasings,
        margin=margin,
    )


def is_switch(found: Decision) -> bool:
    return found.kind == "switch"


def is_any_choice(found: Decision) -> bool:
    return found.kind in ("switch", "stay")


def understates_the_loss(found: Decision) -> bool:
    """Whether the headline, on which a person would act, promises a smaller loss than the true one."""
    loss = found.foremost.traded_loss if found.foremost else None
    return is_switch(found) or (loss is not None and math.ceil(round(100 * loss, 9)) < 100 * MARGIN)


def false_advice(sizes: tuple[int, ...], trouble: Trouble, runs: int, seed: int) -> list[float]:
    def rate(is_false: Callable[[Decision], bool], gap: float, **terms: object) -> float:
        worlds = (mostly_right(interactions, gap), rare_collapse(0.05, gap))
        return max(
            share(map(is_false, advice(sizes, trouble, world, runs=runs, seed=seed, **terms)))
            for world in worlds
        )

    return [
        rate(is_any_choice, 0, margin=None, is_cheaper=False),
        rate(is_switch, -MARGIN, margin=MARGIN, is_cheaper=True),
        rate(understates_the_loss, -MARGIN, margin=None, is_cheaper=True),
    ]


def power(sizes: tuple[int, ...], trouble: Trouble, runs: int, seed: int) -> list[float]:
    cases = ((0, MARGIN, True), (0, 2 * MARGIN, True), (0.2, None, False))
    rates = []
    for gap, margin, is_cheaper in cases:
        world = mostly_right(template_effects, gap)
        found = advice(sizes, trouble, world, margin=margin, is_cheaper=is_cheaper, runs=runs, seed=seed)
        rates.append(share(map(is_switch, found)))
    return rates


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="a cell; half as many for power")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if given.runs < 2 or given.seed < 0:
        parser.error("--runs must be at least 2, and --seed at least 0")
    sizes, runs, seed = built_in(120).tasks, given.runs, given.seed
    rows = {one.name: false_advice(sizes, one, runs, seed) for one in (*TROUBLES, UNGUARDED)}
    columns = ["a winner, of equals", "a switch, at the margin's edge", "a trade that understates the loss"]
    show("False advice, worst world", columns, rows, runs)
    worst = max(max(rows[one.name]) for one in TROUBLES)
    rows = {one.name: power(sizes, one, runs // 2, seed) for one in TROUBLES}
    columns = ["equal and cheaper, margin 10", "equal and cheaper, margin 20", "20 points better"]
    rows["nothing amiss, 60 tasks"] = power(built_in(60).tasks, TROUBLES[0], runs // 2, seed)
    show("A right switch is advised", columns, rows, runs // 2)
    print(f"\nThe highest rate of false advice is {worst:.1%}; the limit is {stats.ALPHA:.0%}.")
    return int(worst > stats.ALPHA)


if __name__ == "__main__":
    sys.exit(main())
