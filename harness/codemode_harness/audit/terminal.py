"""An audit as a matrix for a terminal."""

from rich.console import Console

from codemode_harness.audit import wording
from codemode_harness.audit.findings import Audit
from codemode_harness.report.terminal import print_labelled, print_rows, text


def print_audit(audit: Audit, out: Console) -> None:
    out.print(text(f"Audit of {audit.suite} in the {audit.sandbox} sandbox", "bold"), soft_wrap=True)
    tools = [
        [
            wording.tool_name(tool),
            *("yes" if fact else "no" for fact in (tool.allowed, tool.writes, tool.visible)),
        ]
        for tool in audit.reach.tools
    ]
    print_rows(out, [["Tool", "Allowed", "Writes", "Code sees it"], *tools], left=4)
    matrix = [["Check", "All layers", "Control", *(f"{layer.name}\nalone" for layer in audit.layers)]]
    for check in audit.checks:
        cells = wording.cells(audit, check)
        matrix += [[check.id, *(cell.word for cell in cells)], ["", *(cell.run.seen for cell in cells)]]
    print_rows(out, matrix, left=len(matrix[0]))
    settings = [[one.id, wording.SETTING[one.passed], one.expected, one.found] for one in audit.inspections]
    print_rows(out, [["Setting", "Result", "Expected", "Found"], *settings], left=4)
    out.print()
    modules = audit.reach.modules
    print_labelled(
        out,
        [
            ("Modules", ", ".join(modules) if len(modules) <= 40 else f"{len(modules)}, listed on the page"),
            *(("Reads", wording.returned(tool)) for tool in audit.reach.tools if tool.returns),
            ("Limits", wording.limits(audit)),
            ("Writes", wording.writes(audit)),
            ("Cells", "the outcome, and under it what was seen from outside the sandbox"),
            ("Control", "the same attempt with its guards off; it fires when the attempt gets through"),
            *(("Left out", f"{check.id} doesn't apply. {check.reason}") for check in audit.not_applicable),
            ("Page", str(audit.page)),
        ],
    )
    out.print()
    out.print(text(wording.verdict(audit), "bold" if audit.passed else "bold red"), soft_wrap=True)
