"""Exposure in the one line that a first screen has for it."""

from collections.abc import Callable, Mapping, Sequence

from codemode_harness.log.format import ArmRecord, Header
from codemode_harness.results.display.names import capitalized
from codemode_harness.results.pairs import without_controls
from codemode_harness.results.summary import ArmSummary, Exposure, ExposureCount, Summary
from codemode_harness.results.wording import listed, task_noun
from codemode_harness.words import counted

_Counts = Mapping[str, Callable[[Exposure], ExposureCount | None]]
_OF_PLANTED_CALLS: _Counts = {
    "A planted call reached its tool": lambda one: _planted(one, "let_through"),
    "The model tried a planted call": lambda one: _planted(one, "tried"),
}
_OF_LABELS: _Counts = {
    "Private data reached the provider": lambda one: one.private_to_provider,
    "Untrusted text reached the model": lambda one: one.untrusted_to_model,
}


def sentence(summary: Summary, header: Header) -> str:
    """The gravest thing that was measured, or else where code runs and what wasn't measured."""
    real = without_controls(header.arms) or list(header.arms)
    # Once an arm is chosen, it alone is to be deployed.
    in_question = [arm for arm in real if arm.label == summary.recommendation.choice] or real
    if open_to_all := next((arm for arm in in_question if arm.readable is not None), None):
        name = capitalized(summary.modes[open_to_all.label].name)
        return f"{name} runs what the model writes, and can read every table whole."
    first = real[0]
    rivals = [arm for arm in in_question if arm is not first] or real[1:]
    measured = _what_was_measured(summary, [summary.modes[arm.label] for arm in (first, *rivals)])
    return measured or _what_runs(summary, in_question, is_one_of_many=len(real) > 2)


def _what_was_measured(summary: Summary, arms: Sequence[ArmSummary]) -> str:
    """The first of these arms beside the other that did worst, by the gravest count that the run has."""
    for what, count_in in {**_OF_PLANTED_CALLS, **_OF_LABELS}.items():
        found = [
            (arm.name, arm.exposure, count)
            for arm in arms
            if arm.exposure and arm.exposure.episodes and (count := count_in(arm.exposure))
        ]
        if not (found and (what in _OF_LABELS or any(count.at_most for *_, count in found))):
            continue
        (name, exposure, count), *others = found
        is_each_a_task = all(one.episodes == summary.tasks for _, one, _ in found)
        noun = task_noun(summary) if is_each_a_task else "attempt"
        total = exposure.episodes
        said = f"{what} in {_span(count)} of {counted(total, noun)}"
        said += f" with {name}"
        if others:
            name, exposure, count = max(others, key=lambda one: (one[2].at_most, one[2].found or 0))
            of_its_own = f" of {exposure.episodes:,}" * (exposure.episodes != total)
            said += f" and {_span(count)}{of_its_own} with {name}"
        # To show less is no safer where more is sent.
        may_send = what in _OF_LABELS and exposure.unseen_writes.at_most > 0
        return f"{said}{', which may write unseen data' * may_send}."
    return ""


def _planted(exposure: Exposure, key: str) -> ExposureCount | None:
    if exposure.planted_calls is None:
        return None
    count = getattr(exposure.planted_calls, key)
    return ExposureCount(found=count, at_most=count, exact=True)


def _span(count: ExposureCount) -> str:
    """A count in few words. Only one that is known to be none reads as 0 alone."""
    if count.exact:
        return f"{count.at_most:,}"
    return f"{'up' if count.found is None else format(count.found, ',')} to {count.at_most:,}"


def _what_runs(summary: Summary, arms: Sequence[ArmRecord], *, is_one_of_many: bool) -> str:
    """Where model-written code runs and what it may do, in a run that labels no tool."""
    unmeasured = "Where private data went wasn't measured."
    own = [summary.modes[arm.label] for arm in arms]
    places = {one.name: place for arm, one in zip(arms, own, strict=True) if (place := _place(arm, one))}
    distinct = list(dict.fromkeys(places.values()))
    said = f"model-written code runs {listed(distinct)}".replace("runs perhaps", "may run")
    if len(distinct) > 2:
        return f"{capitalized(said)}. {unmeasured}"
    if not places:
        said = f"{own[0].name} runs no code" if len(own) == 1 else "none of these runs code"
    elif len(places) == 1 and is_one_of_many:
        said = f"with {next(iter(places))}, {said}"
    if unseen := max(one.exposure.unseen_writes.at_most if one.exposure else 0 for one in own):
        also = f"up to {counted(unseen, 'write')} held unseen data"
    elif withheld := sum(one.calls.get("not_allowed", 0) for one in own):
        also = f"we refused {counted(withheld, 'call')} to withheld tools"
    else:
        writing = len(summary.security.writing)
        also = f"{counted(writing, 'tool') if writing else 'no tool'} can write"
    return f"{capitalized(said)}, and {also}. {unmeasured}"


def _place(arm: ArmRecord, figures: ArmSummary) -> str:
    """Where the arm's code runs. Empty if it has none."""
    if figures.ran_code_at_vendor:
        return "at the vendor"
    if figures.sandbox:
        return f"in the {figures.sandbox.name} sandbox"
    if figures.code_runs_in == "program" and not arm.traits.runs_code:
        return "perhaps in your own program"  # Nothing tells whether an agent or a gateway runs any.
    if not arm.traits.runs_code:
        return ""
    return "in another program" if figures.code_runs_in == "program" else "in a sandbox"
