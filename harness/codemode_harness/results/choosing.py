"""Choose between two arms, or say why not. The rule treats the two alike."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from codemode_harness.results import wording
from codemode_harness.results.cost import Expense
from codemode_harness.results.pairwise import Duel, Verdict
from codemode_harness.results.review_queue import ReviewQueue
from codemode_harness.results.summary import Recommendation
from codemode_harness.words import counted


def missing_results(duel: Duel) -> str:
    """Name the duel's open pairs, and the arm that lost them."""
    losers = Counter(next((arm for arm in (duel.a, duel.b) if pair.lost(arm)), None) for pair in duel.open)
    return wording.listed(
        [
            f"the {counted(count, 'pair')} that " + (f"{arm} lost to outages" if arm else "didn't finish")
            for arm, count in losers.items()
        ]
    )


def counted_against(duel: Duel, arm: str) -> str:
    """Name all that is counted against the arm's accuracy. Empty if nothing is."""
    rival = duel.rival(arm)
    excused = f"the {counted(duel.excused(rival), 'failure')} of {rival} after an intervention"
    return wording.listed(
        [*[missing_results(duel)] * bool(duel.open), *[excused] * bool(duel.excused(rival))]
    )


def reversing_phrasing(duel: Duel, arm: str, accepted_loss: float) -> str | None:
    """A phrasing that alone shows too little is no objection. One in which the arm loses is."""
    rival = duel.rival(arm)
    for phrasing in sorted({pair.phrasing for pair in duel.pairs}):
        losses = [-duel.sure_lead(pair, arm) for pair in duel.pairs if pair.phrasing == phrasing]
        loss = sum(losses) / len(losses)
        if loss > accepted_loss:
            return (
                f"the result doesn't hold in each phrasing of the prompts, since {rival} leads {arm} "
                f"by {wording.points(loss)} in phrasing {phrasing + 1}"
            )
    return None


class Advice(Recommendation):
    traded_ratio: float | None = None
    """Where the headline offers b as a trade: its cost over a's."""
    awaits_review: bool = False
    favours: str | None = None
    """The arm that is chosen, or that a trade calls the cheaper."""
    is_withdrawn: bool = False
    """For the sake of interventions."""
    constraints: tuple[str, ...] = ()
    """The user's own flags, under which alone it holds."""


@dataclass(frozen=True)
class _Claim:
    """What the finished pairs say for an arm, before any doubt is raised."""

    arm: str
    why: str
    accepted_loss: float
    holds_at_worst: bool


