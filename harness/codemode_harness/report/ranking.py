"""The ranking of several rivals, as each form of the report shows it."""

from collections.abc import Iterator

from codemode_harness.report import document as doc
from codemode_harness.report.document import Block, Facts, Paragraph, Span
from codemode_harness.results import wording
from codemode_harness.results.summary import Ranking, Standing

_UNITS = {"tokens": "Tokens", "cost_without_caching": "Bill, no caching"}


def narrow(ranking: Ranking | None) -> Iterator[Block]:
    """For a terminal, which has no room for a column of what each needs."""
    if ranking is None:
        return
    rows = [[f"Against {ranking.baseline}", "Recommended?", *_figure_titles(ranking)]]
    rows += [
        [one.arm, f"{_answer(one, ranking)}: {_reason(one, ranking)}", *_figures(one, ranking)]
        for one in ranking.rivals
    ]
    yield doc.Table(rows, left=2)
    alike: dict[str, list[str]] = {}
    for one in ranking.rivals:
        alike.setdefault(one.needs, []).append(one.arm)
    needs = doc.labelled("Needs", (f"{', '.join(arms)}: {needs}" for needs, arms in alike.items()))
    yield Facts([("Key", _key(ranking)), *needs])


def wide(ranking: Ranking | None, *, is_page: bool) -> Iterator[Block]:
    if ranking is None:
        return
    entries = [
        doc.Entry(
            f"rival-{place}"
            if is_page
            else one.arm,  # On a page it is an anchor, and a label may be any text.
            [Span(one.arm, "arm")],
            [
                [
                    Span(
                        _answer(one, ranking),
                        "good" if one.recommended and not _beaten_by(one, ranking) else "plain",
                    )
                ],
                _reason(one, ranking),
                *_figures(one, ranking),
                one.needs,
            ],
        )
        for place, one in enumerate(ranking.rivals, start=1)
    ]
    heading = [f"Against {ranking.baseline}", "Recommended?", "Why", *_figure_titles(ranking), "Needs"]
    yield doc.Listing(heading, entries, "ranking")
    yield Paragraph(_key(ranking), "key")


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


def _unit(ranking: Ranking) -> str | None:
    """The name of the measure of cost, if all the rivals have the same."""
    measures = {one.measure for one in ranking.rivals if one.measure}
    return None if len(measures) > 1 else _UNITS.get(next(iter(measures), "cost"), "Bill")


def _figure_titles(ranking: Ranking) -> list[str]:
    return ["Accuracy, points", _unit(ranking) or "Bill"]


def _figures(one: Standing, ranking: Ranking) -> list[str]:
    accuracy = wording.UNKNOWN if one.difference is None else wording.signed(one.difference)
    accuracy += f" ({wording.signed_range(one.difference_ci)})" * bool(one.difference_ci)
    bill = wording.with_interval(one.ratio, one.ratio_ci)
    if not _unit(ranking) and one.measure in _UNITS:
        bill += f" {_UNITS[one.measure].lower().removeprefix('bill, ')}"
    return [accuracy, bill + "*" * bool(one.uncounted and one.ratio)]


def _key(ranking: Ranking) -> str:
    key = (
        f"The figures are against {ranking.baseline}, and don't rank the rivals. Each has its own 95% "
        "interval, and a recommendation takes more, since several are tried."
    )
    key += " A star marks a bill of tokens alone." * any(
        one.uncounted and one.ratio for one in ranking.rivals
    )
    if most := [f"{one.ratio_at_most:.2f}x for {one.arm}" for one in ranking.rivals if one.ratio_at_most]:
        key += f" A saving must also be shown with the most that the maker may add: {wording.listed(most)}."
    return key
