"""Set a run's arms against each other."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

from codemode_harness.log.format import ArmRecord, Header
from codemode_harness.results import stats
from codemode_harness.results.billing import known_tokens
from codemode_harness.results.cost import bills, cost_ratio, definitions_share
from codemode_harness.results.interventions import kinds_met, named_constraints
from codemode_harness.results.pairs import Match, Pair, deciding_matches, match_arms, without_controls
from codemode_harness.results.pairwise import Contest, Duel, Verdict, decide
from codemode_harness.results.summary import (
    Comparison,
    Contrast,
    Costs,
    Factor,
    Grid,
    Money,
    PhrasingResult,
    WhatIf,
)
from codemode_harness.results.yardsticks import Yardstick, yardstick_of


def compare_arms(header: Header, pairs: Sequence[Pair], planned: Sequence[Pair]) -> tuple[Comparison, ...]:
    """`pairs` are the whole ones among the `planned`."""
    deciding, matches = deciding_matches(header.arms), match_arms(header.arms)
    matches += [match for match in deciding if match not in matches]
    yardstick = yardstick_of(header)
    alone = [[pair for pair in pairs if pair.phrasing == phrasing] for phrasing in range(header.phrasings)]
    by_phrasing = [(some, _decide(matches, deciding, some, yardstick)) for some in alone if len(alone) > 1]
    doubted = kinds_met(header.arms, planned).difference(named_constraints(header))
    comparisons = []
    overall = _decide(matches, deciding, pairs, yardstick)
    for place, (match, decided) in enumerate(zip(matches, overall, strict=True)):
        a, b = (arm.label for arm in match)
        contest, duel = Contest(a, b, pairs, yardstick), Duel(a, b, planned, yardstick, doubted)
        verdict, is_judged = _named(match, decided), not contest.unjudged
        agree = [pair.agree(a, b) for pair in pairs if pair.task.is_unkeyed]
        family = len(deciding if match in deciding else matches)
        first = Contest(a, b, [pair for pair in alone[0] if not pair.repeat])
        only_a, only_b = first.disagreements()
        phrasings = [
            PhrasingResult(
                accuracy_a=_accuracy(a, some),
                accuracy_b=_accuracy(b, some),
                verdict=_named(match, verdicts[place]),
            )
            for some, verdicts in by_phrasing
        ]
        comparison = Comparison(
            a=a,
            b=b,
            only_a=only_a,
            only_b=only_b,
            difference=contest.lead / len(pairs) if pairs and is_judged else None,
            difference_ci=contest.interval() if pairs else None,
            agreement=sum(agree) / len(agree) if agree else None,
            unjudged=len(contest.unjudged),
            worst_loss=duel.worst_loss(b, family) if duel.pairs else None,
            p_value=decided.p_value,
            adjusted_p_value=decided.adjusted_p_value,
            mcnemar_p=first.p_by_pair(),
            verdict=verdict,
            more_templates=yardstick.more_for_a_lead(contest.leads(b))
            if verdict == "inconclusive" and is_judged
            else None,
            no_worse=tuple(arm for arm in (a, b) if verdict and duel.is_no_worse(arm, header.margin, family)),
            phrasings=tuple(phrasings),
            survives_phrasings=all(one.verdict == verdict for one in phrasings)
            if phrasings and verdict
            else None,
            **_costs(match, contest),
        )
        comparisons.append(comparison)
    return tuple(comparisons)


def _decide(
    matches: Sequence[Match], deciding: Sequence[Match], pairs: Sequence[Pair], yardstick: Yardstick
) -> list[Verdict]:
    """The deciding matches are corrected among themselves, so that adding a control changes none of them."""
    contests = [Contest(a.label, b.label, pairs, yardstick) for a, b in matches]
    verdicts = decide(contests)
    if len(deciding) < len(matches):
        places = list(map(matches.index, deciding))
        for place, verdict in zip(places, decide([contests[place] for place in places]), strict=True):
            verdicts[place] = verdict
    return verdicts


def _named(match: Match, verdict: Verdict) -> str | None:
    """A script's accuracy is no model's, so it gets no verdict."""
    return None if any(arm.model.scripted for arm in match) else verdict.label


def _accuracy(arm: str, pairs: Sequence[Pair]) -> float | None:
    if not pairs or any(pair.unjudged(arm) for pair in pairs):
        return None
    return sum(pair.correct(arm) for pair in pairs) / len(pairs)


def _costs(match: Match, contest: Contest) -> dict[str, Any]:
    """The fields of a comparison that say what each arm spent."""
    a, b, pairs, solved = contest.a, contest.b, contest.pairs, contest.both_right()
    billed = bills(*match, pairs)
    overall, both = (billed.ratios(some) if billed else Money() for some in (pairs, solved))

    def costs(some: Sequence[Pair], money: Money) -> Costs:
        return Costs(
            round_trips=cost_ratio(a, b, some, lambda episode: len(episode.requests)),
            tokens=cost_ratio(a, b, some, known_tokens),
            **dict(billed.known(money) if billed else money),
        )

    assumes = billed.assumes if billed and overall.cost.pairs else ()
    return dict(
        costs(pairs, overall),
        both_correct=costs(solved, both),
        what_if=WhatIf(**dict(overall), both_correct=both, assumes=assumes) if assumes else None,
        definitions_share=definitions_share(*match, pairs),
    )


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
