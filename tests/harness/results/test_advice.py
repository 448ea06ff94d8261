import re
from dataclasses import replace
from pathlib import Path

import pytest

from codemode_harness.models.prices import Price
from codemode_harness.results import advice
from codemode_harness.results.analysis import summarize
from codemode_harness.results.pairs import planned_pairs
from codemode_harness.results.pairwise import compare_arms
from harness import logs

ALL, HALF = "1" * 40, "10" * 20
CHEAP_CODE = {"tools": 16_000, "code": 4000}


def slow(*case):
    return pytest.param(*case, marks=pytest.mark.slow)


def decided(run):
    return advice.decide(advice.choices_of(run.header, compare_arms(run.header, planned_pairs(run))))


def recommended(*arguments, **keywords):
    return logs.report(*arguments, **keywords).summary.recommendation


@pytest.mark.parametrize(
    ("tools", "code", "tokens", "margin", "choice", "ground"),
    [
        (HALF, ALL, None, None, "code", "more_accurate"),
        (HALF, ALL, CHEAP_CODE, None, "code", "more_accurate"),
        (ALL, HALF, CHEAP_CODE, 0.05, "tools", "more_accurate"),
        (ALL * 4, ALL * 4, CHEAP_CODE, 0.05, "code", "cheaper"),
        # A real loss of 5 points, within a margin of 15.
        slow(ALL * 5, "0" * 10 + "1" * 190, CHEAP_CODE, 0.15, "code", "cheaper"),
        slow(ALL * 5, "0" * 10 + "1" * 190, CHEAP_CODE, 0.02, "tools", "more_accurate"),
        slow(ALL * 4, ALL * 4, None, None, None, "undecided"),
        slow(ALL * 4, ALL * 4, None, 0.05, None, "alike"),
        ("00000", "11111", CHEAP_CODE, 0.5, None, "undecided"),
        # Code's failures are cheap, and its right answers aren't.
        slow(HALF * 4, HALF * 4, {"tools": 1000, "code": (1000, 100)}, 0.05, None, "alike"),
        # Code's right answers are cheap, and its failures eat the saving.
        slow(HALF * 4, HALF * 4, {"tools": 1000, "code": (500, 9000)}, 0.05, None, "alike"),
        # Code's failures came without usage, so what it spent isn't known.
        slow(HALF * 4, HALF * 4, {"tools": 1000, "code": (500, 0)}, 0.05, None, "alike"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else None,
)
def test_the_rule_chooses_the_same_arm_whichever_is_first(tools, code, tokens, margin, choice, ground):
    for results in ({"tools": tools, "code": code}, {"code": code, "tools": tools}):
        found = decided(logs.run(results, tokens, margin=margin))
        kind = "inconclusive" if choice is None else "stay" if choice == next(iter(results)) else "switch"
        assert (found.kind, found.choice, found.foremost.ground) == (kind, choice, ground)


def test_an_inconclusive_run_says_how_many_more_questions():
    report = logs.report({"tools": "1100110000", "code": "1111100000"})
    more = report.summary.comparisons[0].more_templates
    assert more > 10 and f"about {more} more distinct questions" in report.summary.recommendation.next_step


def test_the_questions_asked_for_do_clear_the_margin():
    more = recommended({"tools": "1" * 10, "code": "1" * 10}, CHEAP_CODE, margin=0.1).more_questions

    def kind(count):
        return recommended({"tools": "1" * count, "code": "1" * count}, CHEAP_CODE, margin=0.1).kind

    assert (kind(more), kind(10 + more)) == ("inconclusive", "switch")


def test_many_tasks_of_one_template_are_one_question():
    tasks = [logs.task(number, template=f"form{number % 3}") for number in range(40)]
    assert recommended({"tools": "0" * 40, "code": ALL}, tasks=tasks).kind == "inconclusive"


@pytest.mark.parametrize(
    ("arms", "says"),
    [
        ([logs.arm("tools", scripted=True), logs.arm("code", scripted=True)], "a script"),
        ([logs.arm("tools"), logs.arm("tools#2")], "control"),
        ([logs.arm("none"), logs.arm("code")], "guessed"),
        ([logs.arm("code"), logs.arm("none")], "guessed"),
        ([logs.arm("code")], "compares nothing"),
    ],
)
def test_some_runs_recommend_nothing_however_clear_the_gap(arms, says):
    found = recommended(
        dict(zip((arm.label for arm in arms), (HALF, ALL), strict=False)), arms=arms, margin=0.05
    )
    assert (found.kind, found.choice) == ("none", None) and says in found.headline


def test_a_verdict_that_flips_with_the_phrasing_is_no_verdict():
    report = logs.report({"tools": f"{'0' * 40}/{ALL}", "code": f"{ALL}/{'0' * 8}{'1' * 32}"})
    assert report.summary.comparisons[0].verdict == "code"
    found = report.summary.recommendation
    assert found.kind == "inconclusive" and "tools leads code by 20 points in phrasing 2." in found.reasons


@pytest.mark.slow
def test_a_saving_that_flips_with_the_phrasing_is_no_saving():
    both = f"{ALL * 3}/{ALL * 3}"
    run = logs.run({"tools": both, "code": both}, CHEAP_CODE, margin=0.1)
    assert summarize(run).recommendation.kind == "switch"
    dearer = [logs.episode("code", f"t{number}", tokens=20_000, phrasing=1) for number in range(120)]
    found = summarize(replace(run, episodes=(*run.episodes[:360], *dearer))).recommendation
    assert found.kind == "inconclusive" and "flips with the phrasing" in found.reasons[1]


@pytest.mark.slow
def test_two_models_are_weighed_in_money_or_not_at_all():
    def choice(first, second):
        arms = [
            logs.arm("tools", "a/small", price=first),
            logs.arm("code", "a/large", price=second),
        ]
        return recommended({"tools": ALL * 4, "code": ALL * 4}, CHEAP_CODE, arms, margin=0.05).choice

    low, high = Price(input=1, output=1), Price(input=10, output=10)
    assert [choice(low, None), choice(low, high), choice(low, low)] == [None, "tools", "code"]


@pytest.mark.parametrize(
    ("first", "others", "decision"),
    [
        (HALF, (HALF, ALL), ("switch", "search", (), "search")),
        (HALF, (ALL, ALL), ("switch", None, ("code", "search"), "code")),
        (ALL, (HALF, HALF), ("stay", "tools", (), "code")),
        (ALL, (HALF, "00" + ALL[2:]), ("inconclusive", None, (), "search")),
        ("0" * 40, ("0" * 40, "1000" * 10), ("none", None, (), "search")),
    ],
    ids=["one", "two", "stay", "open", "poor"],
)
def test_many_arms_get_one_decision_which_speaks_of_the_most_promising(first, others, decision):
    found = decided(logs.run({"tools": first, "none": "0" * 40, "code": others[0], "search": others[1]}))
    assert (found.kind, found.choice, found.level, found.foremost.compared.b) == decision


def test_the_docs_state_the_rule_in_the_pages_words():
    docs = re.sub(
        r"\s+", " ", (Path(__file__).parents[3] / "docs/reference/reports.md").read_text(encoding="utf-8")
    )
    assert [step for step in (*advice.RULE, advice.RULE_TERMS) if step not in docs] == []
