"""The statistics, against published figures, worked cases, brute force and a small simulation."""

import math
import random
import runpy
from itertools import combinations, product
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace

import numpy as np
import pytest
from pytest import approx

from codemode_harness.log.format import Episode, Header, SuiteRecord, TaskRecord
from codemode_harness.log.storage import Run
from codemode_harness.results import stats
from codemode_harness.results.analysis import summarize

bench = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "verdicts.py")))


def singles(plus, minus, total):
    return [(1, 1)] * plus + [(1, -1)] * minus + [(1, 0)] * (total - plus - minus)


def normal_p(z):
    return math.erfc(z / math.sqrt(2))


def compared(shape, right):
    """A report's comparisons, from real records of one simulated run."""
    templates = np.arange(len(shape.sizes)).repeat(shape.sizes)
    tasks = [
        TaskRecord(id=str(number), kind="", template=str(template), question="", answer=0)
        for number, template in enumerate(templates)
    ]
    episodes = tuple(
        Episode(arm=str(arm), task=task.id, outcome="correct" if result else "wrong_answer")
        for task, results in zip(tasks, right, strict=True)
        for arm, result in enumerate(results)
    )
    arms = [shape.matches[0][0], *(arm for _, arm in shape.matches)]
    header = Header(started="", suite=SuiteRecord(name="", sha256="", tasks=tasks), arms=arms)
    return summarize(Run(Path(), header, episodes)).comparisons


# The figures of the next two tests are from the textbook chapter "Tool Design as API Design".
@pytest.mark.parametrize(
    ("right", "published"),
    [(0, [0, 6]), (1, [0.3, 8.9]), (2, [0.9, 11.4]), (7, [5.8, 22.2]), (15, [15.8, 37.2]), (60, [94, 100])],
)
def test_published_wilson_intervals(right, published):
    for interval in stats.wilson(right / 60, 60), stats.accuracy_interval(singles(right, 0, 60)):
        assert [round(100 * end, 1) for end in interval] == published


@pytest.mark.parametrize(("better", "published"), [(45, "5.7e-14"), (5, "0.0625"), (3, "0.25")])
def test_published_mcnemar_values(better, published):
    for p in stats.mcnemar_p(0, better), stats.difference_p(singles(0, better, 60)):
        assert f"{p:.{2 if better == 45 else 3}g}" == published


def test_a_summary_of_15_against_60_right():
    (comparison,) = compared(bench.Shape("", (1,) * 60), [(1, 1)] * 15 + [(0, 1)] * 45)
    assert (comparison.only_a, comparison.only_b, comparison.verdict) == (0, 45, "1")
    assert comparison.p_value == comparison.mcnemar_p == 2**-44


def test_accuracy_of_clustered_tasks_worked_by_hand():
    # Padded: (4, 4), (4, 2), (4, 0), (4, 4), (4, 0). q = 1/2, v = 16/400, deff = 3.2.
    assert stats.accuracy_interval([(4, 4), (4, 2), (4, 0)]) == approx(stats.wilson(0.5, 12 / 3.2))
    # All or nothing: ten tasks say as much as one.
    assert stats.accuracy_interval([(10, 10)] * 6 + [(10, 0)] * 2) == approx(stats.wilson(0.75, 8))
    # k = 10/4, q = 5.5/9, and the residuals are 7/6, -11/18, -55/36 and 35/36.
    effect = (42**2 + 22**2 + 55**2 + 35**2) / 36**2 / 9 / (11 / 18 * 7 / 18)
    assert effect < 2.5
    assert stats.accuracy_interval([(3, 3), (1, 0)]) == approx(stats.wilson(0.75, 4 / effect))


