"""`hosted-search` through `compare`, on servers that keep the vendors' rules for tool search."""

import json
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import pytest

from codemode_harness.errors import DeadEnd
from codemode_harness.log.storage import read_run
from codemode_harness.models.hosted import searching, writing
from codemode_harness.models.protocol import Request
from harness.models.hosted.search_server import SEARCH_TOKENS, Find, SearchServer, tokens
from harness.models.support import FIND_ORDERS, question, results, system, using
from scripted_server import error
from vendor_server import Say

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("only_the_episodes")]
both_vendors = pytest.mark.parametrize("vendor", ["anthropic", "openai-responses"])

TOOLS = (
    '''
def list_orders() -> list[dict]:
    """List the orders. LONG"""
    rows = [(1, "paid", 4), (2, "open", 7), (1, "paid", 9)]
    return [dict(zip(("customer", "status", "amount"), row)) for row in rows]

def get_customer(id: int) -> dict:
    """Get a customer."""
    return {"name": ["Ada", "Bo"][id - 1]}

def add_note(text: str) -> str:
    """Add a note."""
    return "added"
'''.replace("LONG", "All of them. " * 150)
    + "".join(
        f'\ndef get_unused_{n}(a: int, b: str) -> int:\n    """{"Of no use. " * 30}"""\n' for n in range(8)
    )
)
SUM = {"id": "sum", "question": "Task: the sum?", "answer": 20}
TASKS = [
    {"id": "filter", "question": "Task: how many are paid?", "answer": 2},
    SUM,
    {"id": "join", "question": "Task: whose is open?", "answer": "Bo"},
    {"id": "talk", "turns": ["Task: the sum?", "And again, the sum?"], "answer": 20},
]
ORDERS = ("list_orders", {})


def is_a_task(body):
    return "Task:" in json.dumps(body)


def calling(vendor, body, name, arguments):
    """A call, after a search if its tool isn't loaded."""
    return Find(calls=[(name, arguments)], queries=() if name in vendor.loaded(body) else (name,))


def solve(vendor, body):
    """It works each answer out from the results that it was sent."""
    said, got = json.dumps(vendor.items(body)), vendor.results(body)
    if not is_a_task(body):
        is_probe = "door called north" in said and '"get_door_code"' in json.dumps(body.get("tools"))
        return (
            calling(vendor, body, "get_door_code", {"door": "north"}) if is_probe and not got else Say("OK")
        )
    got = [json.loads(text) for text in got if '"amount"' in text or '"name"' in text]
    if len(got) < 1 + ("again" in said):
        return calling(vendor, body, *ORDERS)
    if "whose" not in said:
        paid, total = sum(row["status"] == "paid" for row in got[-1]), sum(row["amount"] for row in got[-1])
        return Say(f"ANSWER: {paid if 'how many' in said else total}")
    if len(got) == 1:
        [customer] = [row["customer"] for row in got[0] if row["status"] == "open"]
        return calling(vendor, body, "get_customer", {"id": customer})
    return Say(f"ANSWER: {got[1]['name']}")


def first(*answers):
    """A script that begins the task with these, and then solves it."""
    waiting = list(answers)
    return lambda vendor, body: waiting.pop(0) if waiting and is_a_task(body) else solve(vendor, body)


@pytest.fixture
def race(harness, suite):
    def race(server, *flags, modes="hosted-search", tasks=(SUM,), **keys):
        path = suite(TOOLS, tasks=list(tasks), **{"writes": {"tools": ["add_note"]}} | keys)
        model = ("-m", server.spec, "--base-url", server.address)
        with server:
            status, out, errors = harness(
                "compare", path, *model, "--modes", modes, "-o", "run", "--json", *flags
            )
        return status, out and json.loads(out), " ".join(errors.split())

    return race


def only_episode():
    [episode] = read_run(Path("run")).episodes
    return episode


