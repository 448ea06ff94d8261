import pytest

from codemode_harness.gate.calls import Result
from codemode_harness.gate.retries import Retries


def really_run(replies):
    """A letter is a write, `?` a write that fails, and `!` any other failure. Returns the writes that ran."""
    retries, ran, failed = Retries(), "", False
    for reply in replies.split():
        retries.next_reply(after_a_failure=failed)
        failed = "!" in reply or "?" in reply
        for write in reply.strip("!."):
            if write == "?":
                retries.failed()
            elif retries.earlier_result(write) is None:
                retries.happened(write, Result("ok"))
                ran += write
    return ran


@pytest.mark.parametrize(
    ("replies", "ran"),
    [
        pytest.param("a a a", "aaa", id="no failure, so each is meant"),
        pytest.param("a b a", "aba", id="alternating"),
        pytest.param("ab! abc", "abc", id="resent from the start"),
        pytest.param("aa! aaa", "aaa", id="equal writes are counted"),
        pytest.param("ab! b", "abb", id="not from the start"),
        pytest.param("ab! cab", "abcab", id="a new write comes first"),
        pytest.param("ab! acb", "abcb", id="it departs midway"),
        pytest.param("a?c abc", "acb", id="the failed one is mended"),
        pytest.param("ab! ! a! ab", "ab", id="the retry fails too"),
        pytest.param("a! . a", "aa", id="a good reply lies between"),
        pytest.param("a! a a", "aa", id="a retry is replayed once"),
    ],
)
def test_only_a_retry_is_replayed(replies, ran):
    assert really_run(replies) == ran
