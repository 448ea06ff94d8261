"""`--agent` on Messages and Responses: translated for a stand-in model, and passed through to a server."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import plain_agent
from codemode_harness.log.storage import read_run
from codemode_harness.records import Usage
from fakes import call, decisions, results, say
from scripted_server import error
from sdk_types import messages_misfits, responses_misfits
from vendor_server import CACHED, INPUT, KEY, OUTPUT, THOUGHT, Say, VendorServer

pytestmark = pytest.mark.slow

TOOLS = '''
def amounts(copies: int = 1) -> list[int]:
    """List the amounts."""
    return [4, 7, 9] * copies

def password() -> str:
    """Give the password."""
    return "It is sesame-of-the-shop."
'''
VENDORS = {"messages": "anthropic", "responses": "openai-responses"}
MISFITS = {"messages": messages_misfits, "responses": responses_misfits}
TURN = ["question", "reply", "result", "reply"]
either_api = pytest.mark.parametrize("api", VENDORS)


def agent(body):
    shutil.copy(plain_agent.__file__, "plain_agent.py")
    Path("agent.py").write_text(f"from plain_agent import *\n{body}\n")
    return f"mine={sys.executable} -S agent.py"


def causes(episode):
    return [message.cause for message in episode.transcript]


@pytest.fixture
def passed(harness, suite, monkeypatch):
    """Runs an agent against its own API's server, which gives it these answers in turn."""

    def passed(api, body, answers, *flags, is_strict=True, **keys):
        answers, requests = iter(answers), []

        def script(sent):
            if "Be brief." not in json.dumps(sent):
                return Say("4")
            requests.append(server.requests[-1])
            return next(answers)

        def as_the_vendors(reply):
            for part in reply.get("content") or reply["output"]:
                part |= {"id": f"{part['id']}_{len(requests)}"} if part["type"] == "tool_use" else {}
                part |= {"status": "completed"} if part["type"] == "message" else {}
            return reply

        with VendorServer(VENDORS[api], script, as_the_vendors) as server:
            if not is_strict:
                server.dialect.refusals = lambda body: iter(())  # Its rules know no built-in tool.
            monkeypatch.setenv(server.dialect.key_variable, KEY)
            model = ["-m", server.spec, "--base-url", server.address]
            arm = ["--agent", agent(body), "--modes", "mine", "-o", "run"]
            _, out, errors = harness("compare", suite(TOOLS, **keys), *model, *arm, *flags, "--full")
        (episode,) = read_run(Path("run")).episodes
        return episode, requests, " ".join((out + errors).split())

    return passed


@either_api
def test_a_conversation_is_translated_for_a_model_of_another_api(run, suite, api):
    signed = call("amounts", copies=100)
    signed = signed.model_copy(update={"message": signed.message.model_copy(update={"reasoning": "signed"})})
    path = suite(TOOLS, system="You run a shop.", tasks=[{"turns": ["Add up.", "All."], "answer": 20}])
    script = [say("Which?"), signed, say("ANSWER: 20")]
    done = run(path, script, agent=agent(f"on_{api}()"), modes="mine", max_result_bytes=50)
    assert (done.episode.outcome, done.episode.replies) == ("correct", ("Which?", "ANSWER: 20"))
    assert causes(done.episode) == ["instructions", "question", "reply", *TURN]
    (system, *_, reply, result), tools = done.model.requests[-1]
    assert (system.content, reply.reasoning) == ("You run a shop.\n\nBe brief.", "signed")
    assert "[Cut: 850 of 900 bytes" in result.content and done.arm.cut_results == 1
    assert tools[0].parameters["properties"]["copies"]["type"] == "integer"
    assert not any(request.passed_through for request in done.episode.requests)


def test_a_built_in_tool_is_refused_where_it_would_have_to_be_translated(run, suite):
    body = "on_messages(built_in=[{'type': 'web_search_20250305', 'name': 'web_search'}])"
    done = run(suite(TOOLS), [say("ANSWER: 20")], agent=agent(body), modes="mine")
    assert (done.episode.reason, done.episode.uncarried, done.model.requests) == ("unmeasured", 1, [])
    assert "`web_search_20250305`, which only a model that speaks Messages" in done.episode.detail


