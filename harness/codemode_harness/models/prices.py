"""What tokens cost: by `--price`, or by the list that `genai-prices` ships. Nothing is fetched."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from codemode_harness.errors import UsageError
from codemode_harness.records import Record, Usage
from codemode_tasks.errors import choices

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice, Provider

LIST_PRICE = "list"
_FORM = (
    "Write --price [MODEL=]INPUT,OUTPUT[,CACHED[,CACHE_WRITE]], per million tokens, such as 3,15,0.3; "
    f"or --price [MODEL=]{LIST_PRICE} for the vendor's own."
)
HOUR_WRITE = 2
"""What it costs to cache a token for an hour, in rates of input. Every vendor in the table charges this."""
_PACKAGE = "genai-prices"
_SELLERS = {
    **{name: name for name in ("anthropic", "azure", "deepseek", "google", "groq", "mistral", "openrouter")},
    "openai": "openai",
    "openai-responses": "openai",
    "azure-responses": "azure",
    "bedrock": "aws",
}
"""The table's name for the vendor of each provider."""
_OFTEN_SELF_HOSTED = re.compile(r"openai/|.*/(gpt-oss|gemma)")
"""Names that may be anyone's own server at an unknown address. For other names it is a gateway."""
_RATES = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
}
_OTHER_CHARGES = ("requests_kcount", "output_reasoning_mtok", "output_citation_mtok")
_CHECKED = re.compile(r"\b(?:checked|verified)\b[^.;]{0,60}?(\d{4}-\d\d-\d\d)", re.IGNORECASE)
_LEAST_CACHED = {
    r"claude-(opus-4[.-][56]|haiku-4[.-]5)\b|gemini-.*pro": 4096,
    r"claude-(opus-4[.-]7|3([.-]5)?-haiku)\b": 2048,
    r"claude-(opus|fable|mythos)-5\b": 512,
}


class Rates(Record):
    """What a million tokens of each kind cost."""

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
    """A model's rates: in US dollars if it has a listing, and otherwise in the user's currency."""

    tiers: tuple[Tier, ...] = ()
    listing: Listing | None = None

    def without_caching(self, usage: Usage) -> float:
        rates = self._rates_for(usage.input_tokens or 0)
        return ((usage.input_tokens or 0) * rates.input + (usage.output_tokens or 0) * rates.output) / 1e6

    def with_caching(self, usage: Usage) -> float:
        """What a request cost. The vendor's bill overrides a list price. A missing rate is that of input."""
        if usage.billed is not None and self.listing:
            return usage.billed
        counts = (usage.input_tokens, usage.output_tokens, usage.cached_tokens, usage.cache_write_tokens)
        return self.of_tokens(*(count or 0 for count in (*counts, usage.hour_write_tokens)))

    def of_tokens(self, sent: int, output: int, read: int, written: int, for_an_hour: int = 0) -> float:
        """What these cost. `read` and `written` are the cache's part of `sent`."""
        rates = self._rates_for(sent)
        if rates.cache_write is None:
            written = for_an_hour
        # Gemini writes a prefix and reads it in one request, so its counts overlap, and both are charged.
        plain = sent - read - written if read + written <= sent else max(0, sent - max(read, written))
        return (
            plain * rates.input
            + read * (rates.input if rates.cached is None else rates.cached)
            + (written - for_an_hour) * (rates.cache_write or 0)
            + for_an_hour * HOUR_WRITE * rates.input
            + output * rates.output
        ) / 1e6

    def covers(self, usage: Usage) -> bool:
        """Whether there is a rate for any cached tokens, without which `with_caching` is only a stand-in."""
        return self.covers_cache(usage.cached_tokens, usage.cache_write_tokens)

    def covers_cache(self, read: int | None, written: int | None) -> bool:
        return self.cached is not None or not (read or written)

    def _rates_for(self, sent: int) -> Rates:
        for tier in reversed(self.tiers):
            if sent > tier.above:
                return tier
        return self


def parse_prices(given: Sequence[str], models: Sequence[str]) -> dict[str, Price | None]:
    """The `--price` flags by model. None stands for its vendor's list price."""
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


@dataclass(frozen=True)
class Purchase:
    """What decides a model's list price, beside its name."""

    addresses: Sequence[str] = ()
    options: Mapping[str, Any] = field(default_factory=dict)
    """The `--option`s, of which some, such as `service_tier`, have rates of their own."""
    day: datetime = field(default_factory=lambda: datetime.now(UTC))


def run_prices(given: Sequence[str], models: Mapping[str, Purchase]) -> dict[str, Price]:
    """Each model's price, where it has one: from `--price`, or else from the table."""
    stated = stated_prices(given, models)
    found = {name: stated.get(name) or _usual_price(name, bought) for name, bought in models.items()}
    return {name: price for name, price in found.items() if price}


