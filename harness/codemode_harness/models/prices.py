"""What tokens cost, and how `--price` says so."""

import math
from collections.abc import Sequence

from codemode_harness.errors import UsageError
from codemode_harness.records import Record, Usage
from codemode_tasks.errors import choices

LIST_PRICE = "list"
_FORM = (
    "Write --price [MODEL=]INPUT,OUTPUT[,CACHED[,CACHE_WRITE]], per million tokens, such as 3,15,0.3; "
    f"or --price [MODEL=]{LIST_PRICE} for the vendor's own."
)


class Rates(Record):
    """Per million tokens."""

    input: float
    output: float
    cached: float | None = None
    cache_write: float | None = None


class Tier(Rates):
    above: int
    """A request with more input tokens than this pays these rates on all of its tokens."""


class Listing(Record):
    """Where a list price was found."""

    table: str
    checked: str | None
    """The latest day on which the table says that it checked a price."""
    seller: str
    model: str
    served_elsewhere: bool = False
    """The run's address wasn't the seller's, so its bill may differ."""
    has_cheaper_hours: bool = False


class Price(Rates):
    """In US dollars if it has a listing, and otherwise in the user's currency."""

    tiers: tuple[Tier, ...] = ()
    listing: Listing | None = None

    def without_caching(self, usage: Usage) -> float:
        rates = self._rates_for(usage)
        return ((usage.input_tokens or 0) * rates.input + (usage.output_tokens or 0) * rates.output) / 1e6

    def with_caching(self, usage: Usage) -> float:
        """The vendor's bill overrides a list price. Tokens that have no rate cost what input does."""
        if usage.billed is not None and self.listing:
            return usage.billed
        rates, sent, read = self._rates_for(usage), usage.input_tokens or 0, usage.cached_tokens or 0
        written = 0 if rates.cache_write is None else usage.cache_write_tokens or 0
        # Gemini writes a prefix and reads it in one request, so its counts overlap, and both are charged.
        plain = sent - read - written if read + written <= sent else max(0, sent - max(read, written))
        return (
            plain * rates.input
            + read * (rates.input if rates.cached is None else rates.cached)
            + written * (rates.cache_write or 0)
            + (usage.output_tokens or 0) * rates.output
        ) / 1e6

    def covers(self, usage: Usage) -> bool:
        """False if the cache was used and has no rate, so that `with_caching` is only a stand-in."""
        return self.cached is not None or not (usage.cached_tokens or usage.cache_write_tokens)

    def _rates_for(self, usage: Usage) -> Rates:
        return next((tier for tier in reversed(self.tiers) if (usage.input_tokens or 0) > tier.above), self)


def parse_prices(given: Sequence[str], models: Sequence[str]) -> dict[str, Price | None]:
    """By model. None stands for its vendor's list price."""
    prices: dict[str, Price | None] = {}
    for text in given:
        model, _, numbers = text.rpartition("=")
        if model and model not in models:
            raise UsageError(f"--price names {model!r}, which isn't in this run. {choices(model, models)}")
        if numbers.strip() == LIST_PRICE:
            prices |= {model: None} if model else dict.fromkeys(models) | prices
            continue
        try:
            rates = [float(number.strip().removeprefix("$")) for number in numbers.split(",")]
        except ValueError:
            rates = []
        if not 2 <= len(rates) <= 4 or not all(math.isfinite(rate) and rate >= 0 for rate in rates):
            raise UsageError(f"--price {text!r} can't be read. {_FORM}")
        if not model and len(set(models)) > 1:
            raise UsageError(f"With several models, --price must name one. {_FORM}")
        prices[model or models[0]] = Price.model_validate(dict(zip(Rates.model_fields, rates, strict=False)))
    return prices
