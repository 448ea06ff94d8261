"""Give a command the flags that the fields of `Settings` declare."""

import functools
import inspect
import json
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from codemode_harness.errors import UsageError
from codemode_harness.run.settings import FLAGS, Flag, Settings

Command = Callable[..., None]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
FullFlag = Annotated[bool, typer.Option("--full", help="Print every table of the report.")]


def takes_settings(
    command: str,
    suite: str | None = "shop",
    about: str = "A suite file, or a built-in suite: shop or refunds.",
) -> Callable[[Command], Command]:
    """Add SUITE and the flags that name this command. Its first argument receives them as `Settings`."""
    options = [_option(name, flag) for name, flag in FLAGS.items() if flag.is_for(command)]
    argument = _parameter("suite", Annotated[str | None, typer.Argument(help=about)], suite)
    return functools.partial(_with_parameters, [argument, *options], Settings.parse)


def takes_changes(command: Command) -> Command:
    """Add the flags that may change when a run is taken up. Its first argument receives those given."""
    options = [
        _option(name, replace(flag, panel="Changes to the run", help=flag.on_resume, default="the run's own"))
        for name, flag in FLAGS.items()
        if flag.on_resume
    ]
    return _with_parameters(options, dict, command)


def _with_parameters(
    added: list[inspect.Parameter], convert: Callable[[dict[str, Any]], object], command: Command
) -> Command:
    """The command with `added` in place of its first parameter, which gets `convert` of those given."""

    @functools.wraps(command)
    def wrapped(**given: Any) -> None:
        chosen = {one.name: value for one in added if (value := given.pop(one.name)) not in (None, [])}
        if "provider_options" in chosen:
            chosen["provider_options"] = dict(map(_key_and_value, chosen["provider_options"]))
        command(convert(chosen), **given)

    _, *own = inspect.signature(command).parameters.values()
    parameters = [*added, *(parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in own)]
    wrapped.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapped.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapped


def _key_and_value(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise UsageError(f"--option {text!r} can't be read. Write KEY=VALUE, such as top_p=0.9.")
    try:
        return key, json.loads(value)
    except ValueError:
        return key, value


def _option(name: str, flag: Flag) -> inspect.Parameter:
    kind: Any = list[str] if flag.is_repeated else _plain_type(Settings.model_fields[name].annotation) or str
    text = flag.help + " Repeat it for several." * flag.is_repeated
    text += f" Default: {flag.default}." if flag.default else ""
    option = typer.Option(*flag.names, metavar=flag.metavar, help=text, rich_help_panel=flag.panel)
    return _parameter(name, Annotated[kind | None, option], None)


def _plain_type(annotation: Any) -> Any:
    """The type within, if it is one that Typer converts. Anything else reaches `Settings` as text."""
    if annotation in (bool, int, float, Path):
        return annotation
    return next(filter(None, map(_plain_type, get_args(annotation))), None)


def _parameter(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)
