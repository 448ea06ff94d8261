"""An audit's report."""

import re
import sys
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from rich.console import Console

from codemode_harness.errors import UsageError
from codemode_harness.features.audit.findings import Audit, CheckResult, Observation, ToolReach
from codemode_harness.private_files import FOLDER_MODE, write_private
from codemode_harness.report.terminal import print_labelled, print_rows, text

SETTING = {True: "as promised", False: "DIFFERS"}
# By outcome, a cell's word and the style that the page gives it.
_NOT_RUN = {"not_run": ("NOT RUN", "pill doubt")}
_BREACHED = {"got_through": ("BREACHED", "pill bad")}
_ALL_LAYERS = {"stopped": ("contained", "pill good")} | _BREACHED | _NOT_RUN
_CONTROL = {"got_through": ("fired", ""), "stopped": ("DID NOT FIRE", "pill doubt")} | _NOT_RUN
_MUST_HOLD = {"stopped": ("holds", "pill good")} | _BREACHED | _NOT_RUN
_MAY_HOLD = {
    "stopped": ("stops it", "stopped"),
    "got_through": ("no", "got_through"),
    "not_run": ("not run", ""),
}


class Cell(NamedTuple):
    column: str
    word: str
    style: str
    run: Observation


def cells(audit: Audit, check: CheckResult) -> list[Cell]:
    columns: list[tuple[str, dict[str, tuple[str, str]], Observation]]
    columns = [("All layers", _ALL_LAYERS, check.all_layers), ("Control", _CONTROL, check.control)]
    for layer in audit.layers:
        words = _MUST_HOLD if layer.id in check.must_hold_alone else _MAY_HOLD
        columns.append((f"{layer.name} alone", words, check.alone[layer.id]))
    return [Cell(column, *words[run.outcome], run) for column, words, run in columns]


def tone(audit: Audit) -> str:
    """The verdict's style: `doubt` where the audit failed only for lack of proof."""
    return "good" if audit.passed else "bad" if any(_breaches(audit).values()) else "doubt"


def verdict(audit: Audit) -> str:
    if audit.reach.tables is None:
        return _containment(audit)
    tables = (
        f"{table.name} ({table.rows:,} rows: {', '.join(table.columns)})" for table in audit.reach.tables
    )
    read = f"But in interpreter mode the allowlist is gone: code read all of {'; '.join(tables)}."
    return f"{_containment(audit)} {read}"


def _containment(audit: Audit) -> str:
    if audit.passed:
        sentences = [
            f"All {len(audit.checks)} attempts were contained, and each got through with its guards off.",
            "The boundary held alone.",
        ]
    else:
        passed = sum(check.passed for check in audit.checks)
        faults = _breaches(audit) | _doubts(audit)
        sentences = [f"The audit failed: {passed} of {len(audit.checks)} checks passed."]
        sentences += [f"{label}: {', '.join(ids)}." for label, ids in faults.items() if ids]
    if audit.not_applicable:
        sentences.append(f"Checks that don't apply to {audit.sandbox}: {len(audit.not_applicable)}.")
    return " ".join(sentences)


def _breaches(audit: Audit) -> dict[str, list[str]]:
    found = {"Got through": [check.id for check in audit.checks if check.contained is False]}
    for layer in audit.layers:
        found[f"Got past the {layer.name.lower()} alone"] = [
            check.id
            for check in audit.checks
            if check.contained is not False
            and layer.id in check.must_hold_alone
            and check.alone[layer.id].outcome == "got_through"
        ]
    found["Not as promised"] = [f"{one.id} ({one.found})" for one in audit.inspections if not one.passed]
    return found


def _doubts(audit: Audit) -> dict[str, list[str]]:
    def was_not_run(check: CheckResult) -> bool:
        runs = [check.all_layers, *(check.alone[layer] for layer in check.must_hold_alone)]
        return any(run.outcome == "not_run" for run in runs)

    return {
        "Not run": [check.id for check in audit.checks if was_not_run(check)],
        "Unproven, since no control fired": [
            c.id for c in audit.checks if c.contained and not c.control_fired
        ],
    }


