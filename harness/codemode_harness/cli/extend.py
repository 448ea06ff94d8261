"""`harness extend`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from codemode_harness.cli.finish import drive, finish
from codemode_harness.cli.options import FullFlag, JsonFlag, takes_changes
from codemode_harness.entry import resuming
from codemode_harness.run.settings import FLAGS

_TASKS = "How many more to run, new templates first. Default: all that the suite has gained."


@takes_changes
def extend(
    changes: dict[str, Any],
    run: Annotated[Path, typer.Argument(help="A run's folder.", show_default=False)],
    tasks: Annotated[int | None, typer.Option(metavar="N", min=1, help=_TASKS, show_default=False)] = None,
    until_decided: Annotated[bool, typer.Option("--until-decided", help=FLAGS["until_decided"].help)] = False,
    margin: Annotated[float | None, typer.Option(metavar="POINTS", help=FLAGS["margin"].help)] = None,
    as_json: JsonFlag = False,
    full: FullFlag = False,
) -> None:
    changes |= {"until_decided": until_decided} | ({} if margin is None else {"margin": margin})
    finish(
        drive(lambda progress, approve: resuming.extend(run, tasks, changes, progress, approve)),
        as_json,
        full,
    )
