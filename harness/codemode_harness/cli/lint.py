"""`harness lint`."""

import asyncio
import json
from typing import Annotated

import typer

from codemode_harness.cli.options import JsonFlag, takes_settings
from codemode_harness.features.lint.report import document
from codemode_harness.features.lint.run import run_lint
from codemode_harness.report.document.terminal import print_document
from codemode_harness.run.settings import Settings

Ignored = Annotated[
    list[str] | None,
    typer.Option(
        metavar="RULE[:TOOL]", help="Accept a rule's findings, or one tool's. Repeat it for several."
    ),
]


@takes_settings("lint")
def lint(settings: Settings, ignore: Ignored = None, as_json: JsonFlag = False) -> None:
    """It exits 1 if there is a finding. -m loads nothing: it says which server the schemas are for."""
    found = asyncio.run(run_lint(settings, ignore or ()))
    if as_json:
        print(json.dumps(found.model_dump(), indent=2))
    else:
        print_document(document(found))
    raise typer.Exit(1 if found.findings else 0)
