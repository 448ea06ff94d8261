"""What a request cost: as its vendor billed it, and also when the reply was of no use."""

import asyncio
import json
from pathlib import Path

import pytest

from codemode_harness.episode.meter import Budget, Meter
from codemode_harness.features.forecast.estimating import LOW, Route
from codemode_harness.models.protocol import Refusal, Request
from codemode_harness.records import Usage
from codemode_harness.run.folder import read_history
from codemode_harness.runtime.gate.limits import Clock
from harness.models.hosted.serving import ended, served
from harness.models.support import FIND_ORDERS, ask, question, scripted
from scripted_server import ollama_reply, openai_reply
from vendor_server import INPUT, OUTPUT, Say, VendorServer

BILLED = 0.000497
READ_AND_WRITTEN = {
    "prompt_tokens": 2168,
    "completion_tokens": 100,
    "prompt_tokens_details": {"cached_tokens": 2161, "cache_write_tokens": 2161},
    "cost": BILLED,
    "is_byok": False,
}


def with_usage(**usage):
    return lambda reply: reply | {"usage": usage}


def usage_at(vendor, **usage):
    return served(vendor, [Say("4")], ask, edit=with_usage(**usage))[0].usage


@pytest.mark.slow
def test_a_run_its_report_and_its_budget_go_by_what_openrouter_billed(compare):
    with VendorServer("openrouter", lambda _: Say("ANSWER: 20"), with_usage(**READ_AND_WRITTEN)) as server:
        summary = compare("-m", "openrouter/google/gemini-2.5-flash", "--base-url", server.address)
    assert [arm["cost"] for arm in summary["modes"].values()] == [pytest.approx(3 * BILLED)] * 2
    assert summary["comparisons"][0]["cost"]["ratio"] == pytest.approx(1)
    assert read_history(Path(summary["run"])).spent.cost == pytest.approx(len(server.requests) * BILLED)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stated", "billed"),
    [
        ({"cost": 0}, 0),
        ({"cost": 0.01, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.01}}, 0.01),
        ({"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}, 0.21),
        ({"cost": 0, "is_byok": True}, None),
        ({"cost": -1}, None),
        ({}, None),
    ],
)
def test_a_bill_includes_the_makers_own_and_is_never_guessed(stated, billed):
    usage = usage_at("openrouter", prompt_tokens=7, completion_tokens=1, **stated)
    assert usage.billed == pytest.approx(billed)


def test_a_cost_in_an_unknown_currency_is_no_bill():
    def billed(**stated):
        return scripted("openai", [openai_reply("4", **stated)], ask)[0].usage.billed

    assert (billed(cost=3), billed(cost=3, is_byok=False)) == (None, 3)


@pytest.mark.slow
def test_an_uncounted_prompt_leaves_the_output_and_the_bill():
    usage = usage_at("openrouter", prompt_tokens=0, completion_tokens=180, cost=0.00045)
    assert usage == Usage(output_tokens=180, billed=0.00045)


@pytest.mark.slow
def test_mistrals_own_count_of_cached_tokens_is_read():
    assert (
        usage_at("mistral", prompt_tokens=77, completion_tokens=1, num_cached_tokens=76).cached_tokens == 76
    )


def test_ollamas_count_of_cached_tokens_is_read():
    reply, _ = scripted("ollama", [ollama_reply("4") | {"prompt_eval_cached_count": 96}], ask)
    assert reply.usage == Usage(input_tokens=100, cached_tokens=96, output_tokens=10)


async def metered(model):
    budget = Budget()
    meter = Meter(model, steps=1, budget=budget, price=None, clock=Clock())
    [outcome] = await asyncio.gather(
        meter.complete(Request([question()], [FIND_ORDERS])), return_exceptions=True
    )
    return outcome, [request.usage.input_tokens for request in meter.requests], budget.tokens


@pytest.mark.parametrize(
    ("vendor", "reason"),
    [("google", "SAFETY"), ("anthropic", "refusal"), ("openai-responses", "content_filter")],
)
def test_a_filtered_reply_is_charged_and_logged(vendor, reason):
    (outcome, logged, charged), _ = served(vendor, [Say("and so")], metered, edit=ended(reason))
    assert (type(outcome), logged, charged) == (Refusal, [INPUT], INPUT + OUTPUT)


def test_a_filtered_reply_of_a_compatible_server_is_charged_and_logged():
    (outcome, logged, charged), _ = scripted("openai", [ended("content_filter")(openai_reply("so"))], metered)
    assert (type(outcome), logged, charged) == (Refusal, [100], 110)


def test_a_reply_that_broke_off_is_charged_and_is_no_round_trip():
    script = [ended("error")(openai_reply("and so")), openai_reply("4")]
    (reply, logged, charged), _ = scripted("openai", script, metered)
    assert (reply.message.content, logged, charged) == ("4", [100], 220)


def test_a_filtered_reply_is_not_taken_for_a_limit_that_is_too_large():
    async def twice(model):
        await ask(model)
        return await metered(model)

    thought = openai_reply("4", completion_tokens_details={"reasoning_tokens": 5})
    filtered = ended("content_filter")(openai_reply("and so"))
    (outcome, _, charged), bodies = scripted("openai", [thought, *[filtered] * 3], twice)
    assert (type(outcome), charged, "16384" in json.dumps(bodies[-1])) == (Refusal, 110, True)


@pytest.mark.slow
def test_a_model_with_no_list_price_costs_what_was_billed(compare):
    with VendorServer("openrouter", lambda _: Say("ANSWER: 20"), with_usage(**READ_AND_WRITTEN)) as server:
        summary = compare("-m", "openrouter/maker/unlisted", "--base-url", server.address)
    for arm in summary["modes"].values():
        assert (arm["cost"], arm["cost_without_caching"]) == (pytest.approx(3 * BILLED), None)


def test_an_estimate_takes_no_short_prefix_as_cached():
    requests = LOW.requests(opening=5000, question=500, route=Route(2), trips=2, least=1024)
    assert [usage.cached_tokens for usage in requests] == [0, 1100]
