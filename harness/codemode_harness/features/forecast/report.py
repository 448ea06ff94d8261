"""The report of a forecast, with each range rounded outward."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from codemode_harness.features.forecast.estimating import Forecast, Range, Spending
from codemode_harness.report import costs
from codemode_harness.report.document import Document, Facts, Headline, Notes, Table, Title, labelled
from codemode_harness.words import counted


def document(found: Forecast) -> Document:
    arms = found.modes
    size = f"{counted(found.tasks, 'task')}, {counted(found.episodes, 'episode')}"
    models = dict.fromkeys(arm.model for arm in arms.values())
    spenders = [*arms.values(), *filter(None, [found.user])]
    prices = {one.model: one.price for one in spenders if one.price}
    sign = "$" * any(price.listing for price in prices.values())
    rows = [[label, _span(arm.tokens), *_cost(arm, sign)] for label, arm in arms.items()]
    about_prices = [
        *costs.describe_prices(prices),
        *[costs.NO_PRICE] * (not all(one.cost for one in spenders)),
    ]
    limit = (
        f"This is no cap: a model that loops to --max-steps every time could use "
        f"{_rounded(found.tokens_at_step_limit, ROUND_CEILING)} tokens. --max-tokens and --max-cost are caps."
    )
    headline = f"Expect {_span(found.tokens)} tokens"
    if cost := _cost(found, sign):
        headline += f", costing {cost[0]}, or up to {cost[1]} if the server caches"
    apart = []
    if user := found.user:
        adds = f"{_span(user.tokens)} tokens, costing {_cost(user, sign)[0]}"
        apart = [f"{user.model}, which plays the user, adds {adds}."]
    return Document(
        [
            Title(f"{found.suite}: an estimate for {size}. No model was asked.", labelled("Model", models)),
            Table([["Arm", "Tokens", "Cost", "If cached, up to"], *rows]),
            Facts(labelled("Assumes", found.assumptions) + labelled("Prices", about_prices)),
            Notes(found.warnings, "caveats"),
            Headline([f"{headline}.", *apart], [limit]),
        ]
    )


def _cost(spending: Spending, sign: str) -> tuple[str, ...]:
    """The range, and its high end with caching. Priced and unpriced models have no total."""
    if (bill := spending.cost or spending.cost_at_common_prices) is None:
        return ()
    sign, basis = (sign, "") if spending.cost else ("", " at common prices")
    return _span(bill, sign) + basis, sign + _rounded(bill.high_with_caching, ROUND_CEILING)


def _span(found: Range, sign: str = "") -> str:
    """The range in words, rounded outward so that it holds the one computed."""
    return f"{sign}{_rounded(found.low, ROUND_FLOOR)} to {sign}{_rounded(found.high, ROUND_CEILING)}"


def _rounded(value: float, direction: str) -> str:
    return f"{Context(prec=2, rounding=direction).create_decimal(str(value)):,f}"
