"""The report says what was sent, and names whatever the library dropped or changed."""

import json
from dataclasses import replace

import pytest

from codemode_harness.errors import DeadEnd, UsageError
from codemode_harness.models import check_model, providers
from codemode_harness.models.hosted import vendors
from codemode_harness.models.protocol import ModelOptions, Request
from codemode_harness.records import Message, ToolDefinition
from harness.models.hosted.serving import ended, every_vendor, served
from harness.models.support import FIND_ORDERS, ask, ask_then_describe, question, system, using
from scripted_server import error
from vendor_server import Say, VendorServer

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
PLAIN = ToolDefinition(name="now", description="The time.", parameters={"type": "object", "properties": {}})


def described(vendor, tools=(PLAIN,), stop=(), script=lambda _: Say("4"), **options):
    async def act(model):
        for _ in range(2):
            await model.complete(Request([question()], tools, stop))
        return model.info

    info, server = served(vendor, script, act, **options)
    return info, server.bodies[-1]


@every_vendor
def test_an_option_goes_into_the_body_and_the_report(vendor):
    info, body = described(vendor, provider_options={"metadata": {"team": "a", "api_key": "hunter2"}})
    assert body["metadata"] == {"team": "a", "api_key": "hunter2"}
    assert (info.sampling["metadata"]["team"], "hunter2" in str(info)) == ("a", False)


@every_vendor
def test_there_is_room_to_think_unless_a_limit_is_given(vendor):
    assert 16384 in described(vendor)[0].sampling.values()
    assert 900 in described(vendor, max_output_tokens=900)[0].sampling.values()


@pytest.mark.parametrize(
    ("vendor", "option"),
    [
        *((vendor, "max_output_tokens") for vendor in ("openai-responses", "azure-responses")),
        *(
            (vendor, "max_tokens")
            for vendor in ("anthropic", "azure", "openrouter", "deepseek", "mistral", "groq")
        ),
    ],
)
def test_an_apis_own_option_for_the_limit_sets_it(vendor, option):
    sampling = described(vendor, provider_options={option: 900})[0].sampling
    assert (900 in sampling.values(), 16384 in sampling.values()) == (True, False)


@pytest.mark.parametrize(
    ("vendor", "name", "reason"),
    [
        ("anthropic", "m", "max_tokens"),
        ("google", "gemini-3.5-flash-lite", "MAX_TOKENS"),
        ("bedrock", "m", "max_tokens"),
    ],
)
def test_a_model_that_proves_to_think_is_asked_again_with_room(vendor, name, reason):
    def cut_the_first(reply):
        return ended(reason)(reply) if next(cuts) else reply

    async def act(model):
        return await ask(model), model.info

    cuts = iter([True, False])
    (reply, info), server = served(
        vendor, [Say(), Say("4")], act, edit=cut_the_first, name=name, temperature=None
    )
    assert ["16384" in json.dumps(body) for body in server.bodies] == [False, True]
    assert (reply.message.content, 16384 in info.sampling.values()) == ("4", True)


def test_a_limit_that_the_library_lowers_is_named():
    info, body = described("anthropic", max_output_tokens=900_000, temperature=None)
    assert info.notes == (
        f"pydantic-ai changed `max_tokens` from 900,000 to {body['max_tokens']:,} for this model.",
    )


@pytest.mark.parametrize("vendor", ["openai-responses", "anthropic", "bedrock"])
def test_a_dropped_temperature_is_named_once_and_not_claimed(vendor):
    info, _ = described(vendor)
    assert "temperature" not in info.sampling
    assert info.notes == (
        "pydantic-ai left out `temperature` for this model, so sampling was the provider's default.",
    )


@pytest.mark.parametrize(
    ("provider", "keys", "fix"),
    [
        ("openai-responses", "reasoning_effort verbosity response_format seed prediction stop", "reasoning="),
        ("openai-responses", "max_tokens max_completion_tokens", "--max-output-tokens"),
        ("azure-responses", "max_tokens", "--max-output-tokens"),
        ("google", "top_p temperature reasoning_effort stop", "generationConfig="),
        ("google", "max_tokens max_output_tokens", "--max-output-tokens"),
        ("bedrock", "top_p temperature reasoning_effort stop", "inferenceConfig="),
        ("bedrock", "max_tokens", "--max-output-tokens"),
        ("anthropic", "stop", "stop_sequences="),
        ("groq", "stop_sequences", "stop="),
    ],
)
def test_an_option_of_another_api_is_refused_with_the_fix(provider, keys, fix):
    for key in keys.split():
        with pytest.raises(UsageError, match=f"takes no --option {key}. .*{fix}"):
            check_model(f"{provider}/m", ModelOptions(provider_options={key: 1}))


