import pytest

from codemode_harness.records import Usage
from fakes import say

TASKS = [{"id": f"t{n}", "question": f"Question {n}?", "answer": 20} for n in range(10)]


@pytest.mark.slow
@pytest.mark.parametrize("usage", [Usage(), Usage(input_tokens=0, output_tokens=0), Usage(input_tokens=100)])
@pytest.mark.parametrize("cap", [{"max_cost": 5, "price": "3,15"}, {"max_tokens": 10**6}, {}])
def test_a_capped_run_stops_when_usage_stops_coming(run, suite, usage, cap):
    summary = run(suite(tasks=TASKS), [say("ANSWER: 20", usage)], **cap).summary
    is_told = any("3 replies came with no usage" in warning for warning in summary.warnings)
    assert (summary.complete, is_told) == (not cap, bool(cap))