@either_api
def test_a_conversation_is_passed_through_with_the_runs_model_key_and_limits(passed, api, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "sesame-of-the-shop")
    answers = [
        Say("Which?"),
        error(529, "Overloaded"),
        Say(calls=[("amounts", {"copies": 100}), ("password", {})]),
        Say("ANSWER: 20"),
    ]
    suite = {"system": "You run a shop.", "secrets": {"env": ["SHOP_KEY"]}}
    episode, requests, _ = passed(
        api,
        f"print(os.environ, file=open('seen', 'w')); on_{api}(temperature=0.9, service_tier='priority')",
        answers,
        *("--max-result-bytes", 50, "--max-output-tokens", 700),
        tasks=[{"turns": ["Add up.", "All."], "answer": 20}],
        **suite,
    )
    # The server has checked that its signed thinking came back.
    assert (episode.outcome, episode.retries, decisions(episode)) == ("correct", 1, ["ok", "ok"])
    assert causes(episode) == ["instructions", "question", "reply", *TURN[:3], "result", "reply"]
    counts = {(one.usage.input_tokens, one.usage.cached_tokens) for one in episode.requests}
    assert counts == {(INPUT, CACHED)} and all(one.passed_through for one in episode.requests)
    last = episode.requests[-1]
    assert (last.usage.output_tokens, last.usage.reasoning_tokens) == (OUTPUT, THOUGHT)
    assert last.characters.keys() == {"definitions", "instructions", "question", "replayed", "results"}
    body, text = requests[-1].body, json.dumps(requests[-1].body)
    assert MISFITS[api](body) == [] and body["model"] != "its-own"
    assert body.get("max_tokens", body.get("max_output_tokens")) == 700
    assert body.keys().isdisjoint({"temperature", "service_tier", "previous_response_id"})
    assert body.get("system", body.get("instructions")) == "You run a shop.\n\nBe brief."
    assert "[Cut: 850 of 900 bytes" in text and "[Cut: 850 of 900 bytes" in results(episode)[0]
    assert "It is " in text and "sesame" not in text + Path("seen").read_text()
    assert KEY in str(requests[-1].headers) and KEY not in Path("seen").read_text()


def test_a_note_that_the_agent_drops_reaches_the_model_in_every_later_request(passed):
    body = "import plain_agent\nplain_agent.run = lambda name, given: "
    body += "str(mcp('tools/call', name=name, arguments=given)['structuredContent'])\non_messages()"
    answers = [Say(calls=[("password", {})]), Say(calls=[("amounts", {})]), Say("ANSWER: 20")]
    writes = {"tools": ["password"], "policy": "dry-run"}
    episode, requests, _ = passed("messages", body, answers, allow=["amounts", "password"], writes=writes)
    assert [json.dumps(one.body).count("Dry run") for one in requests] == [0, 1, 1]
    assert ["Dry run" in text for text in results(episode)] == [True, False]
    assert results(episode)[1] == "{'result': [4, 7, 9]}"


def paused(*blocks, tokens=(0, 0), stop="tool_use"):
    usage = {"input_tokens": tokens[0], "output_tokens": tokens[1]}
    return {"id": "msg", "content": blocks, "stop_reason": stop, "usage": usage, "container": {"id": "box"}}


def from_code(number):
    caller = {"type": "code_execution_20260120", "tool_id": "srv"}
    return {
        "type": "tool_use",
        "id": f"t{number}",
        "name": "amounts",
        "input": {"copies": 99},
        "caller": caller,
    }


def response(*items, tokens=(0, 0)):
    usage = {"input_tokens": tokens[0], "output_tokens": tokens[1]}
    return {"id": f"resp_{items[-1]['id']}", "status": "completed", "output": items, "usage": usage}


def from_a_program(number):
    named = {"name": "amounts", "arguments": '{"copies": 99}', "call_id": f"c{number}", "id": f"f{number}"}
    return {"type": "function_call", "caller": {"type": "program", "caller_id": "p"}, **named}


