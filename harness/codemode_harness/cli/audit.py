"""`harness audit`."""

import asyncio

import typer

from codemode_harness.cli.options import JsonFlag, takes_settings
from codemode_harness.report.document.terminal import console, print_document
from codemode_harness.run.settings import Settings


@takes_settings("audit")
def audit(settings: Settings, as_json: JsonFlag = False) -> None:
    # Imported here, so that no other command loads the code that turns guards off.
    from codemode_harness.features.audit.report import document, save
    from codemode_harness.features.audit.run import run_audit

    with console(stderr=True).status("Running the checks"):
        found = save(asyncio.run(run_audit(settings)), settings.out)
    if as_json:
        print(found.model_dump_json(indent=2))
    else:
        print_document(document(found))
    raise typer.Exit(0 if found.passed else 1)
