"""What a sample says of a judge's labels, and the simulation behind docs/reference/review.md."""

import importlib
from pathlib import Path

import pytest

from codemode_harness.log.format import ModelLabel
from codemode_harness.log.labels import with_judgement, with_label
from codemode_harness.results.pairs import Pair
from codemode_harness.results.review.sample import deductions
from harness import logs
from harness.features.review import prose


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
    return importlib.import_module("judges")


def ties(checked, unchecked):
    """Pairs that the judge found both right in. `checked` says, for each drawn one, whether code was."""

    def episode(arm, number):
        is_drawn = number < len(checked)
        made = prose.episode(arm, f"t{number}", f"The words of {arm}.")
        made = with_judgement(made, right=arm == "tools" or checked[number] == "1") if is_drawn else made
        label = ModelLabel(judge="j", right=True, stratum=(0, False), is_drawn=is_drawn, stands=not is_drawn)
        return with_label(made, label)

    return [
        Pair(logs.task(n, answer=None), 0, 0, {arm: episode(arm, n) for arm in ("tools", "code")})
        for n in range(len(checked) + unchecked)
    ]


@pytest.mark.parametrize(
    ("checked", "unchecked", "of_code", "of_tools"),
    [
        # By hand, for the first: 40/42 + 3 * (sqrt(4 + 40 * 61/22 * (1/21 - 1/42**2)) - 2) is 4.06.
        ("1" * 20, 40, (0, 5), (0, 5)),
        ("1" * 18 + "00", 40, (4, 11), (0, 4)),
        ("1" * 18 + "00", 0, (0, 0), (0, 0)),
    ],
)
def test_the_samples_errors_count_against_the_arm_that_they_favour(checked, unchecked, of_code, of_tools):
    pairs = ties(checked, unchecked)
    for arms, expected in ((("code", "tools"), of_code), (("tools", "code"), of_tools)):
        assert tuple(sum(one.values()) for one in deductions(pairs, *arms)) == expected


@pytest.mark.slow
@pytest.mark.parametrize("judge", ["errs in 15%, all for code", "passes everything"])
def test_a_bad_judge_seldom_leads_to_a_false_choice(bench, judge):
    truth = bench.FALSE["100% and a cheaper 90%"]
    assert bench.false_choices(truth, bench.JUDGES[judge], 60, range(100)) <= 0.05


@pytest.mark.slow
def test_the_simulation_skips_no_run_that_would_have_chosen(bench, monkeypatch):
    def endings():
        return [
            bench.review(one, bench.errs_at_random, 60, seed)
            for one in bench.TRUE.values()
            for seed in range(8)
        ]

    screened = endings()
    monkeypatch.setattr(bench, "_could_choose", lambda *_: True)
    assert screened == endings() and {last.choice for _, last in screened} == {"code", None}
