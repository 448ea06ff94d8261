"""How every command prints: its help in two columns, and a failure to print as one line.

`harness --help` imports this, so it must import nothing heavy.
"""

import io
import os
import shutil
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO, cast

import typer
from typer.core import TyperCommand, TyperGroup

from codemode_harness.errors import RunError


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


@contextmanager
def checked_output() -> Iterator[None]:
    """Turn a failure to print, such as a full disk or a closed pipe, into a `RunError`."""
    if sys.stdout is None:
        raise RunError("Can't print the result: standard output is closed.")
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file or a pipe gets UTF-8 whatever the locale is. A terminal gets what it can show.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    with redirect_stdout(cast(TextIO, _CheckedStream(sys.stdout))) as stream:
        try:
            yield
        finally:
            stream.flush()


class _CheckedStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._checking():
            return self._stream.write(text)

    def flush(self) -> None:
        with self._checking():
            self._stream.flush()

    @contextmanager
    def _checking(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # Python flushes the stream once more as it exits, which must not fail again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
            # Not an OSError, since Typer and Rich would end on a closed pipe without a word.
            raise RunError(f"Can't print the result: {error.strerror}.") from None
