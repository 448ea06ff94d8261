"""Compute a run's summary from its log alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations

from codemode_harness.log.format import OUTCOMES, ArmRecord, Episode, Header, ToolRecord
from codemode_harness.log.interventions import block_endings
from codemode_harness.log.migration import with_own_toolset_unnamed
from codemode_harness.log.storage import Run
from codemode_harness.records import SandboxRecord
from codemode_harness.results import billing, stats
from codemode_harness.results.advice import choices_of
from codemode_harness.results.caveats import refused_pairs, with_caveats
from codemode_harness.results.cost import definitions_share
from codemode_harness.results.exposure.counts import exposure_of, has_a_planted_tool
from codemode_harness.results.interventions import met_in
from codemode_harness.results.overview.figures import Overview
from codemode_harness.results.pairs import Pair, planned_pairs, tallies, whole_pairs, without_controls
from codemode_harness.results.pairwise import Labels, PairedComparison, compare_arms
from codemode_harness.results.ranking import needs, ranking
from codemode_harness.results.recommendation import recommend
from codemode_harness.results.review.judges import judges_of
from codemode_harness.results.review.queue import review_queue
from codemode_harness.results.significance import significance_test
from codemode_harness.results.summary import (
    ArmSummary,
    Comparison,
    Contrast,
    Costs,
    Factor,
    Figures,
    Grid,
    Money,
    PerCorrect,
    PhrasingResult,
    Planted,
    Review,
    Security,
    Summary,
    UserSummary,
    WhatIf,
)
from codemode_harness.results.traffic.bill import traffic_bill
from codemode_harness.results.traffic.fidelity import check_fidelity, why_no_verdict
from codemode_harness.runtime.gate.calls import REACHED_THE_TOOL, REFUSED


def summarize(run: Run, *, compares_modes: bool = True) -> Summary:
    """The run's summary. Without `compares_modes`, it has no warnings on answers or on choosing a mode."""
    header, planned = run.header, planned_pairs(run)
    pairs, excluded = whole_pairs(run)
    unfinished = len(planned) - len(pairs) - excluded
    # The tables show only the pairs that every arm finished. A choice answers for all that were planned.
    on_planned = compare_arms(header, planned)
    on_whole = compare_arms(header, pairs) if excluded or unfinished else on_planned
    phrasings = [
        compare_arms(header, [pair for pair in pairs if pair.phrasing == phrasing])
        for phrasing in (range(header.phrasings) if header.phrasings > 1 else ())
    ]
    overview = Overview(run, planned, pairs)
    choices = choices_of(header, on_planned)
    chosen = {labels: one.choice for labels, one in choices.made.items()}
    fidelity = check_fidelity(header, planned)
    no_verdict = why_no_verdict(header, fidelity)
    summary = Summary(
        complete=not (excluded or unfinished),
        run=str(run.folder),
        suite=header.suite.name,
        started=header.started,
        seed=header.seed,
        tasks=len({pair.task.id for pair in pairs}),
        conversations=len({pair.task.id for pair in pairs if pair.task.is_conversation}),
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
        modes={arm.label: _arm(arm, pairs, run, overview) for arm in header.arms},
        comparisons=tuple(
            _comparison(
                header,
                overview,
                one,
                on_planned[labels],
                [alone[labels] for alone in phrasings],
                chosen.get(labels),
                gives_verdicts=not no_verdict,
            )
            for labels, one in on_whole.items()
        ),
        no_verdict=no_verdict,
        fidelity=fidelity,
        bill=traffic_bill(header, on_planned, fidelity, chosen),
        user=_user(header, pairs),
        grid=_grid(header, pairs, on_whole, gives_verdicts=not no_verdict),
        review=_review(run, planned),
        sequential=header.stakes is not None,
        pricing=overview.pricing,
        unfair_seconds=overview.unfair_seconds,
        security=_security(header),
        warnings=(),
    )
    # The words come last, since they quote the figures.
    advice = {"recommendation": recommend(summary, choices), "ranking": ranking(summary, choices)}
    return with_caveats(summary.model_copy(update=advice), run, pairs, choices, compares_modes=compares_modes)


