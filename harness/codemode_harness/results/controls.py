"""Tell the arms that could be chosen from those that are only there to check the run."""

from collections.abc import Sequence

from codemode_harness.log.format import ArmRecord

Match = tuple[ArmRecord, ArmRecord]


def without_controls(arms: Sequence[ArmRecord]) -> list[ArmRecord]:
    """A control has no tools, or repeats an earlier arm."""
    return [
        arm
        for place, arm in enumerate(arms)
        if not arm.traits.only_guesses and not any(are_twins(arm, earlier) for earlier in arms[:place])
    ]


def are_twins(a: ArmRecord, b: ArmRecord) -> bool:
    return (a.mode, a.toolset, a.model.name) == (b.mode, b.toolset, b.model.name)


def deciding_matches(arms: Sequence[ArmRecord]) -> list[Match]:
    """The matches that the run would have if it had neither controls nor scripted arms."""
    return match_arms([arm for arm in without_controls(arms) if not arm.model.scripted])


def match_arms(arms: Sequence[ArmRecord]) -> list[Match]:
    """Each arm against the first and, for a further model, also against that model's own first."""
    matches = [(arms[0], arm) for arm in arms[1:]]
    for arm in arms:
        first = next(other for other in arms if other.model.name == arm.model.name)
        if first is not arm and first is not arms[0]:
            matches.append((first, arm))
    return matches
