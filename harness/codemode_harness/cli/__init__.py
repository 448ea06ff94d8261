"""The `harness` command. A command's module is imported only when that command is used."""

import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from codemode_harness.cli.output import checked_output
from codemode_harness.errors import RunError, UsageError

# The command NAME is the function, or the Typer, NAME in cli/NAME.py. Its help is this, then its docstring.
COMMANDS = {
    "estimate": "Read your agent's traces, and say the most that code could save. It needs no model.",
    "compare": "Run the same tasks through a flat tool list and through sandboxed code.",
    "resume": "Finish a run that stopped.",
    "extend": "Add more questions to a run, with a test that stays valid however often you look.",
    "review": "Judge, blind, the answers that have no key or that the scorer couldn't settle.",
    "sweep": "Compare at several sizes, and find where the modes' costs cross.",
    "report": "Print a run's report again, from its log alone.",
    "show": "Print one task's transcripts, in every mode.",
    "diff": "Pair two runs by task, say what changed, and exit 1 on a regression or a broken run.",
    "check": "Show a suite's tables, expected answers and prompts. It needs no model, and calls no tool.",
    "lint": "Check tool definitions, with no model.",
    "lab": "Find out whether the tools are the problem.",
    "audit": "Show what code can reach, and test that the sandbox and the gate hold. It needs no model.",
    "serve": "Offer a suite's tools to any MCP client as run_python, behind the same gate and sandbox.",
    "init": "Write a small suite that runs, from your files or from a sample. It overwrites nothing.",
}
_MODULES = {"extend": "resume", "sweep": "compare", "show": "report"}


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("codemode-harness"))
        raise typer.Exit


def _harness(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Measure whether an agent should call tools from a list or write code against them."""


def _app(used: str | None) -> typer.Typer:
    app = typer.Typer(
        callback=_harness,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for name, summary in COMMANDS.items():
        if name != used:
            # Never run: it is there to be listed, and to be offered for a typing mistake.
            app.command(name, help=summary)(lambda: None)
            continue
        command = getattr(import_module(f"{__name__}.{_MODULES.get(name, name)}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, help=summary)
        else:
            app.command(name, help=f"{summary}\n\n{command.__doc__ or ''}".strip())(command)
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    """Exit 0: complete; 1: incomplete, or a check failed; 2: bad usage or input; 130: interrupted."""
    words = sys.argv[1:] if arguments is None else arguments
    # No option before the command takes a value, so the first other word is the command.
    used = next((word for word in words if not word.startswith("-")), None)
    try:
        with checked_output():
            _app(used)(arguments, prog_name="harness")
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
