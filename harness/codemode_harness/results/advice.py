"""The run's recommendation: switch, stay or inconclusive."""

from collections.abc import Mapping, Sequence
from functools import cache

from codemode_harness.log.format import ArmRecord, Header
from codemode_harness.results import interventions, stats, wording
from codemode_harness.results.choosing import Advice, Chooser
from codemode_harness.results.cost import compare_expense
from codemode_harness.results.pairs import Match, Pair, are_twins, deciding_matches
from codemode_harness.results.pairwise import Duel, decide
from codemode_harness.results.review_queue import review_queue
from codemode_harness.results.summary import Recommendation
from codemode_harness.results.yardsticks import yardstick_of
from codemode_harness.words import counted

RULE = (
    "Scripted arms and controls (`none`, or a mode against itself) are set aside, and change nothing.",
    "If neither arm called a tool, or both got under half right, neither is chosen.",
    "An arm is chosen if it costs less and is shown to be no less accurate than your margin allows.",
    "Failing that, an arm is chosen if it is more accurate (p ≤ 0.05, over distinct questions).",
    "A choice must hold with lost, unfinished and unjudged pairs counted against it. It is withdrawn if a "
    "phrasing reverses it, or if it may rest on a limit or another intervention that you didn't name.",
    "Anything else is inconclusive. With no margin, the report states the trade and leaves it to you.",
)
RULE_TERMS = (
    "The first arm stands for what you have: to choose it is to stay, and to choose another is to switch. "
    "An arm costs less if all that it spent, failures included, is less (a 99% interval excludes equality), "
    "and it also spent less on the tasks that both arms got right. Cost is money if both arms have a price. "
    "Otherwise it is tokens, and decides only if neither caching nor the higher price of output could "
    "reverse it. Tasks made from one template count as one distinct question."
)

Labels = tuple[str, str]


def advise(header: Header, planned: Sequence[Pair]) -> dict[Labels, Advice]:
    """The advice on each two arms that could be chosen between.

    The rule is applied with the interventions ignored, and again with each counted against whichever arm it
    could have helped. A choice stands only if the two agree.
    """
    met, named = interventions.kinds_met(header.arms, planned), interventions.named_constraints(header)
    unnamed = met.difference(named)

    @cache
    def doubting(kinds: frozenset[str]) -> dict[Labels, Advice]:
        return _advise(header, planned, kinds)

    def to_blame(labels: Labels, kinds: frozenset[str], beside: frozenset[str]) -> list[str]:
        """Those of the kinds that change the result by themselves or, if none does, all that the arms met."""
        arms = [arm for arm in header.arms if arm.label in labels]
        own = sorted(kinds & interventions.kinds_met(arms, Duel(*labels, planned).pairs) or kinds)
        favours = doubting(beside)[labels].favours
        return [kind for kind in own if doubting(beside | {kind})[labels].favours != favours] or own

    def weighed(labels: Labels) -> Advice:
        plain, wary = doubting(frozenset())[labels], doubting(unnamed)[labels]
        if plain.favours and wary.favours != plain.favours:
            why = _objections(to_blame(labels, unnamed, frozenset()), labels, header, planned)
            return _withdrawn(wary, f"the case for {plain.favours} may be the harness's doing, since {why}")
        if wary.more_questions and (kinds := _behind_most_failures(Duel(*labels, planned), unnamed)):
            why = _objections(kinds, labels, header, planned)
            return _withdrawn(wary, f"most failures may be the harness's doing, since {why}")
        if wary.kind != plain.kind and wary.favours:
            why = _objections(to_blame(labels, unnamed, frozenset()), labels, header, planned)
            lead = f"The lead of {wary.favours} in accuracy may be the harness's doing, since {why}"
            wary = wary.model_copy(update={"reasons": (*wary.reasons, lead)})
        if wary.favours and doubting(met)[labels].headline != wary.headline:
            return _under(wary, [named[kind] for kind in to_blame(labels, met - unnamed, unnamed)])
        return wary

    return {labels: weighed(labels) for labels in doubting(frozenset())}


