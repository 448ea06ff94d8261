import pytest

from fakes import call, code, say

TOOLS = 'def look(fails: bool) -> int:\n    """Look."""\n    return 1 // (not fails)\n'
TASKS = [{"question": f"Number {n}", "answer": 1} for n in range(12)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("in_tools", "in_code", "warned"),
    [
        ((), (), []),
        ((1, 5, 9), (1, 7), []),
        (
            (4, 5, 6),
            (5, 6, 7),
            ["Tool errors came in a bunch: 4 pairs met one, all from number 5 to 8 of 12"],
        ),
        ((), range(0, 12, 2), ["Tool errors fell mostly on code: 6 episodes met one, against 0 in tools"]),
    ],
)
def test_errors_are_warned_of_only_if_they_bunch_in_time_or_in_an_arm(run, suite, in_tools, in_code, warned):
    def script(question, turn, tools):
        fails = int(question.split()[-1]) in (in_tools if tools else in_code)
        return say("1") if turn else call("look", fails=fails) if tools else code(f"look({fails})")

    warnings = run(suite(TOOLS, tasks=TASKS), script).summary.warnings
    assert [one.partition(". ")[0] for one in warnings if one.startswith("Tool errors")] == warned
