"""The words of a recommendation are plain, short, and true to the decision."""

import re
from dataclasses import replace
from typing import get_args

import pytest

from codemode_harness.log.format import InterventionKind, Traffic
from codemode_harness.log.interventions import KINDS
from codemode_harness.log.storage import read_run
from codemode_harness.results.analysis import summarize
from codemode_harness.results.display import numbers
from codemode_harness.results.interventions import EXAMPLES
from codemode_harness.results.recommendation import limits
from harness import logs, unkeyed
from harness.results import drawn, generated

BUDGETS = {"headline": 30, "outlook": 50, "next_step": 20}
JARGON = re.compile(
    r"(?i)--\w|`|\bharness\b|\bp ?[=<≤]|\b(?:intervention|pair|template|holm|arm|phrasing|episode)s?\b"
    r"|\d times|\bNone\b(?! is)|[{}]|over 0|\b0 points"
)
OPENINGS = {
    "switch": "switch to ",
    "stay": "stay with ",
    "inconclusive": "keep ",
    "none": "don't decide on this run: ",
}


def check(summary):
    found = summary.recommendation
    for field, most in BUDGETS.items():
        said = getattr(found, field)
        assert 0 < len(said.split()) <= most and said[0].isupper() and said.endswith("."), said
        assert not JARGON.search(said), said
    assert ". " not in found.headline
    if re.search(
        "the bill by|off the bill", found.headline + found.outlook
    ):  # Only its range can promise it.
        assert any(one.deciding and one.deciding.decides_on_the_bill for one in summary.comparisons)
    advice = re.sub(r"^(under .*?, )?(and )?(going by .*?, )?", "", found.headline.lower())
    assert advice.startswith(OPENINGS[found.kind]), found.headline
    assert found.kind == "switch" or "switch" not in found.headline.lower()
    assert not found.choice or summary.modes[found.choice].name in found.headline
    for topic in ("bill|cost|tokens", "accura", "fast|slower|speed"):
        assert re.search(topic, found.outlook), found.outlook
    if found.more_questions and "distinct question" in found.next_step:
        assert f"about {found.more_questions:,} more" in found.next_step


@pytest.mark.parametrize(
    "seeds", [range(15), pytest.param(range(15, 130), marks=pytest.mark.slow)], ids=["few", "many"]
)
def test_generated_runs_get_plain_short_sentences(seeds):
    for seed in seeds:
        check(summarize(generated.run(seed)))


@pytest.mark.parametrize(
    ("run", "says"),
    [
        (logs.run({"tools": "111"}), "compares nothing"),
        (logs.run({"tools": "111", "tools#2": "110"}), "it is a control"),
        (logs.run({"tools": "111", "none": "000"}), "guessed without tools"),
        (logs.run({"tools": "111", "code": "110"}), "so few tasks"),
        (drawn.run(8, tools={"calls": 9}), "too differently from your recorded"),
        (drawn.run(8, header={"user": None}), "word for word"),
    ],
)
def test_a_run_that_can_choose_nothing_says_why(run, says):
    check(summary := summarize(run))
    assert says in summary.recommendation.headline


def test_every_intervention_has_plain_words_and_so_has_each_that_a_user_can_name():
    assert limits.WORDS.keys() == {*get_args(InterventionKind), EXAMPLES}
    header = generated.run(0).header
    for kind in limits.WORDS:
        can_be_named = kind == "flow_denied" or bool(kind in KINDS and KINDS[kind].setting)
        named = limits.named([kind], header)
        assert named.startswith("your ") == can_be_named
        assert not JARGON.search(f"{limits.cause([kind])} {limits.step([kind])} {named}")


def test_a_switch_says_what_it_saves_how_sure_that_is_and_whether_it_is_faster():
    summary = summarize(drawn.run(60, traffic=None, code={"tokens": 2400, "seconds": 1}))
    found = summary.recommendation
    assert found.headline == f"Switch to {summary.modes['code'].name}."
    assert found.outlook == (
        "It would cut the bill by about 40%. It was as accurate on these 60 conversations, but could be up "
        "to 7 points worse, within the 15 points you allow. It was faster."
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("study", "says"),
    [
        ("granite", "It cost 26% less at common prices, but that could be chance."),
        ("smollm2", "may save nothing, since part of its bill is unknown."),
    ],
)
def test_a_bill_that_is_unsure_is_no_promise(study, says):
    check(summary := summarize(read_run(logs.OLD_STUDY / study)))
    assert says in summary.recommendation.outlook


