import pytest

from codemode_harness.episode.episode import stalls
from codemode_harness.log.storage import read_run
from codemode_harness.report.tables import outcomes
from fakes import calls, code, say
from harness import logs


def counting(mode, *tables):
    if mode == "tools":
        return calls(*(("count_rows", {"table": table}) for table in tables))
    return code("\n".join(f"count_rows({table!r})" for table in tables))


@pytest.mark.parametrize("mode", ["tools", "code"])
def test_a_reply_with_one_call_that_worked_is_no_stall(run, suite, mode):
    script = [*(counting(mode, "orders", wrong) for wrong in "abc"), say("ANSWER: 20")]
    assert run(suite(), script, modes=mode, max_stalls=2).episode.outcome == "correct"


def test_code_that_swallows_its_errors_stalls_as_a_tool_list_would(run, suite):
    script = [code(f"try: count_rows({wrong!r})\nexcept ToolError: pass") for wrong in "abc"]
    done = run(suite(), script, modes="code", max_stalls=2)
    assert (done.arm.outcomes, done.arm.stalls, done.arm.round_trips) == ({"step_limit": 1}, 1, 2)
    assert outcomes(done.summary)[1:] == [["stalled", "1"]]


@pytest.mark.parametrize("mode", ["tools", "code"])
def test_asking_for_the_same_table_again_brings_no_new_result(run, suite, mode):
    sorting = calls(("sort_rows", {"table": "orders", "by": "amount"}))
    again = sorting if mode == "tools" else code("sort_rows('orders', 'amount')\nprint(missing)")
    done = run(suite(), [again] * 6 + [say("ANSWER: 20")], modes=mode, max_stalls=2)
    assert (done.episode.ending, done.arm.round_trips) == ("stalled", 3)


def test_49_of_the_studys_stalls_in_code_were_no_stalls_by_this_rule():
    stalled = [episode for episode in read_run(logs.STUDY).episodes if episode.reason == "stalled"]
    spared = [one.arm for one in stalled if stalls(one.transcript, one.calls, one.searches) < 2]
    assert spared.count("code") >= 49 and len(spared) < len(stalled)