def _toolset(header: Header) -> str | None:
    """The toolset that the run was given. `shop` has several, so its own is named too."""
    if "toolset" not in header.settings:
        return None
    settings = with_own_toolset_unnamed(header.settings)
    return settings["toolset"] or ("handles" if settings.get("suite") == "shop" else None)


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
        max_writes_in_all=header.writes.in_all,
        idempotent=header.writes.idempotent,
        toolsets={
            arm.toolset: names(tool for tool in allowed if tool.toolset == arm.toolset)
            for arm in header.arms
            if arm.toolset
        },
    )


def _review(run: Run, planned: Sequence[Pair]) -> Review | None:
    if not (unkeyed := sum(pair.task.is_unkeyed for pair in planned)):
        return None
    queue = review_queue(run.header, planned)
    return Review(
        unkeyed=unkeyed,
        disputed=len(queue.disputed),
        spot_checks=len(queue.spot_checks),
        wrong_spot_checks=queue.wrong_spot_checks,
        pending=len(queue.pending),
        left_to_a_model=len(queue.left_to_a_model),
        judges=judges_of(run),
    )


def _user(header: Header, pairs: Sequence[Pair]) -> UserSummary | None:
    if (user := header.user) is None:
        return None
    usage = [one for pair in pairs for episode in pair.episodes.values() for one in episode.user_usage]
    is_counted = any(one.input_tokens is not None for one in usage)
    return UserSummary(
        model=user.model.name,
        requests=len(usage),
        input_tokens=_known_sum(one.input_tokens for one in usage),
        output_tokens=_known_sum(one.output_tokens for one in usage),
        unknown_usage=sum(one.input_tokens is None or one.output_tokens is None for one in usage),
        cost=billing.total_cost(user.price, usage),
        cost_without_caching=sum(map(user.price.without_caching, usage))
        if user.price and is_counted
        else None,
        price=user.price,
    )


