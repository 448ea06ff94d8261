"""How an arm's cost changed between two runs."""

from dataclasses import dataclass

from codemode_harness.log.format import ArmRecord
from codemode_harness.results import billing
from codemode_harness.results.controls import Match
from codemode_harness.results.ratios import cost_ratio
from codemode_harness.results.summary import Ratio
from codemode_harness.results.verdicts import Contest


@dataclass(frozen=True)
class CostChange:
    in_money: bool
    bill: Ratio
    """After over before, failures included."""

    @property
    def unit(self) -> str:
        return "money" if self.in_money else "tokens"

    def rise_beyond(self, allowed: float) -> float | None:
        """The bill's rise as a share, if it is more than is allowed."""
        total = self.bill.of_totals
        return total - 1 if total and round(total, 9) > 1 + allowed else None


def cost_change(match: Match, contest: Contest) -> CostChange:
    was, now = match
    if was.model.name == now.model.name:
        # A change in the model's price is no change in the agent.
        was = was.model_copy(update={"price": now.price or was.price})
        now = now.model_copy(update={"price": was.price})
    in_money = bool(was.price and now.price)

    def measure(arm: ArmRecord) -> billing.Measure:
        return billing.as_billed(arm.price) if arm.price and in_money else billing.known_tokens

    return CostChange(in_money, cost_ratio(contest.a, contest.b, contest.pairs, measure(was), measure(now)))
