"""What the requests in traces cost."""

from collections.abc import Sequence

from codemode_harness.errors import UsageError
from codemode_harness.features.traces.conversation import Tokens
from codemode_harness.models.prices import Price, parse_prices, price_by_name
from codemode_tasks.errors import choices

_UNNAMED = "unnamed"
"""The model of a request that names none."""


class Pricing:
    """Prices the traces' models, by `--price` or else by their names."""

    def __init__(self, given: Sequence[str]) -> None:
        self._given = given
        self._named = list(filter(None, (text.rpartition("=")[0] for text in given)))
        self.prices: dict[str, Price | None] = {}
        """The price of each model that has usage. None if a rate that its tokens need is unknown."""
        for text in given:
            parse_prices([text], [text.rpartition("=")[0] or _UNNAMED])  # Refuse a slip before a long read.

    def cost(self, model: str, tokens: Tokens) -> float:
        """The cost as billed, with the caching that the trace counted. It is 0 where a rate is unknown."""
        if (model := model or _UNNAMED) not in self.prices:
            stated = parse_prices(self._given, list(dict.fromkeys([model, *self.prices, *self._named])))
            self.prices[model] = stated.get(model) or price_by_name(model)
        price = self.prices[model]
        if price and price.covers_cache(tokens.cached, tokens.cache_write):
            return price.of_tokens(*tokens[:4], tokens.hour_write)
        self.prices[model] = None
        return 0

    def price(self, model: str) -> Price | None:
        """The price of a model that `cost` was asked about."""
        return self.prices.get(model or _UNNAMED)

    def check_names(self) -> None:
        for name in self._named:
            if self.prices and name not in self.prices:
                raise UsageError(
                    f"--price names {name!r}, which has no usage in the traces. {choices(name, self.prices)}"
                )
