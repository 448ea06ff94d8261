"""How an arm's cost changed between two runs."""

from collections.abc import Sequence
from dataclasses import dataclass

from codemode_harness.log.format import ArmRecord
from codemode_harness.results import billing
from codemode_harness.results.controls import Match
from codemode_harness.results.pairs import Pair
from codemode_harness.results.ratios import cost_ratio
from codemode_harness.results.summary import Ratio
from codemode_harness.results.verdicts import Contest


@dataclass(frozen=True)
class CostChange:
    """After over before. Failures can hide a rise or be its cause, so it is taken with them and without."""

    in_money: bool
    all_pairs: Ratio
    both_right: Ratio
    is_exact: bool
    """A script's cost owes nothing to chance."""

    @property
    def is_known(self) -> bool:
        return self.all_pairs.pairs > 0

    @property
    def unit(self) -> str:
        return "money" if self.in_money else "tokens"

    def total_rise_beyond(self, allowed: float) -> float | None:
        """The whole bill's rise as a share, if it is more than is allowed. It may be chance."""
        total = self.all_pairs.of_totals
        return total - 1 if total and round(total, 9) > 1 + allowed else None

    def rise_beyond(self, allowed: float) -> float | None:
        """The typical task's rise as a share, if it is shown to be more than is allowed."""
        rises = [
            one.ratio - 1
            for one in (self.all_pairs, self.both_right)
            if one.ratio and round(one.ci[0] if one.ci and not self.is_exact else one.ratio, 9) > 1 + allowed
        ]
        return max(rises, default=None)


def cost_change(match: Match, contest: Contest) -> CostChange:
    was, now = match
    if was.model.name == now.model.name:
        # A change in the model's price is no change in the agent.
        was = was.model_copy(update={"price": now.price or was.price})
        now = now.model_copy(update={"price": was.price})
    in_money = bool(was.price and now.price)

    def measure(arm: ArmRecord) -> billing.Measure:
        return billing.as_billed(arm.price) if arm.price and in_money else billing.known_tokens

    before, after = measure(was), measure(now)

    def ratio(pairs: Sequence[Pair]) -> Ratio:
        return cost_ratio(contest.a, contest.b, pairs, before, after)

    return CostChange(in_money, ratio(contest.pairs), ratio(contest.both_right()), now.model.scripted)
