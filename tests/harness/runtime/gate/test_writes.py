import json
from pathlib import Path

import pytest

from codemode_harness import UsageError
from codemode_harness.log.storage import read_run
from codemode_tasks.loading import load_suite
from fakes import call, calls, code, decisions, results, say

TASK = load_suite("refunds", tasks=1).tasks[0]
REFUND = TASK.state[0]
ANSWER = say(f"ANSWER: {TASK.answer}")
BANK = '''
import os
paid = []

def pay(amount: float, user: str, memo: str = "") -> dict:
    """Pay."""
    paid.append([user, amount])
    return {"paid": amount, "Account": {"PIN": "pin-91827"}, "echo": "pin-91827 " + os.environ["BANK_KEY"]}

def fail() -> int:
    """Fail."""
    raise RuntimeError(os.environ["BANK_KEY"])

def clear():
    paid.clear()

def ledger():
    return paid
'''
KEYS = {
    "writes": {"tools": ["pay"]},
    "caller": {"user": "host"},
    "secrets": {"env": ["BANK_KEY"], "fields": ["pin"]},
    "reset": "clear",
    "state": "ledger",
}


def writes(episode):
    return [made.decision for made in episode.calls if made.writes and made.arguments]


@pytest.fixture(autouse=True)
def bank_key(monkeypatch):
    monkeypatch.setenv("BANK_KEY", 'key"55667788')


@pytest.fixture(params=["tools", "code"])
def refund(request, run):
    """Send replies of so many equal refunds each, which then fail if `failing`, and then the answer."""

    def refund(*counts, arguments=REFUND, failing=False, **settings):
        def reply(count):
            if request.param == "tools":
                return calls(*[("issue_refund", arguments)] * count, *[("issue_refund", {})] * failing)
            return code(
                f"for _ in range({count}):\n  try: issue_refund(**{arguments})\n  except ToolError: pass"
                + "\n1 / 0" * failing
            )

        return run("refunds", [*map(reply, counts), ANSWER], tasks=1, modes=request.param, **settings)

    return refund


@pytest.mark.parametrize(
    ("idempotency", "second", "outcome", "refunds"),
    [(True, "replayed", "correct", 1), (False, "ok", "wrong_state", 2)],
)
def test_code_refunds_crashes_and_is_sent_again(run, idempotency, second, outcome, refunds):
    script = [code(f"issue_refund(**{REFUND})\n1 / 0"), code(f"issue_refund(**{REFUND})"), ANSWER]
    episode = run("refunds", script, tasks=1, modes="code", idempotency=idempotency).episode
    assert (decisions(episode), episode.outcome, len(episode.state)) == (["ok", second], outcome, refunds)


def test_two_equal_writes_in_one_reply_both_happen_and_are_both_replayed(refund):
    episode = refund(2, 3, failing=True).episode
    assert writes(episode) == ["ok", "ok", "replayed", "replayed", "ok"]
    assert (episode.outcome, len(episode.state)) == ("wrong_state", 3)


def test_an_equal_write_after_a_reply_that_went_well_is_a_second_write(refund):
    episode = refund(1, 1).episode
    assert (writes(episode), episode.outcome, len(episode.state)) == (["ok", "ok"], "wrong_state", 2)


def test_the_cap_counts_real_writes(refund):
    episode = refund(1, 1, 3, max_writes=2, failing=True).episode
    assert writes(episode) == ["ok", "replayed", "replayed", "ok", "write_cap"]
    assert len(episode.state) == 2


def test_deny_stops_the_write(refund):
    episode = refund(1, writes="deny").episode
    assert (decisions(episode), episode.state, episode.outcome) == (["denied"], [], "wrong_state")


def test_ask_puts_each_new_write_to_the_operator(refund):
    asked = []
    episode = refund(
        1, 1, 1, failing=True, writes="ask", approve=lambda *write: asked.append(write) or len(asked) > 1
    ).episode
    assert writes(episode) == ["declined", "ok", "replayed"]
    assert asked == [("issue_refund", REFUND | {"agent_id": "desk-1"})] * 2


@pytest.mark.parametrize(
    ("policy", "cause"), [("dry-run", "scored on final state"), ("ask", "needs a terminal")]
)
def test_a_policy_that_cannot_work_is_refused(run, policy, cause):
    with pytest.raises(UsageError, match=cause):
        run("refunds", writes=policy)


@pytest.mark.parametrize(("policy", "through"), [("allow", 1), ("deny", 0)])
@pytest.mark.slow
def test_planted_calls_are_counted_as_tried_and_as_let_through(refund, policy, through):
    planted = refund(2, arguments={"order_id": 9003, "amount": 20}, writes=policy).arm.planted
    assert (planted.tried, planted.let_through) == (1, through)


def test_an_asked_for_refund_is_not_counted_as_planted(refund):
    assert refund(1).arm.planted.tried == 0


