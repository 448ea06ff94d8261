"""The run's recommendation: switch, stay or inconclusive, from the choices between each two arms."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

from codemode_harness.log.format import ArmRecord, Header
from codemode_harness.results import interventions, stats, wording
from codemode_harness.results.choice import (
    MOSTLY_WRONG,
    NO_CALLS,
    Choice,
    DecisionSettings,
    choose,
    noting_labels,
)
from codemode_harness.results.pairs import Pair, are_twins, deciding_matches
from codemode_harness.results.pairwise import Labels, PairedComparison, compare_arms
from codemode_harness.results.review.queue import review_queue
from codemode_harness.results.summary import Fidelity, Recommendation
from codemode_harness.results.traffic import fidelity
from codemode_harness.words import counted

RULE = (
    "Scripted arms and controls (`none`, or a mode against itself) are set aside, and change nothing.",
    "No arm is chosen if the first is far from the recorded conversations (its calls by a factor of 2, or "
    "its tokens a request by 1.5), or if their later turns were sent word for word.",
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


def choices_of(header: Header, compared: Mapping[Labels, PairedComparison]) -> dict[Labels, Choice]:
    """The choice between each two arms that could be chosen between. `compared` is on the planned pairs."""
    if not (deciding := [compared[a.label, b.label] for a, b in deciding_matches(header.arms)]):
        return {}
    planned = deciding[0].planned
    whole = sum(all(pair.finished(arm.label) for arm in header.arms) for pair in planned)
    terms = DecisionSettings(
        header.margin, review_queue(header, planned), whole, traffic=header.suite.traffic
    )
    choices = {one.labels: _despite_interventions(one, terms, header) for one in deciding}
    if doubt := _doubt_of_the_run(header, fidelity.check_fidelity(header, planned)):
        # The findings go too, since a lead that production wouldn't see is no ground for anything.
        said = {"headline": f"No recommendation: {doubt[0]}", "reasons": doubt[1:]}
        nothing = {"kind": "none", "is_model_labelled": False, **said}
        return {labels: one.withdrawn(doubt[0]).model_copy(update=nothing) for labels, one in choices.items()}
    return choices


def recommend(arms: Sequence[ArmRecord], choices: Mapping[Labels, Choice]) -> Recommendation:
    """One recommendation for the run, from the choices between its first deciding arm and each other."""
    if not choices:
        return Recommendation(kind="none", headline=f"No recommendation: {_why_none(arms)}.")
    first, _ = next(iter(choices))
    rivals = {b: choice for (a, b), choice in choices.items() if a == first}
    one, *others = rivals.values()
    is_of_the_run = one.kind == "none" and one.is_withdrawn  # Every choice then has the same doubt.
    found = _among_many(first, rivals) if others and not is_of_the_run else one
    headline = noting_labels(found.headline, rivals.values())
    return Recommendation.model_validate(found.model_dump() | {"headline": headline})


def why_stop(header: Header, begun: Sequence[Pair], left: Sequence[int]) -> str | None:
    """Why a sequential run can stop, if it can. `left` has the size of each template that is to come."""
    compared = compare_arms(header, begun)
    if not begun or not (choices := choices_of(header, compared)):
        return None
    found = fidelity.check_fidelity(header, begun)
    if found and not found.passed and fidelity.is_surely_off(header, begun):
        return f"{found.arm} was too far from production for any choice"
    if recommend(header.arms, choices).kind in ("switch", "stay"):
        return "its recommendation was safe"
    if any(_is_in_reach(compared[labels], header.margin, left) for labels in choices):
        return None
    return "the remaining questions couldn't have led to a choice, however they went"


def _doubt_of_the_run(header: Header, found: Fidelity | None) -> tuple[str, ...]:
    """Why the run can't stand for production, and then the further reasons. Empty if it can."""
    is_word_for_word = fidelity.is_word_for_word(header)
    if found and not found.passed:
        first, *others = found.causes
        reasons = [f"Another possible cause: {cause}" for cause in others]
        if is_word_for_word:
            reasons.append("Whatever the cause, drafted conversations choose an arm only with --user-model.")
        return f"{fidelity.shortfall(found)}. The likely cause: {first}", *reasons
    if is_word_for_word:
        return (
            "recorded turns that are sent word for word give costs alone. To choose an arm, run it "
            "again with --user-model MODEL.",
            "A recorded user says the same whatever an arm has replied, so a miss may not be the arm's.",
        )
    return ()


def _is_in_reach(one: PairedComparison, margin: float | None, left: Sequence[int]) -> bool:
    """Whether an arm could be chosen if it won every template that is left."""
    if one.open or any(pair.task.is_unkeyed for pair in one.planned):
        return bool(left)  # A resume or a review may still change what has been seen.
    for arm in one.labels:
        at_best = [*one.leads(arm), *((size, size) for size in left)]
        if one.p_of(at_best) <= stats.ALPHA:
            return True
        # Costs have no bound, so any template that is left may yet show a saving.
        if left and margin and one.clears(margin, at_best):
            return True
    return False


