"""Any two arms can be compared and chosen between, not only those that a run sets against each other."""

from itertools import combinations

from codemode_harness.results.choice import DecisionSettings, choose
from codemode_harness.results.pairs import planned_pairs
from codemode_harness.results.pairwise import PairedComparison, family
from codemode_harness.results.review.queue import review_queue
from harness import logs


def test_a_family_shares_one_chance_of_an_error_among_any_arms():
    run = logs.run({"tools": "0" * 16 + "1" * 4, "search": "0" * 6 + "1" * 14, "code": "1" * 20})
    pairs = planned_pairs(run)
    terms = DecisionSettings(None, review_queue(run.header, pairs), len(pairs))
    compared = family(PairedComparison(match, pairs) for match in combinations(run.header.arms, 2))
    # They differ on 10, 16 and 6 tasks, all one way.
    assert [one.p_value for one in compared] == [2 / 2**10, 2 / 2**16, 2 / 2**6]
    assert [one.adjusted_p_value for one in compared] == [4 / 2**10, 6 / 2**16, 2 / 2**6]
    assert [choose(one, terms).choice for one in compared] == ["search", "code", "code"]
