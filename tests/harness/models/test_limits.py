"""A vendor's limits are named before any request is sent."""

import json

import pytest

from codemode_harness.models.protocol import ModelOptions
from codemode_harness.models.tool_limits import breaches
from codemode_harness.records import ToolDefinition
from scripted_server import ScriptedServer, error, openai_reply

TEXT = {"type": "string"}
STRICT = {"strict_tools": True}


@pytest.fixture(autouse=True)
def no_keys_or_addresses(monkeypatch):
    for name in ("OPENAI_BASE_URL", "OPENAI_API_KEY", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"):
        monkeypatch.delenv(name, raising=False)


def tools(count, parameter=TEXT, required=("x",)):
    parameters = {"type": "object", "properties": {"x": parameter}, "required": list(required)}
    return [
        ToolDefinition(name=f"t{number}", description="", parameters=parameters) for number in range(count)
    ]


def found(model, offered, feature=None, **options):
    return [(one.what, one.is_certain) for one in breaches(model, ModelOptions(**options), offered, feature)]


@pytest.mark.parametrize(
    ("model", "most", "options", "is_certain"),
    [
        ("openai/gpt", 128, {}, False),
        ("azure-responses/gpt", 128, {}, False),
        ("openai/gpt", 128, {"base_url": "http://localhost:8000/v1"}, False),
        ("openai/llama", 128, {"base_url": "https://api.groq.com/openai/v1"}, True),
        ("openrouter/openai/gpt", 128, {}, False),
        ("google/gemini", 512, {}, True),
        ("anthropic/claude", 20, STRICT, True),
        ("anthropic/claude", 20, STRICT | {"feature": "search"}, True),
        ("anthropic/claude", 10_000, {"feature": "search"}, True),
        ("openai/gpt", 128, {"feature": "code"}, False),
    ],
)
def test_the_most_tools_that_a_vendor_takes(model, most, options, is_certain):
    assert found(model, tools(most), **options) == []
    [(what, certain)] = found(model, tools(most + 1), **options)
    assert (what.split()[0], what.partition("at most ")[2].split()[0]) == (f"{most + 1:,}", f"{most:,}")
    assert certain == is_certain


def test_limits_on_a_list_that_deferred_or_programmatic_tools_escape():
    assert found("openai/gpt", tools(600), "search") == []
    assert found("anthropic/claude", tools(21, {"type": "object"}), "code", **STRICT) == []


@pytest.mark.parametrize("model", ["anthropic/claude", "ollama/qwen", "local/smol", "reference"])
def test_other_models_take_any_number(model):
    assert found(model, tools(600)) == []


@pytest.mark.parametrize(
    ("model", "offered", "words"),
    [
        (
            "anthropic/claude",
            tools(17, {"type": ["string", "null"]}),
            "17 strict parameters of several types",
        ),
        ("anthropic/claude", tools(13, {"type": "object", "properties": {"y": TEXT}}, ()), "26 optional"),
        ("openai/gpt", tools(1, {"enum": list(range(1001))}), "1,001 enum values"),
        ("openai/gpt", tools(1, {"type": "object"}), "t0 as a strict tool"),
    ],
)
def test_limits_on_strict_schemas(model, offered, words):
    [(what, _)] = found(model, offered, **STRICT)
    assert words in what
    assert found(model, offered) == []


def test_check_names_the_limit_that_a_sweep_would_pass_and_needs_no_key(harness):
    status, out, _ = harness("check", "-m", "groq/gpt", "--vary", "tools=20,130", "--json")
    [warning] = [one for one in json.loads(out)["warnings"] if "128" in one]
    assert status == 0
    assert warning.startswith("`sweep` would refuse this. `tools` sends groq/gpt 130 tools")
    assert "`code`" not in warning


@pytest.mark.slow
def test_a_sure_limit_stops_a_run_before_it_starts(harness, suite):
    source = suite(python="".join(f"def f{number}() -> int: ...\n" for number in range(21)))
    status, _, errors = harness("compare", source, "-m", "anthropic/claude", "--strict-tools")
    assert (status, "takes at most 20" in " ".join(errors.split())) == (2, True)


@pytest.mark.slow
def test_a_sweep_tries_its_largest_point_first_where_a_limit_may_apply(harness):
    def answer(body):
        too_many = len(body.get("tools", ())) > 128
        return error(400, "Invalid 'tools': array too long.") if too_many else openai_reply("4")

    with ScriptedServer(answer) as server:
        flags = ["-m", "openai/gpt", "--base-url", server.base_url("openai"), "--tasks", 1]
        status, _, errors = harness("sweep", "--vary", "tools=20,130", *flags)
    assert status != 0
    assert "may have the same limit" in " ".join(errors.split())
    assert {len(body["tools"]) for body in server.bodies if "tools" in body} == {130}