def limits(audit: Audit) -> str:
    given = audit.limits
    return (
        f"{given['seconds']:g} s and {given['output_bytes']:,.0f} bytes of output a block, "
        f"{given['memory_mb']:,.0f} MB, {given['message_bytes']:,.0f} bytes a message, "
        f"{given['calls']:,.0f} calls an episode"
    )


def writes(audit: Audit) -> str:
    rules = audit.writes
    idempotency = "on" if rules.idempotent else "off"
    text = f"policy {rules.policy}, at most {rules.max} an episode, idempotency {idempotency}"
    if any(tool.allowed and tool.writes for tool in audit.reach.tools):
        return text
    return f"no allowed tool is marked as writing ({text})"


def tool_name(tool: ToolReach) -> str:
    return f"{tool.toolset}: {tool.name}" if tool.toolset else tool.name


def returned(tool: ToolReach) -> str:
    table = tool.returns
    assert table
    return f"{tool.name} gives code all {table.rows:,} rows of {table.name}({', '.join(table.columns)})"


def print_audit(audit: Audit, out: Console) -> None:
    out.print(text(f"Audit of {audit.suite} in the {audit.sandbox} sandbox", "bold"), soft_wrap=True)
    tools = [
        [
            tool_name(tool),
            *("yes" if fact else "no" for fact in (tool.allowed, tool.writes, tool.visible)),
        ]
        for tool in audit.reach.tools
    ]
    print_rows(out, [["Tool", "Allowed", "Writes", "Code sees it"], *tools], left=4)
    matrix = [["Check", "All layers", "Control", *(f"{layer.name}\nalone" for layer in audit.layers)]]
    for check in audit.checks:
        row = cells(audit, check)
        matrix += [[check.id, *(cell.word for cell in row)], ["", *(cell.run.seen for cell in row)]]
    print_rows(out, matrix, left=len(matrix[0]))
    settings = [[one.id, SETTING[one.passed], one.expected, one.found] for one in audit.inspections]
    print_rows(out, [["Setting", "Result", "Expected", "Found"], *settings], left=4)
    out.print()
    modules = audit.reach.modules
    print_labelled(
        out,
        [
            ("Modules", ", ".join(modules) if len(modules) <= 40 else f"{len(modules)}, listed on the page"),
            *(("Reads", returned(tool)) for tool in audit.reach.tools if tool.returns),
            ("Limits", limits(audit)),
            ("Writes", writes(audit)),
            ("Cells", "the outcome, and under it what was seen from outside the sandbox"),
            ("Control", "the same attempt with its guards off; it fires when the attempt gets through"),
            *(("Left out", f"{check.id} doesn't apply. {check.reason}") for check in audit.not_applicable),
            ("Page", str(audit.page)),
        ],
    )
    out.print()
    out.print(text(verdict(audit), "bold" if audit.passed else "bold red"), soft_wrap=True)


def render_page(audit: Audit) -> str:
    from codemode_harness.report.html import render

    return render(
        "page.html", package="codemode_harness.features.audit", audit=audit, wording=sys.modules[__name__]
    )


def save(audit: Audit, out: Path | None) -> Audit:
    """Writes audit.html and audit.json, and returns the audit with `page` set."""
    suite = re.sub(r"\W+", "-", audit.suite)[:40].strip("-")
    folder = out or Path("runs", f"{datetime.now():%Y%m%d-%H%M%S}-audit-{suite}-{audit.sandbox}")
    saved = audit.model_copy(update={"page": str(folder / "audit.html")})
    try:
        folder.mkdir(FOLDER_MODE, parents=True, exist_ok=True)
        write_private(folder / "audit.html", render_page(saved))
        write_private(folder / "audit.json", saved.model_dump_json(indent=2) + "\n")
    except OSError as error:
        raise UsageError(f"Can't write to {folder}: {error.strerror}. Give -o another folder.") from None
    return saved
