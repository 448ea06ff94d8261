"""List prices. No request is made here: an address is only looked up in the table."""

from datetime import UTC, datetime

import genai_prices
import pytest
from genai_prices.data import providers

from codemode_harness.errors import UsageError
from codemode_harness.features.traces.conversation import Tokens
from codemode_harness.features.traces.pricing import Pricing
from codemode_harness.models.prices import Price, Purchase, run_prices
from codemode_harness.records import Usage

DAY = datetime(2026, 12, 1, 12, tzinfo=UTC)
LOOPBACK = Purchase(["http://127.0.0.1:9/v1"])


def price_of(model, *given, bought=None):
    return run_prices(given, {model: bought or Purchase(day=DAY)}).get(model)


@pytest.mark.parametrize("vendor", ["openai", "anthropic", "google", "mistral", "groq"])
@pytest.mark.parametrize("size", [10_000, 200_000, 200_001, 300_000])
def test_a_request_costs_what_the_tables_own_calculator_says(vendor, size):
    (seller,) = (one for one in providers if one.id == vendor)
    written = 1000 * (vendor == "anthropic")
    ours = Usage(input_tokens=size, cached_tokens=4000, cache_write_tokens=written, output_tokens=500)
    theirs = genai_prices.Usage(
        input_tokens=size, cache_read_tokens=4000, cache_write_tokens=written, output_tokens=500
    )
    priced = {one.id: price for one in seller.models if (price := price_of(f"{vendor}/{one.id}"))}
    assert len(priced) > 5
    for name, price in priced.items():
        bill = genai_prices.calc_price(theirs, name, provider_id=vendor, genai_request_timestamp=DAY)
        assert price.with_caching(ours) == pytest.approx(float(bill.total_price)), name


def test_a_given_price_overrides_the_table():
    assert price_of("openai/gpt-4o").listing.model == "gpt-4o"
    given = price_of("openai/gpt-4o", "1,2")
    assert (given.input, given.output, given.listing) == (1, 2, None)


@pytest.mark.parametrize("model", ["openai/no-such-model", "ollama/gpt-4o", "local/x.gguf", "reference"])
def test_a_model_that_no_vendor_sells_has_no_price(model):
    assert price_of(model) is None


def test_a_server_that_borrows_a_name_is_priced_only_on_request():
    assert price_of("openai/gpt-4o", bought=LOOPBACK) is None
    assert price_of("openai/gpt-4o", "list", bought=LOOPBACK).listing.served_elsewhere


def test_asking_for_a_price_that_the_table_lacks_says_how_to_give_one():
    with pytest.raises(UsageError, match="--price openai/no-such-model=3,15"):
        price_of("openai/no-such-model", "list")


def test_a_list_price_with_no_cached_rate_has_none():
    (groq,) = (one for one in providers if one.id == "groq")
    prices = {one.id: price_of(f"groq/{one.id}") for one in groq.models}
    unlisted = [
        one.id for one in groq.models if one.get_prices(DAY).cache_read_mtok is None and prices[one.id]
    ]
    assert {prices[name].cached for name in unlisted} == {None}


@pytest.mark.parametrize(
    ("cached", "written", "write_rate", "cost"),
    [(2161, 2161, 0.25 / 3, 497.0133), (2161, 2161, None, 316.93), (30_000, 0, None, 1150)],
)
def test_cache_counts_that_exceed_the_input_never_make_a_cost_negative(cached, written, write_rate, cost):
    price = Price(input=0.3, output=2.5, cached=0.03, cache_write=write_rate)
    usage = Usage(input_tokens=2168, cached_tokens=cached, cache_write_tokens=written, output_tokens=100)
    assert price.with_caching(usage) * 1e6 == pytest.approx(cost)


def test_a_bill_overrides_a_list_price_and_not_the_users_own():
    usage = Usage(input_tokens=1_000_000, output_tokens=0, billed=0.5)
    assert price_of("openai/gpt-4o").with_caching(usage) == 0.5
    assert price_of("openai/gpt-4o", "7,9").with_caching(usage) == 7


def test_a_traces_cached_tokens_have_no_cost_without_a_cached_rate():
    pricing = Pricing(["3,15"])
    assert pricing.cost("m", Tokens(1_000_000, 0)) == 3
    pricing.cost("m", Tokens(1000, 0, cached=900))
    assert pricing.prices == {"m": None}


def test_what_is_cached_for_an_hour_costs_twice_the_rate_of_input():
    price = Price(input=3, output=15, cached=0.3, cache_write=3.75)
    usage = Usage(input_tokens=1_000_000, cache_write_tokens=1_000_000, hour_write_tokens=400_000)
    assert price.with_caching(usage) == pytest.approx(0.6 * 3.75 + 0.4 * 6)
