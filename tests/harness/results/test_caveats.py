"""The few caveats of a first screen: which a run earns, in what order, and in what words."""

import re
from dataclasses import replace

import pytest

from codemode_harness.log.storage import read_run
from codemode_harness.records import ModeTraits, Product, ToolDefinition
from codemode_harness.results.analysis import summarize
from codemode_harness.results.caveats import the_rest
from codemode_harness.runtime.calling.session_log import BlockRecord
from harness import logs, unkeyed
from harness.features.review import prose
from harness.results import drawn
from scripted_judge import ScriptedJudge, going_by

EVEN = {"tools": "11110" * 4, "code": "11110" * 4}
CODE_WINS = {"tools": "1" * 8 + "0" * 12, "code": "1" * 18 + "0" * 2}
CHEAP = {"code": 400}
JARGON = re.compile(r"--|`|\b(?:harness|interventions?|pairs?|templates?|Holm|arms?|episodes?|p)\b")


def caveats(run):
    summary = summarize(run)
    every = [*summary.caveats, *summary.further_caveats]
    assert len(summary.caveats) == min(3, len(every))
    assert [said for said in every if len(said.split()) > 22 or JARGON.search(said)] == []
    return every


def with_failures(arm, count, marks=EVEN, **fields):
    """The run in which the arm's first episodes fail in this way."""
    run = logs.run(marks)
    failed = {(arm, f"t{number}") for number in range(count)}
    episodes = (
        logs.episode(arm, one.task, False, **fields) if (one.arm, one.task) in failed else one
        for one in run.episodes
    )
    return replace(run, episodes=tuple(episodes))


def with_tool_errors(numbers):
    run, failed = logs.run(EVEN), {("code", f"t{number}") for number in numbers}
    errors = {"calls": (logs.gate_call("tool_error"),)}
    episodes = [
        one.model_copy(update=errors if (one.arm, one.task) in failed else {}) for one in run.episodes
    ]
    suite = run.header.suite.model_copy(update={"outside_tools": True})
    return replace(run, episodes=episodes, header=run.header.model_copy(update={"suite": suite}))


def arms(tools=(), code=(), model="made-up/m"):
    return [
        logs.arm(label, **{"model": model} | dict(own)) for label, own in (("tools", tools), ("code", code))
    ]


def cut_short(marks, count):
    run = logs.run(marks)
    return replace(run, episodes=tuple(one for one in run.episodes if int(one.task[1:]) >= count))


LISTED = {"definitions": (ToolDefinition(name="lookup", description="", parameters={}),)}
CHARGED = {"product": Product(name="Acme", needs="an account", uncounted="Acme's containers")}
CRASHED = (BlockRecord(reply=1, status="error", seconds=0),)
CACHED = {"tools": {"cached": 900}, "code": {"tokens": 2000, "cached": 100}}
EARNED = {
    "it lacks 5 of its 20 tasks": lambda: cut_short(EVEN, 5),
    "It takes 6 distinct questions to show any gap, and this run has 4": lambda: unkeyed.run(
        {"tools": "7778", "code": "7777"}
    ),
    "rests on only 12 distinct questions": lambda: logs.run({"tools": "0" * 12, "code": "1" * 12}),
    "a small built-in model": lambda: logs.run(EVEN, arms=arms(model="local/granite")),
    "demonstration tasks": lambda: logs.run(EVEN, name="shop"),
    "Even the best got only 60% right": lambda: logs.run(dict.fromkeys(EVEN, "11100" * 4)),
    "Nearly every answer was right": lambda: logs.run(dict.fromkeys(EVEN, "1" * 20)),
    "got 50% right with no tools": lambda: logs.run(EVEN | {"none": "10" * 10}),
    "changes the model too": lambda: logs.run(EVEN, arms=arms(code={"model": "made-up/big"})),
    "changes the tools too": lambda: logs.run(EVEN, arms=arms({"toolset": "own"}, {"toolset": "rows"})),
    "The tool list failed 3 more tasks than code in our sandbox after our limit": lambda: with_failures(
        "tools", 3, outcome="step_limit"
    ),
    "The tool list lost 3 tasks to a full context": lambda: with_failures(
        "tools", 3, outcome="context_overflow"
    ),
    "lost 3 tasks to code that always failed": lambda: with_failures("code", 3, blocks=CRASHED),
    "lost 3 tasks to crashes": lambda: with_failures("code", 3, outcome="bad_reply", reason="agent_failed"),
    "lost 3 tasks as it never connected": lambda: with_failures("code", 3, ignored_tools=True),
    "changes with the wording": lambda: logs.run(
        {"tools": f"{'1' * 20}/{'11110' * 4}", "code": f"{'11110' * 4}/{'1' * 20}"}
    ),
    "Tool errors came in a bunch, in 5 tasks": lambda: with_tool_errors(range(5)),
    "met tool errors in 7 tasks, and its rival in 0": lambda: with_tool_errors(range(0, 20, 3)),
    "Shorter tool definitions alone explain 83%": lambda: logs.run(
        EVEN, CHEAP, arms({"definition_tokens": 260}, {"definition_tokens": 10})
    ),
    "An older version": lambda: logs.run(EVEN, CHEAP, arms(LISTED), method=3),
    "leaves out Acme's containers": lambda: logs.run(CODE_WINS, CHEAP, arms(code=CHARGED)),
    "Without it, code in our sandbox would cost 50% less": lambda: drawn.run(8, **CACHED),
    "A model played the user": lambda: drawn.run(8),
    "Production ran on another model, gpt-4o": lambda: drawn.run(8, traffic={"model": "gpt-4o"}),
    "75% fewer round-trips than production": lambda: drawn.run(8, tools={"tokens": 1000, "requests": 1}),
    "average 50% of the size": lambda: drawn.run(8, traffic={"tokens": 8_000_000}),
    "only 62% of your tokens": lambda: drawn.run(8, traffic={"share_of_tokens": 0.62}),
}


