"""The report of a forecast, with each range rounded outward."""

import textwrap
from collections.abc import Callable
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from codemode_harness.features.forecast.estimating import Forecast, Range, Spending
from codemode_harness.report import costs
from codemode_harness.report.document import Document, Facts, Headline, Table, Title, labelled
from codemode_harness.report.document.terminal import console
from codemode_harness.results.display import numbers
from codemode_harness.words import counted

_WIDTH = 100
_LABEL_WIDTH = 10


def document(found: Forecast) -> Document:
    arms = found.modes
    size = f"{counted(found.tasks, 'task')}, {counted(found.episodes, 'episode')}"
    models = dict.fromkeys(arm.model for arm in arms.values())
    spenders = [*arms.values(), *filter(None, [found.user])]
    prices = {one.model: one.price for one in spenders if one.price}
    is_common = not all(one.cost for one in spenders)
    # Beside a list price or common prices, --price is taken to be in dollars too.
    in_dollars = is_common or any(price.listing for price in prices.values())
    currency = numbers.currency("USD" if in_dollars else None)
    rows = [[label, _span(arm.tokens), *_cost(arm)] for label, arm in arms.items()]
    about_prices = [*costs.describe_prices(prices), *[costs.NO_PRICE] * is_common]
    limits = [
        f"This is no cap: a model that always loops to --max-steps could use "
        f"{_rounded(found.tokens_at_step_limit, ROUND_CEILING)} tokens.",
        "--max-tokens and --max-cost are caps.",
    ]
    said = [f"Expect {_span(found.tokens)} tokens."]
    if cost := _cost(found):
        said = [
            f"Expect this run to cost {_bill(found, currency)}.",
            f"That is for {_span(found.tokens)} tokens. With caching, the bill's high end is {cost[1]}.",
        ]
    if user := found.user:
        rows.append(["the user", _span(user.tokens), *_cost(user)])
        said.append(f"The model that plays the user adds {_bill(user, currency)}.")
    terms = {"Assumes": found.assumptions, "Prices": tuple(about_prices), "Note": found.warnings}
    title = f"{found.suite}: an estimate for {size}. No model was asked."
    return Document(
        [
            Title(title, labelled("Model", models) + labelled("User", [user.model] if user else [])),
            Table([["", "Tokens", f"Bill in {currency}", "High end, if cached"], *rows]),
            Facts(
                [line for label, texts in terms.items() for text in texts for line in _wrapped(label, text)]
            ),
            Headline(said, limits),
        ]
    )


def _wrapped(label: str, text: str) -> list[tuple[str, str]]:
    """A labelled line as several that fit, in a pipe too."""
    width = max(20, min(_WIDTH, console().width) - _LABEL_WIDTH)
    lines = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
    return [("" if place else label, line) for place, line in enumerate(lines)]


def _bill(spending: Spending, currency: str) -> str:
    return f"{_cost(spending)[0]} in {currency}" + ", at common prices" * (spending.cost is None)


def _cost(spending: Spending) -> tuple[str, ...]:
    """The range, and its high end with caching. Priced and unpriced models have no total."""
    if (bill := spending.cost or spending.cost_at_common_prices) is None:
        return ()
    return _span(bill, _money), _money(bill.high_with_caching, ROUND_CEILING)


def _money(value: float, direction: str) -> str:
    """Two significant figures, and the cents of a small sum: 1.40, not 1.4."""
    said = _rounded(value, direction)
    return said + "0" * (len(said.partition(".")[2]) == 1)


def _rounded(value: float, direction: str) -> str:
    return f"{Context(prec=2, rounding=direction).create_decimal(str(value)):,f}"


def _span(found: Range, written: Callable[[float, str], str] = _rounded) -> str:
    """The range in words, rounded outward so that it holds the one computed."""
    return f"{written(found.low, ROUND_FLOOR)} to {written(found.high, ROUND_CEILING)}"
