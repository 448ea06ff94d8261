"""What the sentences of a first screen share."""

from typing import Literal

from codemode_harness.log.format import Header
from codemode_harness.results.pairs import are_twins
from codemode_harness.results.summary import Deciding, Summary

NoRival = Literal["one_arm", "scripted", "control", "guesses"]


def why_no_rival(header: Header) -> NoRival:
    """Why no arm of this run is one that could be chosen over another."""
    if len(header.arms) == 1:
        return "one_arm"
    if any(arm.model.scripted for arm in header.arms):
        return "scripted"
    return "control" if are_twins(*header.arms[:2]) else "guesses"


def deciding_of(summary: Summary, a: str, b: str) -> Deciding | None:
    """The figures of the table's row on b against a."""
    return next(one.deciding for one in summary.comparisons if (one.a, one.b) == (a, b))


def fitted(most_words: int, *wordings: str) -> str:
    """The first wording that is short enough, or else the last."""
    return next((one for one in wordings if len(one.split()) <= most_words), wordings[-1])
