"""A run as an architecture decision record, and the pieces that any report in GitHub's Markdown needs."""

import re
from collections.abc import Iterable

from codemode_harness.report import conduct, costs, grid, tables
from codemode_harness.report.content import Report
from codemode_harness.report.repeat import repeat_command
from codemode_harness.results import advice, wording
from codemode_harness.words import printable

# Markup anywhere, the start of a list, and what would turn an address into a link.
_SPECIAL = re.compile(r"[\\`*\[\]<>|~&$#@]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?=\D|$)|:(?=//|\w+:)|(?<=www)\.")
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")


def decision_record(report: Report, command: str | None = None) -> str:
    summary, found = report.summary, report.summary.recommendation
    is_decided = found.kind in ("switch", "stay")
    blocks = [
        f"# {text(f'How the agent for {summary.suite} reaches its tools')}",
        bullets([f"Status: {'proposed' if is_decided else 'undecided'}", f"Date: {summary.started[:10]}"]),
        "## Context",
        text(
            f"We ran the same tasks through {wording.listed(list(summary.modes))}, "
            "with the same data, limits and scorer."
        ),
        bullets([wording.describe_run(summary), *wording.describe_models(summary)]),
        "## Decision",
        f"**{text(found.headline)}**",
        text(" ".join(found.reasons)),
        text(" ".join(costs.findings(summary, report.contests))),
        *_evidence(report),
        "## Consequences",
        bullets(
            [
                *_consequences(report),
                *(f"{name}: {said}" for name, said in wording.describe_security(summary)),
            ]
        ),
        "## Caveats",
        bullets([*summary.warnings, "These figures hold for this model, these tools and these tasks."]),
        "## The rule",
        "\n".join(f"{number}. {_prose(step)}" for number, step in enumerate(advice.RULE, start=1)),
        text(advice.RULE_TERMS),
        text(
            f"The margin is {wording.margin(summary.margin)}." if summary.margin else "No margin was given."
        ),
        "## To repeat it",
        shell(command or repeat_command(report.run.header.settings)),
        bullets(f"{name}: {said}" for name, said in wording.describe_setup(report.run.header)),
    ]
    return document(blocks)


def _evidence(report: Report) -> list[str]:
    summary = report.summary
    if not summary.tasks:
        return []
    return [
        "## Evidence",
        table(tables.side_by_side(summary)),
        table(grid.cells(summary)),
        table(grid.contrasts(summary)),
        text(grid.finding(summary)),
        *map(table, tables.cost_ratios(report.contests)),
        bullets(f"{wording.verdict(one)} {wording.disagreement(one)}" for one in summary.comparisons),
        *(table(rows(one)) for one in summary.comparisons for rows in (tables.ratios, tables.phrasings)),
        table(tables.results(report)),
        bullets(
            f"{arm} never called {wording.names(tools)}."
            for arm, tools in conduct.never_chosen(report).items()
        ),
    ]


def _consequences(report: Report) -> list[str]:
    choice = report.summary.recommendation.choice
    if choice is None:
        return ["This run singles out no arm."]
    traits = next(arm for arm in report.run.header.arms if arm.label == choice).traits
    if traits.is_outside and not traits.runs_code:
        return [
            f"With {choice}, the agent's calls pass the gate. Any code that it runs itself isn't audited."
        ]
    if traits.runs_code:
        return [f"With {choice}, code that the model wrote is run. Review the sandbox with harness audit."]
    return [f"With {choice}, the model's calls pass the gate one by one, and no sandbox is needed."]


def document(blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, blocks)) + "\n"


def _escaped(text: str) -> str:
    return _LIST_NUMBER.sub(r"\1\\\2", _SPECIAL.sub(r"\\\g<0>", text))


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def text(content: str) -> str:
    return _escaped(_one_line(content))


def _prose(text: str) -> str:
    """The harness's sentences put names in backticks."""
    pieces = re.split(wording.QUOTED_NAME, _one_line(text))
    return "".join(f"`{piece}`" if place % 2 else _escaped(piece) for place, piece in enumerate(pieces))


def bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {_prose(item)}" for item in items)


def table(rows: tables.Rows, left: int = 1) -> str:
    heading, *body = ([text(cell) for cell in row] for row in rows)
    rule = ["---" if place < left else "--:" for place in range(len(heading))]
    return "\n".join(f"| {' | '.join(row)} |" for row in (heading, rule, *body)) if body else ""


def shell(command: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", command))])
    return f"{fence}sh\n{printable(command)}\n{fence}"
