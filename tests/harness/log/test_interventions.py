"""Interventions are logged as typed records, and older logs gain them with the counts that they had."""

import json
import time
from collections import Counter
from pathlib import Path

import pytest

from codemode_harness.log.format import InterventionKind
from codemode_harness.log.interventions import KINDS
from codemode_harness.log.storage import read_run
from codemode_harness.results.analysis import summarize
from codemode_harness.results.interventions import named_constraints
from fakes import call
from harness import logs

ROOT = Path(__file__).parents[3]


def test_each_is_in_the_episodes_line_with_the_reply_that_it_followed(run, suite):
    done = run(suite(), [call("read_rows", table="orders")], modes="tools", max_steps=2, max_result_bytes=20)
    line = json.loads((done.folder / "log.jsonl").read_text().splitlines()[-1])
    met = [(one["kind"], one["reply"]) for one in line["interventions"]]
    assert met == [("cut", 1), ("cut", 2), ("steps", 2)]


def test_every_kind_has_its_effects_and_is_in_the_docs():
    page = (ROOT / "docs/method.md").read_text(encoding="utf-8")
    assert set(KINDS) == set(InterventionKind.__args__)
    for kind, effects in KINDS.items():
        row = next(line for line in page.splitlines() if line.startswith("|") and f"`{kind}`" in line)
        *_, shortens, lengthens, flags, _ = row.split("|")
        assert (bool(shortens.strip()), bool(lengthens.strip())) == (effects.shortens, effects.lengthens)
        assert effects.flag in flags


@pytest.mark.slow
@pytest.mark.parametrize("place", [logs.STUDY, logs.OLD_STUDY / "smollm2", logs.OLD_STUDY / "granite"])
def test_an_older_log_keeps_its_counts(place):
    run = read_run(place)
    for arm in summarize(run).modes.values():
        met = Counter(arm.interventions)
        assert met["stall"] == arm.stalls and met["steps"] == arm.outcomes.get("step_limit", 0) - arm.stalls
        assert (met["cut"], met["output"]) == (arm.cut_results, arm.truncated_replies)
        assert (met["calls"], met["window"]) == (
            arm.calls.get("over_budget", 0),
            arm.outcomes.get("context_overflow", 0),
        )
    assert all(arm.example_characters > 500 for arm in run.header.arms if arm.traits.has_tools)
    assert any(episode.interventions for episode in run.episodes)
    assert any("added a line on each tool's result" in warning for warning in summarize(run).warnings)
    # These logs hold the defaults of their time as if they had been given.
    named = named_constraints(run.header)
    assert named["stall"] == "--max-stalls 2" and not named.keys() & {"cut", "call_time", "block_time"}


@pytest.mark.parametrize(
    ("answer", "outcome", "asks"),
    [
        ("8. Shall I go on?", "wrong_answer", True),
        ("8\N{FULLWIDTH QUESTION MARK}", "wrong_answer", True),
        ("I need your approval.", "no_answer", True),
        ("See https://example.com/?page=8", "wrong_answer", False),
        ("7. Anything else?", "correct", False),
        ("8\nWould you like a breakdown?", "wrong_answer", False),
        ("Done. Do you need anything else?", "wrong_state", False),
        ("7\nWould you like a breakdown?", "unjudged", False),
        ("Which order?", "unjudged", True),
        ("8", "unjudged", False),
    ],
)
def test_which_replies_end_on_a_question(answer, outcome, asks):
    met = logs.episode("tools", "t", answer=answer, outcome=outcome).interventions
    assert [one.kind for one in met] == ["question"] * asks


def test_a_long_reply_with_no_full_stop_is_read_in_linear_time():
    started = time.process_time()
    logs.episode("tools", "t", answer="x" * 30_000, outcome="unjudged")
    assert time.process_time() - started < 1
