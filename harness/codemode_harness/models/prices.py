"""What tokens cost. Prices come from the user alone."""

import math
from collections.abc import Sequence

from codemode_harness.errors import UsageError
from codemode_harness.records import Record, Usage
from codemode_tasks.errors import choices

_FORM = "Write --price [MODEL=]INPUT,OUTPUT[,CACHED[,CACHE_WRITE]], per million tokens, such as 3,15,0.3."


class Price(Record):
    """Per million tokens, in the user's currency."""

    input: float
    output: float
    cached: float | None = None
    cache_write: float | None = None

    def without_caching(self, usage: Usage) -> float:
        return ((usage.input_tokens or 0) * self.input + (usage.output_tokens or 0) * self.output) / 1e6

    def with_caching(self, usage: Usage) -> float:
        """Tokens that have no price of their own cost what input does."""
        special = ((usage.cached_tokens, self.cached), (usage.cache_write_tokens, self.cache_write))
        change = sum((tokens or 0) * (rate - self.input) for tokens, rate in special if rate is not None)
        return self.without_caching(usage) + change / 1e6


def parse_prices(given: Sequence[str], models: Sequence[str]) -> dict[str, Price]:
    prices = {}
    for text in given:
        model, _, numbers = text.rpartition("=")
        try:
            rates = [float(number.strip().removeprefix("$")) for number in numbers.split(",")]
        except ValueError:
            rates = []
        if not 2 <= len(rates) <= 4 or not all(math.isfinite(rate) and rate >= 0 for rate in rates):
            raise UsageError(f"--price {text!r} can't be read. {_FORM}")
        if not model and len(set(models)) > 1:
            raise UsageError(f"With several models, --price must name one. {_FORM}")
        if model and model not in models:
            raise UsageError(f"--price names {model!r}, which isn't in this run. {choices(model, models)}")
        prices[model or models[0]] = Price(**dict(zip(Price.model_fields, rates, strict=False)))
    return prices