@pytest.mark.slow
def test_the_options_of_responses_are_sent_beside_ours():
    options = {
        "reasoning": {"effort": "low"},
        "max_output_tokens": 700,
        "text": {"verbosity": "low", "format": {"type": "json_schema", "name": "a", "schema": {}}},
        "tool_choice": {"type": "function", "name": "now"},
        "service_tier": "flex",
        "store": True,
    }
    info, body = described("openai-responses", provider_options=options | {"top_p": 0.5})
    assert body.pop("reasoning")["effort"] == options.pop("reasoning")["effort"]
    assert options.items() <= body.items()
    assert ("top_p" in body, sum("`top_p`" in note for note in info.notes)) == (False, 1)


@pytest.mark.slow
def test_the_options_of_gemini_are_sent_beside_ours_and_shown():
    config = {"topP": 0.5, "topK": 3, "thinkingConfig": {"thinkingLevel": "low"}, "stopSequences": ["END"]}
    info, body = described(
        "google", name="gemini-3-flash-preview", provider_options={"generationConfig": config}
    )
    assert (config | {"temperature": 0}).items() <= body["generationConfig"].items()
    assert config.items() <= info.sampling.items()


@pytest.mark.slow
def test_a_temperature_that_a_newer_gemini_ignores_is_named_and_not_claimed():
    info, body = described("google", name="gemini-3.8-flash")
    assert "temperature" not in {*body["generationConfig"], *info.sampling}
    assert sum("`temperature`" in note for note in info.notes) == 1


@pytest.mark.slow
def test_openai_is_told_not_to_store_the_conversation():
    assert described("openai-responses")[1]["store"] is False


@every_vendor
def test_stop_texts_are_sent_or_their_loss_is_named(vendor):
    info, body = described(vendor, stop=["\nOutput:"])
    is_sent = "Output:" in json.dumps(body)
    assert is_sent != any("no stop texts" in note for note in info.notes)
    assert (is_sent, "Output:" in str(info.sampling)) == ("responses" not in vendor, False)


@pytest.mark.slow
def test_a_model_that_refuses_stop_texts_goes_on_without():
    def answer(body):
        return error(400, "Unsupported parameter: 'stop'") if "stop" in body else Say("4")

    info, body = described("deepseek", stop=["Output:"], script=answer)
    assert ("stop" in body, info.sampling["temperature"]) == (False, 0)


@pytest.mark.parametrize(
    ("vendor", "name", "on", "sent"),
    [
        ("openai-responses", "gpt-6.2-sol", True, '"effort": "medium"'),
        ("openai-responses", "gpt-6-luna", False, '"effort": "none"'),
        ("azure", "my-deployment", True, '"reasoning_effort": "medium"'),
        ("anthropic", "claude-opus-5-5", True, '"adaptive"'),
        ("anthropic", "other", False, '"disabled"'),
        ("google", "gemini-3.8-flash", True, "thinkingConfig"),
        ("deepseek", "deepseek-v4-pro", False, '"none"'),
    ],
)
def test_thinking_is_asked_for_in_each_vendors_words(vendor, name, on, sent):
    assert sent in json.dumps(described(vendor, name=name, thinking=on, temperature=None)[0].sampling)


@pytest.mark.parametrize(
    ("vendor", "on", "said"),
    [("anthropic", False, "can't turn thinking off"), ("groq", True, "left out `thinking`")],
)
def test_thinking_that_can_not_be_had_as_asked_is_named(vendor, on, said):
    info, _ = described(vendor, thinking=on, temperature=None)
    assert said in info.notes[0]
    assert info.sampling["max_tokens"] == 16384


@pytest.mark.slow
def test_a_changed_schema_is_named_once_and_keeps_its_descriptions():
    info, body = described("groq", tools=[PLAIN, FIND_ORDERS])
    [note] = [note for note in info.notes if "schema" in note]
    assert "changed the schema of find_orders (removed `$defs`, `$ref`" in note
    where = body["tools"][1]["function"]["parameters"]["properties"]["where"]
    assert where["description"].startswith("The filter. Say")


@every_vendor
def test_strict_tools_are_sent_or_their_loss_is_named(vendor):
    info, body = described(vendor, tools=[FIND_ORDERS], strict_tools=True)
    is_sent = '"strict": true' in json.dumps(body) or "VALIDATED" in json.dumps(body)
    assert is_sent != any("had no effect" in note for note in info.notes)
    assert is_sent or vendor not in ("openai-responses", "anthropic", "azure")


@pytest.mark.slow
def test_strict_nulls_for_left_out_arguments_do_not_reach_the_tool():
    written = {"where": {"status": "paid", "min_total": None}, "city": None, "limit": None}
    reply, _ = served("openai-responses", [Say(calls=[("find_orders", written)])], ask, strict_tools=True)
    assert json.loads(reply.message.calls[0].arguments) == {"where": {"status": "paid"}, "city": None}