def test_difference_of_clustered_tasks_worked_by_hand():
    # With two templates of -4 and two of +4: q = 24/64, and the residuals are 0.5, -5.5 and 2.5.
    gaps, error = [(4, 2)] * 12, math.sqrt(12 * 0.5**2 + 2 * 5.5**2 + 2 * 2.5**2) / 64
    assert stats.difference_p(gaps) == approx(normal_p(0.375 / error))
    # For 15 degrees of freedom, t is 2.13145 at 2.5% and 2.48988 at 1.25%.
    low, high = 0.375 - 2.13145 * error, 0.5 + 2.13145 * error
    assert stats.difference_interval(gaps) == approx((low, high), abs=1e-5)
    assert stats.difference_interval(gaps, 2)[0] == approx(0.375 - 2.48988 * error, abs=1e-4)
    assert stats.difference_interval([(4, -2)] * 12) == approx((-high, -low), abs=1e-5)


def test_a_clean_sweep_needs_six_templates_however_many_tasks():
    assert stats.difference_p([(1000, 1000)] * (stats.FEWEST_TEMPLATES - 1)) == 2 / 32 > stats.ALPHA
    assert stats.difference_p([(1000, 1000)] * stats.FEWEST_TEMPLATES) == 2 / 64
    assert stats.difference_p([]) == stats.difference_p([(3, 0)] * 9) == 1


def test_a_winners_interval_does_not_cross_zero():
    for plus, minus, total in product(range(6, 16), range(5), (20, 60, 500)):
        if stats.difference_p(singles(plus, minus, total)) <= stats.ALPHA:
            assert stats.difference_interval(singles(plus, minus, total))[0] >= 0
            assert stats.difference_interval(singles(minus, plus, total))[1] <= 0
    assert stats.difference_p([(100, 42)] * 10) <= stats.ALPHA
    assert stats.difference_interval([(100, 42)] * 10)[0] == 0
    assert stats.difference_interval(singles(5, 0, 60))[0] < 0


def test_sign_flip_equals_brute_force():
    rng = random.Random(0)
    for _ in range(100):
        gaps = [rng.randint(-5, 9) for _ in range(rng.randint(0, 8))]
        sums = map(sum, product(*((gap, -gap) for gap in gaps)))
        assert stats.sign_flip_p(gaps) == approx(fmean(abs(total) >= abs(sum(gaps)) for total in sums))


@pytest.mark.slow
def test_students_t_is_scipys():
    from scipy.special import stdtrit

    # The last level is that of one comparison among 100.
    for degrees, alpha in product((*range(1, 130), 999, 1000, 10_003), (0.05, 0.01, 0.05 / 15, 0.0005)):
        assert stats.student_t(degrees, alpha) == approx(stdtrit(degrees, 1 - alpha / 2), rel=1e-11)


def test_holm():
    assert stats.holm([0.01, 0.04, 0.03, 0.005]) == approx([0.03, 0.06, 0.06, 0.02])
    assert stats.holm([0.6, 0.7]) == [1, 1]
    six_better = [(0, 1, 0)] * 6
    assert [one.verdict for one in compared(bench.Shape("", (1,) * 6, arms=3), six_better)] == [
        "inconclusive"
    ] * 2


def test_pass_k_is_the_share_of_subsets_that_are_all_right():
    tries = [(1, 1, 1, 1), (1, 1, 0, 1), (0, 1, 0, 0), (1, 1)]
    expected = [
        fmean(fmean(map(all, combinations(task, k))) for task in tries if len(task) >= k) for k in range(1, 5)
    ]
    assert stats.pass_k([(len(task), sum(task)) for task in tries]) == approx(expected)
    assert stats.pass_k([]) == ()


def test_a_ratio_weighs_templates_equally():
    # The templates' log ratios are 0, 1 and 2 times log 2, and t is 4.3027 for two degrees of freedom.
    ratio, interval = stats.typical_ratio([[0.5, 2], [2] * 50, [4]])
    factor = 2 ** (4.3027 / math.sqrt(3))
    assert (ratio, *interval) == approx((2, 2 / factor, 2 * factor), rel=1e-4)
    assert stats.typical_ratio([[2, 8]]) == (approx(4), None)


