"""What a report says of several rivals, and of arms whose code a gateway or a vendor ran."""

import csv
import io
import json
import re
from dataclasses import replace
from html import unescape

import pytest

from codemode_harness.log.format import BlockRecord, RequestRecord
from codemode_harness.models.prices import Price
from codemode_harness.models.protocol import VENDOR_CODE
from codemode_harness.records import Message, ModeTraits, Product, SandboxRecord, Search, ToolCall, Usage
from codemode_harness.report import conduct, costs
from codemode_harness.report.document.markdown import to_markdown
from codemode_harness.report.finished import FinishedRun, page_of
from codemode_harness.report.transcripts import round_trips
from codemode_harness.results import billing
from codemode_harness.results.analysis import summarize
from harness import logs
from harness.results.test_doubts import changed

SCRIPT = "async () => {\n  // not Python\n  return await codemode.lookup({key: 'a'});\n}"
ARMS = [
    logs.arm("tools", code_runs_in="nowhere"),
    logs.arm("code", code_runs_in=SandboxRecord(name="process", layers=("seccomp",))),
    logs.arm(
        "worker",
        traits=ModeTraits(runs_code=True, is_gateway=True),
        code_runs_in="program",
        product=Product(name="Worker", version="0.5", needs=f"a worker {logs.MARKUP}"),
    ),
    logs.arm(
        "hosted",
        traits=ModeTraits(runs_code=True, vendor_feature="code"),
        code_runs_in="vendor",
        product=Product(name="Hosted", needs="their model", uncounted="container time"),
    ),
    logs.arm(
        "mine",
        traits=ModeTraits(is_gateway=True),
        code_runs_in="program",
        product=Product(name="Mine", needs="a process"),
    ),
]


def in_code(label, task, tool="codemode", right=True, **fields):
    """An episode whose first reply gives code to a tool that isn't the suite's."""
    made = logs.episode(label, task, right, **fields)
    call = ToolCall(id="c", name=tool, arguments=json.dumps({"code": SCRIPT}))
    transcript = [one.model_copy(update={"calls": (call,)}) if one.calls else one for one in made.transcript]
    return made.model_copy(update={"transcript": tuple(transcript)})


@pytest.fixture(scope="module")
def five():
    tasks, blocks = [logs.task(n) for n in range(20)], (BlockRecord(reply=1, status="ok", seconds=0),)
    episodes = []
    for n, task in enumerate(tasks):
        episodes += [
            logs.episode("tools", task.id, n >= 10),
            logs.episode("code", task.id),
            in_code("worker", task.id, blocks=blocks),
            in_code("hosted", task.id, VENDOR_CODE, n >= 9, blocks=blocks, pauses=2),
            in_code("mine", task.id, "execute", n >= 10),
        ]
    return logs.log(episodes, tasks, ARMS)


@pytest.mark.parametrize("form", ["table", "md", pytest.param("html", marks=pytest.mark.slow)])
def test_every_form_has_the_ranking_and_says_each_caveat_once(harness, tmp_path, five, form):
    out = harness("report", logs.save(five, tmp_path / "r"), "--format", form, "--full")[1]
    assert "\x1b[2J" not in out and (form == "table" or not re.search(r"(?<!\\)<img", out))
    shown = " ".join(unescape(out).replace("\\", "").split())
    for said in (
        "Against tools",
        "neither is shown to beat the other.",
        "harness serve or CodeTool, with the process sandbox",
        "worker is Worker 0.5; hosted is Hosted; mine is Mine.",
        "At the vendor, 0 of 20 blocks of hosted failed",
        "Pauses a task",
        "harness audit --modes worker",
    ):
        assert said in shown
    for said in (
        "In hosted, the code and every result that it read went to the vendor.",
        "In mine, your gateway runs with your rights",
        "charged beside tokens: for hosted, container time.",
    ):
        assert shown.count(said) == 1


def test_the_decision_record_says_how_to_audit_each_recommended_arm(five):
    said = to_markdown(FinishedRun(five).document("record"))
    assert "with harness audit.\n" in said and "harness audit --modes worker." in said


def test_shorter_definitions_are_set_against_a_sandbox_only_where_there_is_one():
    sizes = {"tools": (400, "nowhere"), "search": (50, "nowhere"), "code": (50, "program")}
    arms = [
        logs.arm(label, definition_tokens=size, code_runs_in=place) for label, (size, place) in sizes.items()
    ]
    said = costs.findings(logs.report(dict.fromkeys(sizes, "111"), {"tools": 2000}, arms))[0]
    assert said.endswith("explain this share of the tokens saved: 70% for code.")


def test_the_summary_and_the_csv_keep_pauses_apart_from_round_trips(five):
    run = FinishedRun(five)
    found = [(arm.code_runs_in, arm.round_trips, arm.pauses) for arm in run.summary.modes.values()]
    assert found == [("nowhere", 40, 0), ("sandbox", 40, 0), ("program", 40, 0), ("vendor", 40, 40), found[2]]
    row = next(row for row in csv.DictReader(io.StringIO(run.csv())) if row["arm"] == "hosted")
    assert (row["round_trips"], row["pauses"], row["tool_calls"]) == ("2", "2", "1")


