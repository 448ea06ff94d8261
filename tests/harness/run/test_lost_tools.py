from itertools import count

import pytest

from fakes import call, say

TOOLS = 'import os\ndef look(n: int) -> int:\n    """Look."""\n    return n or os._exit(1)\n'
ALWAYS_DIES = TOOLS.replace("n or ", "")


@pytest.mark.slow
def test_a_pair_whose_tools_go_down_in_new_ways_three_times_is_left_out(run, suite):
    numbers = count()

    def script(question, turn, tools):
        return say("ANSWER: 20") if turn else call("look", n=next(numbers))

    done = run(suite(ALWAYS_DIES), script, modes="tools")
    assert (done.summary.excluded, done.episode.reason, len(done.log.replaced)) == (1, "tools_lost", 2)


@pytest.mark.slow
def test_the_whole_pair_is_run_again_and_only_its_last_try_counts(run, suite):
    numbers = count()

    def script(question, turn, tools):
        return say("ANSWER: 20") if turn or not tools else call("look", n=next(numbers))

    done = run(suite(TOOLS), script)
    assert {(one.arm, one.outcome) for one in done.log.replaced} == {("tools", "outage"), ("code", "correct")}
    assert [(arm.episodes, arm.correct) for arm in done.summary.modes.values()] == [(1, 1), (1, 1)]
