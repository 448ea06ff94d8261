"""The `harness` command."""

import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated

import typer

from codemode_harness.cli.audit import audit
from codemode_harness.cli.check import check
from codemode_harness.cli.compare import compare
from codemode_harness.cli.diff import diff
from codemode_harness.cli.init import init
from codemode_harness.cli.report import report
from codemode_harness.cli.show import show
from codemode_harness.cli.sweep import sweep
from codemode_harness.errors import RunError, UsageError
from codemode_harness.report.wording import printable
from codemode_sandbox import SandboxError
from codemode_tasks.errors import SuiteError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(compare)
app.command()(sweep)
app.command()(report)
app.command()(show)
app.command()(diff)
app.command()(check)
app.command()(audit)
app.command()(init)


def _print_version(asked: bool) -> None:
    if asked:
        print(version("codemode-harness"))
        raise typer.Exit


@app.callback()
def _harness(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Measure whether an agent should call tools from a list or write code against them."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Exit 0: complete; 1: incomplete, or a check failed; 2: bad usage or input; 130: interrupted."""
    try:
        app(arguments, prog_name="harness")
    except (UsageError, SuiteError, RunError, SandboxError) as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError | SuiteError) else 1)
