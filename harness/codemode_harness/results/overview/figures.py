"""The figures of a run's first screen, which its sentences, its table and its picture all read."""

from collections.abc import Sequence
from dataclasses import replace

from codemode_harness.log.storage import Run
from codemode_harness.results import stats
from codemode_harness.results.billing import Measure
from codemode_harness.results.cost import Bill
from codemode_harness.results.display.names import arm_names
from codemode_harness.results.interventions import kinds_met, named_constraints
from codemode_harness.results.overview import seconds
from codemode_harness.results.overview.bills import bills_of
from codemode_harness.results.pairs import Pair
from codemode_harness.results.pairwise import Labels, PairedComparison
from codemode_harness.results.summary import Amount, Deciding, Latency
from codemode_harness.results.traffic.sample import Sample
from codemode_harness.words import counted


class Overview:
    """An arm's figures are on the pairs that every arm finished. Those that decide are on the rule's."""

    def __init__(self, run: Run, planned: Sequence[Pair], whole: Sequence[Pair]) -> None:
        header = self._header = run.header
        self._pairs = whole
        self._bills = bills_of(header.arms, self._pairs)
        self._deciding: dict[Labels, Deciding] = {}
        self.doubted = kinds_met(header.arms, planned).difference(named_constraints(header))
        """The kinds of intervention that no claim may rest on."""
        self.names = arm_names(header.arms)
        self.pricing = self._bills.pricing
        self.unfair_seconds = seconds.why_unfair(run, self._pairs)

    def latency(self, arm: str) -> Latency | None:
        return seconds.latency([pair.episodes[arm].seconds for pair in self._pairs])

    def bill(self, arm: str) -> Amount | None:
        return self._bills.amounts.get(arm)

    def deciding(self, one: PairedComparison) -> Deciding | None:
        """What the rule reads of a comparison on the planned pairs. None without a finished pair."""
        if one.pairs and one.labels not in self._deciding:
            self._deciding[one.labels] = self._figures_of(one)
        return self._deciding.get(one.labels)

    def _figures_of(self, one: PairedComparison) -> Deciding:
        ratio = _ratio(one.bill, one.pairs, one.bill.deciding)
        has_bills = all(map(self.bill, one.labels))
        on_the_runs_terms = replace(one.bill, cached=self._bills.tariff.cached)
        return Deciding(
            difference=one.difference,
            accuracy=one.accuracy_range(self.doubted),
            measure=one.bill.deciding_name if ratio else None,
            ratio=ratio,
            ratio_ci=self._cost_range(one),
            ratio_at_most=one.ratio_at_most(one.b),
            bill_ratio=_ratio(on_the_runs_terms, one.pairs, on_the_runs_terms.cached) if has_bills else None,
            scope=self._scope(one),
            seconds=seconds.speed(self._pairs, one.labels, one.comparisons, is_fair=not self.unfair_seconds),
        )

    def _cost_range(self, one: PairedComparison) -> stats.Interval | None:
        """A saving must be shown of the run and of any traffic that it was drawn from, so this spans both."""
        own, traffic = one.cost_range, self._header.suite.traffic
        if not (own and traffic and (sample := Sample.of(one, traffic)).is_enough):
            return own
        low, high = sample.interval(stats.SAVING_ALPHA, one.comparisons)
        return min(own[0], low), max(own[1], high)

    def _scope(self, one: PairedComparison) -> str | None:
        """Which pairs accuracy and cost are compared on, if not on those of the arms' own figures."""
        noun = "task" if self._header.repeats == self._header.phrasings == 1 else "attempt"
        finished, known = len(one.pairs), one.bill.count_known(one.pairs)
        evidence, lacks_usage = len(one.test.eligible(one.pairs)), 0 < known < finished
        if finished == evidence == len(self._pairs) and not lacks_usage:
            return None
        costs = f", with costs on the {known:,} whose usage is known" * lacks_usage
        ranges = f", with ranges from the {evidence:,} that are new evidence" * (evidence < finished)
        return f"on the {counted(finished, noun)} that both finished{costs}{ranges}"


def _ratio(bill: Bill, pairs: Sequence[Pair], cost: Measure) -> float | None:
    totals = bill.totals(pairs, cost)
    return stats.ratio_of_totals(totals)[0] if totals else None