@both_vendors
def test_filter_sum_join_and_a_conversation(vendor, race, harness, whole_run):
    server = SearchServer(vendor, solve)
    status, summary, errors = race(server, "-j", 8, modes="tools,hosted-search", tasks=TASKS, parallel=True)
    assert (status, server.refused) == (0, []), errors
    assert not [text for text in summary["warnings"] if "pydantic-ai" in text and "temperature" not in text]
    listed, arm = summary["modes"].values()
    for one, searches in (listed, 0), (arm, 5):
        assert (one["correct"], one["round_trips"], one["tool_calls"], one["searches"]) == (
            4,
            11,
            6,
            searches,
        )
    asked = [one for one in server.answered if is_a_task(one[0]) and "defer_loading" in json.dumps(one[0])]
    for side in ("input_tokens", "output_tokens"):
        assert arm[side] == sum(answer["usage"][side] for _, answer in asked)

    run = read_run(Path("run"))
    join = next(one for one in run.episodes if (one.arm, one.task) == ("hosted-search", "join"))
    assert [(one.reply, one.query, one.found) for one in join.searches] == [
        (1, "list_orders", ("list_orders",)),
        (2, "get_customer", ("get_customer",)),
    ]
    assert [(call.reply, call.tool) for call in join.calls] == [(1, "list_orders"), (2, "get_customer")]
    assert [one.passes for one in join.requests] == ([2, 2, 1] if vendor == "anthropic" else [1, 1, 1])
    shown = harness("show", "run", "join")[1]
    assert 'tool_search(query="get_customer")' in shown

    # The model read the vendor's words on its search in every pass, and of our eleven tools one or two.
    plain, deferred = run.header.arms
    assert (plain.opening, plain.definitions) == (deferred.opening, deferred.definitions)
    always = SEARCH_TOKENS + (0 if vendor == "anthropic" else server.dialect.unhidden(asked[0][0]))
    assert (deferred.definition_tokens, deferred.product.name) == (always, "the vendor's tool search")
    passes = sum(
        one.passes for episode in run.episodes if episode.arm == deferred.label for one in episode.requests
    )
    loaded = arm["tokens_by_cause"]["definitions"] - passes * always
    sizes = {tool["name"]: tokens(tool) for tool in asked[0][0]["tools"] if "name" in tool}
    reads = 11 + (vendor == "anthropic")  # The join's second search comes between two passes over it.
    assert loaded == pytest.approx(reads * sizes["list_orders"] + 2 * sizes["get_customer"], rel=0.35)


@both_vendors
def test_the_estimate_holds_what_was_spent(vendor, race):
    tasks, server = TASKS[:3], SearchServer(vendor, solve)
    likely = race(server, "--estimate", "--no-thinking", modes="tools,hosted-search", tasks=tasks)[1]["modes"]
    arm = race(SearchServer(vendor, solve), tasks=tasks)[1]["modes"]["hosted-search"]
    low, high = likely["hosted-search"]["tokens"].values()
    assert low < arm["input_tokens"] + arm["output_tokens"] < high and server.bodies == []


def test_both_arms_have_the_same_examples_and_cache_marks(race):
    example = {"question": "Who is 1?", "plan": "one = get_book(id=1)\none['name']"}
    example["results"] = {"one": {"name": "Emma"}}
    tasks = [{"question": "Task: whose is open?", "answer": "Bo"}]

    def after_the_example(vendor, body):
        return solve(vendor, body | {"messages": body["messages"][4:]})

    server = SearchServer("anthropic", after_the_example)
    status, summary, errors = race(server, modes="tools,hosted-search", tasks=tasks, examples=[example])
    assert (status, server.refused) == (0, []), errors
    assert [arm["correct"] for arm in summary["modes"].values()] == [1, 1]
    listed, deferred = sorted(
        (body for body in server.bodies if is_a_task(body) and len(body["messages"]) == 5),
        key=lambda body: len(body["tools"]),
    )
    assert listed | {"tools": None} == deferred | {"tools": None}
    assert json.dumps(deferred).count("cache_control") == 3
    assert server.dialect.loaded(deferred) == []


@pytest.mark.parametrize(
    ("vendor", "replies", "searched_in"),
    [
        ("anthropic", [Find(queries=["list_orders"])], [1]),
        ("openai-responses", [Find(queries=["nothing", "list_orders"])], [1, 1]),
        ("anthropic", [Find(queries=["list_orders"], is_paused=True)], [1]),
        (
            "anthropic",
            [Find(queries=["list_orders"], is_paused=True, is_pending=True), Say(calls=[ORDERS])],
            [2],
        ),
        ("anthropic", [Find(queries=["list_orders"], error="invalid_tool_input")], [1, 2]),
    ],
)
def test_a_reply_that_only_searches_goes_on(vendor, replies, searched_in, race):
    server = SearchServer(vendor, first(*replies))
    status, _, errors = race(server)
    episode = only_episode()
    assert (status, server.refused, episode.outcome) == (0, [], "correct"), errors
    assert (len(episode.requests), [call.reply for call in episode.calls]) == (3, [2])
    assert [search.reply for search in episode.searches] == searched_in
    assert episode.searches[-1].query == "list_orders"


def test_a_search_beside_a_call_gets_its_result_in_the_next_reply(race):
    server = SearchServer(
        "anthropic", first(Find(calls=[ORDERS], queries=["list_orders", "get_customer"], is_pending=True))
    )
    race(server)
    episode = only_episode()
    assert (server.refused, episode.outcome) == ([], "correct")
    assert [(one.reply, one.found) for one in episode.searches] == [
        (1, ("list_orders",)),
        (2, ("get_customer",)),
    ]


def test_endless_searching_meets_the_limit_on_steps(race):
    race(SearchServer("anthropic", first(*[Find(queries=["nothing"], is_paused=True)] * 9)), "--max-steps", 3)
    episode = only_episode()
    assert (episode.outcome, len(episode.requests), len(episode.searches)) == ("step_limit", 3, 3)