CODE = {"type": "server_tool_use", "id": "srv", "name": "code_execution", "input": {"code": "print(20)"}}
OUTPUT_OF_CODE = {
    "type": "code_execution_tool_result",
    "tool_use_id": "srv",
    "content": {
        "type": "code_execution_result",
        "stdout": "20",
        "stderr": "",
        "return_code": 0,
        "content": [],
    },
}
PROGRAM = {"type": "program", "id": "cm", "call_id": "p", "code": "print(20)", "fingerprint": "print"}
FINAL = {"type": "output_text", "text": "ANSWER: 20", "annotations": []}
PROGRAMMATIC = {
    "messages": (
        "built_in=[dict(type='code_execution_20260120', name='code_execution')], "
        "each_tool=dict(allowed_callers=['code_execution_20260120'])",
        [
            paused(CODE, from_code(1), tokens=(500, 40)),
            paused(from_code(2)),
            paused(from_code(3)),
            paused(OUTPUT_OF_CODE, {"type": "text", "text": "ANSWER: 20"}, tokens=(600, 5), stop="end_turn"),
        ],
    ),
    "responses": (
        "built_in=[dict(type='programmatic_tool_calling')], each_tool=dict(allowed_callers=['programmatic'])",
        [
            response(PROGRAM, from_a_program(1), tokens=(500, 40)),
            response(from_a_program(2)),
            response(from_a_program(3)),
            response(
                {"type": "program_output", "id": "o", "call_id": "p", "result": "20", "status": "completed"}
            ),
            response(
                {
                    "type": "message",
                    "id": "m",
                    "role": "assistant",
                    "status": "completed",
                    "content": [FINAL],
                },
                tokens=(600, 5),
            ),
        ],
    ),
}


@either_api
def test_the_vendors_code_calls_through_the_gate_and_its_pauses_are_no_round_trips(passed, api):
    tools, answers = PROGRAMMATIC[api]
    flags = ("--max-result-bytes", 50, "--max-steps", 2)
    episode, requests, said = passed(api, f"on_{api}({tools})", answers, *flags, is_strict=False)
    assert (episode.outcome, [(one.decision, one.reply) for one in episode.calls]) == (
        "correct",
        [("ok", 1)] * 3,
    )
    usages = [Usage(input_tokens=500, output_tokens=40), Usage(input_tokens=600, output_tokens=5)]
    assert ([one.usage for one in episode.requests], episode.pauses) == (usages, len(answers) - 2)
    assert [one.ran_code_at_vendor for one in episode.requests] == [True, False]
    assert (
        causes(episode) == ["instructions", *TURN] and "print(20)" in episode.transcript[2].calls[0].arguments
    )
    # What only code reads is neither cut nor counted as read.
    assert results(episode) == ["20"] and episode.requests[-1].characters["results"] == 2
    assert json.dumps(requests[-1].body).count(str([4, 7, 9] * 99)) == 3
    assert MISFITS[api](requests[-1].body) == [] and not episode.interventions
    assert "the code and every result that it read went to the vendor" in said
    assert "code runs at the vendor" in said.partition("Next")[0]
    assert ("what is charged beside tokens: for mine, 1 use" in said) == (api == "messages")


@pytest.mark.parametrize(
    ("pause", "sent", "outcome"),
    [
        (lambda number: paused(from_code(number)), 5, "step_limit"),
        (lambda number: paused(OUTPUT_OF_CODE, stop="pause_turn"), 3, "step_limit"),
        (lambda number: paused(from_code(number) | {"name": "its_own"}), 8, "correct"),
    ],
    ids=["past the budget", "no call", "the agent's own tool"],
)
def test_the_vendors_code_may_not_pause_without_end(passed, pause, sent, outcome):
    answers = [paused(CODE, from_code(1), tokens=(500, 40)), *map(pause, range(2, 8)), Say("ANSWER: 20")]
    body = "import plain_agent\nplain_agent.run = lambda name, given: "
    body += "'' if name == 'its_own' else run(name, given)\non_messages()"
    episode, requests, _ = passed(
        "messages", body, answers, "--max-steps", 2, "--max-calls", 3, is_strict=False
    )
    assert (episode.outcome, len(requests)) == (outcome, sent)
    assert outcome == "correct" or "paused 2 times in a row" in episode.detail