def _advise(header: Header, planned: Sequence[Pair], doubted: frozenset[str]) -> dict[Labels, Advice]:
    matches = deciding_matches(header.arms)
    duels = [Duel(a.label, b.label, planned, yardstick_of(header), doubted) for a, b in matches]
    whole = sum(all(pair.finished(arm.label) for arm in header.arms) for pair in planned)
    verdicts = zip(decide(duels), decide(duels, Duel.p_at_worst), strict=True)
    queue = review_queue(header, planned)
    return {
        (duel.a, duel.b): Chooser(
            duel,
            verdict,
            at_worst,
            compare_expense(*match, duel, queue),
            header.margin,
            len(matches),
            whole,
            queue,
            calls_tools=any(_calls_tools(arm, duel.pairs) for arm in match),
        ).advise()
        for match, duel, (verdict, at_worst) in zip(matches, duels, verdicts, strict=True)
    }


def _calls_tools(arm: ArmRecord, pairs: Sequence[Pair]) -> bool:
    """Where code reads the tables themselves, the code is the tool."""
    episodes = (pair.episodes[arm.label] for pair in pairs)
    return any(episode.calls if arm.traits.has_tools else episode.blocks for episode in episodes)


def _behind_most_failures(duel: Duel, kinds: frozenset[str]) -> list[str]:
    """The kinds that failures followed, if most did. More questions would then only bring more of them."""
    episodes = (pair.episodes[arm] for pair in duel.pairs for arm in (duel.a, duel.b))
    failed = [episode for episode in episodes if episode.outcome not in ("correct", "unjudged")]
    if 2 * sum(interventions.failed_after(episode, kinds) for episode in failed) <= len(failed):
        return []
    return sorted(kinds.intersection(one.kind for episode in failed for one in episode.interventions))


def _objections(kinds: Sequence[str], labels: Labels, header: Header, planned: Sequence[Pair]) -> str:
    pairs = Duel(*labels, planned).pairs
    causes, remedies = zip(
        *(interventions.objection(kind, pairs, labels, header) for kind in kinds), strict=True
    )
    return f"{wording.listed(causes)}. To settle it: {'; '.join(dict.fromkeys(remedies))}."


def _withdrawn(advice: Advice, why: str) -> Advice:
    findings = advice.reasons[:2]  # On accuracy and on cost.
    return Advice(kind="inconclusive", headline=f"Inconclusive: {why}", reasons=findings, is_withdrawn=True)


def _under(advice: Advice, flags: Sequence[str]) -> Advice:
    rest = advice.headline[0].lower() + advice.headline[1:] if advice.choice else advice.headline
    advice = advice.model_copy(update={"constraints": tuple(flags)})
    return advice.model_copy(update={"headline": _headline(rest, [advice])})


def _headline(said: str, grounds: Sequence[Advice]) -> str:
    constraints = list(dict.fromkeys(flag for one in grounds for flag in one.constraints))
    return f"Under {wording.listed(constraints)}, {said}" if constraints else said[0].upper() + said[1:]


def recommend(arms: Sequence[ArmRecord], advice: Mapping[tuple[str, str], Advice]) -> Recommendation:
    """One recommendation for the run, from each arm's duel with the first that is no control."""
    if not advice:
        return Recommendation(kind="none", headline=f"No recommendation: {_why_none(arms)}.")
    first, _ = next(iter(advice))
    rivals = {b: one for (a, b), one in advice.items() if a == first}
    found = next(iter(rivals.values())) if len(rivals) == 1 else _among_many(first, rivals)
    return Recommendation(**found.model_dump())


def _why_none(arms: Sequence[ArmRecord]) -> str:
    if len(arms) == 1:
        return "a run with one arm compares nothing"
    if any(arm.model.scripted for arm in arms):
        return wording.SCRIPTED
    if are_twins(*arms[:2]):
        return f"{arms[0].label} against {arms[1].label} is a control, so any gap between them is noise"
    return "the none mode only shows what can be guessed without tools"


