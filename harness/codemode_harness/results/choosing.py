"""Choose between two arms, or say why not. The rule treats the two alike."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from codemode_harness.results import doubts, stats, wording
from codemode_harness.results.duels import Duel
from codemode_harness.results.expense import Expense
from codemode_harness.results.summary import Recommendation
from codemode_harness.results.verdicts import Verdict, no_worse
from codemode_harness.words import counted

_MOST_QUESTIONS = 10_000


class Advice(Recommendation):
    traded_ratio: float | None = None
    """Where the headline offers b as a trade: its cost over a's."""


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

    def advise(self) -> Advice:
        duel = self.duel
        if not duel.pairs:
            return self._inconclusive(f"no task was finished by both {duel.a} and {duel.b}")
        right = [sum(pair.correct(arm) for pair in duel.pairs) / len(duel.pairs) for arm in (duel.a, duel.b)]
        if max(right) < 0.5:
            shares = " and ".join(f"{min(share, 0.49):.0%}" for share in right)
            headline = f"No recommendation: {duel.a} and {duel.b} both got under half right ({shares})."
            return Advice(kind="none", headline=headline, reasons=(*self._findings, wording.MOSTLY_WRONG))
        objections = []
        for claim in self._claims():
            if not (doubt := self._doubt(claim)):
                return self._choose(claim)
            objections.append(doubt)
        if objections:
            return self._inconclusive(objections[0])
        return self._trade() if self.margin is None else self._undecided(self.margin)

    def _claims(self) -> Iterator[_Claim]:
        """In the order of the rule. An arm that is both cheaper and more accurate is chosen as the latter."""
        cheaper, winner = self.expense.cheaper, self.verdict.winner
        on_cost = [self._claim_on_cost(cheaper, self.margin)] if cheaper and self.margin else []
        on_accuracy = [self._claim_on_accuracy(winner)] if winner else []
        yield from filter(None, [*on_accuracy, *on_cost] if cheaper == winner else [*on_cost, *on_accuracy])

    def _claim_on_cost(self, arm: str, margin: float) -> _Claim | None:
        if not no_worse(self.duel.leads(arm), margin, self.matches):
            return None
        why = (
            f"it {self.expense.saves} than {self.duel.rival(arm)}, "
            f"and is no worse by your margin of {wording.margin(margin)}"
        )
        return _Claim(arm, why, margin, self.duel.is_no_worse(arm, margin, self.matches))

    def _claim_on_accuracy(self, arm: str) -> _Claim:
        rival, expense = self.duel.rival(arm), self.expense
        cost = {None: "", arm: f", and {expense.saves}", rival: f", though it {expense.spends}"}
        lead = wording.points(self.duel.lead / len(self.duel.pairs))
        why = f"it is more accurate than {rival}, by {lead}{cost[expense.cheaper]}"
        return _Claim(arm, why, 0, self.verdict_at_worst.winner == arm)

    def _doubt(self, claim: _Claim) -> str | None:
        if not claim.holds_at_worst:
            return (
                f"the case for {claim.arm} fails with {doubts.missing_results(self.duel)} counted against it"
            )
        terms = self.duel, claim.arm, claim.accepted_loss
        return doubts.reversing_phrasing(*terms) or doubts.reversing_limit(*terms)

    def _choose(self, claim: _Claim) -> Advice:
        duel, arm = self.duel, claim.arm
        reasons = list(self._findings)
        if duel.open:
            reasons.append(f"The choice holds with {doubts.missing_results(duel)} counted against it.")
        if stopped := doubts.stopped_by_a_limit(duel, duel.rival(arm)):
            reasons.append(f"It is a choice within this run's limits: {stopped}.")
        if arm == duel.a:
            return Advice(
                kind="stay", choice=arm, headline=f"Stay with {arm}: {claim.why}.", reasons=tuple(reasons)
            )
        return Advice(
            kind="switch", choice=arm, headline=f"Switch to {arm}: {claim.why}.", reasons=tuple(reasons)
        )

    def _trade(self) -> Advice:
        """With no margin and no winner, say what the other arm would save, and what it might lose."""
        duel, expense, cheaper = self.duel, self.expense, self.expense.cheaper
        a, b = duel.a, duel.b
        loss = {arm: duel.worst_loss(arm, self.matches) for arm in (a, b)}
        counting = f" with {doubts.missing_results(duel)} counted against it" if duel.open else ""
        more = self._more_questions()
        if cheaper is None:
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
        if more:
            reasons.append(
                f"To show a gap in accuracy would take about {_questions(more)}, if they go as these did."
            )
        return Advice(
            kind="inconclusive",
            headline=f"{b} {cost}, and {terms}.",
            reasons=tuple(reasons),
            more_questions=more,
            traded_ratio=expense.ratio if cheaper == b else None,
        )

    def _undecided(self, margin: float) -> Advice:
        duel, cheaper, points = self.duel, self.expense.cheaper, wording.margin(margin)
        if all(duel.is_no_worse(arm, margin, self.matches) for arm in (duel.a, duel.b)):
            alike = f"{duel.a} and {duel.b} are within your margin of {points}"
            return self._inconclusive(f"{alike}, and neither is shown to cost less")
        more, reasons = self._more_questions(), []
        if cheaper:
            reasons.append(f"{cheaper} isn't shown to be no worse by your margin of {points}.")
            more = min(filter(None, [more, self._more_for_the_margin(cheaper, margin)]), default=None)
        return self._inconclusive(self._outlook(more), *reasons, more=more)

    def _inconclusive(self, why: str, *reasons: str, more: int | None = None) -> Advice:
        said = [*self._findings, *reasons]
        if self.duel.open and (missing := doubts.missing_results(self.duel)) not in why:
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
        gap, interval = duel.lead / len(duel.pairs), stats.difference_interval(duel.gaps)
        found = [wording.lead(duel.a, duel.b, gap, interval, self.verdict), self.expense.finding]
        if unlisted := len(duel.pairs) - self.whole_pairs:
            pairs = counted(unlisted, "pair")
            found.append(f"That includes {pairs} that only another arm lacks, which the tables leave out.")
        return tuple(found)

    def _outlook(self, more: int | None) -> str:
        a, b = self.duel.a, self.duel.b
        if more is None:
            return f"{a} and {b} tied, so this run can't tell how many more questions would part them"
        return f"it would take about {_questions(more)} to choose between {a} and {b}"

    def _more_questions(self) -> int | None:
        return stats.more_templates_needed(self.duel.gaps)

    def _more_for_the_margin(self, arm: str, margin: float) -> int | None:
        """Repeat the observed templates until their interval clears the margin."""
        leads, copies = self.duel.leads(arm), 2
        if sum(lead for _, lead in leads) <= -margin * len(self.duel.pairs):
            return None
        while copies * len(leads) <= _MOST_QUESTIONS:
            if no_worse(leads * copies, margin, self.matches):
                return int(float(f"{(copies - 1) * len(leads):.2g}"))
            copies += 1 + copies // 10
        return None


def _questions(count: int) -> str:
    return counted(count, "more distinct question")
