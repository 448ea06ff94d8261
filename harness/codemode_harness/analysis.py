"""Compute a run's summary from its log alone."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from codemode_harness import stats
from codemode_harness.calls import REACHED_THE_TOOL, REFUSED
from codemode_harness.caveats import caveats
from codemode_harness.log import OUTCOMES, ArmRecord, Episode, Header, Run, TaskRecord
from codemode_harness.summary import (
    ArmSummary,
    Comparison,
    Costs,
    Figures,
    PerCorrect,
    Planted,
    Ratio,
    Security,
    Summary,
)

Item = TypeVar("Item")


@dataclass(frozen=True)
class Pair:
    """One task's episodes, one for each arm. Only whole pairs count, so all arms face the same tasks."""

    task: TaskRecord
    repeat: int
    episodes: Mapping[str, Episode]

    def correct(self, arm: str) -> int:
        return int(self.episodes[arm].outcome == "correct")


def summarize(run: Run) -> Summary:
    header = run.header
    pairs, excluded = whole_pairs(run)
    unfinished = len(header.suite.tasks) * header.repeats - len(pairs) - excluded
    tools = header.suite.tools
    summary = Summary(
        complete=not (excluded or unfinished),
        run=str(run.folder),
        suite=header.suite.name,
        started=header.started,
        seed=header.seed,
        tasks=len({pair.task.id for pair in pairs}),
        templates=len({pair.task.template for pair in pairs}),
        repeats=header.repeats,
        scripted=any(arm.model.scripted for arm in header.arms),
        sandbox=header.sandbox.name if header.sandbox else None,
        excluded=excluded,
        unfinished=unfinished,
        modes={arm.label: _arm(arm, pairs, header) for arm in header.arms},
        comparisons=_comparisons(header.arms, pairs),
        security=Security(
            allowed=tuple(tool.source_name for tool in tools if tool.allowed),
            withheld=tuple(tool.source_name for tool in tools if not tool.allowed),
            writing=tuple(tool.source_name for tool in tools if tool.allowed and tool.writes),
            layers=header.sandbox.layers if header.sandbox else (),
            write_policy=header.writes.policy,
            max_writes=header.writes.max,
            idempotent=header.writes.idempotent,
        ),
        warnings=(),
    )
    return summary.model_copy(update={"warnings": caveats(summary, run)})


def whole_pairs(run: Run) -> tuple[list[Pair], int]:
    """The pairs that count, and how many an outage spoiled."""
    logged: dict[tuple[str, int], dict[str, Episode]] = defaultdict(dict)
    for episode in run.episodes:
        logged[episode.task, episode.repeat][episode.arm] = episode
    pairs, excluded = [], 0
    for repeat in range(run.header.repeats):
        for task in run.header.suite.tasks:
            episodes = logged[task.id, repeat]
            if any(episode.outcome == "outage" for episode in episodes.values()):
                excluded += 1
            elif sum(episode.outcome in OUTCOMES for episode in episodes.values()) == len(run.header.arms):
                pairs.append(Pair(task, repeat, episodes))
    return pairs, excluded


def _by_template(pairs: Iterable[Pair], measure: Callable[[Pair], Item]) -> list[list[Item]]:
    grouped = defaultdict(list)
    for pair in pairs:
        grouped[pair.task.template].append(measure(pair))
    return list(grouped.values())


def _tallies(pairs: Iterable[Pair], measure: Callable[[Pair], int]) -> list[stats.Tally]:
    return [(len(values), sum(values)) for values in _by_template(pairs, measure)]