@pytest.mark.parametrize(
    ("vendor", "name", "mark"),
    [
        ("anthropic", None, "cache_control"),
        ("bedrock", None, "cachePoint"),
        ("openrouter", "anthropic/claude-opus-5.5", "cache_control"),
        ("openai-responses", None, "prompt_cache_breakpoint"),
    ],
)
@pytest.mark.parametrize("tools", [[], [FIND_ORDERS]])
def test_the_worked_examples_are_cached_with_tools_and_without(vendor, name, mark, tools):
    example = [
        Message(role=role, cause="example", content=f"Worked {role}") for role in ("user", "assistant")
    ]
    messages = [system("Rules"), *example, question("Task")]
    _, server = served(vendor, [Say("4")], lambda model: model.complete(Request(messages, tools)), name=name)
    assert mark in json.dumps(server.bodies[0]).partition("Worked user")[2].partition("Task")[0]


class OnlyResponses(VendorServer):
    def answer(self, request):
        if request.path.endswith("/chat/completions"):
            return error(400, "Function tools with reasoning_effort are not supported. Use /v1/responses.")
        return super().answer(request)


@pytest.mark.slow
def test_an_azure_deployment_that_takes_tools_only_on_responses_gets_them_there():
    with OnlyResponses("azure-responses", [Say("4")]) as server:
        info = using("azure/my-deployment", ask_then_describe, base_url=server.url)
    assert (info.name, "max_output_tokens" in info.sampling) == ("azure/my-deployment", True)


@pytest.mark.slow
def test_an_option_of_chat_completions_does_not_follow_azure_to_responses():
    refused = pytest.raises(DeadEnd, match="uses the Responses API here, which takes no --option seed")
    with OnlyResponses("azure-responses", [Say("4")]) as server, refused:
        using("azure/my-deployment", ask, base_url=server.url, provider_options={"seed": 7})
    assert not server.requests


@pytest.mark.slow
def test_azure_takes_a_dated_version_from_its_address():
    with VendorServer("azure", [Say("4")]) as server:
        using(server.spec, ask_then_describe, base_url=f"{server.url}?api-version=2024-10-21")
    assert (
        server.requests[0].path == "/openai/deployments/my-deployment/chat/completions?api-version=2024-10-21"
    )


@pytest.mark.slow
def test_openai_at_its_own_address_goes_through_responses(monkeypatch):
    with VendorServer("openai-responses", [Say("4")]) as server:
        monkeypatch.setattr(providers, "OPENAI", replace(vendors.OPENAI, official=server.address))
        info = using("openai/gpt-6.2-sol", ask_then_describe)
    assert server.requests[0].path == "/v1/responses"
    assert (info.name, info.schemas_enforced) == ("openai/gpt-6.2-sol", False)


@pytest.mark.parametrize(
    ("host", "is_its_own"),
    [("api.openai.com", True), ("eu.api.openai.com", True), ("myapi.openai.com.example", False)],
)
def test_which_addresses_are_openais_own(host, is_its_own):
    assert vendors.OPENAI.owns(vendors.OPENAI.endpoint(f"https://{host}/v1")) == is_its_own


@pytest.mark.parametrize(
    ("spec", "url", "said"),
    [
        ("google/m", None, "export GOOGLE_API_KEY="),
        ("groq/m", None, "export GROQ_API_KEY="),
        ("azure/m", None, "export AZURE_OPENAI_ENDPOINT="),
        ("azure/m", "https://mine.openai.azure.com", "export AZURE_OPENAI_API_KEY="),
        ("bedrock/m", None, "export AWS_REGION="),
        ("openrouter/m", "http://127.0.0.1:1", "openrouter/MAKER/NAME"),
        ("openai-responses/m", "http://127.0.0.1:1/v1/responses", "without /responses"),
        ("gemini/m", None, "Did you mean 'google'"),
    ],
)
def test_what_is_missing_is_named_before_anything_is_sent(spec, url, said, monkeypatch):
    for name in ("GEMINI_API_KEY", "GROQ_API_KEY", "AZURE_OPENAI_API_KEY"):
        monkeypatch.delenv(name)
    with pytest.raises(UsageError, match=said):
        check_model(spec, ModelOptions(base_url=url))


@pytest.mark.parametrize("vendor", ["bedrock", "mistral", "groq"])
def test_a_missing_sdk_gives_the_command_that_adds_it(vendor, monkeypatch):
    monkeypatch.setattr(vendors, "find_spec", lambda _: None)
    with pytest.raises(UsageError, match=rf"pip install 'pydantic-ai-slim\[{vendor}\]'"):
        check_model(f"{vendor}/m", ModelOptions())


@pytest.mark.slow
@pytest.mark.parametrize(("flags", "sent"), [((), None), (("--temperature", "0"), 0)])
def test_gemini_3_gets_a_temperature_only_if_one_is_given(compare, flags, sent):
    with VendorServer("google", lambda _: Say("ANSWER: 20")) as server:
        summary = compare("-m", "google/gemini-3-flash-preview", "--base-url", server.address, *flags)
    assert {body["generationConfig"].get("temperature") for body in server.bodies} == {sent}
    assert summary["modes"]["tools"]["sampling"].get("temperature") == sent