def _among_many(first: str, rivals: Mapping[str, Advice]) -> Recommendation:
    def besides(label: str | None = None) -> tuple[str, ...]:
        return tuple(f"{other}: {one.headline}" for other, one in rivals.items() if other != label)

    better = [label for label, one in rivals.items() if one.kind == "switch"]
    if len(better) == 1:
        chosen, only = rivals[better[0]], f"Of the other arms, only {better[0]} is chosen over {first}."
        return chosen.model_copy(update={"reasons": (*chosen.reasons, only)})
    if better:
        unranked = "This run doesn't rank them. To do that, run them again with one of them first."
        said = f"switch to {wording.listed(better, 'or')}: each is chosen over {first}."
        headline = _headline(said, [rivals[label] for label in better])
        return Recommendation(kind="switch", headline=headline, reasons=(*besides(), unranked))
    if all(one.kind == "stay" for one in rivals.values()):
        said = f"stay with {first}: it is chosen over {wording.listed(list(rivals))}."
        headline = _headline(said, list(rivals.values()))
        return Recommendation(kind="stay", choice=first, headline=headline, reasons=besides())
    if waiting := next((one for one in rivals.values() if one.awaits_review), None):
        return waiting.model_copy(update={"reasons": besides()})
    if all(one.kind == "none" for one in rivals.values()):
        headline = "No recommendation: every arm got under half right."
        if any(wording.NO_CALLS in one.reasons for one in rivals.values()):
            return next(iter(rivals.values())).model_copy(update={"reasons": besides()})
        return Recommendation(kind="none", headline=headline, reasons=(wording.MOSTLY_WRONG,))
    if trades := [(one.traded_ratio, label) for label, one in rivals.items() if one.traded_ratio]:
        _, cheapest = min(trades)
        offer = rivals[cheapest]
        return offer.model_copy(update={"reasons": (*offer.reasons, *besides(cheapest))})
    for label, one in rivals.items():
        if one.is_withdrawn:
            return one.model_copy(update={"reasons": (*one.reasons, *besides(label))})
    headline = f"Inconclusive: no arm is shown to be better than {first}"
    estimates = [(one.more_questions, label) for label, one in rivals.items() if one.more_questions]
    more, nearest = min(estimates, default=(None, ""))
    if more:
        headline += f", and it would take about {counted(more, 'more distinct question')} to judge {nearest}"
    return Recommendation(
        kind="inconclusive", headline=f"{headline}.", reasons=besides(), more_questions=more
    )


def why_stop(header: Header, begun: Sequence[Pair], left: Sequence[int]) -> str | None:
    """`left` has the number of pairs of each template that is yet to be bet on."""
    if not (matches := deciding_matches(header.arms)) or not begun:
        return None
    if recommend(header.arms, advise(header, begun)).kind in ("switch", "stay"):
        return "its recommendation was safe"
    if any(_is_in_reach(header, match, begun, left, len(matches)) for match in matches):
        return None
    return "the remaining questions couldn't have led to a choice, however they went"


def _is_in_reach(
    header: Header, match: Match, begun: Sequence[Pair], left: Sequence[int], matches: int
) -> bool:
    yardstick = yardstick_of(header)
    duel = Duel(match[0].label, match[1].label, begun, yardstick)
    if duel.open or any(pair.task.is_unkeyed for pair in begun):
        return bool(left)  # A resume or a review may still change what has been seen.
    for arm in (duel.a, duel.b):
        at_best = [*duel.leads(arm), *((size, size) for size in left)]
        if sum(lead for _, lead in at_best) > 0 and yardstick.p_value(at_best) <= stats.ALPHA:
            return True
        # Costs have no bound, so any template that is left may yet show a saving.
        if left and header.margin and yardstick.no_worse(at_best, header.margin, matches):
            return True
    return False
