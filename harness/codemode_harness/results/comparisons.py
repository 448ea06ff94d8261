"""Set a run's arms against each other."""

from collections.abc import Callable, Sequence

from codemode_harness.log.format import ArmRecord, Episode, Header
from codemode_harness.results import stats
from codemode_harness.results.pairs import Pair, by_template
from codemode_harness.results.summary import Comparison, Costs, PhrasingResult, Ratio
from codemode_harness.results.verdicts import Contest, Verdict, decide, no_worse

Match = tuple[ArmRecord, ArmRecord]


def compare_arms(header: Header, pairs: Sequence[Pair]) -> tuple[Comparison, ...]:
    matches = match_arms(header.arms)
    contests = [Contest(a.label, b.label, pairs) for a, b in matches]
    alone = [[pair for pair in pairs if pair.phrasing == phrasing] for phrasing in range(header.phrasings)]
    by_phrasing = [
        (some, decide([Contest(one.a, one.b, some) for one in contests])) for some in alone if len(alone) > 1
    ]
    comparisons = []
    for place, (contest, decided) in enumerate(zip(contests, decide(contests), strict=True)):
        a, b, gaps, verdict = contest.a, contest.b, contest.gaps, _named(matches[place], decided)
        first = Contest(a, b, [pair for pair in alone[0] if not pair.repeat])
        only_a, only_b = first.disagreements()
        phrasings = [
            PhrasingResult(
                accuracy_a=_accuracy(a, some),
                accuracy_b=_accuracy(b, some),
                verdict=_named(matches[place], verdicts[place]),
            )
            for some, verdicts in by_phrasing
        ]
        comparison = Comparison(
            a=a,
            b=b,
            only_a=only_a,
            only_b=only_b,
            difference=contest.lead / len(pairs) if pairs else None,
            difference_ci=stats.difference_interval(gaps) if pairs else None,
            p_value=decided.p_value,
            adjusted_p_value=decided.adjusted_p_value,
            mcnemar_p=first.p_by_pair(),
            verdict=verdict,
            more_templates=stats.more_templates_needed(gaps) if verdict == "inconclusive" else None,
            no_worse=no_worse(a, b, gaps, header.margin, len(matches)) if verdict else (),
            phrasings=tuple(phrasings),
            survives_phrasings=all(one.verdict == verdict for one in phrasings)
            if phrasings and verdict
            else None,
            both_correct=_costs(a, b, contest.both_right()),
            **dict(_costs(a, b, pairs)),
        )
        comparisons.append(comparison)
    return tuple(comparisons)


def match_arms(arms: Sequence[ArmRecord]) -> list[Match]:
    """Each arm against the first and, for a further model, also against that model's own first."""
    matches = [(arms[0], arm) for arm in arms[1:]]
    for arm in arms:
        first = next(other for other in arms if other.model.name == arm.model.name)
        if first is not arm and first is not arms[0]:
            matches.append((first, arm))
    return matches


def _named(match: Match, verdict: Verdict) -> str | None:
    """A script's accuracy is no model's, so it gets no verdict."""
    return None if any(arm.model.scripted for arm in match) else verdict.label


def _accuracy(arm: str, pairs: Sequence[Pair]) -> float | None:
    return sum(pair.correct(arm) for pair in pairs) / len(pairs) if pairs else None


def _costs(a: str, b: str, pairs: Sequence[Pair]) -> Costs:
    return Costs(
        round_trips=cost_ratio(a, b, pairs, lambda episode: len(episode.requests)),
        tokens=cost_ratio(a, b, pairs, known_tokens),
    )


def known_tokens(episode: Episode) -> int:
    """0 unless every request's usage is known."""
    counts = [
        n for request in episode.requests for n in (request.usage.input_tokens, request.usage.output_tokens)
    ]
    return 0 if None in counts else sum(filter(None, counts))


def cost_ratio(a: str, b: str, pairs: Sequence[Pair], cost: Callable[[Episode], int]) -> Ratio:
    known = [pair for pair in pairs if cost(pair.episodes[a]) and cost(pair.episodes[b])]
    if not known:
        return Ratio(ratio=None, ci=None, of_totals=None, pairs=0)
    ratio, interval = stats.typical_ratio(
        by_template(known, lambda pair: cost(pair.episodes[b]) / cost(pair.episodes[a]))
    )
    total_a, total_b = (sum(cost(pair.episodes[arm]) for pair in known) for arm in (a, b))
    return Ratio(ratio=ratio, ci=interval, of_totals=total_b / total_a, pairs=len(known))
