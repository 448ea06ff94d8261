"""The run's recommendation: switch, stay or inconclusive, from the choices between each two arms."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import combinations

from codemode_harness.log.format import ArmRecord, Header
from codemode_harness.results import interventions, stats, wording
from codemode_harness.results.choice import (
    GIVE_A_MARGIN,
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
    "If several rivals are chosen over the first arm, this same rule sets them against each other. Every "
    "claim is corrected for the number of comparisons.",
)
RULE_TERMS = (
    "The first arm stands for what you have: to choose it is to stay, and to choose another is to switch. "
    "An arm costs less if all that it spent, failures included, is less (a 99% interval excludes equality), "
    "and it also spent less on the tasks that both arms got right. Cost is money if both arms have a price. "
    "Otherwise it is tokens, and decides only if neither caching nor the higher price of output could "
    "reverse it. Tasks made from one template count as one distinct question."
)


class Choices:
    """The rule's choice between any two of a run's arms, but for its controls and scripted ones."""

    def __init__(self, header: Header, deciding: Sequence[PairedComparison]) -> None:
        self._header = header
        self.first = deciding[0].a if deciding else ""
        self.compared = {one.b: one for one in deciding if one.a == self.first}
        """Each rival against the first arm."""
        planned = deciding[0].planned if deciding else []
        whole = sum(all(pair.finished(arm.label) for arm in header.arms) for pair in planned)
        self._terms = DecisionSettings(
            header.margin, review_queue(header, planned), whole, traffic=header.suite.traffic
        )
        self.made = {one.labels: _despite_interventions(one, self._terms, header) for one in deciding}
        """The choices on the run's own comparisons."""
        if deciding and (doubt := _doubt_of_the_run(header, fidelity.check_fidelity(header, planned))):
            # The findings go too, since a lead that production wouldn't see is no ground for anything.
            said = {"headline": f"No recommendation: {doubt[0]}", "reasons": doubt[1:]}
            nothing = {"kind": "none", "is_model_labelled": False, **said}
            for labels, one in self.made.items():
                self.made[labels] = one.withdrawn(doubt[0], doubt[0]).model_copy(update=nothing)
        # A further model's arms are among the run's own comparisons, and a report has one choice for a pair.
        self._known = {frozenset(labels): one for labels, one in self.made.items()}
        self.rivals = {arm: self.made[self.first, arm] for arm in self.compared}
        self.recommended = [arm for arm, one in self.rivals.items() if one.kind == "switch"]

    def between(self, *rivals: str) -> Choice:
        """The choice between two rivals.

        The results decide which are set against each other, so it is corrected for every pair of arms.
        """
        if (key := frozenset(rivals)) not in self._known:
            a, b = (one for arm, one in self.compared.items() if arm in key)
            pairs_of_arms = math.comb(len(self.compared) + 1, 2)
            one = PairedComparison((a.arms[1], b.arms[1]), a.planned, a.test, among=pairs_of_arms)
            # Only the first arm's bill can show how production was cached, so no way is ruled out.
            traffic = self._terms.traffic and self._terms.traffic.model_copy(update={"cost": None})
            self._known[key] = _despite_interventions(
                one, replace(self._terms, traffic=traffic), self._header
            )
        return self._known[key]

    @cached_property
    def among_the_recommended(self) -> dict[Labels, Choice]:
        return {(a, b): self.between(a, b) for a, b in combinations(self.recommended, 2)}

    def beaten_by(self, arm: str) -> list[str]:
        """The other recommended arms over which a recommended one is chosen."""
        return [
            a if arm == b else b for (a, b), one in self.among_the_recommended.items() if one.choice == arm
        ]

    @cached_property
    def unbeaten(self) -> list[str]:
        """The recommended arms over which no other is chosen. With a margin, each may be beaten in a ring."""
        beaten = {other for arm in self.recommended for other in self.beaten_by(arm)}
        return [arm for arm in self.recommended if arm not in beaten] or self.recommended

    @cached_property
    def best(self) -> str | None:
        """The arm that is chosen over each other recommended one, if there are others."""
        others = len(self.recommended) - 1
        return next((arm for arm in self.recommended if 0 < others == len(self.beaten_by(arm))), None)

    def is_settled(self, questions_left: int) -> bool:
        """Whether each rival is recommended or has lost, and those questions aren't likely to part the best.

        To stop at the first recommendation would favour whichever arm got there first.
        """
        undecided = (arm for arm, one in self.rivals.items() if one.kind not in ("switch", "stay"))
        if not all(any(self.between(arm, by).choice == by for by in self.recommended) for arm in undecided):
            return False
        level = (one for arms, one in self.among_the_recommended.items() if {*arms} <= {*self.unbeaten})
        return not any(one.more_questions and one.more_questions <= questions_left for one in level)


