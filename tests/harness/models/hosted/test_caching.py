"""Each vendor is asked to cache in its own way, and none is lost for refusing that."""

import json
import re

import pytest

from codemode_harness.models.protocol import Refusal, Request
from harness.models.hosted.serving import CALL, served
from harness.models.support import FIND_ORDERS, question, results, system
from scripted_server import Http, error
from vendor_server import Say, VendorServer

MARK = re.compile("cache_control|cachePoint|prompt_cache_breakpoint")
TAKE_A_KEY = [
    ("openrouter", "openai/gpt-5.6-sol"),
    ("openai-responses", "gpt-5.6-sol"),
    ("azure", "my-deployment"),
    ("mistral", "mistral-small-latest"),
]


async def two_episodes_of_two_arms(model):
    for instructions, tools in (("Call tools.", [FIND_ORDERS]), ("Write code.", [])):
        for text in ("How many?", "Which?"):
            await model.complete(Request([system(instructions), question(text)], tools))
    return model.info


@pytest.mark.parametrize(
    ("vendor", "name"),
    [*TAKE_A_KEY[:2], ("openrouter", "anthropic/claude-sonnet-4.6"), ("anthropic", None), ("bedrock", None)],
)
def test_the_instructions_of_every_arm_are_marked(vendor, name):
    _, server = served(vendor, lambda _: Say("4"), two_episodes_of_two_arms, name=name)
    for body in server.bodies:
        opening = body.get("system") or (body.get("messages") or body["input"])[0]
        assert MARK.search(json.dumps(opening))


@pytest.mark.parametrize(("vendor", "name"), TAKE_A_KEY)
def test_an_arms_episodes_share_a_cache_key_that_is_no_setting(vendor, name):
    info, server = served(vendor, lambda _: Say("4"), two_episodes_of_two_arms, name=name, temperature=None)
    first, second, third, fourth = (body["prompt_cache_key"] for body in server.bodies)
    assert first == second != third == fourth
    assert "prompt_cache_key" not in info.sampling


@pytest.mark.slow
def test_the_users_own_cache_key_stands():
    options = {"provider_options": {"prompt_cache_key": "mine"}}
    info, server = served("openai-responses", lambda _: Say("4"), two_episodes_of_two_arms, **options)
    assert {body["prompt_cache_key"] for body in server.bodies} == {"mine"}
    assert "prompt_cache_key" in info.sampling


@pytest.mark.parametrize("vendor", ["groq", "deepseek", "openrouter"])
def test_a_vendor_that_has_no_cache_key_gets_none(vendor):
    _, server = served(vendor, lambda _: Say("4"), two_episodes_of_two_arms)
    assert "prompt_cache_key" not in json.dumps(server.bodies)


async def a_call_and_another_episode(model):
    opening = [system("Call tools."), question()]
    first = (await model.complete(Request(opening, [FIND_ORDERS]))).message
    await model.complete(Request([*opening, first, *results(first)], [FIND_ORDERS]))
    await model.complete(Request(opening, [FIND_ORDERS]))
    return model.info


@pytest.mark.parametrize(
    ("vendor", "name", "status", "words"),
    [
        ("bedrock", None, 400, "Malformed input request: extraneous key [cachePoint] is not permitted"),
        ("bedrock", None, 403, "Your request did not allow prompt caching."),
        ("anthropic", None, 400, "messages.2.content.0.cache_control: Extra inputs are not permitted"),
        ("openai-responses", "gpt-5.6-sol", 400, "Unknown parameter: 'input[0].prompt_cache_breakpoint'."),
        ("openrouter", "openai/gpt-5.6-sol", 400, "Cache point cannot be inserted here."),
    ],
)
def test_marks_that_are_refused_even_after_a_reply_are_given_up_with_a_note(vendor, name, status, words):
    def script(body):
        if next(is_first, False) or not MARK.search(json.dumps(body)):
            return Say(calls=CALL)
        return Http(status, {"message": words})

    is_first = iter([True])
    info, server = served(vendor, script, a_call_and_another_episode, name=name)
    assert [bool(MARK.search(json.dumps(body))) for body in server.bodies] == [True, True, False, False]
    assert sum("refused cache marks" in note for note in info.notes) == 1


@pytest.mark.slow
def test_a_run_goes_on_where_marks_are_refused_only_beside_a_result(compare):
    def script(body):
        said = json.dumps(body["messages"])
        if "toolResult" not in said:
            return Say(calls=[("sum_column", {"table": "orders", "column": "amount"})])
        if "cachePoint" in said and "amount" in said:
            return Http(400, {"message": "extraneous key [cachePoint] is not permitted"})
        return Say("ANSWER: 20")

    with VendorServer("bedrock", script) as server:
        summary = compare("-m", server.spec, "--base-url", server.address, "--modes", "tools")
    assert summary["modes"]["tools"]["correct"] == 3
    assert sum("refused cache marks" in warning for warning in summary["warnings"]) == 1


@pytest.mark.slow
def test_a_refused_cache_key_is_given_up_alone():
    def script(body):
        return error(400, "Unknown: prompt_cache_key") if "prompt_cache_key" in body else Say(calls=CALL)

    info, server = served("openai-responses", script, a_call_and_another_episode, name="gpt-5.6-sol")
    assert ["prompt_cache_key" in body for body in server.bodies] == [True, False, False, False]
    assert MARK.search(json.dumps(server.bodies[-1]))
    assert sum("`prompt_cache_key`" in note for note in info.notes) == 1


def test_marks_are_kept_where_leaving_them_out_is_no_cure():
    async def act(model):
        with pytest.raises(Refusal):
            await model.complete(Request([question("cachePoint?")]))
        await model.complete(Request([question()]))
        return model.info

    def script(body):
        return error(400, "Blocked: cachePoint?") if "cachePoint?" in json.dumps(body) else Say("4")

    info, server = served("anthropic", script, act, temperature=None)
    assert MARK.search(json.dumps(server.bodies[-1])) and not info.notes
