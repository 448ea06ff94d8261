"""Set a run's arms against each other."""

from collections import Counter
from collections.abc import Callable, Sequence

from codemode_harness.log.format import ArmRecord, Episode, Header
from codemode_harness.results import stats
from codemode_harness.results.pairs import Pair, by_template, tallies
from codemode_harness.results.summary import Comparison, Costs, PhrasingResult, Ratio

Match = tuple[ArmRecord, ArmRecord]


def compare_arms(header: Header, pairs: Sequence[Pair]) -> tuple[Comparison, ...]:
    matches = _matches(header.arms)
    alone = [[pair for pair in pairs if pair.phrasing == phrasing] for phrasing in range(header.phrasings)]
    judged = [(some, _judge(matches, some)) for some in alone] if header.phrasings > 1 else []
    comparisons = []
    for place, (adjusted_p, verdict) in enumerate(_judge(matches, pairs)):
        a, b = (arm.label for arm in matches[place])
        gaps = _gaps(a, b, pairs)
        first = Counter(
            pair.correct(b) - pair.correct(a) for pair in pairs if not pair.repeat and not pair.phrasing
        )
        phrasings = [
            PhrasingResult(
                accuracy_a=_accuracy(a, some), accuracy_b=_accuracy(b, some), verdict=results[place][1]
            )
            for some, results in judged
        ]
        comparison = Comparison(
            a=a,
            b=b,
            only_a=first[-1],
            only_b=first[1],
            difference=sum(gap for _, gap in gaps) / len(pairs) if pairs else None,
            difference_ci=stats.difference_interval(gaps) if pairs else None,
            p_value=stats.difference_p(gaps),
            adjusted_p_value=adjusted_p,
            mcnemar_p=stats.mcnemar_p(first[-1], first[1]),
            verdict=verdict,
            more_templates=stats.more_templates_needed(gaps) if verdict == "inconclusive" else None,
            no_worse=_no_worse(a, b, gaps, header.margin, len(matches)) if verdict else (),
            phrasings=tuple(phrasings),
            survives_phrasings=all(one.verdict == verdict for one in phrasings)
            if phrasings and verdict
            else None,
            both_correct=_costs(a, b, [pair for pair in pairs if pair.correct(a) and pair.correct(b)]),
            **dict(_costs(a, b, pairs)),
        )
        comparisons.append(comparison)
    return tuple(comparisons)


def _matches(arms: Sequence[ArmRecord]) -> list[Match]:
    """Each arm against the first and, for a further model, also against that model's own first."""
    matches = [(arms[0], arm) for arm in arms[1:]]
    for arm in arms:
        first = next(other for other in arms if other.model.name == arm.model.name)
        if first is not arm and first is not arms[0]:
            matches.append((first, arm))
    return matches


def _judge(matches: Sequence[Match], pairs: Sequence[Pair]) -> list[tuple[float, str | None]]:
    """Each match's p after Holm's correction, and its verdict."""
    gaps = [_gaps(a.label, b.label, pairs) for a, b in matches]
    judged: list[tuple[float, str | None]] = []
    for (a, b), gap, p in zip(matches, gaps, stats.holm(list(map(stats.difference_p, gaps))), strict=True):
        leader = b.label if sum(lead for _, lead in gap) > 0 else a.label
        verdict = leader if p <= stats.ALPHA else "inconclusive"
        judged.append((p, None if a.model.scripted or b.model.scripted else verdict))
    return judged


def _no_worse(
    a: str, b: str, gaps: Sequence[stats.Tally], margin: float | None, matches: int
) -> tuple[str, ...]:
    if margin is None or len(gaps) < stats.FEWEST_TEMPLATES:
        return ()
    low, high = stats.difference_interval(gaps, comparisons=matches)
    return tuple(label for label, shown in ((a, high < margin), (b, low > -margin)) if shown)


def _accuracy(arm: str, pairs: Sequence[Pair]) -> float | None:
    return sum(pair.correct(arm) for pair in pairs) / len(pairs) if pairs else None


def _gaps(a: str, b: str, pairs: Sequence[Pair]) -> list[stats.Tally]:
    return tallies(pairs, lambda pair: pair.correct(b) - pair.correct(a))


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