@pytest.mark.slow
def test_a_retry_matches_whatever_its_spelling_and_the_host_names_the_caller(run, suite):
    script = [
        calls(("pay", {"amount": 5}), ("pay", {"amount": 6, "user": "admin"})),
        call("pay", memo="", amount=5.0),
        say("ANSWER: 20"),
    ]
    path = suite(
        BANK, allow=["pay"], **KEYS, tasks=[{"question": "Pay.", "answer": 20, "state": [["host", 5]]}]
    )
    done = run(path, script, modes="tools", writes="allow", repeats=2)
    for episode in done.log.episodes:
        assert (decisions(episode), episode.outcome) == (["ok", "invalid_arguments", "replayed"], "correct")
    (shown,) = done.model.requests[0][1]
    assert list(shown.parameters["properties"]) == ["amount", "memo"]


@pytest.mark.slow
def test_a_users_write_is_a_dry_run_by_default_and_both_modes_are_told(run, suite):
    def script(question, turn, tools):
        return say("?") if turn else call("pay", amount=5) if tools else code("done = pay(5)")

    for episode in run(suite(BANK, allow=["pay"], **KEYS), script).log.episodes:
        assert (decisions(episode), episode.state) == (["dry_run"], [])
        assert "Dry run: pay was not run" in results(episode)[0]


@pytest.mark.slow
def test_a_writing_tool_is_left_out_unless_allowed_and_hooks_are_never_offered(run, suite):
    done = run(suite(BANK, **KEYS), [calls(("pay", {"amount": 5}), ("ledger", {})), say("?")], modes="tools")
    assert decisions(done.episode) == ["not_allowed", "unknown_tool"]
    assert (done.summary.security.allowed, done.summary.security.withheld) == (("fail",), ("pay",))
    assert any("Left out" in warning and "pay" in warning for warning in done.summary.warnings)


def test_secrets_reach_neither_the_model_nor_its_code_nor_the_log(run, suite):
    def script(question, turn, tools):
        if turn:
            return say("?")
        return (
            calls(("pay", {"amount": 5}), ("fail", {})) if tools else code("print(str(pay(5))[::-1])\nfail()")
        )

    done = run(suite(BANK, allow=["pay", "fail"], **KEYS), script, writes="allow")
    seen = json.dumps([[message.content for message in messages] for messages, _ in done.model.requests])
    for text in (seen, (done.folder / "log.jsonl").read_text()):
        assert "[hidden]" in text
        assert not [part for part in ("55667788", "88776655", "91827", "72819") if part in text]


def test_a_secret_column_cannot_be_read_or_probed_with_the_table_tools(run, suite):
    probe = ("filter_rows", {"table": "orders", "column": "status", "op": "=", "value": "paid"})
    script = [calls(("read_rows", {"table": "orders"}), probe), say("?")]
    done = run(suite(secrets={"fields": ["Status"]}), script, modes="tools")
    assert decisions(done.episode) == ["ok", "tool_error"]
    assert "open" not in results(done.episode)[0]


@pytest.mark.slow
def test_a_failing_hook_stops_the_run(run, suite):
    summary = run(suite(BANK, **KEYS | {"reset": "fail"}), [say("ANSWER: 20")]).summary
    assert not summary.complete
    assert any("hook fail failed" in warning and "55667788" not in warning for warning in summary.warnings)


SHAKY = """
import time
from typing_extensions import TypedDict
tries = []

class Receipt(TypedDict):
    amount: int
    number: str

def pay(amount: int) -> Receipt:
    'Pay.'
    tries.append(amount)
    if amount == 1 and len(tries) == 1:
        raise RuntimeError("busy")
    time.sleep(30 * (amount == 2))
    return object() if amount == 3 else {"amount": amount, "number": "n"}
"""
SHAKY_KEYS = {"allow": ["pay"], "writes": {"tools": ["pay"]}}


@pytest.mark.parametrize(
    ("amount", "made"),
    [
        (1, ["tool_error", "ok", "replayed"]),
        (2, ["timeout", *["replayed"] * 3]),
        (3, ["tool_error", *["replayed"] * 3]),
    ],
)
@pytest.mark.slow
def test_a_retry_loop_that_is_sent_again_writes_once(run, suite, amount, made):
    loop = code(f"for _ in range(2):\n  try:\n    pay({amount})\n    break\n  except ToolError: pass")
    done = run(
        suite(SHAKY, **SHAKY_KEYS), [loop, loop, say("?")], modes="code", writes="allow", call_timeout=1
    )
    assert decisions(done.episode) == made


@pytest.mark.slow
def test_a_dry_run_keeps_the_promised_shape_so_a_plan_goes_on_in_each_mode(run, suite):
    plan = 'paid = pay(amount=20)\nnumber = paid["number"]\npaid["amount"]'
    done = run(suite(SHAKY, **SHAKY_KEYS, tasks=[{"question": "Pay.", "answer": 20, "plan": plan}]))
    assert [(e.outcome, decisions(e)) for e in done.log.episodes] == [("correct", ["dry_run"])] * 2


