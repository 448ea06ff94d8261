"""`harness compare`."""

import asyncio
import sys
from pathlib import Path

import typer

from codemode_harness import runner
from codemode_harness.cli.options import JsonFlag, takes_settings
from codemode_harness.log import read_run
from codemode_harness.progress import ProgressDisplay
from codemode_harness.report.content import Report
from codemode_harness.report.page import save_interrupted, save_page
from codemode_harness.report.terminal import console, print_labelled, print_report
from codemode_harness.settings import Settings
from codemode_harness.shell import command

STRONGER_MODEL = "ollama/qwen3.5:9b"


@takes_settings()
def compare(settings: Settings, as_json: JsonFlag = False) -> None:
    """Run the same tasks through a flat tool list and through sandboxed code."""
    with ProgressDisplay() as progress:
        approve = progress.approve if sys.stdin.isatty() else None
        try:
            folder = asyncio.run(runner.run(settings, progress, approve))
        except KeyboardInterrupt:
            if progress.folder:
                save_interrupted(progress.folder, progress.warn)
            raise
    page = save_page(folder, progress.warn)
    report = Report.of(read_run(folder))
    summary = report.summary
    if as_json:
        print(summary.model_dump_json(indent=2))
    else:
        _print(report, settings, page)
    raise typer.Exit(0 if summary.complete else 1)


def _print(report: Report, settings: Settings, page: Path | None) -> None:
    out, summary = console(), report.summary
    print_report(report, out)
    lines = [("Run", summary.run), *([("Report", str(page))] if page else [])]
    if all(arm.model.startswith("local/") for arm in summary.modes.values()):
        suite = [] if settings.suite == "shop" else [settings.suite]
        tasks = ["--tasks", "60"] if settings.suite == "shop" else []
        lines.append(
            ("Next", f"try a stronger model: {command('compare', *suite, '-m', STRONGER_MODEL, *tasks)}")
        )
    out.print()
    print_labelled(out, lines)
