"""Figures and verdicts in words. Every form of the report uses these."""

import re

from codemode_harness.caveats import counted
from codemode_harness.summary import ArmSummary, Comparison, Interval, Ratio, Summary

UNKNOWN = "unknown"


def printable(text: str) -> str:
    """Text from a user, model or tool must not steer the terminal."""
    controls = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
    return re.sub(controls, lambda match: ascii(match[0])[1:-1], text)


def percent_range(interval: Interval | None) -> str:
    return "-" if interval is None else f"{interval[0]:.0%} to {interval[1]:.0%}"


def p_value(p: float) -> str:
    return f"{p:.2g}" if p < 0.04 or p > 0.06 else f"{p:.3g}"


def ratio(value: Ratio) -> str:
    if value.ratio is None:
        return UNKNOWN
    return f"{value.ratio:.2f}x" + (f" ({value.ci[0]:.2f} to {value.ci[1]:.2f})" if value.ci else "")


def verdict(comparison: Comparison) -> str:
    a, b = comparison.a, comparison.b
    if comparison.verdict is None:
        return f"No verdict on {b} against {a}: a scripted run says nothing of a model's accuracy."
    if comparison.difference is None or comparison.difference_ci is None:
        return f"Inconclusive: no task was finished by both {a} and {b}."
    gap, (low, high) = comparison.difference, comparison.difference_ci
    leader, other = (b, a) if gap >= 0 else (a, b)
    low, high = (low, high) if gap >= 0 else (-high, -low)
    corrected = "" if comparison.adjusted_p_value == comparison.p_value else " after Holm's correction"
    p = p_value(comparison.adjusted_p_value)
    evidence = f"95% interval {low * 100:+.0f} to {high * 100:+.0f}; p = {p}{corrected}"
    points = f"{abs(gap) * 100:.0f} points" if abs(gap) >= 0.015 else f"{abs(gap) * 100:.1f} points"
    if comparison.verdict != "inconclusive":
        return f"{leader} is more accurate than {other}, by {points} ({evidence})."
    if comparison.more_templates is None:
        return (
            f"Inconclusive: {a} and {b} got equally many right, which doesn't make them equal ({evidence})."
        )
    more = counted(comparison.more_templates, "more question template")
    return (
        f"Inconclusive: {leader} leads {other} by {points}, which could be chance ({evidence}). "
        f"If that gap is real, about {more} would settle it."
    )


def qualifications(comparison: Comparison, summary: Summary) -> list[str]:
    """What the margin and the phrasings add to the verdict."""
    a, b, said = comparison.a, comparison.b, []
    if summary.margin is not None and comparison.verdict:
        shown = "is" if b in comparison.no_worse else "isn't shown to be"
        said.append(f"{b} {shown} no worse than {a} by {summary.margin * 100:g} points.")
    if comparison.survives_phrasings is not None:
        holds = "holds in each" if comparison.survives_phrasings else "doesn't hold in each"
        said.append(f"The verdict {holds} of the {summary.phrasings} phrasings.")
    return said


def describe_run(summary: Summary) -> str:
    repeats = f", {summary.repeats} times each" if summary.repeats > 1 else ""
    repeats += f", in {summary.phrasings} phrasings" if summary.phrasings > 1 else ""
    toolset = f" ({summary.toolset})" if summary.toolset not in (None, "handles") else ""
    return (
        f"{summary.suite}{toolset}: {counted(summary.tasks, 'task')} from {counted(summary.templates, 'template')}"
        f"{repeats}, seed {summary.seed}, {summary.started[:10]}"
    )


def describe_model(arm: ArmSummary) -> str:
    window = f"window {arm.context_window:,}" if arm.context_window else None
    if arm.scripted:
        return f"{arm.model} ({'; '.join(filter(None, ['scripted, not a model', arm.server, window]))})"
    sampling = ", ".join(f"{name} {value}" for name, value in arm.sampling.items())
    default = None if "temperature" in arm.sampling else "sampling was the provider's default"
    enforced = {True: "schemas enforced", False: "schemas not enforced", None: "schema enforcement unknown"}
    details = [arm.server, window, sampling, default, enforced[arm.schemas_enforced]]
    return f"{arm.model} ({'; '.join(filter(None, details))})"


def describe_security(summary: Summary) -> list[tuple[str, str]]:
    security = summary.security
    lines = [("Allowed", _names(security.allowed))]
    if security.withheld:
        lines.append(("Withheld", _names(security.withheld)))
    if security.writing:
        repeats = "on" if security.idempotent else "off"
        rules = f"{security.write_policy}, at most {security.max_writes} an episode, idempotency {repeats}"
        lines.append(("Writes", f"{_names(security.writing)}: {rules}"))
    if summary.sandbox:
        lines.append(("Sandbox", f"{summary.sandbox}: {'; '.join(security.layers)}"))
    for label, arm in summary.modes.items():
        if arm.readable is not None:
            tables = tuple(f"{name}({', '.join(columns)})" for name, columns in arm.readable.items())
            lines.append(("Readable", f"{label} has no allowlist, and could read all of {_names(tables)}"))
        if arm.refused_tools:
            asked = tuple(f"{name} ({count})" for name, count in arm.refused_tools.items())
            lines.append(("Refused", f"{label} asked for {_names(asked)}"))
    return lines


def _names(names: tuple[str, ...], shown: int = 20) -> str:
    more = f" and {len(names) - shown} more" if len(names) > shown else ""
    return (", ".join(names[:shown]) or "none") + more
