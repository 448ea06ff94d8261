"""Sentences that tell a reader what a run's arms and columns mean."""

from codemode_harness.log.format import ArmRecord
from codemode_harness.report.content import Report
from codemode_harness.results.pairs import are_twins, without_controls


def controls(report: Report) -> list[str]:
    arms = report.run.header.arms
    real = without_controls(arms)
    return [
        f"{arm.label} is a control, and no part of the recommendation: {_purpose(arm, real)}."
        for arm in arms
        if arm not in real
    ]


def _purpose(control: ArmRecord, real: list[ArmRecord]) -> str:
    if control.traits.only_guesses:
        return "the model gets the questions and no tools, which shows what it can guess"
    twin = next(arm for arm in real if are_twins(arm, control))
    return f"it repeats {twin.label}, which shows how large a gap chance alone makes"


def accuracy_gap(first: str) -> str:
    return (
        f"A gap is the arm's accuracy minus that of {first}, in percentage points. It could be chance unless "
        "p is at most 0.05. That p counts the tasks of one template as one question, and has Holm's "
        "correction for the number of arms."
    )
