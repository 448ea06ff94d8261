"""Two arms compared on their pairs. Every figure, verdict and choice on two arms is read from this."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from codemode_harness.log.format import ArmRecord, Episode, Header
from codemode_harness.results import billing, stats
from codemode_harness.results.cost import Bill, bill_of
from codemode_harness.results.interventions import failed_after
from codemode_harness.results.pairs import Match, Pair, deciding_matches, exchanges, match_arms, tallies
from codemode_harness.results.review.sample import Deductions, deductions
from codemode_harness.results.significance import FIXED, SignificanceTest, more_until, significance_test
from codemode_harness.results.stats import ALPHA, Tally
from codemode_tasks.scoring import gives_up

Labels = tuple[str, str]
_JUST_ABOVE_ZERO = 1e-12
"""The end of a range that is known only to exclude zero."""


class PairedComparison:
    """Arm b against arm a: the difference in accuracy, its verdict, its worst case, and the bill.

    Every test counts against its claim an unjudged disagreement, and the errors that a model's labels may
    hold. The worst case also counts the open pairs and the failures after an intervention of a `doubted`
    kind. Intervals and losses need a finished pair.
    """

    def __init__(
        self, arms: Match, planned: Sequence[Pair], test: SignificanceTest = FIXED, *, among: int = 1
    ) -> None:
        self.arms, self.planned, self.test = arms, planned, test
        self._among = among
        """Its family has only one in this many parts of the chance of an error."""
        self.labels = a, b = self.a, self.b = arms[0].label, arms[1].label
        self.family: Sequence[PairedComparison] = [self]
        """The comparisons that share one chance of an error."""
        self.pairs: list[Pair] = []
        """Those that both arms finished, whatever became of the run's other arms."""
        self.open: list[Pair] = []
        """Those that one arm lost, or that weren't finished. Either arm might have won them."""
        for pair in planned:
            if pair.finished(a) and pair.finished(b):
                self.pairs.append(pair)
            elif not (pair.lost(a) and pair.lost(b)):  # An outage in both says nothing of either.
                self.open.append(pair)
        self.unjudged = sum(pair.awaits_review(a, b) for pair in self.pairs)
        """How many pairs the arms disagree on, with either possibly right."""
        self.gaps = tallies(self.pairs, self.gap)
        """For each template: its pairs, and how many more of them b is known to have got right than a."""
        self.lead = stats.total(self.gaps)
        self.leader = b if self.lead > 0 else a
        self.is_model_labelled = any(
            pair.episodes[arm].is_model_labelled for pair in self.pairs for arm in (a, b)
        )

    @cached_property
    def _deductions(self) -> dict[str, Deductions]:
        return {arm: deductions(self.pairs, arm, self.rival(arm)) for arm in self.labels}

    @cached_property
    def if_all_were_checked(self) -> "PairedComparison":
        """The comparison as it would be if a model's unchecked labels went as the checked ones did."""
        if not self.is_model_labelled:
            return self
        hoped = PairedComparison(self.arms, self.planned, self.test, among=self._among)
        hoped._deductions = {
            arm: one._replace(at_worst=one.expected) for arm, one in self._deductions.items()
        }
        hoped.family = [hoped if one is self else one for one in self.family]
        return hoped

    @property
    def comparisons(self) -> int:
        """How many its claims are corrected for."""
        return self._among * len(self.family)

    def rival(self, arm: str) -> str:
        return self.a if arm == self.b else self.b

    # The difference

    def gap(self, pair: Pair) -> int:
        return pair.correct(self.b) - pair.correct(self.a)

    def disagreements(self) -> tuple[int, int]:
        """How many pairs only a is known to have got right, and how many only b."""
        gaps = list(map(self.gap, self.pairs))
        return gaps.count(-1), gaps.count(1)

    def sure_lead(self, pair: Pair, arm: str) -> int:
        """The arm's lead on a pair if each missing result of its own was wrong, and its rival's right."""
        rival = self.rival(arm)
        if pair.finished(arm) and pair.finished(rival) and pair.tie_unjudged(arm, rival):
            return 0
        lead = (pair.correct(arm) if pair.finished(arm) else 0) - pair.may_be_right(rival)
        return lead - self._deductions[arm].at_worst.get(pair.key, 0) if self.is_model_labelled else lead

    def leads(self, arm: str) -> list[Tally]:
        """For each template that is evidence, the lead that the arm is sure of."""
        if self.test is FIXED and not (self.unjudged or self.is_model_labelled):
            return self.gaps if arm == self.b else [(size, -gap) for size, gap in self.gaps]
        return tallies(self.test.eligible(self.pairs), lambda pair: self.sure_lead(pair, arm))

    @property
    def difference(self) -> float | None:
        """b's accuracy less a's. None while a disagreement is unjudged."""
        return self.lead / len(self.pairs) if self.pairs and not self.unjudged else None

    @cached_property
    def difference_ci(self) -> stats.Interval:
        least = self.test.least_lead
        return least(self.leads(self.b)) + 0.0, -least(self.leads(self.a)) + 0.0

    # The verdict

    @cached_property
    def p_value(self) -> float:
        return self.p_of(self.leads(self.leader))

    @cached_property
    def mcnemar_p(self) -> float:
        """The p of McNemar's test, which takes each pair, and not each template, as evidence of its own."""
        leads = [self.sure_lead(pair, self.leader) for pair in self.pairs]
        return stats.mcnemar_p(leads.count(1), leads.count(-1)) if sum(leads) > 0 else 1.0

    @property
    def adjusted_p_value(self) -> float:
        return self.adjusted(lambda one: one.p_value)

    @property
    def verdict(self) -> str:
        return self.verdict_at(self.adjusted_p_value)

    def adjusted(self, p_value: Callable[["PairedComparison"], float]) -> float:
        """This comparison's p after Holm's correction over its family."""
        return min(1.0, self._among * stats.holm(list(map(p_value, self.family)))[self.family.index(self)])

    def verdict_at(self, p_value: float) -> str:
        return self.leader if p_value <= ALPHA else "inconclusive"

    def p_of(self, leads: Sequence[Tally]) -> float:
        """The p of these leads, which is 1 unless they add up to a lead."""
        return self.test.p_value(leads) if stats.total(leads) > 0 else 1.0

    # The worst case

    def excused(self, arm: str, doubted: Collection[str]) -> int:
        """How many of the arm's failures followed a doubted intervention."""
        return sum(failed_after(pair.episodes[arm], doubted) for pair in self.pairs) if doubted else 0

    def leads_at_worst(self, arm: str, doubted: Collection[str], *, with_open: bool = True) -> list[Tally]:
        """The arm's leads with its rival counted right wherever it is excused or has no result."""
        rival, missing = self.rival(arm), self.open if with_open else []
        if not (missing or self.excused(rival, doubted)):
            return self.leads(arm)

        def lead(pair: Pair) -> int:
            is_excused = pair.finished(rival) and failed_after(pair.episodes[rival], doubted)
            return max(-1, self.sure_lead(pair, arm) - is_excused)  # A deduction may have made it a loss.

        return tallies(self.test.eligible([*self.pairs, *missing]), lead)

    def wins_at_worst(self, doubted: Collection[str]) -> bool:
        """Whether the leader is still shown to be the more accurate."""

        def p_value(one: PairedComparison) -> float:
            return max(one.p_value, one.p_of(one.leads_at_worst(one.leader, doubted)))

        return self.adjusted(p_value) <= ALPHA

    def worst_loss(self, arm: str, doubted: Collection[str]) -> float:
        """The most accuracy that the arm may lose against its rival."""
        return max(0.0, self._loss_at_worst(arm, doubted))

    def accuracy_range(self, doubted: Collection[str]) -> stats.Interval:
        """The least and the most that b may gain, which exclude 0 exactly when the leader wins at worst.

        Each end is a worst loss. The test for a winner isn't theirs: it steps down by Holm, is exact, and has
        two sides where a sequential bound has one. So it alone rules on zero, and they on all the rest.
        """
        wins = self.wins_at_worst(doubted)

        def least_lead(arm: str) -> float:
            least = -self._loss_at_worst(arm, doubted)
            return max(least, _JUST_ABOVE_ZERO) if wins and arm == self.leader else min(least, 0)

        return least_lead(self.b) + 0.0, -least_lead(self.a) + 0.0

    def _loss_at_worst(self, arm: str, doubted: Collection[str]) -> float:
        """The smallest loss that is ruled out. It is negative if the arm is shown to gain."""
        plain, at_worst = self.leads(arm), self.leads_at_worst(arm, doubted)
        both_ways = [plain] if at_worst == plain else [plain, at_worst]
        return max(self.test.worst_loss(leads, self.comparisons) for leads in both_ways)

    def clears(self, margin: float, leads: Sequence[Tally]) -> bool:
        """Whether these leads rule out a loss as large as the margin."""
        return self.test.no_worse(leads, margin, self.comparisons)

    def is_no_worse(self, arm: str, margin: float, doubted: Collection[str]) -> bool:
        """Whether the arm clears the margin, at worst too."""
        if not all(self.clears(margin, one) for one in (self.leads(arm), self.leads_at_worst(arm, doubted))):
            return False
        # Tasks that add no evidence can still speak against the claim.
        lead = sum(self.sure_lead(pair, arm) for pair in self.pairs) - self.excused(self.rival(arm), doubted)
        return lead >= -margin * len(self.pairs)

    def more_for_a_winner(self, doubted: Collection[str] = ()) -> int | None:
        """About how many more templates would name a winner. None: there is no lead to confirm."""
        if not (self.is_model_labelled or self.excused(self.rival(self.leader), doubted)):
            return self.test.more_for_a_lead(self.leads(self.b))
        leads = self.if_all_were_checked.leads_at_worst(self.leader, doubted, with_open=False)
        return self.test.more_for_a_lead(leads) if stats.total(leads) > 0 else None

    def more_for_the_margin(self, arm: str, margin: float, doubted: Collection[str]) -> int | None:
        """About how many more templates would show the arm to be no worse. None: it seems to be worse."""
        leads = self.if_all_were_checked.leads_at_worst(arm, doubted, with_open=False)
        if sum(lead + margin * size for size, lead in leads) <= 0:
            return None
        return more_until(leads, lambda more: self.clears(margin, more))

    # The bill

    @cached_property
    def bill(self) -> Bill:
        return bill_of(*self.arms, self.pairs)

    @cached_property
    def cost_range(self) -> stats.Interval | None:
        """The interval of b's total over a's by which a saving is judged. None with too few templates."""
        totals = self.bill.totals(self.test.eligible(self.pairs), self.bill.deciding)
        return stats.saving_interval(totals, self.comparisons, is_sequential=self.test.is_sequential)

    def uncounted(self, arm: str) -> str | None:
        """What the arm is charged for beside tokens, which its bill lacks."""
        return billing.uncounted(*self._record_and_episodes(arm))

    def most_charged(self, arm: str) -> float | None:
        """The ceiling on that for a pair, on average and in US dollars. None if it has none."""
        in_all = billing.most_charged_in_all(*self._record_and_episodes(arm))
        return None if in_all is None else in_all / len(self.pairs)

    def bill_at_most(self, arm: str) -> Bill | None:
        """The bill with that ceiling added to the arm's. None if it has none, or the bill isn't in money."""
        if not self.uncounted(arm):
            return self.bill
        fees = billing.fees(*self._record_and_episodes(arm))
        return replace(self.bill, fees={arm: fees}) if fees and self.bill.in_money else None

    def ratio_at_most(self, arm: str) -> float | None:
        """b's total over a's by that bill, if it adds anything."""
        bill = self.bill_at_most(arm)
        return bill.ratio(self.pairs, bill.deciding).of_totals if bill and bill.fees else None

    def _record_and_episodes(self, arm: str) -> tuple[ArmRecord, list[Episode]]:
        return self.arms[self.labels.index(arm)], [pair.episodes[arm] for pair in self.pairs]

    @cached_property
    def solved(self) -> list[Pair]:
        return list(filter(self.is_solved, self.pairs))

    def is_solved(self, pair: Pair) -> bool:
        """Whether both arms were right or, with no key, agree on an answer."""
        if pair.tie_unjudged(self.a, self.b):
            # An agent that went on to call a tool in a later turn hadn't given up.
            turns = exchanges(pair.episodes[self.a], pair.task)
            last = max((place for place, turn in enumerate(turns) if turn.calls), default=0)
            return not any(gives_up(turn.reply, pair.task.question) for turn in turns[last:] if turn.reply)
        return bool(pair.correct(self.a) and pair.correct(self.b))


def family(comparisons: Iterable[PairedComparison]) -> list[PairedComparison]:
    """Have these share one chance of an error."""
    members = list(comparisons)
    for one in members:
        one.family = members
    return members


def compare_arms(header: Header, planned: Sequence[Pair]) -> dict[Labels, PairedComparison]:
    """A run's comparisons. Those that decide are a family of their own, so that a control changes none."""
    deciding, matches = deciding_matches(header.arms), match_arms(header.arms)
    matches += [match for match in deciding if match not in matches]
    every = family(PairedComparison(match, planned, significance_test(header)) for match in matches)
    family(one for one in every if one.arms in deciding)
    return {one.labels: one for one in every}
