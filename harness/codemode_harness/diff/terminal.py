"""Two runs' differences, for a terminal or a CI log. The last line is the verdict."""

from collections.abc import Sequence

from rich.console import Console

from codemode_harness.diff.results import Change, Diff
from codemode_harness.report.terminal import print_by_arm, print_labelled, print_notes, text
from codemode_harness.results import wording
from codemode_harness.words import counted


def failures(diff: Diff, allowed_rise: float | None) -> list[str]:
    """Each reason for which the check fails. `allowed_rise` is a share of the cost."""
    found = list(diff.broken)
    for change in diff.changes if allowed_rise is not None else ():
        if not change.cost.is_known:
            found.append(f"The cost of {change.arm} can't be checked, since its usage is unknown.")
        elif rise := change.cost.rise_beyond(allowed_rise or 0):
            unit = change.cost.unit
            found.append(f"Cost rose in {change.arm}: the typical task takes {rise:.1%} more {unit}.")
    if diff.regressed:
        found.append(f"Regression in {wording.listed(diff.regressed)}: tasks were lost, and not by chance.")
    return found


def dearer_in_all(diff: Diff, allowed_rise: float | None) -> list[str]:
    """A few long episodes can raise the bill and leave the typical task as it was."""
    if allowed_rise is None:
        return []
    return [
        f"In all, {change.arm} took {rise:.1%} more {change.cost.unit}. That doesn't fail the check, since "
        "the typical task isn't shown to have risen by more than is allowed."
        for change in diff.changes
        if (rise := change.cost.total_rise_beyond(allowed_rise)) and not change.cost.rise_beyond(allowed_rise)
    ]


def print_diff(
    diff: Diff, settings: Sequence[str], cost_notes: Sequence[str], failed: Sequence[str], out: Console
) -> None:
    out.print(
        text(
            f"{counted(diff.tasks, 'task')} in both runs, from {counted(diff.templates, 'template')}", "bold"
        )
    )
    print_labelled(out, [("Changed", line) for line in settings or ["nothing that the logs record"]])
    titles = [
        "",
        "Right before",
        "Right after",
        "Change in points",
        "95% interval",
        "p",
        "Tokens, both right",
        "Verdict",
    ]
    print_by_arm(out, [list(row) for row in zip(titles, *map(_column, diff.changes), strict=True)])
    out.print()
    for change in diff.changes:
        for label, tasks in (("Broke", change.broke), ("Fixed", change.fixed)):
            if tasks:
                print_labelled(out, [(label, f"{change.arm}: {wording.names(tasks)}")])
    scripted = (
        "`reference` is scripted, not a model: nothing is left to chance, so any lost task is a regression."
    )
    notes = [*diff.notes, *[scripted] * any(change.scripted for change in diff.changes), *cost_notes]
    print_notes(out, notes)
    for line in failed or ["No regression is shown."]:
        out.print(text(line, "bold"), soft_wrap=True)


def _column(change: Change) -> list[str]:
    evidence = [wording.signed_range(change.interval), wording.p_value(change.p_value)]
    return [
        change.arm,
        f"{change.right_before}/{change.pairs}",
        f"{change.right_after}/{change.pairs}",
        wording.signed((change.right_after - change.right_before) / change.pairs),
        *(["-", "-"] if change.scripted else evidence),
        wording.ratio(change.tokens) if change.tokens.pairs else "-",
        change.verdict,
    ]