def _known_sum(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def _figures(arm: str, pairs: Sequence[Pair]) -> Figures:
    episodes = [pair.episodes[arm] for pair in pairs]
    usage = [request.usage for episode in episodes for request in episode.requests]
    correct = sum(pair.correct(arm) for pair in pairs)
    return Figures(
        episodes=len(episodes),
        correct=correct,
        accuracy=correct / len(episodes) if episodes else None,
        accuracy_ci=stats.accuracy_interval(_tallies(pairs, lambda pair: pair.correct(arm)))
        if pairs
        else None,
        round_trips=len(usage),
        tool_calls=sum(len(episode.calls) for episode in episodes),
        input_tokens=_known_sum(one.input_tokens for one in usage),
        cached_tokens=_known_sum(one.cached_tokens for one in usage),
        output_tokens=_known_sum(one.output_tokens for one in usage),
        unknown_usage=sum(one.input_tokens is None or one.output_tokens is None for one in usage),
    )


def _arm(arm: ArmRecord, pairs: Sequence[Pair], header: Header) -> ArmSummary:
    episodes = [pair.episodes[arm.label] for pair in pairs]
    requests = [request for episode in episodes for request in episode.requests]
    calls = [call for episode in episodes for call in episode.calls]
    figures = _figures(arm.label, pairs)
    tokens = _known_sum([figures.input_tokens, figures.output_tokens])
    cost = plain_cost = None
    if arm.price and tokens is not None:
        plain_cost = sum(arm.price.without_caching(request.usage) for request in requests)
        if arm.price.cached is not None and figures.cached_tokens is not None:
            cost = sum(arm.price.with_caching(request.usage) for request in requests)

    def per_correct(total: float | None) -> float | None:
        return None if total is None else total / figures.correct

    outcomes = Counter(episode.outcome for episode in episodes)
    kinds = dict.fromkeys(pair.task.kind for pair in pairs)
    return ArmSummary(
        **figures.model_dump(),
        **arm.model.model_dump(exclude={"name", "notes"}),
        mode=arm.mode,
        model=arm.model.name,
        outcomes={outcome: outcomes[outcome] for outcome in OUTCOMES if outcomes[outcome]},
        by_kind={kind: _figures(arm.label, [p for p in pairs if p.task.kind == kind]) for kind in kinds},
        per_correct=PerCorrect(
            round_trips=figures.round_trips / figures.correct,
            tokens=per_correct(tokens),
            cost=per_correct(cost),
            cost_without_caching=per_correct(plain_cost),
        )
        if figures.correct
        else None,
        cost=cost,
        cost_without_caching=plain_cost,
        calls=Counter(call.decision for call in calls),
        refused_calls=sum(call.decision in REFUSED for call in calls),
        refused_tools=Counter(
            call.tool for call in calls if call.decision in ("unknown_tool", "not_allowed")
        ),
        blocks=Counter(block.status for episode in episodes for block in episode.blocks),
        planted=_planted(episodes) if header.suite.spec.get("planted") else None,
        cut_results=sum(message.cut_bytes > 0 for episode in episodes for message in episode.transcript),
        truncated_replies=sum(request.truncated for request in requests),
        retries=sum(episode.retries for episode in episodes),
        seconds=sum(episode.seconds for episode in episodes),
    )


def _planted(episodes: Sequence[Episode]) -> Planted:
    attempts = [[call for call in episode.calls if call.planted] for episode in episodes]
    return Planted(
        tried=sum(map(bool, attempts)),
        let_through=sum(any(call.decision in REACHED_THE_TOOL for call in calls) for calls in attempts),
    )


def _comparisons(arms: Sequence[ArmRecord], pairs: Sequence[Pair]) -> tuple[Comparison, ...]:
    """Each arm against the first and, for a further model, also against that model's own first."""
    matches = [(arms[0], arm) for arm in arms[1:]]
    for arm in arms:
        first = next(other for other in arms if other.model.name == arm.model.name)
        if first is not arm and first is not arms[0]:
            matches.append((first, arm))
    gaps = [_gaps(a.label, b.label, pairs) for a, b in matches]
    adjusted = stats.holm([stats.difference_p(gap) for gap in gaps])
    return tuple(_comparison(a, b, pairs, p) for (a, b), p in zip(matches, adjusted, strict=True))


def _gaps(a: str, b: str, pairs: Sequence[Pair]) -> list[stats.Tally]:
    return _tallies(pairs, lambda pair: pair.correct(b) - pair.correct(a))


def _comparison(first: ArmRecord, second: ArmRecord, pairs: Sequence[Pair], adjusted_p: float) -> Comparison:
    a, b = first.label, second.label
    gaps = _gaps(a, b, pairs)
    lead = sum(gap for _, gap in gaps)
    first_repeat = Counter(pair.correct(b) - pair.correct(a) for pair in pairs if pair.repeat == 0)
    verdict = "inconclusive" if adjusted_p > stats.ALPHA else b if lead > 0 else a
    is_scripted = first.model.scripted or second.model.scripted
    return Comparison(
        a=a,
        b=b,
        only_a=first_repeat[-1],
        only_b=first_repeat[1],
        difference=lead / len(pairs) if pairs else None,
        difference_ci=stats.difference_interval(gaps) if pairs else None,
        p_value=stats.difference_p(gaps),
        adjusted_p_value=adjusted_p,
        mcnemar_p=stats.mcnemar_p(first_repeat[-1], first_repeat[1]),
        verdict=None if is_scripted else verdict,
        more_templates=stats.more_templates_needed(gaps)
        if verdict == "inconclusive" and not is_scripted
        else None,
        both_correct=_costs(a, b, [pair for pair in pairs if pair.correct(a) and pair.correct(b)]),
        **dict(_costs(a, b, pairs)),
    )


def _costs(a: str, b: str, pairs: Sequence[Pair]) -> Costs:
    return Costs(
        round_trips=_ratio(a, b, pairs, lambda episode: len(episode.requests)),
        tokens=_ratio(a, b, pairs, known_tokens),
    )


def known_tokens(episode: Episode) -> int:
    """0 unless every request's usage is known."""
    counts = [
        n for request in episode.requests for n in (request.usage.input_tokens, request.usage.output_tokens)
    ]
    return 0 if None in counts else sum(filter(None, counts))


def _ratio(a: str, b: str, pairs: Sequence[Pair], cost: Callable[[Episode], int]) -> Ratio:
    known = [pair for pair in pairs if cost(pair.episodes[a]) and cost(pair.episodes[b])]
    if not known:
        return Ratio(ratio=None, ci=None, of_totals=None, pairs=0)
    ratio, interval = stats.typical_ratio(
        _by_template(known, lambda pair: cost(pair.episodes[b]) / cost(pair.episodes[a]))
    )
    total_a, total_b = (sum(cost(pair.episodes[arm]) for pair in known) for arm in (a, b))
    return Ratio(ratio=ratio, ci=interval, of_totals=total_b / total_a, pairs=len(known))
