"""The run's decision: switch, stay or inconclusive, from the choices between each two arms."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import combinations

from codemode_harness.log.format import Header
from codemode_harness.results import interventions, stats
from codemode_harness.results.choice import Choice, DecisionSettings, Kind, choose
from codemode_harness.results.pairs import Pair, deciding_matches
from codemode_harness.results.pairwise import Labels, PairedComparison, compare_arms
from codemode_harness.results.review.queue import review_queue
from codemode_harness.results.traffic import fidelity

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
        self.header = header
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
        if deciding and (doubt := fidelity.why_no_verdict(header, fidelity.check_fidelity(header, planned))):
            # The findings go too, since a lead that production wouldn't see is no ground for anything.
            self.made = {labels: Choice(one.compared, one.terms, doubt) for labels, one in self.made.items()}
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
            self._known[key] = _despite_interventions(one, replace(self._terms, traffic=traffic), self.header)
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


@dataclass(frozen=True)
class Decision:
    """What the rule makes of a whole run."""

    kind: Kind
    foremost: Choice | None = None
    """The choice on the recommended rival, or on the most promising. None if the run has no rival."""
    choice: str | None = None
    level: tuple[str, ...] = ()
    """The recommended rivals, if there are several that none beats."""
    rests_on: tuple[Choice, ...] = ()
    """The choices whose constraints are the decision's too."""
    nearest: Choice | None = None
    """The choice that the fewest more questions would settle, if those are what the run needs."""

    @property
    def more_questions(self) -> int | None:
        return self.nearest.more_questions if self.nearest else None


def decide(choices: Choices) -> Decision:
    """One decision for the run, from the choices between its first deciding arm and each other."""
    rivals = list(choices.rivals.values())
    if not rivals:
        return Decision("none")
    if choices.recommended:
        return _switch(choices)
    if len(rivals) > 1:
        rivals.sort(key=_promise)
    if all(one.kind == "stay" for one in rivals):
        return Decision("stay", rivals[0], choices.first, rests_on=tuple(rivals))
    if all(one.kind == "none" for one in rivals):
        return Decision("none", min(rivals, key=lambda one: one.ground != "no_calls"))
    # A review, a margin or a changed limit would each do more than further questions.
    waiting = [one for one in rivals if one.awaits_review]
    trades = sorted(
        (one for one in rivals if one.traded_loss is not None), key=lambda one: one.traded_loss or 0
    )
    if blocked := [*waiting, *trades, *(one for one in rivals if one.is_withdrawn)]:
        return Decision("inconclusive", blocked[0], rests_on=(blocked[0],))
    foremost = min(rivals, key=lambda one: ("inconclusive", "none", "stay").index(one.kind))
    estimated = (one for one in rivals if one.more_questions)
    nearest = min(estimated, key=lambda one: one.more_questions or 0, default=None)
    return Decision("inconclusive", foremost, rests_on=(foremost,), nearest=nearest)


def _switch(choices: Choices) -> Decision:
    """The switch to the one arm that is recommended, to the best of several, or to any that none beats."""
    unbeaten = [choices.best] if choices.best else choices.unbeaten
    foremost = min(map(choices.rivals.__getitem__, unbeaten), key=_promise)
    decided = (one for one in choices.among_the_recommended.values() if one.choice)
    rests_on = (*map(choices.rivals.__getitem__, choices.recommended), *decided)
    if len(unbeaten) == 1:
        return Decision("switch", foremost, unbeaten[0], rests_on=rests_on)
    return Decision("switch", foremost, level=tuple(unbeaten), rests_on=rests_on)


def _promise(choice: Choice) -> tuple[float, ...]:
    """A key that puts the most promising rival first. It only settles which one a report speaks of."""
    one, saving = choice.compared, choice.saving
    if saving is None:
        return (math.inf,)
    gap, lower = one.lead / len(one.pairs), saving.lower
    is_within_reach = gap >= -(choice.terms.margin or 1) and one.verdict != one.a
    ratio = one.bill.ratio(one.pairs, one.bill.deciding).of_totals or 1
    return not is_within_reach, saving.cheaper != one.b, lower != one.b, -gap, ratio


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

    def to_blame(kinds: frozenset[str], beside: frozenset[str] = frozenset()) -> tuple[str, ...]:
        """The interventions that change the result alone or, if none does, all that the arms met."""
        own = sorted(kinds & interventions.kinds_met(one.arms, one.pairs) or kinds)
        alone = [kind for kind in own if doubting(beside | {kind}).favours != doubting(beside).favours]
        return tuple(alone or own)

    plain, wary = doubting(frozenset()), doubting(unnamed)
    if plain.favours and wary.favours != plain.favours:
        return wary.instead("case_intervened", plain.favours, to_blame(unnamed))
    if plain.is_withdrawn and wary.favours:  # A second doubt on a saving doesn't settle it for the rival.
        return wary.instead("cost_intervened", blamed=to_blame(unnamed))
    if wary.more_questions and (kinds := interventions.behind_most_failures(one.pairs, one.labels, unnamed)):
        # More questions would only bring more of them.
        return wary.instead("failures_intervened", blamed=tuple(kinds))
    if wary.kind != plain.kind and wary.favours:
        wary = replace(wary, blamed=to_blame(unnamed))
    if wary.favours and _case(doubting(met)) != _case(wary):
        return replace(wary, constraints=to_blame(met - unnamed, unnamed))
    return wary


def _case(choice: Choice) -> tuple[object, ...]:
    """What a choice claims. A limit that the user named is a constraint if it changes any of this."""
    one, doubted = choice.compared, choice.terms.doubted
    if choice.ground == "trade" and choice.arm:
        return choice.ground, choice.arm, one.excused(one.rival(choice.arm), doubted)
    return choice.ground, choice.arm, choice.cheaper