@pytest.mark.parametrize(
    ("run", "says"),
    [
        (logs.run({"tools": "100", "code": "010"}), "So few questions can't show which is more accurate."),
        (unkeyed.run({"tools": "7" * 8, "code": "8" * 8}), "Its accuracy is unknown until the answers are"),
    ],
)
def test_a_range_that_tells_nothing_is_left_to_the_table(run, says):
    outlook = summarize(run).recommendation.outlook
    assert says in outlook and "points" not in outlook and "solved" not in outlook


@pytest.mark.parametrize(("slow", "says"), [("code", "faster, but slower"), ("tools", "slower, but faster")])
def test_a_slow_tail_is_told_beside_a_faster_median(slow, says):
    arms = {"tools": {}, "code": {}, slow: lambda number: {"seconds": 0.2 if number % 10 else 6}}
    assert summarize(drawn.run(60, traffic=None, **arms)).recommendation.outlook.endswith(f"{says} at worst.")


@pytest.mark.parametrize(
    ("modes", "flag"), [(["tools", "code"], ""), (["code", "tools"], " --modes code,tools")]
)
def test_a_first_look_leads_to_a_suite_that_can_decide(modes, flag):
    arms = [logs.arm(label, "local/small") for label in ("tools", "code")]
    run = logs.run({"tools": "100", "code": "010"}, arms=arms, settings={"suite": "intro", "modes": modes})
    assert summarize(run).recommendation.how == f"harness compare -m ollama/qwen3.5:9b{flag} --tasks 60"


def test_a_saving_that_could_be_chance_is_shown_with_a_range_that_says_so():
    tasks = [logs.task(number) for number in range(80)]
    episodes = [logs.episode("tools", one.id) for one in tasks]
    episodes += [logs.episode("code", one.id, tokens=800 if n < 56 else 1250) for n, one in enumerate(tasks)]
    summary = summarize(logs.log(episodes, tasks, map(logs.arm, ("tools", "code")), margin=0.1))
    one, found = summary.comparisons[0], summary.recommendation
    assert one.tokens.of_totals_ci[1] < 1 < one.deciding.ratio_ci[1]
    assert f"{numbers.change_range(one.deciding.ratio_ci)}), so neither is shown" in found.reasons[1]
    assert "but that could be chance" in found.outlook


@pytest.mark.parametrize(
    ("name", "suite", "step"),
    [
        ("shop", {"templates": 42}, "so draft your own suite. harness init"),
        ("s.yaml", {"templates": 44}, "add about 82 to s.yaml, and then: harness extend made-up"),
        ("s.yaml", {"templates": 500}, "so run those. harness extend made-up --tasks 84"),
        ("s.yaml", {"traffic": Traffic(conversations=1000)}, "with --tasks 126 and the same seed"),
        ("s.yaml", {"traffic": Traffic(conversations=50)}, "so collect more traces"),
    ],
)
def test_more_questions_come_from_where_they_can(name, suite, step):
    marks = dict.fromkeys(("tools", "code"), "1" * 42)
    made = logs.run(marks, {"tools": 8000}, margin=0.04, settings={"suite": name})
    header = made.header.model_copy(update={"suite": made.header.suite.model_copy(update=suite)})
    check(summary := summarize(replace(made, header=header)))
    found = summary.recommendation
    assert "about 84 more" in found.next_step and step in f"{found.next_step} {found.how}"


@pytest.mark.parametrize(
    ("header", "calls", "step"),
    [
        ({}, 9, "before a whole run"),
        ({"user": None}, 2, "--user-model MODEL"),
        ({}, 2, "or have a model judge them first. harness review made-up"),
    ],
)
def test_a_review_is_asked_for_only_where_one_could_decide(header, calls, step):
    tasks = [drawn.task(number, answer=None) for number in range(21)]
    arms = {"tools": {"outcome": "unjudged", "calls": calls}, "code": {"outcome": "unjudged", "turns": ()}}
    check(summary := summarize(drawn.run(tasks=tasks, header=header, **arms)))
    assert step in f"{summary.recommendation.next_step} {summary.recommendation.how}"


def test_of_many_rivals_the_outlook_is_of_the_most_promising():
    marks = {"tools": "1" * 20, "search": "1" * 20, "code": "1" * 20, "hybrid": "10" * 10}
    summary = summarize(logs.run(marks, {"code": 500, "hybrid": 100}, margin=0.02))
    assert summary.recommendation.outlook.startswith(
        f"The most promising rival, {summary.modes['code'].name},"
    )
