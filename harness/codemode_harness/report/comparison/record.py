"""A comparison's report as an architecture decision record: the first screen, and an appendix."""

from collections.abc import Iterator

from codemode_harness.log.format import ArmRecord
from codemode_harness.report import document as doc
from codemode_harness.report import growth, tables
from codemode_harness.report.comparison import details, ranking
from codemode_harness.report.comparison.first_screen import first_screen, scope
from codemode_harness.report.content import Report
from codemode_harness.report.document import Block, Facts, Notes, Paragraph, Section, Subsection, Table
from codemode_harness.results import wording
from codemode_harness.results.summary import Summary


def blocks(report: Report, command: str, point: str) -> Iterator[Block]:
    summary = report.summary
    status = "proposed" if summary.recommendation.kind in ("switch", "stay") else "undecided"
    facts = [("Status", status), ("Date", summary.started[:10]), ("Evidence", scope(summary))]
    yield doc.Title(f"How the agent for {summary.suite} reaches its tools{point and f', at {point}'}", facts)
    yield first_screen(report, says_how=False)
    yield Section("Appendix", [*_appendix(report, command)])


def _appendix(report: Report, command: str) -> Iterator[Subsection]:
    summary = report.summary
    arms = wording.listed(list(summary.modes))
    ran = Paragraph(f"We ran the same tasks through {arms}, with the same data, limits and scorer.")
    yield Subsection("Context", [ran, Facts(details.setup(report))])
    how = doc.labelled("How to take the next step", filter(None, [summary.recommendation.how]))
    grounds = [Notes(details.grounds(summary)), *ranking.wide(summary.ranking, is_page=False), Facts(how)]
    yield Subsection("Grounds", [details.on_intervals(summary), *grounds])
    yield Subsection("Caveats", [details.notes(summary), Paragraph(details.SCOPE)])
    if summary.tasks:
        evidence = [
            Table(tables.side_by_side(summary)),
            *details.accuracy(report),
            *details.changes(summary),
            *details.mode_or_toolset(summary),
            Table(tables.results(report)),
            Notes(details.never_called(report)),
        ]
        yield Subsection("Evidence", evidence)
        yield Subsection("Costs", [*details.money(report), *growth.tables(report)])
    if exposed := details.exposed(summary):
        yield Subsection("Exposure", exposed)
    security = (f"{name}: {said}" for name, said in wording.describe_security(summary))
    yield Subsection("Consequences", [Notes([*_consequences(report), *security])])
    yield Subsection("The rule", details.rule(summary))
    setup = Facts(wording.describe_setup(report.run.header))
    yield Subsection("To repeat it", [doc.Code(command, "sh"), setup])


def _consequences(report: Report) -> list[str]:
    """What each advised arm means for a security review, and for a deployment."""
    summary = report.summary
    # A ranking has said what each rival needs.
    listed = {one.arm for one in summary.ranking.rivals} if summary.ranking else set()
    said = [
        f"With {arm.label}, {_what_runs(arm, summary)}"
        + f" It needs {summary.modes[arm.label].needs}." * (arm.label not in listed)
        for arm in details.advised_arms(report)
    ]
    return said or ["This run singles out no arm."]


def _what_runs(arm: ArmRecord, summary: Summary) -> str:
    if summary.modes[arm.label].ran_code_at_vendor:
        return "the model's code runs at the vendor, which gets every result that the code reads."
    if arm.traits.runs_code:
        modes = f" --modes {arm.mode}" * arm.traits.is_gateway  # By default it tests our own sandbox.
        return f"code that the model wrote is run. Review the sandbox with harness audit{modes}."
    if arm.traits.is_outside or arm.traits.is_gateway:
        program = "gateway" if arm.traits.is_gateway else "agent"
        return f"the {program}'s calls pass the gate. Any code that it runs itself isn't audited."
    return "the model's calls pass the gate one by one, and no sandbox is needed."
