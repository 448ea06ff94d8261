import math

import pytest

from codemode_harness.runtime.gate.calls import Result
from codemode_harness.runtime.gate.writes import Retries


def really_run(replies, window=math.inf):
    """A letter is a write, and a capital one whose result is lost. `!` is a failure, and `.` only reads."""
    retries, ran = Retries(window), ""
    for reply in replies.split():
        retries.next_reply()
        for write in reply.strip("."):
            if write == "!" or write.isupper():
                retries.failed()
            if write == "!" or retries.earlier_result(write):
                continue
            if retries.is_in_doubt(write):
                retries.warn_of(write)
                continue
            retries.ran(
                write, Result("timeout", error="", may_have_run=True) if write.isupper() else Result("ok")
            )
            ran += write
    return ran


@pytest.mark.parametrize(
    ("replies", "ran"),
    [
        pytest.param("a a a", "aaa", id="no failure, so each is meant"),
        pytest.param("a b a", "aba", id="alternating"),
        pytest.param("ab! abc", "abc", id="resent from the start"),
        pytest.param("aa! aaa", "aaa", id="equal writes are counted"),
        pytest.param("ab! b", "ab", id="not from the start"),
        pytest.param("ab! cba", "abc", id="in another order"),
        pytest.param("ab! a b", "ab", id="one a reply"),
        pytest.param("a!c abc", "acb", id="the failed one is mended"),
        pytest.param("ab! ! a! ab", "ab", id="the retry fails too"),
        pytest.param("a! . . . . a", "a", id="replies that only read lie between"),
        pytest.param("a! b a", "ab", id="another write lies between"),
        pytest.param("a! a a", "aa", id="once more really runs it"),
        pytest.param("AA AA", "A", id="a loop doesn't repeat a write in doubt"),
        pytest.param("A b A", "Ab", id="a write in doubt outlasts another"),
        pytest.param("A A A", "AA", id="once more really runs a write in doubt"),
    ],
)
def test_only_a_retry_is_replayed(replies, ran):
    assert really_run(replies) == ran


@pytest.mark.parametrize(
    ("replies", "ran"),
    [("a! . . a", "a"), ("a! . . . a", "aa"), ("A . . . A", "AA"), ("a! . . a! . . a", "a")],
)
def test_a_session_replays_for_three_blocks(replies, ran):
    assert really_run(replies, window=3) == ran
