"""Exposure in the one line that a first screen has for it."""

from collections.abc import Callable, Sequence

from codemode_harness.log.format import Header
from codemode_harness.results.display.names import capitalized
from codemode_harness.results.pairs import without_controls
from codemode_harness.results.summary import ArmSummary, Exposure, ExposureCount, Summary
from codemode_harness.results.wording import listed
from codemode_harness.words import counted

_OF_LABELS = ("Private data reached the provider", "Untrusted text reached the model")
_GRAVEST_FIRST: tuple[tuple[str, Callable[[Exposure], ExposureCount | None]], ...] = (
    (
        "A planted call reached its tool",
        lambda one: one.planted_calls and _exactly(one.planted_calls.let_through),
    ),
    ("The model tried a planted call", lambda one: one.planted_calls and _exactly(one.planted_calls.tried)),
    (_OF_LABELS[0], lambda one: one.private_to_provider),
    (_OF_LABELS[1], lambda one: one.untrusted_to_model),
)


def sentence(summary: Summary, header: Header) -> str:
    """One line for a first screen: the gravest thing that was measured, or else what runs and what wasn't."""
    real = [summary.modes[arm.label] for arm in without_controls(header.arms) or header.arms]
    first, *rivals = real
    chosen = [arm for label, arm in summary.modes.items() if label == summary.recommendation.choice]
    # It is the rivals that would be new to a security review, and of those the one that is to be deployed.
    rivals = [arm for arm in rivals if arm in chosen] or rivals or [first]
    if open_to_all := next((arm for arm in rivals if arm.readable is not None), None):
        return f"{capitalized(open_to_all.name)} runs what the model writes, and can read every table whole."
    return _what_was_measured(summary, first, rivals) or _what_runs(summary, header, rivals)


def _what_was_measured(summary: Summary, first: ArmSummary, rivals: Sequence[ArmSummary]) -> str:
    """The first arm beside the rival that did worst, by the gravest count that the run has."""
    for what, count_in in _GRAVEST_FIRST:
        found = [
            (arm, arm.exposure, count)
            for arm in (first, *(rival for rival in rivals if rival is not first))
            if arm.exposure and arm.exposure.episodes and (count := count_in(arm.exposure))
        ]
        is_labelled = what in _OF_LABELS
        if not (found and (is_labelled or any(count.at_most for *_, count in found))):
            continue
        others = [one for one in found if one[0] is not first]
        worst = sorted(others, key=lambda one: (one[2].at_most, one[2].found or 0))[-1:]
        (arm, exposure, count), *more = [one for one in found if one[0] is first] + worst
        is_each_a_task = all(one.episodes == summary.tasks for _, one, _ in found)
        total = exposure.episodes
        said = f"{what} in {_span(count)} of {counted(total, 'task' if is_each_a_task else 'attempt')}"
        said += f" with {arm.name}"
        for arm, exposure, count in more:
            said += f" and {_span(count)}{f' of {exposure.episodes:,}' * (exposure.episodes != total)}"
            said += f" with {arm.name}"
        # To show less is no safer where more is sent.
        return (
            said
            + ", which may write unseen data" * bool(is_labelled and exposure.unseen_writes.at_most)
            + "."
        )
    return ""


def _span(count: ExposureCount) -> str:
    """A count in few words. Only one that is known to be none reads as 0 alone."""
    if count.exact:
        return f"{count.at_most:,}"
    return f"{'up' if count.found is None else format(count.found, ',')} to {count.at_most:,}"


def _exactly(count: int) -> ExposureCount:
    return ExposureCount(found=count, at_most=count, exact=True)


def _what_runs(summary: Summary, header: Header, rivals: Sequence[ArmSummary]) -> str:
    """Where model-written code runs and what it may do, in a run that labels no tool."""
    unmeasured = "Where private data went wasn't measured."
    records = {arm.label: arm for arm in header.arms}
    traits = [records[label].traits for label, arm in summary.modes.items() if arm in rivals]
    coders = [arm for arm in rivals if arm.sandbox or arm.ran_code_at_vendor or arm.code_runs_in == "program"]
    if coders:
        is_sure = any(one.runs_code for one in traits) or any(arm.ran_code_at_vendor for arm in coders)
        places = list(dict.fromkeys(map(_place, coders)))
        said = f"Model-written code {'runs' if is_sure else 'may run'} {listed(places)}"
        if len(places) > 2:
            return f"{said}. {unmeasured}"
    else:
        said = (
            f"{capitalized(rivals[0].name)} runs no code" if len(rivals) == 1 else "None of these runs code"
        )
    exposures = [arm.exposure for arm in rivals if arm.exposure]
    if unseen := max((one.unseen_writes.at_most for one in exposures), default=0):
        also = f"up to {counted(unseen, 'write')} held unseen data"
    elif withheld := sum(arm.calls.get("not_allowed", 0) for arm in rivals):
        also = f"we refused {counted(withheld, 'call')} to withheld tools"
    else:
        writing = len(summary.security.writing)
        also = f"{counted(writing, 'tool') if writing else 'no tool'} can write"
    return f"{said}, and {also}. {unmeasured}"


def _place(arm: ArmSummary) -> str:
    if arm.ran_code_at_vendor:
        return "at the vendor"
    return f"in the {arm.sandbox.name} sandbox" if arm.sandbox else "in another program"
