"""A run that crosses modes with toolsets: which of the two made the difference."""

from codemode_harness.report import tables
from codemode_harness.report.document import Rows
from codemode_harness.results import wording
from codemode_harness.results.summary import Comparison, Contrast, Summary


def contrasts(summary: Summary) -> Rows:
    rows = [["One change at a time", "Points of accuracy (95%)", "p", "Tokens, both right (95%)"]]
    for one in summary.grid.contrasts if summary.grid else ():
        tokens = f"{tables.total_change(one.tokens)} on {one.tokens.pairs}" if one.tokens.pairs else "-"
        rows.append([f"{one.factor}: {one.a} to {one.b}", *_accuracy(one, summary), tokens])
    return rows


def _accuracy(one: Contrast, summary: Summary) -> list[str]:
    if one.verdict is None:
        return ["no verdict" if summary.no_verdict else "scripted", "-"]
    gap = "unjudged" if one.difference is None else wording.signed(one.difference)
    return [f"{gap} ({wording.signed_range(one.difference_ci)})", wording.p_value(one.adjusted_p_value)]


def finding(summary: Summary) -> str:
    """Whether the mode or the toolset changed accuracy, in words. It is empty for a run with no grid."""
    if (grid := summary.grid) is None:
        return ""
    if not grid.contrasts:
        first, *others = (arm for arm in summary.modes.values() if arm.toolset)
        mode = next(arm.mode for arm in others if arm.mode != first.mode)
        return (
            "This run can't tell the effect of the mode from that of the toolset. "
            f"To do that, add {mode}:{first.toolset} to --modes."
        )
    tested = {one.factor for one in grid.contrasts if one.verdict}
    sentences: list[str] = []
    for factor in ("mode", "toolset") if tested else ():
        leads = [
            _lead(one) for one in grid.contrasts if one.factor == factor and one.verdict in (one.a, one.b)
        ]
        if leads:
            sentences.insert(0, f"The {factor} made a difference to accuracy: {wording.listed(leads)}.")
        elif factor not in tested:
            sentences.append(f"No two arms differ in their {factor} alone.")
        else:
            sentences.append(f"The {factor} isn't shown to change accuracy, which doesn't rule it out.")
    if not grid.decisive and len(tested) == 2:
        if leads := [_lead(one) for one in summary.comparisons if _won_with_both_changed(one, summary)]:
            return (
                "Neither the mode nor the toolset alone is shown to change accuracy, but the two together "
                f"did: {wording.listed(leads)}."
            )
        return "Neither the mode nor the toolset is shown to change accuracy, which doesn't rule either out."
    return " ".join(sentences)


def _won_with_both_changed(one: Comparison, summary: Summary) -> bool:
    a, b = summary.modes[one.a], summary.modes[one.b]
    is_crossed = a.model == b.model and a.mode != b.mode and a.toolset != b.toolset
    return one.verdict in (one.a, one.b) and is_crossed and None not in (a.toolset, b.toolset)


def _lead(one: Contrast | Comparison) -> str:
    by = "" if one.difference is None else f" by {wording.points(one.difference)}"
    return f"{one.verdict} beat {one.a if one.verdict == one.b else one.b}{by}"
