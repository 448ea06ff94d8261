"""The commands and their help, grouped by job. A command's module is imported only when it is used."""

import shutil
import textwrap
from importlib import import_module
from typing import Annotated, Any, NamedTuple, cast

import typer
from typer.core import TyperCommand, TyperGroup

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
    return with_plain_help(app)


def _print_version(asked: bool) -> None:
    if asked:
        print(own_version())
        raise typer.Exit


def _harness(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Measure whether an agent should call tools from a list or write code against them."""


def with_plain_help(app: typer.Typer) -> typer.Typer:
    """Give the app and all its commands our help. Typer's has six columns, and `<bool>` by each switch."""
    app.info.cls = _Group
    for command in app.registered_commands:
        command.cls = _Command
    for group in app.registered_groups:
        with_plain_help(cast(typer.Typer, group.typer_instance))
    return app


def spelling(parameter: Any, context: Any) -> str:
    """How help writes an argument or a flag, such as `FILES...` or `-j, --jobs N`."""
    if parameter.param_type_name == "argument":
        return str(parameter.name).upper() + ("" if parameter.nargs == 1 else "...")
    return str(parameter.get_help_record(context)[0]).replace(" / ", "/").replace("<", "").replace(">", "")


def _print_help(command: Any, context: Any) -> None:
    panels: dict[str, dict[str, str]] = {"Arguments": {}, "Options": {}}
    usage = ["Usage:", context.command_path, "[OPTIONS]"]
    for one in command.get_params(context):
        name, panel = spelling(one, context), one.rich_help_panel or f"{one.param_type_name.title()}s"
        panels.setdefault(panel, {})[name] = " ".join(one.get_help_record(context)[1].split())
        if one.param_type_name == "argument":
            usage.append(name if one.required else f"[{name}]")
    children = getattr(command, "commands", {})
    for name, child in children.items():
        panels.setdefault(child.rich_help_panel or "Commands", {})[name] = child.help.partition("\n\n")[0]
    width = min(max(shutil.get_terminal_size().columns, 60), 120)
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    paragraphs = [" ".join(usage) + " COMMAND" * bool(children), *command.help.split("\n\n")]
    print(*(wrapper.fill(" ".join(one.split())) for one in paragraphs), sep="\n\n")
    wrapper.subsequent_indent = " " * (4 + max(len(name) for rows in panels.values() for name in rows))
    for panel in filter(panels.get, panels):
        print(f"\n{panel}:")
        for name, text in panels[panel].items():
            print(wrapper.fill(f"  {name}".ljust(len(wrapper.subsequent_indent)) + text))


class _Command(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _print_help(self, ctx)


class _Group(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _print_help(self, ctx)
