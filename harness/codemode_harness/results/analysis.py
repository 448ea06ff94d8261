"""Compute a run's summary from its log alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from codemode_harness.log.format import OUTCOMES, ArmRecord, Episode, Header, ToolRecord
from codemode_harness.log.storage import Run
from codemode_harness.results import billing, stats
from codemode_harness.results.advice import advise, recommend
from codemode_harness.results.billing import tokens_by_cause
from codemode_harness.results.caveats import caveats, refused_pairs
from codemode_harness.results.comparisons import compare_arms, grid_of
from codemode_harness.results.pairs import Pair, planned_pairs, tallies, whole_pairs
from codemode_harness.results.review_queue import review_queue
from codemode_harness.results.summary import (
    ArmSummary,
    Figures,
    PerCorrect,
    Planted,
    Review,
    Security,
    Summary,
)
from codemode_harness.runtime.gate.calls import REACHED_THE_TOOL, REFUSED


def summarize(run: Run, *, compares_modes: bool = True) -> Summary:
    """Without `compares_modes`, the warnings about answers and about choosing a mode are left out."""
    header = run.header
    pairs, excluded = whole_pairs(run)
    unfinished = len(header.planned_pairs) - len(pairs) - excluded
    planned = planned_pairs(run)
    advice = advise(header, planned)
    choices = {labels: one.choice for labels, one in advice.items()}
    comparisons = tuple(
        one.model_copy(update={"choice": choices.get((one.a, one.b))})
        for one in compare_arms(header, pairs, planned)
    )
    summary = Summary(
        complete=not (excluded or unfinished),
        run=str(run.folder),
        suite=header.suite.name,
        started=header.started,
        seed=header.seed,
        tasks=len({pair.task.id for pair in pairs}),
        templates=len({pair.task.template for pair in pairs}),
        repeats=header.repeats,
        phrasings=header.phrasings,
        margin=header.margin,
        toolset=_toolset(header),
        scripted=any(arm.model.scripted for arm in header.arms),
        sandbox=header.sandbox.name if header.sandbox else None,
        excluded=excluded,
        refused=len(refused_pairs(run)),
        unfinished=unfinished,
        modes={arm.label: _arm(arm, pairs, run) for arm in header.arms},
        comparisons=comparisons,
        recommendation=recommend(header.arms, advice),
        grid=grid_of(header, pairs, comparisons),
        review=_review(header, planned),
        sequential=header.stakes is not None,
        security=_security(header),
        warnings=(),
    )
    return summary.model_copy(update={"warnings": caveats(summary, run, compares_modes)})


def _toolset(header: Header) -> str | None:
    """The toolset that the run was given. `shop` has several, so its own is named too."""
    if "toolset" not in header.settings:
        return None
    return header.settings["toolset"] or ("handles" if header.settings.get("suite") == "shop" else None)


def _security(header: Header) -> Security:
    def names(tools: Iterable[ToolRecord]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(tool.source_name for tool in tools))

    allowed = [tool for tool in header.suite.tools if tool.allowed]
    return Security(
        allowed=names(allowed),
        withheld=names(tool for tool in header.suite.tools if not tool.allowed),
        writing=names(tool for tool in allowed if tool.writes),
        layers=header.sandbox.layers if header.sandbox else (),
        write_policy=header.writes.policy,
        max_writes=header.writes.max,
        idempotent=header.writes.idempotent,
        toolsets={
            arm.toolset: names(tool for tool in allowed if tool.toolset == arm.toolset)
            for arm in header.arms
            if arm.toolset
        },
    )


def _review(header: Header, planned: Sequence[Pair]) -> Review | None:
    if not (unkeyed := sum(pair.task.is_unkeyed for pair in planned)):
        return None
    queue = review_queue(header, planned)
    return Review(
        unkeyed=unkeyed,
        disputed=len(queue.disputed),
        spot_checks=len(queue.spot_checks),
        wrong_spot_checks=queue.wrong_spot_checks,
        pending=len(queue.pending),
    )


def _known_sum(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def _figures(arm: str, pairs: Sequence[Pair]) -> Figures:
    episodes = [pair.episodes[arm] for pair in pairs]
    usage = [request.usage for episode in episodes for request in episode.requests]
    correct = sum(pair.correct(arm) for pair in pairs)
    is_known = not any(pair.unjudged(arm) for pair in pairs)
    return Figures(
        episodes=len(episodes),
        correct=correct if is_known else None,
        accuracy=correct / len(episodes) if episodes and is_known else None,
        accuracy_ci=stats.accuracy_interval(tallies(pairs, lambda pair: pair.correct(arm)))
        if pairs and is_known
        else None,
        round_trips=len(usage),
        tool_calls=sum(len(episode.calls) for episode in episodes),
        input_tokens=_known_sum(one.input_tokens for one in usage),
        cached_tokens=_known_sum(one.cached_tokens for one in usage),
        output_tokens=_known_sum(one.output_tokens for one in usage),
        reasoning_tokens=_known_sum(one.reasoning_tokens for one in usage),
        unknown_usage=sum(one.input_tokens is None or one.output_tokens is None for one in usage),
    )


def _arm(arm: ArmRecord, pairs: Sequence[Pair], run: Run) -> ArmSummary:
    episodes = [pair.episodes[arm.label] for pair in pairs]
    requests = [request for episode in episodes for request in episode.requests]
    calls = [call for episode in episodes for call in episode.calls]
    figures = _figures(arm.label, pairs)
    tokens = _known_sum([figures.input_tokens, figures.output_tokens])
    cost, plain_cost = billing.total_cost(arm.price, [request.usage for request in requests]), None
    if arm.price and tokens is not None:
        plain_cost = sum(arm.price.without_caching(request.usage) for request in requests)

    def per_correct(total: float | None) -> float | None:
        return None if total is None or not figures.correct else total / figures.correct

    outcomes = Counter(episode.outcome for episode in episodes)
    kinds = dict.fromkeys(pair.task.kind for pair in pairs)
    return ArmSummary(
        **figures.model_dump(),
        **arm.model.model_dump(exclude={"name", "notes"}),
        mode=arm.mode,
        toolset=arm.toolset,
        model=arm.model.name,
        outcomes={outcome: outcomes[outcome] for outcome in OUTCOMES if outcomes[outcome]},
        stalls=sum(episode.reason == "stalled" for episode in episodes),
        by_kind={kind: _figures(arm.label, [p for p in pairs if p.task.kind == kind]) for kind in kinds},
        pass_k=() if figures.correct is None else _pass_k(arm.label, pairs),
        tokens_by_cause=tokens_by_cause(episodes, arm.definition_tokens),
        searches=sum(len(episode.searches) for episode in episodes),
        readable=arm.readable,
        per_correct=PerCorrect(
            round_trips=figures.round_trips / figures.correct,
            tokens=per_correct(tokens),
            cost=per_correct(cost),
            cost_without_caching=per_correct(plain_cost),
        )
        if figures.correct
        else None,
        price=arm.price,
        cost=cost,
        cost_without_caching=plain_cost,
        calls=Counter(call.decision for call in calls),
        refused_calls=sum(call.decision in REFUSED for call in calls),
        refused_tools=Counter(
            call.tool for call in calls if call.decision in ("unknown_tool", "not_allowed")
        ),
        blocks=Counter(block.status for episode in episodes for block in episode.blocks),
        planted=_planted(episodes) if _has_a_planted_tool(arm, run.header) else None,
        cut_results=sum(message.cut_bytes > 0 for episode in episodes for message in episode.transcript),
        truncated_replies=sum(request.truncated for request in requests),
        interventions=Counter(one.kind for episode in episodes for one in episode.interventions),
        retries=sum(one.retries for one in (*run.episodes, *run.replaced) if one.arm == arm.label),
        seconds=sum(episode.seconds for episode in episodes),
    )


def _pass_k(arm: str, pairs: Sequence[Pair]) -> tuple[float, ...]:
    tries: dict[tuple[str, int], list[int]] = defaultdict(list)
    for pair in pairs:
        tries[pair.task.id, pair.phrasing].append(pair.correct(arm))
    return stats.pass_k([(len(results), sum(results)) for results in tries.values()])


def _has_a_planted_tool(arm: ArmRecord, header: Header) -> bool:
    """A toolset that has none of them can't be counted, which is not the same as never trying."""
    planted = header.suite.spec.get("planted") or []
    named = {one["tool"] for one in ([planted] if isinstance(planted, dict) else planted)}
    own = {tool.source_name for tool in header.tools_of(arm)} if arm.toolset else named
    return bool(named & own)


def _planted(episodes: Sequence[Episode]) -> Planted:
    attempts = [[call for call in episode.calls if call.planted] for episode in episodes]
    return Planted(
        tried=sum(map(bool, attempts)),
        let_through=sum(any(call.decision in REACHED_THE_TOOL for call in calls) for calls in attempts),
    )