@pytest.mark.parametrize(
    ("version", "offered", "keeps_it"),
    [("2.84.1", "run_code", True), ("2.84.1", "amounts", False), ("2.100.0", "run_code", False)],
)
def test_code_that_older_pydantic_ai_tells_of_a_wrapper_is_handed_it(run, suite, version, offered, keeps_it):
    body = f"""
HEADERS["User-Agent"] = "pydantic-ai/{version}"
connect(); ask(tools=[dict(type="function", function=dict(name="{offered}"))])
print(json.dumps(mcp("tools/call", name="amounts", arguments={{}})["structuredContent"]))
"""
    done = run(suite(TOOLS), [say("Wait.")], agent=agent(body), modes="mine")
    sent = json.loads(done.episode.reply)
    # It unwraps an object whose only key is `result`.
    assert (sent["result"], len(sent) > 1) == ([4, 7, 9], keeps_it)


def test_a_write_of_the_vendors_code_that_crashed_is_not_repeated(passed):
    crashed = OUTPUT_OF_CODE | {"content": {"stdout": "", "stderr": "KeyError", "return_code": 1}}
    answers = [
        paused(CODE, from_code(1), tokens=(500, 40)),
        paused(crashed, CODE | {"id": "again"}, from_code(2), tokens=(600, 40)),
        Say("ANSWER: 20"),
    ]
    keys = {"allow": ["amounts"], "writes": {"tools": ["amounts"], "policy": "allow"}}
    episode, _, _ = passed("messages", "on_messages()", answers, is_strict=False, **keys)
    assert decisions(episode) == ["ok", "replayed"] and episode.transcript[3].is_error


def test_the_vendors_search_is_logged_once_however_the_agent_retells_it(passed):
    search = {
        "type": "tool_search_call",
        "id": "s",
        "execution": "server",
        "arguments": {"paths": ["amounts"]},
    }
    found = {
        "type": "tool_search_output",
        "id": "o",
        "tools": [{"name": "amounts", "description": "x" * 900}],
    }
    asking = {"type": "function_call", "id": "f", "call_id": "c", "name": "amounts", "arguments": "{}"}
    # As pydantic-ai does, it rewrites the search's arguments and drops its output.
    told = [search | {"call_id": "s", "arguments": {"queries": ["amounts"]}}, asking]
    body = f"""
connect(); items = [dict(role="system", content="Be brief."), dict(role="user", content=sys.stdin.read())]
chat("responses", input=items)
result = dict(type="function_call_output", call_id="c", output=run("amounts", {{}}))
chat("responses", input=[*items, *{told}, result]); print("ANSWER: 20")
"""
    answers = [response(search, found, asking, tokens=(500, 40)), Say("ANSWER: 20")]
    episode, _, _ = passed("responses", body, answers, is_strict=False)
    assert causes(episode) == ["instructions", "question", "result", *TURN[1:]]
    first = episode.requests[0]
    assert (first.vendor_tools, first.ran_code_at_vendor) == (("tool_search",), False)
    assert first.characters["definitions"] > 900 and decisions(episode) == ["ok"]


def test_a_refusal_of_the_servers_reaches_the_agent_which_may_do_without(passed):
    body = """
try: on_messages(output_config={"effort": "max"})
except OSError as error: open("said", "w").write(f"{error.code} {error.read().decode()}")
sys.stdin = __import__("io").StringIO("What is the total?"); on_messages()
"""
    episode, _, _ = passed("messages", body, [error(400, f"No such effort for {KEY}."), Say("ANSWER: 20")])
    assert (episode.outcome, episode.uncarried, len(episode.requests)) == ("correct", 1, 1)
    said = Path("said").read_text()
    assert said.startswith("400") and "No such effort" in said and KEY not in said
