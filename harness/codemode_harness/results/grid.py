"""Tell the effect of the mode from that of the toolset, where a run's arms differ in both."""

from collections.abc import Sequence
from itertools import combinations

from codemode_harness.log.format import ArmRecord, Header
from codemode_harness.results import stats
from codemode_harness.results.billing import known_tokens
from codemode_harness.results.controls import without_controls
from codemode_harness.results.pairs import Pair
from codemode_harness.results.ratios import cost_ratio
from codemode_harness.results.summary import Comparison, Contrast, Factor, Grid
from codemode_harness.results.verdicts import Contest
from codemode_harness.results.yardsticks import yardstick_of


def grid_of(header: Header, pairs: Sequence[Pair], comparisons: Sequence[Comparison]) -> Grid | None:
    arms = [arm for arm in without_controls(header.arms) if arm.toolset]
    if not pairs or len({arm.mode for arm in arms}) < 2 or len({arm.toolset for arm in arms}) < 2:
        return None
    matches = [(a, b, factor) for a, b in combinations(arms, 2) if (factor := _only_difference(a, b))]
    compared = {(one.a, one.b): one for one in comparisons}
    tests = len({*compared, *((a.label, b.label) for a, b, _ in matches)})
    contrasts = []
    for a, b, factor in matches:
        contest = Contest(a.label, b.label, pairs, yardstick_of(header))
        # A pair of arms that the run compares anyway keeps that p, so that a report has one for each.
        known = compared.get((a.label, b.label))
        p_value = known.adjusted_p_value if known else min(1.0, tests * contest.p_by_template())
        verdict = contest.leader if p_value <= stats.ALPHA else "inconclusive"
        contrast = Contrast(
            a=a.label,
            b=b.label,
            factor=factor,
            difference=None if contest.unjudged else contest.lead / len(pairs),
            difference_ci=contest.interval(),
            adjusted_p_value=p_value,
            verdict=None if a.model.scripted else verdict,
            tokens=cost_ratio(a.label, b.label, contest.both_right(), known_tokens),
        )
        contrasts.append(contrast)
    contrasts.sort(key=lambda one: one.factor)
    decisive = dict.fromkeys(one.factor for one in contrasts if one.verdict in (one.a, one.b))
    return Grid(contrasts=tuple(contrasts), decisive=tuple(decisive))


def _only_difference(a: ArmRecord, b: ArmRecord) -> Factor | None:
    if a.model.name != b.model.name:
        return None
    return "mode" if a.toolset == b.toolset else "toolset" if a.mode == b.mode else None