@dataclass(frozen=True)
class Chooser:
    duel: Duel
    verdict: Verdict
    verdict_at_worst: Verdict
    expense: Expense
    margin: float | None
    matches: int
    """How many duels share the run's chance of an error."""
    whole_pairs: int
    """How many pairs every arm of the run finished."""
    queue: ReviewQueue
    calls_tools: bool

    def advise(self) -> Advice:
        duel = self.duel
        if not duel.pairs:
            return self._inconclusive(f"no task was finished by both {duel.a} and {duel.b}")
        if not self.calls_tools:
            headline = f"No recommendation: neither {duel.a} nor {duel.b} called a tool."
            return Advice(kind="none", headline=headline, reasons=(wording.NO_CALLS,))
        unchecked = self.queue.pending_ties(duel.a, duel.b)
        awaits_review = bool(duel.unjudged or unchecked)
        right = self._shares_right(trusts_agreement=not (unchecked or self.queue.distrusts_agreement))
        if max(right) < 0.5:
            return self._after_a_review() if awaits_review else self._mostly_wrong(right)
        objections = []
        for claim in self._claims():
            if not (doubt := self._doubt(claim)):
                return self._choose(claim)
            objections.append(doubt)
        if awaits_review:
            return self._after_a_review()
        # A lead that only interventions put in doubt may still leave a trade to state.
        may_trade = self.margin is None and self.expense.cheaper and duel.excused(duel.rival(duel.leader))
        if objections and not may_trade:
            return self._inconclusive(objections[0])
        return self._trade() if self.margin is None else self._undecided(self.margin)

    def _shares_right(self, *, trusts_agreement: bool) -> list[float]:
        duel = self.duel
        agreed = sum(pair.unjudged(duel.a) for pair in duel.both_right()) if trusts_agreement else 0
        known = (sum(pair.correct(arm) for pair in duel.pairs) for arm in (duel.a, duel.b))
        return [(agreed + count) / len(duel.pairs) for count in known]

    def _mostly_wrong(self, right: list[float]) -> Advice:
        duel, queue = self.duel, self.queue
        shares = " and ".join(f"{min(share, 0.49):.0%}" for share in right)
        why = f"both got under half right ({shares})"
        if any(pair.unjudged(duel.a) for pair in duel.pairs):
            checks = f"{queue.wrong_spot_checks} of {counted(len(queue.spot_checks), 'spot check')}"
            why = f"seem to get under half right, and were both wrong in {checks}"
        headline = f"No recommendation: {duel.a} and {duel.b} {why}."
        return Advice(kind="none", headline=headline, reasons=(*self._findings, wording.MOSTLY_WRONG))

    def _after_a_review(self) -> Advice:
        pairs = counted(len(self.queue.pending), "pair")
        advice = self._inconclusive(f"a person has yet to judge {pairs}, with `harness review`")
        return advice.model_copy(update={"awaits_review": True})

    def _claims(self) -> Iterator[_Claim]:
        """In the order of the rule. An arm that is both cheaper and more accurate is chosen as the latter."""
        cheaper, winner = self.expense.cheaper, self.verdict.winner
        on_cost = [self._claim_on_cost(cheaper, self.margin)] if cheaper and self.margin else []
        on_accuracy = [self._claim_on_accuracy(winner)] if winner else []
        yield from filter(None, [*on_accuracy, *on_cost] if cheaper == winner else [*on_cost, *on_accuracy])

    def _claim_on_cost(self, arm: str, margin: float) -> _Claim | None:
        if not self.duel.yardstick.no_worse(self.duel.leads(arm), margin, self.matches):
            return None
        why = (
            f"it {self.expense.saves} than {self.duel.rival(arm)} ({self._times(arm)}), "
            f"and is no worse by your margin of {wording.margin(margin)}"
        )
        return _Claim(arm, why, margin, self.duel.is_no_worse(arm, margin, self.matches))

    def _claim_on_accuracy(self, arm: str) -> _Claim:
        rival, expense = self.duel.rival(arm), self.expense
        cost = {None: "", arm: f", and {expense.saves}", rival: f", though it {expense.spends}"}
        sure = sum(self.duel.sure_lead(pair, arm) for pair in self.duel.pairs)
        lead = "at least " * bool(self.duel.unjudged) + wording.points(sure / len(self.duel.pairs))
        why = f"it is more accurate than {rival}, by {lead}{cost[expense.cheaper]}"
        return _Claim(arm, why, 0, self.verdict_at_worst.winner == arm)

    def _doubt(self, claim: _Claim) -> str | None:
        if claim.holds_at_worst:
            return reversing_phrasing(self.duel, claim.arm, claim.accepted_loss)
        if against := counted_against(self.duel, claim.arm):
            return f"the case for {claim.arm} fails with {against} counted against it"
        return f"the further tasks of earlier templates speak against {claim.arm}"

    def _times(self, arm: str) -> str:
        ratio = self.expense.ratio if arm == self.duel.b else 1 / self.expense.ratio
        return f"{wording.times(ratio)} as {'much' if self.expense.in_money else 'many'}"

    def _choose(self, claim: _Claim) -> Advice:
        duel, arm = self.duel, claim.arm
        reasons = list(self._findings)
        if against := counted_against(duel, arm):
            reasons.append(f"The choice holds with {against} counted against it.")
        if duel.unjudged:
            reasons.append(
                f"The choice holds whichever way the {counted(len(duel.unjudged), 'unjudged pair')} go."
            )
        return Advice(
            kind="stay" if arm == duel.a else "switch",
            choice=arm,
            favours=arm,
            headline=f"{'Stay with' if arm == duel.a else 'Switch to'} {arm}: {claim.why}.",
            reasons=tuple(reasons),
        )

    def _trade(self) -> Advice:
        """With no margin and no winner, say what the other arm would save, and what it might lose."""
        duel, expense, cheaper = self.duel, self.expense, self.expense.cheaper
        a, b = duel.a, duel.b
        loss = {arm: duel.worst_loss(arm, self.matches) for arm in (a, b)}
        against = counted_against(duel, cheaper or b)
        counting = f" with {against} counted against it" if against else ""
        if cheaper is None:
            more = self._more_questions()
            trade = (
                f"{b} may lose up to {wording.at_most(loss[b])}{counting} or gain up to "
                f"{wording.at_most(loss[a])}, and neither is shown to cost less"
            )
            return self._inconclusive(f"{trade}; {self._outlook(more)}", more=more)
        if doubt := self._doubt(_Claim(cheaper, "", loss[cheaper], holds_at_worst=True)):
            return self._inconclusive(doubt)
        times = wording.times(expense.ratio)
        cost = (
            f"costs {times} as much"
            if expense.in_money
            else f"{expense.saves if cheaper == b else expense.spends} ({times} as many)"
        )
        if cheaper == b:
            terms = f"loses at most {wording.at_most(loss[b])}{counting}: switch if you can accept that"
        else:
            gain = wording.at_most(loss[a]) + counting.replace("against it", "in its favour")
            terms = f"gains at most {gain}: stay with {a} unless you need that"
        reasons = [
            *self._findings,
            "To have the report choose, give the loss of accuracy that you would accept: --margin POINTS.",
        ]
        return Advice(
            kind="inconclusive",
            headline=f"{b} {cost}, and {terms}.",
            reasons=tuple(reasons),
            traded_ratio=expense.ratio if cheaper == b else None,
            favours=cheaper,
        )

    def _undecided(self, margin: float) -> Advice:
        duel, cheaper, points = self.duel, self.expense.cheaper, wording.margin(margin)
        if all(duel.is_no_worse(arm, margin, self.matches) for arm in (duel.a, duel.b)):
            alike = f"{duel.a} and {duel.b} are within your margin of {points}"
            keep = f"Nothing here argues for a change, so you can keep {duel.a}."
            return self._inconclusive(f"{alike}, and neither is shown to cost less", keep)
        more, reasons = self._more_questions(), []
        if cheaper:
            reasons.append(f"{cheaper} isn't shown to be no worse by your margin of {points}.")
            leads = duel.leads_at_worst(cheaper, with_open=False)
            for_the_margin = duel.yardstick.more_for_the_margin(leads, margin, self.matches)
            more = min(filter(None, [more, for_the_margin]), default=None)
        return self._inconclusive(self._outlook(more), *reasons, more=more)

    def _inconclusive(self, why: str, *reasons: str, more: int | None = None) -> Advice:
        said = [*self._findings, *reasons]
        if self.duel.open and (missing := missing_results(self.duel)) not in why:
            said.append(f"Any choice would have to hold with {missing} counted against it.")
        if more:
            said.append("The number of questions needed assumes that new ones go as these did.")
        return Advice(
            kind="inconclusive", headline=f"Inconclusive: {why}.", reasons=tuple(said), more_questions=more
        )

    @cached_property
    def _findings(self) -> tuple[str, ...]:
        duel = self.duel
        if not duel.pairs:
            return ()
        if duel.unjudged:
            lead = wording.open_lead(duel.a, duel.b, len(duel.unjudged), duel.interval())
        else:
            lead = wording.lead(duel.a, duel.b, duel.lead / len(duel.pairs), duel.interval(), self.verdict)
        found = [lead, self.expense.finding]
        if unlisted := len(duel.pairs) - self.whole_pairs:
            pairs = counted(unlisted, "pair")
            found.append(f"That includes {pairs} that only another arm lacks, which the tables leave out.")
        return tuple(found)

    def _outlook(self, more: int | None) -> str:
        a, b = self.duel.a, self.duel.b
        if more is None and self.duel.excused(self.duel.rival(self.duel.leader)) and self.duel.lead:
            return f"the lead of {self.duel.leader} may be the harness's doing, so more questions won't help"
        if more is None:
            return f"{a} and {b} tied, so this run can't tell how many more questions would part them"
        return f"it would take about {_questions(more)} to choose between {a} and {b}"

    def _more_questions(self) -> int | None:
        duel = self.duel
        if not duel.excused(duel.rival(duel.leader)):
            return duel.yardstick.more_for_a_lead(duel.leads(duel.b))
        leads = duel.leads_at_worst(duel.leader, with_open=False)
        return duel.yardstick.more_for_a_lead(leads) if sum(lead for _, lead in leads) > 0 else None


def _questions(count: int) -> str:
    return counted(count, "more distinct question")