def choices_of(header: Header, compared: Mapping[Labels, PairedComparison]) -> Choices:
    """A run's choices. `compared` is on the planned pairs."""
    return Choices(header, [compared[a.label, b.label] for a, b in deciding_matches(header.arms)])


def recommend(arms: Sequence[ArmRecord], choices: Choices) -> Recommendation:
    """One recommendation for the run, from the choices between its first deciding arm and each other."""
    if not choices.rivals:
        return Recommendation(kind="none", headline=f"No recommendation: {_why_none(arms)}.")
    one, *others = choices.rivals.values()
    is_of_the_run = one.kind == "none" and one.is_withdrawn  # Every choice then has the same doubt.
    found = _among_many(choices) if others and not is_of_the_run else one
    headline = noting_labels(
        found.headline, [*choices.rivals.values(), *choices.among_the_recommended.values()]
    )
    return Recommendation.model_validate(found.model_dump() | {"headline": headline})


def why_stop(header: Header, begun: Sequence[Pair], left: Sequence[int]) -> str | None:
    """Why a sequential run can stop, if it can. `left` has the size of each template that is to come."""
    compared = compare_arms(header, begun)
    if not begun or not (choices := choices_of(header, compared)).made:
        return None
    found = fidelity.check_fidelity(header, begun)
    if found and not found.passed and fidelity.is_surely_off(header, begun):
        return f"{found.arm} was too far from production for any choice"
    if choices.is_settled(len(left)):
        return "its recommendation was safe"
    if any(_is_in_reach(compared[labels], header.margin, left) for labels in choices.made):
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
        if left and margin and one.bill_at_most(arm) and one.clears(margin, at_best):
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

    def blame(what: str, kinds: Sequence[str]) -> tuple[str, str, str]:
        """The doubt in full, its gist, and its remedy."""
        objections = (interventions.objection(kind, one.pairs, one.labels, header) for kind in kinds)
        causes, remedies = zip(*objections, strict=True)
        remedy = "; ".join(dict.fromkeys(remedies))
        gist = f"{what} may be the harness's doing"
        return f"{gist}, since {wording.listed(causes)}. To settle it: {remedy}.", gist, remedy

    plain, wary = doubting(frozenset()), doubting(unnamed)
    if plain.favours and wary.favours != plain.favours:
        return wary.withdrawn(*blame(f"the case for {plain.favours}", to_blame(unnamed)))
    if plain.is_withdrawn and wary.favours:  # A second doubt on a saving doesn't settle it for the rival.
        return wary.withdrawn(*blame("the gap in cost", to_blame(unnamed)))
    if wary.more_questions and (kinds := interventions.behind_most_failures(one.pairs, one.labels, unnamed)):
        return wary.withdrawn(*blame("most failures", kinds))  # More questions would only bring more of them.
    if wary.kind != plain.kind and wary.favours:
        lead, _, _ = blame(f"The lead of {wary.favours} in accuracy", to_blame(unnamed))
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


def _among_many(choices: Choices) -> Recommendation:
    """The recommendation on several rivals. The ranking gives each one's reason, so this doesn't."""
    found = _switch(choices) if choices.recommended else _without_a_switch(choices.first, choices.rivals)
    unsettled = defaultdict(list)
    for arm, one in choices.rivals.items():
        if one.remedy and one.remedy not in found.headline:
            unsettled[one.remedy].append(arm)
    remedies = (f"To settle {wording.listed(arms)}: {remedy}." for remedy, arms in unsettled.items())
    return found.model_copy(update={"reasons": (*found.reasons, *remedies)})


