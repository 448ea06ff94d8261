"""Money in a report: each arm's bill, and the prices and assumptions behind it."""

from collections.abc import Container, Iterator, Mapping, Sequence

from codemode_harness.models.prices import Price, Rates
from codemode_harness.report.content import Report
from codemode_harness.report.document import Rows
from codemode_harness.results import wording
from codemode_harness.results.billing import CACHE_READ, CACHE_WRITE, COMMON_PRICE
from codemode_harness.results.display import numbers
from codemode_harness.results.summary import ArmSummary, Comparison, Money, Summary, WhatIf

_ONLY_BILLED = (
    "The cost is what OpenRouter billed. That without caching is unknown, for lack of a list price."
)
_WARM_CACHE = (
    "No user paused between turns, so no cache could expire. Long pauses bring the cost nearer to that "
    "without caching."
)


def money(one: Comparison) -> Comparison | WhatIf:
    """The comparison's own ratios of cost or, where those lack something, the assumed ones."""
    return one.what_if or one


def has_both(found: Money) -> bool:
    """Whether the ratios with and without caching are both known. A price of zero can leave one out."""
    return bool(found.cost.of_totals and found.cost_without_caching.of_totals)


def basis(assumes: Sequence[str]) -> str:
    """A few words to follow an assumed figure."""
    if "prices" in assumes:
        return " at common prices"
    return " (caching assumed)" if assumes else ""


def basis_of(one: Comparison) -> str:
    return basis(one.what_if.assumes if one.what_if else ())


def bills(summary: Summary) -> Rows:
    """Each arm's bill for 1,000 tasks and for 1,000 right answers, with caching and without."""
    if (pricing := summary.pricing) is None:
        return [["Bill"]]

    def cell(arm: ArmSummary, is_cached: bool, count: int | None) -> str:
        if count == 0:
            return "-"
        if (found := arm.bill_per_thousand) is None or count is None:
            return wording.UNKNOWN
        if (value := found.value if is_cached else found.without_caching) is None:
            return wording.UNKNOWN
        return "at least " * found.is_at_least + numbers.money(value * (arm.episodes / count))

    arms = summary.modes.values()
    counts: dict[str, list[int | None]] = {"1,000 tasks": [arm.episodes for arm in arms]}
    if any(arm.correct for arm in arms):
        counts["1,000 right answers"] = [arm.correct for arm in arms]
    rows = [
        [name, *(cell(arm, is_cached, count) for arm, count in zip(arms, each, strict=True))]
        for what, each in counts.items()
        for name, is_cached in ((what, True), ("  without caching", False))
    ]
    return [[f"Bill in {numbers.currency(pricing.currency)}{basis(pricing.assumes)}", *summary.modes], *rows]


def findings(report: Report) -> list[str]:
    """A paragraph on how much of a saving is only shorter definitions, and one on the prices."""
    summary = report.summary
    priced = [one for one in report.contests if has_both(money(one))]
    shorter = [said for one in priced for said in _definitions(one)]
    if summary.ranking and len(priced) > 1:
        shorter = [*_definitions_of_many(priced, summary)]
    assumes = {name for one in summary.comparisons if one.what_if for name in one.what_if.assumes}
    notes = price_notes(summary.modes, {*assumes, *summary.pricing.assumes} if summary.pricing else assumes)
    if any(arm.cost and not arm.price for arm in summary.modes.values()):
        notes.append(_ONLY_BILLED)
    if priced and any(len(pair.episodes[priced[0].a].turns) > 1 for pair in report.pairs):
        notes.append(_WARM_CACHE)
    return [" ".join(sentences) for sentences in (shorter, notes) if sentences]


def of_the_traffic(summary: Summary) -> list[str]:
    """What each rival would do to production's bill, and then what a reader must know of that."""
    if (bill := summary.bill) is None:
        return []
    return [*filter(None, [*(change.finding for change in bill.changes), " ".join(bill.notes)])]


def _definitions(one: Comparison) -> Iterator[str]:
    if (share := one.definitions_share) is None or one.tokens.of_totals is None:
        return
    less, more = (one.b, one.a) if one.tokens.of_totals < 1 else (one.a, one.b)
    saving = f"of the tokens that {less} saves over {more}"
    if share < 0.005:
        yield f"Shorter definitions explain none {saving}."
    else:
        part = "all" if share > 0.995 else f"{share:.0%}"
        yield f"Shorter definitions alone explain {part} {saving}, and those need no sandbox."


def _definitions_of_many(priced: Sequence[Comparison], summary: Summary) -> Iterator[str]:
    shares = [
        f"{one.definitions_share:.0%} for {one.b}" + f" against {one.a}" * (one.a != priced[0].a)
        for one in priced
        if (one.definitions_share or 0) >= 0.005 and (one.tokens.of_totals or 1) < 1
        if summary.modes[one.b].code_runs_in != "nowhere"
    ]
    if said := wording.listed(shares):
        yield f"Shorter definitions, which need no sandbox, explain this share of the tokens saved: {said}."


def price_notes(arms: Mapping[str, ArmSummary], assumes: Container[str]) -> list[str]:
    prices = {arm.model: arm.price for arm in arms.values() if arm.price}
    said = [*describe_prices(prices), *dict.fromkeys(_bill_notes(prices))]
    if "prices" in assumes:
        said.append(NO_PRICE)
    if "cached_price" in assumes:
        said.append(
            f"Cached input is taken to cost {CACHE_READ:g} times plain input, "
            f"and writing the cache {CACHE_WRITE:g} times."
        )
    if "cached_tokens" in assumes:
        said.append(
            "No cached tokens were counted, so each request's repeated start is taken as cached, "
            "if it is long enough for the model to cache."
        )
    return said


def _bill_notes(prices: Mapping[str, Price]) -> Iterator[str]:
    for model, price in prices.items():
        if price.listing and price.listing.seller == "OpenRouter":
            yield "The cost with caching is what OpenRouter billed, wherever the log has the bill."
        elif model.startswith("openrouter/") and not price.listing:
            yield "--price stands in place of what OpenRouter billed."


def describe_prices(prices: Mapping[str, Price]) -> Iterator[str]:
    for model, price in prices.items():
        rates = f"{_rates(price, '$' * bool(price.listing))} per million tokens"
        if (listing := price.listing) is None:
            yield f"{model} is priced by --price: {rates}."
            continue
        tiers = f", and more in a request above {price.tiers[0].above:,}" if price.tiers else ""
        checked = f", last checked {listing.checked}" if listing.checked else ""
        yield (
            f"{model} is priced as {listing.seller}'s {listing.model} ({listing.table}{checked}): "
            f"{rates}{tiers}."
            + " Those are its peak rates, and some hours cost less." * listing.has_cheaper_hours
            + " It was served at another address, which may charge otherwise." * listing.served_elsewhere
        )
    if len({bool(price.listing) for price in prices.values()}) > 1:
        yield "--price is taken to be in US dollars, as list prices are."


def _rates(rates: Rates, sign: str = "") -> str:
    named = {
        "input": rates.input,
        "output": rates.output,
        "cached": rates.cached,
        "cache write": rates.cache_write,
    }
    return ", ".join(f"{name} {sign}{rate:g}" for name, rate in named.items() if rate is not None)


NO_PRICE = (
    f"No price is known, and common prices are {_rates(COMMON_PRICE)} per million tokens. "
    "Give yours with --price, or the vendor's with --price list."
)


def amount(value: float, price: Price | None) -> str:
    """A sum of money at that price. Only a list price is known to be in dollars."""
    return wording.amount(value, in_dollars=bool(price and price.listing))
