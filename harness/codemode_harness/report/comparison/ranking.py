"""Each of several rivals: whether it is recommended, why, and what it needs."""

from collections.abc import Iterator

from codemode_harness.report import document as doc
from codemode_harness.report.document import Block, Facts, Span
from codemode_harness.results import wording
from codemode_harness.results.summary import Ranking, Standing


def narrow(ranking: Ranking | None) -> Iterator[Block]:
    """For a terminal, which has no room for a column of what each needs."""
    if ranking is None:
        return
    rows = [[one.arm, f"{_answer(one, ranking)}: {_reason(one, ranking)}"] for one in ranking.rivals]
    yield doc.Table([[f"Against {ranking.baseline}", "Recommended?"], *rows], left=2)
    alike: dict[str, list[str]] = {}
    for one in ranking.rivals:
        alike.setdefault(one.needs, []).append(one.arm)
    yield Facts(doc.labelled("Needs", (f"{', '.join(arms)}: {needs}" for needs, arms in alike.items())))


def wide(ranking: Ranking | None, *, is_page: bool) -> Iterator[Block]:
    if ranking is None:
        return
    entries = []
    for place, one in enumerate(ranking.rivals, start=1):
        # On a page the name is an anchor, and a label may be any text.
        name = f"rival-{place}" if is_page else one.arm
        tone: doc.Tone = "good" if one.recommended and not _beaten_by(one, ranking) else "plain"
        cells: list[doc.Text] = [[Span(_answer(one, ranking), tone)], _reason(one, ranking), one.needs]
        entries.append(doc.Entry(name, [Span(one.arm, "arm")], cells))
    yield doc.Listing([f"Against {ranking.baseline}", "Recommended?", "Why", "Needs"], entries, "ranking")


def findings(ranking: Ranking | None) -> list[str]:
    """Each rival's result in full."""
    return [f"{one.arm}: {' '.join(one.findings)}" for one in ranking.rivals] if ranking else []


def _answer(one: Standing, ranking: Ranking) -> str:
    if _beaten_by(one, ranking):
        return "yes, but beaten"
    return "yes, best" if one.arm == ranking.best else "yes" if one.recommended else "no"


def _beaten_by(one: Standing, ranking: Ranking) -> list[str]:
    return [other.arm for other in ranking.rivals if one.arm in other.beats]


def _reason(one: Standing, ranking: Ranking) -> str:
    above = _beaten_by(one, ranking)
    return one.reason + f"; it loses to {wording.listed(above)}" * bool(above)
