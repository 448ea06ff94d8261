"""Notice a gap between two arms that lies in how they word their answers, more than in what they found."""

from collections import Counter
from collections.abc import Sequence

from codemode_harness.results.pairs import Pair
from codemode_harness.words import counted

_MISSES = {
    "other_form": "had the right value in a form that wasn't accepted",
    "no_answer_line": "had no ANSWER line and no single value",
}


def gap_in_form(pairs: Sequence[Pair], a: str, b: str) -> str | None:
    """A warning, if the form of the answers accounts for over half of one arm's lead."""
    lead = sum(pair.correct(a) - pair.correct(b) for pair in pairs)
    ahead, behind = (a, b) if lead > 0 else (b, a)
    missed = lost_on_form(pairs, behind, ahead)
    if not lead or 2 * (missed.total() - lost_on_form(pairs, ahead, behind).total()) <= abs(lead):
        return None
    causes = " and ".join(f"{counted(count, 'reply')} {_MISSES[miss]}" for miss, count in missed.items())
    return (
        f"{a} and {b} differ mainly in the form of their answers. Where {ahead} was right "
        f"and {behind} wasn't, {causes}. Read them with `harness show`."
    )


def lost_on_form(pairs: Sequence[Pair], arm: str, rival: str) -> Counter[str]:
    """The arm's misses of form, by kind, in the pairs that its rival got right."""
    misses = (pair.episodes[arm].form_miss for pair in pairs if pair.correct(rival))
    return Counter(filter(None, misses))
