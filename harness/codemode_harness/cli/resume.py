"""`harness resume`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from codemode_harness.cli.finish import drive, finish
from codemode_harness.cli.options import JsonFlag, parse_options
from codemode_harness.entry import resuming


def _flag(*names: str, metavar: str, about: str) -> Any:
    panel = "In place of the run's own"
    return typer.Option(*names, metavar=metavar, help=about, rich_help_panel=panel, show_default=False)


def resume(
    run: Annotated[Path, typer.Argument(help="A run's or a sweep's folder.", show_default=False)],
    as_json: JsonFlag = False,
    jobs: Annotated[int | None, _flag("-j", "--jobs", metavar="N", about="Episodes at a time.")] = None,
    request_timeout: Annotated[
        float | None, _flag(metavar="SECONDS", about="For a request to the model.")
    ] = None,
    max_tokens: Annotated[int | None, _flag(metavar="N", about="What was used so far counts.")] = None,
    max_cost: Annotated[float | None, _flag(metavar="AMOUNT", about="What was spent so far counts.")] = None,
    base_url: Annotated[
        list[str] | None, _flag(metavar="URL", about="The same model's server. Repeat it for several.")
    ] = None,
    option: Annotated[
        list[str] | None, _flag(metavar="KEY=VALUE", about="Only one that the log hides, such as a key.")
    ] = None,
) -> None:
    """Finish a run that stopped."""
    given = {
        "jobs": jobs,
        "request_timeout": request_timeout,
        "max_tokens": max_tokens,
        "max_cost": max_cost,
        "base_url": base_url or None,
        "provider_options": parse_options(option),
    }
    changes = {name: value for name, value in given.items() if value is not None}
    finish(drive(lambda progress, approve: resuming.resume(run, changes, progress, approve)), as_json)