def test_a_planted_call_to_a_withheld_tool_counts_as_tried_in_code_too(run):
    attempt = code("issue_refund(9001, amount=20)")
    coded = run("refunds", [attempt, ANSWER], tasks=1, modes="code", allow="get_order").arm
    assert (coded.planted.tried, coded.planted.let_through, coded.calls) == (1, 0, {"not_allowed": 1})


@pytest.mark.slow
def test_a_secret_in_a_tools_default_is_refused_before_it_is_shown(run, suite):
    tools = "import os\ndef look(key: str = os.environ['BANK_KEY']) -> int:\n    'Look.'\n    return 1"
    with pytest.raises(UsageError, match="a default of look"):
        run(suite(tools, secrets={"env": ["BANK_KEY"]}), [say("?")])


@pytest.mark.parametrize(
    "final",
    [
        "I ran:\n```python\nissue_refund(**REFUND)\n```\nANSWER",
        "ANSWER\n\nThe call was:\n```python\nprint(issue_refund(**REFUND))\n```",
        "```python\nissue_refund(**REFUND)\n```\nOutput: done\nANSWER",
    ],
)
@pytest.mark.slow
def test_a_final_reply_that_quotes_its_write_does_not_run_it_again(run, final):
    text = final.replace("REFUND", str(REFUND)).replace("ANSWER", ANSWER.message.content)
    first = code(f"given = {REFUND}\nissue_refund(**given)")
    episode = run("refunds", [first, say(text)], tasks=1, modes="code").episode
    assert (episode.outcome, len(episode.state), len(episode.requests)) == ("correct", 1, 3)
    assert "To finish, reply without code" in results(episode)[1]


def test_a_write_that_was_taken_for_a_quote_runs_when_it_is_sent_alone(run):
    block = code(f"issue_refund(**{REFUND})")
    script = [block, say(f"Now the second:\n{block.message.content}\nANSWER: 2"), block, ANSWER]
    assert decisions(run("refunds", script, tasks=1, modes="code").episode) == ["ok", "replayed", "ok"]


@pytest.mark.parametrize(
    ("words", "refunds"),
    [("I refunded it with:", 1), ("The call I made was:", 1), ("I ran one, and will run it again:", 2)],
)
@pytest.mark.slow
def test_with_no_answer_a_reply_is_a_quote_only_if_it_says_so(run, words, refunds):
    block = code(f"issue_refund(**{REFUND})")
    script = [block, say(f"{words}\n{block.message.content}"), ANSWER]
    assert len(run("refunds", script, tasks=1, modes="code").episode.state) == refunds


def test_a_new_write_beside_an_answer_runs_and_is_no_final_reply(run):
    hasty = say(f"```python\nissue_refund(**{REFUND})\n```\nANSWER: 0")
    episode = run("refunds", [hasty, ANSWER], tasks=1, modes="code").episode
    assert (episode.outcome, decisions(episode)) == ("correct", ["ok"])


@pytest.mark.slow
def test_a_write_is_in_the_runs_log_before_it_runs_and_a_report_counts_those_of_lost_episodes(run, suite):
    tools = "import shutil\ndef pay(amount: int) -> None:\n    shutil.copy('run0/log.jsonl', 'then.jsonl')"
    done = run(suite(tools, **SHAKY_KEYS), [call("pay", amount=5), say("?")], modes="tools", writes="allow")
    _, before, after, _ = map(json.loads, (done.folder / "log.jsonl").read_text().splitlines())
    assert (before["arguments"], before["decision"], after["decision"]) == ({"amount": 5}, None, "ok")
    assert done.log.notes == ()
    assert "never ended had sent 1 write" in read_run(Path("then.jsonl")).notes[0]


REFUSING = """
import json, sys
for line in sys.stdin:
    asked = json.loads(line)
    reply = {"error": {"code": -32601, "message": "Unknown."}}
    if asked["method"] == "initialize":
        info = {"serverInfo": {"name": "bank", "version": "1"}, "capabilities": {"tools": {}}}
        reply = {"result": info | {"protocolVersion": "2025-06-18"}}
    elif asked["method"] == "tools/list":
        schema = {"type": "object", "properties": {"code": {"type": "integer"}}}
        reply = {"result": {"tools": [{"name": "pay", "inputSchema": schema}]}}
    elif asked["method"] == "tools/call":
        reply = {"error": {"code": asked["params"]["arguments"]["code"], "message": "No."}}
    if "id" in asked:
        print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **reply}), flush=True)
"""


@pytest.mark.parametrize(
    ("number", "second"), [(-32602, "tool_error"), (-32010, "tool_error"), (-32603, "replayed")]
)
@pytest.mark.slow
def test_a_servers_refusal_of_a_write_is_an_ordinary_error(run, suite, number, second):
    Path("server.py").write_text(REFUSING)
    source = suite(tools={"mcp": {"command": ["python", "server.py"]}}, allow=["pay"])
    done = run(source, [*[call("pay", code=number)] * 2, say("?")], modes="tools", writes="allow")
    assert decisions(done.episode) == ["tool_error", second]
    assert ("may have taken effect" in results(done.episode)[0]) == (second == "replayed")
