"""`harness init`."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from codemode_harness.errors import UsageError
from codemode_harness.features.starter.draft import SUITE, TRACED_TASKS, Draft, draft_suite
from codemode_harness.features.starter.sources import InitInputs
from codemode_harness.private_files import FOLDER_MODE, private
from codemode_harness.words import counted, printable
from codemode_tasks.suites.templates import MAX_TASKS

_FILES = typer.Argument(
    help="Traces, table files, a SQLite database, .py files of tools, an MCP client's config, "
    "an OpenAPI spec. Default: a small sample.",
    show_default=False,
)
_OUT = typer.Option("-o", "--out", metavar="DIR", help="The folder to write to.")
_MCP = typer.Option("--mcp", metavar="COMMAND|URL", help="An MCP server to take tools from. Repeatable.")
_INTERPRETER = typer.Option(metavar="PATH", help="The Python of the environment that the .py files need.")
_URL = typer.Option("--url", metavar="URL", help="Where the API of the OpenAPI spec runs.")
_SET = typer.Option(
    "--set",
    metavar="'TABLE.KEY: VALUE'",
    help="A table's setting, such as 'orders.header_row: 3'. Repeatable.",
)
_TABLE = typer.Option("--table", metavar="FILE", help="A table that looks like an agent's log. Repeatable.")
_TASKS = typer.Option(
    min=1,
    max=MAX_TASKS,
    metavar="N",
    help=f"How many conversations to draw from traces. Default: {TRACED_TASKS}.",
)
_SEED = typer.Option(metavar="N", help="Draws another sample of the traces' conversations. Default: 0.")
_PRICE = typer.Option(
    metavar="[MODEL=]IN,OUT",
    help="What the traces' tokens cost, per million: [MODEL=]INPUT,OUTPUT[,CACHED[,CACHE_WRITE]]. "
    "Default: the vendor's list price.",
)


def init(
    files: Annotated[list[Path] | None, _FILES] = None,
    out: Annotated[Path, _OUT] = Path(),
    mcp: Annotated[list[str] | None, _MCP] = None,
    interpreter: Annotated[Path | None, _INTERPRETER] = None,
    url: Annotated[str | None, _URL] = None,
    settings: Annotated[list[str] | None, _SET] = None,
    tables: Annotated[list[Path] | None, _TABLE] = None,
    tasks: Annotated[int | None, _TASKS] = None,
    seed: Annotated[int | None, _SEED] = None,
    price: Annotated[list[str] | None, _PRICE] = None,
) -> None:
    new_folders = [folder for folder in (out, *out.parents) if not folder.exists()]
    try:
        if (out / SUITE).exists():
            raise _taken(out / SUITE)
        # The suite's paths are relative to its folder, so that must exist before they can be tried.
        out.mkdir(FOLDER_MODE, parents=True, exist_ok=True)
        draft = draft_suite(
            InitInputs(
                files or [],
                mcp or [],
                settings or [],
                interpreter,
                url,
                tasks,
                seed,
                price or [],
                tables or [],
            ),
            out,
        )
        _write(draft, out)
    except OSError as error:
        raise UsageError(f"Can't write to {out}: {error.strerror}. Choose another folder with -o.") from None
    finally:
        for folder in new_folders:
            with suppress(OSError):
                folder.rmdir()  # Only if it is still empty, after a failure.
    print(printable(_summary(draft, out)))


def _write(draft: Draft, folder: Path) -> None:
    contents = {folder / name: text.encode() for name, text in draft.files.items()}
    for path, content in contents.items():
        if path.is_symlink() or (path.exists() and path.read_bytes() != content):
            raise _taken(path)
    for path, content in contents.items():
        if not path.exists():
            with open(path, "xb", opener=private) as file:
                file.write(content)


def _taken(path: Path) -> UsageError:
    return UsageError(f"{path} exists, and init overwrites nothing. Remove it, or choose a folder with -o.")


def _summary(draft: Draft, folder: Path) -> str:
    suite = shlex.quote(str(folder / SUITE))
    lines = [f"Wrote {', '.join(str(folder / name) for name in draft.files)}."]
    lines.append(f"The suite has {counted(draft.task_count, 'task')}. {draft.advice}")
    lines += draft.notes
    shown = "column types and expected answers" if draft.has_answers else "tools and questions"
    commands = {f"harness check {suite}": f"the {shown}"}
    if draft.has_plans:
        commands[f"harness compare {suite} -m reference"] = "play the known plans, with no model"
    if draft.has_answers:
        commands[f"harness compare {suite}"] = "the embedded model; -m PROVIDER/MODEL for yours"
    else:
        user = " --user-model MODEL" * draft.has_turns
        commands[f"harness compare {suite} -m MODEL{user}"] = "-m is the model that you run in production"
        commands["harness review RUN --judge MODEL"] = "a model judges, blind, and you check a sample"
    width = max(map(len, commands))
    return "\n".join([*lines, "", "Next:", *(f"  {c:{width}}  # {why}" for c, why in commands.items())])