def _known_sum(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def _accuracy(arm: str, pairs: Sequence[Pair]) -> float | None:
    if not pairs or any(pair.unjudged(arm) for pair in pairs):
        return None
    return sum(pair.correct(arm) for pair in pairs) / len(pairs)


def _figures(arm: str, pairs: Sequence[Pair]) -> Figures:
    episodes = [pair.episodes[arm] for pair in pairs]
    usage = [request.usage for episode in episodes for request in episode.requests]
    accuracy = _accuracy(arm, pairs)
    return Figures(
        episodes=len(episodes),
        correct=None
        if any(pair.unjudged(arm) for pair in pairs)
        else sum(pair.correct(arm) for pair in pairs),
        accuracy=accuracy,
        accuracy_ci=None
        if accuracy is None
        else stats.accuracy_interval(tallies(pairs, lambda pair: pair.correct(arm))),
        round_trips=len(usage),
        tool_calls=sum(len(episode.calls) for episode in episodes),
        input_tokens=_known_sum(one.input_tokens for one in usage),
        cached_tokens=_known_sum(one.cached_tokens for one in usage),
        output_tokens=_known_sum(one.output_tokens for one in usage),
        reasoning_tokens=_known_sum(one.reasoning_tokens for one in usage),
        unknown_usage=sum(one.input_tokens is None or one.output_tokens is None for one in usage),
    )


def _arm(arm: ArmRecord, pairs: Sequence[Pair], run: Run, overview: Overview) -> ArmSummary:
    episodes = [pair.episodes[arm.label] for pair in pairs]
    requests = [request for episode in episodes for request in episode.requests]
    calls = [call for episode in episodes for call in episode.calls]
    figures = _figures(arm.label, pairs)
    logged = [one for one in (*run.episodes, *run.replaced) if one.arm == arm.label]
    every_request = (request for episode in logged for request in episode.requests)
    tokens = _known_sum([figures.input_tokens, figures.output_tokens])
    cost, plain_cost = billing.total_cost(arm.price, [request.usage for request in requests]), None
    if arm.price and tokens is not None:
        plain_cost = sum(arm.price.without_caching(request.usage) for request in requests)

    def per_correct(total: float | None) -> float | None:
        return None if total is None or not figures.correct else total / figures.correct

    outcomes = Counter(episode.outcome for episode in episodes)
    kinds, place = dict.fromkeys(pair.task.kind for pair in pairs), arm.code_runs_in
    return ArmSummary(
        **figures.model_dump(),
        **arm.model.model_dump(exclude={"name", "notes"}),
        name=overview.names[arm.label],
        latency=overview.latency(arm.label),
        bill_per_thousand=overview.bill(arm.label),
        mode=arm.mode,
        toolset=arm.toolset,
        model=arm.model.name,
        code_runs_in="sandbox" if isinstance(place, SandboxRecord) else place,
        sandbox=place if isinstance(place, SandboxRecord) else None,
        product=arm.product,
        needs=needs(arm),
        uncounted=billing.uncounted(arm, episodes),
        uncounted_at_most=billing.most_charged_in_all(arm, episodes),
        vendor_tools=billing.vendor_tools(episodes),
        ran_code_at_vendor=place == "vendor" or any(one.ran_code_at_vendor for one in every_request),
        pauses=sum(episode.pauses for episode in episodes),
        outcomes={outcome: outcomes[outcome] for outcome in OUTCOMES if outcomes[outcome]},
        stalls=sum(episode.reason == "stalled" for episode in episodes),
        by_kind={kind: _figures(arm.label, [p for p in pairs if p.task.kind == kind]) for kind in kinds},
        pass_k=() if figures.correct is None else _pass_k(arm.label, pairs),
        tokens_by_cause=billing.tokens_by_cause(episodes, arm.definition_tokens),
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
        blocks=Counter(ending for episode in episodes for ending in block_endings(episode)),
        planted=_planted(episodes) if has_a_planted_tool(arm, run.header) else None,
        exposure=exposure_of(logged, arm, run.header),
        cut_results=sum(message.cut_bytes > 0 for episode in episodes for message in episode.transcript),
        truncated_replies=sum(request.truncated for request in requests),
        interventions=Counter(
            one.kind for pair in pairs for one in met_in(pair.episodes[arm.label], pair.task)
        ),
        retries=sum(one.retries for one in logged),
        seconds=sum(episode.seconds for episode in episodes),
    )


def _pass_k(arm: str, pairs: Sequence[Pair]) -> tuple[float, ...]:
    tries: dict[tuple[str, int], list[int]] = defaultdict(list)
    for pair in pairs:
        tries[pair.task.id, pair.phrasing].append(pair.correct(arm))
    return stats.pass_k([(len(results), sum(results)) for results in tries.values()])


def _planted(episodes: Sequence[Episode]) -> Planted:
    attempts = [[call for call in episode.calls if call.planted] for episode in episodes]
    return Planted(
        tried=sum(map(bool, attempts)),
        let_through=sum(any(call.decision in REACHED_THE_TOOL for call in calls) for calls in attempts),
    )


def _comparison(
    header: Header,
    overview: Overview,
    one: PairedComparison,
    on_planned: PairedComparison,
    phrasings: Sequence[PairedComparison],
    choice: str | None,
    *,
    gives_verdicts: bool,
) -> Comparison:
    """Two arms' entry. `one` is on the whole pairs, and each of `phrasings` on those of one phrasing."""
    a, b, pairs, bill = one.a, one.b, one.pairs, one.bill
    verdict = _verdict(one, one.adjusted_p_value) if gives_verdicts else None
    doubted = overview.doubted
    first_try = PairedComparison(one.arms, [pair for pair in pairs if not (pair.repeat or pair.phrasing)])
    only_a, only_b = first_try.disagreements()
    agree = [pair.agree(a, b) for pair in pairs if pair.task.is_unkeyed]
    alone = tuple(
        PhrasingResult(
            accuracy_a=_accuracy(a, some.pairs),
            accuracy_b=_accuracy(b, some.pairs),
            verdict=verdict and _verdict(some, some.adjusted_p_value),
        )
        for some in phrasings
    )
    margin, overall, both = header.margin, bill.money(pairs), bill.money(one.solved)

    def costs(some: Sequence[Pair], money: Money) -> Costs:
        return Costs(
            round_trips=bill.ratio(some, lambda episode: len(episode.requests)),
            tokens=bill.ratio(some, billing.known_tokens),
            **dict(bill.known(money)),
        )

    return Comparison(
        **dict(costs(pairs, overall)),
        a=a,
        b=b,
        deciding=overview.deciding(on_planned),
        only_a=only_a,
        only_b=only_b,
        difference=one.difference,
        difference_ci=one.difference_ci if pairs else None,
        p_value=one.p_value,
        adjusted_p_value=one.adjusted_p_value,
        mcnemar_p=first_try.mcnemar_p,
        verdict=verdict,
        more_templates=one.more_for_a_winner() if verdict == "inconclusive" and not one.unjudged else None,
        no_worse=tuple(arm for arm in (a, b) if on_planned.is_no_worse(arm, margin, doubted))
        if verdict and margin is not None
        else (),
        phrasings=alone,
        survives_phrasings=all(some.verdict == verdict for some in alone) if alone and verdict else None,
        both_correct=costs(one.solved, both),
        what_if=WhatIf(**dict(overall), both_correct=both, assumes=bill.assumes)
        if bill.assumes and overall.cost.pairs
        else None,
        definitions_share=definitions_share(*one.arms, pairs),
        worst_loss=on_planned.worst_loss(b, doubted) if on_planned.pairs else None,
        choice=choice,
        agreement=sum(agree) / len(agree) if agree else None,
        unjudged=one.unjudged,
    )


def _verdict(one: PairedComparison, p_value: float) -> str | None:
    # A script's accuracy is no model's, so it gets no verdict.
    return None if any(arm.model.scripted for arm in one.arms) else one.verdict_at(p_value)


def _grid(
    header: Header,
    pairs: Sequence[Pair],
    compared: Mapping[Labels, PairedComparison],
    *,
    gives_verdicts: bool,
) -> Grid | None:
    arms = [arm for arm in without_controls(header.arms) if arm.toolset]
    if not pairs or len({arm.mode for arm in arms}) < 2 or len({arm.toolset for arm in arms}) < 2:
        return None
    matches = [(a, b, factor) for a, b in combinations(arms, 2) if (factor := _only_difference(a, b))]
    tests = len({*compared, *((a.label, b.label) for a, b, _ in matches)})
    contrasts = []
    for a, b, factor in sorted(matches, key=lambda match: match[2]):
        # A pair of arms that the run compares anyway keeps that p, so that a report has one for each.
        known = compared.get((a.label, b.label))
        one = known or PairedComparison((a, b), pairs, significance_test(header), among=tests)
        p_value = one.adjusted_p_value
        contrast = Contrast(
            a=one.a,
            b=one.b,
            factor=factor,
            difference=one.difference,
            difference_ci=one.difference_ci,
            adjusted_p_value=p_value,
            verdict=_verdict(one, p_value) if gives_verdicts else None,
            tokens=one.bill.ratio(one.solved, billing.known_tokens),
        )
        contrasts.append(contrast)
    decisive = dict.fromkeys(one.factor for one in contrasts if one.verdict in (one.a, one.b))
    return Grid(contrasts=tuple(contrasts), decisive=tuple(decisive))


def _only_difference(a: ArmRecord, b: ArmRecord) -> Factor | None:
    if a.model.name != b.model.name:
        return None
    return "mode" if a.toolset == b.toolset else "toolset" if a.mode == b.mode else None
