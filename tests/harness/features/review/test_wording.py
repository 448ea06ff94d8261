"""What a report says of a review at each of its stages. No two counts may seem to disagree."""

from dataclasses import replace

import pytest

from codemode_harness.log.storage import read_run
from codemode_harness.results.analysis import summarize
from codemode_harness.results.review import wording
from harness import logs, unkeyed
from harness.features.review import prose
from scripted_judge import ScriptedJudge, going_by

TWELVE = {"tools": "777777788877", "code": "777777777788"}
"""Five disagreements and seven agreements, of which five are spot checks. Code gains one task."""


def said(folder):
    """The table's key, and all the warnings."""
    summary = summarize(run := read_run(folder))
    key = wording.key(summary, run)
    assert len(key) <= 180 and key.startswith(f"{wording.mark(summary, run)} With")
    assert "pair" not in " ".join([key, *summary.warnings])
    return key, " ".join(summary.warnings)


def test_each_stage_of_a_persons_review_accounts_for_every_task(harness, tmp_path):
    folder = logs.save(unkeyed.run(TWELVE), tmp_path / "run")
    key, warnings = said(folder)
    assert "judged: 5 tasks whose answers differ, which the range allows for, and 5 spot checks." in key
    assert "A person has yet to judge 10 tasks (5 disagreements and 5 spot checks)." in warnings

    rows = unkeyed.ruled(harness("review", folder, "--sheet")[1])
    two = [row for row in rows if row["answer_a"] != row["answer_b"]][:2]
    errors = harness("review", folder, "--from", unkeyed.write(tmp_path / "two.csv", two))[2]
    key, warnings = said(folder)
    assert "judged: 3 tasks whose answers differ" in key and "So far a person judged 2." in key
    assert "has judged 2 tasks (2 disagreements) and has yet to judge 8 tasks" in warnings
    assert "Still to judge: 8 tasks." in errors

    unkeyed.review(harness, folder)
    key, warnings = said(folder)
    assert key == (
        "* With no answer key, only the gap is known: a person judged the 5 tasks whose answers differ, "
        "and 7 more had the same answer."
    )
    assert summarize(read_run(folder)).modes["code"].outcomes["unjudged"] == 2
    assert "agree on 2 more tasks, which can't move the gap and will stay unjudged" in warnings


def test_the_review_counts_repeats_as_the_report_does(harness, tmp_path):
    made = unkeyed.run({"tools": "78", "code": "87"}, repeats=2)
    again = [one.model_copy(update={"repeat": 1}) for one in made.episodes]
    folder = logs.save(replace(made, episodes=(*made.episodes, *again)), tmp_path / "run")
    assert "The sheet has 4 attempts (as 2 rows)." in harness("review", folder, "--sheet")[2]
    assert "yet to judge 4 attempts" in said(folder)[1]


def test_a_run_with_a_key_has_no_mark():
    summary = summarize(run := logs.run({"tools": "10", "code": "11"}))
    assert wording.mark(summary, run) == wording.key(summary, run) == ""


@pytest.mark.slow
def test_a_models_labels_are_marked_once_they_count(harness, tmp_path):
    folder = logs.save(prose.run({"tools": "10" * 8, "code": "1" * 16}), tmp_path / "run")
    with ScriptedJudge(going_by(prose.is_right)) as judge:
        errors = harness("review", folder, "--sheet", *judge.flags)[2]
    key, warnings = said(folder)
    assert "For a person to judge: 10 tasks." in errors and "yet to judge 10 tasks" in warnings
    assert (
        "judged: 10 tasks" in key and "labels on 6 more don't count yet" in key and "settled" not in warnings
    )
    prose.person(harness, folder)
    assert said(folder)[0] == "* With no answer key, a person judged 10 tasks and 6 are model-labelled."
