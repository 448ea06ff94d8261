"""The sample of a judge's labels that a person checks, and what it says of the labels that nobody did."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from codemode_harness.log.format import Episode, FurtherDraw, Header, Judgement, Labelling, PairKey, Referral
from codemode_harness.log.labels import Batch
from codemode_harness.results import stats
from codemode_harness.results.pairs import Pair
from codemode_harness.results.review.queue import lot

_WORKLOAD = 2.6
"""The person is asked about this many times the root of the open pairs: 20 of 60, and 37 of 200."""
_Z = 3.0
"""How many standard errors count against a claim. At 2, a judge that passes everything misleads in 7%."""


def labelling(
    header: Header,
    planned: Sequence[Pair],
    judge: str,
    labels: Sequence[Judgement],
    referred: Mapping[PairKey, Referral],
    spot_checks: int,
) -> Labelling:
    """A judge's labels with their sample. `spot_checks` is how many of those the person has to do as well."""
    said, settled = {one.key: one.right for one in labels}, {one.pair for one in labels}
    rights = {
        pair.key: {arm: said.get(one.key, one.outcome == "correct") for arm, one in pair.episodes.items()}
        for pair in planned
    }
    # Of arms that are level, the later one leads, since a switch is the claim that people act on.
    arms = [arm.label for arm in reversed(header.arms)]
    leader = max(arms, key=lambda arm: sum(right.get(arm, False) for right in rights.values()))
    given = {key for key in settled if rights[key].get(leader) and not all(rights[key].values())}
    others = len(referred) + spot_checks
    asked = round(_WORKLOAD * math.sqrt(len(settled) + others))
    size = max(asked - others, math.ceil(asked / 2))
    of_leader = _drawn(header, given, max(size // 2 + 1, size - len(settled - given)))
    return Labelling(
        judge=judge,
        labels=tuple(labels),
        referred=tuple(referred.items()),
        for_the_leader=tuple(sorted(given)),
        drawn=tuple(sorted([*of_leader, *_drawn(header, settled - given, size - len(of_leader))])),
    )


def further_draw(header: Header, batches: Iterable[Batch]) -> FurtherDraw:
    """As many pairs again from each batch that stands. Doubling keeps the looks at the result few."""
    draws = (_drawn(header, one.labels.keys() - one.drawn, len(one.drawn)) for one in batches if one.stands)
    return FurtherDraw(drawn=tuple(sorted(pair for drawn in draws for pair in drawn)))


def _drawn(header: Header, pairs: Collection[PairKey], count: int) -> list[PairKey]:
    return sorted(pairs, key=lambda pair: lot(header, "sample", len(pairs), pair))[:count]


@dataclass
class _Stratum:
    """Pairs that had one chance to be drawn, and on which the judge gave an arm the same lead."""

    errors: list[int] = field(default_factory=list)
    """For each drawn pair: the lead that the judge gave, less the one that the person gave."""
    unchecked: list[Pair] = field(default_factory=list)


class Deductions(NamedTuple):
    """What to take off an arm's lead, by pair, for the errors in its favour among the unchecked labels."""

    expected: dict[PairKey, int]
    """The errors in the sample, scaled up."""
    at_worst: dict[PairKey, int]
    """With what the sample may have missed, so that a test allows for the luck of the draw as well."""


def deductions(pairs: Sequence[Pair], arm: str, rival: str) -> Deductions:
    """At worst, ceil(E + 3 (sqrt(D + V) - sqrt(D))) pairs, which is none once every pair is checked.

    E is the judge's net error in the arm's favour, scaled up to the unchecked pairs, and V its variance.
    D is about the variance that the test already allows for.
    """
    strata = _strata(pairs, arm, rival)
    expected = padded = variance = 0.0
    for (_, lead), stratum in strata.items():
        errors, unseen = stratum.errors, len(stratum.unchecked)
        expected += unseen * sum(errors) / max(1, len(errors))
        # A made-up pair keeps a clean sample from being proof. A loss can't flatter the arm, and needs none.
        made_up = lead >= 0
        if count := len(errors) + made_up:
            mean = (sum(errors) + made_up / 2) / count
            spread = (sum(error**2 for error in errors) + made_up) / count - mean**2
            padded += unseen * mean
            variance += unseen * (unseen + count) / (count + 1) * spread
    # The luck of the draw and of the tasks are independent, so their variances add. The test counts its own.
    own = sum(pair.correct(arm) != pair.correct(rival) for pair in pairs) + 2 * stats.PADDING
    at_worst = math.ceil(padded + _Z * (math.sqrt(own + variance) - math.sqrt(own)))
    ties, wins = (
        [pair.key for (_, lead), one in strata.items() if lead == wanted for pair in one.unchecked]
        for wanted in (0, 1)
    )
    return Deductions(_spread(round(expected), ties, wins), _spread(at_worst, ties, wins))


def _strata(pairs: Iterable[Pair], arm: str, rival: str) -> dict[tuple[object, int], _Stratum]:
    strata: dict[tuple[object, int], _Stratum] = defaultdict(_Stratum)
    for pair in pairs:
        own, other = pair.episodes[arm], pair.episodes[rival]
        if not (label := own.model_label or other.model_label) or pair.unjudged(arm) or pair.unjudged(rival):
            continue
        lead = _as_labelled(own) - _as_labelled(other)
        if not lead and pair.agree(arm, rival):
            continue  # Whatever the judge made of their one answer, it favours neither.
        if label.is_drawn:
            strata[label.stratum, lead].errors.append(lead - pair.correct(arm) + pair.correct(rival))
        elif own.is_model_labelled or other.is_model_labelled:
            strata[label.stratum, lead].unchecked.append(pair)
    return strata


def _as_labelled(episode: Episode) -> int:
    return int(episode.model_label.right if episode.model_label else episode.outcome == "correct")


def _spread(total: int, ties: Sequence[PairKey], wins: Sequence[PairKey]) -> dict[PairKey, int]:
    """Share a deduction out evenly. Ties become losses first, since that widens the interval most."""
    taken: dict[PairKey, int] = defaultdict(int)
    for keys in (ties, wins, wins):
        count = max(0, min(total, len(keys)))
        for place in range(count):
            taken[keys[place * len(keys) // count]] += 1
        total -= count
    return dict(taken)