def _switch(choices: Choices) -> Recommendation:
    """The switch to the one arm that is recommended, to the best of several, or to any that none beats."""
    first, better, rivals = choices.first, choices.recommended, choices.rivals
    if len(better) == 1:
        chosen = rivals[better[0]]
        alone = f"Only {better[0]} is chosen over {first}, which doesn't show that it beats the other rivals."
        return chosen.with_reasons(*chosen.reasons, alone)
    between = choices.among_the_recommended
    decided = [one for one in between.values() if one.choice]
    flags = [flag for one in (*map(rivals.__getitem__, better), *decided) for flag in one.constraints]
    if best := choices.best:
        others = wording.listed(choices.beaten_by(best))
        said = f"switch to {best}: it is chosen over {first}, and is shown to beat {others} too."
        reasons = [f"Of the recommended, {best} is the best: {_cases(best, decided)}."]
        return Recommendation(
            kind="switch", choice=best, headline=_headline(said, flags), reasons=tuple(reasons)
        )
    level = choices.unbeaten
    reasons = [
        f"{arm} beats {wording.listed(beaten)}: {_cases(arm, decided)}."
        for arm in better
        if (beaten := choices.beaten_by(arm))
    ]
    near = [
        f"{b} against {a}: {one.gist}{f' ({one.remedy})' * bool(one.remedy)}."
        for (a, b), one in between.items()
        if {a, b} <= {*level} and not (one.choice or one.is_level)
    ]
    apart = "none is shown to be the best" if reasons or near else "this run can't tell them apart"
    said = f"switch to {wording.listed(level, 'or')}: each is chosen over {first}, and {apart}."
    if len(level) == 1:
        said = (
            f"switch to {level[0]}: it is chosen over {first}, and is the one such arm that no other beats."
        )
        near = ["It isn't shown to beat each of them itself."]
    reasons += near or [
        f"No gap between {wording.listed(level)} is sure enough to choose on, so go by what each needs."
    ]
    only = level[0] if len(level) == 1 else None
    return Recommendation(kind="switch", choice=only, headline=_headline(said, flags), reasons=tuple(reasons))


def _cases(arm: str, decided: Sequence[Choice]) -> str:
    return "; ".join(one.case for one in decided if one.choice == arm)


def _without_a_switch(first: str, rivals: Mapping[str, Choice]) -> Recommendation:
    if all(one.kind == "stay" for one in rivals.values()):
        said = f"stay with {first}: it is chosen over {wording.listed(list(rivals))}."
        flags = [flag for one in rivals.values() for flag in one.constraints]
        return Recommendation(kind="stay", choice=first, headline=_headline(said, flags))
    if waiting := next((one for one in rivals.values() if one.awaits_review), None):
        return waiting.with_reasons()
    if all(one.kind == "none" for one in rivals.values()):
        if silent := next((one for one in rivals.values() if NO_CALLS in one.reasons), None):
            return silent
        headline = "No recommendation: every arm got under half right."
        return Recommendation(kind="none", headline=headline, reasons=(MOSTLY_WRONG,))
    losses = {arm: one.traded_loss for arm, one in rivals.items() if one.traded_loss is not None}
    if len(losses) > 1:
        trade = f"loses at most {wording.at_most(max(losses.values()))}: switch if you can accept that"
        said = f"each of {wording.listed(list(losses))} spends less than {first}, and {trade}."
        headline = _headline(said, [flag for arm in losses for flag in rivals[arm].constraints])
        return Recommendation(kind="inconclusive", headline=headline, reasons=(GIVE_A_MARGIN,))
    if shown := [*losses, *(arm for arm, one in rivals.items() if one.is_withdrawn)]:
        return rivals[shown[0]]
    headline = f"Inconclusive: no arm is shown to be better than {first}"
    estimates = [(one.more_questions, label) for label, one in rivals.items() if one.more_questions]
    more, nearest = min(estimates, default=(None, ""))
    if more:
        headline += f", and it would take about {counted(more, 'more distinct question')} to judge {nearest}"
    return Recommendation(kind="inconclusive", headline=f"{headline}.", more_questions=more)
