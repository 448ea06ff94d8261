"""An estimate in the terminal."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from rich.console import Console

from codemode_harness.forecast.estimate import Estimate, Range, Spending
from codemode_harness.report import costs
from codemode_harness.report.terminal import print_ending, print_labelled, print_rows, print_title
from codemode_harness.words import counted


def print_estimate(found: Estimate, out: Console) -> None:
    arms = found.modes
    size = f"{counted(found.tasks, 'task')}, {counted(found.episodes, 'episode')}"
    models = dict.fromkeys(arm.model for arm in arms.values())
    print_title(out, f"{found.suite}: an estimate for {size}. No model was asked.", models)
    prices = {arm.model: arm.price for arm in arms.values() if arm.price}
    sign = "$" * any(price.listing for price in prices.values())
    rows = [[label, _span(arm.tokens), *_cost(arm, sign)] for label, arm in arms.items()]
    print_rows(out, [["Arm", "Tokens", "Cost", "If cached, up to"], *rows])
    out.print()
    about_prices = [*costs.describe_prices(prices), *[costs.NO_PRICE] * (found.cost is None)]
    print_labelled(
        out, [*(("Assumes", one) for one in found.assumptions), *(("Prices", one) for one in about_prices)]
    )
    limit = (
        f"This is no cap: a model that loops to --max-steps every time could use "
        f"{_rounded(found.tokens_at_step_limit, ROUND_CEILING)} tokens. --max-tokens and --max-cost are caps."
    )
    headline = f"Expect {_span(found.tokens)} tokens"
    if cost := _cost(found, sign):
        headline += f", costing {cost[0]}, or up to {cost[1]} if the server caches"
    print_ending(out, found.warnings, f"{headline}.", grounds=[limit])


def _cost(spending: Spending, sign: str) -> tuple[str, ...]:
    """The range, and its high end with caching. Priced and unpriced models have no total."""
    if (bill := spending.cost or spending.cost_at_common_prices) is None:
        return ()
    sign, basis = (sign, "") if spending.cost else ("", " at common prices")
    return _span(bill, sign) + basis, sign + _rounded(bill.high_with_caching, ROUND_CEILING)


def _span(found: Range, sign: str = "") -> str:
    """Rounded outward, so that the range shown holds the one computed."""
    return f"{sign}{_rounded(found.low, ROUND_FLOOR)} to {sign}{_rounded(found.high, ROUND_CEILING)}"


def _rounded(value: float, direction: str) -> str:
    return f"{Context(prec=2, rounding=direction).create_decimal(str(value)):,f}"
