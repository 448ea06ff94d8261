"""An arm that needs a vendor's own code or search is refused, before the run, wherever that is lacking."""

import asyncio
import json
from pathlib import Path

import pytest

from codemode_harness.errors import DeadEnd
from codemode_harness.log.storage import read_run
from codemode_harness.models.preflight import require_feature
from codemode_harness.models.protocol import ModelInfo, Reply
from codemode_harness.records import Message, ToolCall, Usage
from harness.models.hosted.search_server import Find, SearchServer
from scripted_server import error
from vendor_server import Say

FIX = "or drop hosted-search from --modes"


@pytest.mark.parametrize("model", ["reference", "local", "azure-responses/m"])
def test_a_provider_without_it_is_refused_by_name_with_no_key(model, harness, suite):
    flags = [suite(), "-m", "anthropic/m", "-m", model, "--modes", "tools,hosted-search"]
    status, _, errors = harness("compare", *flags)
    warnings = json.loads(harness("check", *flags, "--json")[1])["warnings"]
    for said in (" ".join(errors.split()), " ".join(warnings)):
        assert f"needs the vendor's tool search, and {model}" in said and FIX in said
    assert status == 2 and not Path("runs").exists()


def answers(_vendor, body):
    return Say("ANSWER: 20")


def if_deferred(answer, model=None):
    def script(vendor, body):
        is_meant = "defer_loading" in json.dumps(body) and model in (None, body["model"])
        return answer if is_meant else answers(vendor, body)

    return script


def arms_of_the_run():
    [folder] = Path("runs").iterdir()
    return read_run(folder).header.arms


@pytest.fixture
def started(harness, suite):
    def started(server, *models):
        flags = [word for model in models or [server.spec] for word in ("-m", model)]
        with server:
            flags += ["--base-url", server.address, "--modes", "tools,hosted-search"]
            status, _, errors = harness("compare", suite(), *flags)
        return (
            status,
            " ".join(errors.split()),
            any("total amount" in json.dumps(one) for one in server.bodies),
        )

    return started


@pytest.mark.slow
@pytest.mark.parametrize(
    ("vendor", "script", "how", "said"),
    [
        ("anthropic", if_deferred(error(400, "No tool search.")), {}, "refuses it. HTTP 400"),
        ("anthropic", if_deferred(error(500, "Unknown type")), {}, "answers only without it. HTTP 500"),
        ("anthropic", answers, {"explains": False}, "the server ignores it"),
        ("openai-responses", answers, {"explains": False, "defers": False}, "doesn't defer tools"),
        ("anthropic", if_deferred(Say(calls=[("tool_search_tool_bm25", {})])), {}, "handed the call back"),
        ("anthropic", answers, {"edit": lambda reply: reply | {"usage": None}}, "gave no count of tokens"),
    ],
)
def test_a_server_that_refuses_or_ignores_it_fails_the_preflight(vendor, script, how, said, started):
    server = SearchServer(vendor, script, **how)
    status, errors, ran_a_task = started(server)
    assert (status, ran_a_task) == (1, False)
    assert all(part in errors for part in (said, server.spec, FIX)), errors


@pytest.mark.slow
def test_of_several_models_the_one_that_lacks_it_is_named(started):
    server = SearchServer("anthropic", if_deferred(error(400, "No tool search."), "old"))
    status, errors, ran_a_task = started(server, "anthropic/new", "anthropic/old")
    assert (status, ran_a_task) == (1, False) and "and anthropic/old refuses it" in errors


@pytest.mark.slow
def test_a_server_that_refuses_everything_is_not_said_to_lack_it(started):
    status, errors, _ = started(SearchServer("anthropic", lambda *_: error(400, "No such option.")))
    assert status == 1 and "name and options" in errors and "tool search" not in errors


@pytest.mark.slow
@pytest.mark.parametrize("vendor", ["anthropic", "openai-responses"])
def test_a_model_that_answers_without_searching_runs(vendor, started):
    assert started(SearchServer(vendor, answers))[::2] == (0, True)


@pytest.mark.slow
def test_openai_at_another_address_speaks_responses_in_every_arm(started):
    server = SearchServer("openai-responses", answers)
    assert started(server, "openai/gpt-6.2-sol")[::2] == (0, True)
    assert all(
        "every arm of this model used Responses" in " ".join(arm.model.notes) for arm in arms_of_the_run()
    )


@pytest.mark.slow
def test_a_search_in_the_measuring_request_is_not_taken_for_definitions(started):
    started(SearchServer("anthropic", if_deferred(Find("ANSWER: 20", queries=["sum_column"]))))
    assert [bool(arm.definition_tokens) for arm in arms_of_the_run()] == [True, False]


class Programmer:
    """Answers the probe in each of these ways in turn. The feature adds `added` tokens to its prompt."""

    info = ModelInfo(name="anthropic/m", server="here")

    def __init__(self, ways, added):
        self.ways, self.added = iter(ways), added

    async def complete(self, request):
        way = next(self.ways) if "door" in request.messages[-1].content else "says"
        calls = () if way == "says" else (ToolCall(id="a", name="get_door_code", arguments="{}"),)
        usage = Usage(input_tokens=500 + self.added * bool(request.vendor_feature))
        message = Message(role="assistant", cause="reply", content="OK", calls=calls)
        return Reply(message=message, usage=usage, used_feature=way == "codes")


@pytest.mark.parametrize(
    ("ways", "added", "said"),
    [
        (["codes"], 0, None),
        (["calls", "codes"], 0, None),
        (["says"], 400, None),
        (["calls", "calls"], 400, "twice, the model itself called"),
        (["says"], 30, "530 tokens with it and 500 without"),
    ],
)
def test_programmatic_calling_is_shown_by_a_call_from_code_or_by_the_count(ways, added, said):
    checking = require_feature(Programmer(ways, added), "code", "hosted-code")
    if said is None:
        asyncio.run(checking)
    else:
        with pytest.raises(DeadEnd, match=f"programmatic tool calling, and anthropic/m .*{said}"):
            asyncio.run(checking)
