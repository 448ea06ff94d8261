"""Two runs' differences, for a terminal or a CI log. The last line is the verdict."""

from collections.abc import Iterator, Sequence

from codemode_harness.features.diff.changes import Change, CostChange, Diff
from codemode_harness.report.document import Document, Facts, Headline, Notes, Table, Title, labelled
from codemode_harness.results import wording
from codemode_harness.results.display import numbers
from codemode_harness.results.summary import Amount
from codemode_harness.words import counted

_SCRIPTED = (
    "`reference` is scripted, not a model: nothing is left to chance, so any lost task is a regression."
)


def failures(diff: Diff, allowed_rise: float | None) -> list[str]:
    """Each reason for which the check fails. `allowed_rise` is a share of the cost."""
    found = list(diff.broken)
    for change in diff.changes if allowed_rise is not None else ():
        if change.cost.bill.of_totals is None:
            found.append(f"The cost of {change.arm} can't be checked, since its usage is unknown.")
        elif rise := change.cost.rise_beyond(allowed_rise or 0):
            interval = change.cost.bill.of_totals_ci
            is_sure = change.scripted or (interval and interval[0] > 1)
            chance = "" if is_sure else " Its interval includes no rise, so that could be chance."
            found.append(
                f"Cost rose in {change.arm}: in all it takes {rise:.1%} more {change.cost.unit}.{chance}"
            )
    if diff.regressed:
        found.append(f"Regression in {wording.listed(diff.regressed)}: tasks were lost, and not by chance.")
    return found


def document(diff: Diff, settings: Sequence[str], failed: Sequence[str]) -> Document:
    """The report. `settings` says what differed between the runs, and `failed` why the check fails."""
    size = f"{counted(diff.tasks, 'task')} in both runs, from {counted(diff.templates, 'template')}"
    title = Title(size, labelled("Changed", settings or ["nothing that the logs record"]))
    columns = [_column(change) for change in diff.changes]
    # An arm lacks a row of costs that doesn't apply to it.
    titles = [*dict.fromkeys(title for column in columns for title in column)]
    rows = [[title, *(column.get(title, "-") for column in columns)] for title in titles]
    table = Table([*rows, ["Verdict", *(change.verdict for change in diff.changes)]])
    tasks = [
        (label, f"{change.arm}: {wording.names(names)}")
        for change in diff.changes
        for label, names in (("Broke", change.broke), ("Fixed", change.fixed))
        if names
    ]
    notes = Notes([*diff.notes, *[_SCRIPTED] * any(change.scripted for change in diff.changes)], "caveats")
    blocks = (
        title,
        table,
        Facts(labelled("Bills", dict.fromkeys(_terms(diff))) + tasks + labelled("Exposure", diff.exposure)),
        notes,
        Headline(failed or ["No regression is shown."]),
    )
    return Document(blocks, arms=[change.arm for change in diff.changes])


def _column(change: Change) -> dict[str, str]:
    gap = numbers.points((change.right_after - change.right_before) / change.pairs)
    return {
        "": change.arm,
        "Right before": f"{change.right_before}/{change.pairs}",
        "Right after": f"{change.right_after}/{change.pairs}",
        "Change in points (95%)": gap + f" ({numbers.points_range(change.interval)})" * (not change.scripted),
        "p": "-" if change.scripted else wording.p_value(change.p_value),
        **_costs(change.cost),
    }


def _costs(cost: CostChange) -> dict[str, str]:
    """The bills, and the change that --max-cost-rise reads, which may be in another measure."""
    total, interval = cost.bill.of_totals, cost.bill.of_totals_ci
    checked = numbers.change(total) if total else wording.UNKNOWN
    checked += f" ({numbers.change_range(interval)})" if interval else ""
    cells = {"Bill before": _amount(cost.before), "Bill after": _amount(cost.after)} if cost.pricing else {}
    if cost.is_the_bill:
        return cells | {"Change in the bill": checked}
    if cost.ratio:
        cells["Change in the bill"] = numbers.change(cost.ratio)
    return cells | {"Change with no caching assumed" if cost.in_money else "Change in tokens": checked}


def _amount(bill: Amount | None) -> str:
    return "at least " * bill.is_at_least + numbers.money(bill.value) if bill else wording.UNKNOWN


def _terms(diff: Diff) -> Iterator[str]:
    priced = {change.arm: change.cost.pricing for change in diff.changes if change.cost.pricing}
    for arm, pricing in priced.items():
        whose = f"{arm}: " * any(other != pricing for other in priced.values())
        yield f"{whose}for 1,000 of these tasks, in {numbers.currency(pricing.currency)} {pricing.basis}"
    for change in diff.changes:
        if 0 < (known := change.cost.bill.pairs) < change.pairs:
            some = f"{known:,} of {change.pairs:,}"
            yield f"{change.arm}: the change is on the {some} whose usage is known in both runs"
        elif known and not (change.cost.before and change.cost.after):
            yield "can't be compared without a price for each model"