def stated_prices(given: Sequence[str], models: Mapping[str, Purchase]) -> dict[str, Price]:
    """The prices that `--price` gives or asks for."""
    return {
        name: price or _asked_for(name, models[name])
        for name, price in parse_prices(given, list(models)).items()
    }


def price_by_name(name: str) -> Price | None:
    """The list price for a name as a trace has it, which seldom says who served the model."""
    if name.partition("/")[0] in _SELLERS:
        return _listed(name, None, Purchase())
    name = name.removeprefix("models/")
    if "/" in name or _OFTEN_SELF_HOSTED.match(f"/{name}"):
        return None
    makers = (one.id for one in _sellers() if one.model_match and one.model_match.is_match(name.lower()))
    return _listed(f"{next(makers, '')}/{name}", None, Purchase())


def listed_window(model: str) -> int | None:
    """The context window that the table gives a vendor's model."""
    prefix, _, name = model.partition("/")
    seller = next((one for one in _sellers() if one.id == _SELLERS.get(prefix)), None)
    entry = seller.find_model(name, all_providers=_sellers()) if seller else None
    return entry.context_window if entry else None


def _usual_price(model: str, bought: Purchase) -> Price | None:
    if (vendor := _SELLERS.get(model.partition("/")[0])) is None:
        return None
    urls: Sequence[str | None] = bought.addresses or [os.environ.get(f"{vendor.upper()}_BASE_URL")]
    if _OFTEN_SELF_HOSTED.match(model) and any(url and not _seller_at(url) for url in urls):
        return None
    first, *others = (_listed(model, url, bought) for url in urls)
    return first if all(other == first for other in others) else None


def _asked_for(model: str, bought: Purchase) -> Price:
    if price := _listed(model, next(iter(bought.addresses), None), bought):
        return price
    raise UsageError(
        f"{_PACKAGE} {version(_PACKAGE)} has no price by the token for {model}. "
        f"Give its rates, as in --price {model}=3,15,0.3, or upgrade {_PACKAGE}."
    )


def _sellers() -> "list[Provider]":
    from genai_prices.data import providers  # It is slow to load, and most local runs never need it.

    return providers


def _seller_at(url: str) -> "Provider | None":
    if not url.startswith("https://"):
        return None
    return next((seller for seller in _sellers() if re.match(seller.api_pattern, url)), None)


def _listed(model: str, url: str | None, bought: Purchase) -> Price | None:
    """The price of whoever sells at that address or, if the table knows no one there, of the vendor."""
    prefix, _, name = model.partition("/")
    at_the_address = _seller_at(url) if url else None
    seller = at_the_address or next((one for one in _sellers() if one.id == _SELLERS.get(prefix)), None)
    if seller is None or (entry := seller.find_model(name, all_providers=_sellers())) is None:
        return None
    terms = {key: value for key, value in bought.options.items() if isinstance(value, str)}
    hourly = [entry.get_prices(bought.day.replace(hour=hour), terms) for hour in range(24)]
    # One rate serves the whole run, so that the clock favours no arm. The highest keeps --max-cost a cap.
    peak = max(hourly, key=lambda listed: _rate_above(listed.output_mtok or 0, -1))
    listing = Listing(
        table=f"{_PACKAGE} {version(_PACKAGE)}",
        checked=_last_checked(),
        seller=seller.name,
        model=entry.id,
        served_elsewhere=bool(url and not at_the_address),
        has_cheaper_hours=any(listed != peak for listed in hourly),
    )
    return _as_price(peak, listing)


def _as_price(listed: "ModelPrice", listing: Listing) -> Price | None:
    """The table's rates as a `Price`, which goes into the log so that a later table changes no report."""
    rates = {ours: rate for ours, key in _RATES.items() if (rate := getattr(listed, key)) is not None}
    if not {"input", "output"} <= rates.keys() or any(getattr(listed, key) for key in _OTHER_CHARGES):
        return None

    def above(tokens: int) -> dict[str, Any]:
        return {name: _rate_above(rate, tokens) for name, rate in rates.items()}

    starts = sorted({tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ())})
    return Price(
        **above(-1), tiers=tuple(Tier(above=start, **above(start)) for start in starts), listing=listing
    )


def _rate_above(rate: Any, tokens: int) -> float:
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= tokens]
    return float(reached[-1] if reached else getattr(rate, "base", rate))


@cache
def _last_checked() -> str | None:
    """The latest day on which the table's notes say that a price was checked. It has no date of its own."""
    notes = [seller.price_comments for seller in _sellers()]
    notes += [model.price_comments for seller in _sellers() for model in seller.models]
    return max((day for note in notes for day in _CHECKED.findall(note or "")), default=None)


def least_cached_tokens(model: str) -> int:
    """The shortest prefix, in tokens, that the model's vendor caches."""
    return next((tokens for name, tokens in _LEAST_CACHED.items() if re.search(name, model.lower())), 1024)
