"""The commands, grouped by job. A command's module is imported only when that command is used."""

from importlib import import_module
from typing import Annotated, NamedTuple

import typer

from codemode_harness.install import own_version, require


class Command(NamedTuple):
    """A function or a Typer in a module of cli/. Its help is the summary, then its own docstring."""

    name: str
    module: str
    summary: str
    extra: str = "serve"
    """What a slim install needs for it."""


GROUPS = {
    "Set up a suite": [
        Command(
            "init",
            "init",
            "Write a small suite that runs, from your files or from a sample. It overwrites nothing.",
        ),
        Command(
            "check",
            "check",
            "Show a suite's tables, expected answers and prompts. It needs no model, and calls no tool.",
        ),
        Command(
            "estimate",
            "estimate",
            "Read your agent's traces, and say the most that code could save. It needs no model.",
        ),
    ],
    "Run a comparison": [
        Command(
            "compare",
            "compare",
            "Run the same tasks through a flat tool list and through sandboxed code.",
            "compare",
        ),
        Command("resume", "resume", "Finish a run that stopped.", "compare"),
        Command(
            "extend",
            "resume",
            "Add more questions to a run, with a test that stays valid however often you look.",
            "compare",
        ),
        Command(
            "sweep", "compare", "Compare at several sizes, and find where the modes' costs cross.", "compare"
        ),
    ],
    "Read the results": [
        Command("report", "report", "Print a run's report again, from its log alone.", "compare"),
        Command("show", "report", "Print one task's transcripts, in every mode.", "compare"),
        Command(
            "review",
            "review",
            "Judge, blind, the answers that have no key or that the scorer couldn't settle.",
            "compare",
        ),
        Command(
            "diff",
            "diff",
            "Pair two runs by task, say what changed, and exit 1 on a regression or a broken run.",
            "compare",
        ),
    ],
    "Improve the tools": [
        Command("lint", "lint", "Check tool definitions, with no model.", "compare"),
        Command("lab", "lab", "Find out whether the tools are the problem.", "compare"),
    ],
    "Ship what won": [
        Command(
            "audit",
            "audit",
            "Show what code can reach, and test that the sandbox and the gate hold. It needs no model.",
        ),
        Command(
            "serve",
            "serve",
            "Offer a suite's tools to any MCP client as run_python, behind the same gate and sandbox.",
        ),
    ],
}
COMMANDS = {command.name: command for group in GROUPS.values() for command in group}


def build_app(used: str | None) -> typer.Typer:
    """The `harness` command, in which only the command that is `used` can run."""
    app = typer.Typer(
        callback=_harness,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for job, commands in GROUPS.items():
        for name, module, summary, extra in commands:
            if name != used:
                # Never run: it is there to be listed, and to be offered for a typing mistake.
                app.command(name, help=summary, rich_help_panel=job)(lambda: None)
                continue
            require(extra)
            command = getattr(import_module(f"{__package__}.{module}"), name)
            if isinstance(command, typer.Typer):
                app.add_typer(command, name=name, help=summary, rich_help_panel=job)
            else:
                described = f"{summary}\n\n{command.__doc__ or ''}".strip()
                app.command(name, help=described, rich_help_panel=job)(command)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        print(own_version())
        raise typer.Exit


def _harness(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Measure whether an agent should call tools from a list or write code against them."""
