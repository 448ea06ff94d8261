"""Several rivals in one list: which are recommended, on what figures, and what each needs to be deployed."""

from codemode_harness.log.format import ArmRecord
from codemode_harness.records import SandboxRecord
from codemode_harness.results.advice import Choices
from codemode_harness.results.recommendation.reasons import gist, grounds
from codemode_harness.results.summary import Ranking, Standing, Summary


def ranking(summary: Summary, choices: Choices) -> Ranking | None:
    """The run's ranking, if it has two or more rivals. It restates the choices, and makes none."""
    if len(choices.rivals) < 2 or summary.no_verdict:
        return None

    def tier(arm: str) -> tuple[bool, ...]:
        return arm not in choices.unbeaten, arm not in choices.recommended, choices.rivals[arm].kind == "stay"

    rivals = tuple(_standing(arm, summary, choices) for arm in sorted(choices.rivals, key=tier))
    return Ranking(baseline=choices.first, rivals=rivals, best=choices.best)


def _standing(arm: str, summary: Summary, choices: Choices) -> Standing:
    one, choice = choices.compared[arm], choices.rivals[arm]
    first, rival = one.arms
    bill = one.bill.ratio(one.pairs, one.bill.deciding)
    changes = [needs(rival)]
    changes += [f"the model {rival.model.name}"] * (rival.model.name != first.model.name)
    changes += [f"the toolset {rival.toolset}"] * (rival.toolset not in (None, first.toolset))
    return Standing(
        arm=arm,
        recommended=arm in choices.recommended,
        reason=gist(choice, choices.header),
        findings=tuple(grounds(choice, summary, choices.header)),
        beats=tuple(choices.beaten_by(arm)),
        difference=one.difference,
        difference_ci=one.difference_ci if one.pairs else None,
        measure=one.bill.deciding_name if bill.of_totals else None,
        ratio=bill.of_totals,
        ratio_ci=bill.of_totals_ci,
        uncounted=one.uncounted(arm),
        ratio_at_most=one.ratio_at_most(arm),
        needs="; ".join(changes),
    )


def needs(arm: ArmRecord) -> str:
    """What the arm needs in order to be deployed, as a phrase."""
    if arm.product:
        return arm.product.needs
    traits, place = arm.traits, arm.code_runs_in
    sandbox = f"the {place.name} sandbox" if isinstance(place, SandboxRecord) else "a sandbox"
    if traits.is_outside:
        return f"your agent and harness serve, with {sandbox}" if traits.runs_code else "your agent as it is"
    if traits.has_own_loop:
        return "the library whose agent ran it" + f", with {sandbox}" * traits.runs_code
    if not traits.has_tools:
        return f"{sandbox} with your tables in it, and no allowlist" if traits.runs_code else "nothing"
    if traits.runs_code:
        return (
            f"harness serve or CodeTool, with {sandbox}"
            + ", and writes as plain tools" * traits.writes_natively
        )
    return "a tool search in your own loop" if traits.discovers_tools else "a plain tool list"
