"""The `harness` command: its entry, and its exit status."""

import sys
from collections.abc import Sequence

from codemode_harness.cli.output import checked_output
from codemode_harness.errors import RunError, UsageError
from codemode_harness.install import naming_extras


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. Exit 0: complete; 1: incomplete, or a check failed; 2: bad input; 130: interrupted."""
    words = sys.argv[1:] if arguments is None else arguments
    # No option before the command takes a value, so the first other word is the command.
    used = next((word for word in words if not word.startswith("-")), None)
    try:
        with naming_extras(), checked_output():
            from codemode_harness.cli.commands import build_app  # A slim install may lack Typer.

            build_app(used)(arguments, prog_name="harness")
    except KeyboardInterrupt:
        # Typer handles Ctrl-C in a command, but not while the command is being imported.
        sys.exit(130)
    except Exception as error:
        from codemode_harness.words import printable
        from codemode_sandbox import SandboxError
        from codemode_tasks.errors import SuiteError

        if not isinstance(error, UsageError | SuiteError | RunError | SandboxError):
            raise
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError | SuiteError) else 1)