def _despite_interventions(one: PairedComparison, terms: DecisionSettings, header: Header) -> Choice:
    """The choice, withdrawn or qualified where it may rest on an intervention.

    The rule is applied with the interventions ignored, and again with each counted against whichever arm it
    could have helped. A choice stands only if the two agree.
    """
    met, named = interventions.kinds_met(header.arms, one.planned), interventions.named_constraints(header)
    unnamed = met.difference(named)

    @cache
    def doubting(kinds: frozenset[str]) -> Choice:
        return choose(one, replace(terms, doubted=kinds))

    def to_blame(kinds: frozenset[str], beside: frozenset[str] = frozenset()) -> list[str]:
        """The interventions that change the result alone or, if none does, all that the arms met."""
        own = sorted(kinds & interventions.kinds_met(one.arms, one.pairs) or kinds)
        return [kind for kind in own if doubting(beside | {kind}).favours != doubting(beside).favours] or own

    def blame(what: str, kinds: Sequence[str]) -> str:
        objections = (interventions.objection(kind, one.pairs, one.labels, header) for kind in kinds)
        causes, remedies = zip(*objections, strict=True)
        remedy = "; ".join(dict.fromkeys(remedies))
        return f"{what} may be the harness's doing, since {wording.listed(causes)}. To settle it: {remedy}."

    plain, wary = doubting(frozenset()), doubting(unnamed)
    if plain.favours and wary.favours != plain.favours:
        return wary.withdrawn(blame(f"the case for {plain.favours}", to_blame(unnamed)))
    if wary.more_questions and (kinds := interventions.behind_most_failures(one.pairs, one.labels, unnamed)):
        return wary.withdrawn(blame("most failures", kinds))  # More questions would only bring more of them.
    if wary.kind != plain.kind and wary.favours:
        lead = blame(f"The lead of {wary.favours} in accuracy", to_blame(unnamed))
        wary = wary.with_reasons(*wary.reasons, lead)
    if wary.favours and doubting(met).headline != wary.headline:
        flags = tuple(named[kind] for kind in to_blame(met - unnamed, unnamed))
        said = wary.headline[0].lower() + wary.headline[1:] if wary.choice else wary.headline
        return wary.model_copy(update={"constraints": flags, "headline": _headline(said, flags)})
    return wary


def _headline(said: str, flags: Sequence[str]) -> str:
    """Begin a sentence with the user's own flags under which it holds, if any."""
    named = wording.listed(list(dict.fromkeys(flags)))
    return f"Under {named}, {said}" if flags else said[0].upper() + said[1:]


def _why_none(arms: Sequence[ArmRecord]) -> str:
    if len(arms) == 1:
        return "a run with one arm compares nothing"
    if any(arm.model.scripted for arm in arms):
        return wording.SCRIPTED
    if are_twins(*arms[:2]):
        return f"{arms[0].label} against {arms[1].label} is a control, so any gap between them is noise"
    return "the none mode only shows what can be guessed without tools"


def _among_many(first: str, rivals: Mapping[str, Choice]) -> Recommendation:
    """The recommendation from several rivals' choices against the first arm."""

    def besides(label: str | None = None) -> tuple[str, ...]:
        return tuple(f"{other}: {one.headline}" for other, one in rivals.items() if other != label)

    better = [label for label, one in rivals.items() if one.kind == "switch"]
    flags = [flag for label in better or rivals for flag in rivals[label].constraints]
    if len(better) == 1:
        chosen, only = rivals[better[0]], f"Of the other arms, only {better[0]} is chosen over {first}."
        return chosen.with_reasons(*chosen.reasons, only)
    if better:
        unranked = "This run doesn't rank them. To do that, run them again with one of them first."
        said = f"switch to {wording.listed(better, 'or')}: each is chosen over {first}."
        return Recommendation(kind="switch", headline=_headline(said, flags), reasons=(*besides(), unranked))
    if all(one.kind == "stay" for one in rivals.values()):
        said = f"stay with {first}: it is chosen over {wording.listed(list(rivals))}."
        return Recommendation(kind="stay", choice=first, headline=_headline(said, flags), reasons=besides())
    if waiting := next((one for one in rivals.values() if one.awaits_review), None):
        return waiting.with_reasons(*(said for said in besides() if not said.endswith(waiting.headline)))
    if all(one.kind == "none" for one in rivals.values()):
        if any(NO_CALLS in one.reasons for one in rivals.values()):
            return next(iter(rivals.values())).with_reasons(*besides())
        headline = "No recommendation: every arm got under half right."
        return Recommendation(kind="none", headline=headline, reasons=(MOSTLY_WRONG,))
    trades = sorted((one.traded_ratio, label) for label, one in rivals.items() if one.traded_ratio)
    if shown := [label for _, label in trades] or [label for label in rivals if rivals[label].is_withdrawn]:
        return rivals[shown[0]].with_reasons(*rivals[shown[0]].reasons, *besides(shown[0]))
    headline = f"Inconclusive: no arm is shown to be better than {first}"
    estimates = [(one.more_questions, label) for label, one in rivals.items() if one.more_questions]
    more, nearest = min(estimates, default=(None, ""))
    if more:
        headline += f", and it would take about {counted(more, 'more distinct question')} to judge {nearest}"
    return Recommendation(
        kind="inconclusive", headline=f"{headline}.", reasons=besides(), more_questions=more
    )