def test_the_templates_said_to_be_needed_give_a_verdict_about_four_times_in_five():
    seen, rng = [(3, 3)] * 4 + [(3, -3), (3, -1), (3, 1)] + [(3, 0)] * 5, random.Random(0)
    total = len(seen) + stats.more_templates_needed(seen)
    named = fmean(stats.difference_p(rng.choices(seen, k=total)) <= stats.ALPHA for _ in range(300))
    assert 0.7 < named < 0.9
    assert stats.more_templates_needed([(3, 1), (3, -1)]) is None
    assert stats.more_templates_needed([(5, 5)] * 2) + 2 >= stats.FEWEST_TEMPLATES


@pytest.mark.slow
def test_the_simulation_judges_as_a_report_does():
    shape = bench.Shape("", (1, 2, 3) * 4, arms=3)
    right = bench.simulate(shape, bench.template_effects(0.4), 12, np.random.default_rng(0))
    named = bench.verdicts(shape, right)
    assert named == [[one.verdict for one in compared(shape, run)] for run in right]
    assert {"1", "inconclusive"} == {run[0] for run in named}


def test_the_simulated_worlds_have_the_accuracies_that_they_claim():
    shape, rng = bench.Shape("", (2,) * 10, repeats=2, phrasings=2), np.random.default_rng(0)
    unequal = [make(gap) for make in (bench.template_effects, bench.interactions) for gap in (-0.2, 0.4)]
    for world in [*bench.NO_DIFFERENCE.values(), *unequal, bench.rare_collapse(0, -0.1)]:
        observed = bench.simulate(shape, world, 1000, rng).mean(axis=(0, 1))
        assert observed == approx([world.accuracy, world.accuracy + world.gap], abs=0.015)


@pytest.mark.slow
@pytest.mark.parametrize("world", ["interactions", "collapse, lead 40"])
def test_false_winners_are_rare_where_counting_tasks_would_name_many(world, monkeypatch):
    def rate():
        shape = bench.Shape("", (2, 4, 6) * 3, repeats=2, arms=3)
        return bench.false_winners(shape, bench.NO_DIFFERENCE[world], 300, np.random.default_rng(0))

    def over_tasks(gaps):
        return stats.mcnemar_p(sum(max(-y, 0) for _, y in gaps), sum(max(y, 0) for _, y in gaps))

    assert rate() <= stats.ALPHA
    monkeypatch.setattr(stats, "difference_p", over_tasks)
    assert rate() > 0.15


@pytest.mark.slow
def test_a_rare_collapse_needs_two_made_up_templates_at_each_extreme(monkeypatch):
    counts = (6, 9, 12, 26, 54)
    assert max(bench.worst_exact_rates(counts)) <= stats.ALPHA
    monkeypatch.setattr(stats, "PADDING", 1)
    assert bench.worst_exact_rates(counts)[0] > stats.ALPHA


def test_the_ratio_of_totals_worked_by_hand():
    # Without each template the ratios are 3/2, 3/2 and 1, whose logs lie g/3, g/3 and 2g/3 from their mean.
    ratio, (low, high) = stats.ratio_of_totals([(1, 1), (1, 1), (1, 2)])
    gap = math.log(1.5)
    variance = 2 / 3 * 6 * gap**2 / 9 + 4 * gap**2 / 9 + math.log(1.5) ** 2
    assert (ratio, high / ratio, ratio / low) == approx(
        (4 / 3, *[math.exp(4.30265 * variance**0.5)] * 2), rel=1e-4
    )


def test_the_bills_interval_holds_on_costs_with_a_long_tail():
    costs = np.random.default_rng(0).lognormal(0, 1, (400, 40, 2)).tolist()
    intervals = [stats.ratio_of_totals(run)[1] for run in costs]
    assert 0.93 < np.mean([low < 1 < high for low, high in intervals]) < 0.995
