"""Made-up runs of every shape, drawn from a seed. No model produced their figures."""

import random
from dataclasses import replace

from codemode_harness.log.format import SequentialDesign
from codemode_harness.models.prices import Price
from codemode_harness.records import Fees, ModeTraits, Product
from codemode_harness.runtime.gate.limits import EpisodeLimits
from harness import logs

_TRAITS = {
    "code": {"runs_code": True},
    "search": {"discovers_tools": True},
    "hybrid": {"runs_code": True, "writes_natively": True},
    "mine": {"is_gateway": True},
    "hosted-code": {"runs_code": True, "vendor_feature": "code"},
}
_MISHAPS = (
    {"outcome": "outage"},
    {"outcome": "step_limit"},
    {"outcome": "step_limit", "reason": "stalled"},
    {"calls": (logs.gate_call("timeout"),)},
    {"calls": (logs.gate_call("dry_run"),)},
    {"tokens": 0},
)
_NAMED = {"max_steps": 3, "max_stalls": 2, "call_timeout": 5.0, "writes": "dry-run"}


def run(seed):
    """A run whose arms, size, prices, margin and mishaps all follow from the seed."""
    rng = random.Random(seed)

    def sometimes(chance):
        return rng.random() < chance

    price = rng.choice([None, Price(input=3, output=15), Price(input=3, output=15, cached=3)])
    labels = ["tools", *rng.sample(sorted(_TRAITS), rng.choice([1, 1, 1, 1, 2, 5]))]
    is_scripted, has_no_key = sometimes(0.03), sometimes(0.08)
    arms = [
        logs.arm(
            label,
            "made-up/other" if label != "tools" and sometimes(0.05) else "made-up/m",
            is_scripted,
            price=price,
            traits=ModeTraits(**_TRAITS.get(label, {})),
            example_characters=500 * (label == "tools" and sometimes(0.1)),
            product=Product(name="Worker", needs="a worker", uncounted="its time", fees=Fees(block=0.002))
            if label == "code" and sometimes(0.3)
            else None,
        )
        for label in labels
    ]
    tasks = [logs.task(n, answer=None if has_no_key else 7) for n in range(rng.choice([3, 12, 24, 24]))]
    phrasings, ease = rng.choice([1, 1, 1, 2]), [rng.random() for _ in tasks]
    usual = rng.choice([0.3, 0.8, 1, 1])
    episodes = []
    for label in labels:
        skill, size = usual - rng.choice([0, 0, 0, 0.1, 0.5]), rng.choice([1000, 2000, 2000, 6000])
        mishap, rate, seconds = rng.choice(_MISHAPS), rng.choice([0, 0, 0, 0.1, 0.5]), rng.choice([1, 2])
        for phrasing in range(phrasings):
            for task, hard in zip(tasks, ease, strict=True):
                fields = {"tokens": round(size * rng.uniform(0.7, 1.3)), "seconds": seconds}
                fields |= {"outcome": "unjudged"} if has_no_key else {}
                fields |= mishap if sometimes(rate) else {}
                right = hard < skill + rng.uniform(-0.05, 0.05) or skill == 1
                episodes.append(logs.episode(label, task.id, right, phrasing=phrasing, **fields))
    made = logs.log(
        episodes,
        tasks,
        arms,
        phrasings=phrasings,
        margin=rng.choice([None, None, 0.05, 0.3]),
        settings=dict(rng.sample(sorted(_NAMED.items()), rng.choice([0, 0, 2, 4]))),
        limits=EpisodeLimits(steps=3, stalls=2, call_seconds=5),
        stakes=SequentialDesign(most_tasks=1) if sometimes(0.1) else None,
    )
    return replace(made, episodes=made.episodes[:-2]) if sometimes(0.05) else made