@pytest.mark.parametrize("says", EARNED)
def test_a_run_earns_the_caveat(says):
    assert says in " ".join(caveats(EARNED[says]()))


SPARED = {
    "a saving where both mostly fail": lambda: logs.run(dict.fromkeys(EVEN, "1000" * 5), CHEAP, arms(LISTED)),
    "a script, as the outlook says": lambda: logs.run(
        EVEN, arms=arms({"scripted": True}, {"scripted": True})
    ),
    "too few tasks, as the headline says": lambda: logs.run({"tools": "1110", "code": "1110"}),
    "a sound run": lambda: logs.run(CODE_WINS),
    "a loss that the choice has allowed for": lambda: cut_short(
        {arm: f"0{CODE_WINS[arm]}" for arm in EVEN}, 1
    ),
    "one failure at a limit": lambda: with_failures("tools", 1, outcome="step_limit"),
    "the winner's own failures": lambda: with_failures("code", 2, CODE_WINS, outcome="context_overflow"),
    "an older method, where nothing was saved": lambda: logs.run(EVEN, arms=arms(LISTED), method=3),
    "today's method": lambda: logs.run(EVEN, CHEAP, arms(LISTED), method=4),
    "a warning that only sounds grave": lambda: logs.run(EVEN, warnings=("The run is incomplete.",)),
    "a run too far from production for any decision": lambda: drawn.run(8, tools={"calls": 0}),
    "a doubt on a rival that isn't recommended": lambda: logs.run(
        {"tools": "1" * 6 + "0" * 14, "code": "1" * 18 + "00", "other": "1" * 6 + "0" * 14},
        arms=[*arms(), logs.arm("other", "made-up/big", traits=ModeTraits())],
    ),
}


@pytest.mark.parametrize("name", SPARED)
def test_what_could_not_change_the_decision_is_no_caveat(name):
    assert caveats(SPARED[name]()) == []


def test_the_weightiest_come_first_and_the_rest_are_counted():
    traffic = {"model": "gpt-4o", "share_of_tokens": 0.62}
    run = drawn.run(8, traffic=traffic, header={"warnings": ("From the setup.",)})
    summary = summarize(run)
    assert summary.caveats[0].startswith("Production ran on")
    assert summary.further_caveats[-1].startswith("A model played the user")
    assert the_rest(summary) == "1 more caveat and 2 notes"


@pytest.mark.slow
def test_a_wrong_spot_check_is_a_caveat(harness, tmp_path):
    folder = logs.save(unkeyed.run(dict.fromkeys(EVEN, "77778")), tmp_path / "run")
    unkeyed.review(harness, folder)
    assert "the same wrong answer in 1 of 5 spot checks" in " ".join(caveats(read_run(folder)))


@pytest.mark.slow
def test_an_overruled_judge_is_a_caveat(harness, tmp_path):
    folder = logs.save(prose.run(dict.fromkeys(EVEN, "1" * 30)), tmp_path / "run")
    with ScriptedJudge(going_by(prose.is_right)) as judge:
        rows = unkeyed.ruled(harness("review", folder, "--sheet", *judge.flags)[1], lambda *_: True)
    rows[:2] = [row | {"right": "neither"} for row in rows[:2]]
    harness("review", folder, "--from", unkeyed.write(folder / "sheet.csv", rows))
    assert f"A person overruled 2 of the {len(rows)} labels" in " ".join(caveats(read_run(folder)))
