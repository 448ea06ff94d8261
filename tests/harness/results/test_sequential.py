import math
import random
from itertools import product

import pytest

from codemode_harness.log.format import SequentialDesign
from codemode_harness.models.prices import Price
from codemode_harness.results.analysis import summarize
from codemode_harness.results.significance import SequentialTest, evidence
from harness import logs

ONE_EACH = SequentialDesign(most_tasks=1)


def test_the_evidence_is_the_mean_of_four_products():
    gains = [1, -1, 0.25, 0.25]
    expected = sum(math.prod(1 + share * x for x in gains) for share in (0.3, 0.5, 0.7, 0.9)) / 4
    assert evidence(gains) == pytest.approx(expected)
    assert math.isfinite(evidence([1] * 100_000))


def test_the_bet_is_fair_at_the_margins_edge():
    chances = {1: 0.1, 0: 0.7, -1: 0.2}
    expected = sum(
        math.prod(map(chances.get, leads))
        * SequentialTest(1).evidence_against(0.1, [(1, lead) for lead in leads])
        for leads in product(chances, repeat=5)
    )
    assert expected == pytest.approx(1)


@pytest.mark.parametrize("seed", range(20))
def test_the_interval_the_test_and_the_margin_agree(seed):
    rng, test = random.Random(seed), SequentialTest(3)
    leads = [(size := rng.randint(1, 3), rng.randint(-(seed % 2), size)) for _ in range(rng.randint(6, 40))]
    assert (test.least_lead(leads) > 0) == (test.p_value(leads) <= 0.05 and sum(y for _, y in leads) > 0)
    loss = test.worst_loss(leads, 2)
    assert test.no_worse(leads, loss + 1e-6, 2) and not test.no_worse(leads, loss - 1e-6, 2)


def test_a_run_that_may_be_looked_at_again_needs_more_for_a_winner():
    marks = {"tools": "0" * 6 + "1" * 10, "code": "1" * 16}
    assert summarize(logs.run(marks)).comparisons[0].verdict == "code"
    assert summarize(logs.run(marks, stakes=ONE_EACH)).comparisons[0].verdict == "inconclusive"
    marks = {"tools": "0" * 8 + "1" * 8, "code": "1" * 16}
    assert summarize(logs.run(marks, stakes=ONE_EACH)).recommendation.choice == "code"


@pytest.mark.slow
def test_a_saving_needs_more_where_one_may_look_again():
    marks = dict.fromkeys(["tools", "code"], "1" * 60)
    arms = [logs.arm(label, price=Price(input=1, output=4, cached=1)) for label in marks]
    choices = [
        summarize(logs.run(marks, {"code": tokens}, arms, margin=0.1, stakes=stakes)).recommendation.choice
        for tokens, stakes in ((920, None), (920, ONE_EACH), (500, ONE_EACH))
    ]
    assert choices == ["code", None, "code"]


def test_tasks_that_are_no_evidence_can_still_withdraw_a_choice():
    stakes = SequentialDesign(most_tasks=1, idle=tuple(f"t{number}" for number in range(60, 80)))
    marks = {"tools": "1" * 80, "code": "1" * 60 + "0" * 20}
    assert summarize(logs.run(marks, {"code": 200}, margin=0.1, stakes=stakes)).recommendation.choice is None


def test_a_stated_trade_asks_for_no_more_questions():
    marks = {"tools": "1" * 57 + "000", "code": "00" + "1" * 58}
    found = summarize(logs.run(marks, {"code": 400})).recommendation
    assert "unless you would risk" in found.headline
    assert found.more_questions is None and "more distinct" not in " ".join(found.reasons)
