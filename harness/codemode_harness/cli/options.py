"""Give a command the flags that the fields of `Settings` declare."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from codemode_harness.run.settings import FLAGS, Settings, as_typed, parse_option

Command = Callable[..., None]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
FullFlag = Annotated[bool, typer.Option("--full", help="Print every table of the report.")]


def takes_settings(
    command: str,
    suite: str | None = "shop",
    about: str = "A suite file, or a built-in suite: shop or refunds.",
) -> Callable[[Command], Command]:
    """Add SUITE and the flags that name this command. Its first argument receives them as `Settings`."""
    options = [_option(name, _help(name), flag.panel) for name, flag in FLAGS.items() if flag.is_for(command)]
    argument = _parameter("suite", Annotated[str | None, typer.Argument(help=about)], suite)
    return functools.partial(_with_parameters, [argument, *options], Settings.parse)


def takes_changes(command: Command) -> Command:
    """Add the flags that may change when a run is taken up. Its first argument receives those given."""
    panel = "In place of the run's own"
    options = [_option(name, flag.on_resume, panel) for name, flag in FLAGS.items() if flag.on_resume]
    return _with_parameters(options, dict, command)


def _with_parameters(
    added: list[inspect.Parameter], convert: Callable[[dict[str, Any]], object], command: Command
) -> Command:
    @functools.wraps(command)
    def wrapped(**given: Any) -> None:
        chosen = {one.name: value for one in added if (value := given.pop(one.name)) not in (None, [])}
        if "provider_options" in chosen:
            chosen["provider_options"] = dict(map(parse_option, chosen["provider_options"]))
        command(convert(chosen), **given)

    _, *own = inspect.signature(command).parameters.values()
    parameters = [*added, *(parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in own)]
    wrapped.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapped.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapped


def _help(name: str) -> str:
    default = Settings.model_fields[name].default
    is_unset = default is False or default in (None, (), {})
    return FLAGS[name].help + ("" if is_unset else f" Default: {as_typed(default)}.")


def _option(name: str, text: str, panel: str) -> inspect.Parameter:
    flag = FLAGS[name]
    kind: Any = _plain_type(Settings.model_fields[name].annotation) or str
    if flag.is_repeated:
        kind, text = list[str], f"{text} Repeat it for several."
    option = typer.Option(
        *flag.names, metavar=flag.metavar, help=text, rich_help_panel=panel, show_default=False
    )
    return _parameter(name, Annotated[kind | None, option], None)


def _plain_type(annotation: Any) -> Any:
    """The type within, if it is one that Typer converts. Anything else reaches `Settings` as text."""
    if annotation in (bool, int, float, Path):
        return annotation
    return next(filter(None, map(_plain_type, get_args(annotation))), None)


def _parameter(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)