def test_a_search_that_is_down_is_an_outage_and_a_sum_of_outputs_is_no_cut(race):
    script = first(Find("I can't search.", queries=["list_orders"], error="unavailable"), error(529, "Busy"))
    race(SearchServer("anthropic", script), "--max-output-tokens", 30)
    episode = only_episode()
    assert (episode.outcome, episode.retries, episode.interventions) == ("correct", 2, ())
    assert [request.usage.output_tokens for request in episode.requests] == [40, 20]


def test_every_call_passes_the_gate(race):
    calls = [("add_note", {"text": "x"}), ("get_unused_0", {}), ("get_customer", {"id": "one"})]
    server = SearchServer(
        "anthropic", first(Find(calls=calls, queries=["add_note get_unused_0 get_customer"]))
    )
    race(server, "--writes", "deny", allow=["list_orders", "get_customer", "add_note"])
    episode = only_episode()
    assert [call.decision for call in episode.calls[:3]] == ["denied", "not_allowed", "invalid_arguments"]
    assert episode.searches[0].found == ("get_customer", "add_note")


@both_vendors
def test_strict_tools_are_deferred_too_on_a_model_that_the_library_does_not_know(vendor, race):
    server = SearchServer(vendor, solve)
    server.spec = f"{vendor}/a-new-model"
    server.dialect.refusals = server.dialect.search_refusals
    status, summary, errors = race(server, "--strict-tools")
    assert (status, only_episode().outcome) == (0, "correct"), errors
    assert not [text for text in summary["warnings"] if "had no effect" in text]
    assert sum(bool(one.get("strict") and one["defer_loading"]) for one in server.bodies[-1]["tools"]) == 10


def test_a_stopped_run_resumes(race, harness):
    assert race(SearchServer("anthropic", first(error(401, "Expired"))))[0] == 1
    with SearchServer("anthropic", solve) as server:
        assert harness("resume", "run", "--base-url", server.address)[0] == 0
    assert (only_episode().outcome, len(only_episode().searches)) == ("correct", 1)


def two_requests(vendor):
    """A server that has answered with a search and a call, and the body that sent those back."""

    async def act(model):
        asked = Request([system("Help."), question()], [FIND_ORDERS], vendor_feature="search")
        reply = (await model.complete(asked)).message
        await model.complete(replace(asked, messages=[*asked.messages, reply, *results(reply)]))

    reply = Find(calls=[("find_orders", {})], queries=["find_orders"])
    with SearchServer(vendor, lambda *_: reply) as server:
        using(server.spec, act, base_url=server.address)
    return server.dialect, server.bodies[-1]


def test_a_library_that_falls_back_stops_the_run(monkeypatch):
    monkeypatch.setattr(
        searching, "allow_search", lambda profile, api: profile.update(tool_deferral_mode=None)
    )
    with pytest.raises(DeadEnd, match="didn't defer every tool"):
        two_requests("anthropic")


def test_a_library_that_drops_a_search_stops_the_run(monkeypatch):
    whole = writing._response
    monkeypatch.setattr(
        writing, "_response", lambda *given: replace(one := whole(*given), parts=one.parts[-1:])
    )
    with pytest.raises(DeadEnd, match="left an earlier search out"):
        two_requests("anthropic")


def _reply(body):
    return body["messages"][1]["content"]


BREACHES = {
    "anthropic": {
        "unknown key": lambda body: body["tools"][0].update(deferred=True),
        "All tools have defer_loading": lambda body: body["tools"][1].update(defer_loading=True),
        "cannot use prompt caching": lambda body: body["tools"][0].update(
            cache_control={"type": "ephemeral"}
        ),
        "no corresponding tool definition": lambda body: body["tools"].pop(0),
        "missing or changed": lambda body: _reply(body)[1]["input"].update(query="other"),
        "without a corresponding": lambda body: (
            _reply(body).pop(2),
            body["messages"][2]["content"].append({"type": "text", "text": "Hi."}),
        ),
        "prefill": lambda body: body["messages"].append(
            {"role": "assistant", "content": [{"type": "text", "text": "So"}]}
        ),
    },
    "openai-responses": {
        "unknown key": lambda body: body["tools"][0].update(name="search"),
        "require tools.tool_search": lambda body: body["tools"].pop(0),
        "Missing namespace": lambda body: body["input"][-2].pop("namespace"),
        "missing or changed": lambda body: body["input"].pop(-3),
    },
}


@both_vendors
def test_each_rule_of_the_servers_can_fail(vendor):
    dialect, body = two_requests(vendor)
    assert list(dialect.refusals(body)) == []
    for said, breach in BREACHES[vendor].items():
        breach(broken := deepcopy(body))
        assert said in " ".join(dialect.refusals(broken))
