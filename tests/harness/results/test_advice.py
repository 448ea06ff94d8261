import re
from dataclasses import replace
from pathlib import Path

import pytest

from codemode_harness.models.prices import Price
from codemode_harness.results import advice
from codemode_harness.results.analysis import summarize
from harness import logs

ALL, HALF = "1" * 40, "10" * 20
CHEAP_CODE = {"tools": 16_000, "code": 4000}


def slow(*case):
    return pytest.param(*case, marks=pytest.mark.slow)


def recommended(*arguments, **keywords):
    return logs.report(*arguments, **keywords).summary.recommendation


@pytest.mark.parametrize(
    ("tools", "code", "tokens", "margin", "choice", "says"),
    [
        (HALF, ALL, None, None, "code", "more accurate than tools, by 50 points."),
        (HALF, ALL, CHEAP_CODE, None, "code", "and uses fewer tokens"),
        (ALL, HALF, CHEAP_CODE, 0.05, "tools", "though it uses more tokens"),
        (ALL * 4, ALL * 4, CHEAP_CODE, 0.05, "code", "no worse by your margin of 5 points"),
        # A real loss of 5 points, within a margin of 15.
        slow(ALL * 5, "0" * 10 + "1" * 190, CHEAP_CODE, 0.15, "code", "it uses fewer tokens than tools"),
        slow(ALL * 5, "0" * 10 + "1" * 190, CHEAP_CODE, 0.02, "tools", "more accurate"),
        slow(ALL * 4, ALL * 4, None, None, None, "tied"),
        slow(ALL * 4, ALL * 4, None, 0.05, None, "neither is shown to cost less"),
        ("00000", "11111", CHEAP_CODE, 0.5, None, "more distinct question"),
        # Code's failures are cheap, and its right answers aren't.
        slow(HALF * 4, HALF * 4, {"tools": 1000, "code": (1000, 100)}, 0.05, None, "neither is shown"),
        # Code's right answers are cheap, and its failures eat the saving.
        slow(HALF * 4, HALF * 4, {"tools": 1000, "code": (500, 9000)}, 0.05, None, "neither is shown"),
        # Code's failures came without usage, so what it spent isn't known.
        slow(HALF * 4, HALF * 4, {"tools": 1000, "code": (500, 0)}, 0.05, None, "neither is shown"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else None,
)
def test_the_rule_chooses_the_same_arm_whichever_is_first(tools, code, tokens, margin, choice, says):
    for results in ({"tools": tools, "code": code}, {"code": code, "tools": tools}):
        found = recommended(results, tokens, margin=margin)
        kind = "inconclusive" if choice is None else "stay" if choice == next(iter(results)) else "switch"
        assert (found.kind, found.choice) == (kind, choice)
        assert says in found.headline


def test_an_inconclusive_run_says_how_many_more_questions():
    report = logs.report({"tools": "1100110000", "code": "1111100000"})
    more = report.summary.comparisons[0].more_templates
    assert more > 10 and f"about {more} more distinct questions" in report.summary.recommendation.headline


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
        ([logs.arm("tools", scripted=True), logs.arm("code", scripted=True)], "scripted"),
        ([logs.arm("tools"), logs.arm("tools#2")], "control"),
        ([logs.arm("none"), logs.arm("code")], "none mode"),
        ([logs.arm("code"), logs.arm("none")], "none mode"),
        ([logs.arm("code")], "one arm"),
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
    assert found.kind == "inconclusive" and "tools leads code by 20 points in phrasing 2" in found.headline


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
    ("first", "others", "headline"),
    [
        (HALF, (ALL, HALF), "Switch to code:"),
        (HALF, (ALL, ALL), "Switch to code or search:"),
        (ALL, (HALF, HALF), "Stay with tools: it is chosen over code and search."),
        (ALL, (HALF, "00" + ALL[2:]), "Inconclusive: no arm is shown to be better than tools, and it would"),
        ("0" * 40, ("0" * 40, "1000" * 10), "No recommendation: every arm got under half right."),
    ],
    ids=["one", "two", "stay", "open", "poor"],
)
def test_many_arms_get_one_recommendation(first, others, headline):
    results = {"tools": first, "none": "0" * 40, "code": others[0], "search": others[1]}
    assert recommended(results).headline.startswith(headline)


def test_the_docs_state_the_rule_in_the_pages_words():
    docs = re.sub(
        r"\s+", " ", (Path(__file__).parents[3] / "docs/reference/reports.md").read_text(encoding="utf-8")
    )
    assert [step for step in (*advice.RULE, advice.RULE_TERMS) if step not in docs] == []
