import json
import sys
from pathlib import Path

import pytest

import plain_gateway
from scripted_server import ScriptedServer


@pytest.fixture
def estimate(harness):
    def estimate(*flags):
        status, out, errors = harness("compare", *flags, "--estimate", "--json")
        assert status == 0, errors
        return json.loads(out)

    return estimate


def test_it_sends_no_request_calls_no_users_tool_and_leaves_no_run(estimate, suite):
    tool = 'def touch() -> int:\n    """Touch."""\n    open(__file__ + ".ran", "w").close()\n    return 20\n'
    path = suite(tool, tasks=[{"question": "How much?", "answer": 20, "plan": "n = touch()\nn"}])
    with ScriptedServer([]) as server:
        found = estimate(path, "-m", "openai/m", "--base-url", server.base_url("openai"))
    assert server.requests == [] and not Path("tools.py.ran").exists() and not Path("runs").exists()
    assert found["episodes"] == 2 and found["cost"] is None and found["cost_at_common_prices"]


def test_repeats_and_thinking_widen_it(estimate, suite):
    path = suite()
    once, thrice = (estimate(path, "--repeats", count)["tokens"] for count in (1, 3))
    assert thrice["low"] == 3 * once["low"]
    assert estimate(path, "--thinking")["tokens"]["high"] > once["high"] + 2000


def test_it_prints_a_range_its_assumptions_and_a_budget_that_is_too_small(harness, suite):
    status, out, _ = harness("compare", suite(), "--estimate", "--price", "3,15", "--max-tokens", 10)
    assert status == 0 and "Assumes" in out and out.splitlines()[-2].startswith("Expect this run to cost ")
    assert "--max-tokens will probably stop the run" in out


def test_a_conversation_costs_more_than_its_first_message(estimate, suite):
    first, whole = (estimate(suite(tasks=[{"turns": ["Hi."] * count}])) for count in (1, 5))
    assert all(whole["tokens"][end] > 2 * first["tokens"][end] for end in ("low", "high"))
    assert any("later turn" in one for one in whole["assumptions"]) and whole["user"] is None


@pytest.mark.parametrize("tokens", [20_000, 2_000_000])
def test_a_recorded_conversation_is_estimated_near_its_recorded_size(estimate, suite, tokens):
    task = {"turns": ["Hi."] * 4, "recorded": {"requests": 12, "calls": 8, "tokens": tokens}}
    found = estimate(suite(tasks=[task]), "--modes", "tools")
    assert tokens / 10 < found["tokens"]["low"] < tokens < found["tokens"]["high"]


def test_the_users_model_is_estimated_apart_and_counts_toward_a_cap(estimate, harness, suite):
    path = suite(tasks=[{"question": "Hi.", "user": "You want a refund."}])
    assert "needs a model to play them" in harness("compare", path, "--estimate")[2]
    flags = [path, "--user-model", "anthropic/u", "--price", "3,15", "--price", "anthropic/u=1,2"]
    found = estimate(*flags)
    assert found["cost"]["high"] == sum(arm["cost"]["high"] for arm in found["modes"].values())
    assert found["user"]["episodes"] == 2 and 0 < found["user"]["cost"]["high"] < found["cost"]["high"]
    out = harness("compare", *flags, "--estimate", "--max-tokens", int(found["tokens"]["high"]) + 1)[1]
    assert "The model that plays the user adds" in out and "--max-tokens may stop" in out


def test_it_fits_100_columns_where_a_model_plays_the_user(harness, suite):
    path = suite(tasks=[{"question": "Hi.", "user": "You want a refund."}])
    out = harness("compare", path, "-m", "ollama/m", "--user-model", "ollama/u", "--estimate")[1]
    assert "in US$, at common prices" in out and max(map(len, out.splitlines())) <= 100


def test_the_vendors_search_spares_the_definitions_that_its_vendor_hides(estimate, harness, suite):
    tools = "".join(f'def get_{n}() -> int:\n    """{"Word. " * 200}"""\n' for n in range(60))
    flags = [suite(tools), "--modes", "tools,hosted-search"]
    found = estimate(*flags, "-m", "anthropic/m", "-m", "openai/m")
    listed, hidden, _, described = (arm["tokens"]["low"] for arm in found["modes"].values())
    assert hidden < listed / 10 and listed * 0.8 < described < listed
    assert any("the vendor adds 300 to 700 tokens" in one for one in found["assumptions"])
    assert "ollama/m has none" in " ".join(
        harness("compare", *flags, "-m", "ollama/m", "--estimate")[2].split()
    )


@pytest.mark.slow
def test_a_gateway_may_cost_as_little_as_code_or_as_much_as_the_list(estimate):
    gateway = f"mine={sys.executable} {plain_gateway.__file__}"
    found = estimate("-m", "anthropic/m", "--tasks", 3, "--gateway", gateway)
    listed, mine = (arm["tokens"] for arm in found["modes"].values())
    assert mine["low"] < listed["low"] and listed["high"] < mine["high"]
    assert any("What `mine` does with a call is unknown" in one for one in found["assumptions"])
