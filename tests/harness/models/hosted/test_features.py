"""An arm that needs a vendor's own code or search is refused, before the run, wherever that is lacking."""

import asyncio
import json
from itertools import cycle
from pathlib import Path

import pytest

from codemode_harness import prompts
from codemode_harness.episode.meter import characters
from codemode_harness.errors import DeadEnd
from codemode_harness.log.storage import read_run
from codemode_harness.models.preflight import require_feature
from codemode_harness.models.protocol import VENDOR_CODE, ModelInfo, Reply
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
        ("openai-responses", answers, {"explains": False, "defers": False}, "doesn't defer tools"),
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
def test_a_server_that_fails_only_on_an_arms_tools_is_not_said_to_be_down(started):
    def script(vendor, body):
        is_too_long = len(body.get("tools", ())) > 2
        return error(500, "The server had an error.") if is_too_long else answers(vendor, body)

    status, errors, _ = started(SearchServer("anthropic", script))
    assert status == 1 and "answers a bare question, but not the prompt of tools, which has" in errors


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


def fake_model(ways, count):
    """Answers the probe in each of these ways in turn. `count` gives a request's input tokens."""

    class Fake:
        info = ModelInfo(name="anthropic/m", server="here")

        async def complete(self, request):
            asked = request.messages[-1].content
            way = next(remaining) if "door" in asked else "says"
            if way == "obeys":
                way = "uses" if asked != prompts.PREFLIGHT_QUESTION else "calls"
            name = {"hands back": "tool_search_tool_bm25", "is cut": VENDOR_CODE}.get(way, "get_door_code")
            calls = () if way == "says" else (ToolCall(id="a", name=name, arguments="{}"),)
            message = Message(role="assistant", cause="reply", content="OK", calls=calls)
            return Reply(
                message=message, usage=Usage(input_tokens=count(request)), used_feature=way == "uses"
            )

    remaining = cycle([ways] if isinstance(ways, str) else ways)
    return Fake()


def counting(*, added=0, defers=False, reads_tools=True):
    def count(request):
        is_hidden = not reads_tools or (defers and request.vendor_feature == "search")
        sizes = characters(request.messages, () if is_hidden else request.tools)
        return sum(sizes.values()) // 4 + added * bool(request.vendor_feature)

    return count


HAS_IT, MADE_UP, NO_COUNT = counting(added=400, defers=True), lambda _: 100, lambda _: None


def checked(feature, ways, count):
    return asyncio.run(require_feature(fake_model(ways, count), feature, f"hosted-{feature}"))


@pytest.mark.parametrize("feature", ["code", "search"])
@pytest.mark.parametrize(
    ("ways", "count"),
    [
        ("uses", NO_COUNT),
        ("obeys", MADE_UP),
        ("says", HAS_IT),
        ("is cut", HAS_IT),
        (["calls", "says"], HAS_IT),
    ],
)
def test_a_use_of_it_or_the_counts_show_that_a_server_has_it(feature, ways, count):
    assert checked(feature, ways, count) == []


@pytest.mark.parametrize("feature", ["code", "search"])
@pytest.mark.parametrize("count", [MADE_UP, NO_COUNT])
def test_a_plain_answer_without_true_counts_shows_nothing_and_is_warned_of(feature, count):
    [warning] = checked(feature, "says", count)
    assert f"`hosted-{feature}` needs" in warning and "anthropic/m may lack it" in warning


@pytest.mark.parametrize(
    ("feature", "ways", "count", "said"),
    [
        ("code", "calls", HAS_IT, "told to write code, the model itself called"),
        (
            "code",
            "says",
            counting(added=30),
            "ignores it, since a request took 83 tokens with it and 53 without",
        ),
        ("code", "says", counting(reads_tools=False), "ignores it"),
        ("search", "says", counting(reads_tools=False), "ignores it"),
        ("search", "says", counting(defers=True), "ignores it"),
        ("search", "says", counting(added=400), "doesn't defer tools"),
        ("search", "hands back", HAS_IT, "handed the call back"),
        ("search", "calls", MADE_UP, "shouldn't have been able to call"),
        ("code", ["calls", "says"], MADE_UP, "shouldn't have been able to call"),
    ],
)
def test_each_sign_of_a_lack_is_named(feature, ways, count, said):
    with pytest.raises(DeadEnd, match=f"and anthropic/m .*{said}.*\n.*drop hosted-{feature} from --modes"):
        checked(feature, ways, count)