def test_what_several_arms_met_is_one_caveat(five):
    run = changed(five, "worker", [0], outcome="step_limit")
    run = changed(run, "mine", [1, 2], outcome="step_limit")
    run = changed(run, "mine", [3], outcome="no_answer", reason="gateway_failed", detail="It hung.")
    warnings = summarize(run).warnings
    (said,) = (one for one in warnings if "--max-steps" in one)
    assert said.startswith("worker (1) and mine (2): 3 episodes hit the limit")
    assert "mine: 1 episode ended as the gateway failed. The first: It hung." in warnings


def test_an_agent_whose_code_went_to_the_vendor_is_named_even_if_that_pair_was_lost():
    run = logs.run({"tools": "11", "code": "11"})
    run = changed(run, "tools", [0], outcome="outage", requests=(RequestRecord(ran_code_at_vendor=True),))
    said = " ".join(
        summarize(changed(run, "tools", [1], requests=(RequestRecord(passed_through=True),))).warnings
    )
    assert "In tools, the code and every result that it read went to the vendor." in said
    assert "tools: 1 request went to the server in the agent's own API" in said


@pytest.mark.parametrize(
    ("tool", "note"), [("execute", "run by execute"), (VENDOR_CODE, "run at the vendor")]
)
def test_another_programs_code_is_shown_as_code_with_the_calls_that_it_made(tool, note):
    parts = round_trips(in_code("mine", "t0", tool))[0].parts
    assert [(one.kind, one.text) for one in parts[:2]] == [("script", SCRIPT), ("made", 'lookup(key="a")')]
    assert parts[0].note == note


def test_a_vendors_code_is_shown_in_the_order_in_which_things_happened():
    def reply(content, **arguments):
        calls = [ToolCall(id="c", name=VENDOR_CODE, arguments=json.dumps(arguments))] if arguments else []
        return Message(role="assistant", cause="reply", content=content, calls=calls)

    def shown(transcript, calls):
        episode = logs.episode("hosted", "t0", transcript=transcript, calls=calls)
        return [[part.text for part in one.parts] for one in round_trips(episode)]

    output = Message(role="tool", cause="result", content="7")
    whole = reply("ANSWER: 7", code="3 + 4", preface="I'll add.")
    assert shown((whole, output), ())[0] == ["I'll add.", "3 + 4", "7", "ANSWER: 7"]
    # A pause that the vendor billed is a round-trip with no words, in which the code goes on calling.
    paused = shown(
        (reply("I'll look.", code="go()"), reply(""), output), map(logs.gate_call, ("ok", "ok"), (1, 2))
    )
    assert paused == [["I'll look.", "go()", 'lookup(key="a")'], ['lookup(key="a")', "7"]]


def test_an_argument_of_a_suites_tool_is_no_code():
    call = logs.gate_call(tool="redeem").model_copy(update={"arguments": {"code": SCRIPT}})
    parts = round_trips(in_code("tools", "t0", "redeem", calls=(call,)))[0].parts
    assert [one.kind for one in parts] == ["call", "result"]


@pytest.mark.slow
def test_the_page_and_show_give_a_script_as_it_is(harness, tmp_path, five):
    run = replace(five, episodes=five.episodes[:5])
    assert f'<pre class="script">{SCRIPT}'.replace("=>", "=&gt;") in page_of(FinishedRun(run))
    assert "// not Python" in harness("show", logs.save(run, tmp_path / "r"), "t0")[1]


def test_a_vendors_search_is_in_the_transcript():
    reply = Message(role="assistant", cause="reply", searches=(Search(query="key", found=("lookup",)),))
    parts = round_trips(logs.episode("tools", "t0", transcript=(reply,), calls=()))[0].parts
    assert [one.text for one in parts] == ['tool_search(query="key")', '["lookup"]']


def test_a_prompt_that_is_counted_twice_is_one_context_and_all_of_it_is_billed():
    def request(tokens, passes, **sizes):
        usage = Usage(input_tokens=tokens, output_tokens=0)
        return RequestRecord(usage=usage, passes=passes, characters={"instructions": 100, **sizes})

    requests = (request(1600, 2), request(1000, 1, loaded=50, results=50))
    episode = logs.episode("tools", "t0", requests=requests)
    long = logs.episode("tools", "t0", requests=(request(16_000, 2), request(10_000, 1)))
    assert conduct.context_by_round_trip([episode]) == {1: (800, 1), 2: (1000, 1)}
    # A warm cache holds the 8,000 tokens of one pass, which the first request reads twice.
    assert billing.cached(Price(input=1e6, output=0, cached=0), is_counted=False)(long) == pytest.approx(2000)
    causes = billing.tokens_by_cause([episode], 200)
    assert (causes.instructions, causes.definitions, causes.results) == (1200 + 400, 400 + 400, 200)
